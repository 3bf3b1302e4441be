"""The selection and storage of the distributions that a run's pictures show."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from gridmix.arrays import Floats
from gridmix.operators.grid_operator import GridOperator
from gridmix.results.base import Lazy, Pictures
from gridmix.targets.panels import panels
from gridmix.targets.start import Start

_ROUND_STEPS = [digit * 10**power for power in range(300) for digit in (1, 2, 5)]
_MAX_COPIED_STATE_SIZE = 200_000  # entries; a larger state is binned into pixels at once
_FRAME_COUNT = 48


class Snapshots:
    """Stores the distributions at `times` or, if that is None, at a few round steps up to the run's end.

    Until the end is known, every round step is a candidate.
    """

    def __init__(self, operator: GridOperator, start: Start, times: Iterable[int] | None) -> None:
        self._operator, self._has_requested_times = operator, times is not None
        self.times: Sequence[int] = sorted(times) if times is not None else _ROUND_STEPS
        self._renderers: dict[int, Callable[[], tuple[Floats, ...]]] = {0: start.pictures}
        if operator.bias:  # the start was parsed on the stationary distribution, which has other panels
            self._renderers[0] = lambda: operator.pictures(start.make())

    def see(self, t: int, state: Floats) -> None:
        """Store `state` as the snapshot at step `t`."""
        if len(state) <= _MAX_COPIED_STATE_SIZE:
            self._renderers[t] = partial(self._operator.pictures, state.copy())
        else:
            self._renderers[t] = partial(tuple, self._operator.pictures(state))

    def end_at(self, end: int) -> None:
        """Select the default `times` for a run whose last step is `end`."""
        if not self._has_requested_times:
            earlier = (_round_step_down(end // divisor) for divisor in (50, 10, 3))
            self.times = sorted({*(t for t in earlier if t < end), end})

    def collect(self) -> tuple[tuple[int, ...], Lazy[Pictures]]:
        """Return the steps that were reached, and their pictures followed by the target's."""
        operator, times = self._operator, tuple(t for t in self.times if t in self._renderers)
        renderers = [*(self._renderers[t] for t in times), operator.target_pictures]
        return times, Lazy(lambda: Pictures(panels(operator.target), tuple(render() for render in renderers)))


def _round_step_down(t: int) -> int:
    """Return the largest round step that is at most `t`, or 1 if there is none."""
    return int(_ROUND_STEPS[max(0, bisect.bisect_right(_ROUND_STEPS, t) - 1)])


def frame_times(end: int) -> list[int]:
    """Return an animation's steps up to `end`, spaced quadratically because early steps change the most."""
    fractions = np.linspace(0, 1, _FRAME_COUNT)[:-1] ** 2
    return sorted({max(min(1, end), int(end * fraction)) for fraction in fractions} | {end})
