"""A grid convergence study: one analysis on finer and wider adaptive grids, until it meets its tolerances."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple, Protocol

import numpy as np

from gridmix import progress
from gridmix.chain import Chain
from gridmix.errors import GridmixError, quiet
from gridmix.grids.graded import Graded
from gridmix.grids.grid import Grid
from gridmix.refinement.estimation import GridEstimate, History, estimate_quantities
from gridmix.refinement.loop import Refinement
from gridmix.refinement.operation_counts import CHEAP_OPERATIONS, count_step_operations
from gridmix.refinement.quantity import FIVE_DIGITS, TWO_DIGITS, Key, Quantities
from gridmix.refinement.richardson import REFINEMENT_RATIO


class _Effort(NamedTuple):
    """A study refines for as long as it misses these tolerances, up to `max_operations` over all grids."""

    min_tolerance: float  # relative; it replaces any stricter tolerance of a quantity
    time_tolerance: float  # in steps; an error that is always acceptable for a time
    max_operations: float


# The larger the error that remains, the more work is spent on it.
_EFFORTS = (_Effort(0.0, 0.05, 1.2e9), _Effort(0.01, 0.5, 2.4e10), _Effort(0.025, 0.5, 6e10))
_MAX_LEVEL = 12  # in either direction, which is 130 times the cells per unit length or the depth
_MIN_FIRST_LEVEL = -3  # of fineness, where the sampler's own grid is too large to begin on
_WIDTH_TOLERANCE = 0.1  # the relative change in the cell widths below which two grids count as the same
# Krylov steps per square root of the time scale, on a dense spectrum. The random walk on `funnel` takes 4-10.
_KRYLOV_FACTOR = 10
# A cell with a smaller one marks a dense spectrum. That walk's least is 0.009 on `funnel`, 0.1 on `banana`.
_MIN_EXIT_PROBABILITY = 0.03


class Direction(Enum):
    """A refinement changes the cell width or the range but not both, so that each has its own sequence."""

    WIDER = "depth"
    FINER = "fineness"


class Levels(NamedTuple):
    """A grid, whose fineness and depth are the first grid's times `REFINEMENT_RATIO` to these powers."""

    fineness: int = 0
    depth: int = 0

    def shift(self, direction: Direction, count: int = 1) -> Levels:
        if direction is Direction.FINER:
            return Levels(self.fineness + count, self.depth)
        return Levels(self.fineness, self.depth + count)


class Problem[Result](Protocol):
    """What a study needs of an analysis."""

    def solve(self, chain: Chain, /) -> Result:
        """Return the answer on the grid of `chain`."""

    def list_quantities(self, result: Result, chain: Chain, /) -> Quantities:
        """Return the quantities of `result` whose convergence is monitored."""

    def count_operations(self, chain: Chain, /) -> float:
        """Return the expected operations of `solve`."""


@dataclass(frozen=True)
class Solution[Result]:
    """The answer on one grid."""

    levels: Levels
    chain: Chain
    result: Result
    quantities: Quantities


