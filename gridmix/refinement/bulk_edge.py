"""The boundary of the bulk, as a contour of the density between the cells.

The last cell inside is up to one width short of it, which would leave a first-order error in a mixing time.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from gridmix.arrays import Floats
from gridmix.grids.density import BULK
from gridmix.grids.grid import Grid
from gridmix.targets.target import Target

_WINDOW = np.linspace(-3, 3, 25)  # offsets in cells from the worst cell, on which the contour is traced
_BISECTION_COUNT = 16

type Coordinates = tuple[float, ...]


def find_slowest_on_contour(
    target: Target, level: float, cell: int, compute_time: Callable[[int], float]
) -> Floats | None:
    """Return the fractional cell indices of the slowest point near `cell` with log-density `level`.

    The time is modelled as linear in the indices, with slopes from `compute_time`, which returns a cell's
    interpolated mixing time or NaN. Integer axes stay fixed. Return None if the contour is not near `cell`.
    """
    grid = target.grid
    best = np.array(np.unravel_index(cell, grid.shape), dtype=np.float64)
    slopes = [
        _estimate_slope(grid, cell, axis, compute_time) if axis in grid.intervals else 0.0
        for axis in range(len(best))
    ]
    for zoom in (1, 4):  # the tip of a thin ridge is sharper than the first window's mesh
        if not len(contour := _trace_contour(target, level, best, _WINDOW / zoom)):
            return None if zoom == 1 else best
        best = contour[np.argmax(contour @ slopes)]
    return best


def compute_bulk_level(target: Target) -> float:
    """Return the log-density above which the fraction `BULK` of the mass lies.

    Counting whole cells is erratic, so the indicator is smoothed over the log-density's change across a cell.
    The bias goes as the square of the smoothing width, and is removed by Richardson extrapolation from two
    widths.
    """
    grid, density = target.grid, target.density
    cell_level, log_densities = density.bulk_level(BULK), density.log_densities
    heaviest = int(density.levels.argmax())
    offset = float(target.log_density(*grid.point(heaviest)) - log_densities[heaviest])
    cells = np.flatnonzero(density.levels > math.log(1e-6 / grid.size))
    values, masses = log_densities[cells], np.exp(density.levels[cells])
    nearest = cells[np.argsort(np.abs(values - cell_level))[: math.isqrt(len(cells)) * 4]]
    changes = [
        log_densities.take(nearest + grid.stride(axis), mode="clip") - log_densities[nearest]
        for axis in grid.intervals
    ]
    width = float(np.median(np.sqrt(np.square(changes).sum(axis=0))))
    if not 0 < width < math.inf:
        return cell_level + offset
    narrow, wide = (_solve_smoothed_level(values, masses, cell_level, f * width) for f in (1, math.sqrt(2)))
    return 2 * narrow - wide + offset


def round_point(grid: Grid, indices: Iterable[float], cell_fraction: float) -> Coordinates:
    """Return the point at fractional cell `indices`, rounded by at most half of `cell_fraction` of a cell."""
    point = []
    for k, (axis, index) in enumerate(zip(grid.axes, map(np.array, indices), strict=True)):
        value, exponent = (
            float(axis.values(index)),
            math.floor(math.log10(cell_fraction * axis.widths(index))),
        )
        point.append(round(value, -exponent) + 0.0 if k in grid.intervals else int(value))
    return tuple(point)


def _solve_smoothed_level(values: Floats, masses: Floats, initial_level: float, width: float) -> float:
    """Return the bulk's level under a raised-cosine kernel of half-width `width`, by bisection."""
    low, high = initial_level - width, initial_level + width
    mass_above, is_near = masses[values >= high + width].sum(), np.abs(values - initial_level) < 2 * width
    values, masses = values[is_near], masses[is_near]
    for _ in range(_BISECTION_COUNT):
        level = (low + high) / 2
        offsets = ((values - level) / width).clip(-1, 1)
        mass = mass_above + masses @ (1 + offsets + np.sin(math.pi * offsets) / math.pi) / 2
        low, high = (level, high) if mass > BULK else (low, level)
    return low


@np.errstate(all="ignore")
def _trace_contour(target: Target, level: float, centre: Floats, offsets: Floats) -> Floats:
    """Return, one per row, the fractional cell indices at which the contour crosses a mesh about `centre`."""
    grid = target.grid
    window = [
        np.unique((index + offsets).clip(0, size - 1)) if axis in grid.intervals else np.array([index])
        for axis, (index, size) in enumerate(zip(centre, grid.shape, strict=True))
    ]
    mesh = np.ix_(*(axis.values(indices) for axis, indices in zip(grid.axes, window, strict=True)))
    heights = target.log_density(*mesh) - level
    mesh_indices = np.stack(np.meshgrid(*window, indexing="ij"), axis=-1)
    crossings = []
    for axis in range(heights.ndim):
        values, points = np.moveaxis(heights, axis, 0), np.moveaxis(mesh_indices, axis, 0)
        fractions = values[:-1] / (values[:-1] - values[1:])
        crosses = (fractions > 0) & (fractions < 1)
        crossings.append(points[:-1][crosses] + fractions[crosses, None] * np.diff(points, axis=0)[crosses])
    return np.concatenate(crossings)


def _estimate_slope(grid: Grid, cell: int, axis: int, compute_time: Callable[[int], float]) -> float:
    """Return the change in time per cell along `axis`, from whichever neighbours can be starts."""
    index = cell // grid.stride(axis) % grid.shape[axis]
    offsets = [offset for offset in (-1, 0, 1) if 0 <= index + offset < grid.shape[axis]]
    changes = np.diff([compute_time(int(cell + offset * grid.stride(axis))) for offset in offsets])
    return float(known.mean()) if (known := changes[np.isfinite(changes)]).size else 0.0
