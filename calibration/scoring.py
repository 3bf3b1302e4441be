"""Comparing answers with truths, and the acceptance criterion."""

import math
from dataclasses import dataclass

from cases import Truth

MAX_MISS_FRACTION = 0.01
MAX_MISS_RATIO = 3
MAX_WITHHELD_FRACTION = 0.02


@dataclass(frozen=True)
class Score:
    """One number of one case. `value` is None if gridmix withheld it, for `reason`."""

    key: str
    truth: Truth
    value: float | None = None
    error: float = 0.0
    reason: str = ""

    @property
    def ratio(self):
        """The distance from the truth, less the truth's uncertainty, in multiples of the stated error."""
        if self.value is None or self.value == self.truth.value:
            return 0.0
        if not self.truth.exists or not math.isfinite(self.value) or math.isnan(self.error):
            return math.inf
        distance = abs(self.value - self.truth.value) - self.truth.uncertainty
        if distance <= 0:
            return 0.0
        return distance / self.error if self.error else math.inf

    @property
    def is_miss(self):
        return self.ratio > 1

    @property
    def is_withheld(self):
        return self.value is None and self.truth.exists

    @property
    def is_nonexistent(self):
        return self.is_miss and not self.truth.exists

    @property
    def has_imprecise_truth(self):
        """Whether the truth's uncertainty exceeds half the stated error, so that a small miss could pass."""
        return self.value is not None and self.truth.uncertainty > self.error / 2

    def __str__(self):
        truth = f"truth {self.truth.value:.12g}"
        truth += f" ± {self.truth.uncertainty:.1g}" if self.truth.exists else " (does not exist)"
        if self.value is None:
            return f"{self.key} withheld ({self.reason}), {truth}"
        return f"{self.key} = {self.value:.12g} ± {self.error:.2g}, {truth}, {self.ratio:.3g}× the error"


def score_answer(truths, answer):
    """Return a score for each of `truths`, from the matching estimate or reason in `answer`."""
    return [
        Score(key, truth, *answer.numbers.get(key, ()), reason=answer.reasons.get(key, ""))
        for key, truth in truths.items()
    ]


@dataclass(frozen=True)
class Summary:
    """Misses are a fraction of the numbers printed, and withheld numbers a fraction of those that exist."""

    number_count: int
    miss_fraction: float
    worst_ratio: float
    withheld_fraction: float
    nonexistent_count: int
    imprecise_count: int

    @property
    def passed(self):
        return (
            self.number_count > 0
            and self.miss_fraction <= MAX_MISS_FRACTION
            and self.worst_ratio <= MAX_MISS_RATIO
            and self.withheld_fraction <= MAX_WITHHELD_FRACTION
        )


def summarise_scores(scores):
    printed_count = sum(score.value is not None for score in scores)
    existing_count = sum(score.truth.exists for score in scores)
    return Summary(
        len(scores),
        sum(score.is_miss for score in scores) / max(printed_count, 1),
        max((score.ratio for score in scores), default=0.0),
        sum(score.is_withheld for score in scores) / max(existing_count, 1),
        sum(score.is_nonexistent for score in scores),
        sum(score.has_imprecise_truth for score in scores),
    )
