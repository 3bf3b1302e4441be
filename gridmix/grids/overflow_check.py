"""Rejecting a Python function whose support on a grid ends only because a float overflows."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gridmix.arrays import Floats
from gridmix.densities.log_density import LogDensity
from gridmix.densities.overflow import find_overflow_edge
from gridmix.errors import InputError
from gridmix.grids.density import NEGLIGIBLE_LOG_MASS, Density
from gridmix.grids.grid import Grid
from gridmix.grids.neighbours import highest_nearby

_MAX_TESTED_CELLS = 16  # evenly spread along the support's edge


def require_no_overflow(log_density: LogDensity, density: Density) -> None:
    """Raise `InputError` if an overflow in `log_density` cuts mass off `density`, its discretisation."""
    if not (crossings := [*_iterate_inner_crossings(density), *_iterate_end_crossings(log_density, density)]):
        return
    grid = density.grid
    peak = float(log_density.compute_values(*grid.point(int(density.levels.argmax()))))
    for inside, outside in crossings:
        if (edge := find_overflow_edge(log_density, inside, outside, peak + NEGLIGIBLE_LOG_MASS)) is not None:
            raise InputError(
                f"{log_density.description} overflows at {grid.describe_point(edge.tolist())}, "
                "where it still has mass; work in logs, as with numpy.logaddexp, or give a formula"
            )


def _iterate_inner_crossings(density: Density) -> Iterator[tuple[Floats, Floats]]:
    """Yield pairs of adjacent midpoints, the first with mass and the second outside the support."""
    if not density.has_holes or not len(cells := density.find_zero_cells_near_mass()):
        return
    grid, log_masses = density.grid, density.log_masses
    nearest_to_mode = cells[highest_nearby(log_masses).ravel()[cells].argmax()]
    for cell in (int(nearest_to_mode), *cells[:: len(cells) // _MAX_TESTED_CELLS + 1].tolist()):
        window = tuple(slice(max(i - 1, 0), i + 2) for i in np.unravel_index(cell, grid.shape))
        offsets = np.unravel_index(log_masses[window].argmax(), log_masses[window].shape)
        indices = [part.start + offset for part, offset in zip(window, offsets, strict=True)]
        yield _get_midpoint(grid, indices), np.array(grid.point(cell), dtype=np.float64)


def _iterate_end_crossings(log_density: LogDensity, density: Density) -> Iterator[tuple[Floats, Floats]]:
    """Yield the heaviest midpoint and a point beyond it, at each end of the grid inside the bounds."""
    grid = density.grid
    for k, (name, axis, bounds) in enumerate(zip(grid.names, grid.axes, log_density.support, strict=True)):
        for side, is_at_bound in enumerate((axis.low == bounds.low, axis.high == bounds.high)):
            if is_at_bound:
                continue
            face = density.log_masses.take([-side], axis=k)
            indices = list(np.unravel_index(face.argmax(), face.shape))
            indices[k] += side * (axis.size - 1)
            inside = _get_midpoint(grid, indices)
            outside = inside.copy()
            outside[k] += (2 * side - 1) * np.diff(grid.edges(name))[-side]
            if face.max() > -math.inf and bounds.low <= outside[k] <= bounds.high:
                yield inside, outside


def _get_midpoint(grid: Grid, indices: Sequence[np.intp]) -> Floats:
    return np.array(grid.point(int(np.ravel_multi_index(indices, grid.shape))), dtype=np.float64)
