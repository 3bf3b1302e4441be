"""Independent draws from a target: from its continuous density where it has one, by rejection sampling."""

import math

import numpy as np

from gridmix.arrays import Floats, Ints
from gridmix.errors import InputError
from gridmix.grids.cell_function import BLOCK
from gridmix.grids.density import Density
from gridmix.grids.graded import Graded
from gridmix.grids.grid import Interval
from gridmix.grids.neighbours import highest_nearby

# The rejection envelope exceeds the highest adjacent midpoint, since a smooth peak between them is higher.
_LOG_MARGIN = math.log(1.1)
_MAX_LOG_MARGIN = math.log(30)
_MAX_EXCESS_MASS = 1e-5  # the fraction of the mass that may lie above the envelope


def draw_points(density: Density, count: int, rng: np.random.Generator, *, is_function: bool) -> Floats:
    """Return `count` draws as rows. Unless `is_function`, the density is uniform within each cell."""
    if not is_function or not density.grid.intervals:
        return _propose_points(density, _draw_cells(np.exp(density.log_masses).cumsum(), count, rng), rng)[0]
    envelope = highest_nearby(density.log_masses, density.grid.intervals).ravel()
    cumulative, log_margin = np.exp(envelope).cumsum(), _LOG_MARGIN
    while log_margin <= _MAX_LOG_MARGIN:
        accepted, accepted_count, excess, max_ratio = [], 0, 0.0, 0.0
        while accepted_count < count:
            proposal_count = (count - accepted_count) * cumulative[-1] * math.exp(log_margin)
            cells = _draw_cells(cumulative, min(BLOCK, int(1.05 * proposal_count) + 100), rng)
            points, log_masses = _propose_points(density, cells, rng, evaluates_density=True)
            ratios = np.exp(log_masses - envelope[cells] - log_margin)
            accepted.append(points[rng.random(len(cells)) < ratios])
            accepted_count, max_ratio = accepted_count + len(accepted[-1]), max(max_ratio, ratios.max())
            excess += (ratios - 1).clip(min=0).sum()
        # The second term allows an excess far below the sampling error.
        if excess <= _MAX_EXCESS_MASS * accepted_count + math.sqrt(accepted_count) / 100:
            return np.concatenate(accepted)[:count]
        log_margin += min(math.log(max_ratio), 1.0) + _LOG_MARGIN
    raise InputError("the grid is too coarse to draw from the density; leave its cell counts to gridmix")


def _draw_cells(cumulative: Floats, count: int, rng: np.random.Generator) -> Ints:
    return np.asarray(np.searchsorted(cumulative, rng.random(count) * cumulative[-1], side="right"))


def _propose_points(
    density: Density, cells: Ints, rng: np.random.Generator, *, evaluates_density: bool = False
) -> tuple[Floats, Floats]:
    """Return a uniform point in each of `cells`, and a log mass for each.

    It is the cell's or, if `evaluates_density`, that of a cell centred on the point.
    """
    grid = density.grid
    indices = np.unravel_index(cells, grid.shape)
    positions = [
        index + rng.random(len(cells)) - 0.5 if isinstance(axis, Interval) else index
        for axis, index in zip(grid.axes, indices, strict=True)
    ]
    points = [axis.values(position) for axis, position in zip(grid.axes, positions, strict=True)]
    if not evaluates_density:
        return np.column_stack(points), density.at(cells)
    log_masses = density.field.in_support(*points) - density.log_scale
    for k, axis in enumerate(grid.axes):
        if isinstance(axis, Graded):
            log_masses += np.log(axis.widths(positions[k]))
    for k, axis in enumerate(grid.axes):
        for side in np.flatnonzero(axis.poles).tolist() if isinstance(axis, Graded) else ():
            at_pole = indices[k] == side * (axis.size - 1)
            points[k][at_pole] = _draw_near_pole(density, cells[at_pole], k, side, rng)
            log_masses[at_pole] = density.at(cells[at_pole])
    return np.column_stack(points), log_masses


def _draw_near_pole(density: Density, cells: Ints, k: int, side: int, rng: np.random.Generator) -> Floats:
    """Draw coordinate `k` in `cells`, which touch a pole at `side`, from the power law of their mass."""
    axis, direction = density.grid.axes[k], 1 - 2 * side
    assert isinstance(axis, Graded)
    pole, index = (axis.low, axis.high)[side], side * (axis.size - 1)
    powers = axis.powers(
        side, density.field.at(cells), density.field.at(cells + direction * density.grid.stride(k))
    )
    width = axis.values(np.array(index + direction / 2)) - pole
    values = pole + width * rng.random(len(cells)) ** (1 / np.fmax(powers, 1e-3))
    return np.where(values == pole, np.nextafter(pole, direction * np.inf), values)
