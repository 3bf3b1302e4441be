"""The start with the largest mixing time or, if the search exceeds its budget, proved bounds on that time."""

import math
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gridmix import costs, progress
from gridmix.analyses.long_run import ergodicity
from gridmix.analyses.mixing.all_starts import StartSet
from gridmix.analyses.mixing.farthest_start import MAX_EXHAUSTIVE_STARTS, PropagatedStarts, query_starts
from gridmix.analyses.mixing.upper_bounds import compute_upper_bound
from gridmix.arrays import Floats
from gridmix.errors import LimitError
from gridmix.grids.density import BULK
from gridmix.limits import count
from gridmix.operators.grid_operator import GridOperator
from gridmix.solvers.choice import TOLERANCE, Chooser, tolerance_at
from gridmix.solvers.crossing import TIE, Crossing
from gridmix.solvers.stepper import Stepper
from gridmix.targets.start import SEARCHES, Point, Start, cell_named, start_of

_INITIAL_SLACK = 0.01  # the first search's tolerance, as a fraction of the typical decrease in TV per step
_MAX_BOUND_RATIO = 4  # of the upper to the lower bound; beyond it, more time is spent on the upper bound
_MIN_RUNNER_UP_RATIO = 0.8  # to the worst time; a start this slow may be the worst on another grid
_SYMMETRY_TOLERANCE = 1e-4  # relative; times this close are those of symmetric starts
_MAX_ASCENT_ITERATIONS = 4  # Hager's method seldom needs more than two


@dataclass(frozen=True)
class Outcome:
    """A start and the step at which its TV crosses eps. With no `crossing`, TV tends to `limit` instead.

    `rivals` are the cells that a search found nearly as slow. A search that `is_truncated` ran out of budget.
    """

    start: Start
    crossing: Crossing | None
    limit: float = 0.0
    rivals: tuple[int, ...] = ()
    is_truncated: bool = False

    def build_fields(self) -> dict[str, Any]:
        """Return the keyword arguments of `Mixing` that describe this start."""
        crossing = self.crossing
        return {
            "status": crossing.status if crossing else "never",
            "t_mix": crossing and crossing.time,
            "t_mix_bounds": crossing and crossing.bounds,
            "start": self.start.name,
        }


def get_search_keyword(start: object) -> str | None:
    """Return `start` if it is "worst" or "bulk", and otherwise None."""
    return start if isinstance(start, str) and start in SEARCHES else None


def outcome_of(selector: Chooser, operator: GridOperator, start: object, eps: float) -> Outcome:
    """Return the outcome for `start`, which is "worst", "bulk", or any start that `evolve` accepts."""
    if not get_search_keyword(start):
        return _solve_start(selector, operator, start_of(operator.equilibrium, start), eps)
    if operator.worst_cells and start == "worst":
        return _solve_start(selector, operator, Point(operator.equilibrium, operator.worst_cells[0]), eps)
    min_log_density = operator.target.density.bulk_level(BULK) if start == "bulk" else -math.inf
    return _WorstStartSearch(selector, StartSet(operator, min_log_density), eps).search_globally()


def outcome_near(selector: Chooser, operator: GridOperator, cells: Iterable[int], eps: float) -> Outcome:
    """Return the slowest start that an ascent from `cells` finds, which need not be the global maximum."""
    return _WorstStartSearch(selector, StartSet(operator), eps).search_locally(cells)


def likely_worst(selector: Chooser, start_set: StartSet, eps: float, budget: float) -> Outcome:
    """Return the slowest start that a search finds if each of its rounds is limited to `budget` seconds."""
    return _WorstStartSearch(selector, start_set, eps, budget).search_within_budget()


def _solve_start(
    selector: Chooser, operator: GridOperator, start: Start, eps: float, step_budget: float = costs.WEEK
) -> Outcome:
    """Return the outcome for one `start`, spending at most `step_budget` seconds on plain steps."""
    state = operator.begin(start)
    limit = ergodicity.compute_limiting_distance(operator, state)
    if not ergodicity.can_mix(operator, limit, eps):
        return Outcome(start, None, limit)
    if start.is_stationary or start.tv <= eps * (1 + TIE):
        return Outcome(start, Crossing.at(0), limit)
    stepper = Stepper(operator, state)
    stepper.before = start.tv if operator.origin else math.nan
    return Outcome(start, selector.crossing(stepper, eps, patience=step_budget), limit)


def _get_sort_key(outcome: Outcome) -> tuple[float, float]:
    """Return a key that orders outcomes by time, and under which times that differ by rounding are equal."""
    crossing = outcome.crossing
    return (crossing.estimate, round(crossing.real or 0, 6)) if crossing else (math.inf, 0)


