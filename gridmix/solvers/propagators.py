"""Three methods to reach a late step. Each represents a state as a *point*: its coordinates in a basis."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from gridmix import costs, progress
from gridmix.arrays import Floats, Ints, reciprocal
from gridmix.linalg.constants import MAX_SETUP_BYTES, MIN_ACCURATE_VALUE, ROUNDING
from gridmix.linalg.decays import compute_decaying_norms
from gridmix.linalg.modes import Modes
from gridmix.operators.stepping import (
    find_period_start,
    push_state,
)
from gridmix.operators.transition_operator import TransitionOperator
from gridmix.solvers.stepper import Stepper, stepping_error

Trajectory = Callable[[int], tuple[Floats, float]]  # the point at time t, and a bound on its error in TV

# A smaller error matters only for a start far in a tail, where no number of eigenpairs suffices.
_MIN_TRUNCATION_ERROR = 1e-20


class Basis:
    """A representation of states as points. In this base class, a point is the state itself."""

    is_metric = False  # True if half the Euclidean distance between two points bounds their TV

    def __init__(self, operator: TransitionOperator) -> None:
        self.process = operator

    def state(self, point: Floats) -> Floats:
        return point

    def point_of(self, state: Floats) -> Floats:
        return state

    def distance(self, point: Floats, t: int) -> float:
        return self.process.distance(self.state(point), t)

    def distances_of(self, points: Floats, t: int) -> Floats:
        """Return the distance of each row of `points`, using one matrix product for all their states."""
        return np.array([self.process.distance(state, t) for state in self.state(points)])


class Propagator(Basis, ABC):
    @abstractmethod
    def trajectory(self, stepper: Stepper) -> Trajectory:
        """Return the function from time to (point, error), starting at the state of `stepper`."""

    def jump_cost(self, steps: int) -> float:
        """Return the seconds to propagate one state by `steps`, excluding any plain steps."""
        return 0.0

    def estimate_initial_steps(self) -> int:
        """Return the number of steps at which a search for a crossing starts."""
        return 1

    def round_time(self, start: int, t: int) -> int:
        """Return a time at or just before `t` that is cheap to reach from `start`."""
        return t

    def can_improve(self, steps: int) -> bool:
        """Return True if more eigenpairs would reduce the error after `steps`."""
        return False


class Stepping(Propagator):
    def trajectory(self, stepper: Stepper) -> Trajectory:
        def evaluate(t: int) -> tuple[Floats, float]:
            stepper.advance(t)
            return stepper.state, stepper.error

        return evaluate


class EigenpairPropagator(Propagator):
    """Propagation by a truncated eigenexpansion. A point holds the coefficient of each eigenvector."""

    is_metric = True

    def __init__(self, operator: TransitionOperator, eigenpairs: Modes) -> None:
        super().__init__(operator)
        self.modes = eigenpairs
        with np.errstate(divide="ignore"):
            self._rates = np.minimum(-np.log1p(-eigenpairs.gaps), 800.0)
            self._omitted_rate = min(-np.log1p(-eigenpairs.rest), 800.0)

    def compute_powers(self, steps: int) -> Floats:
        """Return each eigenvalue to the power `steps`."""
        return np.exp(-float(steps) * self._rates) * (self.modes.signs if steps % 2 else 1.0)

    def _bound_errors(self, steps: int, initial_error: float = 0.0) -> tuple[float, float]:
        """Return the TV errors from rounding and from truncation, for z = x/√π of unit norm.

        By Cauchy-Schwarz, TV is at most half the norm of z. A coefficient's error is the sum of its
        eigenvector's error, `initial_error` in z, and `steps` times its gap's error; it decays with the
        coefficient.
        """
        decaying = slice(self.modes.lasting, None)
        coefficient_errors = (
            self.modes.vector_errors[decaying]
            + initial_error
            + float(steps) * self.modes.gap_errors[decaying]
        )
        max_powers = np.exp(
            -float(steps) * np.maximum(self._rates[decaying] - self.modes.gap_errors[decaying], 0.0)
        )
        floor = 4 * ROUNDING * (self.modes.lasting > self.process.period)  # see `_rescale`
        return float(coefficient_errors @ max_powers / 2 + floor), math.exp(
            -float(steps) * self._omitted_rate
        ) / 2

    def can_improve(self, steps: int) -> bool:
        rounding, truncation_error = self._bound_errors(steps)
        return truncation_error > max(rounding, _MIN_TRUNCATION_ERROR)

    def trajectory(self, stepper: Stepper) -> Trajectory:
        root, start, initial_error = self.modes.root, stepper.t, stepper.error
        z = np.divide(stepper.state, root, out=np.zeros_like(root), where=root > 0)
        underflow_mass = float(np.abs(stepper.state[root == 0]).sum())
        coefficients, norm = self.modes.vectors @ z, math.sqrt(z @ z)
        return lambda t: (
            coefficients * self.compute_powers(t - start),
            norm * sum(self._bound_errors(t - start, initial_error)) + underflow_mass,
        )

    def errors_from(self, components: Ints, steps: int) -> Floats:
        """Return the errors of `points_from`, capped at 1. For one component, z has norm 1/√π."""
        root, error = self.modes.root[components], sum(self._bound_errors(steps))
        return np.divide(error, root, out=np.ones_like(root), where=root > error)

    def points_from(self, components: Ints, steps: int) -> Floats:
        """Return the point of each of `components` after `steps`, as rows."""
        points = self.modes.vectors.T[components]
        points *= self.compute_powers(steps)
        points *= reciprocal(self.modes.root[components])[:, None]
        return points

    def point_of(self, state: Floats) -> Floats:
        return np.asarray(self.modes.vectors @ (state * reciprocal(self.modes.root)))

    def state(self, point: Floats) -> Floats:
        state = point @ self.modes.vectors
        state *= self.modes.root
        return state

    def _rescale(self, point: Floats) -> tuple[Floats, float]:
        """Return `point` with its decaying part normalised, and the scale.

        With one class, TV is a norm of that part, so a tiny TV keeps its relative accuracy.
        """
        if (stationary_count := self.modes.lasting) != self.process.period:
            return point, 1.0
        scale = min(1.0, max(math.sqrt(point[stationary_count:] @ point[stationary_count:]), 1e-100))
        return np.concatenate([point[:stationary_count], point[stationary_count:] / scale]), scale

    def distance(self, point: Floats, t: int) -> float:
        point, scale = self._rescale(point)
        return scale * super().distance(point, t)

    def distances_of(self, points: Floats, t: int) -> Floats:
        rescaled, scales = map(np.array, zip(*map(self._rescale, points), strict=True))
        return np.asarray(scales * super().distances_of(rescaled, t))

    def estimate_lead_steps(self, stepper: Stepper) -> float:
        """Return the plain steps after which the truncation error is below their rounding error.

        For a killed operator that is relative to the surviving mass, which the slowest eigenvector holds.
        """
        root, rate = self.modes.root, self._omitted_rate - self._rates.min(initial=self._omitted_rate)
        norm = float(np.linalg.norm(stepper.state * reciprocal(root)))
        if not rate > 0 or not norm < math.inf:
            return math.inf
        rounding = stepping_error(stepper.t + int(min(20 / rate, 1e4)))
        mass = stepper.state.sum() if self.process.is_killed else 1.0
        return math.ceil(min(math.log(max(1.0, norm / 2 / rounding / max(mass, 1e-280))) / rate, 1e18))

    def compute_curve(self, point: Floats, t: int, count: int) -> Floats:
        """Return the distances at `count` consecutive steps, from `point` at time `t`."""
        operator, eigenpairs, distances = self.process, self.modes, np.zeros(count)
        masses = operator.cell_masses
        assert masses is not None
        # With one class the first eigenvector is stationary, so TV is the norm of the other terms.
        has_classes = eigenpairs.lasting > operator.period
        kept = slice(0 if has_classes else eigenpairs.lasting, None)
        rates, group = np.unique(self._rates[kept], return_inverse=True)
        stride = 2 if eigenpairs.signs.min() < 0 else 1  # over two steps no factor is negative
        progress.report(f"evaluating {count:,} steps from the slowest eigenpairs")
        for phase in range(min(stride, count) if len(rates) else 0):
            coefficients = (group == np.arange(len(rates))[:, None]) * (point * self.compute_powers(phase))[
                kept
            ]
            states = coefficients @ eigenpairs.vectors[kept] * eigenpairs.root
            if has_classes:
                states[0] -= operator.stationary(t + phase)
            entries = (
                block.sum(axis=1, keepdims=True) if operator.is_killed else block / 2
                for block in masses.iterate(states)
            )
            distances[phase::stride] = compute_decaying_norms(
                entries, stride * rates, len(distances[phase::stride])
            )
        return distances

    def jump_cost(self, steps: int) -> float:
        return costs.seconds(calls=30, streamed=self.modes.vectors.size)

    def estimate_initial_steps(self) -> int:
        return int(1 / max(self.modes.gap, MIN_ACCURATE_VALUE))


class Squaring(Propagator):
    """Propagation by powers of one period's matrix, with a last state for killed mass. A point is a state.

    Nothing is subtracted and the rows are renormalised, so tiny probabilities keep their relative accuracy.
    """

    def __init__(self, operator: TransitionOperator) -> None:
        super().__init__(operator)
        size, (first, *others) = operator.size, operator.matrices.build()
        matrix = np.zeros((size + 1, size + 1))
        matrix[:-1, :-1], matrix[:-1, -1] = first.matrix.toarray(), first.lost
        for step in others:
            matrix[:, -1] += matrix[:, :-1] @ step.lost
            matrix[:, :-1] = matrix[:, :-1] @ step.matrix
        empty_rows = np.flatnonzero(~matrix.any(axis=1))
        matrix[empty_rows, empty_rows] = 1.0
        self._powers, self._leak = {0: matrix}, max(step.leak for step in (first, *others))

    def __copy__(self) -> Squaring:
        duplicate = object.__new__(Squaring)
        vars(duplicate).update(vars(self), _powers=dict(self._powers))
        return duplicate

    @property
    def levels(self) -> int:
        return max(self._powers)

    def _get_power(self, level: int) -> Floats:
        """Return the matrix of 2**level periods, squaring as needed."""
        for cached_level in range(
            max(cached_level for cached_level in self._powers if cached_level <= level), level
        ):
            progress.report(f"squaring the step: 2^{cached_level + 1}")
            square = self._powers[cached_level] @ self._powers[cached_level]
            square[square < 1e-290] = 0.0
            square /= square.sum(axis=1, keepdims=True)
            self._powers[cached_level + 1] = square
            # Every eighth power is kept, to rebuild the others from.
            if len(self._powers) * square.nbytes > MAX_SETUP_BYTES:
                self._powers.pop(
                    min((old for old in self._powers if old % 8 and old < cached_level), default=-1), None
                )
        return self._powers[level]

    def _apply_periods(self, rows: Floats | None, periods: int) -> Floats:
        """Return `rows` after `periods` periods; None stands for the identity."""
        # Bits beyond a float's precision cannot change the surviving mass, but do affect a periodic chain.
        lowest = max(0, periods.bit_length() - 56) if self.process.is_killed else 0
        for level in reversed(range(lowest, periods.bit_length())):
            if periods >> level & 1:
                rows = self._get_power(level).copy() if rows is None else rows @ self._get_power(level)
        return np.eye(self.process.size + 1) if rows is None else rows

    def round_time(self, start: int, t: int) -> int:
        aligned = find_period_start(self.process, start)
        periods = max(0, t - aligned) // self.process.period
        dropped = max(0, periods.bit_length() - 9)  # each bit costs a product
        return aligned + (periods >> dropped << dropped) * self.process.period if dropped else t

    def jump_cost(self, steps: int) -> float:
        return steps.bit_count() * costs.seconds(calls=3, streamed=self.process.size**2)

    def _bound_error(self, steps: int) -> float:
        """Return the modelled error: a random rounding per state and squaring, and the leak per step."""
        return (
            ROUNDING * (16 + math.sqrt(self.process.size)) * (4 + steps.bit_length())
            + float(steps) * self._leak
        )

    def trajectory(self, stepper: Stepper) -> Trajectory:
        operator, state, start, initial_error = self.process, stepper.state.copy(), stepper.t, stepper.error
        aligned = find_period_start(operator, start)
        row = np.append(push_state(operator, state, start, aligned - start), 0.0)

        def evaluate(t: int) -> tuple[Floats, float]:
            if t <= aligned:
                return push_state(operator, state, start, t - start), initial_error
            periods, remainder = divmod(t - aligned, operator.period)
            result = push_state(operator, self._apply_periods(row, periods)[:-1], aligned, remainder)
            return result, initial_error + self._bound_error(t)

        return evaluate

    def propagate_components(self, components: Ints, t: int) -> tuple[Floats, Floats]:
        """Return the point at time `t` from each of `components` at the origin, and its error."""
        periods, remainder = divmod(t - self.process.origin, self.process.period)
        points = np.ascontiguousarray(self._apply_periods(None, periods)[components, :-1])
        advance = self.process.build_advance()
        for point in points:
            advance(point, self.process.origin, np.empty(remainder))
        return points, np.full(len(points), self._bound_error(t))
