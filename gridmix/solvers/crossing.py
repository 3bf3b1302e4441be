"""The first time at which a non-increasing distance is at most a level, with bounds on that time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from gridmix.linalg.constants import MIN_ACCURATE_VALUE, TOLERANCE
from gridmix.solvers.propagators import Propagator
from gridmix.solvers.stepper import Stepper

TIE = 1e-12  # two values with a smaller relative difference are treated as equal

_MAX_RELATIVE_WIDTH = 1e-6  # of bounds for which a single time is reported


@dataclass(frozen=True)
class Crossing:
    """A crossing time that is proved to lie in low…high. `high` is None if there is no upper bound."""

    estimate: int
    low: int
    high: int | None
    real: float | None = None  # where the distance, interpolated between two steps, equals the level

    @classmethod
    def at(cls, t: int) -> Crossing:
        """Return the crossing that is exactly at time `t`."""
        return cls(t, t, t, float(t))

    @property
    def bounds(self) -> tuple[int, int | None]:
        """(low, high), or (0, None) if they are inconsistent."""
        return (self.low, self.high) if self.high is None or self.low <= self.high else (0, None)

    @property
    def interpolated(self) -> float:
        """`real` where it is known, and otherwise the estimate."""
        return float(self.estimate) if self.real is None else self.real

    @property
    def width(self) -> float:
        low, high = self.bounds
        return math.inf if high is None else high - low

    @property
    def time(self) -> int | None:
        """The estimate, if the bounds are narrow enough to give one number; otherwise None."""
        return self.estimate if self.width <= max(1, _MAX_RELATIVE_WIDTH * self.low) else None

    @property
    def status(self) -> str:
        return "bounded" if self.time is None else "mixed"


def stepped(t: int, previous_distance: float, distance: float, level: float, error: float) -> Crossing:
    """Return the crossing at `t`, between two consecutive distances that are each within `error`."""
    if not previous_distance > distance:
        return Crossing.at(t)
    earlier, later = (
        (error - margin) / (previous_distance - distance)
        for margin in (previous_distance - level, level - distance)
    )
    low = max(0, t - max(0, math.ceil(earlier)))
    # The distance falls geometrically, so at `level − error` its fall per step is smaller in proportion.
    slope_ratio = 1 - error / level
    high = t + max(0, math.ceil(later / slope_ratio)) if slope_ratio > 0 else None
    return Crossing(t, low, high, _interpolate_time(t, previous_distance, distance, level))


def _interpolate_time(t: int, before: float, distance: float, level: float) -> float:
    return t - min(1.0, (level - distance) / (before - distance)) if before > distance else float(t)


def find_crossing(
    propagator: Propagator, stepper: Stepper, level: float, until: float
) -> tuple[Crossing, float]:
    """Return the crossing of `level` from the stepper's time on, and the error of the distance there.

    If `propagator` does not reach `level` by `until`, the crossing has no upper bound.
    """
    trajectory, start = propagator.trajectory(stepper), stepper.t

    @cache
    def measure(t: int) -> tuple[float, float]:
        point, error = trajectory(t)
        return (propagator.distance(point, t) if error < 1e100 else math.inf), error

    def is_above(t: int) -> bool:
        return t < start or level < measure(t)[0] - measure(t)[1] < math.inf

    def find_time_above(t: int) -> int:
        """Return a time that is proved to be above the level, halving `t` while that lowers the error."""
        while not is_above(t):
            earlier = (start + t) // 2
            if not measure(earlier)[1] < measure(t)[1]:
                return start - 1
            t = earlier
        return t

    low, high = start - 1, int(min(until, start + propagator.estimate_initial_steps()))
    while measure(high)[0] > level:
        is_inaccurate = measure(high)[1] > max(level, measure(low)[1] if low >= start else math.inf)
        if (
            high >= min(until, 1 / MIN_ACCURATE_VALUE)
            or (is_inaccurate and not is_above(high))
            or measure(high)[0] == math.inf
        ):
            return Crossing(high + 1, find_time_above(high) + 1, None), measure(high)[1]
        low, high = high, int(min(until, start + max(1, 2 * (high - start))))
    t = _find_first_below(lambda t: measure(t)[0], level, low, high, start)
    distance, error = measure(t)
    fractional_time = _interpolate_time(
        t, measure(t - 1)[0] if t > start else stepper.before, distance, level
    )

    def is_below(t: int) -> bool:
        return sum(measure(t)) <= level

    if is_above(t - 1) and is_below(t):
        return Crossing(t, t, t, fractional_time), error
    if error > max(level, TOLERANCE):  # no upper bound can be proved
        return Crossing(t, find_time_above(t) + 1, None), error
    slope_time = max(start, t - 1 - t // 1000)
    slope = max(measure(slope_time)[0] - distance, error) / max(1, t - slope_time)
    stride = max(1, int(1.25 * error / slope))
    earliest = t - 1 if is_above(t - 1) else _search_exponentially(is_above, t - 1, -stride, start - 1)
    if earliest is None:
        earlier_times = (start + ((t - start) >> k) for k in range(1, t.bit_length()))
        earliest = next(filter(is_above, earlier_times), start - 1)
    latest = t if is_below(t) else _search_exponentially(is_below, t, stride, 4 * t)
    return Crossing(t, earliest + 1, latest, fractional_time), error


def _search_exponentially(predicate: Callable[[int], bool], t: int, step: int, limit: int) -> int | None:
    """Return the first of t + step, t + 2·step, t + 4·step, … before `limit` that satisfies `predicate`."""
    while step and (limit - t - step) * step > 0:
        if predicate(t + step):
            return t + step
        step *= 2
    return None


def _find_first_below(
    compute_distance: Callable[[int], float], level: float, low: int, high: int, start: int
) -> int:
    """Return the first t in low + 1 … high at or below `level`, by log secants and bisection."""

    def compute_log_excess(t: int) -> float:
        return math.log(max(compute_distance(t), 1e-300) / level)

    older, newer, stall_count = low, high, 0
    while high - low > max(1, low >> 50):
        t = (low + high) // 2
        if (
            stall_count < 4
            and older >= start
            and 0 < abs(decrease := compute_log_excess(older) - compute_log_excess(newer)) < math.inf
        ):
            guess = newer + math.ceil(compute_log_excess(newer) / decrease * (newer - older))
            t = min(max(guess, low + 1), high - 1) if low - 1 <= guess <= high + 1 else t
        width = high - low
        low, high = (t, high) if compute_distance(t) > level else (low, t)
        older, newer, stall_count = newer, t, stall_count + 1 if 2 * (high - low) > width + 1 else 0
    return high
