"""The spectral gap: from the eigenpairs of a reversible chain, or else from the eigenvalues of a sweep."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import eigvals_banded
lazy from scipy.sparse import triu
lazy from scipy.sparse.csgraph import reverse_cuthill_mckee

from gridmix import costs, progress
from gridmix.analyses.long_run.stuck_cells import find_stuck_cells, has_grid_dependent_gap, select_budget
from gridmix.arrays import Floats
from gridmix.costs import BudgetExceededError
from gridmix.limits import fits
from gridmix.linalg.eigenvalues import DIGITS, General
from gridmix.linalg.lanczos import ROUNDING
from gridmix.linalg.modes import Modes, symmetrised
from gridmix.linalg.operator import in_turn
from gridmix.operators.grid_operator import GridOperator
from gridmix.operators.stepping import build_period_map
from gridmix.solver_selection import SolverCandidate, forcing, get_options, run_within_budget, solve_cheapest


class LeadingSpectrum(NamedTuple):
    """The spectral gap, the gap of each leading eigenpair, and a function from an index to its state."""

    gap: float
    gaps: Floats = np.empty(0)
    get_eigenvector: Callable[[int], Floats] = np.zeros


def gap_of(
    operator: GridOperator, eigenpairs: Modes | None = None, budget: float = costs.LONGEST
) -> float | None:
    """Return the gap, or None if six digits take over `budget` seconds. Known `eigenpairs` are reused."""
    if not operator.classes.mixes:
        return 0.0
    spectrum = None if get_options().is_forced("bisection") else _convert_eigenpairs(operator, eigenpairs)
    spectrum = spectrum or compute_leading_spectrum(operator, 1, budget)
    return spectrum and spectrum.gap


def convert_gap_to_sweeps(operator: GridOperator, gap: float) -> float | None:
    """Return the gap per sweep from the `gap` per step, or None if a period is a single step."""
    if operator.period == 1:
        return None
    return 1.0 if gap >= 1 else -math.expm1(operator.period * math.log1p(-gap))


def compute_leading_spectrum(
    operator: GridOperator, count: int, budget: float = costs.LONGEST
) -> LeadingSpectrum | None:
    """Return the `count` slowest eigenpairs, or None if no solver is accurate within `budget` seconds."""
    budget = min(budget, costs.EXTRA if has_grid_dependent_gap(operator) else select_budget(operator))
    result = run_within_budget(lambda: _run_eigensolvers(operator, count, budget))
    return None if isinstance(result, BudgetExceededError) else result


def _run_eigensolvers(operator: GridOperator, count: int, budget: float) -> LeadingSpectrum | None:
    if (eigensolver := operator.mode_search) is None:
        return _solve_nonsymmetric(operator, count, budget) if operator.classes.mixes else None

    def solve_symmetric(seconds: float) -> LeadingSpectrum | None:
        return _convert_eigenpairs(operator, eigensolver.modes(count, seconds))

    def build_bisection(method: str | None, cost: float) -> SolverCandidate[LeadingSpectrum]:
        return SolverCandidate(method, cost, lambda _: _prepare_bisection(operator))

    can_bisect = operator.period == 1 and operator.classes.mixes
    if can_bisect and get_options().is_forced("bisection"):
        return solve_cheapest(build_bisection(None, operator.matrices.cost), budget=budget)
    if find_stuck_cells(operator) is not None:
        with forcing("elimination"):
            return solve_symmetric(budget)
    symmetric = SolverCandidate[LeadingSpectrum](None, eigensolver.cost(count, budget), solve_symmetric)
    if not can_bisect:
        return solve_cheapest(symmetric, budget=budget)
    # Bisection gives no eigenvectors, so it comes second even where it is cheaper. It is a direct method, so
    # forcing "iteration" excludes it.
    bisection = build_bisection("elimination", 2 * (symmetric.cost + operator.matrices.cost) + costs.EXTRA)
    spectrum = solve_cheapest(symmetric, bisection, budget=budget)
    if spectrum or operator.origin or operator.discretization_error:
        return spectrum
    # An eigenvalue of P near −1 is one of P² near 1, where elimination preserves the digits of its gap.
    if _estimate_product_cost(operator) > costs.CHEAP:
        return None
    return _solve_nonsymmetric(operator, count, min(budget, costs.CHEAP), sweeps=2)


def _convert_eigenpairs(operator: GridOperator, eigenpairs: Modes | None) -> LeadingSpectrum | None:
    """Return the non-stationary `eigenpairs`, or None if the relative error of the gap exceeds `DIGITS`."""
    if eigenpairs is None or not eigenpairs.gap > 0:
        return None
    if (eigenpairs.gap_errors[eigenpairs.lasting :][:1] > DIGITS * eigenpairs.gap).any():
        return None
    # A systematic scan has each eigenpair twice, with eigenvalues ±σ.
    indices = np.arange(eigenpairs.lasting, len(eigenpairs.gaps), operator.period)
    if operator.period == 1:  # an eigenpair is listed only if no omitted one can be much slower
        indices = indices[eigenpairs.gaps[indices] <= max(1.15 * eigenpairs.rest, eigenpairs.gap)]
    return LeadingSpectrum(
        eigenpairs.gap, eigenpairs.gaps[indices], lambda k: eigenpairs.root * eigenpairs.vectors[indices[k]]
    )


def _prepare_bisection(operator: GridOperator) -> SolverCandidate[LeadingSpectrum]:
    """Return a solver that bisects the banded symmetric matrix. Clustered eigenvalues do not slow it."""
    support = np.flatnonzero(operator.log_components > -math.inf)
    matrix = symmetrised(operator.matrices.build()[0].matrix)[support][:, support]
    order, size = reverse_cuthill_mckee(matrix, symmetric_mode=True), len(support)
    upper = triu(matrix[order][:, order], format="coo")
    bandwidth = int((upper.col - upper.row).max(initial=0))

    def bisect_spectrum(_seconds: float) -> LeadingSpectrum | None:
        progress.report("finding the gap by bisection")
        band = np.zeros((bandwidth + 1, size))
        band[upper.col - upper.row, upper.row] = upper.data
        try:
            extremes = [
                eigvals_banded(band, lower=True, select="i", select_range=(k, k))[0] for k in (0, size - 2)
            ]
        except np.linalg.LinAlgError:  # many eigenvalues round to 1, as where a chain is stuck
            return None
        gap = 1 - float(max(map(abs, extremes)))
        return LeadingSpectrum(gap) if DIGITS * gap >= 16 * ROUNDING else None

    is_feasible = size > 1 and fits(16 * size * bandwidth)
    cost = costs.seconds(scattered=6 * size**2 * (bandwidth - 1) + 1000 * size)
    return SolverCandidate("bisection", cost if is_feasible else math.inf, bisect_spectrum)


def _estimate_product_cost(operator: GridOperator) -> float:
    """Return the seconds to multiply the steps' matrices, whose product may fill in completely."""
    return costs.seconds(scattered=operator.size * operator.matrices.entry_count)


def _solve_nonsymmetric(
    operator: GridOperator, count: int, budget: float, sweeps: int = 1
) -> LeadingSpectrum | None:
    """Return the leading spectrum from the matrix of `sweeps` periods, which need not be reversible."""
    steps = sweeps * operator.period
    eigensolver = General(
        operator.stationary(operator.origin),
        build_period_map(operator, sweeps),
        steps * operator.step_cost,
        lambda: in_turn([step.matrix for step in operator.matrices.build()] * sweeps),
        operator.matrices.cost + (_estimate_product_cost(operator) if steps > 1 else 0.0),
        operator.discretization_error,
    )
    if (eigenpairs := eigensolver.slowest(count, budget)) is None:
        return None
    gaps = -np.expm1(eigenpairs.log_moduli / steps)
    return LeadingSpectrum(float(gaps[0]), gaps, lambda k: np.ascontiguousarray(eigenpairs.vector(k)))
