"""Stationary distributions: from detailed balance, by state elimination, or by iteration."""

import math
import sys
from collections.abc import Callable

import numpy as np
lazy from scipy.sparse import coo_array, csr_array
lazy from scipy.sparse.csgraph import breadth_first_order, connected_components

from gridmix import costs, progress
from gridmix.arrays import Floats, Mask
from gridmix.costs import BudgetExceededError
from gridmix.errors import LimitError
from gridmix.grids import logs
from gridmix.linalg.classes import Classes
from gridmix.linalg.constants import (
    ASYMPTOTIC_DISTANCE,
    ITERATION_TOLERANCE,
    MIN_ACCURATE_VALUE,
    NOISE_LEVEL,
    WARM_UP_STEPS,
)
from gridmix.linalg.elimination import Plan
from gridmix.linalg.lanczos import Map
from gridmix.linalg.solve import estimate_krylov_step_cost, visits_by_iteration
from gridmix.solver_selection import (
    SolverCandidate,
    solve_cheapest,
)


def log_stationary(matrix: csr_array, classes: Classes) -> Floats:
    """Return the log stationary distribution of each closed class, and −inf on transient states."""
    labels = classes.labels(matrix.shape[0])
    log_distribution, order = np.where(labels >= 0, 0.0, -np.inf), np.argsort(labels, kind="stable")
    offsets = np.searchsorted(labels[order], np.arange(len(classes.periods) + 1))
    for label in np.flatnonzero(np.diff(offsets) > 1):
        states = order[offsets[label] : offsets[label + 1]]
        submatrix = matrix if len(states) == len(log_distribution) else matrix[states][:, states]
        log_distribution[states] = _solve_irreducible(submatrix)
    return log_distribution


def _solve_irreducible(matrix: csr_array) -> Floats:
    return log_stationary_of_step(
        matrix.T.dot, costs.seconds(scattered=matrix.nnz), matrix.shape[0], lambda: matrix, 0.0
    )


def log_stationary_of_step(
    push: Map,
    step_cost: float,
    size: int,
    build_matrix: Callable[[], csr_array],
    matrix_cost: float,
    *,
    tolerance: float = 0.0,
) -> Floats:
    """Return the log stationary distribution of the irreducible chain whose step is `push`.

    `build_matrix` is called only if elimination is the cheapest method. `tolerance` is the L1 error that the
    caller accepts. At 0, the far tails keep their relative accuracy.
    """

    def plan_elimination(_seconds: float) -> Floats | SolverCandidate[Floats] | None:
        plan = Plan(transitions := build_matrix())
        if plan.cost > costs.UNNOTICED and is_reversible(
            transitions, result := _solve_detailed_balance(transitions)
        ):
            return result
        return SolverCandidate(
            "elimination", plan.cost, lambda _: _keep_if_finite(plan.factors(np.zeros(size)).log_stationary())
        )

    push_cost, prefers_krylov = estimate_krylov_step_cost(step_cost, size), tolerance >= ITERATION_TOLERANCE
    result = solve_cheapest(
        SolverCandidate("elimination", matrix_cost + Plan.SETUP_PRODUCTS * step_cost, plan_elimination),
        SolverCandidate(
            "iteration",
            costs.UNNOTICED + (64 if prefers_krylov else 2) * WARM_UP_STEPS * push_cost,
            lambda seconds: _run_power_method(push, size, seconds, push_cost),
        ),
        # Its error is absolute, so otherwise it is the last resort.
        SolverCandidate(
            "iteration",
            costs.UNNOTICED + WARM_UP_STEPS * push_cost if prefers_krylov else costs.RETRY / 2,
            lambda seconds: _solve_by_krylov(push, size, seconds / push_cost),
        ),
    )
    if result is None:
        raise LimitError(
            f"no solver finds the stationary distribution of {size:,} states within its budget: they are "
            "too many, or too weakly connected; use a smaller chain"
        )
    logs.normalise(result)
    return result


def _keep_if_finite(values: Floats) -> Floats | None:
    return values if np.isfinite(values).all() else None


