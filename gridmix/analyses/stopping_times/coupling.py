"""The distribution of the meeting time of two coupled copies of a chain."""

import math

import numpy as np

from gridmix import costs, progress
from gridmix.analyses.header import build_header
from gridmix.analyses.long_run import ergodicity
from gridmix.analyses.stopping_times.hitting import find_curve_end
from gridmix.analyses.stopping_times.two_laws import tv_distance
from gridmix.arrays import Floats
from gridmix.errors import Interrupted, LimitError
from gridmix.linalg.solve import visits_by_iteration
from gridmix.operators.grid_operator import GridOperator
from gridmix.operators.pair import Pair
from gridmix.operators.stepping import push_state
from gridmix.results.coupling import Coupling
from gridmix.solvers.choice import TOLERANCE, Chooser
from gridmix.solvers.crossing import TIE
from gridmix.solvers.curve import EVERY_STEP, Curve, Times
from gridmix.solvers.setups import MOST_SQUARED
from gridmix.solvers.stepper import Stepper
from gridmix.solvers.sums import visits
from gridmix.targets.start import start_of

DEFAULT_CURVE_STEPS = 1000  # the length of the curve if the meeting probability is unknown

_MAX_STATES = 1024  # a million pairs
_MAX_DENSE_STATES = 500  # cells on intervals, if one transition can lead to any of them


def couple_on_grid(
    operator: GridOperator, start: object, other: object, coupling: str, lag: int | None, steps: int | None
) -> Coupling:
    """Return the result of `couple` on the grid of `operator`, from validated arguments."""
    _require_state_limit(operator)
    first, second = start_of(operator.equilibrium, start), start_of(operator.equilibrium, other)
    # The TV between two distributions is that of the stationary distribution plus their difference.
    difference_state = operator.stationary(operator.origin) + operator.begin(first) - operator.begin(second)
    first_masses, second_masses = first.make(), second.make()
    initial_tv = tv_distance(first_masses, second_masses)
    if lag is not None:
        lagged_state = Chooser(operator).state_at(Stepper(operator, operator.begin(first)), lag)
        second, second_masses = first, operator.law(np.maximum(lagged_state, 0.0)).ravel()
    pair = Pair(operator, coupling, first_masses, second_masses)
    may_never_meet = ergodicity.compute_limiting_distance(operator, difference_state) > TIE
    mean, probability = _solve_meeting_time(pair, may_never_meet=may_never_meet)
    progress.known("mean", f"the mean meeting time is {'out of reach' if mean is None else f'{mean:.10g}'}")
    curve = Curve(pair, pair.first_state.copy(), [float(pair.first_state.sum())])

    def find_default_end() -> int:
        # A large pair can only be stepped, and the lag bound needs every step.
        max_step = math.inf if pair.size <= MOST_SQUARED else int(costs.LONGEST / 2 / pair.step_cost)
        if lag is not None:
            max_step = min(max_step, EVERY_STEP - 1)
        if probability is None:
            return int(min(max_step, DEFAULT_CURVE_STEPS))
        return find_curve_end(curve, 1 - probability, max_step)

    def build_result() -> Coupling:
        times, (apart,) = curve.rows()
        apart = np.maximum(apart, 0.0)
        tv = _compute_tv_curve(operator, difference_state, initial_tv, times)
        lag_bound = None
        if lag is not None and curve.end is not None:
            lag_bound = _compute_lag_bound(pair, curve.stepper.state, apart, lag, mean)
        # Where the bound is attained, rounding errors can put TV on either side of it.
        if (tv_bound := apart if lag is None else lag_bound) is not None:
            tv = np.where(tv - tv_bound < 2 * TOLERANCE, np.minimum(tv, tv_bound), tv)
        return Coupling(
            **build_header(operator, *get_coupling_notes(operator, coupling), coupling=coupling, lag=lag),
            start=first.name,
            other=second.name,
            mean=mean,
            probability=probability,
            steps=times,
            apart=apart,
            tv=tv,
            lag_bound=lag_bound,
        )

    try:
        curve.follow(steps, None, find_default_end)
    except KeyboardInterrupt:
        raise Interrupted(build_result()) from None
    return build_result()


def get_coupling_notes(operator: GridOperator, coupling: str) -> tuple[str, ...]:
    """Return a note if the meeting time under `coupling` has no limit as the grid is refined."""
    if coupling == "maximal" or not operator.grid.intervals:
        return ()
    return (f"on an interval, meeting means sharing a cell, so the {coupling} coupling depends on res",)


def _compute_tv_curve(operator: GridOperator, state: Floats, initial_tv: float, times: Times) -> Floats:
    """Return the TV distance of the chain from `state` at each of `times`."""
    curve = Curve(operator, state.copy(), [initial_tv])
    curve.require(map(int, times))
    curve.follow(int(times[-1]))
    recorded_times, (tv,) = curve.rows()
    return np.asarray(tv[np.searchsorted(recorded_times, times)])


def _require_state_limit(operator: GridOperator) -> None:
    """Raise `LimitError`, with a size that would fit, if the chain has too many pairs of states."""
    grid, intervals = operator.grid, operator.grid.intervals
    has_joint_update = any(len(kernel.axes) == len(grid.axes) for kernel in operator.schedule.kernels)
    max_states = _MAX_DENSE_STATES if has_joint_update and intervals else _MAX_STATES
    if grid.size <= max_states:
        return
    discrete_size = grid.size // math.prod(grid.shape[axis] for axis in intervals)
    res = int((max_states / discrete_size) ** (1 / len(intervals)) + 1e-9) if intervals else 0
    hint = f"res {res} would fit" if res >= 2 else f"{max_states:,} states, or 10 sites, would fit"
    raise LimitError(
        f"a coupling stores every pair of states, and {grid.size:,} states exceed its limit of "
        f"{max_states:,}; {hint}"
    )


def _solve_meeting_time(pair: Pair, *, may_never_meet: bool) -> tuple[float | None, float | None]:
    """Return the mean meeting time and the probability of meeting, each None if it is unknown.

    `may_never_meet` states that this probability is known to be under 1.
    """
    is_skipped = may_never_meet and pair.matrices.cost > costs.SEARCH
    sums = None if is_skipped else visits(pair, [pair.first_state], pair.can_meet)
    if sums is None:
        return math.inf if may_never_meet else None, None
    mean = math.inf if sums.trapped else sums.rounded(float(sums.total.sum()))
    return mean, max(0.0, 1 - sums.trapped)


def _compute_lag_bound(
    pair: Pair, final_state: Floats, apart: Floats, lag: int, mean: float | None
) -> Floats:
    """Return Biswas, Jacob and Vanetti's bound: the sum of `apart` at t, t + `lag`, t + 2·`lag`, …

    `final_state` is the state at the end of the curve. If the sum beyond it cannot be computed, the bound is
    infinite.
    """
    end, solution = len(apart) - 1, None
    if mean is not None and mean < math.inf:
        solution = visits_by_iteration(
            lambda state: push_state(pair, state, end, lag), final_state, math.inf, pair.can_meet
        )
    if not solution:
        return np.full(len(apart), math.inf)
    bound = np.append(apart[:-1], np.empty(lag))
    pair.build_advance()(solution[0], end, bound[end:])
    for t in reversed(range(end)):
        bound[t] += bound[t + lag]
    return np.asarray(np.maximum(bound[: end + 1], apart))
