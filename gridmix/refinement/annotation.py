"""Filling a result from estimates: its values, `errors`, `curve_errors`, `unsettled` and time bounds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gridmix.arrays import Floats
from gridmix.refinement.estimation import GridEstimate
from gridmix.refinement.quantity import Key
from gridmix.results.base import Result


@dataclass
class _Record:
    """A mutable copy of the fields of a result, or of one of its `observables`."""

    values: dict[str, Any]
    errors: dict[str, float] = field(default_factory=dict)
    unsettled: dict[str, str] = field(default_factory=dict)
    curve_errors: dict[str, Floats] = field(default_factory=dict)

    def apply(self, key: Key, estimate: GridEstimate) -> None:
        """Write `estimate` to the field at `key`."""
        quantity, values, name = estimate.quantity, self.values, key.field
        if key.item is not None:
            values[name] = dict(values[name])
            values, name = values[name], key.item
        if estimate.reason:
            self.unsettled[key.field] = estimate.reason
        if not estimate.has_value:
            # A curve keeps its column in the table, unless it is undefined because its prerequisite is.
            values[name] = None if quantity.steps is None or quantity.prerequisites else estimate.value
            if quantity.is_time:
                values |= {f"{name}_bounds": None} | ({"status": "unsettled"} if "status" in values else {})
        elif quantity.is_time:
            time, (low, high) = _compute_time_bounds(values[name], values[f"{name}_bounds"], estimate)
            values[name], values[f"{name}_bounds"] = time, (low, high)
            self.errors[key.field] = max(high - time, time - low)
        elif quantity.steps is None:
            values[name], self.errors[key.field] = float(estimate.value), float(estimate.error)
        else:
            values[name] = estimate.value
            errors = np.where(np.isnan(estimate.value), math.nan, estimate.error)
            self.curve_errors[quantity.label] = errors
            self.errors[key.field] = max(float(np.nanmax(errors)), self.errors.get(key.field, 0.0))

    def extrapolate_reciprocal(self, key: Key, estimate: GridEstimate) -> None:
        """Rescale the reciprocal of an extrapolated quantity, and propagate the relative errors to it."""
        reciprocal, product = estimate.quantity.reciprocal, estimate.quantity.product
        if reciprocal and estimate.correction and estimate.has_value and self.values[reciprocal.field]:
            self.values[reciprocal.field] *= estimate.quantity.value / self.values[key.field]
            factors = (key.field, product.field) if product else (key.field,)
            relative_error = sum(self.errors[name] / self.values[name] for name in factors)
            self.errors[reciprocal.field] = relative_error * self.values[reciprocal.field]


def apply_estimates[R: Result](result: R, estimates: Mapping[Key, GridEstimate]) -> R:
    """Return a copy of `result` that holds `estimates`. Its fields repeat those of its first observable."""
    main = _Record(dict(vars(result)), dict(result.errors), dict(result.unsettled), dict(result.curve_errors))
    observables = [
        _Record(dict(entry), curve_errors=main.curve_errors) for entry in main.values.get("observables") or ()
    ]
    updates: list[tuple[_Record, Key, GridEstimate]] = []
    for key, estimate in estimates.items():
        records = [] if key.observable is None else [observables[key.observable]]
        records += [main] if key.observable in (None, 0) else []
        # A quantity that is not a field is monitored only as a prerequisite.
        updates += [(record, key, estimate) for record in records if key.field in record.values]
    for record, key, estimate in updates:
        record.apply(key, estimate)
    for record, key, estimate in updates:
        record.extrapolate_reciprocal(key, estimate)
    for record in (main, *observables):
        record.values |= {"errors": record.errors, "unsettled": record.unsettled}
    if observables:
        main.values["observables"] = tuple(record.values for record in observables)
    main.values["curve_errors"] = main.curve_errors
    return replace(result, **main.values)


def _compute_time_bounds(
    time: int, bounds: tuple[int, int], estimate: GridEstimate
) -> tuple[int, tuple[int, int]]:
    """Return the continuous chain's time and its bounds, from those on the best grid.

    Times can exceed 2**53, so only their offsets are handled as floats.
    """
    offset, error = float(estimate.quantity.value - time) + estimate.correction, float(estimate.error)
    shift = math.ceil(offset) if estimate.correction else 0
    low = max(0, min(bounds[0] + shift, time + math.ceil(offset - error)))
    high = max(bounds[1] + shift, time + math.ceil(offset + error))
    return time + shift, (low, high)
