"""The jumps of a function of the axes: where they lie along an axis, and which cells they cut.

A formula's jumps are those of the comparisons and roundings in its graph, and interval arithmetic finds them
however close together they are. A Python function's jumps are found from its values.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from gridmix.arrays import Floats, Ints, Mask
from gridmix.grids.cell_function import CellFunction, Switches
from gridmix.grids.grid import Grid
from gridmix.grids.thresholds import MAX_FLOAT, MAX_ZOOMS, MIN_RELATIVE_GAP, ZOOM_PARTS

_MAX_JUMPS = 2000  # on one axis; if there are more, they are left to cut the cells
# Over one subdivision a step keeps its size, while a kink's falls 16-fold and a smooth function's 256-fold.
_MIN_STEP_RATIO = 0.25
_MIN_ROUGHNESS_RATIO = 4.0  # an interval is searched if its slope is this much rougher than one nearby
_MIN_RELATIVE_STEP = 1e-7  # relative to the function's size; a smaller step may be rounding
_LINE_QUANTILES = np.array([0.03, 0.23, 0.41, 0.59, 0.79, 0.97])
CORNER_OFFSET = 0.5 - 1e-6  # just inside a cell, so that a jump along its edge does not cut it


def detect_jumps_between(function: CellFunction, axis: int, low: Floats, high: Floats) -> Mask:
    """Return, for each interval [`low`, `high`], whether a formula may jump there across `axis` alone."""
    return _detect_switches(function.switches, axis, low, high)


@np.errstate(all="ignore")
def _detect_switches(switches: Switches, axis: int, low: Floats, high: Floats) -> Mask:
    if (encloser := switches.get(frozenset({axis}))) is None:
        return np.zeros(len(low), dtype=bool)
    return encloser.detect_jumps(*(np.repeat(ends[:, None], axis + 1, axis=1) for ends in (low, high)))


@np.errstate(all="ignore")
def detect_oblique_jumps(function: CellFunction, axis: int, points: Floats, ends: Floats) -> Mask:
    """Return whether a formula may jump obliquely between each row of `points` and `ends` along `axis`."""
    high, may_jump = points.copy(), np.zeros(len(points), dtype=bool)
    high[:, axis] = ends
    for axes, encloser in function.switches.items():
        if axes > {axis}:
            may_jump |= encloser.detect_jumps(points, high)
    return may_jump


@np.errstate(all="ignore")
def locate_jumps(function: CellFunction, axis: int, nodes: Sequence[Floats]) -> Floats:
    """Return the sorted values of `axis` at which `function` jumps, within the range of a mesh's `nodes`."""
    if function.graph is None and len(nodes[axis]) > 1:
        return _locate_from_values(function, axis, nodes)
    return _locate_switches(function.switches, axis, nodes[axis])


def locate_kinks(function: CellFunction, axis: int, nodes: Floats) -> Floats:
    """Return the sorted values of `axis` at which a formula's `abs`, `min` or `max` changes branch."""
    return _locate_switches(function.kinks, axis, nodes)


def _locate_switches(switches: Switches, axis: int, nodes: Floats) -> Floats:
    low, high = nodes[:-1], nodes[1:]
    for _ in range(MAX_ZOOMS + 1):
        may_jump = _detect_switches(switches, axis, low, high)
        if not 0 < may_jump.sum() <= 2 * _MAX_JUMPS:
            return np.empty(0)
        jumps = low[may_jump]
        points = subdivide_intervals(jumps, high[may_jump])
        low, high = points[:, :-1].ravel(), points[:, 1:].ravel()
        low, high = low[low < high], high[low < high]
    return _merge_duplicates(jumps, nodes)[0]


def merge_jumps(jumps: Sequence[Floats], nodes: Floats) -> Floats:
    """Return the sorted union of several functions' `jumps` along an axis with these `nodes`."""
    return _merge_duplicates(np.concatenate(jumps), nodes)[0]


def subdivide_intervals(low: Floats, high: Floats) -> Floats:
    """Return a row of `ZOOM_PARTS` + 1 evenly spaced points from each of `low` to each of `high`."""
    points = low[:, None] + (high - low)[:, None] * np.linspace(0, 1, ZOOM_PARTS + 1)
    points[:, -1] = high
    return points


