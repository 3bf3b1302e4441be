"""Quadrature within the cells that a jump cuts, where the midpoint rule is inaccurate."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from gridmix.arrays import Floats, Ints, Mask
from gridmix.grids.cell_function import BLOCK, CellFunction, blocks
from gridmix.grids.grid import Grid
from gridmix.grids.jumps import CORNER_OFFSET, find_cut_cells
from gridmix.grids.neighbours import highest_nearby
from gridmix.grids.thresholds import MAX_FLOAT

# Rank-1 lattices, as the number of points and a generator for each axis, searched one by one for the least P₂
# criterion. A prime number of points keeps them all apart along u ± v too, as a constraint u < v needs.
_LATTICES = (
    (65537, 1, 25301, 3840),
    (16381, 1, 6764, 7571),
    (4093, 1, 1210, 1542),
    (1021, 1, 374, 147),
    (251, 1, 104, 32),
    (61, 1, 17, 24),
    (17, 1, 5, 7),
)
_MAX_VALUES = 1e7  # of the nodes of a formula's graph, or about 0.02 s; the largest lattice within it is used
_VALUES_PER_CALL = 100  # the assumed cost of one point of a Python function, in the same unit
NEGLIGIBLE = 30.0  # a region whose log mass is this far below the maximum (a ratio of 1e-13) is ignored

MAX_AXES = len(_LATTICES[0]) - 1


def iterate_samples(
    grid: Grid, axes: Sequence[int], cells: Ints, functions: Sequence[CellFunction]
) -> Iterator[tuple[Ints, Floats, list[Floats]]]:
    """Yield blocks of `cells`, a lattice's offsets from their midpoints, and the `functions` there.

    Offsets are in cells, indexed by (position in `axes`, cell, point). Each cell's lattice has an independent
    shift, so that the errors along a jump average out.
    """
    cost = len(cells) * sum(f.encloser.value_count if f.encloser else _VALUES_PER_CALL for f in functions)
    count, *generators = next((x for x in _LATTICES if x[0] * cost <= _MAX_VALUES), _LATTICES[-1])
    lattice = np.outer(generators[: len(axes)], np.arange(count))[:, None, :] % count / count
    shifts = np.random.default_rng(0).random((len(axes), len(cells), 1))
    for block in blocks(len(cells), BLOCK // count):
        offsets, indices = lattice + shifts[:, block], np.unravel_index(cells[block], grid.shape)
        offsets -= np.floor(offsets) + 0.5
        coordinates = [axis.values(index)[:, None] for axis, index in zip(grid.axes, indices, strict=True)]
        for k, offset in zip(axes, offsets, strict=True):
            # Within one cell, a parabola approximates a graded axis well enough.
            low, high = (
                grid.axes[k].values(indices[k] + side)[:, None] for side in (-CORNER_OFFSET, CORNER_OFFSET)
            )
            curvature = 2 * (high - 2 * coordinates[k] + low)
            coordinates[k] = coordinates[k] + (high - low + curvature * offset) * offset
        yield cells[block], offsets, [function.at_points(*coordinates) for function in functions]


@np.errstate(all="ignore")
def average_cut_cells(field: CellFunction, log_densities: Floats) -> bool:
    """Replace each cut cell's log-density by that of its mean density, in place. Return True if any is cut.

    A cell whose midpoint is outside the support stays empty, so that every function is still evaluated only
    on the support. Its mass goes to the nearest cell inside, which leaves an error of second order. A cell of
    `NEGLIGIBLE` density keeps its midpoint's value.
    """
    grid, axes, max_log_density = field.grid, field.continuous_axes, log_densities.max()
    if field.graph is None and log_densities.min() > -np.inf:
        return False
    if not (is_cut := find_cut_cells(field, axes, lambda values: values > -np.inf)).any():
        return False
    cells = np.flatnonzero(
        is_cut & (highest_nearby(log_densities.reshape(grid.shape)) > max_log_density - NEGLIGIBLE)
    )
    is_inside, new_densities = log_densities > -np.inf, np.zeros(grid.size)
    for block, offsets, (values,) in iterate_samples(grid, axes, cells, [field]):
        densities = np.where(
            values < np.inf, np.exp(np.minimum(values - max_log_density, math.log(MAX_FLOAT))), 0.0
        )
        means = densities.mean(axis=1)
        centroids = (offsets * densities).sum(axis=2) / np.maximum(densities.sum(axis=1), 1 / MAX_FLOAT)
        nearest = _find_nearest_inside(grid, axes, block, centroids, is_inside)
        np.add.at(
            new_densities, nearest, means * _compute_volumes(grid, block) / _compute_volumes(grid, nearest)
        )
    is_changed = is_inside & (new_densities > 0)
    is_uncut = ~np.isin(np.flatnonzero(is_changed), cells)  # these keep their mass, and gain a neighbour's
    new_densities[is_changed] += is_uncut * np.exp(log_densities[is_changed] - max_log_density)
    log_densities[is_changed] = max_log_density + np.log(new_densities[is_changed])
    return bool(len(cells))


def _compute_volumes(grid: Grid, cells: Ints) -> Floats:
    indices = np.unravel_index(cells, grid.shape)
    return np.asarray(np.prod([axis.widths(i) for axis, i in zip(grid.axes, indices, strict=True)], axis=0))


def _find_nearest_inside(
    grid: Grid, axes: Sequence[int], cells: Ints, offsets: Floats, is_inside: Mask
) -> Ints:
    """Return, among each cell and its neighbours, the one in the support nearest to its point `offsets`."""
    steps = np.array(list(itertools.product((0, -1, 1), repeat=len(axes)))).T[:, :, None]
    indices = [np.broadcast_to(i, (steps.shape[1], len(cells))) for i in np.unravel_index(cells, grid.shape)]
    for k, step in zip(axes, steps, strict=True):
        indices[k] = indices[k] + step
    candidates = np.ravel_multi_index(indices, grid.shape, mode="clip")
    distances = np.where(is_inside[candidates], np.square(steps - offsets[:, None]).sum(axis=0), np.inf)
    return np.asarray(candidates[distances.argmin(axis=0), np.arange(len(cells))])
