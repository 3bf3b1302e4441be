"""Record a distance against time: at every step of a short run, and at thinned times of a long one."""

import bisect
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import numpy as np

from gridmix import costs, progress
from gridmix.arrays import Floats
from gridmix.linalg.constants import CACHE_ENTRIES
from gridmix.operators.transition_operator import TransitionOperator
from gridmix.solvers.choice import Chooser, tolerance_at
from gridmix.solvers.crossing import TIE, Crossing, stepped
from gridmix.solvers.propagators import Propagator, Stepping, Trajectory
from gridmix.solvers.stepper import Stepper, stepping_error

Times = np.typing.NDArray[np.int64 | np.float64]  # int64, or float64 beyond its range
Measure = Callable[[Floats, int], Floats]  # from the states at t, t + 1, … to a row of values for each

EVERY_STEP = 100_000  # the longest run that is recorded at every step

# Evenly spaced times of a thinned curve, for cheap and expensive steps. As many are evenly spaced in log t.
_MAX_POINT_COUNT, _MIN_POINT_COUNT = 250, 40


class SnapshotObserver(Protocol):
    """A receiver of the state at a few `times`, which may depend on the end time of the run."""

    times: Sequence[int]

    def end_at(self, end: int) -> None: ...

    def see(self, t: int, state: Floats) -> None: ...


