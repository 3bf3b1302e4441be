"""A late state from one start, as a linear combination of the first states (Arnoldi's method).

Where the step's eigenvalues lie near the real line, about 6·√t products give the state at t, and far fewer
suffice if only a few eigenpairs are slow. The chain need not be reversible. Since a step never increases an
L1 norm, the residuals add up to a rigorous bound.
"""

import bisect
import math
from functools import partial

import numpy as np

from gridmix import costs, progress
from gridmix.arrays import Floats
from gridmix.limits import fits
from gridmix.linalg.constants import MIN_BASIS_SIZE, ROUNDING, TOLERANCE
from gridmix.operators.stepping import (
    build_period_map,
    find_period_start,
    push_state,
)
from gridmix.operators.transition_operator import TransitionOperator
from gridmix.solver_selection import COST_MARGIN
from gridmix.solvers.propagators import Propagator, Trajectory
from gridmix.solvers.stepper import Stepper

_BASIS_GROWTH = 1.2  # between two error checks
_STEP_RANGE = 1000, 10**7  # below, plain steps are as fast; above, the error bound itself is expensive


def _estimate_basis_size(steps: float) -> int:
    """Return √(2·t·log(1/ε)), the degree of a polynomial that is within ε of xᵗ on [−1, 1]."""
    return math.ceil(math.sqrt(-2 * steps * math.log(TOLERANCE)))


def estimate_krylov_cost(operator: TransitionOperator, steps: float) -> float:
    """Return the estimated seconds to cover `steps`, or infinity where the method does not apply."""
    if not _STEP_RANGE[0] < steps < _STEP_RANGE[1]:
        return math.inf
    length = _estimate_basis_size(steps / operator.period)
    if 2 * length > operator.size or not fits(16 * COST_MARGIN * length * operator.size):
        return math.inf
    return _estimate_basis_cost(operator, length)


def compute_crossing_tolerance(operator: TransitionOperator, step_count: float) -> float:
    """Return the TV error that is negligible in a crossing time of about `step_count`.

    TV falls by about 1/`step_count` per step, and a tenth of the discretisation error of that is negligible.
    """
    return max(TOLERANCE, operator.discretization_error / 10 / step_count)


def build_forced_krylov(
    operator: TransitionOperator, step_count: float, budget: float
) -> KrylovPropagator | None:
    """Return the propagator whether or not it beats plain steps; None if it cannot cover `step_count`."""
    if not step_count < _STEP_RANGE[1]:
        return None
    length = min(
        find_affordable_basis_size(operator, budget),
        COST_MARGIN * _estimate_basis_size(step_count / operator.period),
    )
    if not length or not fits(16 * length * operator.size):
        return None
    return KrylovPropagator(
        operator, step_count, length, TOLERANCE / 2
    )  # half is left for the plain steps' error


def find_affordable_basis_size(operator: TransitionOperator, seconds: float) -> int:
    """Return the size of the largest basis that costs at most `seconds`."""
    return bisect.bisect_right(
        range(1, operator.size + 1), seconds, key=partial(_estimate_basis_cost, operator)
    )


def _estimate_basis_cost(operator: TransitionOperator, length: int) -> float:
    overhead = costs.seconds(calls=30 * length, vector=3 * length**2 * operator.size, dense=30 * length**3)
    return length * operator.period * operator.step_cost + overhead


