"""A `NormalProposal` on a grid, as one table of log probabilities per axis."""

import math
from collections.abc import Sequence

import numpy as np

from gridmix.arrays import Floats
from gridmix.discretization.cells import get_axis_midpoints
from gridmix.discretization.normal_step import build_log_step_table
from gridmix.discretization.sampler_density import build_sampler_density
from gridmix.grids.grid import Grid
from gridmix.limits import require_memory
from gridmix.samplers.transitions import NormalProposal
from gridmix.targets.target import Target

# `push` omits less likely transitions, which add up to about a hundredth of the rounding error.
MIN_PUSHED_PROBABILITY = 1e-20


def build_log_step_tables(target: Target, step_sizes: Sequence[float]) -> list[Floats]:
    """Return `build_log_step_table` for each axis."""
    grid, is_adaptive = target.grid, target.is_chosen
    return [
        build_log_step_table(grid, axis, sd, is_adaptive=is_adaptive) for axis, sd in enumerate(step_sizes)
    ]


@np.errstate(over="ignore")
def compute_midpoint_slopes(target: Target, proposal: NormalProposal) -> list[Floats]:
    """Return ∇log π at every midpoint in units of the step sizes, or 0 where it is not finite or not used."""
    grid = target.grid
    if proposal.is_symmetric:
        return [np.zeros(grid.shape)] * len(grid.axes)
    points = list(np.meshgrid(*get_axis_midpoints(grid), indexing="ij"))
    gradient = build_sampler_density(target, proposal).compute_gradient(points)
    return [
        step_size * np.nan_to_num(partial, nan=0, posinf=0, neginf=0)
        for step_size, partial in zip(proposal.step_sizes, gradient, strict=True)
    ]


def require_table_memory(grid: Grid, sampler_name: str) -> None:
    """Refuse a grid on which the tables of `build_log_proposal_tables` would not fit in memory."""
    require_memory(32 * grid.size * sum(grid.shape), f"{sampler_name} on {grid} cells", "use fewer cells")


@np.errstate(over="ignore")
def build_log_proposal_tables(target: Target, proposal: NormalProposal, slopes: list[Floats]) -> list[Floats]:
    """Return, for each axis, the log probability of proposing each of its indices (rows) from each cell.

    `slopes` are those of `compute_midpoint_slopes`. Columns are not normalised.
    """
    grid = target.grid
    tables: list[Floats] = []
    for axis, log_steps in enumerate(build_log_step_tables(target, proposal.step_sizes)):
        points = grid.values(grid.names[axis])
        # A cell is indexed by the axes before `axis`, by `axis`, and by the axes after it.
        axis_slopes = slopes[axis].reshape(-1, len(points), grid.stride(axis))
        increments = ((points[:, None] - points) / proposal.step_sizes[axis])[:, None, :, None]
        table = np.empty((len(points), *axis_slopes.shape))
        np.add(
            log_steps.T[:, None, :, None], proposal.compute_log_weights(axis_slopes, increments), out=table
        )
        tables.append(table.reshape(len(points), -1))
    return tables


def estimate_bandwidths(
    grid: Grid, step_sizes: Sequence[float], max_log_ratio: float = math.inf
) -> list[float]:
    """Return, for each axis, the mean number of cells that a pushed increment reaches.

    A cell counts if its probability is within a factor exp(−`max_log_ratio`) of the largest.
    """
    radius = math.sqrt(2 * min(max_log_ratio, -math.log(MIN_PUSHED_PROBABILITY)))
    bandwidths = []
    for points, step_size in zip(get_axis_midpoints(grid), step_sizes, strict=True):
        low, high = np.searchsorted(points, [points - radius * step_size, points + radius * step_size])
        bandwidths.append(max(3.0, float((high - low).mean())))
    return bandwidths
