"""Named columns and scalars for formulas, from a file or an in-memory table."""

import ast
import math
import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from copy import copy
from numbers import Real
from pathlib import Path

import numpy as np

from gridmix.arrays import Floats, Ints, Mask
from gridmix.errors import InputError
from gridmix.formulas import syntax
from gridmix.formulas.columns import DataTable, format_names, match_columns
from gridmix.formulas.data import require_equal_lengths
from gridmix.formulas.formula import CONSTANTS
from gridmix.tables import formats
from gridmix.tables.cells import quote_cell
from gridmix.tables.columns import ArrayColumn, FileColumn, convert_to_float
from gridmix.tables.frames import get_named_columns
from gridmix.tables.records import Records, read_records
from gridmix.tables.sheets import MAX_TEXT_BYTES, check_input_file

Column = ArrayColumn | FileColumn


class Data(DataTable):
    """Columns by their names in formulas, and the `scalars` of Stan's data format.

    A column is validated only when it is looked up, so the others may contain text, dates or missing values.
    """

    def __init__(self, columns: list[tuple[str, Column]], scalars: Mapping[str, float] | None = None) -> None:
        self.scalars = dict(scalars or {})
        self.notes: tuple[str, ...] = ()
        self._is_kept: Mask | None = None
        self._columns: dict[str, list[tuple[str, Column]]] = {}
        for header, column in columns:
            if name := identifier(header):
                self._columns.setdefault(name, []).append((header, column))

    def __getitem__(self, name: str) -> Floats:
        return self._get_column(name).get_numbers(self._get_complete_rows(name, is_text=False))

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def get_text(self, name: str) -> list[str]:
        cells = self._get_column(name).get_text()
        return [cells[i] for i in self._get_complete_rows(name, is_text=True)]

    def get_row_indices(self, name: str) -> Ints:
        """Return the indices, in the source, of the column's rows that were not dropped."""
        length = len(self._get_column(name))
        if self._is_kept is None or len(self._is_kept) != length:
            return np.arange(length)
        return np.flatnonzero(self._is_kept)

    def parse_formula(self, formula: str) -> ast.expr:
        """Parse `formula`, and explain a syntax error that comes from a header which is not a name."""
        try:
            return syntax.parse(formula)
        except InputError:
            headers = [(header, name) for name, entries in self._columns.items() for header, _ in entries]
            for header, name in sorted(headers, key=lambda pair: -len(pair[0])):
                is_respelt = header.strip() != name and any(map(str.isalpha, name))
                if is_respelt and re.search(rf"(?<!\w){re.escape(header)}(?!\w)", formula):
                    message = f"the column {quote_cell(header)} is called {name} in formulas; write {name}"
                    raise InputError(message) from None
            raise

    def select_rows(self, formula: str, reserved_names: Collection[str], *, drop_missing: bool) -> Data:
        """Return a copy with the rows and `row_count` of the columns that `formula` uses.

        `reserved_names` are its variables and parameters. With `drop_missing`, a row is left out if one of
        those columns has no value in it.
        """
        tree = self.parse_formula(formula)
        names = {node.id for node in syntax.bare_names(tree)}
        if constants := sorted(CONSTANTS & names & {*self, *self.scalars}):
            raise InputError(f"{constants[0]} is both a constant and a column of the data; rename the column")
        if not (matches := match_columns(formula, tree, reserved_names, self)):
            if names.isdisjoint(self.scalars):
                available = format_names([*self, *self.scalars])
                raise InputError(f"the formula uses no column of the data; their names are {available}")
            return self
        columns = {name: self._get_column(name) for name in matches.values()}
        require_equal_lengths(columns)
        selected = copy(self)
        selected.row_count = total_count = len(next(iter(columns.values())))
        if drop_missing:
            compared = syntax.find_text_comparisons(tree)
            uses = dict.fromkeys((name, node in compared) for node, name in matches.items())
            masks = {use: columns[use[0]].find_missing(is_text=use[1]) for use in uses}
            selected._is_kept = ~np.any(list(masks.values()), axis=0)
            selected.row_count = int(selected._is_kept.sum())
            incomplete = " or ".join(dict.fromkeys(name for (name, _), mask in masks.items() if mask.any()))
            if not selected.row_count:
                raise InputError(f"every row of the data lacks a value of {incomplete}; fill some in")
            if dropped_count := total_count - selected.row_count:
                selected.notes = (
                    f"dropped {dropped_count:,} of {total_count:,} rows of the data, "
                    f"for a missing value of {incomplete}",
                )
        return selected

    def _get_column(self, name: str) -> Column:
        (header, column), *duplicates = self._columns[name]
        if duplicates:
            headers = f"{quote_cell(header)} and {quote_cell(duplicates[0][0])}"
            raise InputError(f"the data's columns {headers} are both called {name}; rename one of them")
        return column

    def _get_complete_rows(self, name: str, *, is_text: bool) -> Ints:
        """Return `get_row_indices(name)`, after checking that the column has a value in each."""
        column, row_indices = self._get_column(name), self.get_row_indices(name)
        if (missing := column.find_missing(is_text=is_text)[row_indices]).any():
            hint = "drop such rows with --drop-missing (drop_missing=True in Python)"
            if self._is_kept is not None:
                hint = "delete the row, since --drop-missing covers only the columns of the target's formula"
            raise InputError(
                f"{column.describe_missing(row_indices[missing.argmax()])}; fill it in, or {hint}"
            )
        return row_indices


def read_data(source: object, formula: str = "") -> Data:
    """Read a file or an in-memory table. The names in `formula` help to locate a file's header."""
    if isinstance(source, Data):
        return source
    names = syntax.scan_names(formula)
    if isinstance(source, str | os.PathLike):
        with check_input_file(source) as file:
            if formats.get_format_suffix(file) == ".json":
                source = formats.read_json(file, MAX_TEXT_BYTES)
            elif file.suffix.lower() in formats.PARQUET_SUFFIXES:
                source = formats.read_parquet(file)
            else:
                records = _read_records(file, names)
                headers = records.header or [f"V{k + 1}" for k in range(records.width)]
                return Data([(header, FileColumn(records, k)) for k, header in enumerate(headers)])
    if (entries := get_named_columns(source, names)) is None:
        raise InputError(
            f"the data are of type {type(source).__name__}; give a path, a data frame or a dict of columns"
        )
    scalars = {
        key: number
        for key, value in entries
        if isinstance(value, Real | np.bool) or getattr(value, "ndim", None) == 0
        if math.isfinite(number := convert_to_float(value))
    }
    columns = [(key, ArrayColumn(identifier(key), value)) for key, value in entries if key not in scalars]
    return Data([*columns], {identifier(key): value for key, value in scalars.items()})


def identifier(header: str) -> str:
    """Convert `header` to an identifier: `Temp (°F)` to Temp_F, `log.dose` to log_dose, `2020` to _2020."""
    if header.isidentifier():
        return header
    name = "_".join(re.findall(r"\w+", unicodedata.normalize("NFKC", header)))
    return "_" + name if name[:1].isdigit() else name


def _read_records(file: Path, names: Collection[str]) -> Records:
    """Read `file`. Its header shows whether `2,15` is one cell or two; without one, V2 in `names` does."""
    records = read_records(file, "several" if "V2" in names else "one", names)
    if records.header is None and records.width == 1 and any("," in cell for cell in records.get_cells(0)):
        return read_records(file, "unknown", names)
    return records
