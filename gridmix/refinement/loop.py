"""The refinement loop, and the estimates that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from gridmix.arrays import Floats


class Status(Enum):
    """What is known of a quantity's limit under refinement."""

    EXACT = auto()  # there is no discretisation error
    ESTIMATED = auto()  # the limit is estimated to lie within `error` of `value`
    NOT_CONVERGED = auto()  # the values diverge, or are too far apart to estimate the limit
    NONEXISTENT = auto()  # a test that needs no grid shows that the limit is 0, infinite or undefined


@dataclass(frozen=True)
class Estimate:
    """A quantity's limit under refinement, with its absolute error.

    Attributes
    ----------
    value, error
        Arrays of one shape, which is () for a scalar. `value` is NaN wherever it is withheld.
    status
        An array is `ESTIMATED` if any entry is.
    reason
        Why some or all of `value` is withheld, as a sentence for the user.
    """

    value: Floats
    error: Floats
    status: Status
    reason: str | None = None

    @property
    def has_value(self) -> bool:
        return self.status in (Status.EXACT, Status.ESTIMATED)


class Refinement[Discretization, Key, Estimated: Estimate](ABC):
    """A problem that is solved on successive grids."""

    def run(self) -> Mapping[Key, Estimated]:
        """Refine until the tolerance or the size limit is reached, and return each quantity's estimate."""
        while (discretization := self.refine(estimates := self.estimate())) is not None:
            self.solve(discretization)
        return estimates

    @abstractmethod
    def solve(self, discretization: Discretization) -> None:
        """Solve the problem on one grid, and record the solution."""

    @abstractmethod
    def estimate(self) -> Mapping[Key, Estimated]:
        """Return an estimate of each quantity from the solutions so far."""

    @abstractmethod
    def refine(self, estimates: Mapping[Key, Estimated]) -> Discretization | None:
        """Return the next discretisation; None if `estimates` meet the tolerance or it would be too large."""
