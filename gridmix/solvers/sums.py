"""Sums of a state over all later steps, by a linear solve and never by truncating the series."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridmix import costs
from gridmix.arrays import Floats, Mask
from gridmix.linalg import solve
from gridmix.linalg.constants import TYPICAL_STEP_COUNT
from gridmix.linalg.elimination import Plan
from gridmix.linalg.operator import build_cyclic_matrix
from gridmix.operators.stepping import (
    build_period_map,
    push_state,
)
from gridmix.operators.transition_operator import TransitionOperator
from gridmix.solver_selection import (
    SolverCandidate,
    try_cheapest,
)
from gridmix.solvers.crossing import TIE

_MIN_ALLOWED_STEPS = 1000  # of an iteration, however expensive they are
# Elimination gives more printed digits than iteration, so it is preferred unless it takes this much more work
# (`costs.UNNOTICED` at the default rates). As a count, this does not depend on the speed of the machine.
_ELIMINATION_MARGIN = costs.Work(stored=4e5)
_MAX_LOG_STATES = 3000  # of a dense matrix of logs


@dataclass(frozen=True)
class Visits:
    """The sum over all steps, without the mass that is `trapped`, and a bound on its relative error.

    Elimination also gives the sum `by_phase`, a row for each step of a period.
    """

    total: Floats
    trapped: float
    error: float
    by_phase: Sequence[Floats] = ()

    def rounded(self, value: float) -> float:
        """Round `value`, which has the relative error of this sum, to its correct digits."""
        return value if self.error < 1e-11 else float(f"{value:.{int(-math.log10(2 * self.error))}g}")


def visits(
    operator: TransitionOperator,
    arrivals: Sequence[Floats],
    among: Mask,
    stationary: Floats | None = None,
    budget: float = costs.LONGEST,
) -> Visits | None:
    """Return the sum of a killed operator's states, where `arrivals[k]` is added at time origin + k.

    If `stationary` is given, the operator is not killed and each arrival must sum to zero; the total is then
    correct up to a multiple of `stationary`. `among` marks the states that omitted transitions may
    lead to; from all of them the chain must be killed or mix. Return None if no method can bound the error
    within `budget`.
    """
    arrivals = [*arrivals, *[np.zeros(operator.size)] * (operator.period - len(arrivals))]
    push_cost = solve.estimate_krylov_step_cost(operator.period * operator.step_cost, operator.size)
    max_cost = max(_MIN_ALLOWED_STEPS * push_cost, costs.SEARCH)

    def iterate(seconds: float) -> Visits | None:
        return _solve_by_iteration(operator, arrivals, among, stationary, seconds / push_cost)

    # A smaller exit probability is lost in the rounding of x − xP.
    has_tiny_exit = operator.leaving is not None and operator.leaving[among].min(initial=1.0) < TIE
    cost = (
        math.inf
        if has_tiny_exit
        else min(_ELIMINATION_MARGIN.seconds + TYPICAL_STEP_COUNT * push_cost, budget)
    )
    elimination: SolverCandidate[Visits] = SolverCandidate(
        "elimination",
        2 * operator.matrices.cost,
        lambda _: _plan_elimination(operator, arrivals, among, stationary),
    )
    return try_cheapest(elimination, SolverCandidate("iteration", cost, iterate, max_cost), budget=budget)


def _solve_by_iteration(
    operator: TransitionOperator,
    arrivals: Sequence[Floats],
    reachable_states: Mask,
    stationary: Floats | None,
    max_steps: float,
) -> Visits | None:
    sweep = build_period_map(operator)
    exit_probabilities = None if operator.leaving is None else np.maximum(operator.leaving, TIE)

    def sum_period(state: Floats) -> tuple[Floats, Floats]:
        """Return the state after one period, and its sum over that period."""
        total = np.zeros(operator.size)
        for phase, arriving in enumerate(arrivals):
            total += (state := state + arriving)
            state = push_state(operator, state, operator.origin + phase)
        return state, total

    def push(state: Floats) -> Floats:
        return sweep(state) if stationary is None else sweep(state) - state.sum() * stationary

    result = solve.visits_by_iteration(
        push,
        sum_period(np.zeros(operator.size))[0],
        max_steps,
        reachable_states,
        operator.leak,
        exit_probabilities,
    )
    return result and Visits(sum_period(result[0])[1], 0.0, result[1])


def _plan_elimination(
    operator: TransitionOperator,
    arrivals: Sequence[Floats],
    reachable_states: Mask,
    stationary: Floats | None,
) -> SolverCandidate[Visits] | None:
    steps, initial = operator.matrices.build(), np.concatenate(arrivals)
    matrix = build_cyclic_matrix([step.matrix for step in steps]).copy()
    killing = np.concatenate([step.lost for step in steps])
    if stationary is not None:
        # Ground the heaviest state to make I − P invertible. Zero-sum right-hand sides are unaffected.
        ground = stationary.argmax()
        killing[ground], matrix.data[matrix.indptr[ground] : matrix.indptr[ground + 1]] = 1.0, 0.0
    matrix.eliminate_zeros()
    leak = max(step.leak for step in steps)
    is_leak_target = np.pad(reachable_states & (leak > 0), (0, len(initial) - len(reachable_states)))
    is_reached = solve.find_reachable(matrix, (initial != 0) | is_leak_target)
    is_transient = is_reached & solve.find_reachable(matrix.T.tocsr(), killing > 0)
    if (is_leak_target & ~is_transient).any():
        return None  # the only exit from some state underflows
    trap_probabilities = (matrix @ (is_reached & ~is_transient).astype(float))[is_transient]
    plan = (
        Plan(matrix if is_transient.all() else matrix[is_transient][:, is_transient])
        if is_transient.any()
        else None
    )

    def eliminate(_seconds: float) -> Visits | None:
        total, error = np.zeros(len(initial)), 0.0
        if plan:
            factors = plan.factors(killing[is_transient] + trap_probabilities)
            total[is_transient] = factors.visits(initial[is_transient])
            # Each step leaks into some state, and then takes at most the sum of all states' mean times.
            error = leak * float(factors.visits(is_leak_target[is_transient].astype(np.float64)).sum())
        if not error <= solve.VOUCHED or not np.isfinite(total).all():
            return None
        trapped = np.abs(initial[~is_transient]).sum() + np.abs(total[is_transient]) @ trap_probabilities
        by_phase = total.reshape(len(steps), -1)
        return Visits(by_phase.sum(axis=0), float(trapped), error, list(by_phase))

    return SolverCandidate("elimination", plan.cost if plan else 0.0, eliminate)


def log_mean_life(operator: TransitionOperator, log_initial: Floats) -> float | None:
    """Return the log of the mean time until killing, where probabilities or times overflow a float.

    Return None if the operator is too large, or has no log transition probabilities.
    """
    size = operator.size * operator.period
    if size > _MAX_LOG_STATES or (build_logs := operator.matrices.build_logs) is None:
        return None
    steps = build_logs()
    matrix = np.full((size, size), -math.inf)
    for t, (transitions, _) in enumerate(steps):
        sources, sinks = (
            transitions.sources + t * operator.size,
            transitions.sinks + (t + 1) * operator.size % size,
        )
        np.logaddexp.at(matrix, (sources, sinks), transitions.logs)
    log_initial = np.pad(log_initial, (0, size - len(log_initial)), constant_values=-math.inf)
    with np.errstate(invalid="ignore"):
        return solve.compute_log_total_visits(
            matrix, np.concatenate([killing for _, killing in steps]), log_initial
        )
