"""The base class of sweeps and comparisons: a table with one row of mixing results per chain."""

import html
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gridmix.printing import aligned, printable
from gridmix.results.base import Result, number_in, text, time_text

type Row = dict[str, Any]  # the JSON of a `Mixing`, or the keys `status`, `t_mix` and `error` of a failure

_BOUND_COLUMNS = ("t_mix_low", "t_mix_high")
_ESS_COLUMNS = ("ess_per_step", "ess_per_evaluation")
_OPTIONAL_COLUMNS = (*_BOUND_COLUMNS, "gap", "slope", "acceptance", "bias", *_ESS_COLUMNS)
_TIE_TOLERANCE = 1e-9  # relative; a smaller difference between two rows is attributed to rounding

# Keys that the table reads from a row, so a swept parameter must not overwrite them.
RESERVED_KEYS = frozenset(
    {*_OPTIONAL_COLUMNS, "error", "status", "t_mix", "t_mix_bounds", "shape", "start", "settings", "notes"}
    | {"search", "errors", "unsettled", "observables", "evaluations_per_step", "row_count", "mode_search"}
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rows(Result):
    """A result with one row per chain.

    `best` is the row with the largest effective sample size (ESS) per step of the first observable.
    """

    rows: tuple[Row, ...]
    best: Row | None = None

    @property
    def key_columns(self) -> tuple[str, ...]:
        """The names of the columns that identify a row."""
        raise NotImplementedError

    @property
    def variable_names(self) -> tuple[str, ...]:
        """The axis names, read from a row because `settings` omits an axis whose range or size varies."""
        return tuple(next((row["settings"].get("axes", ()) for row in self.rows if "settings" in row), ()))

    def label(self, row: Row) -> str:
        """Return the text that identifies `row` in summaries and legends."""
        return label(row, self.key_columns)

    def table(self) -> dict[str, Any]:
        """Return the columns of the CSV file, without those that are empty or redundant."""
        rows = [_flatten_row(row) for row in self.rows]
        observable_columns = dict.fromkeys(key for row in rows for key in row if "[" in key)
        optional_columns = [
            column
            for column in (*_OPTIONAL_COLUMNS, *observable_columns, "error")
            if any(row.get(column) is not None for row in rows) and not self._is_redundant(column)
        ]
        columns = (*self.key_columns, "status", "t_mix", *optional_columns)
        return {column: [row.get(column) for row in rows] for column in columns}

    def _is_redundant(self, column: str) -> bool:
        """Return whether `column` is omitted from the table although it has values."""
        return False

    def shown(self) -> dict[str, list[str]]:
        """Return the printed columns, with significant digits only and the bounds of an inexact t_mix."""
        rows, columns = [_flatten_row(row) for row in self.rows], self.table()
        hidden_columns = {*_BOUND_COLUMNS, "error"}
        if any("[" in column for column in columns):
            hidden_columns.update(_ESS_COLUMNS)  # they repeat the columns of the first observable
        return {
            _format_heading(column): [
                text(row[column]) if column in self.key_columns else format_cell(row, column) for row in rows
            ]
            for column in columns
            if column not in hidden_columns or column in self.key_columns
        }

    def observed(self, row: Row) -> str:
        """Return the name of the first observable of `row`."""
        return str(row["observables"][0]["name"] if row.get("observables") else row["settings"]["observe"])

    def _format_failures(self) -> list[str]:
        """Return one line for each failed row, with its error message."""
        return [f"{self.label(row)} failed: {row['error']}" for row in self.rows if "error" in row]

    def _format_unsettled(self) -> list[str]:
        """Return one line for each quantity that does not converge under grid refinement."""
        lines = (
            f"{self.label(row)}: {message}"
            for row in self.rows
            for record in (row, *get_observables(row))
            for message in record.get("unsettled", {}).values()
        )
        return list(dict.fromkeys(lines))

    def __repr__(self) -> str:
        heading, *summary_lines = super().__repr__().splitlines()
        return printable("\n".join([heading, *aligned(self.shown()), *summary_lines]))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def label(row: Row, columns: Sequence[str]) -> str:
    """Return the values of `columns` in `row` as text, such as `A = 50, eps = 0.1`."""
    return ", ".join(f"{column} = {text(row[column])}" for column in columns)


def get_observables(row: Row) -> Sequence[Row]:
    """Return the record of each observable of `row`."""
    return row.get("observables") or ()


def format_cell(row: Row, column: str) -> str:
    """Return the printed value of `column`, which is a key of `row` or has the form `key[observable]`."""
    value = row.get(column)
    if column == "t_mix" and row.get("t_mix_bounds"):
        return time_text(value, row["t_mix_bounds"])
    if not isinstance(value, float | None):
        return text(value)
    key, _, subscript = column.partition("[")
    return number_in(_get_observable_record(row, subscript.removesuffix("]")), key)


def find_best_rows(rows: Sequence[Row], key: str, observable: str = "") -> list[Row]:
    """Return the row with the largest `key`, then the rows that tie with it within their errors.

    `key` is read from the record of `observable`, which defaults to the first one.
    """
    candidates = [
        (record[key], record.get("errors", {}).get(key, 0.0) + _TIE_TOLERANCE * record[key], row)
        for row in rows
        if (record := _get_observable_record(row, observable)).get(key) is not None
    ]
    if not candidates:
        return []
    candidates.sort(key=lambda candidate: -candidate[0])
    best_value, best_error, _ = candidates[0]
    return [row for value, error, row in candidates if value + error >= best_value - best_error]


def _get_observable_record(row: Row, observable: str) -> Row:
    """Return the record of `observable`, or else `row`, which has the keys of its first observable."""
    return next((record for record in get_observables(row) if record["name"] == observable), row)


def _flatten_row(row: Row) -> Row:
    """Return `row` with a key for each bound of t_mix and, for several observables, for the ESS of each."""
    flat_row = row | dict(zip(_BOUND_COLUMNS, row.get("t_mix_bounds") or (), strict=False))
    if len(observables := get_observables(row)) > 1:
        for key, record in itertools.product(_ESS_COLUMNS, observables):
            flat_row[f"{key}[{record['name']}]"] = record.get(key)
    return flat_row


def _format_heading(column: str) -> str:
    return column.replace("ess_per_step", "ESS/step").replace("ess_per_evaluation", "ESS/eval")
