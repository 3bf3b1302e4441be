"""Default step sizes, tuned as the warm-up of an adaptive sampler would tune them."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from gridmix.discretization.cells import build_halton_nodes, select_stationary_points
from gridmix.discretization.sampler_density import build_sampler_density
from gridmix.samplers.mala import MALA
from gridmix.samplers.transitions import Gradient, MappedProposal, NormalProposal
from gridmix.samplers.ula import ULA
from gridmix.targets.target import Target
lazy from gridmix.discretization.unadjusted_paths import is_stable
lazy from gridmix.operators.line_masses import log_conditional

# The optimal rates for a normal on one, two and three axes (Gelman, Roberts and Gilks, 1996).
RWM_ACCEPTANCE_RATES = (0.44, 0.35, 0.315)
LANGEVIN_ACCEPTANCE_RATE = 0.574  # optimal in high dimension (Roberts and Rosenthal, 1998)
HMC_ACCEPTANCE_RATE = 0.8  # the default of Stan's adaptation
_ULA_ACCEPTANCE_RATE = 0.95  # of MALA at ULA's step size, where a normal's variance is 23% too large
_ULA_STABILITY_MARGIN = 1.25  # ULA must be stable at this multiple of its default step size
_OPTIMAL_SD_RATIO = 2.4  # the most efficient normal increment on a normal target, over the target's sd
_MAX_CONDITIONAL_SD_RATIO = (
    1.01  # a conditional sd above the marginal one, beyond rounding, shows heavy tails
)
_MAX_DEFAULT_LEAPS = 32
_NODE_COUNT = 2**12  # these give an acceptance rate to about 0.003
MAX_STEP_SIZE = 1e100  # its square, and that of its reciprocal, are normal floats

type StepSizes = tuple[float, ...]


class TunableSampler(Protocol):
    """A sampler whose acceptance rate can be estimated without a kernel."""

    @property
    def transition(self) -> NormalProposal | MappedProposal:
        """The definition of one step."""


def tune_step_sizes(
    target: Target, build_sampler: Callable[[StepSizes], TunableSampler], acceptance_rate: float
) -> StepSizes:
    """Return the smallest multiple of the target's standard deviations that has `acceptance_rate`."""
    grid = target.grid
    # On fixed cells, half a cell is the smallest step size that leaves one.
    min_step_sizes = np.array([0.5 * np.diff(grid.edges(name)).min() for name in grid.names])
    min_step_sizes[grid.intervals] *= 1e-6 if target.is_chosen else 1.0
    scales = np.maximum([target.sd(name) for name in grid.names], min_step_sizes)
    points = select_stationary_points(target, _NODE_COUNT)
    noise = list(build_halton_nodes(_NODE_COUNT, len(grid.axes))[1])

    @np.errstate(all="ignore")
    def is_too_small(factor: float) -> bool:
        transition = build_sampler(tuple(factor * scales)).transition
        estimates = transition.estimate_acceptance(build_sampler_density(target, transition), points, noise)
        return bool(np.nan_to_num(estimates).mean() > acceptance_rate)

    return tuple(map(_round, np.maximum(_find_threshold(is_too_small) * scales, min_step_sizes)))


def tune_ula_step_sizes(target: Target, gradient: Gradient | None) -> StepSizes:
    """Return step sizes at which MALA would accept nearly always, reduced until ULA is stable."""
    step_sizes = tune_step_sizes(target, lambda sizes: MALA(sizes, gradient), _ULA_ACCEPTANCE_RATE)
    margin = _ULA_STABILITY_MARGIN
    while not is_stable(target, ULA(tuple(margin * size for size in step_sizes), gradient).transition):
        step_sizes = tuple(_round(1 / margin * size) for size in step_sizes)
    return step_sizes


def select_leap_count(target: Target, step_sizes: StepSizes) -> int:
    """Return the number of leapfrog steps in a quarter period, after which a normal is independent."""
    per_axis = zip(target.grid.names, step_sizes, strict=True)
    quarter_period = max(math.pi / 2 * target.sd(name) / step_size for name, step_size in per_axis)
    return round(min(max(quarter_period, 1), _MAX_DEFAULT_LEAPS))


def select_coordinate_step_size(target: Target, axis: int) -> float:
    """Return a multiple of the root mean square conditional sd along `axis`, and at least half a cell."""
    grid, name = target.grid, target.grid.names[axis]
    conditionals = np.exp(log_conditional(target.density, (axis,))).reshape(
        -1, grid.shape[axis], grid.stride(axis)
    )
    points = (grid.values(name) - np.median(grid.values(name)))[:, None]
    means = (conditionals * points).sum(axis=1, keepdims=True)
    variances = (conditionals * (points - means) ** 2).sum(axis=1)
    sd = math.sqrt(np.exp(target.density.lines(axis)[0]) @ variances.ravel())
    if target.is_unbounded:  # with heavy tails, `sd` would grow with the grid's range
        sd = min(sd, _MAX_CONDITIONAL_SD_RATIO * target.sd(name))
    return max(_OPTIMAL_SD_RATIO * sd, float(grid.widths(name).min()) / 2)


def _find_threshold(is_too_small: Callable[[float], bool]) -> float:
    """Return the smallest factor that is not too small, to about 1%, by a search upwards and bisection."""
    factor, ratio = 0.25, 1.25
    while not is_too_small(factor) and factor > 1 / MAX_STEP_SIZE:
        factor /= 4
    while is_too_small(factor * ratio) and factor < MAX_STEP_SIZE:
        factor *= ratio
    while (ratio := math.sqrt(ratio)) > 1.005:
        factor *= ratio if is_too_small(factor * ratio) else 1.0
    return factor


def _round(step_size: float) -> float:
    """Round to the three digits that a summary shows, so that typing them reproduces the chain."""
    return float(f"{step_size:.3g}")
