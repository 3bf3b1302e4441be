"""Numbers that do not exist for the continuous chain, although every grid gives a value for them."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gridmix.arrays import Floats
from gridmix.chain import Chain
from gridmix.errors import InputError
from gridmix.grids.cell_function import CellFunction
from gridmix.grids.search.divergence import select_typical_lines
from gridmix.operators.kernel import Kernel
from gridmix.targets.moments import describe_divergence
from gridmix.targets.start import start_point
from gridmix.targets.target import Target

_MIN_POWER = 0.01  # of the distance; an importance weight that grows more slowly counts as bounded
_MIN_DECAY_RATE = 1e-6  # per standard deviation; a tail that falls more slowly counts as not exponential


def has_bounded_steps(kernels: Sequence[Kernel]) -> bool:
    """Return whether every increment has normal tails, so that the distribution at any step does too."""
    return all(kernel.properties.has_bounded_steps for kernel in kernels)


def describe_heavy_tail(chain: Chain, *, has_gap: bool) -> str | None:
    """Return a note if a tail makes the gap 0, although every grid may end before that shows.

    Bounded steps need a tail that falls exponentially (Jarner and Hansen, 2000), and an independence sampler
    needs one that is no heavier than its proposal's (Mengersen and Tweedie, 1996).
    """
    target, properties = chain.target, chain.properties
    if not target.is_unbounded:
        return None
    lines = select_typical_lines(target.density)
    if has_bounded_steps(chain.kernels):
        reference, find_end = "any exponential", partial(_find_heavy_tail, target, lines)
    elif len(properties) == 1 and properties[0].independent_proposal is not None:
        proposal = target.field(properties[0].independent_proposal, "the proposal", "density")
        reference, find_end = "the proposal's", partial(_find_unbounded_weight, target, proposal, lines)
    else:
        return None
    if not (end := next(filter(None, map(find_end, range(len(lines)))), None)):
        return None
    cause = f"as {end} the target's tail is heavier than {reference}"
    if has_gap:
        return f"the gap is for the grid's range; {cause}, so over all starts, however far out, it is 0"
    return f"the gap is 0, because {cause}"


def _find_unbounded_weight(
    target: Target, proposal: CellFunction, lines: list[Floats], axis: int
) -> str | None:
    """Return the infinite end at which π/q grows as a power of the distance, or faster."""
    centre = float(np.median(lines[axis]))

    def compute_log_integrand(*point: Floats) -> Floats:
        log_density, log_proposal = target.density.field.at_points(*point), proposal.at_points(*point)
        log_weight = log_density - log_proposal - 1e-12 * np.abs(log_density)  # minus its rounding error
        return np.asarray(log_weight - (1 + _MIN_POWER) * np.log(np.abs(point[axis] - centre)))

    return describe_divergence(target, compute_log_integrand, lines, axis, has_finite_ends=False)


def _find_heavy_tail(target: Target, lines: list[Floats], axis: int) -> str | None:
    """Return the end at which the density times a slowly growing exponential is not integrable."""
    centre = float(np.median(lines[axis]))
    scale = max(target.sd(target.grid.names[axis]), target.domains[axis].step)

    def compute_log_integrand(*point: Floats) -> Floats:
        exponent = _MIN_DECAY_RATE * np.abs(point[axis] - centre) / scale
        return np.asarray(target.density.field.at_points(*point) + exponent)

    return describe_divergence(target, compute_log_integrand, lines, axis, has_finite_ends=False)


def require_proper_conditionals(chain: Chain, start: object) -> None:
    """Raise `InputError` if the first Gibbs update from `start` may draw from an improper conditional."""
    target, schedule = chain.target, chain.operator.schedule
    if len(chain.grid.axes) == 1 or (point := start_point(target, start)) is None:
        return
    lines = list(np.array(point, dtype=float)[:, None, None])
    for kernel, probability in zip(schedule.kernels, schedule.at(0), strict=True):
        if probability and kernel.properties.draws_from_conditional and len(kernel.axes) == 1:
            (axis,) = kernel.axes
            if end := describe_divergence(target, target.density.field.at_points, lines, axis):
                raise InputError(
                    f"at the start {chain.grid.describe_point(point)} the conditional of "
                    f"{chain.grid.names[axis]} is improper: its mass diverges as {end}; start elsewhere"
                )
