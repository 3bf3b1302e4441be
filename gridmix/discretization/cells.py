"""The geometry of a grid's cells, and quadrature nodes within them."""

import math
from functools import cache, reduce

import numpy as np
lazy from scipy.ndimage import label
lazy from scipy.sparse import csr_array, diags_array
lazy from scipy.special import ndtri

from gridmix.arrays import Floats, Ints
from gridmix.grids.grid import Grid
from gridmix.targets.target import Target

# The depths below the maximum log density at which `has_valley` looks; a shallower valley is no barrier.
_VALLEY_DEPTHS = range(3, 40, 3)


def get_log_masses(target: Target) -> Floats:
    """Return the log mass of every cell, in row-major order."""
    return target.density.log_masses.ravel()


def get_axis_midpoints(grid: Grid) -> list[Floats]:
    """Return the midpoints of the cells along each axis."""
    return [grid.values(name) for name in grid.names]


def compute_midpoints(grid: Grid, cells: Ints) -> list[Floats]:
    """Return the midpoints of `cells`."""
    per_axis = zip(grid.axes, np.unravel_index(cells, grid.shape), strict=True)
    return [axis.values(indices) for axis, indices in per_axis]


def compute_points(grid: Grid, cells: Ints, fractions: Floats) -> list[Floats]:
    """Return the points that lie `fractions` of the way across `cells`. An integer is its own cell."""
    points = []
    for axis, (name, fraction) in enumerate(zip(grid.names, fractions, strict=True)):
        indices, edges = cells // grid.stride(axis) % grid.shape[axis], grid.edges(name)
        coordinates = edges[indices] + fraction * np.diff(edges)[indices]
        points.append(coordinates if axis in grid.intervals else grid.values(name)[indices])
    return points


def find_nearest_cells(grid: Grid, points: list[Floats]) -> Ints:
    """Return the cell that contains each point, or the nearest cell for a point off the grid."""
    indices = [np.searchsorted(grid.edges(name)[1:-1], x) for name, x in zip(grid.names, points, strict=True)]
    return np.asarray(np.ravel_multi_index(indices, grid.shape))


def sum_over_axes(per_axis: list[Floats]) -> Floats:
    """Return, for every cell, the sum of one number from each axis."""
    return np.asarray(reduce(np.add.outer, per_axis)).ravel()


def compute_log_volumes(grid: Grid) -> Floats:
    """Return the log volume of every cell."""
    return sum_over_axes([np.log(grid.widths(name)) for name in grid.names])


def compute_log_sums(log_values: Floats, axis: int) -> Floats:
    """Return log Σ exp(`log_values`) along `axis`, which is kept with length 1."""
    maxima = np.maximum(log_values.max(axis=axis, keepdims=True), -1e300)
    # Terms below e⁻⁵⁰ do not change the sum, and exp is slow where it underflows.
    terms = np.exp(np.maximum(log_values - maxima, -50.0))
    return np.asarray(maxima + np.log(terms.sum(axis=axis, keepdims=True)))


def build_adjacency(target: Target) -> csr_array:
    """Return the matrix with a 1 for each pair of adjacent cells of the support."""
    grid, is_in_support = target.grid, get_log_masses(target) > -np.inf
    adjacency = csr_array((grid.size, grid.size))
    for axis, size in enumerate(grid.shape):
        if size > 1:
            stride = grid.stride(axis)
            has_successor = np.arange(grid.size - stride) // stride % size < size - 1
            band = 1.0 * (has_successor & is_in_support[stride:] & is_in_support[:-stride])
            adjacency += diags_array(
                [band] * 2, offsets=[stride, -stride], shape=adjacency.shape, format="csr"
            )
    return adjacency


def has_valley(target: Target) -> bool:
    """Return True if a superlevel set of the density is disconnected, so that rare transitions matter."""
    log_densities = target.density.log_densities.reshape(target.grid.shape)
    structure = np.ones((3,) * log_densities.ndim)
    return any(
        label(log_densities > log_densities.max() - depth, structure)[1] > 1 for depth in _VALLEY_DEPTHS
    )


@cache
def build_halton_nodes(count: int, axis_count: int) -> tuple[Floats, Floats]:
    """Return `count` quasi-random nodes, as a row of uniform and a row of normal coordinates per axis.

    They are Halton's sequence, so any run of consecutive nodes has low discrepancy too.
    """
    nodes, indices = np.zeros((2 * axis_count, count)), np.arange(1, count + 1)
    for row, base in zip(nodes, (2, 3, 5, 7, 11, 13), strict=False):
        for digit in range(int(math.log(count, base)) + 2):
            row += indices // base**digit % base / base ** (digit + 1)
    return nodes[axis_count:], ndtri(nodes[:axis_count])


def select_stationary_points(target: Target, count: int) -> list[Floats]:
    """Return `count` points at equally spaced quantiles of the cells' masses.

    They are midpoints, which have the target's moments; points spread over wide cells do not.
    """
    cumulative = target.law.ravel().cumsum()
    cells = np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])
    return compute_midpoints(target.grid, cells)
