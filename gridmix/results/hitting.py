"""The result of `hitting_time`."""

import math
from dataclasses import dataclass

from gridmix.arrays import Floats
from gridmix.results.base import Record, Result, time_text
from gridmix.solvers.curve import Times


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Hitting(Result):
    """The distribution of T, the first step t ≥ 0 in a set, or t ≥ 1 for a return.

    Attributes
    ----------
    mean
        The mean of T, which is infinite unless `probability` is 1.
    median, median_bounds
        The first step with `survival` ≤ 1/2, or None, and the range in which it lies.
    probability
        P(T < ∞).
    steps, survival
        The recorded steps, and P(T > t) at each.

    Examples
    --------
    >>> result = gm.hitting_time(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]), into=1, start=0, steps=2)
    >>> result.survival.round(6).tolist()
    [1.0, 0.9, 0.81]
    """

    mean: float | None
    median: int | None
    median_bounds: tuple[int, int | None] | None
    probability: float
    steps: Times
    survival: Floats

    def table(self) -> Record:
        return {"t": self.steps, "survival": self.survival}

    def findings(self) -> list[str]:
        start = self.format_start(self.start)
        route = f"from {start} {'back ' * ('time' in self.settings)}to {self.settings['into']}"
        lines = [f"mean = {self.number('mean', 10)}  (steps {route})"]
        if self.probability == 0:
            lines = [f"the set is never reached ({route})"]
        elif self.mean == math.inf:
            probability = (
                f"1 − {1 - self.probability:.3g}"
                if self.probability > 0.999999
                else self.number("probability", 8)
            )
            lines = [
                f"the set is reached only with probability {probability} ({route}), so the mean is infinite"
            ]
        if self.median_bounds:
            verb = "is" if self.median is None else "="
            lines.append(f"median {verb} {time_text(self.median, self.median_bounds)}")
        return lines
