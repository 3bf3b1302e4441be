"""Expected visits, initial·(I + P + P² + …), by elimination or by a matrix-free Krylov iteration."""

import math
from collections.abc import Callable
from itertools import count

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import dijkstra
lazy from scipy.sparse.linalg import LinearOperator, bicgstab, lgmres

from gridmix import costs, progress
from gridmix.arrays import Floats, Mask
from gridmix.costs import BudgetExceededError
from gridmix.errors import LimitError
from gridmix.linalg.blas import one_blas_thread
from gridmix.linalg.constants import (
    NEGLIGIBLE_FRACTION,
    RESIDUAL_TOLERANCE,
    ROUNDING,
    TYPICAL_STEP_COUNT,
    WARM_UP_STEPS,
)
from gridmix.linalg.elimination import Plan
from gridmix.linalg.lanczos import Map
from gridmix.solver_selection import (
    SolverCandidate,
    solve_cheapest,
)

VOUCHED = 1e-7  # the maximum relative error of a reported sum


def estimate_krylov_step_cost(step_cost: float, size: int) -> float:
    """Return the seconds of one step of a Krylov solve on `size` states."""
    return step_cost + costs.seconds(calls=20, streamed=12 * size)


def visits_by_iteration(
    push: Map,
    initial: Floats,
    max_steps: float,
    reachable_states: Mask | None = None,
    leak: float = 0.0,
    exit_probabilities: Floats | None = None,
) -> tuple[Floats, float] | None:
    """Return the expected visits and a bound on their relative L1 error; None if that exceeds `VOUCHED`.

    The result is exact for a distribution that differs from `initial` by the residual r. Take b ≥ |r|/max|r|,
    and at least f = `NEGLIGIBLE_FRACTION` on `reachable_states`, which any transition can lead to (a smaller
    f tightens the bound, but costs more). The error is then at most max|r|·Σy, where y = b·(I − P)⁻¹: a
    nearly absorbing state makes y large, however rarely it is entered. An approximate y suffices, since (I −
    P)⁻¹ has no negative entry: if its residual is under b/2, the true y is at most twice as large.
    Transitions that `push` omits, with probability `leak` per step, add leak·Σy/f. Raise
    `BudgetExceededError` after `max_steps`.
    """
    step_counter = count()

    def apply(x: Floats) -> Floats:
        if (step_count := next(step_counter)) > max_steps:
            raise BudgetExceededError
        progress.report(f"solving: {step_count:,} steps")
        return x - push(np.ascontiguousarray(x))

    tolerance = RESIDUAL_TOLERANCE * float(np.abs(initial).sum())
    visits, residual = _solve_by_krylov(
        apply, initial, lambda r: float(np.abs(r).sum()) / tolerance if tolerance else 0.0, exit_probabilities
    )
    if not visits.any():
        return visits, 0.0
    max_residual = float(np.abs(residual).max())
    floor = np.maximum(np.abs(residual) / (max_residual or 1.0), NEGLIGIBLE_FRACTION)
    sources = floor if reachable_states is None else floor * (reachable_states | (residual != 0))
    source_visits, source_residual = _solve_by_krylov(
        apply, sources, lambda r: 2 * float(np.abs(r / floor).max()), exit_probabilities
    )
    error = (
        2 * np.abs(source_visits).sum() * (max_residual / np.abs(visits).sum() + leak / NEGLIGIBLE_FRACTION)
    )
    error += (
        ROUNDING * np.abs(visits).sum() / np.abs(initial).sum()
    )  # that of x − xP, which no residual shows
    return (
        (visits, float(error)) if (np.abs(source_residual) <= floor / 2).all() and error <= VOUCHED else None
    )


