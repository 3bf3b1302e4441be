"""Autocorrelations, asymptotic variance and effective sample size under the stationary chain."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from gridmix.analyses.cut_cells import observed_on
from gridmix.analyses.long_run.stuck_cells import select_budget
from gridmix.arrays import Floats, reciprocal
from gridmix.errors import InputError
from gridmix.grids.cell_function import Definition
from gridmix.linalg.lanczos import ROUNDING
from gridmix.operators.grid_operator import GridOperator
from gridmix.results.observables import LAGS
from gridmix.solver_selection import forcing, get_options
from gridmix.solvers.sums import Visits, visits

_MIN_RELATIVE_DEVIATION = 1e-12  # a smaller standard deviation, relative to the mean, is rounding error
_MAX_RELATIVE_ERROR = 1e-6  # of an asymptotic variance that is reported
_SUM_ROUNDING = 16 * ROUNDING  # the relative rounding error of a sum over all steps


def compute_efficiency(operator: GridOperator, observe: Definition) -> dict[str, float | Floats | None]:
    """Return the moments, autocorrelations, asymptotic variance and ESS per step of the function `observe`.

    Under a systematic scan the autocovariances are averaged over the sweep's phases. The last two values are
    None if their error exceeds `_MAX_RELATIVE_ERROR`, as it can where some state is very rarely left.
    """
    function, cell_variance = observed_on(operator, observe)
    by_phase = [operator.stationary(operator.origin + phase) for phase in range(operator.period)]
    stationary = sum(by_phase[1:], by_phase[0]) / operator.period
    mean = float(stationary @ operator.average(function))
    centred = operator.average(replace(function, function=lambda cells: function.on(cells) - mean))
    squares = operator.average(replace(function, function=lambda cells: (function.on(cells) - mean) ** 2))
    variance = float(stationary @ squares)
    if cell_variance:
        variance += float(stationary @ operator.average(cell_variance))
    if math.sqrt(variance) <= _MIN_RELATIVE_DEVIATION * abs(mean):
        raise InputError(
            f"the observed function is constant under the target, at {mean:.6g}; observe one that varies"
        )
    if (class_count := len(operator.classes.periods)) > 1:
        raise InputError(
            f"the chain has {class_count} closed classes, so no run estimates a mean; omit observe"
        )
    weighted = _build_weighted_states(operator, centred)
    covariances, advance = np.zeros(LAGS + 1), operator.build_advance()
    for phase, state in enumerate(map(np.copy, weighted)):
        for lag in range(operator.origin, LAGS + 1):
            covariances[lag] += state @ centred / operator.period
            advance(state, lag + phase, np.empty(1))
    lag_zero_term = variance if operator.origin else -covariances[0]
    asymptotic = _compute_asymptotic_variance(operator, weighted, centred, lag_zero_term)
    covariances[0] = variance
    return {
        "observed_stationary": mean,
        "variance": variance,
        "autocorrelation": covariances / variance,
        "asymptotic_variance": asymptotic,
        "ess_per_step": None if asymptotic is None else variance / asymptotic if asymptotic else math.inf,
    }


def _compute_asymptotic_variance(
    operator: GridOperator, weighted: list[Floats], centred: Floats, lag_zero_term: float
) -> float | None:
    """Return twice the sum of the autocovariances from lag `origin` on, plus `lag_zero_term`.

    That term makes lag 0 count once.
    """
    is_recurrent = (operator.log_components > -math.inf) & operator.first_components()
    if operator.classes.subclasses is not None:
        is_recurrent &= operator.classes.subclasses >= 0
    stationary, budget = operator.stationary(operator.origin), select_budget(operator)
    sum_steps = partial(visits, operator, among=is_recurrent, stationary=stationary, budget=budget)
    sums = sum_steps(weighted)
    if sums is None or sums.trapped > _MIN_RELATIVE_DEVIATION * math.sqrt(abs(lag_zero_term)):
        return None
    value = lag_zero_term + 2 * float(sums.total @ centred) / operator.period
    magnitude = 2 * float(np.abs(sums.total) @ np.abs(centred)) / operator.period
    if (sums.error + _SUM_ROUNDING) * magnitude <= _MAX_RELATIVE_ERROR * value:
        return value
    # The covariances cancel, as they do in a nearly periodic chain. A small gap can then amplify the rounding
    # error of the function, so the computation is repeated for a random function of that magnitude.
    if operator.origin or get_options().is_forced("iteration"):
        return None
    normals = np.random.default_rng(0).standard_normal((operator.period, operator.size))
    noise = _build_weighted_states(operator, _SUM_ROUNDING * np.abs(centred) * normals)
    with forcing("elimination"):
        sums, noise_sums = sum_steps(weighted), sum_steps(noise)
    if sums is None or noise_sums is None:
        return None
    value, error = _compute_martingale_variance(operator, sums)
    noise_variance, _ = _compute_martingale_variance(operator, noise_sums)
    error += 2 * math.sqrt(value * noise_variance) + noise_variance
    # Zero is reported if the error is below the rounding error of the variance itself.
    max_error = _MAX_RELATIVE_ERROR * value if value else ROUNDING * abs(lag_zero_term)
    return value if error <= max_error else None


def _build_weighted_states(operator: GridOperator, values: Floats) -> list[Floats]:
    """Return π·(f − E f) at each phase, for f = `values`. Propagating it gives the autocovariances of f."""
    by_phase = (operator.stationary(operator.origin + phase) for phase in range(operator.period))
    rows = np.broadcast_to(values, (operator.period, operator.size))
    return [stationary * (row - stationary @ row) for stationary, row in zip(by_phase, rows, strict=True)]


def _compute_martingale_variance(operator: GridOperator, sums: Visits) -> tuple[float, float]:
    """Return the asymptotic variance as a sum of squares, which has no cancellation, and its rounding error.

    h = `sums`/π solves Poisson's equation for the reversed chain. The asymptotic variance is the mean
    conditional variance of h at one step, given the state at the next.
    """
    value = error = 0.0
    for t, (step, phase_sums) in enumerate(zip(operator.matrices.build(), sums.by_phase, strict=True)):
        stationary, transitions = operator.stationary(t), step.matrix.tocoo()
        solution = phase_sums * reciprocal(stationary)
        conditional_means = (phase_sums @ step.matrix) * reciprocal(stationary @ step.matrix)
        flows = stationary[transitions.row] * transitions.data
        before, after = solution[transitions.row], conditional_means[transitions.col]
        noise = _SUM_ROUNDING * (np.abs(before) + np.abs(after))
        deviations = np.where(np.abs(before - after) > noise, np.abs(before - after), 0.0)
        value += float(flows @ deviations**2) / operator.period
        error += float(flows @ (noise * (2 * deviations + noise))) / operator.period
    return value, error
