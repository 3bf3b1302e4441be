"""The result of `couple`."""

import math
from dataclasses import dataclass

from gridmix.arrays import Floats
from gridmix.results.base import Record, Result
from gridmix.solvers.curve import Times
from gridmix.targets.start import Name


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Coupling(Result):
    """The distribution of the time at which two coupled copies of a chain meet.

    Attributes
    ----------
    other
        The second copy's start.
    mean, probability
        The mean meeting time, and the probability of ever meeting. `mean` is infinite if that is below 1,
        and None if it cannot be computed.
    steps, apart
        The recorded steps, and the probability that the copies have not met by each.
    tv
        The distance between the copies' distributions, which `apart` bounds. With a lag, it is the distance
        from the start's distribution to the target, which `lag_bound` bounds.

    Examples
    --------
    >>> result = gm.couple(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]), 0, 1, steps=2)
    >>> result.apart.round(6).tolist()
    [1.0, 0.6, 0.36]
    """

    other: Name
    mean: float | None
    probability: float | None
    steps: Times
    apart: Floats
    tv: Floats
    lag_bound: Floats | None = None

    def to_json(self) -> Record:
        return {
            key: value for key, value in super().to_json().items() if key != "lag_bound" or value is not None
        }

    def table(self) -> Record:
        bound = {} if self.lag_bound is None else {"lag_bound": self.lag_bound}
        return {"t": self.steps, "apart": self.apart, "tv": self.tv} | bound

    def findings(self) -> list[str]:
        starts = f"from {self.format_start(self.start)} and {self.format_start(self.other)}"
        if "lag" in self.settings:
            starts = f"both from {self.format_start(self.start)}, one {self.settings['lag']} steps ahead"
        lagged = ["lag_bound bounds TV, which here is the distance to the target"] * ("lag" in self.settings)
        return [self._format_mean(starts), *lagged]

    def _format_mean(self, starts: str) -> str:
        if "mean" in self.unsettled:
            return f"the mean meeting time is unsettled  ({starts})"
        if self.mean is None:
            return f"the mean meeting time is withheld: some pair is too slow to solve for  ({starts})"
        if self.mean < math.inf:
            return f"mean = {self.number('mean', 10)}  (steps until the copies meet, {starts})"
        outcomes: dict[float | None, str] = {None: "may never meet", 0: "never meet"}
        outcome = (
            outcomes.get(self.probability) or f"meet only with probability {self.number('probability', 8)}"
        )
        return f"the copies {outcome}, so the mean meeting time is infinite  ({starts})"
