"""Alignment of a grid's cell edges with the jumps of a density, of observed functions and of sets."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from gridmix.arrays import Floats
from gridmix.grids.cell_function import CellFunction
from gridmix.grids.graded import Graded
from gridmix.grids.grid import Grid, Interval
from gridmix.grids.jumps import locate_jumps, locate_kinks, merge_jumps
from gridmix.grids.request import GridRequest
from gridmix.grids.search.domain import Domain
from gridmix.grids.thresholds import MIN_RELATIVE_GAP, ROUNDING_TOLERANCE

# The minimum between two jumps at fineness 1, so that each of the error check's two coarser grids has fewer.
_MIN_CELLS_PER_PIECE = 1.5**2
_ATOM_DISTANCE = 4.0  # a start gets an atom if a jump is within this many cells, at fineness 1
_ATOM_RADIUS = 1e-7  # in cells, so that an atom's mass is below the rounding that every error allows for


def align_grid(grid: Grid, user_grid: Grid, functions: Sequence[CellFunction], request: GridRequest) -> Grid:
    """Return `grid` with an edge at each jump of `functions`, on axes with no cell count in `user_grid`.

    The first function is the density. A start near a jump, or near another start, gets an *atom*: a tiny cell
    in which every function takes its value at the start itself. Splitting the start between ordinary cells
    would put part of it on the wrong side of the jump, or in the other start's cell.
    """
    density, functions = functions[0], [f for f in functions if f.graph is None or f.switches or f.kinks]
    if not functions and len(request.points) < 2:
        return grid
    jumps, breaks_by_axis = {}, {}
    for k in user_grid.unset:
        nodes = list(map(grid.values, grid.names))
        nodes[k] = Domain.of(user_grid.axes[k]).project(grid.edges(grid.names[k]))
        jumps[k] = merge_jumps(
            [np.empty(0), *(locate_jumps(function, k, nodes) for function in functions)], nodes[k]
        )
        jumps_and_kinks = merge_jumps(
            [jumps[k], *(locate_kinks(function, k, nodes[k]) for function in functions)], nodes[k]
        )
        added_cells = (len(jumps_and_kinks) - len(jumps[k])) * _MIN_CELLS_PER_PIECE * request.fineness
        # Kinks become edges too, unless they would add more cells than the axis has.
        breaks_by_axis[k] = jumps_and_kinks if added_cells <= grid.shape[k] else jumps[k]
    starts = [x for x in request.points if _needs_atom(grid, x, density, functions, jumps, request)]
    axes = list(grid.axes)
    for k, breaks in breaks_by_axis.items():
        atoms = np.unique([start[k] for start in starts])
        axes[k] = _align_axis(cast(Interval, axes[k]), breaks, atoms, _MIN_CELLS_PER_PIECE * request.fineness)
    return grid.with_axes(axes)


@np.errstate(all="ignore")
def _needs_atom(
    grid: Grid,
    point: Sequence[float],
    density: CellFunction,
    functions: Sequence[CellFunction],
    jumps: dict[int, Floats],
    request: GridRequest,
) -> bool:
    """Return True if the start `point` is in the support, and near a jump or another start."""
    if not all(axis.low <= x <= axis.high for axis, x in zip(grid.axes, point, strict=True)):
        return False
    if density.in_support(*np.array(point, dtype=float)[:, None])[0] == -np.inf:
        return False
    low, high = np.array([point, point], dtype=float)
    for k in jumps:
        indices = grid.axes[k].positions(low[k]) + _ATOM_DISTANCE * request.fineness * np.array([-1, 1])
        low[k], high[k] = grid.axes[k].values(indices.clip(0, grid.shape[k] - 1))
    low, high = np.minimum(low, point), np.maximum(high, point)
    if any(((axis_jumps >= low[k]) & (axis_jumps <= high[k])).any() for k, axis_jumps in jumps.items()):
        return True
    if any(other != point and ((low <= other) & (other <= high)).all() for other in request.points):
        return True
    corners = np.array([point, *itertools.product(*zip(low, high, strict=True))])
    for function in functions:
        if any(encloser.detect_jumps(low[None], high[None])[0] for encloser in function.switches.values()):
            return True
        if function.graph is None and set(function.at_points(*corners.T).tolist()) == {0.0, 1.0}:
            return True
    return False


def _align_axis(axis: Interval, jumps: Floats, starts: Floats, min_cells: float) -> Interval:
    """Return `axis` with an edge at each of the sorted `jumps`, an atom at each start, and no wider cell."""
    radii = []
    for start in starts:
        width, rounding = float(axis.widths(axis.positions(start))), MIN_RELATIVE_GAP * abs(start)
        jumps = jumps[np.abs(jumps - start) > max(rounding, 1e-14 * width)]
        clearance = np.abs(np.r_[jumps, starts[starts != start]] - start).min(initial=np.inf)
        radii.append(min(max(_ATOM_RADIUS * width, rounding), max(clearance * _ATOM_RADIUS**0.5, rounding)))
    atom_edges = np.r_[starts - radii, starts + radii]
    # An atom at a bound has only one edge inside the axis.
    atom_edges = atom_edges[(atom_edges > axis.low) & (atom_edges < axis.high)]
    positions = axis.positions(jumps) + 0.5
    is_inside = (positions > ROUNDING_TOLERANCE) & (positions < axis.size - ROUNDING_TOLERANCE)
    jumps, positions = jumps[is_inside], positions[is_inside]
    is_on_edge = np.abs(positions - np.rint(positions)) < ROUNDING_TOLERANCE
    is_aligned = is_on_edge.all() and (np.diff(positions) > 0.5).all()
    if is_aligned and not len(starts):
        return axis
    breaks = np.sort(np.r_[jumps, atom_edges])
    atoms = tuple(zip(np.searchsorted(breaks, starts).tolist(), starts.tolist(), strict=True))
    return replace(Graded.from_interval(axis), atoms=atoms).insert_breaks(breaks, min_cells)
