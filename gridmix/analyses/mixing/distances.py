"""Distances at one step, over all starts in the support."""

import math
from collections.abc import Callable

import numpy as np
lazy from scipy.spatial.distance import pdist

from gridmix import progress
from gridmix.analyses.mixing.all_starts import StartSet
from gridmix.analyses.mixing.farthest_start import MAX_EXHAUSTIVE_STARTS, PropagatedStarts, query_starts
from gridmix.arrays import Floats
from gridmix.errors import LimitError
from gridmix.limits import require_memory
from gridmix.operators.grid_operator import GridOperator
from gridmix.solvers.choice import TOLERANCE, Chooser
from gridmix.solvers.stepper import Stepper
from gridmix.targets.start import Point, cell_named


def compute_worst_distance(operator: GridOperator, selector: Chooser, t: int) -> float:
    """Return d(t), the largest TV distance to the stationary distribution at step `t`."""
    equilibrium = operator.equilibrium
    if t == 0:
        return Point(equilibrium, StartSet(operator).lightest_cell).tv
    if operator.worst_cells:
        stepper = Stepper(operator, operator.begin(Point(equilibrium, operator.worst_cells[0])))
        return operator.distance(selector.state_at(stepper, t), t)
    initial_cell = cell_named(equilibrium, "low")
    return _query_accurately(lambda starts: starts.maximize_distance(initial_cell), selector, operator, t)


def compute_pair_distance(operator: GridOperator, selector: Chooser, t: int) -> float:
    """Return d̄(t), the largest TV distance between the distributions at step `t` from two starts."""
    equilibrium = operator.equilibrium
    if t == 0:
        return float(cell_named(equilibrium, "low") != cell_named(equilibrium, "high"))
    if len(operator.worst_cells) == 2:
        first, second = (operator.begin(Point(equilibrium, cell)) for cell in operator.worst_cells)
        stepper = Stepper(operator, operator.stationary(operator.origin) + first - second)
        return operator.distance(selector.state_at(stepper, t), t)
    return _query_accurately(lambda starts: _compute_diameter(starts.make_accurate()), selector, operator, t)


def _compute_diameter(starts: PropagatedStarts) -> float:
    """Return the largest TV distance between two of the distributions in `starts`."""
    operator = starts.operator
    if operator.grid.size <= MAX_EXHAUSTIVE_STARTS:
        cells = np.flatnonzero(starts.start_set.contains_cells(np.arange(operator.grid.size)))
        states = map(starts.basis.state, starts.compute_points(cells))
        distributions = np.array([operator.law(state).ravel() for state in states])
        return float(pdist(distributions, "cityblock").max(initial=0.0) / 2)
    # The distance from a distribution to the farthest start is itself convex, so the same search applies.
    centre = operator.stationary(operator.origin)[starts.start_set.components] @ starts.points
    end_cells = np.array([cell_named(operator.equilibrium, keyword) for keyword in ("low", "high")])

    def compute_eccentricity(point: Floats) -> float:
        def compute_separation(other: Floats) -> float:
            return starts.compute_distance(centre + point - other)

        separations = [compute_separation(end) for end in starts.compute_points(end_cells)]
        return starts.maximize_distance(int(end_cells[np.argmax(separations)]), compute_separation)

    return starts.maximize_distance(int(end_cells[0]), compute_eccentricity)


def compute_start_map(operator: GridOperator, t: int, stride: int) -> Floats:
    """Return TV at step `t` from every `stride`-th cell along each axis, with NaN outside the support."""
    mesh = np.ix_(*(np.arange(0, size, stride) for size in operator.grid.shape))
    start_count = math.prod(indices.size for indices in mesh)
    require_memory(32 * start_count, f"a map of {start_count:,} starts", f"use a stride above {stride}")
    cells = np.ravel_multi_index(mesh, operator.grid.shape)
    log_masses = operator.equilibrium.density.at(cells)
    is_start, tv = operator.can_start(log_masses), np.full(cells.shape, np.nan)
    start_cells = cells[is_start]

    def compute_distances(starts: PropagatedStarts) -> list[float]:
        distances = []
        required_indices = starts.start_set.component_indices[np.unique(operator.components(start_cells)[0])]
        for index, cell in enumerate(start_cells.tolist()):
            progress.report(f"mapping the starts: {index:,} of {len(start_cells):,}")
            distances.append(starts.compute_cell_distance(cell, is_required=True))
            if (index + 1).bit_count() == 1:  # after 1, 2, 4, … cells
                starts.require_budget(required_indices)
        return distances

    if t == 0:
        tv[is_start] = -np.expm1(log_masses[is_start])
    else:
        tv[is_start] = _query_accurately(compute_distances, Chooser(operator), operator, t)
    return tv


def _query_accurately[Answer](
    query: Callable[[PropagatedStarts], Answer], selector: Chooser, operator: GridOperator, t: int
) -> Answer:
    """Return `query` of the distributions at step `t` from all starts, each within `TOLERANCE`."""

    def query_if_accurate(starts: PropagatedStarts) -> Answer | None:
        return None if starts.tolerance == math.inf and starts.errors.max() > TOLERANCE else query(starts)

    answer = query_starts(query_if_accurate, selector, StartSet(operator), t, TOLERANCE)
    if answer is None:
        raise LimitError(
            f"no solver reaches t={t:.6g} from all the starts of {operator.grid} cells; use fewer cells, "
            "or mixing_time for bounds"
        )
    return answer
