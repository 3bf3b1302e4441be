"""Short titles and labels for results, runs and steps."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from gridmix.errors import InputError
from gridmix.plot.style import LABEL_WIDTH, format_label, shorten_exponent
from gridmix.results.base import Result, distance_text, text, time_text, title
lazy from gridmix.results.run import Run

_MAX_FORMULA_LENGTH = 28  # characters; a longer formula appears in the summary but not in a title
_COLUMN_WIDTH = 24  # characters
_MAX_PARAMETERS = 3
_ANALYSIS_KEYS = ("axes", "eps", "observe")  # each ends the sampler's arguments in `settings`
_TRANSITION_KEYS = ("matrix", "kernel", "log_kernel")
_DEFINITION_KEYS = ("density", "log_density", "ridge", "log_ridge", "weights", *_TRANSITION_KEYS)


def replace_if_long(label: object, fallback: str, max_length: int = _MAX_FORMULA_LENGTH) -> str:
    """Return `label` as a string, or `fallback` if it has more than `max_length` characters."""
    return str(label) if len(str(label)) <= max_length else fallback


def format_target(settings: dict[str, Any]) -> str:
    """Describe the target: `banana, b = 0.5`, `density exp(-x)` or, for a long formula, `target on a, b`."""
    names = list(settings.get("axes", ()))
    subject = (
        replace_if_long(f"target on {', '.join(names)}", f"target on {len(names)} axes") if names else ""
    )
    if "model" in settings:
        subject = settings["model"]
    elif key := next((key for key in _DEFINITION_KEYS if key in settings), None):
        definition = replace_if_long(settings[key], "")
        if definition and not definition.startswith("<"):  # "<array>" and "<function>" are placeholders
            subject = f"{key.replace('_', '-')} {definition}"
        elif key in _TRANSITION_KEYS:
            subject = f"transition {key.removeprefix('log_')}"
    parameters = [f"{name} = {_format_value(value)}" for name, value in settings.get("set", {}).items()]
    parameters = [entry for entry in parameters if len(entry) <= _MAX_FORMULA_LENGTH and "<" not in entry]
    return ", ".join(filter(None, [subject, *parameters[:_MAX_PARAMETERS]]))


def _format_value(value: object, digits: int = 6) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(_format_value(item, digits) for item in value)}]"
    return f"{value:.{digits}g}" if isinstance(value, float) else text(value)


def format_sampler(settings: dict[str, Any]) -> str:
    """Describe the sampler as a call, `rwm(sd=2.4)`, or by its name alone if the call is too long."""
    if name := settings.get("sampler"):
        keys = list(settings)
        later_keys = keys[keys.index("sampler") + 1 :]
        argument_keys = itertools.takewhile(lambda key: key not in _ANALYSIS_KEYS, later_keys)
        arguments = ", ".join(f"{key}={_format_value(settings[key], 3)}" for key in argument_keys)
        call = f"{name}({arguments})" if arguments else name
        return replace_if_long(call, name.partition("(")[0], LABEL_WIDTH)
    if "blocks" in settings:
        return f"{settings.get('scan', 'random')}-scan blocked Gibbs"
    if "scan" not in settings:
        return ""
    is_gibbs = "metropolis" not in str(settings.get("update"))
    if len(settings.get("axes", ())) == 1:
        return "Gibbs" if is_gibbs else "Metropolis"
    return f"{settings['scan']}-scan {'Gibbs' if is_gibbs else 'Metropolis-within-Gibbs'}"


def format_result(result: Result) -> str:
    """Describe the target and the sampler of `result`: `banana, b = 0.5; random-scan Gibbs`."""
    return "; ".join(filter(None, [format_target(result.settings), format_sampler(result.settings)]))


def format_common_title(runs: Sequence[Run]) -> str:
    """Describe whichever of the target, the sampler and the start is the same in all `runs`."""
    descriptions = (
        (format_target(run.settings), format_sampler(run.settings), format_start(run.start)) for run in runs
    )
    return "; ".join(part[0] for part in zip(*descriptions, strict=True) if part[0] and len(set(part)) == 1)


def format_start(start: str | Sequence[float] | None) -> str:
    """Describe a start, given by name or by coordinates: `from low`, `from (0, 1)` or `from all 1`."""
    assert start is not None  # only results without a curve, such as a spectrum, have no start
    if isinstance(start, str):
        return f"from {replace_if_long(start, 'the given start')}"
    if len(start) > _MAX_PARAMETERS and len(set(start)) == 1:
        return f"from all {start[0]:g}"
    coordinates = ", ".join(f"{x:.4g}" if abs(x) < 1e4 else text(x) for x in start)
    return f"from {replace_if_long(f'({coordinates})' if len(start) > 1 else coordinates, 'the given start')}"


def resolve_labels(runs: Sequence[Run], labels: Sequence[str] | None) -> list[str]:
    """Return `labels` or, if it is None, the settings in which each run differs from the others."""
    if labels is not None:
        if len(labels) != len(runs):
            raise InputError(f"labels has length {len(labels)} for {len(runs)} runs; give one label per run")
        return list(labels)
    samplers = [format_sampler(run.settings) for run in runs]
    if len(set(samplers)) == len(runs) > 1 and all(samplers):
        return samplers
    run_entries = [
        [*title(run.settings, separator="\n").split("\n"), format_start(run.start)] for run in runs
    ]
    common_entries = set(run_entries[0]).intersection(*run_entries)
    labels = [", ".join(entry for entry in entries if entry not in common_entries) for entries in run_entries]
    return [replace_if_long(label, "", 2 * LABEL_WIDTH) or f"run {k + 1}" for k, label in enumerate(labels)]


def format_column_label(label: str) -> str:
    """Wrap `label` to the width of a small panel, allowing a break before its argument list."""
    if len(label) > _COLUMN_WIDTH:
        label = label.replace("(", " (", count=1)
    return format_label(label, _COLUMN_WIDTH)


def format_step(step: float) -> str:
    """Format `step` as `t = 1,858`, or in scientific notation from 1e9."""
    return f"t = {int(step):,}" if step < 1e9 else shorten_exponent(f"t = {float(step):.4g}")


def format_tv(tv: float, error: float | None) -> str:
    """Format `tv` to three significant digits, or fewer if `error` leaves fewer."""
    if math.isnan(tv):
        return "TV unsettled"
    return f"TV = {distance_text(tv, 3, error=error)}".replace("= <", "<")


def format_mixing_time(run: Run) -> str:
    """Format the mixing time of a mixed `run` as `TV ≤ 0.25 at t = 71`, with only its significant digits."""
    assert run.t_mix is not None
    assert run.t_mix_bounds is not None
    low, high = run.t_mix_bounds
    step = format_step(run.t_mix) if low == high else f"t = {time_text(run.t_mix, run.t_mix_bounds)}"
    return f"TV ≤ {run.eps:.3g} at {step}"