def _solve_by_krylov(
    apply: Map,
    right_hand_side: Floats,
    compute_excess: Callable[[Floats], float],
    exit_probabilities: Floats | None,
) -> tuple[Floats, Floats]:
    """Solve apply(x) = right_hand_side, and return x and its residual.

    Stop when `compute_excess` of the residual is at most 1 or stagnates. `exit_probabilities`, the diagonal
    of I − P, is the Jacobi preconditioner for a chain with high rejection rates.
    """
    operator = LinearOperator((len(right_hand_side), len(right_hand_side)), apply, dtype=np.float64)
    jacobi = (
        None
        if exit_probabilities is None
        else LinearOperator(operator.shape, lambda r: r / exit_probabilities, dtype=np.float64)
    )
    solution, residual = np.zeros_like(right_hand_side), right_hand_side
    # BiCGSTAB is quick but can break down; LGMRES never makes the residual worse.
    for solver, max_iterations in ((bicgstab, 2000), (lgmres, 30)):
        while compute_excess(residual) > 1:
            for _ in range(WARM_UP_STEPS):  # BiCGSTAB breaks down from a point mass
                solution, residual = solution + residual, residual - apply(residual)
            if (excess := compute_excess(residual)) <= 1:
                break
            with np.errstate(all="ignore"), one_blas_thread():
                scale, tolerance = np.abs(residual).max(), max(0.1 / excess, RESIDUAL_TOLERANCE)
                correction = solver(
                    operator, residual / scale, rtol=tolerance, maxiter=max_iterations, M=jacobi
                )[0]
                new_solution = solution + scale * correction
                new_residual = right_hand_side - apply(new_solution)
                if not compute_excess(new_residual) < excess / 2:
                    break
            solution, residual = new_solution, new_residual
            if np.abs(residual).sum() <= 1e-15 * np.abs(solution).sum():  # all that is left is rounding
                return solution, residual
    return solution, residual


def solve_visits(matrix: csr_array, killing: Floats, initial: Floats) -> Floats:
    """Return initial·(I − P)⁻¹ for the killing probabilities `killing`. Every state must lead to killing."""
    plan, push_cost = (
        Plan(matrix),
        estimate_krylov_step_cost(costs.seconds(scattered=matrix.nnz), len(initial)),
    )

    def iterate(seconds: float) -> Floats | None:
        result = visits_by_iteration(lambda x: np.asarray(x @ matrix), initial, seconds / push_cost)
        return None if result is None else result[0]

    visits = solve_cheapest(
        SolverCandidate("elimination", plan.cost, lambda _: plan.factors(killing).visits(initial)),
        SolverCandidate("iteration", costs.UNNOTICED + TYPICAL_STEP_COUNT * push_cost, iterate),
    )
    if visits is None:
        raise LimitError(
            f"the solve on {len(initial):,} transient states exceeds its budget; use a smaller chain"
        )
    return visits


def compute_log_total_visits(log_matrix: Floats, log_killing: Floats, log_initial: Floats) -> float:
    """Return the log of the total expected visits, by elimination on a dense matrix of logs.

    Use it where probabilities or times are outside the range of a float. Eliminating state k redirects each
    transition into k to the successors of k, and adds the time spent in k to that transition.
    """
    log_matrix = np.vstack([np.column_stack([log_matrix, log_killing]), np.append(log_initial, -math.inf)])
    log_times = np.append(np.zeros(len(log_initial)), -math.inf)
    for k in range(len(log_initial)):
        sources, sinks = (
            k + 1 + np.flatnonzero(line[k + 1 :] > -math.inf) for line in (log_matrix[:, k], log_matrix[k])
        )
        if len(sources):
            entering = log_matrix[sources, k] - np.logaddexp.reduce(log_matrix[k, sinks], initial=-math.inf)
            block = np.ix_(sources, sinks)
            log_matrix[block] = np.logaddexp(log_matrix[block], entering[:, None] + log_matrix[k, sinks])
            log_times[sources] = np.logaddexp(log_times[sources], entering + log_times[k])
    return float(log_times[-1])


def find_reachable(matrix: csr_array, sources: Mask) -> Mask:
    """Return the states that are reachable from `sources`, including the sources."""
    if sources.all() or not sources.any():
        return sources
    distances = dijkstra(matrix, indices=np.flatnonzero(sources), unweighted=True, min_only=True)
    return np.asarray(np.isfinite(distances))
