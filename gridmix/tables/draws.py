"""Reading a sampler's draws, one row per chain, from a file, an array, a mapping or a data frame."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.formulas.columns import find_header
from gridmix.tables.cells import quote_cell
from gridmix.tables.columns import ArrayColumn
from gridmix.tables.data import identifier
from gridmix.tables.formats import PARQUET_SUFFIXES, read_parquet
from gridmix.tables.frames import get_named_columns
from gridmix.tables.headers import INDEX_HEADER, is_numbering
from gridmix.tables.records import Records, read_records
from gridmix.tables.sheets import check_input_file
from gridmix.tables.table import read_npy

type StateCoordinates = Mapping[str, float]  # an axis's coordinates by label; empty if it has no labels

_DEFAULT_NAME = re.compile(r"(V|X|Var|Column_?)?\d+", re.IGNORECASE)  # from R, pandas, Julia and MATLAB
_HEADER_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Draws:
    """One column of finite numbers per axis. `place` maps a draw's index to its location, for errors."""

    columns: list[Floats]
    place: Callable[[int], str] = "the draw at position {} (from 0)".format


def read_draws(source: object, axes: Mapping[str, StateCoordinates]) -> Draws:
    """Read the draws of `axes`. Named columns are matched by name, and unmatched ones are ignored."""
    if not isinstance(source, str | os.PathLike):
        return _convert_draws(source, axes)
    with check_input_file(source) as file:
        if file.suffix.lower() == ".npy":
            return _convert_draws(read_npy(file).values, axes)
        if file.suffix.lower() in PARQUET_SUFFIXES:
            return _convert_draws(read_parquet(file), axes)
        records = _correct_header(read_records(file, "one" if len(axes) == 1 else "several", axes), axes)
        width = max(len(row.cells) for row in records.rows)
        headers = records.header or _make_default_headers(records, width, len(axes))
        indices = _find_axis_columns(headers, list(axes))
    columns = [
        _parse_coordinates(records, k, states) for k, states in zip(indices, axes.values(), strict=True)
    ]
    line_numbers = np.array([row.line for row in records.rows])
    return Draws(columns, lambda i: f"the draw in row {line_numbers[i]}")


def _correct_header(records: Records, axes: Mapping[str, StateCoordinates]) -> Records:
    """Reclassify the first row: state labels are a draw, and pandas' 0, 1, … above reals is a header."""
    if records.header and any(cell in states for cell in records.header for states in axes.values()):
        if not axes.keys() & set(records.header):
            first = records.rows[0]._replace(line=records.rows[0].line - 1, cells=records.header)
            return replace(records, header=None, rows=[first, *records.rows])
    elif records.header is None and len(records.rows) > 1:
        first, *rest = records.rows[:_HEADER_SAMPLE_ROWS]
        numbers = first.cells[first.cells[0] == "" :]
        has_real_values = not any(row.cells[-1].isdigit() for row in rest)
        if numbers[:1] == ["0"] and is_numbering(numbers) and (has_real_values or first.cells[0] == ""):
            return replace(records, header=first.cells, rows=records.rows[1:])
    return records


def _make_default_headers(records: Records, width: int, axis_count: int) -> list[str]:
    """Return default headers for a file that has none. One extra column of row numbers is an index."""
    is_indexed = width == axis_count + 1 and is_numbering(records.get_cells(0))
    return [""] * is_indexed + [str(k) for k in range(width - is_indexed)]


def _find_axis_columns(headers: Sequence[str], names: Sequence[str]) -> list[int]:
    """Return the index in `headers` of the column for each of the axis `names`."""
    identifiers = [identifier(header) for header in headers]
    respellings = {find_header(name, identifiers): name for name in names}
    identifiers = [header if header in names else respellings.get(header, header) for header in identifiers]
    if all(name in identifiers for name in names):
        if repeated := [name for name in names if identifiers.count(name) > 1]:
            raise InputError(f"two columns are called {repeated[0]}; rename one of them")
        return [identifiers.index(name) for name in names]
    data_columns = [k for k, header in enumerate(headers) if k or not INDEX_HEADER.fullmatch(header)]
    is_unnamed = all(
        _DEFAULT_NAME.fullmatch(headers[k]) and identifiers[k] not in names for k in data_columns
    )
    if len(data_columns) == len(names) and (is_unnamed or len(names) == 1):
        return data_columns
    expected = ", ".join(names[:8]) + ", …" * (len(names) > 8)
    if is_unnamed:
        raise InputError(
            f"the draws have {len(data_columns):,} column{'s' * (len(data_columns) != 1)}; "
            f"give one row for each chain and one column for each of {expected}"
        )
    missing = next(name for name in names if name not in identifiers)
    raise InputError(
        f"the draws have no column {missing}, only {quote_cell(', '.join(headers))}; "
        f"name the columns {expected}"
    )


def _parse_coordinates(records: Records, k: int, states: StateCoordinates) -> Floats:
    """Return the coordinates in column `k`, whose cells are either labels in `states` or numbers."""
    if states:
        cells = records.get_cells(k)
        invalid_row = next((i for i, cell in enumerate(cells) if cell not in states), None)
        if invalid_row is None:
            return np.array([states[cell] for cell in cells])
        if any(cell in states for cell in cells):
            location = records.rows[invalid_row].describe_position(k)
            raise InputError(
                f"{quote_cell(cells[invalid_row])} in {location} is not a state label; "
                f"give one such as {quote_cell(next(iter(states)))}"
            )
    return records.parse_numbers(k)


def _convert_draws(source: object, axes: Mapping[str, StateCoordinates]) -> Draws:
    if (named_columns := get_named_columns(source, axes)) is None:
        try:
            array = np.ma.asarray(source) if np.ma.is_masked(source) else np.asarray(source)
        except ValueError:
            raise InputError("the draws' rows differ in length; give one number per axis in each") from None
        if array.ndim not in (1, 2):
            raise InputError(
                f"the draws have shape {array.shape}; give one row for each chain, with its last state"
            )
        named_columns = [
            (str(k), column) for k, column in enumerate(array[None] if array.ndim == 1 else array.T)
        ]
    indices = _find_axis_columns([header for header, _ in named_columns], list(axes))
    columns = [
        _read_coordinates(ArrayColumn(name, named_columns[k][1]), states)
        for k, (name, states) in zip(indices, axes.items(), strict=True)
    ]
    if len(set(map(len, columns))) > 1:
        raise InputError("the draws' columns differ in length; give one number per chain in each")
    return Draws(columns)


def _read_coordinates(column: ArrayColumn, states: StateCoordinates) -> Floats:
    if states and len(column) and np.asarray(column.source).dtype.kind in "OUT":
        column = ArrayColumn(column.name, [states.get(cell, cell) for cell in column.get_text()])
    return column.get_numbers()
