"""The base class of results, and the formatting of numbers to their significant digits."""

import dataclasses
import html
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any

import numpy as np

from gridmix.arrays import Floats
from gridmix.printing import printable
from gridmix.targets.panels import Panel
from gridmix.targets.start import Name
lazy from gridmix.results.mixing import Mixing
lazy from gridmix.results.run import Run

UNREACHABLE = 1e100  # steps; a lower bound beyond this is set by the range of floats, and not by the search
LEAST_SHOWN = 1e-12  # a TV below this may be rounding error alone

_MAX_ROUNDING_WIDTH = 1e-6  # the relative width of the bounds that rounding alone can leave on a time

_MAX_NAMED_COORDINATES = 4  # more names would not fit on a summary's line

_HEURISTIC_NOTE = (
    "the search for modes was heuristic: it found no other, but could not prove that there is none"
)

type Record = dict[str, Any]  # named values of mixed types, as in a JSON object

# The metadata of a field that is saved with a result, but is not in its JSON.
UNLISTED: dict[str, bool] = {"json": False}
# The metadata of a field that refers to the chain itself, and is None once saved or pickled.
NOT_SAVED: dict[str, bool] = {"json": False, "live": True}


class Lazy[Value]:
    """A value that is computed when it is first read, saved or pickled."""

    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute: Callable[[], Value] | None = compute

    @classmethod
    def of(cls, value: Value) -> Lazy[Value]:
        """Return an instance that already holds `value`."""
        return cls(lambda: value)

    @property
    def is_known(self) -> bool:
        return self._compute is None

    @property
    def value(self) -> Value:
        if self._compute is not None:
            self._value, self._compute = self._compute(), None
        return self._value

    def __reduce__(self) -> tuple[object, ...]:
        return Lazy.of, (self.value,)


@dataclass(frozen=True, eq=False)
class Pictures:
    """Distributions pooled into the same panels. `laws[k][p]` is the mass per pixel of panel p."""

    panels: tuple[Panel, ...]
    laws: tuple[tuple[Floats, ...], ...]
    target: tuple[Floats, ...] | None = None  # for eigenvectors; a run has the target as its last entry


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """The fields and methods that all results share. A result prints as its summary.

    Attributes
    ----------
    settings
        The parameters of the target, the sampler and the analysis.
    shape, axes
        The cells per axis of the grid that gave the answer, and each axis's name, range and cells.
    start
        The start's coordinates or name.
    notes
        Warnings that belong with the answer.
    log_z, cut_off
        The log of the density's integral, and the fraction of it that the user's bounds leave out.
    mode_search
        `proved` if the search for the mass can have missed none, and otherwise `heuristic`.
    row_count
        The rows of data used.
    errors, curve_errors
        On an adaptive grid, each number's estimated distance from the continuous chain's. For a curve,
        `errors` holds the largest and `curve_errors` one per step.
    unsettled
        For each number that has no limit, and is therefore None, a sentence on why.
    crossings
        The times at which the interpolated curves cross their levels.
    """

    settings: Record
    shape: tuple[int, ...]
    start: Name | None
    notes: tuple[str, ...] = ()
    axes: tuple[Record, ...] = ()
    log_z: float | None = None
    cut_off: float | None = None
    mode_search: str | None = None
    row_count: int | None = None
    errors: dict[str, float] = field(default_factory=dict)
    unsettled: dict[str, str] = field(default_factory=dict)
    curve_errors: dict[str, Floats] = field(default_factory=dict, metadata=UNLISTED)
    crossings: dict[str, float] = field(default_factory=dict, metadata=UNLISTED)

    def number(self, key: str, digits: int = 6) -> str:
        """Return the field `key`, formatted to at most `digits` significant digits."""
        return number_in(vars(self), key, digits)

    @property
    def variable_names(self) -> tuple[str, ...]:
        """The axes' names; empty if the result does not record them."""
        return tuple(self.settings.get("axes", ()))

    def format_start(self, start: object) -> str:
        """Return `start` as `x = 3` or `(a = 0, b = 1)`, abbreviated if there are many variables."""
        names = self.variable_names
        if not isinstance(start, list | tuple) or len(start) != len(names):
            return text(start)
        if len(names) > _MAX_NAMED_COORDINATES:
            return f"{names[0]} … {names[-1]} = {text(start[0] if len(set(start)) == 1 else start)}"
        return text([f"{name} = {text(value)}" for name, value in zip(names, start, strict=True)])

    def to_json(self) -> Record:
        """Return the result as values that `json.dumps` accepts.

        Returns
        -------
        dict
            The keys that the command prints with `--json`. An infinite number or NaN becomes None.

        Examples
        --------
        >>> gm.mixing_time(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]])).to_json()["t_mix"]
        3
        """
        names = (entry.name for entry in dataclasses.fields(self) if entry.metadata.get("json", True))
        return {name: _convert_to_json(getattr(self, name)) for name in names}

    def table(self) -> Record:
        """Return the result's curves or rows as named columns.

        Returns
        -------
        dict
            The columns of the result's CSV file, which `pandas.DataFrame` accepts.

        Examples
        --------
        >>> list(gm.evolve(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]), start=1).table())
        ['t', 'tv']
        """
        return {}

    def findings(self) -> list[str]:
        """Return the lines of the summary that state the answer."""
        raise NotImplementedError

    def cautions(self) -> tuple[str, ...]:
        """Return the reasons in `unsettled` and the `notes`, except those that `findings` includes."""
        already_shown = (getattr(self, "reason", None), self.unsettled.get("t_mix"))
        records = (vars(self), *(getattr(self, "observables", None) or ()))
        trends = (trend for record in records for trend in record["unsettled"].values())
        notes = (*trends, *self.notes, *[_HEURISTIC_NOTE] * (self.mode_search == "heuristic"))
        return tuple(note for note in dict.fromkeys(notes) if note not in already_shown)

    def heading(self) -> str:
        """Return the summary's first line, which describes the chain and the grid."""
        cells = "×".join(map(str, self.shape)) if len(self.shape) <= 4 else f"{math.prod(self.shape):,}"
        rows = f"; {self.row_count:,} row{'s' * (self.row_count > 1)} of data" if self.row_count else ""
        return title(self.settings) + rows + (f"; {cells} cells" if self.shape else "")

    def __repr__(self) -> str:
        notes = (f"note: {note}" for note in self.cautions())
        return printable("\n".join([self.heading(), *self.findings(), *notes]))

    def _repr_html_(self) -> str:
        heading, *lines = map(html.escape, repr(self).splitlines())
        return f"<div><b>{heading}</b><ul>{''.join(f'<li>{line}</li>' for line in lines)}</ul></div>"

    def __getstate__(self) -> Record:
        return vars(self) | {
            entry.name: None for entry in dataclasses.fields(self) if entry.metadata.get("live")
        }


