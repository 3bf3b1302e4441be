"""Error estimates from the differences between a quantity's values on successive grids.

Differences are listed oldest first. They may be arrays, which are treated entry by entry, and are NaN where a
grid gave no value. The cell error is the grid convergence index (GCI) of Roache (1994).
"""

import math
from collections.abc import Sequence

import numpy as np

from gridmix.arrays import Floats, Mask

REFINEMENT_RATIO = 1.5  # of the cells per unit length, or of the depth, on successive grids
MIDPOINT_ORDER = 2.0  # of the midpoint rule on a piecewise smooth integrand

# Roache's factors are 3 for an assumed order and 1.25 for an observed one. With those, `make coverage` finds
# misses on targets with oblique jumps, and under 97% of purely erratic sequences are covered.
SAFETY_FACTOR, ASYMPTOTIC_SAFETY_FACTOR = 3.5, 1.5
_EXTRAPOLATED_FRACTION = 0.4  # of the GCI, which is the error after extrapolating; also from `make coverage`

_MAX_CONTRACTION = 0.9  # differences that shrink by less than this factor are not seen to have a finite sum
_MIN_ORDER = -math.log(_MAX_CONTRACTION, REFINEMENT_RATIO)
_MAX_ORDER = 4.0  # any higher order is treated as this one
_ORDER_TOLERANCE = 0.4  # two observed orders agree if their ratios of differences are within about 15%
_UNRESOLVED_ORDER = 14.0  # a 300-fold drop shows that the coarser grid did not resolve the problem
_EXTRAPOLATION_WINDOW = 0.9  # of observed orders about the declared one; it excludes the adjacent integers


def compute_richardson_correction(difference: Floats, ratio: float, order: Floats | float) -> Floats:
    """Return the limit minus the last value, if the error is proportional to the cell width to `order`."""
    return np.asarray(difference / (ratio**order - 1))


@np.errstate(all="ignore")
def estimate_cell_error(
    differences: Sequence[Floats],
    declared_order: float = MIDPOINT_ORDER,
    *,
    ratio: float = REFINEMENT_RATIO,
    is_smooth: bool = False,
) -> Floats:
    """Return the GCI of the last value: a safety factor times the size of Richardson's correction.

    The sequence is in its asymptotic range if its last two observed orders agree, or are both at least
    `_MAX_ORDER`. The lower is then used, capped by `declared_order`. An order between `MIDPOINT_ORDER` and
    `_MAX_ORDER` is capped by the former, since it is usually a transition to that order on a target with a
    jump. If the problem `is_smooth`, one observed order of `_MAX_ORDER` is enough. Outside the asymptotic
    range `MIDPOINT_ORDER` is assumed, with the larger safety factor.

    A start or a jump may lie anywhere within its cell, so the last difference can be small by accident. It is
    therefore replaced by the one before, scaled down at the uncapped order, if that is larger. Outside the
    asymptotic range, the third from last counts too.
    """
    first, previous, last = _get_last_three(differences)
    earlier_order, last_order, is_monotone = _compute_observed_orders(differences, ratio)
    observed_order = np.where(
        is_smooth & (last_order >= _MAX_ORDER), last_order, np.minimum(earlier_order, last_order)
    )
    do_orders_agree = is_monotone & (np.abs(last_order - earlier_order) < _ORDER_TOLERANCE)
    is_asymptotic = do_orders_agree | (observed_order >= _MAX_ORDER)
    order = np.where(is_asymptotic, observed_order.clip(_MIN_ORDER, _MAX_ORDER), MIDPOINT_ORDER)
    difference = np.fmax(np.abs(last), np.abs(previous) / ratio**order)
    is_first_relevant = ~is_asymptotic & (earlier_order < _UNRESOLVED_ORDER)
    difference = np.fmax(
        difference, np.where(is_first_relevant, np.abs(first) / ratio ** (2 * order), math.nan)
    )
    max_order = np.where(order < _MAX_ORDER, MIDPOINT_ORDER, declared_order)
    safety_factor = np.where(is_asymptotic, ASYMPTOTIC_SAFETY_FACTOR, SAFETY_FACTOR)
    return safety_factor * compute_richardson_correction(difference, ratio, np.minimum(order, max_order))