class GridStudy[Result](Refinement[Direction, Key, GridEstimate]):
    """The refinement of an adaptive grid. `best` is the solution on the finest and widest grid so far."""

    def __init__(self, problem: Problem[Result], chain: Chain) -> None:
        self._problem = problem
        self._first_chain, self._coarsening_count = _coarsen_first_grid(problem, chain)
        # Each is None where the grid cannot be built, or the problem cannot be solved on it.
        self._chains: dict[Levels, Chain | None] = {Levels(): self._first_chain}
        self._solutions: dict[Levels, Solution[Result] | None] = {}
        self._pairs: dict[Direction, list[tuple[Solution[Result], Solution[Result]]]] = {
            direction: [] for direction in Direction
        }
        self._open_directions = set(Direction)
        self._halved: Solution[Result] | None = None
        self._operation_count = self._step_operation_count = 0.0  # summed over the grids solved
        self.best = self._solutions[Levels()] = self._solve(Levels(), self._first_chain)
        is_high_accuracy = (
            self._first_chain.acceptance is None
            and chain.request.tolerance < FIVE_DIGITS
            and len(chain.grid.axes) <= 2
        )
        base_effort = _EFFORTS[0]._replace(min_tolerance=0.0 if is_high_accuracy else TWO_DIGITS)
        self._efforts = (base_effort, *_EFFORTS[1:])

    @property
    def solutions(self) -> list[Solution[Result]]:
        """The solutions on distinct grids, from the coarsest."""
        distinct = {id(solution.result): solution for solution in self._solutions.values() if solution}
        return sorted(distinct.values(), key=lambda solution: solution.levels)

    def run(self, *, is_thorough: bool = False) -> Mapping[Key, GridEstimate]:
        """Run the loop after a pilot on cheaper grids. If `is_thorough`, add a wider and a finer grid."""
        self._solve_pilot_grids()
        estimates = super().run()
        has_fixed_cells = _has_fixed_cells(self._first_chain)
        for direction in Direction if is_thorough else ():
            if self._can_refine(direction, _EFFORTS[-1].max_operations):
                self.solve(direction)
        if has_fixed_cells:  # the answer stays on the user's cells, and halving them shows their error
            with suppress(GridmixError), quiet(), progress.collecting():
                self._halved = self._solve_unless_known(self.best.levels, self.best.chain.refined(2))
        return self.estimate() if is_thorough or has_fixed_cells else estimates

    def solve(self, discretization: Direction) -> None:
        """Solve on the next grid in a direction, which becomes `best` unless it fails or is no different."""
        solution = self._find_neighbour(self.best, discretization, 1)
        if solution is None or self._loses_a_converged_quantity(solution):
            self._open_directions.discard(discretization)
            return
        pairs = self._pairs[discretization]
        if discretization is Direction.WIDER and self.best.levels.depth == 0:
            del pairs[-1:]  # the pilot's trial, which this pair repeats on finer cells
        pairs.append((self.best, solution))
        self.best = solution

    def estimate(
        self, list_quantities: Callable[[Result], Quantities] | None = None
    ) -> dict[Key, GridEstimate]:
        """Return estimates of the monitored quantities, or of those that `list_quantities` returns."""

        def get_quantities(solution: Solution[Result]) -> Quantities:
            return solution.quantities if list_quantities is None else list_quantities(solution.result)

        finer, wider = (
            [(get_quantities(before), get_quantities(after)) for before, after in self._pairs[direction]]
            for direction in (Direction.FINER, Direction.WIDER)
        )
        halved = get_quantities(self._halved) if self._halved else None
        depth = self.best.levels.depth
        is_trial = any(after.levels.depth > depth for _, after in self._pairs[Direction.WIDER])
        return estimate_quantities(History(get_quantities(self.best), finer, wider, halved, is_trial))

    def refine(self, estimates: Mapping[Key, GridEstimate]) -> Direction | None:
        """Return a direction that some quantity needs, and whose next grid is within the size limit."""
        for effort in self._efforts:
            for direction in _select_directions(estimates, effort):
                if self._can_refine(direction, effort.max_operations):
                    return direction
        return None

    def _solve_pilot_grids(self) -> None:
        """Start both sequences: with two coarser grids, and with a wider one on coarse cells."""
        first = self.best
        if self._coarsening_count and self._can_refine(Direction.FINER, _EFFORTS[-1].max_operations):
            self.solve(Direction.FINER)
        self._extend_backwards(Direction.FINER, first, 2 if self._coarsening_count <= 1 else 1)
        if _covers_domain(self._first_chain):
            self._open_directions.discard(Direction.WIDER)
            return
        coarse = self._solutions.get(Levels(fineness=-1)) or first
        if wider := self._find_neighbour(coarse, Direction.WIDER, 1):
            self._pairs[Direction.WIDER].append((coarse, wider))
        has_fixed_cells = _has_fixed_cells(self._first_chain)  # which a wider range would only make coarser
        if wider is None or has_fixed_cells:
            self._open_directions.discard(Direction.WIDER)
        if not has_fixed_cells and (wider is None or self._is_range_in_doubt()):
            self._extend_backwards(Direction.WIDER, coarse, 3)

    def _is_range_in_doubt(self) -> bool:
        estimates = self.estimate()
        is_any_missing = any(np.isnan(estimate.error).all() for estimate in estimates.values())
        return is_any_missing or Direction.WIDER in _select_directions(estimates, self._efforts[0])

    def _extend_backwards(self, direction: Direction, later: Solution[Result], pair_count: int) -> None:
        """Extend a sequence to `pair_count` pairs with coarser or narrower grids, which are cheap."""
        pairs = self._pairs[direction]
        while len(pairs) < pair_count and (earlier := self._find_neighbour(later, direction, -1)):
            pairs.insert(0, (earlier, later))
            later = earlier

    def _loses_a_converged_quantity(self, solution: Solution[Result]) -> bool:
        """Return whether a quantity that meets the loosest tolerance is missing on a larger grid."""
        missing = [key for key, quantity in solution.quantities.items() if np.isnan(quantity.value).all()]
        estimates = self.estimate() if missing else {}
        tolerance = _EFFORTS[-1].min_tolerance
        return any(
            key in estimates and np.all(estimates[key].error <= tolerance * estimates[key].quantity.magnitude)
            for key in missing
        )

    def _can_refine(self, direction: Direction, max_operations: float) -> bool:
        """Return whether there is a next grid in `direction` that keeps the study within `max_operations`."""
        levels = self.best.levels.shift(direction)
        if direction not in self._open_directions or max(levels) > _MAX_LEVEL:
            return False
        extra_steps = max(map(_estimate_extra_steps, self.solutions))
        remaining = max_operations - self._operation_count - extra_steps * self._step_operation_count

        def count_operations(chain: Chain) -> float:
            return self._problem.count_operations(chain) + extra_steps * count_step_operations(chain)

        # The count grows at least as the cells do, which often rules a grid out before it is built.
        axis_count = len(self.best.chain.grid.intervals) if direction is Direction.FINER else 0
        if REFINEMENT_RATIO**axis_count * count_operations(self.best.chain) > remaining:
            return False
        chain = self._discretize(levels)
        return chain is not None and count_operations(chain) <= remaining

    def _discretize(self, levels: Levels) -> Chain | None:
        """Return the chain at `levels`; None if that grid is too large, or too coarse for the sampler."""
        if levels not in self._chains:
            self._chains[levels] = None
            with suppress(GridmixError), quiet(), progress.collecting():
                self._chains[levels] = regrid_chain(self._first_chain, levels)
        return self._chains[levels]

    def _find_neighbour(
        self, solution: Solution[Result], direction: Direction, count: int
    ) -> Solution[Result] | None:
        """Return the solution `count` levels away; None if there is none, or its grid is the same."""
        levels = solution.levels.shift(direction, count)
        if levels not in self._solutions:
            self._solutions[levels] = None
            if (chain := self._discretize(levels)) is not None:
                with suppress(GridmixError), quiet(), progress.collecting():
                    self._solutions[levels] = self._solve_unless_known(levels, chain)
        neighbour = self._solutions[levels]
        return None if neighbour is None or neighbour.result is solution.result else neighbour

    def _solve_unless_known(self, levels: Levels, chain: Chain) -> Solution[Result]:
        for solution in self.solutions:
            if _is_same_grid(solution.chain.grid, chain.grid):
                return replace(solution, levels=levels)
        progress.report(f"checking the answer on {chain.grid} cells")
        return self._solve(levels, chain)

    def _solve(self, levels: Levels, chain: Chain) -> Solution[Result]:
        self._operation_count += self._problem.count_operations(chain)
        self._step_operation_count += count_step_operations(chain)
        result = self._problem.solve(chain)
        return Solution(levels, chain, result, self._problem.list_quantities(result, chain))


