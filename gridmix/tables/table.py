"""Reading numeric tables from delimited text, workbooks or .npy."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gridmix.arrays import Floats
from gridmix.errors import InputError, LimitError
from gridmix.tables.delimiters import ColumnHint
from gridmix.tables.formats import translate_decode_errors
from gridmix.tables.headers import ShapePredicate, extract_table_rows, find_labels
from gridmix.tables.long_form import Levels, detect_long_form, pivot_long_form
from gridmix.tables.numerals import read_numbers
from gridmix.tables.sheets import PathLike, Row, check_input_file, read_sheet

MAX_ENTRIES = 250_000_000  # numbers in a .npy, .npz or .mtx file: 2 GB as float64


@dataclass(frozen=True)
class Table:
    """Finite float64 `values`. `rounding` bounds the error in each that is due to its text or storage type.

    A table that was pivoted from long form has `levels`: the coordinates of each dimension, by name.
    """

    values: Floats
    row_labels: tuple[str, ...] | None = None
    column_labels: tuple[str, ...] | None = None
    rounding: float = 0.0
    levels: dict[str, Levels] | None = None


def read_table(path: PathLike, shape: Sequence[int | None] | None = None) -> Table:
    """Read a table. Text gives two dimensions unless it is in long form, and .npy keeps its shape.

    `shape` gives the expected sizes, with None where unknown. It resolves ambiguous files.
    """

    def accepts_shape(*sizes: int) -> bool:
        if shape is None:
            return True
        if len(shape) == 1:
            return min(sizes) == 1 and shape[0] in (None, max(sizes))
        return len(shape) == 2 and all(
            expected in (None, size) for expected, size in zip(shape, sizes, strict=True)
        )

    with check_input_file(path) as file:
        if file.suffix.lower() == ".npy":
            return read_npy(file)
        if file.suffix.lower() in (".npz", ".mtx"):
            raise InputError("this format is read only as a transition matrix; save the table as .npy or CSV")
        columns: ColumnHint = "unknown" if shape is None else "one" if len(shape) == 1 else "several"
        rows = extract_table_rows(read_sheet(file, columns).rows)
        if (long_table := detect_long_form(rows, shape)) is not None:
            values, levels = pivot_long_form(*long_table)
            return Table(values, levels=levels)
        return parse_wide_table(rows, accepts_shape)


def parse_wide_table(rows: list[Row], accepts_shape: ShapePredicate) -> Table:
    """Parse `rows` as a table in wide form: every cell is a value, except a header and row labels."""
    has_header, has_row_labels = find_labels(rows, accepts_shape)
    body, width = rows[has_header:], len(rows[0].cells) - has_row_labels
    cells = [cell for row in body for cell in row.cells[has_row_labels:]]
    values, rounding = read_numbers(
        cells, lambda i: body[i // width].describe_position(i % width + has_row_labels)
    )
    row_labels = tuple(row.cells[0] for row in body) if has_row_labels else None
    column_labels = tuple(rows[0].cells[has_row_labels:]) if has_header else None
    return Table(values.reshape(-1, width), row_labels, column_labels, rounding)


def check_entry_count(count: int) -> None:
    """Raise `LimitError` if `count` exceeds `MAX_ENTRIES`."""
    if count > MAX_ENTRIES:
        raise LimitError(f"{count:,} entries are past the limit of {MAX_ENTRIES:,}; use a smaller table")


def stored_rounding(dtype: np.dtype) -> float:
    """Return the epsilon of a float `dtype` narrower than float64, and otherwise 0. Reject non-real types."""
    if dtype.kind not in "biuf":
        raise InputError(f"the entries have type {dtype.name}; save real numbers")
    return float(np.finfo(dtype).eps) if dtype.kind == "f" and dtype.itemsize < 8 else 0.0


def read_npy(file: Path) -> Table:
    """Read a non-empty array of finite real numbers from a .npy file."""
    with translate_decode_errors(".npy file of numbers", "numpy.save"), np.errstate(all="ignore"):
        # Mapping reads only the header, so the size is known before anything is allocated.
        stored = np.lib.format.open_memmap(file, mode="r")
        rounding = stored_rounding(stored.dtype)
        check_entry_count(stored.size)
        values = np.array(stored, dtype=np.float64, order="C")
    if not values.size or not values.ndim:
        raise InputError(f"the array has shape {values.shape}; save a table of numbers")
    if not (finite := np.isfinite(values)).all():
        index = [int(i) for i in np.unravel_index(finite.argmin(), values.shape)]
        raise InputError(f"the entry at {index} is {values[*index]}; put a finite number there")
    return Table(values, None, None, rounding)
