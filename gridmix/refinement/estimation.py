"""The estimate of each quantity from its values on finer and on wider grids."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from gridmix.arrays import Floats, Mask
from gridmix.refinement import richardson
from gridmix.refinement.loop import Estimate, Status
from gridmix.refinement.quantity import TWO_DIGITS, Key, Quantities, Quantity

# Smaller relative differences on finer cells can be erratic, and have one sign by accident.
_MIN_CELL_DIVERGENCE = 0.05
_MIN_RANGE_DIVERGENCE = 5  # the same on wider ranges, in multiples of the quantity's `error_floor`

type _ValuePairs = Sequence[tuple[Floats, Floats]]


@dataclass(frozen=True)
class History:
    """The quantities on the grids of a study.

    Attributes
    ----------
    best
        Those on the grid that gives the answer.
    finer, wider
        Pairs from one grid and from the next finer, or wider, one; oldest first.
    halved
        Those on the best grid with each cell halved, if the user fixed the number of cells.
    is_trial
        The last pair of `wider` ends on a wider range than that of `best`.
    """

    best: Quantities
    finer: Sequence[tuple[Quantities, Quantities]] = ()
    wider: Sequence[tuple[Quantities, Quantities]] = ()
    halved: Quantities | None = None
    is_trial: bool = False


@dataclass(frozen=True)
class GridEstimate(Estimate):
    """An estimate, with the parts of its error that tell a study in which direction to refine.

    `correction` is Richardson's, and has been added to `value`.
    """

    quantity: Quantity = field(kw_only=True)
    correction: float = field(kw_only=True)
    cell_error: Floats = field(kw_only=True)
    range_error: Floats = field(kw_only=True)
    is_diverging: Mask = field(kw_only=True)


def estimate_quantities(history: History) -> dict[Key, GridEstimate]:
    """Return an estimate of each quantity in `history.best`."""
    independent = {key: _estimate_quantity(key, history) for key in history.best}
    estimates = dict(independent)
    for key, estimate in independent.items():
        prerequisites = (independent[other] for other in estimate.quantity.prerequisites)
        if cause := next((other for other in prerequisites if not other.has_value), None):
            value = np.full_like(estimate.value, math.nan)
            estimates[key] = replace(estimate, value=value, status=cause.status, reason=cause.reason)
    return estimates


def _estimate_quantity(key: Key, history: History) -> GridEstimate:
    quantity = history.best[key]
    magnitude = quantity.magnitude
    finer, wider = (
        [(quantity.resample(before.get(key)), quantity.resample(after.get(key))) for before, after in pairs]
        for pairs in (history.finer, history.wider)
    )
    cell_differences, range_differences = (
        [quantity.compute_difference(*pair) for pair in pairs] for pairs in (finer, wider)
    )
    correction, cell_error = _estimate_cell_error(key, history, cell_differences)
    # A change of range also shifts the cells, so it can show their error again.
    noise = reduce(np.fmax, map(np.abs, cell_differences), np.zeros(()))
    last_cell_difference = np.abs(cell_differences[-1]) if cell_differences else np.zeros(())
    range_error: Floats = np.zeros(())
    if range_differences:
        # Across a valley, an accept step's error is erratic, and any difference may show its size.
        shift_error = 2 * noise if quantity.is_extrapolated else last_cell_difference
        range_error = richardson.estimate_range_error(
            range_differences, shift_error, is_trial=history.is_trial
        )
    if len(range_differences) == 1 and (not quantity.is_stationary or math.isfinite(quantity.order)):
        # The only wider grid is a trial on coarse cells, where it matters how a start or a kink cuts them.
        is_noise = np.abs(range_differences[0]) < noise
        range_error = np.where(is_noise, np.fmin(range_error, cell_error / 2), range_error)
    error = np.asarray(cell_error + range_error + quantity.error_floor * np.nan_to_num(magnitude, posinf=0))

    diverges_with_cells = richardson.is_diverging(cell_differences, magnitude) & (
        last_cell_difference > _MIN_CELL_DIVERGENCE * magnitude
    )
    diverges_with_range = _is_diverging_with_range(quantity, wider, range_differences, noise)
    is_diverging = diverges_with_cells | diverges_with_range | bool(quantity.nonexistence)
    is_withheld = np.isnan(error + quantity.value)
    if not quantity.is_probability:
        is_withheld = is_withheld | is_diverging | ~(error <= magnitude / 2) | np.isinf(error)

    status, reason = Status.NOT_CONVERGED if is_withheld.all() else Status.ESTIMATED, None
    if quantity.nonexistence:
        status, reason = Status.NONEXISTENT, quantity.nonexistence
    elif is_withheld.any():
        is_range_dominant = (range_error > cell_error) | (np.isnan(error).all() or not finer) & bool(wider)
        is_range = diverges_with_range | is_range_dominant & ~diverges_with_cells
        reason = _describe_first_withheld(quantity, finer, wider, is_withheld, is_range, is_diverging)
    return GridEstimate(
        np.where(is_withheld, math.nan, quantity.value + correction),
        error,
        status,
        reason,
        quantity=quantity,
        correction=correction,
        cell_error=cell_error,
        range_error=range_error,
        is_diverging=is_diverging,
    )


def _estimate_cell_error(key: Key, history: History, differences: Sequence[Floats]) -> tuple[float, Floats]:
    """Return Richardson's correction, or 0, and the error from the cell width that remains."""
    quantity = history.best[key]
    error: Floats = np.zeros(())
    if differences:
        error = richardson.estimate_cell_error(differences, quantity.order, is_smooth=quantity.is_smooth)
    if history.halved is not None:
        # The answer is the coarser of these two grids, so their difference is part of its error.
        halved_value = quantity.resample(history.halved.get(key))
        difference = quantity.compute_difference(quantity.resample(quantity), halved_value)
        return 0.0, error + np.abs(difference) + richardson.estimate_cell_error([difference], ratio=2)
    if quantity.is_extrapolated and (result := richardson.extrapolate_cells(differences, quantity.order)):
        return result[0], np.array(result[1])
    return 0.0, error