def extrapolate_cells(differences: Sequence[Floats], declared_order: float) -> tuple[float, float] | None:
    """Return Richardson's correction of a scalar and the error that remains.

    Return None unless the values are monotone and the last observed order is near
    `declared_order`.
    """
    _, last_order, is_monotone = _compute_observed_orders(differences, REFINEMENT_RATIO)
    if not (is_monotone and abs(last_order - declared_order) < _EXTRAPOLATION_WINDOW):
        return None
    correction = compute_richardson_correction(differences[-1], REFINEMENT_RATIO, declared_order)
    return float(correction), _EXTRAPOLATED_FRACTION * float(estimate_cell_error(differences, declared_order))


@np.errstate(all="ignore")
def estimate_range_error(
    differences: Sequence[Floats], noise: Floats | float = 0.0, *, is_trial: bool = False
) -> Floats:
    """Return the error from truncating the range: the geometric sum of the differences to come, if monotone.

    A change of range also shifts the cells, which may explain a difference of up to `noise`. If the last
    difference `is_trial`, the answer is from the range before it, so that difference is part of the error.
    """
    _, previous, last = _get_last_three(differences)
    contraction, size = last / previous, np.abs(last)
    remainder = ASYMPTOTIC_SAFETY_FACTOR * _sum_geometric_tail(last, contraction) + is_trial * size
    is_noise = size < noise
    is_monotone = (contraction > 0) & ~(is_noise & (contraction > 1))
    return np.where(is_monotone, np.fmax(size, remainder), np.where(is_noise, 1.0, SAFETY_FACTOR) * size)


@np.errstate(all="ignore")
def is_diverging(differences: Sequence[Floats], scale: Floats) -> Mask:
    """Return whether three differences have one sign, and do not shrink or stay comparable to `scale`."""
    first, previous, last = _get_last_three(differences)
    earlier_contraction, contraction = previous / first, last / previous
    remainder = _sum_geometric_tail(last, np.fmin(earlier_contraction, contraction))
    is_large = (contraction >= _MAX_CONTRACTION) | (remainder >= scale / 2) | (np.abs(last) >= scale)
    return np.asarray((earlier_contraction > 0) & (contraction > 0) & is_large)


@np.errstate(all="ignore")
def is_diverging_geometrically(ratios: Sequence[Floats]) -> Mask:
    """Return whether the last two `ratios` of successive values are both over 2, or both under 1/2."""
    _, previous, last = _get_last_three(ratios)
    return np.asarray((previous > 2) & (last > 2) | (previous < 0.5) & (last < 0.5))


def _get_last_three(terms: Sequence[Floats]) -> tuple[Floats, ...]:
    """Return the last three `terms`, padded with NaN in front."""
    return np.broadcast_arrays(*[math.nan] * 3, *terms[-3:])[-3:]


@np.errstate(all="ignore")
def _compute_observed_orders(differences: Sequence[Floats], ratio: float) -> tuple[Floats, Floats, Mask]:
    """Return the last two orders at which the differences shrink, and whether they all have one sign."""
    first, previous, last = _get_last_three(differences)
    earlier_quotient, quotient = first / previous, previous / last
    earlier_order, order = (np.log(np.abs(q)) / math.log(ratio) for q in (earlier_quotient, quotient))
    return earlier_order, order, (quotient > 0) & ~(earlier_quotient < 0)


def _sum_geometric_tail(difference: Floats, contraction: Floats) -> Floats:
    """Return the size of the sum of all later differences, if each is `contraction` times the one before."""
    contraction = np.clip(contraction, 0, _MAX_CONTRACTION)
    return np.asarray(np.abs(difference) * contraction / (1 - contraction))
