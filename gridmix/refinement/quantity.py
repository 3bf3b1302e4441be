"""A number or a curve of a result whose convergence is monitored."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridmix.arrays import Floats
from gridmix.refinement.richardson import MIDPOINT_ORDER

# Relative tolerances. Each is half a unit in the last of so many digits, so that this digit can be printed.
FIVE_DIGITS, THREE_DIGITS, TWO_DIGITS = 5e-6, 5e-4, 5e-3

_SOLVER_ERROR = 1e-7  # the relative error of one grid's own gaps and sums


class Key(NamedTuple):
    """Where a result holds a quantity.

    Attributes
    ----------
    field
        The name of a field of the result, or a key of one of its `observables`.
    item
        The key within that field, if the field is a dictionary.
    observable
        The index in `observables`, if the quantity belongs to an observed function.
    """

    field: str
    item: str | None = None
    observable: int | None = None


@dataclass(frozen=True)
class Quantity:
    """A quantity's value on one grid, and how its error is to be estimated.

    Attributes
    ----------
    label
        Its name in a sentence; for a curve, its key in `curve_errors`.
    value
        NaN if it cannot be computed. For a time it is the interpolated crossing, whose ceiling is reported.
    tolerance, scale
        The requested error is `tolerance` times `scale`, which is `abs(value)` by default.
    steps, step_name
        The abscissae of a curve, and their name.
    is_time
        It is reported as an integer with bounds.
    is_probability
        It is bounded, so it has a limit however large its error is.
    error_floor
        A relative error that is added, because no change of grid would show it.
    prerequisites
        It is withheld whenever one of these quantities is.
    reciprocal, product
        The quantity that is extrapolated with it, because their product is `product`, or by default 1.
    order
        The declared order of convergence in the cell width.
    is_smooth
        Neither the target nor the transition density has a jump or a kink.
    is_extrapolated
        Richardson's correction is added to it, where the observed order is the declared one.
    nonexistence
        The reason, if it is known not to exist for the continuous chain.
    degenerate_limit
        The limit that it may have for a continuous chain, although no grid gives that value.
    """

    label: str
    value: float | Floats
    tolerance: float | Floats = FIVE_DIGITS
    scale: float | Floats | None = None
    steps: ArrayLike | None = None
    step_name: str = "t"
    is_time: bool = False
    is_probability: bool = False
    error_floor: float = _SOLVER_ERROR
    prerequisites: tuple[Key, ...] = ()
    reciprocal: Key | None = None
    product: Key | None = None
    order: float = MIDPOINT_ORDER
    is_smooth: bool = False
    is_extrapolated: bool = False
    nonexistence: str | None = None
    degenerate_limit: Literal["0", "infinite"] | None = None

    @property
    def magnitude(self) -> Floats:
        """The size to which relative errors refer."""
        return np.asarray(np.abs(self.value) if self.scale is None else self.scale, dtype=np.float64)

    @property
    def is_stationary(self) -> bool:
        """True for a scalar that depends on no start and no set."""
        return self.steps is None and self.tolerance == FIVE_DIGITS

    def resample(self, other: Quantity | None) -> Floats:
        """Return the value of `other`, from another grid, at this quantity's `steps`; NaN where unknown."""
        if other is None:
            return np.full(np.shape(self.value), math.nan)
        if self.steps is None:
            return np.asarray(other.value, dtype=np.float64)
        steps, other_steps = (np.asarray(curve.steps, dtype=np.float64) for curve in (self, other))
        return np.asarray(np.interp(steps, other_steps, other.value, right=math.nan))

    def compute_difference(self, before: Floats, after: Floats) -> Floats:
        """Return `after - before`, which is 0 if both are infinite."""
        with np.errstate(invalid="ignore"):
            difference = np.where(before == after, 0.0, after - before)
        if self.steps is not None and (known := np.flatnonzero(~np.isnan(difference))).size:
            difference[known[-1] :] = difference[known[-1]]  # one of the two curves ends earlier
        return difference


type Quantities = Mapping[Key, Quantity]
