"""Command output: the summary or JSON on standard output, and progress and warnings on standard error."""

import inspect
import json
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click
lazy from rich.console import Console
lazy from rich.text import Text

from gridmix import progress
from gridmix.printing import aligned
lazy from gridmix.results.base import Result, distance_text, held, text

_PROGRESS_DELAY_SECONDS = 1.0  # a job that ends sooner shows no progress
_TERMINAL_REFRESH_SECONDS = 0.1
_PIPE_REFRESH_SECONDS = 3.0
# Each distance's order in the deviation from the target, which sets the size of its rounding error.
_DISTANCE_POWERS = {"tv": 1, "marginal_tv": 1, "chi2": 2, "kl": 2}


@contextmanager
def display_progress() -> Iterator[dict[str, str]]:
    """Print warnings immediately and a long job's progress periodically. Yield the job's partial results.

    A separate thread prints the progress, so that it continues while the job is in a compiled loop.
    """
    latest, done = deque[str](maxlen=1), threading.Event()
    with (
        warnings.catch_warnings(),
        progress.watching(latest.append),
        progress.collecting() as partial_results,
    ):
        warnings.showwarning = lambda message, *_, **__: print(
            f"gridmix: warning: {message}", file=sys.stderr
        )
        display = partial(_display_on_terminal, latest) if sys.stderr.isatty() else _display_on_pipe
        (thread := threading.Thread(target=display, args=(partial_results, done), daemon=True)).start()
        try:
            yield partial_results
        finally:
            done.set()
            thread.join()


def _display_on_terminal(latest: deque[str], partial_results: dict[str, str], done: threading.Event) -> None:
    """Redraw a status in place until `done` is set: the latest message, above the partial results."""
    start_time = time.monotonic()
    if done.wait(_PROGRESS_DELAY_SECONDS):
        return
    with Console(stderr=True).status("") as status:
        while not done.wait(_TERMINAL_REFRESH_SECONDS):
            messages = latest.copy() or ["working"]
            activity, *statements = dict.fromkeys([*messages, *partial_results.copy().values()])
            elapsed = f"({time.monotonic() - start_time:.0f} s; Ctrl-C stops)"
            status.update(Text("\n".join([f"{activity}  {elapsed}", *statements])))


def _display_on_pipe(partial_results: dict[str, str], done: threading.Event) -> None:
    """Print the partial results that have changed, one line per interval, until `done` is set."""
    start_time = time.monotonic()
    previous: list[str] = []
    while not done.wait(_PIPE_REFRESH_SECONDS):
        current = list(partial_results.copy().values())
        if changes := "; ".join(statement for statement in current if statement not in previous):
            elapsed = time.monotonic() - start_time
            print(f"gridmix: after {elapsed:.0f} s: {changes}", file=sys.stderr, flush=True)
        previous = current


def print_result(result: Result, saved_paths: list[Path], *, as_json: bool) -> None:
    """Print the summary or the JSON of `result`, and where it was saved."""
    directory = str(saved_paths[0].parent) if saved_paths else None
    if as_json:
        click.echo(json.dumps(result.to_json() | {"out": directory}, allow_nan=False))
        return
    click.echo(result.heading())
    table = aligned(result.shown() if hasattr(result, "shown") else _format_curve_rows(result))
    for line in (*table, *result.findings(), *(f"note: {note}" for note in result.cautions())):
        click.echo(line)
    if saved_paths:
        click.echo(f"saved in {directory}: {', '.join(path.name for path in saved_paths)}")


def _format_curve_rows(result: Result) -> dict[str, list[str]]:
    """Format a curve at its snapshots and t_mix or, if it has no snapshots, at five evenly spaced steps."""
    if "t" not in (columns := result.table()):
        return {}
    steps = columns["t"]
    last_step = steps[-1].item()
    if len(snapshot_steps := getattr(result, "at", ())):
        selected_steps = [0, last_step, *snapshot_steps, getattr(result, "t_mix", None) or 0]
    else:
        selected_steps = [last_step * k // 4 for k in range(5)]
    positions = (int(steps.searchsorted(t if t < 2**63 else float(t))) for t in selected_steps)
    row_indices = sorted({min(position, len(steps) - 1) for position in positions})

    def format_cell(name: str, row_index: int) -> str:
        value = columns[name][row_index]
        error = result.curve_errors[name][row_index] if name in result.curve_errors else None
        if (kind := name.partition("[")[0]) in _DISTANCE_POWERS:
            return distance_text(value, power=_DISTANCE_POWERS[kind], error=error)
        return held(value, error) if isinstance(value, float) else text(value)

    return {"TV" if name == "tv" else name: [format_cell(name, i) for i in row_indices] for name in columns}


def print_models(models: Mapping[str, Callable[..., object]], *, as_json: bool) -> None:
    """Print each model's default parameters and the first line of its docstring."""
    summaries = {name: (inspect.getdoc(model) or "").partition("\n")[0] for name, model in models.items()}
    defaults = {name: _get_default_parameters(model) for name, model in models.items()}
    if as_json:
        entries = {name: {"about": summaries[name], "parameters": defaults[name]} for name in models}
        click.echo(json.dumps(entries))
        return
    for name in models:
        assignments = ", ".join(
            f"{key}={'unbounded' if value is None else value}" for key, value in defaults[name].items()
        )
        click.echo(f"{click.style(name, bold=True)}  ({assignments})\n    {summaries[name]}")
    click.echo("\nChoose one with --model NAME, and change a parameter with --set NAME=VALUE.")


def _get_default_parameters(model: Callable[..., object]) -> dict[str, object]:
    parameters = inspect.signature(model).parameters
    return {name: parameter.default for name, parameter in parameters.items() if name != "res"}