def is_reversible(matrix: csr_array, log_distribution: Floats, *, is_declared: bool = False) -> bool:
    """Return True if detailed balance holds to rounding, for every transition out of the support.

    A probability below `MIN_ACCURATE_VALUE` may have lost digits, and is skipped. But where only such
    transitions connect two components they determine the components' masses, so there they are checked too,
    unless reversibility `is_declared`.
    """

    def has_detailed_balance(transitions: coo_array, kept: Mask, min_probability: float) -> bool:
        kept = kept & (transitions.data > min_probability) & (log_distribution[transitions.row] > -math.inf)
        rows, columns, forward = transitions.row[kept], transitions.col[kept], transitions.data[kept]
        if not len(rows):
            return True
        expected_log_reverse = (
            np.log(forward) + log_distribution[rows] - log_distribution[columns]
        )  # log P(y, x), if balanced
        log_reverse = logs.log(matrix[columns, rows])
        with np.errstate(invalid="ignore"):
            is_balanced = np.abs(expected_log_reverse - log_reverse) <= 2e-12 + 1e-14 * np.abs(
                log_distribution[rows]
            )
        return bool(
            (is_balanced | (np.maximum(expected_log_reverse, log_reverse) < math.log(min_probability))).all()
        )

    # The first rows alone refute most chains, at a fraction of the cost.
    for transitions in (matrix[:8].tocoo(), matrix.tocoo(copy=False)):
        if not has_detailed_balance(transitions, transitions.data > 0, MIN_ACCURATE_VALUE):
            return False
    if is_declared or transitions.data.min(initial=1.0) > MIN_ACCURATE_VALUE:
        return True
    components = connected_components(matrix > MIN_ACCURATE_VALUE, directed=False)[1]
    return has_detailed_balance(
        transitions, components[transitions.row] != components[transitions.col], sys.float_info.min
    )


def _solve_detailed_balance(matrix: csr_array) -> Floats:
    """Return the log weights that detailed balance implies along a spanning tree of the transitions."""
    parent = breadth_first_order(matrix > MIN_ACCURATE_VALUE, 0)[1]
    states = np.flatnonzero(parent >= 0)
    if len(states) < len(parent) - 1 or not (reverse := matrix[states, parent[states]]).all():
        return np.zeros(len(parent))
    log_weights = np.zeros(len(parent))
    log_weights[states] = np.log(matrix[parent[states], states]) - np.log(reverse)
    parent = np.maximum(parent, 0)
    while parent.any():  # each round doubles the length of the path that has been added up
        log_weights, parent = log_weights + log_weights[parent], parent[parent]
    return log_weights


def _run_power_method(push: Map, size: int, seconds: float, push_cost: float) -> Floats:
    """Iterate a slightly lazy chain from two distributions, until they agree in every entry.

    Raise `BudgetExceededError` as soon as the convergence rate shows that it would exceed `seconds`.
    """
    distance = math.inf
    iterates = [np.ones(size), np.random.default_rng(0).exponential(size=size)]
    for step_count in range(0, int(seconds / push_cost / 2), WARM_UP_STEPS):
        progress.report(f"finding the stationary distribution: {step_count:,} steps")
        for k in range(WARM_UP_STEPS):  # one lazy step in a round is enough to break a period
            iterates = [push(iterate) + (iterate if k == 0 else 0.0) for iterate in iterates]
        first, second = iterates = [iterate / iterate.sum() for iterate in iterates]
        if (np.abs(first - second) <= NOISE_LEVEL * first + MIN_ACCURATE_VALUE).all():
            return logs.log(first)
        previous_distance, distance = distance, float(np.abs(first - second).sum())
        if (
            step_count > WARM_UP_STEPS
            and ITERATION_TOLERANCE < distance < previous_distance < ASYMPTOTIC_DISTANCE
        ):
            required_cost = (
                2
                * push_cost
                * (
                    step_count
                    + WARM_UP_STEPS
                    * math.log(NOISE_LEVEL / distance)
                    / math.log(distance / previous_distance)
                )
            )
            if required_cost > seconds:
                raise BudgetExceededError(required_cost)
    raise BudgetExceededError


def _solve_by_krylov(push: Map, size: int, max_steps: float) -> Floats | None:
    """Solve π·(I − P + 1·u) = u for the uniform distribution u, and return log π."""
    uniform = np.full(size, 1 / size)
    result = visits_by_iteration(lambda x: push(x) - x.sum() * uniform, uniform, max_steps)
    if result is None or result[1] > ITERATION_TOLERANCE:
        return None
    distribution = np.maximum(result[0], 0.0)
    for _ in range(2 * WARM_UP_STEPS):  # plain steps damp the solver's noise in the tails
        distribution = push(distribution)
    return logs.log(distribution)
