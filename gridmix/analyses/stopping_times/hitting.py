"""The distribution of the first time in a set."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gridmix import progress
from gridmix.analyses.cut_cells import WeightedSet
from gridmix.analyses.header import build_header
from gridmix.analyses.stopping_times.hitting_mean import solve_hitting_mean
from gridmix.arrays import Floats
from gridmix.errors import InputError, Interrupted
from gridmix.grids import logs
from gridmix.grids.cell_function import CellFunction
from gridmix.operators.grid_operator import GridOperator
from gridmix.results.hitting import Hitting
from gridmix.solvers.crossing import TIE
from gridmix.solvers.curve import Curve
from gridmix.targets.start import Start, start_of

_FINAL_SURVIVAL = 0.01  # a curve ends when this fraction of the mass that will arrive has not yet arrived
_MAX_SCANNED_CELLS = 2e8  # the largest grid on which a set without mass is distinguished from an empty one


def hitting_on_grid(
    operator: GridOperator,
    indicator: CellFunction,
    set_name: str,
    start: object,
    steps: int | None,
    returning: bool,
    initial_indicator: CellFunction | None = None,
    level_sets: Sequence[WeightedSet] = (),
) -> Hitting:
    """Return the result of `hitting_time` on the grid of `operator`, from validated arguments.

    `indicator` is the probability that a visit to each cell counts as being in the set. If they are
    specified, `initial_indicator` replaces it at t = 0, and `level_sets` replace it for the mean.
    """
    initial, fractions = start_of(operator.equilibrium, start), operator.average(indicator)
    if not fractions.any():
        _require_nonempty_set(operator, indicator, set_name)
    initial_indicator = initial_indicator or indicator
    if returning:
        state, outside_mass = operator.begin(initial), 1.0
    else:
        state, outside_mass = _restrict_start(operator, initial, _build_complement(initial_indicator))

    log_state = logs.log(state)
    if initial.is_stationary and not operator.origin:  # the logs retain stationary masses that underflow
        log_outside = 0.0 if returning else logs.log(1 - operator.average(initial_indicator))
        log_state = operator.log_components + log_outside
    killed = operator.killed(_build_complement(indicator))
    problems = [
        (weight, operator.killed(_build_complement(level_set)), operator.average(level_set))
        for weight, level_set in level_sets
    ]
    mean, miss_probability = 1.0, 0.0
    for weight, set_killed, set_fractions in problems or [(1.0, killed, fractions)]:
        set_mean, set_miss = solve_hitting_mean(operator, set_killed, state, log_state, set_fractions)
        mean *= set_mean**weight  # a mean is about exponential in the boundary's position
        miss_probability += weight * set_miss
    mean += outside_mass * operator.origin
    progress.known("mean", f"the mean is {mean:.10g}")
    curve = Curve(killed, state, [outside_mass])

    def build_result() -> Hitting:
        (times, (survival,)), median = curve.rows(), curve.crossing
        return Hitting(
            **build_header(operator, into=set_name, time="to return" if returning else None),
            start=initial.name,
            mean=mean,
            crossings={"median": median.interpolated} if median else {},
            median=median.time if median else None,
            median_bounds=median.bounds if median else None,
            probability=max(0.0, 1 - miss_probability),
            steps=times,
            survival=np.minimum(survival, 1.0),
        )

    has_median = miss_probability < 0.5 * (1 + TIE / 2)
    try:
        curve.follow(steps, 0.5 if has_median else None, lambda: find_curve_end(curve, miss_probability))
    except KeyboardInterrupt:
        raise Interrupted(build_result()) from None
    return build_result()


def find_curve_end(curve: Curve, miss_probability: float, max_step: float = math.inf) -> int:
    """Return the step at which a survival curve nears its limit `miss_probability`, or the last reachable."""
    end = curve.cross(miss_probability + _FINAL_SURVIVAL * (1 - miss_probability), max_step).low
    return max(end, curve.stepper.t) if end else 0


def _require_nonempty_set(operator: GridOperator, indicator: CellFunction, set_name: str) -> None:
    """Raise `InputError` if `indicator` is 0 in every cell, including those outside the support."""
    if operator.grid.size > _MAX_SCANNED_CELLS or any(values.any() for _, values in indicator.by_blocks()):
        return
    is_adaptive = operator.discretization_error > 0
    hint = "move the set to where the target has mass" if is_adaptive else "widen the set or use more cells"
    raise InputError(f"no cell's midpoint satisfies {set_name}; {hint}")


def _build_complement(indicator: CellFunction) -> CellFunction:
    return replace(indicator, function=lambda cells: 1 - indicator.on(cells))


def _restrict_start(operator: GridOperator, start: Start, indicator: CellFunction) -> tuple[Floats, float]:
    """Return the initial state for `start` times `indicator`, and the mass of that product."""
    if start.is_stationary:
        state = operator.stationary(operator.origin) * operator.average(indicator)
        return state, min(1.0, float(state.sum()))
    mass = min(1.0, start.mean(indicator))
    if mass == 0:
        return np.zeros(operator.size), 0.0
    if mass == 1:
        return operator.begin(start), mass
    restricted = Start(start.target, start.name, lambda: start.make() * indicator.everywhere())
    return operator.begin(restricted), mass
