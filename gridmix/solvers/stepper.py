"""Plain stepping, in chunks short enough for Ctrl-C and progress."""

import math
from typing import Protocol

import numpy as np

from gridmix import costs, progress
from gridmix.arrays import Floats
from gridmix.linalg.constants import ROUNDING
from gridmix.operators.transition_operator import TransitionOperator

_RENORMALISATION_INTERVAL = 256  # steps; rounding changes the total mass with the same sign in each


def stepping_error(t: int) -> float:
    """Return the modelled TV rounding error after `t` steps: one rounding per step, and four initially."""
    return ROUNDING * (4 + t)


class ChunkObserver(Protocol):
    def begin_chunk(self, t: int, state: Floats) -> tuple[float, Floats | None]:
        """Return the time by which the chunk from `t` must end, and an optional buffer for its states."""

    def record_chunk(self, t: int, distances: Floats) -> None:
        """Receive the chunk's distances at t, t + 1, …"""


class Stepper:
    """A state, its time, and the scratch space with which it is stepped in place."""

    def __init__(
        self, operator: TransitionOperator, state: Floats, observer: ChunkObserver | None = None
    ) -> None:
        self.process, self.state, self.t = operator, state, operator.origin
        self.before = math.nan  # the distance at t − 1
        self.stopping_distance = math.nan  # the distance at t, if that ended `advance`
        self.rate = 0.0  # the decrease per step in the log of the distance, over the last chunk
        self._observer, self._advance, self._last_renormalisation = observer, operator.build_advance(), self.t

    @property
    def error(self) -> float:
        return stepping_error(self.t)

    def estimate_steps_to(self, level: float) -> float:
        """Return the steps to `level` at the current rate, and at least as many as have been taken."""
        if not level > 0:
            return math.inf
        if self.before > 1 - 1e-9:  # before a cutoff, the rate is uninformative
            return 4 * self.t
        return max(self.t, math.log(self.before / level) / max(self.rate, 1e-6 / self.t))

    def advance(self, until: int, stop: float = -math.inf) -> bool:
        """Step to time `until`. Stop earlier, and return True, once the distance is at most `stop`."""
        max_chunk_steps = max(1, int(costs.UNNOTICED / self.process.step_cost))
        while self.t < until:
            end, history = self._observer.begin_chunk(self.t, self.state) if self._observer else (until, None)
            distances = np.empty(int(min(end, until, self.t + max_chunk_steps)) - self.t)
            step_count = self._advance(self.state, self.t, distances, stop, history)
            if step_count:
                if self._observer:
                    self._observer.record_chunk(self.t, distances[:step_count])
                earlier_distance, interval = (
                    (distances[step_count // 2], step_count - 1 - step_count // 2)
                    if step_count > 2
                    else (self.before, step_count)
                )
                self.t, self.before = self.t + step_count, float(distances[step_count - 1])
                self.rate = (
                    math.log(earlier_distance / self.before) / interval
                    if 0 < self.before < earlier_distance
                    else 0.0
                )
            if step_count < len(distances):
                self.stopping_distance = float(distances[step_count])
                return True
            if (
                not self.process.is_killed
                and self.t >= self._last_renormalisation + _RENORMALISATION_INTERVAL
            ):
                self.state /= self.state.sum()
                self._last_renormalisation = self.t
            progress.report(
                f"step {self.t:,}: {'left' if self.process.is_killed else 'TV'} {self.before:.6g}"
            )
        return False
