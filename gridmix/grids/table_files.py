"""Matching a table of weights, for a target or a start, to the cells of a grid."""

from typing import cast

import numpy as np

from gridmix import checks
from gridmix.arrays import Floats
from gridmix.densities.definitions import as_array
from gridmix.errors import InputError
from gridmix.formulas.formula import CONSTANTS
from gridmix.grids.grid import Axis, Grid, Integers, Interval
from gridmix.grids.labelled_arrays import Labels, get_labels, order_dimensions
from gridmix.limits import require_memory
from gridmix.tables.data import identifier
from gridmix.tables.headers import is_word
from gridmix.tables.long_form import Levels
from gridmix.tables.sheets import PathLike, naming
from gridmix.tables.table import read_table

_SPACING_TOLERANCE = 0.1  # in cell widths: how far rounding may have moved a typed coordinate


def read_weights(path: PathLike, grid: Grid | None) -> tuple[Grid, Floats]:
    """Return `grid`, or else the grid of the file's labels or coordinates, and the file's weights.

    A table in long form is matched to the axes by name and coordinate. The shape of any other is not checked.
    """
    shape = None
    if grid is not None:
        shape = [None if k in grid.unset else axis.size for k, axis in enumerate(grid.axes)]
    table = read_table(path, shape)
    labels = (table.row_labels, table.column_labels)
    if table.levels is None and grid is None:
        return build_index_grid(table.values.shape, labels), table.values
    with naming(path):
        if table.levels is None:
            assert grid is not None
            return grid, _reorder_states(table.values, labels, grid)
        levels = {identifier(name): values for name, values in table.levels.items()}
        if grid is None:
            names = [name + "_" * (name in CONSTANTS) for name in levels]
            grid = Grid(dict(zip(names, map(_infer_axis, names, levels.values(), strict=True), strict=True)))
        return _scatter_weights(table.values, levels, grid)


def build_index_grid(shape: tuple[int, ...], labels: Labels = ()) -> Grid:
    """Return axes that count from 0: u and v, or x1, x2, … if there are more. Distinct `labels` are kept."""
    names = {1: "u", 2: "uv"}.get(len(shape)) or [f"x{k + 1}" for k in range(len(shape))]
    distinct = {k: texts for k, texts in enumerate(labels) if texts and len(set(texts)) == len(texts)}
    return Grid({names[k]: Integers(0, size - 1, labels=distinct.get(k)) for k, size in enumerate(shape)})


def order_by_labels[T](array: T, grid: Grid, description: str) -> T | Floats:
    """Return an xarray or pandas object with its dimensions and labelled states in the order of `grid`."""
    array = cast(T, order_dimensions(array, grid.names, description))
    labels = get_labels(array)
    return _reorder_states(as_array(array, description), labels, grid) if any(labels) else array


def _reorder_states(values: Floats, labels: Labels, grid: Grid) -> Floats:
    """Return `values` reordered along each dimension whose `labels` name the states of its axis."""
    for k, dimension_labels in enumerate(labels):
        axis = grid.axes[min(k, len(grid.axes) - 1)]
        states = getattr(axis, "labels", None)
        if not dimension_labels or not states:
            continue
        if not any(map(is_word, {*dimension_labels} & {*states})) and sorted(dimension_labels) != sorted(
            states
        ):
            continue
        if len(set(dimension_labels)) < len(dimension_labels):
            raise InputError("two of its labels are the same; give each state once")
        ordered = np.zeros((*values.shape[:k], len(states), *values.shape[k + 1 :]))
        np.moveaxis(ordered, k, 0)[_find_level_cells("the label", dimension_labels, axis)] = np.moveaxis(
            values, k, 0
        )
        values = ordered
    return values


def _infer_axis(name: str, levels: Levels) -> Axis:
    """Return an axis through `levels`: labelled states, integers, or an interval with those midpoints."""
    if isinstance(levels, tuple):
        return Integers(0, len(levels) - 1, labels=levels)
    if (levels == np.rint(levels)).all() and abs(levels).max() < 2**53:
        step = int(np.gcd.reduce(np.diff(levels).astype(np.int64))) or 1
        return Integers(int(levels[0]), int(levels[-1]), step)
    width = (levels[-1] - levels[0]) / max(len(levels) - 1, 1) or 1.0
    if abs(levels - np.linspace(levels[0], levels[-1], len(levels))).max() > _SPACING_TOLERANCE * width:
        raise InputError(f"the values of {name} are not evenly spaced; give a row for every point of a grid")
    return Interval(levels[0] - width / 2, levels[-1] + width / 2, len(levels))


def _scatter_weights(values: Floats, levels: dict[str, Levels], grid: Grid) -> tuple[Grid, Floats]:
    """Return `grid` with its cell counts, and `values` in its cells. Columns match axes by name."""
    names = list(levels)
    has_axis_names = set(names) == set(grid.names)
    if (
        values.ndim != len(names)
        or len(names) != len(grid.names)
        or (not has_axis_names and {*names} & {*grid.names})
    ):
        raise InputError(
            f"its coordinates are {', '.join(names)} but the axes are {', '.join(grid.names)}; "
            "name them alike"
        )
    if has_axis_names:
        values, names = values.transpose([names.index(name) for name in grid.names]), list(grid.names)
    grid = grid.with_cells({k: values.shape[k] for k in grid.unset})
    cells = [_find_level_cells(name, levels[name], axis) for name, axis in zip(names, grid.axes, strict=True)]
    require_memory(8 * grid.size, f"a table of {grid} cells", "use coordinates with fewer gaps")
    weights = np.zeros(grid.shape)
    weights[np.ix_(*cells)] = values
    return grid, weights


def _find_level_cells(name: str, levels: Levels, axis: Axis) -> list[int]:
    """Return the cell of each of `levels`. They may omit integer states, but no cell of an interval."""
    label_indices = {label: k for k, label in enumerate(getattr(axis, "labels", None) or ())}
    cells = []
    for level in levels:
        if isinstance(level, str) or label_indices:
            cell = label_indices.get(level if isinstance(level, str) else f"{level:.15g}")
        else:
            cell = axis.index(float(level))
        if cell is None:
            raise InputError(f"{name} {checks.shown(level)} is not on the axis {axis}; correct one of them")
        cells.append(cell)
    if not isinstance(axis, Integers) and cells != list(range(axis.size)):
        raise InputError(
            f"the {len(cells)} values of {name} do not match the {axis.size} cells of {axis}; "
            "give one for each cell"
        )
    return cells
