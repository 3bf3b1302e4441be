"""The worst start of the continuous chain, within the bulk or in a bounded domain.

All cells are searched once, on a coarse grid. On each grid of the study, the start is then only improved
locally: along the bulk's boundary, where it usually lies, or by an ascent among cells.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from gridmix import costs, progress
from gridmix.analyses.mixing.all_starts import StartSet
from gridmix.analyses.mixing.worst_start import Outcome, likely_worst, outcome_near, outcome_of
from gridmix.arrays import Mask
from gridmix.chain import Chain
from gridmix.errors import GridmixError, quiet
from gridmix.grids.density import BULK
from gridmix.grids.graded import Graded
from gridmix.grids.grid import Grid
from gridmix.refinement.bulk_edge import Coordinates, compute_bulk_level, find_slowest_on_contour, round_point
from gridmix.refinement.operation_counts import CHEAP_OPERATIONS, count_step_operations
from gridmix.refinement.richardson import REFINEMENT_RATIO
from gridmix.refinement.study import Levels, has_step_size, regrid_chain
from gridmix.results.base import UNREACHABLE
from gridmix.solvers.choice import Chooser
from gridmix.solvers.crossing import Crossing
from gridmix.targets.start import Name, Point, start_of

# Fractions of the worst time. A cell this slow is moved to the boundary; a point this slow stays a candidate.
_MIN_CELL_FRACTION, _MIN_CANDIDATE_FRACTION = 0.9, 0.98
_SEARCH_STEP_COUNT = 2000  # about what a search of all starts takes
_MAX_ROUND_OPERATIONS = 6e8  # for one round of such a search
_MIN_END_MASS = 1e-4  # an end cell with less has been graded towards a singularity, and is no regular bound
_MIN_EXIT_PROBABILITY = 1e-4  # a smaller one differs from grid to grid, and gives only a lower bound
_MAX_ASCENT_STEPS = 4  # of up to three cells each
_START_PRECISION = 0.01  # the fraction of a cell to which a start's coordinates are rounded


class WorstStartSearch:
    """Finds the outcome from `start` on each grid of one study, and keeps the candidates between grids.

    `start` is `worst`, `bulk`, or any other start, which needs no search.
    """

    def __init__(self, chain: Chain, start: object, eps: float) -> None:
        self._chain, self._start, self._eps = chain, start, eps
        keyword = start if isinstance(start, str) and chain.is_chosen else None
        self._is_bulk = keyword == "bulk" and bool(chain.grid.intervals)
        self._is_bounded_worst = keyword == "worst" and not chain.target.is_unbounded
        self._full_searches: list[Outcome] = []
        self._coarse_worst: tuple[Grid, Outcome] | None = None
        self._candidates: list[Coordinates] | None = None
        self._level = math.nan  # of the bulk's boundary; the first grid gives it accurately enough
        self._fixed_point: Name | None = None
        self._unreachable: Outcome | None = None  # a lower bound that no other grid would improve

    @property
    def is_truncated(self) -> bool:
        """True if every search of all cells ran out of budget, so that a slower start may exist."""
        return bool(self._full_searches) and all(search.is_truncated for search in self._full_searches)

    def find_start_to_cover(self) -> object:
        """Return the start that every grid must cover.

        With a step size, the bulk's worst point is found here, once. The time is flat at its maximum, so for
        two or three digits the point need not move again.
        """
        if not (self._is_bulk and has_step_size(self._chain) and self._get_candidates(self._chain)):
            return self._start
        candidates = self._get_candidates(self._chain)
        self._fixed_point = candidates[0]
        chains = (regrid_chain(self._chain, Levels(fineness=level)) for level in (0, -1))
        if chain := next(filter(_is_cheap_to_search, chains), None):
            ascent = _BoundaryAscent(Chooser(chain.operator), chain, self._eps, self._level)
            # An ascent can overshoot a sharp tip, so the points from which it began still count.
            initial = [ascent.compute_outcome(point) for point in candidates]
            outcomes = filter(None, (ascent.ascend_from_points(candidates), *initial))
            self._fixed_point = max(outcomes, key=_get_time).start.name
        return self._fixed_point

    def find_outcome(self, chooser: Chooser, chain: Chain, start: object) -> Outcome:
        """Return the outcome on the grid of `chain`. `start` may be `bulk` in a study of `worst`."""
        if self._unreachable is not None:
            return replace(self._unreachable, start=start_of(chain.equilibrium, self._unreachable.start.name))
        keyword = start if isinstance(start, str) and chain.is_chosen else None
        if keyword == "bulk" and chain.grid.intervals:
            outcome = self._search_bulk(chooser, chain)
        elif keyword == "worst" and self._is_bounded_worst and _is_proof_expensive(chain):
            outcome = self._search_domain(chooser, chain)
        else:
            outcome = outcome_of(chooser, chain.operator, start, self._eps)
        crossing, is_point = outcome.crossing, chain.is_chosen and isinstance(outcome.start.name, tuple)
        if is_point and crossing and crossing.high is None and crossing.low > UNREACHABLE:
            self._unreachable = outcome
        return outcome

    def _search_all_cells(self, chooser: Chooser, chain: Chain, *, is_bulk: bool) -> Outcome:
        """Return the slowest cell found. A proof holds for one grid only, so it is made only if cheap."""
        if _is_proof_expensive(chain):
            min_level = chain.target.density.bulk_level(BULK) if is_bulk else -math.inf
            budget = costs.seconds(streamed=_MAX_ROUND_OPERATIONS)
            outcome = likely_worst(chooser, StartSet(chain.operator, min_level), self._eps, budget)
        else:
            outcome = outcome_of(chooser, chain.operator, "bulk" if is_bulk else "worst", self._eps)
        self._full_searches.append(outcome)
        return outcome

    def _search_domain(self, chooser: Chooser, chain: Chain) -> Outcome:
        """Ascend from the worst cells of a coarse grid, or search all cells if that grid cannot tell."""
        if self._coarse_worst is None:
            try:
                with quiet(), progress.collecting():
                    coarse = _coarsen(chain)
                    coarse_chooser = Chooser(coarse.operator, needs_gap=True)
                    worst = self._search_all_cells(coarse_chooser, coarse, is_bulk=False)
            except GridmixError:  # too coarse for the sampler
                return self._search_all_cells(chooser, chain, is_bulk=False)
            self._coarse_worst = coarse.grid, worst
        coarse_grid, worst = self._coarse_worst
        if (worst_cell := _get_mixing_cell(worst)) is None:
            return self._search_all_cells(chooser, chain, is_bulk=False)
        cells = [_map_cell(cell, coarse_grid, chain.grid) for cell in (worst_cell, *worst.rivals)]
        return outcome_near(chooser, chain.operator, cells, self._eps)

    def _search_bulk(self, chooser: Chooser, chain: Chain) -> Outcome:
        if self._fixed_point is not None:
            return outcome_of(chooser, chain.operator, self._fixed_point, self._eps)
        if outcome := _find_sticky_start(chain, self._eps):
            return outcome
        candidates = self._get_candidates(chain)
        ascent = _BoundaryAscent(chooser, chain, self._eps, self._level)
        if outcome := ascent.ascend_from_points(candidates):
            return outcome
        worst = self._search_all_cells(chooser, chain, is_bulk=True)
        return max(filter(None, (worst, ascent.ascend(_get_mixing_cell(worst)))), key=_get_time)

    def _get_candidates(self, chain: Chain) -> list[Coordinates]:
        """Return the boundary's points that may be the worst start; none if each grid needs a full search."""
        if self._candidates is None:
            self._level, self._candidates = compute_bulk_level(chain.target), []
            if len(chain.grid.intervals) == len(chain.grid.axes):
                # A GridmixError means that the grid is too coarse for the sampler.
                with suppress(GridmixError), quiet(), progress.collecting():
                    self._candidates = self._find_candidates(_coarsen(chain))
        return self._candidates

    def _find_candidates(self, coarse: Chain) -> list[Coordinates]:
        # With a step size the chain sticks towards a pole, so that the worst start itself lies at that end.
        if _find_sticky_start(coarse, self._eps) if has_step_size(coarse) else _may_reach_a_pole(coarse):
            return []
        chooser = Chooser(coarse.operator)
        ascent = _BoundaryAscent(chooser, coarse, self._eps, self._level)
        worst = self._search_all_cells(chooser, coarse, is_bulk=True)
        cell = _get_mixing_cell(worst)
        best = None if cell is None or _is_end_cell(coarse.grid, cell) else ascent.ascend(cell)
        if best is None or (time := _get_time(best)) < _MIN_CANDIDATE_FRACTION * _get_time(worst):
            return []
        cells = (c for c in _find_extreme_cells(coarse) if ascent.compute_time(c) > _MIN_CELL_FRACTION * time)
        outcomes = filter(None, (best, *map(ascent.ascend, cells)))
        names = [
            outcome.start.name for outcome in outcomes if _get_time(outcome) >= _MIN_CANDIDATE_FRACTION * time
        ]
        return _drop_near_duplicates(coarse.grid, [name for name in names if isinstance(name, tuple)])