class _WorstStartSearch:
    """Computes one start's t_mix, finds a start whose TV still exceeds `eps` then, and repeats."""

    def __init__(
        self, selector: Chooser, start_set: StartSet, eps: float, budget: float | None = None
    ) -> None:
        self._selector, self._start_set, self._operator = selector, start_set, start_set.operator
        self._eps, self._budget = eps, budget
        self._outcomes: dict[int, Outcome] = {}
        # With too many starts to search, a long run of plain steps would only raise a lower bound.
        is_exhaustive = len(start_set.components) <= MAX_EXHAUSTIVE_STARTS
        self._step_budget = costs.WEEK if is_exhaustive else costs.SEARCH

    @property
    def _worst(self) -> Outcome:
        """The slowest outcome so far; among ties, the first that was evaluated."""
        return max(self._outcomes.values(), key=_get_sort_key)

    def search_globally(self) -> Outcome:
        """Return the worst start, or the slowest one found with an upper bound for all starts."""
        for cell in self._list_initial_cells():
            if self._evaluate_cell(cell) and self._worst.crossing is None:
                return self._worst
        return self._verify_worst() or self._bound_worst()

    def search_within_budget(self) -> Outcome:
        """Return the slowest start found and its runners-up, without an upper bound."""
        for cell in (*self._list_initial_cells(), self._start_set.lightest_cell):
            self._evaluate_cell(cell)
        is_truncated = self._verify_worst() is None
        times = {
            cell: outcome.crossing.interpolated
            for cell, outcome in self._outcomes.items()
            if outcome.crossing
        }
        max_time = max(times.values(), default=0.0)
        low, high = _MIN_RUNNER_UP_RATIO * max_time, (1 - _SYMMETRY_TOLERANCE) * max_time
        runners_up = tuple(cell for cell, time in times.items() if low < time < high)
        return replace(self._worst, is_truncated=is_truncated, rivals=runners_up)

    def search_locally(self, cells: Iterable[int]) -> Outcome:
        """Return the slowest start that an ascent from `cells` finds."""
        for cell in cells:
            self._evaluate_cell(cell)
        if self._selector.slow_modes or self._selector.squaring or not self._outcomes:
            for cell in self._list_initial_cells():  # with a propagator set up, more starts cost little
                self._evaluate_cell(cell)
        self._run_ascent()
        return self._worst

    def _evaluate_cell(self, cell: int) -> bool:
        """Compute the outcome from `cell` if it is a new start, and return whether it became the worst."""
        if cell in self._outcomes or cell not in self._start_set:
            return False
        start = Point(self._operator.equilibrium, cell)
        # Only the first start's progress is shown as the bound so far.
        with progress.collecting() if self._outcomes else nullcontext():
            outcome = _solve_start(self._selector, self._operator, start, self._eps, self._step_budget)
        self._outcomes[cell] = outcome
        if crossing := self._worst.crossing:
            progress.known("start", f"the worst start's t_mix is at least {count(crossing.low)}")
        return outcome is self._worst

    def _list_initial_cells(self) -> list[int]:
        """Return cells that are often the worst, after one in the lightest subclass, which may never mix."""
        operator, start_set = self._operator, self._start_set
        corners = [cell_named(operator.target, keyword) for keyword in ("low", "high")]
        cells = [cell for cell in corners if cell in start_set] or self._list_end_cells()
        subclasses = operator.classes.subclasses
        if subclasses is not None and not operator.classes.mixes:
            recurrent = start_set.components[subclasses[start_set.components] >= 0]
            masses = ergodicity.compute_subclass_masses(operator)[subclasses[recurrent]]
            candidates = map(self._find_densest_cell, recurrent[np.argsort(masses, kind="stable")])
            cells.insert(0, next((cell for cell in candidates if cell in start_set), cells[0]))
        return cells

    def _list_end_cells(self) -> list[int]:
        """Return a start in the first component and one in the last, or else the lightest start."""
        start_set, end_cells = self._start_set, []
        for index in (0, -1):
            cells = self._operator.cells_of(start_set.components[[index]])
            end_cells += cells[start_set.contains_cells(cells)][:1].tolist()
        return end_cells or [start_set.lightest_cell]

    def _find_densest_cell(self, component: int) -> int:
        cells = self._operator.cells_of(np.array([component]))
        return int(cells[self._operator.equilibrium.density.log_density_at(cells).argmax()])

    def _find_unmixed_cells(
        self, t: int, tolerance: float, known_bounds: Floats | None, budget: float | None
    ) -> list[int] | None:
        """Return one start whose TV may exceed eps at step `t`, [] if there is none, or None if unknown."""

        def find_cells(starts: PropagatedStarts) -> list[int]:
            candidate = starts.find_start_above(self._eps * (1 + TIE))
            return [candidate[0]] if candidate else []

        try:
            return query_starts(
                find_cells, self._selector, self._start_set, max(1, t), tolerance, known_bounds, budget
            )
        except LimitError:  # no method reaches step t
            return None

    def _verify_worst(self) -> Outcome | None:
        """Return the worst start once every other is proved to mix by then, or None if that fails."""
        margin = 0  # steps added for starts that rounding errors cannot distinguish from the worst
        slack = _INITIAL_SLACK
        bounds, bounds_step = np.ones(len(self._start_set.components)), 0
        self._run_ascent()
        while crossing := (worst := self._worst).crossing:
            if crossing.high is None or margin > 4 * (crossing.high + 1):
                return None
            if crossing.time and crossing.width > 100:  # a wider range avoids a search among ties
                margin = max(margin, 2 * (crossing.high - crossing.low))
            high = crossing.high + margin
            if high < bounds_step:  # the bounds hold only from their step on
                bounds[:] = 1.0
            bounds_step = high
            min_tolerance = max(10 * TOLERANCE, tolerance_at(high)) * self._eps
            tolerance = max(min_tolerance, slack * self._eps / (high + 1))
            unmixed_cells = self._find_unmixed_cells(high, tolerance, bounds, self._budget)
            if unmixed_cells is None:
                return None
            if not unmixed_cells:
                if high == 0 and self._evaluate_cell(self._start_set.lightest_cell):
                    continue
                return replace(worst, crossing=replace(crossing, high=high))
            if self._evaluate_cell(unmixed_cells[0]):
                self._run_ascent()
            elif tolerance > min_tolerance:
                slack = 0.0
            else:
                margin = max(1, 4 * margin, crossing.high - crossing.low)
        return worst

    def _run_ascent(self) -> None:
        """Improve the worst start by Hager's method, as in estimating a matrix's 1-norm.

        The *excess set* is where the distribution from the worst start so far exceeds the stationary one. One
        adjoint run gives its probability from every start, and the maximiser has at least as large a TV.
        """
        if self._operator.has_gibbs_modes:
            return
        for _ in range(_MAX_ASCENT_ITERATIONS):
            crossing = self._worst.crossing
            if not crossing or crossing.low < 2:
                return
            probabilities = self._compute_excess_probabilities(crossing.low - 1)
            if probabilities is None:
                return
            component = int(self._start_set.components[probabilities.argmax()])
            if not self._evaluate_cell(self._find_densest_cell(component)):
                return

    def _compute_excess_probabilities(self, t: int) -> Floats | None:
        """Return the excess set's probability at step `t` from each component, or a lower bound on it.

        Return None if the global search is as cheap.
        """
        operator, components = self._operator, self._start_set.components
        expansion, stepping_cost = self._selector.slow_modes, t * operator.step_cost
        can_step = stepping_cost < (costs.UNNOTICED if expansion else costs.CHEAP)
        if not (can_step or expansion) or self._selector.squaring_cost(t, t.bit_count()) < 4 * stepping_cost:
            return None
        try:
            state = self._selector.state_at(Stepper(operator, operator.begin(self._worst.start)), t)
        except LimitError:  # no method reaches step t
            return None
        indicator = 1.0 * (state > operator.stationary(t))
        if expansion and not can_step:
            errors = expansion.errors_from(components, t)
            coefficients = expansion.modes.vectors @ (expansion.modes.root * indicator)
            return np.where(errors < 1, expansion.points_from(components, t) @ coefficients - errors, 0.0)
        probabilities = indicator
        for step in reversed(range(operator.origin, t)):
            (probabilities,) = operator.adjoint.apply(probabilities[None], step)
        return np.asarray(probabilities[components])

    def _bound_worst(self) -> Outcome:
        """Return the slowest of a few more candidates, with an upper bound that holds for all starts."""
        operator, components = self._operator, self._start_set.components
        eigenpairs = self._selector.modes or (operator.mode_search.modes(1) if operator.mode_search else None)
        cells = [cell_named(operator.equilibrium, "mode"), self._start_set.lightest_cell]
        if eigenpairs and len(eigenpairs.gaps) > eigenpairs.lasting:
            # Add the extrema of the slowest eigenfunction, among the components where it is accurate.
            components = components[eigenpairs.root[components] > 1e-8 * eigenpairs.root.max()]
            values = eigenpairs.vectors[eigenpairs.lasting, components] / eigenpairs.root[components]
            cells += [self._find_densest_cell(components[k]) for k in (values.argmax(), values.argmin())]
        improvements = [self._evaluate_cell(cell) for cell in cells]
        if any(improvements):
            self._run_ascent()
        worst = self._worst
        if (crossing := worst.crossing) is None:
            return worst
        high = compute_upper_bound(self._start_set, eigenpairs, self._eps, crossing.low)
        max_high = _MAX_BOUND_RATIO * crossing.low
        # At a later step the eigenexpansion prunes more starts.
        for t in (2 * crossing.low, max_high) if eigenpairs else ():
            is_loose = max_high < (high or math.inf)
            if is_loose and self._find_unmixed_cells(t, TOLERANCE, None, costs.RETRY) == []:
                high = t
        return replace(worst, crossing=replace(crossing, high=high))
