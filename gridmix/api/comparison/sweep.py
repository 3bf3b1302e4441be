"""The result of `sweep`, and its power-law fit."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gridmix.api.comparison.rows import Row, Rows, find_best_rows, label
from gridmix.arrays import Floats
from gridmix.results.base import UNLISTED

_POWER_LAW_TOLERANCE = (
    0.05  # the largest range of local slopes in a power law, relative to max(1, |exponent|)
)
_MIN_SUM_OF_SQUARES = 1e-20  # of the centred log parameter values; below it they are treated as equal


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sweep(Rows):
    """The mixing time and the efficiency over a range of parameter values, as `sweep` returns them.

    Attributes
    ----------
    rows : tuple of dict
        One row per point, with its parameter values and the JSON keys of its `Mixing`. `slope` is the slope
        of log t_mix against log `along` from the next smaller value. A failed row has status `failed` and
        an `error` message.
    best : dict or None
        With `observe`, the row with the largest effective sample size per step.
    over : tuple of str
        The names of the swept parameters.
    along : str or None
        The first swept parameter that is numeric and has more than one value.
    exponent : float or None
        The least-squares slope of log t_mix against log `along`. None if there are too few points, or if
        t_mix both decreases and increases.
    curves : tuple of ndarray
        For each row, an array of shape (2, n) that holds t/t_mix and the TV distance at step t.

    Examples
    --------
    >>> result = gm.sweep(lambda p: gm.from_matrix([[1 - p, p], [p, 1 - p]]), {"p": [1e-5, 1e-4, 1e-3]})
    >>> result.along, round(result.exponent, 2), result.is_power_law
    ('p', -1.0, True)
    """

    over: tuple[str, ...]
    along: str | None
    exponent: float | None
    curves: tuple[Floats, ...] = field(metadata=UNLISTED)

    @property
    def key_columns(self) -> tuple[str, ...]:
        """The names of the swept parameters."""
        return self.over

    @property
    def is_power_law(self) -> bool:
        """True if all local slopes are close to `exponent`."""
        slopes = _get_slopes(self.rows)
        return self.exponent is not None and bool(slopes) and _is_power_law(slopes, self.exponent)

    def _is_redundant(self, column: str) -> bool:
        if column == "slope":  # a tuning sweep is about the ESS, and not about how t_mix scales
            return self.best is not None and self.exponent is None
        if column == "bias":
            return not any(row.get("bias") for row in self.rows)
        if column.startswith("ess_per_evaluation"):
            return all(row.get("evaluations_per_step", 1) == 1 for row in self.rows)
        return False

    def findings(self) -> list[str]:
        """Return the summary lines that follow the table."""
        failures, point_count = self._format_failures(), len(self.rows)
        overview = f"{point_count} point{'s' * (point_count > 1)}"
        if self.start is not None:
            searches = {"worst": "the worst start", "bulk": "the worst start in the bulk"}
            overview += f" from {searches.get(str(self.start), self.format_start(self.start))}"
        if failures:
            overview += f", of which {len(failures)} failed"
        return [
            overview,
            *self._format_scaling(),
            *self._format_best_point(),
            *self._format_unsettled(),
            *failures,
        ]

    def _format_scaling(self) -> list[str]:
        """Return at most one line, on how t_mix depends on the parameter `along`."""
        if not (slopes := _get_slopes(self.rows)):
            return []
        if self.is_power_law:
            return [f"t_mix goes like {self.along}^{self.exponent:.3f}"]
        if self.best is not None:  # a tuning sweep maximises the ESS, whose optimum differs from t_mix's
            return []
        fastest_row = min(
            (row for row in self.rows if row["t_mix"] is not None), key=lambda row: row["t_mix"]
        )
        exponent_text = "" if self.exponent is None else f" (fitted exponent {self.exponent:.3f})"
        return [
            f"no power law in {self.along}: the local slopes run from {min(slopes):.3f} to {max(slopes):.3f}"
            f"{exponent_text}; the least t_mix is at {self.label(fastest_row)}"
        ]

    def _format_best_point(self) -> list[str]:
        """Return at most one line, naming the point with the largest ESS per step."""
        if (best := self.best) is None or len(self.rows) == 1:
            return []
        observable = self.observed(best)
        line = f"most effective samples of {observable} per step: at {self.label(best)}"
        if best.get("acceptance") is not None:
            line += f", where the acceptance rate is {best['acceptance']:.3f}"
        if best.get("bias"):
            line += f", with bias {best['bias']:.3g}"
        if tied_rows := find_best_rows(self.rows, "ess_per_step")[1:]:
            line += f"; {self.label(tied_rows[0])} does as well, within the error"
        elif self.along:
            values = [row[self.along] for row in self.rows]
            if best[self.along] in (min(values), max(values)):
                line += "; that is an end of the range, so the optimum may lie beyond it"
        return [line]


def series(rows: Iterable[Row], over: Iterable[str], along: str | None) -> dict[str, list[Row]]:
    """Group the rows with a positive t_mix by the parameters in `over` other than `along`.

    Each group is keyed by its label and sorted by `along`. There are no groups if `along` is None.
    """
    if not along:
        return {}
    other_parameters = [name for name in over if name != along]
    groups: dict[str, list[Row]] = {}
    for row in sorted((row for row in rows if row["t_mix"]), key=lambda row: row[along]):
        groups.setdefault(label(row, other_parameters), []).append(row)
    return groups


def fit_power_law(rows: Sequence[Row], over: Sequence[str], along: str) -> float | None:
    """Set the local `slope` in `rows`, and return the least-squares exponent of t_mix in `along`.

    The groups of `series` have a common slope and separate intercepts. Return None if no group has two
    distinct positive values of `along`, or if the local slopes change sign and are not nearly equal.
    """
    sum_of_products = sum_of_squares = 0.0
    for group in series(rows, over, along).values():
        positive_rows = [row for row in group if 0 < row[along] < math.inf]
        if len(positive_rows) < 2:
            continue
        log_values, log_times = (
            np.log([float(row[key]) for row in positive_rows]) for key in (along, "t_mix")
        )
        for row, dx, dy in zip(positive_rows[1:], np.diff(log_values), np.diff(log_times), strict=True):
            row["slope"] = float(dy / dx) if dx else None
        centred_log_values = log_values - log_values.mean()
        sum_of_products += float(centred_log_values @ log_times)
        sum_of_squares += float(centred_log_values @ centred_log_values)
    if sum_of_squares < _MIN_SUM_OF_SQUARES:
        return None
    slopes, exponent = _get_slopes(rows), sum_of_products / sum_of_squares
    changes_sign = min(slopes) < 0 < max(slopes)
    return None if changes_sign and not _is_power_law(slopes, exponent) else exponent


def _get_slopes(rows: Iterable[Row]) -> list[float]:
    return [row["slope"] for row in rows if row.get("slope") is not None]


def _is_power_law(slopes: list[float], exponent: float) -> bool:
    return max(slopes) - min(slopes) <= _POWER_LAW_TOLERANCE * max(1.0, abs(exponent))
