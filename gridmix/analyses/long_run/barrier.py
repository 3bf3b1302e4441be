"""The detection of a barrier between modes that the chain practically never crosses."""

import numpy as np
lazy from scipy.ndimage import distance_transform_edt, label

from gridmix.arrays import Ints
from gridmix.grids.cell_function import CellFunction
from gridmix.grids.density import Ridge
from gridmix.operators.grid_operator import GridOperator
from gridmix.operators.stepping import push_state
from gridmix.targets.target import Target

MAX_BARRIER_RATE = 1e-9  # crossings per step; no practical run would contain one
_EXCLUDED_MASS = 1e-6  # modes are the connected components of the densest region that holds all other mass
_MIN_RESOLVED_RATE = 1e-15  # a smaller probability per step may be lost in a step's rounding


def describe_barrier(operator: GridOperator) -> str | None:
    """Return a note on the two heaviest modes, if the heaviest is entered at under `MAX_BARRIER_RATE`."""
    grid, target, density = operator.grid, operator.target, operator.target.density
    if isinstance(density, Ridge) or not grid.intervals:
        return None
    is_dense = density.log_densities.reshape(grid.shape) >= density.bulk_level(1 - _EXCLUDED_MASS)
    labels, mode_count = label(is_dense, np.ones((3,) * len(grid.axes)))
    if mode_count < 2:
        return None
    masses = np.bincount(labels.ravel(), target.law.ravel())[1:]
    heaviest, second = (np.argsort(-masses)[:2] + 1).tolist()
    nearest = distance_transform_edt(labels == 0, return_distances=False, return_indices=True)
    basins = labels[tuple(nearest)].ravel()
    outside_fractions = operator.average(
        CellFunction(grid, lambda cells: basins[cells.flat] != heaviest, "the other modes")
    )
    state = operator.stationary(operator.origin) * outside_fractions
    inflow = float(push_state(operator, state, operator.origin, operator.period) @ (1 - outside_fractions))
    rate = inflow / float(state.sum()) / operator.period
    if not rate < MAX_BARRIER_RATE:
        return None
    modes = " and ".join(_describe_mode(target, np.flatnonzero(basins == k)) for k in (heaviest, second))
    qualifier = "about" if rate > _MIN_RESOLVED_RATE else "less than"
    frequency = f"{qualifier} once in {1 / max(rate, _MIN_RESOLVED_RATE):.0e} steps"
    return f"in practice the chain never crosses between the modes near {modes}: {frequency}"


def _describe_mode(target: Target, cells: Ints) -> str:
    """Return the densest point among `cells` and their total mass, as text."""
    point = target.grid.point(int(cells[target.density.log_density_at(cells).argmax()]))
    mass = float(np.exp(target.density.at(cells)).sum())
    return f"{target.grid.describe_point(float(f'{x:.3g}') for x in point)} ({100 * mass:.3g}% of the mass)"
