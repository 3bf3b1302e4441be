"""The singular component of the distribution from a point: the mass in which some coordinate is unchanged.

That mass lies on lines through the start, which are null sets of the target, so all of it counts towards TV.
On a grid it lies in cells, where it cancels against any deficit of the absolutely continuous component.
Refinement does not reveal this until the cells hold less mass than the singular component. So the continuous
component is interpolated across those cells, and TV is computed from the interpolant.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gridmix.analyses.evolution.marginals import compute_start_marginal
from gridmix.arrays import Floats, Ints, Mask, reciprocal
from gridmix.operators.grid_operator import GridOperator
from gridmix.operators.stepping import push_state
from gridmix.solvers.crossing import TIE, Crossing, stepped
from gridmix.targets.start import Start

MAX_CORRECTED_STEPS = 300  # by then, a coordinate that changes at one step in 25 has, in all but 5e-6

_NODE_COUNT = 4  # cubic interpolation, whose error is far below that of TV on the same cells
_MAX_NEGLIGIBLE_CORRECTION = 1e-6  # relative to TV
_MIN_STATIONARY_MASS = 1e-200  # a ratio to a smaller stationary mass could overflow
_MAX_NEGLIGIBLE_SINGULAR_MASS = 1e-3  # a larger singular mass may still cancel a deficit at a later step


def _is_continuous_point(operator: GridOperator, start: Start) -> bool:
    """Return whether `start` represents a point of a continuous target."""
    return operator.continuum.has_point_starts and isinstance(start.name, tuple)


def _find_skippable_axes(operator: GridOperator) -> Mask:
    """Return, for each step of a period and each interval, whether the step may skip that coordinate."""
    schedule, intervals = operator.schedule, operator.grid.intervals
    is_skipped = np.array([[axis not in kernel.axes for axis in intervals] for kernel in schedule.kernels])
    return np.asarray(np.array(schedule.chances) @ is_skipped > 0)


def count_singular_steps(operator: GridOperator, start: Start) -> float:
    """Return the number of steps, from t = 0, at which the distribution has a singular component."""
    if not _is_continuous_point(operator, start):
        return 0
    is_skippable = _find_skippable_axes(operator)
    if is_skippable.all(axis=0).any() or (operator.acceptance is not None and operator.acceptance < 1):
        return math.inf
    return 1 + int(is_skippable.argmin(axis=0).max())


def compute_corrected_distances(
    operator: GridOperator, start: Start, eps: float, last_step: float, *, include_marginals: bool = False
) -> Floats:
    """Return a row for each step from t = 0: TV and, if `include_marginals`, each axis's marginal TV.

    The rows end once the correction is negligible, or from `last_step` on once TV is at most `eps`.
    A joint update of all axes needs no correction: its singular mass lies in one cell, which shrinks fast
    enough for the grid's error estimate.
    """
    intervals = operator.grid.intervals
    axes = range(len(operator.grid.axes) if include_marginals else 0)
    if not _is_continuous_point(operator, start):
        return np.empty((0, 1 + len(axes)))
    rows = [[1.0, *(1.0 if axis in intervals else math.nan for axis in axes)]]
    if operator.cell_masses is None or not _find_skippable_axes(operator).any():
        return np.array(rows)
    start_cells = {axis: np.flatnonzero(compute_start_marginal(start, axis)) for axis in intervals}
    state, stationary = operator.begin(start), operator.stationary(operator.origin)
    joint = _DistanceCorrector(operator.law(stationary), start_cells)
    marginals = [
        _DistanceCorrector(
            operator.marginal(stationary, axis), {0: start_cells[axis]} if axis in intervals else {}
        )
        for axis in axes
    ]
    for t in range(1, MAX_CORRECTED_STEPS):
        if t > operator.origin:
            state = push_state(operator, state, t - 1)
        tv, correction, singular_mass = joint.compute_distance(operator.law(state))
        rows.append([tv, *(marginals[k].compute_distance(operator.marginal(state, k)).tv for k in axes)])
        is_negligible = (
            correction <= _MAX_NEGLIGIBLE_CORRECTION * tv and singular_mass < _MAX_NEGLIGIBLE_SINGULAR_MASS
        )
        if is_negligible or (t >= last_step and tv <= eps):
            break
    return np.array(rows)


def correct_crossing(crossing: Crossing, corrected_tv: Floats, eps: float) -> Crossing:
    """Return the grid's `crossing`, or a later one if `corrected_tv` still exceeds `eps` at that step."""
    if crossing.low >= len(corrected_tv):
        return crossing
    level = eps * (1 + TIE)
    is_mixed = corrected_tv <= level
    if not is_mixed.any():
        return Crossing.at(len(corrected_tv))
    t = int(is_mixed.argmax())
    return stepped(t, corrected_tv[t - 1], corrected_tv[t], level, 0.0)


class _CorrectedDistance(NamedTuple):
    tv: float
    correction: float  # the part of `tv` that cancels within the cells
    singular_mass: float


class _DistanceCorrector:
    """Computes TV from `stationary`, where `start_cells` maps each interval to the cells of the start."""

    def __init__(self, stationary: Floats, start_cells: Mapping[int, Ints]) -> None:
        self._stationary = stationary
        self._inverse = reciprocal(stationary * (stationary > _MIN_STATIONARY_MASS))
        self._stencils = [
            (axis, cells, *_build_stencil(cells, stationary.shape[axis]))
            for axis, cells in start_cells.items()
        ]

    def compute_distance(self, distribution: Floats) -> _CorrectedDistance:
        difference, correction, singular_mass = distribution - self._stationary, 0.0, 0.0
        for axis, cells, nodes, weights in self._stencils:
            excess, stationary, inverse = (
                np.moveaxis(array, axis, 0) for array in (difference, self._stationary, self._inverse)
            )
            uncorrected, masses = excess[cells], stationary[cells]
            interpolated = masses * np.tensordot(weights, excess[nodes] * inverse[nodes], 1)
            excess[cells] = corrected = np.clip(interpolated, -masses, uncorrected)  # a view of `difference`
            correction += float((np.minimum(uncorrected, 0) - np.minimum(corrected, 0)).sum())
            singular_mass += float((uncorrected - corrected).sum())
        deficit = float(-np.minimum(difference, 0, out=difference).sum())
        return _CorrectedDistance(min(1.0, deficit), correction, singular_mass)


def _build_stencil(cells: Ints, size: int) -> tuple[Ints, Floats]:
    """Return the nearest other cells of an axis, and the weights that interpolate from them to `cells`."""
    others = np.setdiff1d(np.arange(size), cells)
    nodes = others[np.argsort(np.abs(others - cells.mean()), kind="stable")[:_NODE_COUNT]]
    node_powers, cell_powers = (np.vander(indices - cells[0], len(nodes)) for indices in (nodes, cells))
    return nodes, np.linalg.solve(node_powers.T, cell_powers.T).T