def _merge_duplicates(jumps: Floats, nodes: Floats) -> tuple[Floats, Floats]:
    """Return the `jumps` that differ by more than rounding, and the multiplicity of each."""
    jumps = np.sort(jumps)
    rounding = MIN_RELATIVE_GAP * (np.abs(jumps) + np.interp(jumps, nodes[1:], np.diff(nodes)))
    first_indices = np.flatnonzero(np.diff(jumps, prepend=-np.inf) > rounding)
    return jumps[first_indices], np.diff(first_indices, append=len(jumps)) * 1.0


def _locate_from_values(function: CellFunction, axis: int, nodes: Sequence[Floats]) -> Floats:
    """Return the jumps that two lines share, by zooming in on the most irregular step of each interval."""
    quantiles = _LINE_QUANTILES[: 1 if len(nodes) == 1 else None]
    lines = [
        axis_nodes[(np.roll(quantiles, 2 * k) * len(axis_nodes)).astype(int)]
        for k, axis_nodes in enumerate(nodes)
    ]

    def evaluate(points: Floats, line: Ints) -> Floats:
        values = function.at_points(*(points if k == axis else x[line, None] for k, x in enumerate(lines)))
        return np.nan_to_num(values, nan=-MAX_FLOAT, neginf=-MAX_FLOAT, posinf=MAX_FLOAT)

    slopes = np.diff(evaluate(nodes[axis][None], np.arange(len(quantiles)))) / np.diff(nodes[axis])
    roughness = np.abs(np.diff(np.pad(slopes, ((0, 0), (3, 3)), mode="edge"), 2))
    line, index = np.nonzero(
        roughness[:, 2:-2] > _MIN_ROUGHNESS_RATIO * np.minimum(roughness[:, :-4], roughness[:, 4:])
    )
    low, high, sizes = nodes[axis][index], nodes[axis][index + 1], np.zeros(len(index))
    for _ in range(MAX_ZOOMS if len(index) else 0):
        points, rows = subdivide_intervals(low, high), np.arange(len(low))
        steps = np.diff(values := evaluate(points, line))
        excess = np.abs(steps - np.median(steps, axis=1, keepdims=True))
        part = excess.argmax(axis=1)
        min_steps = np.maximum(_MIN_STEP_RATIO * sizes, _MIN_RELATIVE_STEP * np.abs(values[rows, part]))
        if not (is_kept := excess[rows, part] > min_steps).any():
            return np.empty(0)
        rows, part, line = rows[is_kept], part[is_kept], line[is_kept]
        low, high, sizes = points[rows, part], points[rows, part + 1], excess[rows, part]
    jumps, counts = _merge_duplicates(low, nodes[axis])
    jumps = jumps[counts >= min(2, len(quantiles))]
    return jumps if len(jumps) <= _MAX_JUMPS else np.empty(0)


@np.errstate(all="ignore")
def find_cut_cells(function: CellFunction, axes: Sequence[int], is_inside: Callable[[Floats], Mask]) -> Mask:
    """Return a mask, in the grid's shape, of the cells within which `function` may jump along `axes`.

    For a Python function they are the cells in which `is_inside` differs between the midpoint and a corner.
    """
    grid = function.grid
    is_cut = np.zeros(grid.shape, dtype=bool)
    if function.graph is None:
        at_midpoints = is_inside(function.at_points(*np.ix_(*_shift_midpoints(grid, {}))))
        for corner in itertools.product((-CORNER_OFFSET, CORNER_OFFSET), repeat=len(axes)):
            corners = _shift_midpoints(grid, dict(zip(axes, corner, strict=True)))
            is_cut |= is_inside(function.at_points(*np.ix_(*corners))) != at_midpoints
        return is_cut
    for switch_axes, encloser in function.switches.items():
        if switch_axes.isdisjoint(axes):
            continue
        low, high = (
            _shift_midpoints(grid, dict.fromkeys(axes, offset)) for offset in (-CORNER_OFFSET, CORNER_OFFSET)
        )
        if encloser.detect_jumps(np.array([[x[0] for x in low]]), np.array([[x[-1] for x in high]]))[0]:
            corners = [
                np.stack(
                    np.meshgrid(
                        *(x if k in switch_axes else x[:1] for k, x in enumerate(ends)), indexing="ij"
                    )
                )
                for ends in (low, high)
            ]
            boxes = (corner.reshape(len(corner), -1).T for corner in corners)
            is_cut |= encloser.detect_jumps(*boxes).reshape(corners[0].shape[1:])
    return is_cut


def _shift_midpoints(grid: Grid, offsets: dict[int, float]) -> list[Floats]:
    return [axis.values(np.arange(axis.size) + offsets.get(k, 0)) for k, axis in enumerate(grid.axes)]
