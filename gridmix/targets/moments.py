"""Tests of whether the moments of an observed function exist under a target."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gridmix.arrays import Floats
from gridmix.densities.definitions import Definition
from gridmix.grids.cell_function import CellFunction
from gridmix.grids.search.divergence import find_divergent_end, find_divergent_pole, select_typical_lines
from gridmix.targets.target import Target

_MAX_LOG_INTEGRAND = 1000.0  # the log of a factor that no cell's volume can offset
# Distances beyond the grid, in grid lengths, at which poles are sought and the integrand is probed.
_POLE_STEPS, _PROBE_STEPS = np.geomspace(0.01, 1e4, 60), np.geomspace(1, 1e9, 10)


class Divergence(NamedTuple):
    """A moment that does not exist. `reason` is the predicate of a sentence whose subject is the moment."""

    reason: str
    is_at_infinity: bool


def find_infinite_moment(target: Target, definition: Definition, power: int) -> Divergence | None:
    """Return how the integral of |`definition`|^`power` under `target` diverges; None if none is detected."""
    function, density_function = target.field(definition, "the observed function"), target.density.field

    def compute_log_integrand(*point: Floats) -> Floats:
        log_density = density_function.at_points(*point)
        with np.errstate(invalid="ignore"):
            log_power = power * function.compute_log_magnitudes(*point)
            return np.where(log_density == -np.inf, -np.inf, log_density + log_power)

    lines = select_typical_lines(target.density)
    for k, name in enumerate(target.grid.names):
        if end := describe_divergence(target, compute_log_integrand, lines, k):
            return Divergence(f"is infinite: its integral diverges as {end}", end.endswith("inf"))
        nodes = _extend_nodes(target, k, _POLE_STEPS)
        points = np.broadcast_arrays(*lines[:k], nodes, *lines[k + 1 :])
        # Only a formula's log cannot overflow, and only an integer has mass at a single point.
        log_magnitudes = (
            function.compute_log_magnitudes(*points) if function.graph is not None else np.zeros(())
        )
        is_undefined = np.isnan(log_magnitudes) | (log_magnitudes == np.inf) & (
            k not in target.grid.intervals
        )
        if is_undefined.any():
            is_undefined = is_undefined & (density_function.in_support(*points) > -np.inf)
        if is_undefined.any():
            point = target.grid.describe_point(float(f"{x[is_undefined][-1]:.3g}") for x in points)
            return Divergence(f"does not exist: the function is not finite at {point}, in the support", False)
        if k in density_function.continuous_axes:
            nodes = np.union1d(nodes, target.grid.values(name))
            pole = find_divergent_pole(compute_log_integrand, function.at_points, lines, k, nodes)
            if pole is not None:
                return Divergence(
                    f"is infinite: its integral diverges as {name} → {round(pole, 6) + 0.0:.6g}", False
                )
    if len(lines) > 1 and (probe := _find_huge_integrand(target, function, power)):
        return Divergence(
            f"is infinite, or too large for any grid: its integrand is over 1e400 at {probe}", True
        )
    return None


@np.errstate(all="ignore")
def _find_huge_integrand(target: Target, function: CellFunction, power: int) -> str | None:
    """Describe a distant point, off the typical lines, where growth far exceeds the density's decay.

    An example is exp(m) for a normal's mean m, whose Student t tail appears only at large scales s.
    """
    nodes = [_extend_nodes(target, k, _PROBE_STEPS) for k in range(len(target.grid.axes))]
    mode = list(map(np.array, target.grid.point(int(target.density.levels.argmax()))))
    growth = power * (
        function.compute_log_magnitudes(*np.ix_(*nodes))
        - np.maximum(function.compute_log_magnitudes(*mode), 0)
    )
    indices = np.nonzero((growth > _MAX_LOG_INTEGRAND) & (growth < np.inf))
    if not len(indices[0]):
        return None
    points = [axis_nodes[index] for axis_nodes, index in zip(nodes, indices, strict=True)]
    log_ratios = target.density.field.in_support(*points) - target.density.field.in_support(*mode)
    # Where the two nearly cancel, the excess may be their rounding.
    is_huge = (log_ratios < 0) & (log_ratios + growth[indices] > _MAX_LOG_INTEGRAND - 1e-6 * log_ratios)
    if not is_huge.any():
        return None
    first = np.where(is_huge, growth[indices], np.inf).argmin()
    return target.grid.describe_point(float(f"{x[first]:.2g}") for x in points)


def _extend_nodes(target: Target, axis: int, steps: Floats) -> Floats:
    """Return the median node of `axis`, and nodes at `steps` times its length beyond each end."""
    grid_axis, name = target.grid.axes[axis], target.grid.names[axis]
    offsets = (grid_axis.high - grid_axis.low) * steps
    values = np.r_[grid_axis.low - offsets, np.median(target.grid.values(name)), grid_axis.high + offsets]
    return target.domains[axis].among(values)


def describe_divergence(
    target: Target,
    log_integrand: Callable[..., Floats],
    lines: list[Floats],
    axis: int,
    *,
    has_finite_ends: bool = True,
) -> str | None:
    """Return the limit, such as "x → inf", at which the integral along `axis` diverges, or None."""
    name, domain = target.grid.names[axis], target.domains[axis]
    scale = max(target.sd(name), domain.step) if math.isinf(domain.high - domain.low) else 1.0
    ends = [end for end in domain.bounds if math.isinf(end) or (has_finite_ends and not domain.step)]
    end = find_divergent_end(log_integrand, lines, axis, domain, ends, scale)
    return None if end is None else f"{name} → {end:g}"
