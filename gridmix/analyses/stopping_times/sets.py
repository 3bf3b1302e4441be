"""The parsing of `into`, the set of a hitting time: a condition, a mask, or states by label or number."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from gridmix import checks
from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.grids.cell_function import CellFunction, Cells
from gridmix.grids.grid import Grid
from gridmix.targets.target import Target


def indicator_of(target: Target, into: Any) -> CellFunction:
    """Return the function that is 1 on the set `into` and 0 elsewhere."""
    description = "the set's condition"
    if (listed_cells := _parse_cells(target.grid, into)) is not None:
        return CellFunction(target.grid, lambda cells: np.isin(cells.flat, listed_cells), description)
    condition = target.field(into, description)

    def evaluate_condition(cells: Cells) -> Floats:
        values = condition.on(cells)
        if not np.isin(values, (0, 1)).all():
            raise InputError(
                "the set is given by values other than true and false; give a condition such as u > 0.5"
            )
        return values

    return replace(condition, function=evaluate_condition)


def is_condition(grid: Grid, into: object) -> bool:
    """Return whether `into` is a formula or a function, which defines a set on any grid."""
    return callable(into) or (isinstance(into, str) and _parse_cells(grid, into) is None)


def _parse_cells(grid: Grid, into: object) -> list[int] | None:
    """Return the cells that `into` lists, or None if it is a condition or a mask.

    On one axis, each label or number is a state. On several axes, the numbers are one point.
    """
    labels = list(getattr(grid.axes[0], "labels", None) or ()) if len(grid.axes) == 1 else []
    if isinstance(into, list | tuple) and _is_mask(grid, into):
        return None
    if not isinstance(into, str | Real | set | frozenset | list | tuple):
        return None
    coordinates = []
    for item in [into] if isinstance(into, str) and into in labels else checks.listed(into):
        value = grid.axes[0].values(np.array(labels.index(item))) if item in labels else _parse_number(item)
        if value is None:
            return None
        coordinates.append(float(value))
    if not coordinates:
        return None
    points = [coordinates] if len(grid.axes) > 1 else [[value] for value in coordinates]
    try:
        return [grid.cell(point) for point in points]
    except InputError as error:
        raise InputError(str(error).replace("the start", "the set's state")) from None


def _is_mask(grid: Grid, values: Sequence[Any]) -> bool:
    return (
        len(values) == grid.shape[0]
        and all(np.ndim(value) or value in (0, 1) for value in values)
        and np.ndim(values) == len(grid.axes)
    )


def _parse_number(item: object) -> float | None:
    """Return `item` as a number, or None if it is not one. A truth value or a comparison is not a number."""
    if isinstance(item, bool) or (isinstance(item, str) and any(sign in item for sign in "<>=≤≥≠")):
        return None
    try:
        return checks.real(item.strip("()[] ") if isinstance(item, str) else item, "a state")
    except InputError:
        return None
