"""Select how to compute the distributions at step t from many starts.

The methods are eigenpairs, a sketch, repeated squaring, and plain steps from each start.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridmix import costs
from gridmix.arrays import Floats, Ints
from gridmix.costs import BudgetExceededError
from gridmix.linalg.constants import NEGLIGIBLE_FRACTION, TYPICAL_STEP_COUNT
from gridmix.operators.transition_operator import TransitionOperator
from gridmix.solver_selection import (
    COST_MARGIN,
    SolverCandidate,
    estimate_retry_cost,
    get_options,
    run_within_budget,
    try_cheapest,
)
from gridmix.solvers import pullback
from gridmix.solvers.propagators import Basis, EigenpairPropagator, Stepping
from gridmix.solvers.setups import PropagatorCache
from gridmix.solvers.sketch import INITIAL_RANK, Sketch, estimate_sketch_cost

_MAX_USEFUL_ERROR = 0.02  # the median TV error up to which a sketch excludes enough starts
_MAX_INITIAL_ERROR = 0.45  # the median TV error from which a higher rank can still become useful
_RANK_GROWTH = 3  # each sketch multiplies the rank by this, and must divide the error by as much


@dataclass(frozen=True)
class EveryStart[Answer]:
    """A query on the distributions at time `t` from `components`, and the methods that can answer it.

    `query` is called with a basis, the distributions' coordinates in it, their errors, and the seconds that
    it may spend. Where an error exceeds `tolerance`, `query` steps that component itself if necessary.
    """

    cache: PropagatorCache
    operator: TransitionOperator
    components: Ints
    t: int
    tolerance: float
    query: Callable[[Basis, Floats, Floats, float], Answer]
    budget: float
    is_ergodic: bool = True  # whether every start converges to the stationary distribution

    def answer(self) -> Answer | None:
        """Return the result of `query` by the cheapest method, or None if every method exceeds `budget`."""
        cache, max_cost = self.cache, min(self.budget, get_options().budget)
        squaring_cost = cache.squaring_cost(self.t, self.t.bit_count() - 1)
        stepping_cost = len(self.components) * (costs.seconds(calls=100) + self.t * self.operator.step_cost)
        return try_cheapest(
            SolverCandidate(
                "modes",
                0.0 if cache.slow_modes else cache.estimate_eigenpair_cost(self.budget),
                self._solve_by_eigenpairs,
            ),
            SolverCandidate(
                "squaring",
                min(squaring_cost, max_cost) if squaring_cost < self.budget else math.inf,
                self._solve_by_squaring,
            ),
            self._build_sketch_candidate(INITIAL_RANK),
            # Steps remain the last resort, where a forced method does not apply.
            SolverCandidate(
                None,
                stepping_cost if get_options().is_allowed("steps") else max(stepping_cost, max_cost),
                self._solve_by_steps,
            ),
            budget=max_cost,
        )

    def _solve_by_steps(self, _seconds: float) -> Answer:
        count = len(self.components)
        return self.query(
            Stepping(self.operator), np.empty((count, 0)), np.full(count, math.inf), self.budget
        )

    def _solve_by_squaring(self, _seconds: float) -> Answer:
        squaring = self.cache.get_squaring()
        return self.query(squaring, *squaring.propagate_components(self.components, self.t), self.budget)

    def _build_sketch_candidate(
        self, rank: int, previous_error: float = _MAX_INITIAL_ERROR * _RANK_GROWTH
    ) -> SolverCandidate[Answer]:
        """Return a sketch of `rank` as a candidate. `previous_error` is the median error of a lower rank."""

        def run(seconds: float) -> Answer | SolverCandidate[Answer] | None:
            sketch = Sketch(self.operator, self.components, self.t, rank)
            larger = self._build_sketch_candidate(
                _RANK_GROWTH * rank, error := float(np.median(sketch.errors))
            )
            is_promising = (
                self.tolerance < error < previous_error / _RANK_GROWTH and larger.cost <= self.budget
            )
            if error > _MAX_USEFUL_ERROR:
                return larger if is_promising else None
            run_query = partial(self.query, sketch, sketch.points, sketch.errors)
            allowance = min(seconds, larger.cost / COST_MARGIN) if is_promising else seconds
            result = run_within_budget(partial(run_query, allowance))
            if not isinstance(result, BudgetExceededError):
                return result
            required_cost = estimate_retry_cost(result, allowance)
            return (
                larger
                if is_promising and larger.cost < COST_MARGIN * required_cost
                else SolverCandidate("sketch", required_cost, run_query)
            )

        cost = estimate_sketch_cost(self.operator, len(self.components), self.t, rank)
        cost = max(cost, min(COST_MARGIN * cost, self.budget))
        return SolverCandidate("sketch", cost, run)

    def _solve_by_eigenpairs(
        self, seconds: float, previous_cost: float = math.inf
    ) -> Answer | SolverCandidate[Answer]:
        """Answer by eigenpairs, adding more while that halves the remaining cost, `previous_cost`."""
        cache = self.cache
        if previous_cost < math.inf or not cache.slow_modes:
            cache.extend_eigenpairs(seconds)
        if self._needs_more_eigenpairs(seconds):
            cache.extend_eigenpairs(seconds)
        if not (propagator := cache.slow_modes):
            return SolverCandidate("modes", cache.estimate_eigenpair_cost(seconds), self._solve_by_eigenpairs)
        points, errors = self._compute_points(propagator, seconds)
        extension_cost = (
            cache.estimate_eigenpair_cost(seconds) + 3 * self._estimate_pullback_cost()
            if errors.max() > self.tolerance
            else math.inf
        )
        run_query = partial(self.query, propagator, points, errors)
        result = run_within_budget(partial(run_query, min(seconds, extension_cost)))
        if not isinstance(result, BudgetExceededError):
            return result
        required_cost = estimate_retry_cost(result, min(seconds, extension_cost))
        if (
            extension_cost < min(required_cost, self.budget, get_options().budget)
            and required_cost < previous_cost / 2
        ):
            return SolverCandidate(
                "modes", extension_cost, partial(self._solve_by_eigenpairs, previous_cost=required_cost)
            )
        return SolverCandidate("modes", required_cost, run_query)

    def _needs_more_eigenpairs(self, seconds: float) -> bool:
        """Return True if the first eigenpairs omit too much, and more cost little beside the pullback."""
        if not self.cache.has_only_initial_eigenpairs or not (eigenpairs := self.cache.modes):
            return False
        is_significant = (1 - eigenpairs.rest) ** min(self.t, 1e300) > NEGLIGIBLE_FRACTION * self.tolerance
        return is_significant and self.cache.estimate_eigenpair_cost(seconds) < min(
            seconds, 2 * self._estimate_pullback_cost()
        )

    def _compute_points(self, propagator: EigenpairPropagator, seconds: float) -> tuple[Floats, Floats]:
        steps = self.t - self.operator.origin
        errors = propagator.errors_from(self.components, steps)
        if errors.max() <= self.tolerance or not self.is_ergodic:
            return propagator.points_from(self.components, steps), errors
        max_steps = seconds / self._estimate_pullback_cost(1)
        return pullback.pull_back(
            self.operator, propagator, self.components, self.t, self.tolerance, max_steps
        )

    def _estimate_pullback_cost(self, steps: int = TYPICAL_STEP_COUNT) -> float:
        rows = len(self.cache.modes.gaps) if self.cache.modes else self.cache.next_eigenpair_count
        return (
            rows
            * min(self.t, steps)
            * (self.operator.step_cost + costs.seconds(streamed=12 * self.operator.size))
        )