def select_thinned_times(end: int, point_count: int) -> set[int]:
    """Return times in 0 … end: `point_count` evenly spaced, and as many evenly spaced in log t."""
    even = (end * k // point_count for k in range(point_count + 1))
    return {*even, *(min(end, int(t)) for t in np.geomspace(1.0, float(max(1, end)), point_count))}


class Curve:
    """A row for each time: the distance, followed by the values of `measure`.

    `initial_row` is the row at t = 0, which an operator whose origin is 1 cannot give. After Ctrl-C in
    `follow`, `end` is None and `rows` returns the partial curve.
    """

    def __init__(
        self,
        operator: TransitionOperator,
        state: Floats,
        initial_row: Sequence[float],
        measure: Measure | None = None,
        watcher: SnapshotObserver | None = None,
        *,
        chooser: Chooser | None = None,
        every_step: int = EVERY_STEP,
    ) -> None:
        self.stepper = Stepper(operator, state, self)
        self.chooser = chooser.fork() if chooser else Chooser(operator)
        self.stepper.before = initial_row[0] if operator.origin else math.nan
        self.crossing: Crossing | None = None
        self.end: int | None = None
        self._initial_row, self._max_dense_steps = np.array(initial_row), every_step
        self._measure, self._observer = measure, watcher
        self._point_count = min(
            every_step // 4,
            _MAX_POINT_COUNT if 10 * operator.step_cost < costs.UNNOTICED else _MIN_POINT_COUNT,
        )
        self._history = np.empty((max(1, CACHE_ENTRIES // operator.size), operator.size)) if measure else None
        self._dense, self._dense_count = [self._initial_row[None][: operator.origin]], operator.origin
        self._sparse: dict[int, Floats] = {}
        self._required: set[int] = set()
        self._thinned_times: list[int] = []  # the times of the curve, once it is known to be a thinned one
        self._eigenpair_trajectory: tuple[int, Trajectory] | None = None  # with its first time
        self._last_snapshot_time = -1

    def follow(
        self,
        steps: int | None,
        level: float | None = None,
        get_default_end: Callable[[], int] = int,
        *,
        until: float = math.inf,
        seconds: float = costs.CHEAP,
    ) -> None:
        """Record `steps` steps, or up to `get_default_end()`, and set `crossing` if it occurs by `until`.

        A thinned curve may spend `seconds` on times that are expensive to reach.
        """
        if is_short := steps is not None and steps <= self._max_dense_steps:
            self._finish(int(steps or 0), seconds)
        self.require([] if steps is None else [steps])
        if level is not None and (result := self.cross(level, until)).low <= until:
            self.crossing = result
        end = get_default_end() if steps is None else steps
        if not is_short:
            self.require([t] if self.crossing and (t := self.crossing.time) and t <= end else [])
            self._finish(end, seconds)
        self.end = end

    def cross(self, level: float, until: float = math.inf) -> Crossing:
        """Return the first t with distance ≤ `level`, whether or not it has been recorded."""
        threshold, recorded = level * (1 + TIE), np.concatenate([part[:, 0] for part in self._dense])
        if (reached := recorded <= threshold).any():
            t = int(reached.argmax())
            error = (
                self._eigenpair_trajectory[1](t)[1]
                if self._eigenpair_trajectory and t >= self._eigenpair_trajectory[0]
                else stepping_error(t)
            )
            return stepped(t, recorded[t - 1], recorded[t], threshold, error) if t else Crossing.at(0)
        if len(recorded) > until:
            return Crossing(len(recorded), len(recorded), None)
        return self.chooser.crossing(self.stepper, level, until)

    def require(self, times: Iterable[int]) -> None:
        """Include `times` in the curve, even if it is thinned."""
        self._required.update(times)

    def rows(self) -> tuple[Times, Floats]:
        """Return the times, and an array with the curve of each value."""
        dense = np.concatenate([self._initial_row[None], np.concatenate(self._dense)[1:]])
        last = max([len(dense) - 1, *self._sparse]) if self.end is None else self.end
        if last <= self._max_dense_steps:
            return np.arange(len(dense[: last + 1])), np.ascontiguousarray(dense[: last + 1].T)
        rows = {
            t: dense[t]
            for t in select_thinned_times(last, self._point_count) | self._required
            if t < len(dense)
        }
        times = sorted(rows := rows | {t: row for t, row in self._sparse.items() if t <= last})
        dtype = np.int64 if last < 2**63 else np.float64
        return np.array(times, dtype=dtype), np.array([rows[t] for t in times]).T

    # As the stepper's observer

    def begin_chunk(self, t: int, state: Floats) -> tuple[float, Floats | None]:
        if self._find_next_snapshot_time(t) == t:
            self._send_snapshot(t, state)
        if t <= self._max_dense_steps and not self._thinned_times:
            capacity = math.inf if self._history is None else len(self._history)
            chunk_end = min(self._find_next_snapshot_time(t + 1), self._max_dense_steps + 1, t + capacity)
            return chunk_end, self._history
        self._sparse[t] = self._compute_row(t, state)
        if self._thinned_times:
            return self._thinned_times[bisect.bisect_right(self._thinned_times, t)], None
        spacing = 1 << max(0, t.bit_length() - self._point_count.bit_length())  # the end is not known yet
        required = (later for later in self._required if later > t)
        return min(self._find_next_snapshot_time(t + 1), (t // spacing + 1) * spacing, *required), None

    def record_chunk(self, t: int, distances: Floats) -> None:
        if t <= self._max_dense_steps and not self._thinned_times and t + len(distances) > self._dense_count:
            self._dense.append(self._compute_rows(distances, self._history, t)[self._dense_count - t :])
            self._dense_count = t + len(distances)

    def _compute_rows(self, distances: Floats, states: Floats | None, t: int) -> Floats:
        if self._measure is None or states is None:
            return distances[:, None]
        return np.column_stack([distances, self._measure(states[: len(distances)], t)])

    def _compute_row(self, t: int, state: Floats) -> Floats:
        return np.asarray(
            self._compute_rows(np.array([self.stepper.process.distance(state, t)]), state[None], t)[0]
        )

    def _find_next_snapshot_time(self, t: int) -> float:
        times = self._observer.times if self._observer else ()
        index = bisect.bisect_left(times, max(t, self._last_snapshot_time + 1))
        return times[index] if index < len(times) else math.inf

    def _send_snapshot(self, t: int, state: Floats) -> None:
        if self._observer:
            self._observer.see(t, state)
        self._last_snapshot_time = t

    # Up to a known end

    def _finish(self, end: int, seconds: float) -> None:
        self.require([end])
        if self._observer:
            self._observer.end_at(end)
        if end > self._max_dense_steps:
            self._finish_thinned(end, seconds)
        elif end >= self._dense_count and not self._finish_by_eigenpairs(end):
            self.stepper.advance(end)
            self.begin_chunk(end, self.stepper.state)
            self._dense.append(self._compute_row(end, self.stepper.state)[None])
            self._dense_count = end + 1

    def _finish_by_eigenpairs(self, end: int) -> bool:
        """Evaluate the remaining distances from the eigenpairs; return False if stepping is cheaper.

        The stepper does not pass the first evaluated time, so it can still continue.
        """
        if self._measure or not (result := self.chooser.select_for_dense_curve(self.stepper, end)):
            return False
        (propagator, trajectory), first_time = result, self._dense_count
        distances = propagator.compute_curve(trajectory(first_time)[0], first_time, end + 1 - first_time)
        self._dense.append(distances[:, None])
        self._dense_count, self._eigenpair_trajectory = end + 1, (first_time, trajectory)
        while (t := self._find_next_snapshot_time(self.stepper.t)) <= end:
            self._send_snapshot(int(t), _reconstruct_state(propagator, trajectory(int(t))[0]))
        return True

    def _finish_thinned(self, end: int, seconds: float) -> None:
        """Record the thinned times, omitting optional ones at which no affordable method is accurate."""
        exact_times = {*(self._observer.times if self._observer else ())} | self._required
        times = select_thinned_times(end, self._point_count) | exact_times
        self._thinned_times, stepper = sorted(times), self.stepper
        selected, trajectory = self.chooser.select_for_curve(stepper, end, seconds)
        rounded_times = {t if t in exact_times else selected.round_time(stepper.t, t) for t in times}
        for t in sorted(rounded_times):
            if t < stepper.t:
                continue
            progress.report(f"recording step {t:,}")
            propagator, (point, error) = selected, trajectory(t)
            if error > tolerance_at(t) and not isinstance(selected, Stepping):
                if t not in self._required:
                    continue
                propagator, accurate_trajectory = self.chooser.towards(stepper, t)
                point, _ = accurate_trajectory(t)
            is_snapshot = self._find_next_snapshot_time(t) == t
            state = _reconstruct_state(propagator, point)[None] if is_snapshot or self._measure else None
            self._sparse[t] = self._compute_rows(np.array([propagator.distance(point, t)]), state, t)[0]
            if is_snapshot and state is not None:
                self._send_snapshot(t, state[0])
        self._required |= times


def _reconstruct_state(propagator: Propagator, point: Floats) -> Floats:
    """Return the state at `point`, clipping the negative rounding errors of an eigenexpansion."""
    return np.maximum(propagator.state(point), 0.0)
