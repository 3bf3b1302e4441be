"""The rows of `Mixing.refined`, and their summary."""

import itertools
from collections.abc import Sequence

from gridmix.results.base import Record, format_row_time, held
lazy from gridmix.results.mixing import Mixing

type Row = Record

# The fields that are compared between grids, with their names in a sentence.
COMPARED_FIELDS = {
    "t_mix": "t_mix",
    "gap": "the gap",
    "observed_stationary": "the mean",
    "variance": "the variance",
    "ess_per_step": "the ESS",
}
_FIELDS = ("shape", "axes", "status", "t_mix", "t_mix_bounds", "start", "gap")
_OBSERVED_FIELDS = ("observed_stationary", "variance", "ess_per_step")
_TOLERANCE = 1e-3  # the relative change of a gap, a moment or an ESS that counts as none


def build_row(result: Mixing) -> Row:
    """Return the row that describes the grid and the answer of `result`."""
    return {
        name: getattr(result, name) for name in _FIELDS + (_OBSERVED_FIELDS if result.observables else ())
    }


def has_changed(name: str, before: Row, after: Row) -> bool:
    """Return whether field `name` differs by more than `_TOLERANCE` or, for `t_mix`, than one step."""
    if before.get(name) is None or after.get(name) is None or before[name] == after[name]:
        return False
    if name == "t_mix":
        return bool(abs(after[name] - before[name]) > 1)
    return _compute_relative_change(name, before, after) > _TOLERANCE


def format_rows(rows: Sequence[Row], *, has_errors: bool) -> list[str]:
    """Return a line for each grid and, unless the result `has_errors`, a line on their convergence."""
    lines = [_format_row(row, shows_range=has_errors or row.get("is_wider", False)) for row in rows]
    if has_errors:
        return lines
    wider = [row for row in rows if row.get("is_wider")]
    if wider and (changes := _compute_relative_changes(rows[0], wider[-1])):
        return [*lines, f"not settled: wider bounds moved {_format_changes(changes)}"]
    return [*lines, _describe_convergence([row for row in rows if not row.get("is_wider")])]


def _compute_relative_change(name: str, before: Row, after: Row) -> float:
    """Return the change of field `name`, relative to its size or, for a mean, to the standard deviation."""
    scale = (after.get("variance") or 0) ** 0.5 if name == "observed_stationary" else 0
    return float(abs(after[name] - before[name]) / (scale or abs(after[name]) or abs(before[name])))


def _compute_relative_changes(before: Row, after: Row) -> dict[str, float]:
    return {
        label: _compute_relative_change(name, before, after)
        for name, label in COMPARED_FIELDS.items()
        if has_changed(name, before, after)
    }


def _format_row(row: Row, *, shows_range: bool) -> str:
    grid = f"on {'×'.join(map(str, row['shape']))} cells"
    if shows_range:
        grid += f" ({', '.join('{name}={low:.3g}:{high:.3g}'.format(**axis) for axis in row['axes'])})"
    labels = {"gap": "gap", "ess_per_step": "ESS"}
    numbers = (f"{label} {held(row[name], None)}" for name, label in labels.items() if name in row)
    return f"{grid}: {', '.join([format_row_time(row), *numbers])}"


def _format_changes(changes: dict[str, float]) -> str:
    return ", ".join(f"{label} by {100 * change:.3g}%" for label, change in changes.items())


def _describe_convergence(rows: Sequence[Row]) -> str:
    if len(rows) < 2 or any(row["t_mix"] is None for row in rows):
        return "the grids cannot be compared"
    *earlier, last = itertools.starmap(_compute_relative_changes, itertools.pairwise(rows))
    if not last:
        steps = abs(rows[-1]["t_mix"] - rows[-2]["t_mix"])
        return f"settled: the last refinement moved it by {'one' if steps else 'no'} step"
    if earlier and any(change >= earlier[-1].get(label, 0) for label, change in last.items()):
        return f"not settled: the last refinement moved {_format_changes(last)}, no less than the one before"
    return f"settling: the last refinement moved {_format_changes(last)}"
