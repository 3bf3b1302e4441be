"""A branch-and-bound search for the start whose distribution at step t is farthest from stationarity.

The distribution from a start is a fixed mixture of those from a few state components, and TV is convex, so
the components' distances bound every start's. In an eigenbasis, one evaluation also bounds all nearby starts,
by the triangle inequality. Only starts that no bound prunes are evaluated, and a component is propagated
individually only where the error of the eigenexpansion, or of a sketch, is too large.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gridmix import costs, progress
from gridmix.analyses.mixing.all_starts import StartSet
from gridmix.arrays import Floats, Ints, Mask
from gridmix.costs import BudgetExceededError
from gridmix.grids.cell_function import blocks
from gridmix.operators.grid_operator import GridOperator
from gridmix.solvers.choice import Chooser
from gridmix.solvers.every_start import EveryStart
from gridmix.solvers.propagators import Basis, Squaring, Stepping
from gridmix.solvers.stepper import Stepper

MAX_EXHAUSTIVE_STARTS = 4096  # components; up to this many, the search has no budget

_MAX_EXTRA_EVALUATIONS = 200  # in search of a farther start, after one above the threshold is found
_MIN_COST_SAMPLES = 2  # individual propagations from which the cost of the remaining ones is extrapolated
_MAX_BATCH_ENTRIES = 2**22  # of the states whose distances are computed together
_MAX_CACHED_ENTRIES = 10**8  # of the states that were propagated individually

type Objective = Callable[[Floats], float]  # a convex function of a point, with Lipschitz constant 1 in TV


def query_starts[Answer](
    query: Callable[[PropagatedStarts], Answer],
    selector: Chooser,
    start_set: StartSet,
    t: int,
    tolerance: float,
    known_bounds: Floats | None = None,
    budget: float | None = None,
) -> Answer | None:
    """Return `query` of the distributions at step `t` ≥ origin, or None if that exceeds `budget` seconds.

    `known_bounds` bounds each component's distance, from an earlier step, and is tightened in place.
    """
    operator, components = start_set.operator, start_set.components
    bounds = np.ones(len(components)) if known_bounds is None else known_bounds

    def run_query(basis: Basis, points: Floats, errors: Floats, seconds: float) -> Answer:
        max_error = math.inf if isinstance(basis, Squaring) else tolerance  # steps would be no more accurate
        return query(
            PropagatedStarts(selector, start_set, t, basis, points, errors, max_error, seconds, bounds)
        )

    budget = budget or (math.inf if len(components) <= MAX_EXHAUSTIVE_STARTS else costs.SEARCH)
    is_ergodic = operator.classes.mixes
    return EveryStart(selector, operator, components, t, tolerance, run_query, budget, is_ergodic).answer()


@dataclass
class PropagatedStarts:
    """The distribution at step `t` from each component of `start_set`, as a point in `basis`.

    A component whose entry in `errors` exceeds `tolerance` is *inaccurate*, and is propagated individually if
    it is needed. An *index* refers to `start_set.components`. Work beyond `budget` estimated seconds raises
    `BudgetExceededError`.
    """

    selector: Chooser
    start_set: StartSet
    t: int
    basis: Basis
    points: Floats
    errors: Floats
    tolerance: float
    budget: float
    bounds: Floats  # an upper bound on each component's distance
    _state_cache: dict[int, tuple[Floats, float]] = field(default_factory=dict)
    _total_cost: float = 0.0
    _propagation_costs: list[float] = field(default_factory=list)

    @property
    def operator(self) -> GridOperator:
        return self.start_set.operator

    def compute_points(self, cells: Ints) -> Floats:
        """Return the point of the distribution from each of `cells`."""
        return self._mix_components(self.points, cells)

    def compute_distance(self, point: Floats) -> float:
        """Return the TV distance of `point` from the stationary distribution."""
        self._charge_cost(self._distance_cost)
        return self.basis.distance(point, self.t)

    def compute_cell_distance(self, cell: int, *, is_required: bool = False) -> float:
        """Return the distance from `cell`. One that `is_required` under every method is not charged."""
        indices, weights = self._decompose_cells(np.array([cell]))
        if is_required:
            self.budget += self._distance_cost
        return self._evaluate_mixture(indices[0], weights)[0]

    def require_budget(self, indices: Ints) -> None:
        """Raise `BudgetExceededError` if propagating the inaccurate `indices` would exceed the budget."""
        if len(self._propagation_costs) >= _MIN_COST_SAMPLES:
            pending = np.setdiff1d(indices[self.errors[indices] > self.tolerance], list(self._state_cache))
            cost_each = float(np.mean(self._propagation_costs)) + self._distance_cost
            self._charge_cost(0.0, len(pending) * cost_each)

    def make_accurate(self) -> PropagatedStarts:
        """Return these starts with every inaccurate component propagated individually."""
        if self.errors.max() <= self.tolerance:
            return self
        results = []
        for index in range(len(self.errors)):
            results.append(self._compute_state(index))
            if index % 64 == _MIN_COST_SAMPLES:
                self.require_budget(np.arange(index, len(self.errors)))
        states, errors = map(np.array, zip(*results, strict=True))
        return replace(self, basis=Stepping(self.operator), points=states, errors=errors, tolerance=math.inf)

    def maximize_distance(self, initial_cell: int, objective: Objective | None = None) -> float:
        """Return the largest distance, or `objective`, over all starts. `initial_cell` is the first guess."""

        def evaluate_cell(cell: int) -> float:
            if objective:
                return objective(self.compute_points(np.array([cell]))[0])
            return self.compute_cell_distance(cell)

        maximum = threshold = evaluate_cell(initial_cell)
        while candidate := self.find_start_above(threshold * (1 + 1e-12) + 1e-15, objective):
            cell, threshold = candidate
            maximum = max(maximum, evaluate_cell(cell))
        return maximum

    def find_start_above(
        self, threshold: float, objective: Objective | None = None
    ) -> tuple[int, float] | None:
        """Return a cell whose distance, or `objective`, may exceed `threshold`, and a tight bound on that.

        Return None if there is no such cell.
        """
        operator, components = self.operator, self.start_set.components
        bounds = np.full(len(components), math.inf) if objective else self.bounds
        is_inaccurate = self.errors > self.tolerance
        self._tighten_bounds(self.points, self.errors, bounds, threshold, objective, math.inf)
        candidates = np.flatnonzero(bounds > threshold)
        candidates = candidates[np.argsort(-bounds[candidates], kind="stable")]
        block_size = max(1, 2**17 * operator.size // operator.grid.size)
        for block in blocks(len(candidates), 1 if is_inaccurate[candidates].any() else block_size):
            indices = candidates[block]
            if is_inaccurate[indices[0]]:
                progress.report(f"stepping from single starts: {block.start:,} of {len(candidates):,}")
                bounds[indices[0]] = sum(self._evaluate_mixture(indices, np.ones(1)))
                if block.start % 64 == _MIN_COST_SAMPLES:
                    self.require_budget(candidates[block.start :])
            cells = operator.cells_of(components[indices[bounds[indices] > threshold]])
            cells = cells[self.start_set.contains_cells(cells)]
            if result := self._search_cells(cells, bounds, threshold, objective):
                return result
        return None

    def _search_cells(
        self, cells: Ints, component_bounds: Floats, threshold: float, objective: Objective | None
    ) -> tuple[int, float] | None:
        """Return the result of `find_start_above` among `cells`, which may contain duplicates."""
        cells = np.sort(cells[self._mix_components(component_bounds, cells) > threshold])
        cells = cells[np.diff(cells, prepend=-1) > 0]
        cell_bounds = self._mix_components(component_bounds, cells)
        order = np.argsort(-cell_bounds, kind="stable")
        for block in blocks(len(order), 2**21 // max(1, self.points.shape[1])):
            batch, bounds = cells[order[block]], cell_bounds[order[block]]
            indices, weights = self._decompose_cells(batch)
            is_inaccurate = (self.errors[indices] > self.tolerance).any(axis=1)
            points, errors = self.compute_points(batch), self._mix_components(self.errors, batch)
            is_evaluated = self._tighten_bounds(
                points, errors, bounds, threshold, objective, _MAX_EXTRA_EVALUATIONS
            )
            tight_bounds = np.where(is_evaluated & ~is_inaccurate, bounds, -math.inf)
            if tight_bounds.max() > threshold:
                return int(batch[tight_bounds.argmax()]), float(tight_bounds.max())
            for row in np.argsort(-bounds, kind="stable")[: np.count_nonzero(bounds > threshold)]:
                if (bound := sum(self._evaluate_mixture(indices[row], weights))) > threshold:
                    return int(batch[row]), bound
        return None

    def _tighten_bounds(
        self,
        points: Floats,
        errors: Floats,
        bounds: Floats,
        threshold: float,
        objective: Objective | None,
        extra_evaluations: float,
    ) -> Mask:
        """Tighten the upper `bounds` of `points` in place, and return which points were evaluated.

        Stop once every bound is at most `threshold` or evaluated, or `extra_evaluations` after the first
        value above `threshold`.
        """

        def prune_points(indices: Ints, centre: Floats, centre_value: float) -> Ints:
            """Apply the triangle inequality from `centre`, and return the `indices` that remain active."""
            self._charge_cost(costs.seconds(calls=10, streamed=4 * len(indices) * points.shape[1]))
            for block in blocks(len(indices), 2**15):
                rows = indices[block]
                offsets = points[rows] - centre
                radii = np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) / 2
                bounds[rows] = np.minimum(bounds[rows], centre_value + radii + errors[rows])
            return indices[bounds[indices] > threshold]

        is_evaluated = np.zeros(len(points), dtype=bool)
        is_informative = (errors < threshold) | (errors <= self.tolerance)
        active: Ints = np.flatnonzero((bounds > threshold) & is_informative)
        batch_size, rng = 1, np.random.default_rng(0)
        if self.basis.is_metric and objective is None and self.operator.classes.mixes:
            active = prune_points(active, self._stationary_point, 0.0)
        while len(active) and extra_evaluations > 0:
            progress.report(f"searching the starts: {len(active):,} left open")
            # A point far below the threshold prunes many; the highest bound is the likeliest to be above it.
            batch = active[rng.integers(len(active), size=batch_size)]
            if extra_evaluations < math.inf:
                batch = np.append(batch, active[bounds[active].argmax()])
            batch = np.unique(batch)
            if objective:
                values = np.array([objective(point) for point in points[batch]])
            else:
                values = self._compute_distances(points[batch])
            bounds[batch], is_evaluated[batch] = np.minimum(bounds[batch], values + errors[batch]), True
            if bounds[batch].max() > threshold or extra_evaluations < _MAX_EXTRA_EVALUATIONS:
                extra_evaluations -= len(batch)
            active, previous_count = active[~is_evaluated[active]], len(active)
            if self.basis.is_metric and values.min() < threshold:
                active = prune_points(active, points[batch[values.argmin()]], float(values.min()))
            if len(active) > 0.97 * previous_count:  # pruning is ineffective, so larger batches are cheaper
                batch_size = min(2 * batch_size, 256)
        return is_evaluated

    @cached_property
    def _stationary_point(self) -> Floats:
        return self.basis.point_of(self.operator.stationary(self.t))

    def _decompose_cells(self, cells: Ints) -> tuple[Ints, Floats]:
        """Return a row of indices for each of `cells`, and the mixture weights common to all rows."""
        components, weights = self.operator.components(cells)
        return self.start_set.component_indices[components], weights

    def _mix_components(self, values: Floats, cells: Ints) -> Floats:
        """Return for each of `cells` the weighted average of its components' `values`."""
        indices, weights = self._decompose_cells(cells)
        return np.asarray(
            sum(weight * values[column] for weight, column in zip(weights, indices.T, strict=True))
        )

    def _evaluate_mixture(self, indices: Ints, weights: Floats) -> tuple[float, float]:
        """Return the distance of a mixture of components, and its error."""
        errors = self.errors[indices]
        if errors.max() <= self.tolerance:
            return self.compute_distance(weights @ self.points[indices]), float(weights @ errors)
        states, errors = map(np.array, zip(*map(self._compute_state, indices.tolist()), strict=True))
        self._charge_cost(self._distance_cost)
        return self.operator.distance(weights @ states, self.t), float(weights @ errors)

    def _compute_state(self, index: int) -> tuple[Floats, float]:
        """Return one component's state and its error, propagating it individually if it is inaccurate."""
        if self.errors[index] <= self.tolerance:
            return self.basis.state(self.points[index]), float(self.errors[index])
        if index in self._state_cache:
            return self._state_cache[index]
        operator = self.operator
        stepper = Stepper(operator, np.eye(1, operator.size, self.start_set.components[index])[0])
        propagator, trajectory = (
            (self.basis, self.basis.trajectory(stepper))
            if isinstance(self.basis, Stepping)
            else self.selector.towards(stepper, self.t)
        )
        point, error = trajectory(self.t)
        result = propagator.state(point), error
        jump_cost = 2 * propagator.jump_cost(self.t - stepper.t)  # the selector also jumped, for the error
        self._propagation_costs.append(costs.seconds(calls=100) + stepper.t * operator.step_cost + jump_cost)
        self._charge_cost(self._propagation_costs[-1])
        if len(self._state_cache) * operator.size < _MAX_CACHED_ENTRIES:
            self._state_cache[index] = result
        return result

    def _compute_distances(self, points: Floats) -> Floats:
        distances = []
        for block in blocks(len(points), max(1, _MAX_BATCH_ENTRIES // self.operator.size)):
            self._charge_cost(self._estimate_distance_cost(block.stop - block.start))
            distances.append(self.basis.distances_of(points[block], self.t))
        return np.concatenate(distances)

    def _charge_cost(self, seconds: float, projected_seconds: float = 0.0) -> None:
        """Add `seconds` to the total, and raise if that and `projected_seconds` exceed the budget."""
        self._total_cost += seconds
        if self._total_cost + projected_seconds > self.budget:
            raise BudgetExceededError(self._total_cost + projected_seconds)

    def _estimate_distance_cost(self, point_count: int) -> float:
        size, rank = self.operator.size, self.points.shape[1] if self.basis.is_metric else 0
        # The distance of a Gibbs state takes a pass over all the cells.
        pass_cost = self.operator.step_cost * self.operator.origin
        cost_each = costs.seconds(calls=20, streamed=2 * size, dense=rank * size) + pass_cost
        return point_count * cost_each + costs.seconds(streamed=rank * size)

    @cached_property
    def _distance_cost(self) -> float:
        return self._estimate_distance_cost(1)
