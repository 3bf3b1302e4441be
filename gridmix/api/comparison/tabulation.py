"""Computation of the rows of a sweep or a comparison. A row that fails does not affect the others."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor
from functools import partial
from typing import Any, TypedDict

from gridmix import checks, progress
from gridmix.api.arguments import checked_eps
from gridmix.api.comparison.rows import Row, Rows, find_best_rows, format_cell, get_observables
from gridmix.api.comparison.workers import run_tasks, validate_executor
from gridmix.errors import GridmixError, InputError, Interrupted, quiet
from gridmix.grids.cell_function import Definition
from gridmix.results.mixing import Mixing

type RowOutput[PlotData] = tuple[Row, PlotData | None]  # None if the row has nothing to plot


class MixingOptions(TypedDict, total=False):
    """The keyword-only parameters of `mixing_time`."""

    eps: float | str
    observe: Definition | Sequence[Definition] | None
    refine: bool
    method: str | None


def validate_options(options: Mapping[str, object], valid_names: Collection[str], job_name: str) -> None:
    """Raise `InputError` for an unknown option or an invalid `eps`, which would make every row fail."""
    if unknown_names := set(options) - set(valid_names):
        raise InputError(
            f"{job_name} has no option {min(unknown_names)}; choose from {', '.join(sorted(valid_names))}"
        )
    if "eps" in options:
        checked_eps(options["eps"])


def build_row(mixing: Mixing) -> Row:
    """Return the JSON of `mixing`, with `ess_per_evaluation` and its error added for each observable."""
    row = mixing.to_json()
    if evaluations_per_step := row.get("evaluations_per_step"):
        for record in (row, *get_observables(row)):
            if record.get("ess_per_step") is not None:
                record["ess_per_evaluation"] = record["ess_per_step"] / evaluations_per_step
            if "ess_per_step" in (errors := record.get("errors", {})):
                errors["ess_per_evaluation"] = errors["ess_per_step"] / evaluations_per_step
    return row


def compute_table[Input, PlotData, Table: Rows](
    compute_row: Callable[[Input], RowOutput[PlotData]],
    inputs: Sequence[Input],
    build_table: Callable[[list[RowOutput[PlotData]]], Table],
    executor: Executor | None,
    jobs: int,
    progress_labels: Sequence[str] = (),
) -> Table:
    """Apply `compute_row` to each of `inputs`, and return `build_table` of the outputs.

    If `progress_labels` has a label for each input, each row is reported as progress when it completes.
    Ctrl-C raises `Interrupted` with a table in which the incomplete rows have failed.
    """
    executor, jobs = validate_executor(executor), checks.whole(jobs, "jobs", least=1)
    outputs: list[RowOutput[PlotData]] = [
        (_build_failed_row(GridmixError("interrupted")), None) for _ in inputs
    ]

    def store_output(index: int, output: RowOutput[PlotData] | BaseException) -> None:
        outputs[index] = (_build_failed_row(output), None) if isinstance(output, BaseException) else output
        row, _ = outputs[index]
        if progress_labels and "error" not in row:
            progress.known(f"row {index}", f"{progress_labels[index]}: {_format_progress(row)}")

    try:
        run_tasks(partial(_compute_row_or_failure, compute_row), inputs, store_output, executor, jobs)
    except KeyboardInterrupt:
        raise Interrupted(build_table(outputs)) from None
    return build_table(outputs)


def _format_progress(row: Row) -> str:
    values = (f"{key} {format_cell(row, key)}" for key in ("t_mix", "gap") if row.get(key) is not None)
    return ", ".join(values) or str(row["status"])


def _compute_row_or_failure[Input, PlotData](
    compute_row: Callable[[Input], RowOutput[PlotData]], row_input: Input
) -> RowOutput[PlotData]:
    """Convert an exception to a failed row in the worker, since not every exception can be pickled."""
    try:
        with quiet(), progress.part():  # warnings become the row's notes
            return compute_row(row_input)
    except Exception as error:
        return _build_failed_row(error), None


def _build_failed_row(error: BaseException) -> Row:
    if isinstance(error, BrokenExecutor):
        message = "its worker died, perhaps for lack of memory; run it with fewer jobs or cells"
    else:
        message = str(error) if isinstance(error, GridmixError) else repr(error)
    return {"status": "failed", "t_mix": None, "error": " ".join(message.split())}


def build_table_fields(rows: Sequence[Row], format_label: Callable[[Row], str]) -> dict[str, Any]:
    """Return the fields of `Rows`: the values common to the successful rows, and all notes."""
    successful_rows = [row for row in rows if row["status"] != "failed"]
    common = {
        key: _find_common_value([row[key] for row in successful_rows])
        for key in ("settings", "shape", "search", "start", "row_count")
    }
    start = tuple(common["start"]) if isinstance(common["start"], list) else common["start"]
    mode_searches = [row["mode_search"] for row in successful_rows if row["mode_search"]]
    return {
        "settings": common["settings"] or {},
        "shape": tuple(common["shape"] or ()),
        "start": common["search"] or start,
        "row_count": common["row_count"],
        "mode_search": min(mode_searches, default=None),  # "heuristic" takes precedence over "proved"
        "notes": _merge_notes(successful_rows, format_label),
        "rows": tuple(rows),
        "best": next(iter(find_best_rows(rows, "ess_per_step")), None),
    }


def _merge_notes(rows: Sequence[Row], format_label: Callable[[Row], str]) -> tuple[str, ...]:
    """Return the notes that all of several `rows` have, then the others prefixed with their row's label."""
    candidates = rows[0]["notes"] if len(rows) > 1 else []
    common_notes = [note for note in candidates if all(note in row["notes"] for row in rows)]
    row_notes = [
        f"{format_label(row)}: {note}" for row in rows for note in row["notes"] if note not in common_notes
    ]
    return tuple(dict.fromkeys([*common_notes, *row_notes]))


def _find_common_value(values: list[Any]) -> Any:
    """Return the value that all `values` equal, or None. Dicts are reduced to their common entries."""
    if values and all(isinstance(value, dict) for value in values):
        common = {key: _find_common_value([value.get(key) for value in values]) for key in values[0]}
        return {key: value for key, value in common.items() if value not in (None, {})}
    return values[0] if values and all(value == values[0] for value in values) else None