def regrid_chain(chain: Chain, levels: Levels) -> Chain:
    """Return `chain` on the adaptive grid that is `levels` away from its own."""
    request = chain.request
    fineness = request.fineness * REFINEMENT_RATIO**levels.fineness
    depth = request.depth * REFINEMENT_RATIO**levels.depth
    return chain.regridded(replace(request, fineness=fineness, depth=depth))


def has_step_size(chain: Chain) -> bool:
    """Return whether the sampler's step size limits the cell width of an adaptive grid."""
    return chain.request.widest is not None


def _coarsen_first_grid[Result](problem: Problem[Result], chain: Chain) -> tuple[Chain, int]:
    """Return a cheap chain to begin on, if a step size makes `chain` expensive, and the levels between."""
    count = 0
    if has_step_size(chain) and problem.count_operations(chain) > 2 * CHEAP_OPERATIONS:
        while count < -_MIN_FIRST_LEVEL and problem.count_operations(chain) > CHEAP_OPERATIONS:
            chain, count = regrid_chain(chain, Levels(fineness=-1)), count + 1
    return chain, count


def _select_directions(estimates: Mapping[Key, GridEstimate], effort: _Effort) -> list[Direction]:
    """Return the directions in which refinement would bring some quantity nearer to its tolerance."""
    is_needed = dict.fromkeys(Direction, False)
    for estimate in estimates.values():
        quantity = estimate.quantity
        if any(np.all(estimates[key].is_diverging) for key in quantity.prerequisites):
            continue
        can_improve = ~estimate.is_diverging & np.isfinite(quantity.value)
        tolerance = np.maximum(quantity.tolerance, effort.min_tolerance) * quantity.magnitude
        # A change of range also shifts the cells, so it shows nothing that is as small as their error.
        range_tolerance = np.maximum(2 * estimate.cell_error, tolerance / 2)
        if quantity.is_time:
            range_tolerance = np.maximum(range_tolerance, _EFFORTS[-1].time_tolerance / 2)
            time = float(quantity.value) + estimate.correction
            # An error that leaves the time's ceiling certain is acceptable too.
            tolerance = np.maximum(tolerance, max(abs(time - round(time)), effort.time_tolerance))
        is_too_coarse = (estimate.cell_error > tolerance / 2) & (estimate.error > tolerance)
        is_needed[Direction.WIDER] |= bool(np.any(can_improve & (estimate.range_error > range_tolerance)))
        is_needed[Direction.FINER] |= bool(np.any(can_improve & is_too_coarse))
    return [direction for direction in Direction if is_needed[direction]]