def _is_diverging_with_range(
    quantity: Quantity, wider: _ValuePairs, differences: Sequence[Floats], noise: Floats
) -> Mask:
    is_mean = quantity.prerequisites and quantity.scale is not None
    if len(differences) < 2 or is_mean:  # a mean converges if its absolute deviation does
        return np.zeros((), dtype=bool)
    magnitude = quantity.magnitude
    min_relative = np.clip(quantity.tolerance, _MIN_RANGE_DIVERGENCE * quantity.error_floor, TWO_DIGITS)
    is_significant = np.abs(differences[-1]) > np.fmax(2 * noise, min_relative * magnitude)
    is_diverging: Mask = richardson.is_diverging(differences, magnitude) & is_significant
    if quantity.scale is not None:
        return is_diverging
    with np.errstate(all="ignore"):
        ratios = [after / before for before, after in wider]
    return is_diverging | richardson.is_diverging_geometrically(ratios)


def _describe_first_withheld(
    quantity: Quantity,
    finer: _ValuePairs,
    wider: _ValuePairs,
    is_withheld: Mask,
    is_range: Mask,
    is_diverging: Mask,
) -> str:
    """Return a sentence that quotes the last values of the first withheld entry."""
    shape = np.shape(quantity.value)
    index = np.unravel_index(np.argmax(is_withheld), shape)
    is_entry_range, is_entry_diverging = (
        bool(np.broadcast_to(mask, shape)[index]) for mask in (is_range, is_diverging)
    )
    pairs = (wider if is_entry_range else finer)[-3:]
    values = [*(before[index] for before, _ in pairs), *(after[index] for _, after in pairs[-1:])]
    label = quantity.label
    if quantity.steps is not None:
        label += f" at {quantity.step_name} = {np.asarray(quantity.steps)[index]}"
    return _describe_trend(
        label, values, quantity.degenerate_limit, is_range=is_entry_range, is_diverging=is_entry_diverging
    )


def _describe_trend(
    label: str, values: list[float], degenerate_limit: str | None, *, is_range: bool, is_diverging: bool
) -> str:
    """Return what `values` show. `degenerate_limit` is named only if they approach it monotonically."""
    known = [value for value in values if not math.isnan(value)]
    has_doubled = len(known) > 1 and max(map(abs, known)) > 2 * min(map(abs, known))
    if len(known) < max(2, len(values)) and not has_doubled:
        return f"{label} cannot be computed to six digits on the grids that the target needs"
    digits = next((d for d in range(3, 9) if len({f"{value:.{d}g}" for value in known}) == len(known)), 3)
    trend = f"as {'the range widens' if is_range else 'the cells shrink'}"
    trend += f" ({', '.join(f'{value:.{digits}g}' for value in known)})"
    differences, is_trend = np.diff(known), is_diverging or (is_range and has_doubled and len(known) > 2)
    if is_trend and degenerate_limit == "infinite" and (differences > 0).all():
        return f"{label} keeps growing {trend}, so it may be infinite"
    if is_trend and degenerate_limit == "0" and (differences < 0).all() and has_doubled:
        return f"{label} keeps falling {trend}, so it may be 0"
    return f"{label} does not settle {trend}"
