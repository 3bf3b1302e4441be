"""One column of data, in a file or in memory, read as numbers or as text."""

import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gridmix.arrays import Floats, Ints, Mask
from gridmix.errors import InputError
from gridmix.tables.cells import LOGICAL_VALUES, is_missing, quote_cell
from gridmix.tables.records import Records


@dataclass(frozen=True)
class FileColumn:
    """The column of `records` at `index`."""

    records: Records
    index: int

    def __len__(self) -> int:
        return len(self.records.rows)

    def get_text(self) -> list[str]:
        return self.records.get_cells(self.index)

    def get_numbers(self, row_indices: Ints) -> Floats:
        rows = [self.records.rows[i] for i in row_indices.tolist()]
        return replace(self.records, rows=rows).parse_numbers(self.index)

    def find_missing(self, *, is_text: bool) -> Mask:
        return _find_missing(self.get_text(), is_text=is_text)

    def describe_missing(self, row_index: int) -> str:
        cell, location = self.get_text()[row_index], self.records.describe_cell(row_index, self.index)
        cause = (
            f"{quote_cell(cell)} in {location} is a missing value"
            if cell
            else f"the cell in {location} is empty"
        )
        return f"{self.records.file}: {cause}"


@dataclass(frozen=True)
class ArrayColumn:
    """A list, array or series. It is converted only when it is first read."""

    name: str
    source: Any

    @cached_property
    def _entries(self) -> np.ndarray:
        # NumPy's view of a dictionary-encoded Arrow array replaces each null by another level.
        has_nulls = hasattr(self.source, "to_pylist") and self.source.null_count
        try:
            entries = np.asarray(self.source.to_pylist() if has_nulls else self.source)
        except ValueError:  # lists of unequal lengths
            entries = np.empty((0, 0))
        if entries.ndim != 1 or not entries.size:
            raise InputError(f"the column {self.name} is not a list of numbers; give one number for each row")
        if np.ma.is_masked(self.source):
            entries = np.where(self.source.mask, np.array(None), entries)
        return entries.astype(str) if entries.dtype.kind == "S" else entries

    def __len__(self) -> int:
        return len(self._entries)

    def get_text(self) -> list[str]:
        texts = ("" if entry is None else str(entry).strip() for entry in self._entries)
        return [unicodedata.normalize("NFC", text) for text in texts]

    def get_numbers(self, row_indices: Ints | None = None) -> Floats:
        row_indices = np.arange(len(self)) if row_indices is None else row_indices
        if (entries := self._entries[row_indices]).dtype.kind not in "biufOUT":
            raise InputError(
                f"the column {self.name} has type {entries.dtype.name}; convert it to real numbers"
            )
        is_numeric = entries.dtype.kind in "biuf"
        values = entries.astype(float) if is_numeric else np.array(list(map(convert_to_float, entries)))
        if not (finite := np.isfinite(values)).all():
            raise InputError(
                f"{self.describe_missing(row_indices[finite.argmin()])}; put a number there, or drop that row"
            )
        return values

    def find_missing(self, *, is_text: bool) -> Mask:
        if self._entries.dtype.kind in "biuf":
            return np.asarray(np.isnan(self._entries))
        return _find_missing(self.get_text(), is_text=is_text)

    def describe_missing(self, row_index: int) -> str:
        entry = quote_cell(str(self._entries[row_index]))
        return f"the column {self.name} has {entry} at position {row_index} (from 0)"


def convert_to_float(entry: Any) -> float:
    """Return `entry` as a float, with yes and true as 1, no and false as 0, and NaN if it is not numeric."""
    try:
        return float(LOGICAL_VALUES.get(entry.strip().lower(), entry) if isinstance(entry, str) else entry)
    except TypeError, ValueError, OverflowError:
        return np.nan


def _find_missing(cells: list[str], *, is_text: bool) -> Mask:
    markers = {cell for cell in set(cells) if is_missing(cell, is_text=is_text)}
    return np.array([cell in markers for cell in cells])
