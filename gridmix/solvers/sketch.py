"""The distribution at step t from every start, for any chain, by a randomised range finder.

Near the mixing time those distributions, less the stationary one, lie close to a low-dimensional subspace.
Random mixtures of starts, pushed forward, span it. One backward run per basis vector then gives every start's
coordinate. Further backward runs, of random functions orthogonal to the subspace, give each start a normal
sample whose variance is its squared residual norm. That bounds the residuals of all starts at once.
"""

import math

import numpy as np

from gridmix import costs, progress
from gridmix.arrays import Floats, Ints
from gridmix.limits import fits
from gridmix.operators.stepping import push_state
from gridmix.operators.transition_operator import TransitionOperator
from gridmix.solver_selection import get_options
from gridmix.solvers.propagators import Basis
from gridmix.solvers.stepper import stepping_error

INITIAL_RANK = 16

_FAILURE_PROBABILITY = 1e-16  # of one start's bound, for any chain


def _count_probes(rank: int) -> int:
    """Return how many random functions measure the error. The bound is 7 times it with 24, and 3 with 64."""
    return min(16 + rank // 4 * 2, 64)


def _bound_chi_square_below(degrees_of_freedom: int) -> float:
    """Return a lower bound on a χ² variable. With 2k degrees of freedom, P(χ² < 2x) ≤ xᵏ/k!."""
    return float(
        2 * (_FAILURE_PROBABILITY * math.factorial(degrees_of_freedom // 2)) ** (2 / degrees_of_freedom)
    )


def estimate_sketch_cost(operator: TransitionOperator, start_count: int, t: int, rank: int) -> float:
    """Return the estimated seconds; infinite if there are too few starts, or too little memory."""
    run_count = 2 * rank + _count_probes(rank)
    is_useful = rank < start_count if get_options().is_forced("sketch") else 2 * run_count <= start_count
    if not is_useful or not fits(32 * run_count * operator.size):
        return math.inf
    step_cost = operator.step_cost + costs.seconds(calls=3, streamed=2 * operator.size)
    return (
        operator.adjoint.setup_cost
        + run_count * t * step_cost
        + costs.seconds(vector=4 * rank * run_count * operator.size)
    )


class Sketch(Basis):
    """A low-rank basis. `points` are those of `components` at time `t`, and `errors` their TV residuals.

    A distribution is divided by the square root of weights that sum to 1, so that its Euclidean norm bounds
    its L1 norm. The weights are half stationary and half uniform, which limits the influence of far tails.
    """

    is_metric = True

    def __init__(self, operator: TransitionOperator, components: Ints, t: int, rank: int) -> None:
        super().__init__(operator)
        self._stationary, random = operator.stationary(t), np.random.default_rng(rank)
        self._root = np.sqrt((self._stationary + 1 / operator.size) / 2)
        mixtures, steps = np.zeros((rank, operator.size)), t - operator.origin
        for k, mixture in enumerate(mixtures):
            progress.report(f"sketching the distributions from all starts: {k} of {rank}")
            weights = random.standard_normal(len(components))
            mixture[components] = weights - weights.mean()
            mixture[:] = push_state(operator, mixture, operator.origin, steps)
        self._directions = np.ascontiguousarray(np.linalg.qr((mixtures / self._root).T)[0].T)
        probes = random.standard_normal((_count_probes(rank), operator.size))
        probes -= probes @ self._directions.T @ self._directions
        functions = np.vstack([self._directions, probes]) / self._root
        functions -= (functions @ self._stationary)[:, None]
        rounding = stepping_error(steps) * float(np.linalg.norm(np.abs(functions).max(axis=1)))
        for time in reversed(range(operator.origin, t)):
            progress.report(f"bounding all starts: {time:,} steps to go")
            functions = operator.adjoint.apply(functions, time)
        self.points = np.ascontiguousarray(functions[:rank, components].T)
        residual_norms = np.linalg.norm(functions[rank:, components], axis=0)
        self.errors = (residual_norms + rounding) / math.sqrt(_bound_chi_square_below(len(probes))) / 2

    def state(self, point: Floats) -> Floats:
        state = point @ self._directions
        state *= self._root
        state += self._stationary
        return np.asarray(state)

    def point_of(self, state: Floats) -> Floats:
        return np.asarray(self._directions @ ((state - self._stationary) / self._root))