class KrylovPropagator(Propagator):
    """Propagation by Arnoldi's method, for about `steps` steps. A point is the state itself.

    The basis grows until it meets `tolerance`, up to `max_basis_size`. `total_cost` is its estimated seconds.
    """

    def __init__(
        self,
        operator: TransitionOperator,
        steps: float,
        max_basis_size: float = math.inf,
        tolerance: float = TOLERANCE,
    ) -> None:
        super().__init__(operator)
        self._steps, self._max_basis_size = (
            steps,
            int(min(max_basis_size, COST_MARGIN * _estimate_basis_size(steps / operator.period))),
        )
        self._tolerance = tolerance
        self.total_cost = 0.0

    def estimate_initial_steps(self) -> int:
        return int(self._steps)

    def trajectory(self, stepper: Stepper) -> Trajectory:
        operator, start, initial_error = self.process, stepper.t, stepper.error
        aligned = find_period_start(operator, start)
        state = stepper.state.copy()
        basis = _ArnoldiBasis(
            operator, push_state(operator, state, start, aligned - start), self._max_basis_size
        )

        def evaluate(t: int) -> tuple[Floats, float]:
            if t - start > COST_MARGIN**2 * self._steps:
                return state, math.inf
            if t <= aligned:
                return push_state(operator, state, start, t - start), initial_error
            periods, remainder = divmod(t - aligned, operator.period)
            basis.grow(MIN_BASIS_SIZE)
            result, error = basis.propagate(periods)
            while not error <= self._tolerance and basis.grow(math.ceil(_BASIS_GROWTH * basis.length)):
                result, error = basis.propagate(periods)
            self.total_cost = _estimate_basis_cost(operator, basis.length)
            return push_state(
                operator, result, aligned, remainder
            ) if error < 1 else result, initial_error + error

        return evaluate


class _ArnoldiBasis:
    """Rows V and a Hessenberg matrix H with V·P = H·V, apart from a residual in the last row.

    P is the step of a whole period.
    """

    def __init__(self, operator: TransitionOperator, state: Floats, max_size: int) -> None:
        self._push, self._max_size, self.length = build_period_map(operator), min(max_size, operator.size), 0
        self._rows = np.empty((self._max_size + 1, operator.size))
        self._hessenberg = np.zeros((self._max_size, self._max_size + 1))
        self._l1_factor = 1.0 if operator.is_killed else 0.5  # converts an L1 error to a distance
        self._scale = float(np.linalg.norm(state))
        self._rows[0] = state / self._scale

    def grow(self, length: int) -> bool:
        """Extend the basis to `length` rows; return False if it cannot grow."""
        previous_length, length = self.length, min(length, self._max_size)
        for k in range(previous_length, length):
            progress.report(f"building the Arnoldi basis: {k:,} steps")
            row = self._push(self._rows[k])
            for first in (max(0, k - 1), 0):  # the last two rows have the dominant coefficients
                coefficients = self._rows[first : k + 1] @ row
                row = row - coefficients @ self._rows[first : k + 1]
                self._hessenberg[k, first : k + 1] += coefficients
            self._hessenberg[k, k + 1] = norm = float(np.linalg.norm(row))
            self._rows[k + 1], self.length = row / (norm or 1.0), k + 1
        return self.length > previous_length

    @np.errstate(all="ignore")
    def propagate(self, steps: int) -> tuple[Floats, float]:
        """Return the state after `steps` periods, and its error.

        The bound needs the last coefficient at every step, which comes from two tables of √steps rows.
        """
        length, level_count = self.length, steps.bit_length() // 2
        hessenberg = self._hessenberg[:length, :length]
        columns, power = np.eye(length)[:, -1:], hessenberg
        for _ in range(level_count):
            columns, power = np.hstack([columns, power @ columns]), power @ power
        weights = [self._scale * np.eye(length)[0]]
        for _ in range(steps >> level_count):
            weights.append(weights[-1] @ power)
        last = weights[-1]
        for _ in range(steps % 2**level_count):
            last = last @ hessenberg
        residual = self._hessenberg[length - 1, length] * np.abs(self._rows[length]).sum()
        truncation_error = residual * np.abs(np.array(weights) @ columns).sum()
        rounding = ROUNDING * (steps + length) * math.sqrt(self._rows.shape[1]) * np.abs(weights).sum(1).max()
        error = float(self._l1_factor * truncation_error + rounding)
        return last @ self._rows[:length], error if math.isfinite(error) else math.inf