def _estimate_extra_steps[Result](solution: Solution[Result]) -> float:
    """Return the steps that a dense spectrum adds to an analysis, as in the neck of a funnel.

    Each cell that is rarely left has a slow eigenpair of its own. The steps of a Krylov method then grow as
    the square root of the chain's time scale, up to the number of states.
    """
    exit_probabilities = solution.chain.operator.leaving if has_step_size(solution.chain) else None
    if exit_probabilities is None or exit_probabilities.min() >= _MIN_EXIT_PROBABILITY:
        return 0.0
    quantities = (solution.quantities.get(Key(name)) for name in ("t_mix", "median", "relaxation_time"))
    times = (float(quantity.value) for quantity in quantities if quantity and not quantity.nonexistence)
    time_scale = max(filter(math.isfinite, times), default=0.0)
    return min(_KRYLOV_FACTOR * math.sqrt(time_scale), exit_probabilities.size)


def _has_fixed_cells(chain: Chain) -> bool:
    """Return whether the user fixed the cell count of an axis whose range is adaptive."""
    given = chain.target.given
    return any(given.axes[axis].is_unbounded and axis not in given.unset for axis in given.intervals)


def _covers_domain(chain: Chain) -> bool:
    """Return whether the grid omits no tail, not even next to a pole."""
    return all(
        (axis.low, axis.high) == (domain.low, domain.high)
        and not (isinstance(axis, Graded) and any(axis.poles))
        for axis, domain in zip(chain.grid.axes, chain.target.given.axes, strict=True)
    )


def _is_same_grid(first: Grid, second: Grid) -> bool:
    """Return whether the shapes and ranges are equal, and the cell widths within `_WIDTH_TOLERANCE`."""
    return first.shape == second.shape and all(
        np.array_equal(first.edges(name)[[0, -1]], second.edges(name)[[0, -1]])
        and np.allclose(first.widths(name), second.widths(name), rtol=_WIDTH_TOLERANCE, atol=0)
        for name in first.names
    )
