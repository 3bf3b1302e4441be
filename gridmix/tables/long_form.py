"""Tables in long form: one row per cell, with its coordinates and then its weight."""

import math
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.limits import require_memory
from gridmix.tables.headers import INDEX_HEADER, are_names, is_evenly_spaced, is_word, reject_total_row
from gridmix.tables.numerals import find_decimal_marks, is_number, parse_number, read_numbers
from gridmix.tables.sheets import Row, drop_columns

type Levels = Floats | tuple[str, ...]  # one coordinate's distinct values: ascending numbers, or names

WEIGHT_HEADER = re.compile(
    r"weights?|counts?|density|prob(ability)?|chance|freq(uency)?|mass|value|p[dm]f", re.IGNORECASE
)
# These words could also label a column of a wide table.
_SHORT_WEIGHT_HEADER = re.compile(r"[pnwf]|p\(.*\)", re.IGNORECASE)


class LongForm(NamedTuple):
    """The column names, the index of the weight column, and the rows below the header."""

    header: list[str]
    weight_index: int
    rows: list[Row]


def detect_long_form(rows: list[Row], shape: Sequence[int | None] | None) -> LongForm | None:
    """Return the table in `rows` if it is in long form, and otherwise None. Reject an ambiguous table."""
    if len(rows) > 1 and len(rows[0].cells) > 2 and INDEX_HEADER.fullmatch(rows[0].cells[0]):
        return (
            _detect_by_header(drop_columns(rows, 1))
            if all(row.cells[0].isdigit() for row in rows[1:])
            else None
        )
    if len(rows) < 2 or len(rows[0].cells) < 2:
        return None
    if (declared := _detect_by_header(rows)) is not None:
        return declared
    body, width = rows[are_names(rows[0].cells) :], len(rows[0].cells)
    if shape is not None and (len(shape) != width - 1 or tuple(shape) == (len(body), width)):
        return None
    if _has_coordinate_columns(body) and (len(body) > 3 or len(body) < len(rows)):
        raise InputError(
            f"{'column 1' if width == 2 else 'all columns but the last'} may hold coordinates or weights; "
            "name the last column `weight` if they are coordinates, or else give each row a name"
        )
    return None


def pivot_long_form(
    header: list[str], weight_index: int, rows: list[Row]
) -> tuple[Floats, dict[str, Levels]]:
    """Return the weights, with one dimension per coordinate and 0 for absent cells, and the levels."""
    reject_total_row(rows[-1])
    if len(set(header)) < len(header):
        raise InputError("two columns have the same name; give each coordinate its own")
    marks = find_decimal_marks(cell for row in rows for cell in row.cells)

    def parse_column(k: int) -> Floats:
        return read_numbers([row.cells[k] for row in rows], lambda i: rows[i].describe_position(k), marks)[0]

    levels: dict[str, Levels] = {}
    indices = []
    for k, name in enumerate(header):
        cells = [row.cells[k] for row in rows]
        # A column that repeats one word is an annotation, not a coordinate.
        if k == weight_index or (levels and len(set(cells)) == 1 and is_word(cells[0])):
            continue
        level_indices = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
        if are_names(list(level_indices)):
            levels[name], index = tuple(level_indices), np.array([level_indices[cell] for cell in cells])
        else:
            levels[name], index = np.unique(parse_column(k), return_inverse=True)
        indices.append(index)
    require_distinct(rows, list(zip(*(index.tolist() for index in indices), strict=True)))
    shape = [len(coordinates) for coordinates in levels.values()]
    require_memory(8 * math.prod(shape), "the pivoted table", "use fewer distinct coordinates")
    values = np.zeros(shape)
    values[tuple(indices)] = parse_column(weight_index)
    return values, levels


def require_distinct(rows: list[Row], keys: Sequence[Hashable]) -> None:
    """Raise `InputError` if two of `rows` have the same entry in `keys`."""
    first_lines: dict[Hashable, int] = {}
    for row, key in zip(rows, keys, strict=True):
        if first_lines.setdefault(key, row.line) != row.line:
            raise InputError(
                f"rows {first_lines[key]} and {row.line} give the same entry; keep one, or add them up"
            )


def _detect_by_header(rows: list[Row]) -> LongForm | None:
    """Return the long form if the header names a weight column or the rows list every combination."""
    header, body, axis_count = rows[0].cells, rows[1:], len(rows[0].cells) - 1
    if not are_names(header) or (axis_count == 1 and are_names([row.cells[0] for row in body])):
        return None  # a single column of names contains the row labels of a wide table
    if weight_indices := [k for k, name in enumerate(header) if WEIGHT_HEADER.fullmatch(name)]:
        return LongForm(header, weight_indices[-1], body)
    if not _has_coordinate_columns(body):
        return None
    combination_count = math.prod(len({row.cells[k] for row in body}) for k in range(axis_count))
    is_complete = axis_count > 1 and combination_count == len(body)
    return (
        LongForm(header, axis_count, body)
        if is_complete or _SHORT_WEIGHT_HEADER.fullmatch(header[-1])
        else None
    )


def _has_coordinate_columns(rows: list[Row]) -> bool:
    """Return whether all columns but the last could be coordinates: evenly spaced, with no repeated row."""
    axis_count = len(rows[0].cells) - 1
    if len(rows) <= max(axis_count, 2) or len({tuple(row.cells[:axis_count]) for row in rows}) < len(rows):
        return False
    if axis_count == 1:
        return is_evenly_spaced([row.cells[0] for row in rows])
    columns = [{row.cells[k] for row in rows} for k in range(axis_count)]
    return all(1 < len(distinct) <= len(rows) / 2 and _are_levels(distinct) for distinct in columns)


def _are_levels(cells: set[str]) -> bool:
    if len(cells) == 2 or all(map(is_word, cells)):
        return True
    return all(map(is_number, cells)) and is_evenly_spaced(
        sorted(cells, key=lambda cell: parse_number(cell) or 0)
    )