def _convert_to_json(value: object) -> object:
    """Return `value` as built-in types, with None for numbers that are not finite."""
    match value:
        case np.ndarray() if value.dtype.kind != "f" or np.isfinite(value).all():
            return value.tolist()
        case np.ndarray() | np.generic():
            return _convert_to_json(value.tolist())
        case dict():
            return {key: _convert_to_json(item) for key, item in value.items()}
        case list() | tuple():
            return [_convert_to_json(item) for item in value]
        case float():
            return value if math.isfinite(value) else None
        case None | int() | str():
            return value
    return str(value)


def title(settings: Record, separator: str = ", ") -> str:
    """Return a description of the chain, such as `diagonal, A = 50, random scan`."""
    words = [str(settings["model"])] if "model" in settings else []
    for key, value in settings.items():
        if key == "set":
            words += [f"{name} = {text(item)}" for name, item in value.items()]
        elif key == "scan":
            words.append(f"{value} scan")
        elif key == "sampler" and value == "slice":
            words.append("ideal slice sampler")
        elif key not in ("model", "eps", "axes", "start", "res"):
            words.append(f"{key.replace('_', ' ')} {text(value)}")
    return separator.join(words)


def text(value: object) -> str:
    """Return a setting or a coordinate, or a sequence of them, as a summary shows it."""
    if isinstance(value, list | tuple):
        return f"({', '.join(map(text, value))})" if len(value) != 1 else text(value[0])
    return f"{value:.8g}" if isinstance(value, float) else "–" if value is None else str(value)


def held(value: float | None, error: float | None, digits: int = 6) -> str:
    """Return `value` to at most `digits` digits, the last of which is within one unit given `error`."""
    if value is None or math.isnan(value):
        return "–"
    if not error or not math.isfinite(value + error):
        return f"{value:.{digits}g}"
    exponent = _find_last_exponent(value, error)
    if not (rounded := round(value, -exponent)):
        return "0" if abs(value) <= error else f"~{float(f'{value:.1g}'):g}"  # it is known not to be 0
    if math.floor(math.log10(abs(value))) - exponent + 1 >= digits:
        return f"{value:.{digits}g}"
    digit_count = math.floor(math.log10(abs(rounded))) - exponent + 1
    if exponent > 0 and abs(rounded) < 1e6:
        return f"~{rounded:.0f}"  # its trailing zeros are not significant
    return f"{rounded:#.{digit_count}g}".replace(".e", "e").rstrip(".")


