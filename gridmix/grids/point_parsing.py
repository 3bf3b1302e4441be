"""Parsing the coordinates of a start: by position or by name, as numbers, labels or text."""

import os
import re
from collections.abc import Sequence

from gridmix import checks
from gridmix.errors import InputError
from gridmix.grids.grid import Axis, Grid, Integers


def parse_named_coordinates(grid: Grid, pairs: Sequence[tuple[object, object]]) -> tuple[float, ...]:
    """Return the point that `pairs` of an axis's name and a value give, in the order of the axes."""
    names = [checks.choice(name, "axis in the start", grid.names) for name, _ in pairs]
    for name in grid.names:
        if names.count(name) != 1:
            problem = "more than one value" if name in names else "no value"
            raise InputError(
                f"the start has {problem} for {name}; give one for each of {', '.join(grid.names)}"
            )
    values = dict(pairs)
    return tuple(
        _parse_coordinate(axis, values[name]) for name, axis in zip(grid.names, grid.axes, strict=True)
    )


def parse_point_text(grid: Grid, text: str) -> tuple[float, ...] | None:
    """Return the point in `0,1`, `(0, 1)` or `mu=0,s=1`, where labels may replace numbers; else None."""
    parts = [part.strip() for part in re.sub(r"^[(\[](.*[,=].*)[)\]]$", r"\1", text).split(",")]
    values = [text] if len(grid.axes) == 1 else parts
    last_axis = len(grid.axes) - 1
    try:
        point = [_parse_coordinate(grid.axes[min(k, last_axis)], value) for k, value in enumerate(values)]
    except InputError:
        matches = [re.fullmatch(r"(\w+)\s*=\s*([^=]+)", part) for part in parts]
        if all(matches) and not os.path.isfile(text):  # noqa: PTH113
            return parse_named_coordinates(grid, [(match[1], match[2]) for match in matches if match])
        return None
    grid.require_coordinate_count(point)
    return tuple(point)


def _parse_coordinate(axis: Axis, value: object) -> float:
    if isinstance(axis, Integers) and axis.labels and isinstance(value, str) and value in axis.labels:
        return axis.low + axis.step * float(axis.labels.index(value))
    return checks.real(value, "a coordinate of the start")