class _BoundaryAscent:
    """Maximises the mixing time locally along the contour at the log-density `level`, on one grid."""

    def __init__(self, chooser: Chooser, chain: Chain, eps: float, level: float) -> None:
        self._chooser, self._chain, self._eps, self._level = chooser, chain, eps, level
        self.compute_time = cache(self._compute_time)

    def compute_outcome(self, start: object) -> Outcome:
        with progress.collecting():
            return outcome_of(self._chooser, self._chain.operator, start, self._eps)

    def _compute_time(self, cell: int) -> float:
        if self._chain.target.density.at(np.array([cell]))[0] == -math.inf:
            return math.nan
        return _get_time(self.compute_outcome(Point(self._chain.equilibrium, cell)))

    def ascend(self, cell: int | None) -> Outcome | None:
        """Return the outcome from the slowest point near `cell`; None if the contour does not pass there."""
        if cell is None:
            return None
        grid = self._chain.grid
        for _ in range(_MAX_ASCENT_STEPS):
            indices = find_slowest_on_contour(self._chain.target, self._level, cell, self.compute_time)
            if indices is None:
                return None
            if np.abs(indices - np.unravel_index(cell, grid.shape)).max() < 2:
                break
            cell = int(np.ravel_multi_index(tuple(indices.round().astype(int)), grid.shape))
        assert indices is not None
        return self.compute_outcome(round_point(grid, indices, _START_PRECISION))

    def ascend_from_points(self, points: Iterable[Coordinates]) -> Outcome | None:
        outcomes = (self.ascend(self._chain.grid.cell(point)) for point in points)
        return max(filter(None, outcomes), key=_get_time, default=None)


