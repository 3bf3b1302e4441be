"""A normal increment along one axis, as the probability of proposing each cell from each cell."""

import math

import numpy as np

from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.grids import logs
from gridmix.grids.grid import Grid, Integers
from gridmix.limits import require_memory

_MIN_SD_IN_CELLS = 0.1  # a narrower normal increment leaves its cell less than once in 10²¹
_LATTICE_OFFSETS = np.arange(-20, 21)  # ten standard deviations of an increment that is two cells wide
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


@np.errstate(over="ignore")
def build_log_step_table(grid: Grid, axis: int, sd: float, *, is_adaptive: bool) -> Floats:
    """Return log Q[i, j], where Q is the probability of proposing cell j of `axis` from cell i.

    widths[i]·Q[i, j] is symmetric, and a row falls short of 1 by the probability of leaving the axis. On
    equal cells of a fixed grid, the increment is a normal at integer cell offsets. Otherwise it approximates
    the continuous increment: where cells are wider than `sd`, transitions to adjacent cells supply its
    variance (the diffusion limit).
    """
    name, size = grid.names[axis], grid.shape[axis]
    require_memory(32 * size**2, f"a normal step among the {size:,} cells of {name}", "use fewer cells")
    points, widths = grid.values(name), grid.widths(name)
    table = -0.5 * ((points - points[:, None]) / sd) ** 2
    if isinstance(grid.axes[axis], Integers) or (not is_adaptive and is_uniform(widths)):
        require_resolved_step(grid, axis, sd)
        return np.asarray(table - compute_log_lattice_sum(sd / float(np.diff(grid.edges(name)).mean())))
    table += np.log(widths / (sd * _ROOT_TWO_PI))
    _restore_variance(table, np.diff(points), widths, sd)
    _cap_row_sums(table)
    return np.asarray(table)


def is_uniform(widths: Floats) -> bool:
    """Return True if `widths` are equal up to rounding."""
    return bool(np.ptp(widths) <= 1e-9 * widths[0])


def require_resolved_step(grid: Grid, axis: int, sd: float) -> None:
    """Refuse an increment that is too narrow to leave the equal cells of `axis`."""
    name = grid.names[axis]
    if sd < _MIN_SD_IN_CELLS * (width := np.diff(grid.edges(name)).mean()):
        raise InputError(
            f"a step size of {sd:g} almost never leaves a cell of {name}, which is {width:g} wide; "
            f"increase the step size{', or use more cells' * (axis in grid.intervals)}"
        )


def compute_log_lattice_sum(sd: float) -> float:
    """Return log Σ exp(−n²/(2·sd²)) over all integers n."""
    # By Poisson summation the sum equals the integral, to rounding, once sd exceeds 2.
    return math.log(sd * _ROOT_TWO_PI if sd > 2 else np.exp(-0.5 * (_LATTICE_OFFSETS / sd) ** 2).sum())


def _restore_variance(log_table: Floats, spacings: Floats, widths: Floats, sd: float) -> None:
    """Add the variance that the midpoint rule misses to the transitions between cells `spacings` apart.

    A diffusion with variance v per step has widths[i]·Q[i, i ± 1] = v/(2·spacing).
    """
    wide = np.flatnonzero(spacings > sd)  # on narrower cells under 3e-7 of the variance is missed
    relative_spacings = spacings[wide] / sd
    squares = np.minimum(np.outer(relative_spacings, _LATTICE_OFFSETS) ** 2, 1e4)
    missed_fraction = 1 - relative_spacings * (squares * np.exp(-squares / 2)).sum(axis=1) / _ROOT_TWO_PI
    log_flows = logs.log(np.maximum(missed_fraction, 0.0) * sd / (2 * relative_spacings))
    for rows, columns in ((wide, wide + 1), (wide + 1, wide)):
        log_table[rows, columns] = np.logaddexp(log_table[rows, columns], log_flows - np.log(widths[rows]))


def _cap_row_sums(log_table: Floats) -> None:
    """Reduce each row's sum to at most 1, the diagonal first, and preserve the symmetry."""
    log_diagonal = log_table.diagonal().copy()
    np.fill_diagonal(log_table, -np.inf)
    log_excess = np.log(np.maximum(np.exp(log_table).sum(axis=1), 1.0))
    log_table -= np.maximum(log_excess, log_excess[:, None])
    log_remainder = logs.log(np.maximum(1 - np.exp(log_table).sum(axis=1), 0.0))
    np.fill_diagonal(log_table, np.minimum(log_diagonal, log_remainder))
