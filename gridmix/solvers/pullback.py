"""The distribution at step t from every start, far tails included, by a backward recursion on eigenpairs.

From a start x, the eigenpairs give the distribution after n steps to within σⁿ/(2√π(x)), which is vacuous
where π(x) is tiny. But the distribution from x is the mean, over the next state y, of the distribution from y
one step earlier. So the coefficients c and the error bound R of every start obey c ← Pc and, by convexity, R
← PR. Begin with c = 0 and R = 1, and at each step give a state its direct coefficients and bound wherever
that bound is smaller.
"""

import numpy as np

from gridmix import progress
from gridmix.arrays import Floats, Ints
from gridmix.linalg.constants import (
    ASYMPTOTIC_DISTANCE,
    NEGLIGIBLE_FRACTION,
    TYPICAL_STEP_COUNT,
    WARM_UP_STEPS,
)
from gridmix.operators.transition_operator import TransitionOperator
from gridmix.solvers.propagators import EigenpairPropagator
from gridmix.solvers.stepper import stepping_error


def pull_back(
    operator: TransitionOperator,
    propagator: EigenpairPropagator,
    components: Ints,
    t: int,
    tolerance: float,
    max_steps: float,
) -> tuple[Floats, Floats]:
    """Return the points of `components` at time `t` and their errors, using at most `max_steps` steps.

    The chain must be ergodic.
    """
    # R does not depend on c, so R alone shows how many steps are worth taking.
    total_steps, previous_error = t - operator.origin, 1.0
    steps = total_steps if total_steps <= TYPICAL_STEP_COUNT else WARM_UP_STEPS
    while steps < total_steps and 2 * steps <= max_steps:
        error = _run_recursion(operator, propagator, np.arange(0), np.arange(0), t, steps)[
            -1, components
        ].max()
        if error <= tolerance or previous_error / 2 < error < ASYMPTOTIC_DISTANCE:
            break
        steps, previous_error = min(2 * steps, total_steps), error
    stationary_count, powers = (
        propagator.modes.lasting,
        np.abs(propagator.compute_powers(total_steps - steps)),
    )
    is_kept = powers[stationary_count:] > NEGLIGIBLE_FRACTION * tolerance  # the others count as error
    kept, decayed = stationary_count + np.flatnonzero(is_kept), stationary_count + np.flatnonzero(~is_kept)
    rows = _run_recursion(operator, propagator, kept, decayed, t, steps)[:, components]
    points = np.zeros((len(components), len(powers)))
    points[:, :stationary_count], points[:, kept] = (
        propagator.point_of(operator.stationary(t))[:stationary_count],
        rows[:-1].T,
    )
    return points, rows[-1] + stepping_error(steps) * np.abs(rows[:-1]).sum(axis=0)


def _run_recursion(
    operator: TransitionOperator,
    propagator: EigenpairPropagator,
    kept: Ints,
    decayed: Ints,
    t: int,
    steps: int,
) -> Floats:
    """Return a row of coefficients for each `kept` eigenpair, and then R, which includes the `decayed`."""
    rows: Floats = np.zeros((len(kept) + 1, operator.size))
    all_states = np.arange(operator.size)
    rows[-1] = 1.0
    for time in reversed(range(operator.origin, operator.origin + steps + 1)):
        if rows[-1].min() < 1:  # until some state has a direct bound, the step changes nothing
            progress.report(f"bounding all starts: {time:,} steps to go")
            rows = operator.adjoint.apply(rows, time)
        direct_errors = propagator.errors_from(all_states, t - time)
        improved = np.flatnonzero(direct_errors < np.minimum(rows[-1], 1.0))
        points = (
            propagator.points_from(improved, t - time)
            if len(kept) + len(decayed)
            else np.empty((len(improved), 0))
        )
        rows[:-1, improved] = points[:, kept].T
        rows[-1, improved] = direct_errors[improved] + np.abs(points[:, decayed]).sum(axis=1) / 2
    return rows