def _get_time(outcome: Outcome) -> float:
    return outcome.crossing.interpolated if outcome.crossing else math.inf


def _get_mixing_cell(outcome: Outcome) -> int | None:
    """Return the cell of a start that has a single positive mixing time, and otherwise None."""
    has_time = outcome.crossing is not None and outcome.crossing.time
    return outcome.start.cell if has_time and isinstance(outcome.start, Point) else None


def _is_proof_expensive(chain: Chain) -> bool:
    return chain.operator.classes.mixes and not chain.operator.has_gibbs_modes


def _is_cheap_to_search(chain: Chain) -> bool:
    return _SEARCH_STEP_COUNT * count_step_operations(chain) < CHEAP_OPERATIONS


def _coarsen(chain: Chain) -> Chain:
    """Return `chain` two levels below the default fineness, or three if a search there is still expensive."""

    def regrid(level: int) -> Chain:
        fineness = min(chain.request.fineness, REFINEMENT_RATIO**level)
        return chain.regridded(replace(chain.request, fineness=fineness))

    coarse = regrid(-2)
    is_expensive = has_step_size(chain) and chain.target.is_unbounded and not _is_cheap_to_search(coarse)
    return regrid(-3) if is_expensive else coarse


def _map_cell(cell: int, source: Grid, destination: Grid) -> int:
    """Return the cell of `destination` at `cell` of `source`. An end of an axis maps to that end."""
    old, new = (np.unravel_index(grid.cell(source.point(cell)), grid.shape) for grid in (source, destination))
    indices = [
        0 if old_index == 0 else size - 1 if old_index == old_size - 1 else index
        for old_index, index, old_size, size in zip(old, new, source.shape, destination.shape, strict=True)
    ]
    return int(np.ravel_multi_index(indices, destination.shape))


def _find_sticky_start(chain: Chain, eps: float) -> Outcome | None:
    """Return a start in the bulk that is almost never left, with the lower bound on its time that follows."""
    if not has_step_size(chain) or chain.operator.leaving is None:
        return None
    exit_probabilities = np.where(_get_bulk_mask(chain).ravel(), chain.operator.leaving, 1.0)
    cell = int(exit_probabilities.argmin())
    max_remaining_mass = eps + math.exp(chain.operator.log_components[cell])
    if exit_probabilities[cell] >= _MIN_EXIT_PROBABILITY or max_remaining_mass >= 1:
        return None
    min_time = int(math.log(max_remaining_mass) / math.log1p(-_MIN_EXIT_PROBABILITY))
    return Outcome(Point(chain.equilibrium, cell), Crossing(min_time, min_time, None))


def _get_bulk_mask(chain: Chain) -> Mask:
    density = chain.target.density
    return (density.log_densities >= density.bulk_level(BULK)).reshape(chain.grid.shape)


def _may_reach_a_pole(chain: Chain) -> bool:
    """Return whether the bulk reaches an end past which a wider grid may have further starts."""
    is_in_bulk = _get_bulk_mask(chain)
    return any(
        axis.poles[end] or chain.target.marginal(name)[end] < _MIN_END_MASS
        for k, (name, axis) in enumerate(zip(chain.grid.names, chain.grid.axes, strict=True))
        for end in (0, -1)
        if isinstance(axis, Graded) and is_in_bulk.take(end, axis=k).any()
    )


def _is_end_cell(grid: Grid, cell: int) -> bool:
    indices = np.unravel_index(cell, grid.shape)
    return any(index in (0, size - 1) for index, size in zip(indices, grid.shape, strict=True))


def _find_extreme_cells(chain: Chain) -> list[int]:
    """Return the cells of the bulk with the least and the greatest index along each axis."""
    cells = np.flatnonzero(_get_bulk_mask(chain))
    axis_indices = np.unravel_index(cells, chain.grid.shape)
    return [int(cells[select(indices)]) for indices in axis_indices for select in (np.argmin, np.argmax)]


def _drop_near_duplicates(grid: Grid, points: list[Coordinates]) -> list[Coordinates]:
    """Return `points` without those that are within two cells of an earlier one."""
    indices = np.array([np.unravel_index(grid.cell(point), grid.shape) for point in points])
    return [
        point for k, point in enumerate(points) if (np.abs(indices[:k] - indices[k]).max(axis=1) > 2).all()
    ]
