"""The mean hitting time, from the expected visits of the chain that is killed on entering the set."""

import math
from dataclasses import replace

import numpy as np

from gridmix.analyses.long_run.stuck_cells import find_stuck_cells
from gridmix.arrays import Floats, Mask
from gridmix.errors import LimitError
from gridmix.grids.cell_function import CellFunction
from gridmix.linalg.solve import VOUCHED
from gridmix.operators.grid_operator import GridOperator
from gridmix.operators.transition_operator import TransitionOperator
from gridmix.solvers.sums import Visits, log_mean_life, visits

_MAX_FALLBACK_ERROR = 5e-4  # the relative error of a mean that still has three correct digits
_MAX_LOG_MEAN = math.log(1e300)


def solve_hitting_mean(
    operator: GridOperator, killed: TransitionOperator, state: Floats, log_state: Floats, fractions: Floats
) -> tuple[float, float]:
    """Return the mean number of steps outside a set from t = origin on, and the probability of missing it.

    `fractions` is the part of each state component that lies in the set, and `killed` is `operator` with that
    part removed. `log_state` is the logarithm of the initial `state`, without its underflow.
    """
    class_labels = operator.classes.labels(operator.size)
    never_enters = operator.classes.never_entering(fractions > 0)
    can_enter = (class_labels >= 0) & ~never_enters & (operator.log_components > -math.inf)
    miss_probability = float(state[never_enters].sum())
    if miss_probability and class_labels[state > 0].min() >= 0:  # no mass is in a transient state
        return math.inf, min(miss_probability, 1.0)
    sums = None if never_enters.any() else _solve_without_stuck_cells(operator, state, fractions, can_enter)
    if sums and sums.error < operator.discretization_error / 2:
        return float(sums.total.sum()), 0.0
    if not sums or sums.error > VOUCHED:
        fallback = sums if sums and sums.error <= _MAX_FALLBACK_ERROR else None
        sources = [np.where(never_enters, 0.0, state)]
        sums = visits(killed, sources, can_enter & operator.first_components()) or fallback
    if sums is None or (sums.trapped > 0 and not never_enters.any()):
        log_mean = log_mean_life(killed, log_state)
        if log_mean is None or not log_mean < _MAX_LOG_MEAN:
            raise LimitError(
                "no solver computes the mean accurately, because the set is too rarely reached or a state "
                "too rarely left; make the barriers lower or use fewer cells"
            )
        return math.exp(log_mean), 0.0
    miss_probability += sums.trapped
    if miss_probability > 0:
        return math.inf, min(miss_probability, 1.0)
    # A Gibbs state holds the mass before it is killed, so only each conditional's part outside counts.
    mean = sums.total @ (1 - fractions) if operator.origin else sums.total.sum()
    return sums.rounded(float(mean)), 0.0


def _solve_without_stuck_cells(
    operator: GridOperator, state: Floats, fractions: Floats, can_enter: Mask
) -> Visits | None:
    """Return the visits of a reversible chain without its stuck cells, or None if `state` has mass in one.

    The expected visits divided by π are harmonic away from the start, so by the maximum principle they are
    largest there. However long the chain stays in the stuck cells, they therefore add at most their
    stationary mass times that largest ratio, which is added to the error.
    """
    is_stuck = find_stuck_cells(operator)
    if is_stuck is None or not operator.is_reversible or state[is_stuck].any() or not state.any():
        return None
    survival = (1 - fractions) * ~is_stuck  # only operators whose components are cells have stuck cells
    killed = operator.killed(CellFunction(operator.grid, lambda cells: survival[cells.flat], "the set"))
    if (sums := visits(killed, [state], can_enter & ~is_stuck)) is None:
        return None
    stationary = operator.stationary(0)
    max_ratio = (sums.total[state > 0] / np.maximum(stationary[state > 0], 1e-300)).max()
    omitted_visits = (stationary @ (is_stuck * (1 - fractions))) * max_ratio
    return replace(sums, error=sums.error + float(omitted_visits / sums.total.sum()))
