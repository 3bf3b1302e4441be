"""An operator that defines only the abstract interface runs through every solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from gridmix import costs
from gridmix.linalg.operator import Operator
from gridmix.operators.stepping import build_reversible_eigensolver
from gridmix.operators.transition_operator import CellMasses, StepMatrices, TransitionOperator
from gridmix.solver_selection import forcing
from gridmix.solvers.choice import Chooser
from gridmix.solvers.curve import Curve
from gridmix.solvers.every_start import EveryStart
from gridmix.solvers.stepper import Stepper
from gridmix.solvers.sums import visits

SIZE = 40
WEIGHTS = np.diag(np.linspace(1, 3, SIZE)) + np.eye(SIZE, k=1) + np.eye(SIZE, k=-1)
MATRIX = WEIGHTS / WEIGHTS.sum(axis=1, keepdims=True)
STATIONARY = WEIGHTS.sum(axis=1) / WEIGHTS.sum()
START = np.eye(SIZE)[0]
DISTRIBUTIONS = np.array([START @ np.linalg.matrix_power(MATRIX, t) for t in range(2001)])
DISTANCES = np.abs(DISTRIBUTIONS - STATIONARY).sum(axis=1) / 2


class DenseOperator(TransitionOperator):
    """The required members alone. Without a stationary distribution, the operator is killed."""

    def __init__(self, matrix, stationary=None):
        self._matrix, self._stationary = matrix, stationary
        self.size, self.is_killed = len(matrix), stationary is None
        self.step_cost = costs.seconds(calls=5, dense=matrix.size)

    def _step(self, state, out, t):
        out[:] = state @ self._matrix
        return state.sum() if self.is_killed else np.abs(state - self._stationary).sum() / 2

    def stationary(self, t):
        return self._stationary

    @property
    def matrices(self):
        step = Operator(csr_array(self._matrix), (1 - self._matrix.sum(axis=1)).round(14))
        return StepMatrices(lambda: [step], step.matrix.nnz, 0.0)


class ReversibleOperator(DenseOperator):
    """Adds the optional capabilities."""

    @property
    def mode_search(self):
        return build_reversible_eigensolver(self, np.log(self._stationary), np.zeros(self.size, dtype=int))

    @property
    def cell_masses(self):
        return CellMasses(lambda states: iter([states]), self.size)


@pytest.fixture(params=[DenseOperator, ReversibleOperator])
def operator(request):
    return request.param(MATRIX, STATIONARY)


@pytest.fixture(params=[None, "steps", "modes", "squaring", "arnoldi", "sketch"])
def _forced_method(request):
    with forcing(request.param):
        yield


@pytest.mark.usefixtures("_forced_method")
def test_state_crossing_and_curve(operator):
    state = Chooser(operator).state_at(Stepper(operator, START.copy()), 2000)
    assert_allclose(state, DISTRIBUTIONS[2000], rtol=0, atol=1e-9)
    crossing = Chooser(operator).crossing(Stepper(operator, START.copy()), 0.25)
    assert crossing.bounds == (np.argmax(DISTANCES <= 0.25),) * 2
    curve = Curve(operator, START.copy(), DISTANCES[:1])
    curve.follow(2000)
    assert_allclose(curve.rows()[1][0], DISTANCES, rtol=0, atol=1e-11)


@pytest.mark.usefixtures("_forced_method")
def test_all_starts_are_within_their_error_bounds(operator):
    def check_bounds(basis, points, errors, _budget):
        if np.isfinite(errors).all():  # plain steps leave each start to the caller
            differences = basis.state(points) - np.linalg.matrix_power(MATRIX, 500)
            assert (np.abs(differences).sum(axis=1) / 2 <= errors + 1e-13).all()
        return len(points)

    query = EveryStart(Chooser(operator), operator, np.arange(SIZE), 500, 1e-9, check_bounds, 60.0)
    assert query.answer() == SIZE


@pytest.mark.parametrize("method", [None, "elimination", "iteration"])
def test_expected_visits(method):
    killed = MATRIX[:-1, :-1]
    with forcing(method):
        result = visits(DenseOperator(killed), [START[:-1]], np.ones(SIZE - 1, dtype=bool))
    assert_allclose(result.total, np.linalg.solve(np.eye(SIZE - 1) - killed.T, START[:-1]), rtol=1e-7)
