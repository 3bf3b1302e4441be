"""Two coupled copies of a chain, killed when they meet. A state is a distribution on pairs of cells."""

import math
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csc_array, csr_array

from gridmix import costs, progress
from gridmix.arrays import Floats, Ints, Mask
from gridmix.compiled import threads
from gridmix.compiled.compiler import TINY
from gridmix.linalg.operator import Operator
from gridmix.operators.coupled_move import CoupledTransition
from gridmix.operators.grid_operator import GridOperator
from gridmix.operators.transition_operator import StepMatrices, TransitionOperator, estimate_matrix_cost

COUPLINGS = ("maximal", "monotone", "independent")

_MAX_EXACT_CELL_COUNT = 50  # up to this, a step omits no transition, however improbable
_MIN_DENSE_ENTRY = 1e-100  # smaller entries of a dense step are dropped, since subnormal products are slow


class Pair(TransitionOperator):
    """The operator of two copies of `operator` under `coupling`, which is one of `COUPLINGS`.

    The copies begin independently, with the distributions `first` and `second`. Both apply the same kernel at
    each step, unless the coupling is "independent". Pairs are unordered.

    Attributes
    ----------
    first_state
        The state at time 0.
    can_meet
        Whether the cells of each pair are distinct and lie in one cyclic subclass of one closed class.
    """

    is_killed = True

    def __init__(self, operator: GridOperator, coupling: str, first: Floats, second: Floats) -> None:
        schedule, cell_count = operator.schedule, operator.grid.size
        self._schedule, self._coupling, self._cell_count = schedule, coupling, cell_count
        self.size, self.period = cell_count**2, operator.period
        self.can_meet = _find_subclass_pairs(operator).ravel()
        pairs = np.outer(first, second)
        self.first_state = np.triu(pairs + pairs.T, 1).ravel()
        if coupling == "independent":
            self._cell_matrices = schedule.build_matrices()
            self._transposes = [_convert_for_products(matrix.T) for matrix in self._cell_matrices]
            self.step_cost = costs.seconds(calls=10, dense=3 * cell_count**3)
            self.leak = cell_count * _MIN_DENSE_ENTRY
            row_length = sum((matrix.nnz / cell_count) ** 2 for matrix in self._cell_matrices)
        else:
            is_exact = cell_count <= _MAX_EXACT_CELL_COUNT
            self._transitions = [
                CoupledTransition(kernel, coupling, is_exact=is_exact) for kernel in schedule.kernels
            ]
            self.step_cost = sum(transition.work.seconds for transition in self._transitions) / self.period
            self.leak = 2 * max(transition.leak for transition in self._transitions)
            row_length = sum(transition.max_destination_count**2 for transition in self._transitions)
        self._entry_count = self.size / 2 * row_length

    def _step(self, state: Floats, out: Floats, t: int) -> float:
        pairs, next_pairs = state.reshape(self._cell_count, -1), out.reshape(self._cell_count, -1)
        if self._coupling == "independent":
            transpose = self._transposes[t % self.period]
            next_pairs[:] = transpose @ (transpose @ pairs).T
        else:
            next_pairs[:] = 0.0
            thread_count = len(threads.ranges(self._cell_count, self.step_cost / 10))
            thread_sums = [np.zeros_like(next_pairs) for _ in range(thread_count - 1)]
            for transition, probability in zip(self._transitions, self._schedule.at(t), strict=True):
                if probability:
                    transition.accumulate_step(pairs, probability, [next_pairs, *thread_sums])
            for thread_sum in thread_sums:
                next_pairs += thread_sum
        np.fill_diagonal(next_pairs, 0.0)
        out[np.abs(out) < TINY] = 0.0
        return float(state.sum())

    @property
    def matrices(self) -> StepMatrices:
        cost = estimate_matrix_cost(self._entry_count)
        return StepMatrices(lambda: self._step_matrices, self._entry_count, cost)

    @cached_property
    def _step_matrices(self) -> list[Operator]:
        """The steps' matrices, with rows for the reachable pairs, or for all if an entry can underflow."""
        # An entry is a product of two probabilities.
        can_underflow = any(
            2 * kernel.log_moves().logs.min() < math.log(TINY) for kernel in self._schedule.kernels
        )
        is_listed = self.first_state > 0
        if can_underflow:
            is_listed |= self.can_meet
        steps, frontier = [csr_array((self.size, self.size))] * self.period, np.flatnonzero(is_listed)
        while len(frontier):
            progress.report(f"listing the pairs of states: {is_listed.sum():,}")
            new_rows = [self._build_rows(frontier, t) for t in range(self.period)]
            steps = [step + rows for step, rows in zip(steps, new_rows, strict=True)]
            reached = np.unique(np.concatenate([rows.indices for rows in new_rows]))
            is_distinct = reached % (self._cell_count + 1) > 0
            frontier = reached[~is_listed[reached] & is_distinct]
            is_listed[frontier] = True
        diagonal, leak = np.eye(self._cell_count).ravel(), TINY * can_underflow
        return [Operator((step * (1 - diagonal)).tocsr(), step @ diagonal, leak) for step in steps]

    def _build_rows(self, pairs: Ints, t: int) -> csr_array:
        """Return the matrix of the step from time `t`, with entries only in the rows of `pairs`."""
        first_cells, second_cells = np.divmod(pairs, self._cell_count)
        if self._coupling == "independent":
            first = self._cell_matrices[t][first_cells].tocoo()
            second = self._cell_matrices[t][second_cells][first.row].tocoo()  # a row per entry of `first`
            products = first.data[second.row] * second.data
            parts = [(first.row[second.row], first.col[second.row], second.col, products)]
        else:
            parts = [
                transition.list_transitions(first_cells, second_cells, probability)
                for transition, probability in zip(self._transitions, self._schedule.at(t), strict=True)
                if probability
            ]
        pair_indices, x, y, probabilities = map(np.concatenate, zip(*parts, strict=True))
        destinations = np.minimum(x, y).astype(np.int64) * self._cell_count + np.maximum(x, y)
        return csr_array((probabilities, (pairs[pair_indices], destinations)), shape=(self.size, self.size))


def _find_subclass_pairs(operator: GridOperator) -> Mask:
    """Return the mask of the pairs of distinct cells that lie in one cyclic subclass of one closed class."""
    support = operator.equilibrium.density.log_masses.ravel() > -math.inf
    labels = np.where(support, 0, -1)
    if operator.classes.subclasses is not None:
        components, _ = operator.components(np.arange(len(support)))
        labels = np.where(support, operator.classes.subclasses[components[:, 0]], -1)
    return np.asarray((labels[:, None] == labels) & (labels >= 0) & ~np.eye(len(labels), dtype=bool))


def _convert_for_products(matrix: csc_array) -> csr_array | Floats:
    """Return `matrix` in its fastest format, which at these sizes is dense unless most entries are zero."""
    if matrix.nnz < 0.05 * matrix.shape[0] ** 2:
        return matrix.tocsr()
    return np.where((dense := matrix.toarray()) > _MIN_DENSE_ENTRY, dense, 0.0)
