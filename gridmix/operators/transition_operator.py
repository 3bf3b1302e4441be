"""The interface between a Markov chain and the solvers. `operators.stepping` has functions built on it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gridmix import costs
from gridmix.arrays import Floats, aligned
from gridmix.limits import fits
from gridmix.linalg.modes import Modes
from gridmix.linalg.operator import LogMoves, Operator

_MAX_MATRIX_ENTRIES = 10**8  # of a matrix that gridmix builds unasked


class Advance(Protocol):
    def __call__(
        self, state: Floats, t: int, distances: Floats, stop: float = ..., history: Floats | None = ...
    ) -> int:
        """Step `state` in place from time `t`, at most `len(distances)` times, and return the step count.

        The distance before each step is written to `distances`, and the state to a row of `history`. If a
        distance is at most `stop`, it is written and that step is not taken.
        """


class StepMatrices(NamedTuple):
    """The explicit matrices of the steps from t = origin, origin + 1, … for one period.

    `build` returns them. Its first call takes `cost` seconds, which is infinite if they do not fit in memory,
    and they hold about `entry_count` entries. `build_logs` returns, for the same steps, the log probabilities
    of all transitions however small, and of being killed in each state.
    """

    build: Callable[[], Sequence[Operator]]
    entry_count: float
    cost: float
    build_logs: Callable[[], list[tuple[LogMoves, Floats]]] | None = None


class Adjoint(NamedTuple):
    """`apply(values, t)` returns P·f for the step P from time `t` and each row f of `values`.

    Its first call takes `setup_cost` seconds more than the others.
    """

    apply: Callable[[Floats, int], Floats]
    setup_cost: float


class CellMasses(NamedTuple):
    """`iterate(states)` yields the masses on `cell_count` cells: a row per state, in blocks of columns."""

    iterate: Callable[[Floats], Iterator[Floats]]
    cell_count: float


class ModeSearch(Protocol):
    """An eigensolver for the slowest eigenpairs; `linalg.modes.Reversible` is the general one."""

    def cost(self, count: int, budget: float) -> float: ...

    def modes(self, count: int, budget: float = costs.LONGEST, *, or_fewer: bool = False) -> Modes | None: ...


class TransitionOperator(ABC):
    """A linear step on *states*, which are flat vectors. It is immutable, so threads can share it.

    A state's *distance* is its TV to the stationary distribution or, if the operator is killed, its remaining
    mass. No step increases it.

    A subclass sets `size` and `step_cost`, and defines `matrices`, `stationary` unless it is killed, and
    either `_step` or `build_advance`. The other members have defaults.

    Attributes
    ----------
    size
        The length of a state.
    step_cost
        The estimated seconds of one step.
    period
        The step from time t depends on `t % period`.
    origin
        The first time at which a distribution can be written as a state.
    is_killed
        Whether steps remove mass.
    leak
        A bound on the probability per step of the transitions that stepping omits.
    discretization_error
        The least relative error that the operator has as a model of another chain, or 0 if it is itself the
        chain of interest. Solvers loosen their tolerances in proportion.
    leaving
        Each state's probability of being left or killed in one step, if known.
    """

    size: int
    step_cost: float
    period: int = 1
    origin: int = 0
    is_killed: bool = False
    leak: float = 0.0
    discretization_error: float = 0.0
    leaving: Floats | None = None

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self):
            raise AttributeError(f"a chain is frozen, so its {name} cannot be changed; build another chain")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "mode_search"}

    def build_advance(self) -> Advance:
        """Return a stepping function with a workspace of its own, for use by one thread."""
        workspace = aligned(self.size)

        def advance(
            state: Floats, t: int, distances: Floats, stop: float = -math.inf, history: Floats | None = None
        ) -> int:
            current, following, step_count = state, workspace, 0
            while step_count < len(distances):
                if history is not None:
                    history[step_count] = current
                distances[step_count] = distance = self._step(current, following, t + step_count)
                if distance <= stop:
                    break
                current, following, step_count = following, current, step_count + 1
            if current is not state:
                state[:] = current
            return step_count

        return advance

    def _step(self, state: Floats, out: Floats, t: int) -> float:
        """Write the state at `t + 1` to `out`, and return the distance of `state`."""
        raise NotImplementedError

    def distance(self, state: Floats, t: int) -> float:
        """Return the distance of `state` at time `t`."""
        distances = np.empty(1)
        self.build_advance()(state, t, distances, math.inf)
        return float(distances[0])

    def stationary(self, t: int) -> Floats:
        """Return the state of the stationary distribution at time `t`."""
        raise NotImplementedError

    @property
    @abstractmethod
    def matrices(self) -> StepMatrices:
        """The explicit matrices, for squaring and elimination."""

    @property
    def adjoint(self) -> Adjoint:
        """The backward step, for bounds on all starts at once."""
        matrices = self.matrices

        def apply(values: Floats, t: int) -> Floats:
            return np.asarray(matrices.build()[(t - self.origin) % self.period].matrix @ values.T).T

        return Adjoint(apply, matrices.cost)

    @property
    def mode_search(self) -> ModeSearch | None:
        """The eigensolver, if the operator has an orthogonal basis of eigenvectors."""
        return None

    @property
    def cell_masses(self) -> CellMasses | None:
        """The map from states to masses on cells, if affordable, to read every distance off eigenpairs."""
        return None


def estimate_matrix_cost(entry_count: float) -> float:
    """Return the seconds to build a sparse matrix, or infinity if it does not fit in memory."""
    if entry_count >= _MAX_MATRIX_ENTRIES or not fits(100 * entry_count):
        return math.inf
    return costs.seconds(calls=1000, stored=2 * entry_count)
