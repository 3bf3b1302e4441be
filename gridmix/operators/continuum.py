"""What a grid operator declares about the continuous chain that it discretises."""

from collections.abc import Sequence

import numpy as np

from gridmix.grids.cell_function import CellFunction, Definition
from gridmix.operators.schedule import Schedule
lazy from gridmix.targets.moments import find_infinite_moment

MAX_OBSERVED_VALUE = 1e100  # its square is still far from overflow

_STEP_GRID_ERROR = 1e-3  # the usual error on cells whose width is a fixed fraction of a step size
# Otherwise the error can fall exponentially with the cell count, so only the solvers' own tolerance is safe.
_MIN_GRID_ERROR = 1e-9
_MIN_EXIT_PROBABILITY = 1e-4


class Continuum:
    """The declarations of an operator that is itself the chain of interest. Each has no effect."""

    @property
    def error(self) -> float:
        """The operator's `discretization_error`."""
        return 0.0

    @property
    def axes(self) -> Sequence[int]:
        """The axes along which a cell stands for all of its points, and not for its midpoint."""
        return ()

    @property
    def max_cell_widths(self) -> Sequence[float]:
        """For each axis, the widest cell that resolves a step; empty if the sampler has no step size."""
        return ()

    @property
    def min_exit_probability(self) -> float:
        """A cell with a lower exit probability determines the gap, which then differs between grids."""
        return 0.0

    @property
    def has_point_starts(self) -> bool:
        """Whether a start given by coordinates is a point mass, and not a whole cell."""
        return False

    @property
    def overshoots(self) -> bool:
        """Whether there is no spectral gap, because every kernel overshoots far out in a tail."""
        return False

    @property
    def sticks(self) -> bool:
        """Whether the mean holding time is infinite, and with it every asymptotic variance."""
        return False

    def is_divergent(self, function: CellFunction, definition: Definition) -> bool:
        """Return whether `function` may exceed `MAX_OBSERVED_VALUE` on the grid and has no mean."""
        return False


class _DiscretizedContinuum(Continuum):
    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._target = schedule, schedule.kernels[0].target

    @property
    def error(self) -> float:
        return _STEP_GRID_ERROR if self.max_cell_widths else _MIN_GRID_ERROR

    @property
    def axes(self) -> Sequence[int]:
        return self._target.density.field.continuous_axes

    @property
    def max_cell_widths(self) -> Sequence[float]:
        return self._schedule.request.widest or ()

    @property
    def min_exit_probability(self) -> float:
        return _MIN_EXIT_PROBABILITY

    @property
    def has_point_starts(self) -> bool:
        return bool(self._target.given.unset)

    @property
    def overshoots(self) -> bool:
        return all(kernel.overshoots for kernel in self._schedule.kernels)

    @property
    def sticks(self) -> bool:
        return all(kernel.sticks for kernel in self._schedule.kernels)

    def is_divergent(self, function: CellFunction, definition: Definition) -> bool:
        if function.encloser is None:
            return False
        lows = np.array([[axis.low for axis in function.grid.axes]], float)
        highs = np.array([[axis.high for axis in function.grid.axes]], float)
        with np.errstate(all="ignore"):
            may_overflow = function.encloser.compute_bounds(lows, highs).upper[0] > MAX_OBSERVED_VALUE
        return bool(may_overflow and find_infinite_moment(self._target, definition, 1))


def describe_continuum(schedule: Schedule) -> Continuum:
    """Return the declarations for `schedule`. No other numerical code asks whether a grid is adaptive."""
    return _DiscretizedContinuum(schedule) if schedule.kernels[0].target.is_chosen else Continuum()
