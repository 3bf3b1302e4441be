"""The transition operator of a schedule of kernels on a grid. Analyses are written against this class."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.ndimage import zoom
lazy from scipy.sparse import csr_array

from gridmix.arrays import Floats, Ints, Mask
from gridmix.compiled.divergences import divergences
from gridmix.costs import Work
from gridmix.grids.cell_function import CellFunction, blocks
from gridmix.grids.grid import Grid
from gridmix.limits import count, require_memory
from gridmix.linalg.classes import Classes
from gridmix.linalg.modes import MOST_CLASSES, ROUGH_STEPS, USUAL_STEPS
from gridmix.linalg.operator import Operator, in_turn
from gridmix.operators.continuum import Continuum, describe_continuum
from gridmix.operators.schedule import Schedule
from gridmix.operators.stepping import build_reversible_eigensolver, push_state
from gridmix.operators.transition_operator import (
    Adjoint,
    CellMasses,
    ModeSearch,
    StepMatrices,
    TransitionOperator,
    estimate_matrix_cost,
)
from gridmix.targets import panels
from gridmix.targets.start import Start
from gridmix.targets.target import Target

# The probability per step of the transitions that stepping may omit: a hundredth of a step's rounding error.
MAX_STEP_LEAK = 1e-18
MIN_INVERTIBLE_LOG_MASS = -600.0  # dividing a mass by a smaller one could overflow
MAX_SPARE_CELL_COUNT = 1e6  # a few arrays of this many cells fit in memory beside any state
MASS_BLOCK_CELL_COUNT = 2**15  # in each block that `cell_masses` yields

_BIAS_SUBCELL_COUNT = 4  # per cell and axis, which divides the error from the kink in TV by 16


class GridOperator(TransitionOperator):
    """The transition operator of a Markov chain on the cells of `grid`.

    A state holds the weights of a mixture of fixed distributions, its *components*. A component is one cell
    or, for the Gibbs sampler, one conditional distribution.

    Attributes
    ----------
    schedule
        The kernels, and their probabilities in each step.
    target
        The distribution that the sampler is meant to reach.
    equilibrium
        The stationary distribution, which is `target` unless the sampler is biased.
    has_one_target
        False if the stationary distribution is not unique, so that `equilibrium` is a convention.
    worst_cells
        If a symmetry proves them: a worst start, and optionally the start farthest from it.
    work
        The operations in one step.
    """

    target: Target
    equilibrium: Target
    has_one_target = True
    worst_cells: tuple[int, ...] = ()
    work: Work
    _entry_count: float  # approximately, of `_step_matrices`

    def __init__(self, schedule: Schedule) -> None:
        self.schedule, self.period = schedule, schedule.period

    @property
    def grid(self) -> Grid:
        return self.schedule.kernels[0].target.grid

    @property
    def settings(self) -> dict[str, Any]:
        return self.target.settings | self.schedule.settings

    @cached_property
    def acceptance(self) -> float | None:
        """The stationary acceptance rate; None if there is no accept step."""
        return self.schedule.acceptance

    @property
    def evaluations_per_step(self) -> float | None:
        """The real sampler's evaluations of the density and its gradient per step; None if unknown."""
        return self.schedule.evaluations

    @cached_property
    def bias(self) -> float:
        """The TV distance from `equilibrium` to `target`."""
        if self.equilibrium is self.target:
            return 0.0
        grid, difference = self.grid, self.equilibrium.law - self.target.law
        has_jumps = self.target.density.has_holes or any(getattr(axis, "breaks", ()) for axis in grid.axes)
        if self.discretization_error and grid.intervals and not has_jumps:
            # Both densities are smooth, so a spline locates their crossings within the cells.
            factors = [_BIAS_SUBCELL_COUNT if k in grid.intervals else 1 for k in range(difference.ndim)]
            interpolated = zoom(difference, factors, order=5, mode="reflect", grid_mode=True)
            difference = interpolated / math.prod(factors)
        return float(np.abs(difference).sum() / 2)

    @property
    def continuum(self) -> Continuum:
        """What the operator declares about the continuous chain that it discretises."""
        return describe_continuum(self.schedule)

    @cached_property
    def discretization_error(self) -> float:  # type: ignore[override]
        return self.continuum.error

    @cached_property
    def step_cost(self) -> float:  # type: ignore[override]
        return self.work.seconds

    # Explicit matrices

    @property
    def matrices(self) -> StepMatrices:
        return StepMatrices(lambda: self._step_matrices, self._entry_count, self._matrix_cost)

    @property
    @abstractmethod
    def _step_matrices(self) -> list[Operator]: ...

    @cached_property
    def _matrix_cost(self) -> float:
        return estimate_matrix_cost(self._entry_count)

    def matrix(self) -> csr_array:
        """Return the transition matrix of one period, on cells in row-major order."""
        cell_count = self.grid.size
        kernel_row_lengths = [kernel.entries / cell_count for kernel in self.schedule.kernels]
        row_length = sum(kernel_row_lengths) if self.period == 1 else math.prod(kernel_row_lengths)
        require_matrix_memory(cell_count * min(row_length, cell_count))
        return in_turn(self.schedule.build_matrices()).copy()

    # Conversions between distributions and states

    @abstractmethod
    def begin(self, start: Start) -> Floats:
        """Return the state at time `origin` of the chain that begins at `start`."""

    @abstractmethod
    def law(self, state: Floats) -> Floats:
        """Return the mass of every cell under `state`, in the grid's shape."""

    @abstractmethod
    def average(self, function: CellFunction) -> Floats:
        """Return the mean of `function` under each component. Its mean under a state is a dot product."""

    def _iterate_masses(self, states: Floats) -> Iterator[Floats]:
        distributions = np.array([self.law(state).ravel() for state in states])
        return (distributions[:, block] for block in blocks(self.grid.size, MASS_BLOCK_CELL_COUNT))

    @property
    def cell_masses(self) -> CellMasses | None:
        is_affordable = self.grid.size <= max(self.size, MAX_SPARE_CELL_COUNT)
        return CellMasses(self._iterate_masses, self.grid.size) if is_affordable else None

    def marginal(self, state: Floats, k: int) -> Floats:
        """Return the marginal distribution of axis `k` under `state`."""
        other_axes = tuple(j for j in range(len(self.grid.axes)) if j != k)
        return np.asarray(self.law(state).sum(axis=other_axes))

    def pictures(self, state: Floats) -> tuple[Floats, ...]:
        """Return the mass of each pixel under `state`, for each of the target's panels."""
        return panels.pictures(self.target, self.law(state))

    def target_pictures(self) -> tuple[Floats, ...]:
        """Return the result of `pictures` for the target."""
        return self.pictures(self.target.law.ravel() if self.bias else self.stationary(self.origin))

    def divergences(self, state: Floats, t: int) -> tuple[float, float]:
        """Return χ² and KL from `state` to the stationary distribution at time `t`."""
        return divergences(self.law(state).ravel(), self.equilibrium.density.log_masses.ravel())

    def chi_squares(self, states: Floats, t: int) -> Floats:
        """Return χ² for each row of `states`, which are consecutive and begin at time `t`."""
        return np.array([self.divergences(state, time)[0] for time, state in enumerate(states, t)])

    # Starts in one cell

    @abstractmethod
    def components(self, cells: Ints) -> tuple[Ints, Floats]:
        """Return the state at time `origin` from each cell: a row of components each, and shared weights."""

    @abstractmethod
    def cells_of(self, components: Ints) -> Ints:
        """Return the cells whose states at time `origin` contain any of `components`."""

    @property
    @abstractmethod
    def log_components(self) -> Floats:
        """The log of the stationary mass on each component's cells."""

    def first_components(self) -> Mask:
        """Return the mask of the components that a state at time `origin` can contain."""
        return np.ones(self.size, dtype=bool)

    def can_start(self, log_masses: Floats) -> Mask:
        """Return whether each cell or component with these stationary `log_masses` is a valid start."""
        return (log_masses > -math.inf) | self.equilibrium.is_stationary_law

    @property
    def adjoint(self) -> Adjoint:
        return Adjoint(self._pull_by_pushing, 0.0) if self._is_self_adjoint else super().adjoint

    @cached_property
    def _is_self_adjoint(self) -> bool:
        """Whether the step is reversible, and dividing by the stationary state cannot overflow."""
        return self.is_reversible and bool(self.log_components.min() > MIN_INVERTIBLE_LOG_MASS)

    def _pull_by_pushing(self, values: Floats, t: int) -> Floats:
        stationary, advance = self.stationary(t), self.build_advance()
        return np.array([push_state(self, stationary * row, t, 1, advance) for row in values]) / stationary

    # Asymptotic behaviour

    def log_stationary(self, t: int) -> Floats:
        """Return the log of the stationary state at time `t`."""
        return self.log_components

    def stationary(self, t: int) -> Floats:
        return np.exp(self.log_stationary(t))

    @property
    @abstractmethod
    def classes(self) -> Classes:
        """The closed classes of the components at time `origin`, under whole periods."""

    @property
    @abstractmethod
    def is_reversible(self) -> bool:
        """Whether every step is the same, and is in detailed balance with `equilibrium`."""

    @cached_property
    def mode_search(self) -> ModeSearch | None:
        if not self.is_reversible or len(self.classes.periods) > MOST_CLASSES:
            return None
        expected_steps = ROUGH_STEPS if self.continuum.max_cell_widths else USUAL_STEPS
        return build_reversible_eigensolver(
            self, self.log_stationary(self.origin), self.classes.labels(self.size), expected_steps
        )

    @property
    def has_gibbs_modes(self) -> bool:
        """Whether this is a Gibbs sampler with an eigensolver, whose worst start is cheap to prove."""
        return bool(self.origin and self.mode_search)

    # Derived operators

    @abstractmethod
    def killed(self, survival: CellFunction) -> TransitionOperator:
        """Return the operator that multiplies the mass of each cell by `survival` after every step."""

    @abstractmethod
    def there_and_back(self) -> GridOperator | None:
        """Return one period followed by its time reversal (Fill, 1991), or None if that is unavailable."""


def require_matrix_memory(entry_count: float) -> None:
    """Raise `LimitError` if a sparse matrix of `entry_count` entries cannot be built in memory."""
    require_memory(60 * entry_count, f"a matrix of up to {count(entry_count)} entries", "use fewer cells")