def number_in(record: Record, key: str, digits: int = 6) -> str:
    """Return the number `key` of a result, a row or an observable, to its significant digits."""
    if record.get(key) is None and key in record.get("unsettled", ()):
        return "unsettled"
    return held(record.get(key), record.get("errors", {}).get(key), digits)


def _find_last_exponent(value: float, error: float) -> int:
    """Return the least exponent of ten that covers both `error` and the rounding of `value` to it."""
    exponent = math.ceil(math.log10(error))
    return exponent + (abs(round(value, -exponent) - value) + error > 10.0**exponent)


def format_mean(mean: float, scale: float, digits: int, error: float | None = None) -> str:
    """Return `mean` to its significant digits, or 0 if it is rounding error relative to `scale`."""
    return held(mean if abs(mean) > 1e-13 * scale else 0.0, error, digits)


def distance_text(distance: float, digits: int = 6, power: int = 1, error: float | None = None) -> str:
    """Return `distance` to its significant digits. χ² and KL scale as TV², so they have `power=2`."""
    if math.isnan(distance):
        return "–"
    if (
        error
        and math.isfinite(distance + error)
        and not round(distance, -_find_last_exponent(distance, error))
    ):
        return f"< {max(10.0 ** _find_last_exponent(distance, error), LEAST_SHOWN**power):g}"
    ratio = max(distance, 0.0) ** (1 / power) / LEAST_SHOWN
    if ratio < 1:
        return f"< {LEAST_SHOWN**power:g}"
    return held(distance, error, int(min(digits, 1 + math.log10(ratio))))


def known_digits(t: int, bounds: tuple[int, int | None]) -> str:
    """Return the time `t` to the digits that `bounds` determine, or with its error if they are wide."""
    low, high = bounds
    if high is None or low == high:
        return str(t)
    if high == low + 1:
        return f"{low} or {high}"
    if (error := max(high - t, t - low)) > _MAX_ROUNDING_WIDTH * low and t < 10**15:
        unit = 10 ** (len(str(error)) - 1)
        rounded_t = round(t, 1 - len(str(error)))
        return f"{rounded_t} ± {-(-(error + abs(rounded_t - t)) // unit) * unit}"
    for digits in range(len(str(t)) - 1, 0, -1):
        if (rounded := f"{Decimal(low):.{digits - 1}e}") == f"{Decimal(high):.{digits - 1}e}":
            break
    return rounded.replace("e+", "e")


def _format_bounds(bounds: tuple[int, int | None]) -> str:
    """Return a proved range of times, with long numbers rounded outwards."""

    def format_bound(t: int, rounding: str) -> str:
        return str(t) if t < 10**12 else f"{Context(7, rounding).create_decimal(t):e}".replace("e+", "e")

    low, high = format_bound(bounds[0], ROUND_FLOOR), bounds[1]
    return f"at least {low}" if high is None else f"between {low} and {format_bound(high, ROUND_CEILING)}"


def time_text(t: int | None, bounds: tuple[int, int | None]) -> str:
    """Return the significant digits of `t` or, if it is None, the range `bounds`."""
    return _format_bounds(bounds) if t is None else known_digits(t, bounds)


def format_row_time(row: Record) -> str:
    """Return the `t_mix` of `row` or, if it has none, its status."""
    return time_text(row["t_mix"], row["t_mix_bounds"]) if row["t_mix_bounds"] else str(row["status"])


def format_bias(bias: str) -> str:
    """Return the summary's line for a formatted `bias`."""
    return f"bias = {bias}  (TV from the sampler's own stationary law to the target)"


def format_status(result: Mixing | Run, context: str, period: int) -> str:
    """Return the summary's line for the status and `t_mix`, with `context` in parentheses."""
    if result.status == "unsettled":
        return f"no t_mix  ({context}): {result.unsettled['t_mix']}"
    if result.status == "never" and result.limit <= result.eps:
        return f"never mixes, because {result.reason}"
    if result.status == "never":
        limit = result.number("limit")
        start = result.format_start(result.start)
        return f"never mixes: from {start} TV tends to {limit}, because {result.reason}"
    assert result.t_mix_bounds is not None
    if result.t_mix is None:
        return f"t_mix is {_format_bounds(result.t_mix_bounds)}  ({context})"
    low, high = result.t_mix_bounds
    assert high is not None
    sweeps = known_digits(-(-result.t_mix // period), (-(-low // period), -(-high // period)))
    context += f"; {sweeps} sweeps" if period > 1 else ""
    return f"t_mix = {known_digits(result.t_mix, (low, high))}  ({context})"
