"""Proved upper bounds on the mixing time, for chains with too many starts to search."""

import itertools
import math

import numpy as np

from gridmix import costs
from gridmix.analyses.long_run.gap import gap_of
from gridmix.analyses.mixing.all_starts import StartSet
from gridmix.linalg.eigenvalues import DIGITS
from gridmix.linalg.modes import Modes
from gridmix.operators.grid_operator import GridOperator
from gridmix.solvers.stepper import Stepper


def compute_upper_bound(
    start_set: StartSet, eigenpairs: Modes | None, eps: float, lower_bound: int
) -> int | None:
    """Return the smallest applicable bound on the mixing time from `start_set`, or None if none applies."""
    operator = start_set.operator
    candidates = _compute_spectral_bound(start_set, eigenpairs, eps), _compute_coupling_bound(operator, eps)
    bounds = [bound for bound in candidates if bound is not None]
    return min(bounds) if bounds else _compute_doeblin_bound(operator, eps, lower_bound)


def _compute_spectral_bound(start_set: StartSet, eigenpairs: Modes | None, eps: float) -> int | None:
    """Return the bound from TV ≤ ½·σⁿ/√π(x) after n periods, where σ is a period's second singular value."""
    operator = start_set.operator
    if eigenpairs is not None:
        gap, step_ratio, delay = gap_of(operator, eigenpairs), 1.0, operator.period - 1
    elif (reversibilization := operator.there_and_back()) is not None:
        gap = gap_of(reversibilization, budget=costs.SEARCH)
        step_ratio, delay = 2 * operator.period / reversibilization.period, operator.period
    else:
        return None
    if not gap:
        return None
    min_log_mass = float(operator.log_stationary(operator.origin)[start_set.components].min())
    if min_log_mass == -math.inf:
        return None
    min_gap = gap * (1 - 10 * DIGITS)  # ten times the gap's tolerance, as a safety factor
    steps = (-min_log_mass / 2 - math.log(2 * eps)) / -math.log1p(-min_gap)
    return math.ceil(step_ratio * max(steps, 0.0)) + delay + operator.origin * operator.period


def _compute_coupling_bound(operator: GridOperator, eps: float) -> int | None:
    """Return the monotone coupling's bound, if `operator` is the Gibbs sampler of a ferromagnet.

    One uniform variate per step keeps all starts between the copies from all spins down and all spins up, so
    TV is at most the mean number of sites at which those two differ.
    """
    if not _is_ferromagnet(operator):
        return None
    up_counts = np.bitwise_count(np.arange(operator.size)).astype(np.float64)
    # Steps are linear, so one run propagates the stationary distribution plus the difference of the copies.
    stepper = Stepper(operator, operator.stationary(0))
    stepper.state[[0, -1]] += (-1.0, 1.0)
    stationary_mean = operator.stationary(0) @ up_counts
    while stepper.t * operator.step_cost < costs.SEARCH:
        if stepper.state @ up_counts - stationary_mean + len(operator.grid.axes) * stepper.error <= eps:
            return stepper.t
        stepper.advance(stepper.t + 1 + stepper.t // 64)
    return None


def _is_ferromagnet(operator: GridOperator) -> bool:
    """Return whether each step redraws one spin from its conditional, and the log mass is supermodular."""
    grid = operator.grid
    is_single_site_gibbs = all(
        kernel.properties.draws_from_conditional and len(kernel.axes) == 1
        for kernel in operator.schedule.kernels
    )
    if operator.origin or set(grid.shape) != {2} or operator.target.density.has_holes:
        return False
    if not is_single_site_gibbs:
        return False
    log_masses = operator.log_components
    tolerance = 1e-14 * np.abs(log_masses).max()
    for j, k in itertools.combinations(range(len(grid.axes)), 2):
        cube = log_masses.reshape(-1, 2, grid.stride(j) // (2 * grid.stride(k)), 2, grid.stride(k))
        interactions = cube[:, 1, :, 1] - cube[:, 1, :, 0] - cube[:, 0, :, 1] + cube[:, 0, :, 0]
        if interactions.min() < -tolerance:
            return False
    return True


def _compute_doeblin_bound(operator: GridOperator, eps: float, lower_bound: int) -> int | None:
    """Return Doeblin's bound.

    If every start leads to one state with probability δ in n periods, then TV ≤ (1 − δ)ᵏ after k·n periods.
    """
    if operator.matrices.cost == math.inf or not operator.classes.mixes:
        return None
    stationary = operator.stationary(operator.origin)
    is_start = operator.can_start(operator.log_components) & operator.first_components()
    period_cost = costs.seconds(calls=10, scattered=2 * operator.period * operator.matrices.entry_count)
    max_periods = costs.SEARCH / 3 / period_cost
    if lower_bound > max_periods * operator.period:  # before mixing, δ grows only linearly with n
        max_periods /= 20
    probabilities, periods, delta = np.eye(1, operator.size, int(stationary.argmax()))[0], 0, 0.0
    steps = operator.matrices.build()
    while delta < stationary.max() / 2 and periods <= max_periods:
        for step in reversed(steps):
            probabilities = step.matrix @ probabilities
        periods, delta = periods + 1, min(probabilities[is_start].min(), 0.5)
    if delta < 1e-200:
        return None
    return operator.origin + periods * operator.period * math.ceil(math.log(eps) / math.log1p(-delta))
