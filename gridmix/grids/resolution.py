"""Whether a uniform grid's cells are narrower than the conditionals, and how many cells would be.

A conditional's *peak* is the probability of its largest cell. It is unresolved if that exceeds `NORMAL_PEAK`,
as for a normal whose sd is under one cell.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gridmix.arrays import Ints
from gridmix.errors import InputError, LimitError
from gridmix.grids import logs
from gridmix.grids.cell_function import CellFunction
from gridmix.grids.density import Density, Ridge, lay
from gridmix.grids.grid import Grid
from gridmix.grids.thresholds import MAX_POLE_EXPONENT, NORMAL_PEAK

_TARGET_PEAK = 1 / math.sqrt(4 * math.pi)  # the peak to refine to; the diagonal model has it at res = 2A
_MAX_UNRESOLVED_MASS = 0.01  # on lines that are too coarse
USUAL_RES = 500
# A grid is refined in full if it stays within `_MAX_RESOLVED_CELLS`, and otherwise only up to `MAX_CELLS`,
# which also limits each axis of a ridge.
_MAX_RESOLVED_CELLS, MAX_CELLS = 27_000_000, 4_000_000
_PROBE_LINE_COUNT, _MAX_PROBE_CELLS = 150, 100_000
_MAX_UNGRADED_CELLS = (10_000, 2_000_000)  # on one axis, and on more; see `is_concentrated`


def discretize_default(field: CellFunction, *, ridge: bool) -> Density:
    """Return the density on its grid, with the default cell count for each interval that has none."""
    grid, free_axes = field.grid, field.grid.unset
    fixed_size = math.prod(axis.size for k, axis in enumerate(grid.axes) if k not in free_axes)
    default_count = (
        USUAL_RES if len(grid.axes) <= 2 else max(8, int((USUAL_RES**2 / fixed_size) ** (1 / len(free_axes))))
    )
    cells = dict.fromkeys(free_axes, min(default_count, USUAL_RES))
    if ridge:
        cells = _match_cell_widths(grid, cells)
    return lay(field, grid.with_cells(cells), ridge=ridge)


def has_pole(density: Density, free_axes: list[int]) -> bool:
    """Return True if a marginal density is unbounded towards an end of one of `free_axes`."""
    grid = density.grid
    for k, index in [(j, end) for j in free_axes for end in (-0.5, grid.shape[j] - 0.5)]:
        nodes = [axis.values(np.arange(axis.size)) for axis in grid.axes]
        nodes[k] = grid.axes[k].values(index - np.sign(index) * np.array([1e-7, 1e-5]))
        nearer, farther = map(logs.log_total, np.moveaxis(density.field.on_mesh(nodes), k, 0).reshape(2, -1))
        exponent = 1 + (farther - nearer) / math.log(100)  # the distances differ by a factor of 100
        if exponent < MAX_POLE_EXPONENT and farther > -math.inf:
            return True
    return False


def is_concentrated(density: Density, free_axes: list[int]) -> bool:
    """Return True if a uniform grid would need very many cells, most of them empty or needlessly narrow."""
    grid = density.grid
    factors = {k: (estimate_required_cells(density, k) or 0) / grid.shape[k] for k in free_axes}
    required_cells = grid.size * math.prod(max(1.0, factor) for factor in factors.values())
    if required_cells <= _MAX_UNGRADED_CELLS[len(grid.axes) > 1]:
        return False
    masses = np.exp(density.log_masses)
    marginals = (
        np.moveaxis(masses, k, 0).reshape(grid.shape[k], -1).sum(axis=1) for k in free_axes if factors[k]
    )
    return any(np.sort(marginal)[-len(marginal) // 4 :].sum() > 0.9 for marginal in marginals)


def refine_until_resolved(density: Density, free_axes: list[int], *, ridge: bool) -> Density:
    """Return the density on as many uniform cells along `free_axes` as its conditionals need."""
    field, grid = density.field, density.grid
    cells = {k: grid.shape[k] for k in free_axes}
    fixed_size = grid.size // math.prod(cells.values())
    for _ in range(3):  # a coarse grid misjudges where the mass is, so iterate
        required_counts = {k: max(n, estimate_required_cells(density, k) or 0) for k, n in cells.items()}
        is_within_limit = max(required_counts.values()) <= MAX_CELLS
        if isinstance(density, Ridge) and len(free_axes) == 2:
            factor = min(math.ceil(required_counts[0] / cells[0]), max(1, MAX_CELLS // max(cells.values())))
            required_counts = {k: n * factor for k, n in cells.items()}
        elif not (is_within_limit := fixed_size * math.prod(required_counts.values()) <= _MAX_RESOLVED_CELLS):
            required_counts = _fit_budget(required_counts, cells, MAX_CELLS / fixed_size)
        if required_counts == cells:
            break
        cells, density = required_counts, lay(field, grid.with_cells(required_counts), ridge=ridge)
        if not is_within_limit:
            break
    return density


def _match_cell_widths(grid: Grid, cells: dict[int, int]) -> dict[int, int]:
    """Return cell counts that keep a ridge a convolution, or `cells` if the axes' lengths allow none."""
    spans = [axis.high - axis.low for axis in grid.axes]
    set_axes = [axis for k, axis in enumerate(grid.axes) if k not in cells]
    width = set_axes[0].step if set_axes else min(spans) / USUAL_RES
    counts = {k: spans[k] / width for k in cells}
    if all(USUAL_RES / 10 <= n <= 100 * USUAL_RES and abs(n - round(n)) < 1e-9 for n in counts.values()):
        return {k: round(n) for k, n in counts.items()}
    return cells


def _fit_budget(required_counts: dict[int, int], cells: dict[int, int], budget: float) -> dict[int, int]:
    """Return counts between `cells` and `required_counts` whose product is at most about `budget`."""
    growing = [k for k in cells if required_counts[k] > cells[k]]
    factor = (budget / math.prod(cells.values())) ** (1 / max(1, len(growing)))
    return {k: max(n, min(required_counts[k], int(n * factor))) for k, n in cells.items()}


def estimate_required_cells(density: Density, k: int) -> int | None:
    """Return the approximate cell count that resolves axis `k`, or None if it is resolved."""
    if isinstance(density, Ridge):

        def compute_peak(factor: int) -> float:
            ridge = (
                density if factor == 1 else Ridge(replace(density.field, grid=density.grid.refined(factor)))
            )
            return math.exp(ridge.levels.max() - logs.log_total(ridge.levels))

        return _extrapolate_cell_count(compute_peak, density.grid.shape[k], MAX_CELLS)
    log_masses, peaks = density.lines(k)
    masses = np.exp(log_masses)
    if masses[peaks > NORMAL_PEAK].sum() <= _MAX_UNRESOLVED_MASS:
        return None
    quantiles = (np.arange(_PROBE_LINE_COUNT) + 0.5) / _PROBE_LINE_COUNT
    return probe(density.field, k, np.searchsorted(masses.cumsum(), quantiles * masses.sum()), ignored=1)


def probe(field: CellFunction, k: int, lines: Ints, *, ignored: int) -> int | None:
    """Estimate the cell count that resolves axis `k` from `lines`, omitting the `ignored` narrowest."""
    unique_lines, repeats = np.unique(lines, return_counts=True)

    def compute_peak(factor: int) -> float:
        finer = field.grid.with_cells({k: factor * field.grid.shape[k]})
        values = replace(field, grid=finer).at(finer.cells_on(unique_lines, k))
        return float(np.sort(np.repeat(logs.line_totals(values, 1)[1], repeats))[-1 - ignored])

    return _extrapolate_cell_count(compute_peak, field.grid.shape[k], _MAX_PROBE_CELLS)


def _extrapolate_cell_count(compute_peak: Callable[[int], float], size: int, max_cells: int) -> int | None:
    """Return the cell count that reaches `_TARGET_PEAK`, to two digits, or None if `size` suffices.

    `compute_peak(factor)` is the peak on a grid with `factor` times as many cells.
    """
    factor, peak = 1, compute_peak(1)
    if peak <= NORMAL_PEAK:
        return None
    while peak > _TARGET_PEAK and 3 * factor * size <= max_cells:
        try:  # 3 is odd, so that every midpoint stays one and no line loses its mass
            factor, peak = 3 * factor, compute_peak(3 * factor)
        except InputError:  # undefined at a point that the user's grid does not hold
            return None
        except LimitError:  # the user's grid fits, so a finer probe must not reject it
            break
    required_count = factor * size * peak / _TARGET_PEAK
    unit = 10 ** max(0, int(math.log10(required_count)) - 1)
    rounded: int = math.ceil(required_count / unit - 0.01) * unit
    return rounded if rounded > max(size, 4) else None


def coarseness(density: Density, *, chosen: bool) -> str | None:
    """Return a warning that says where the grid is too coarse, or None. `chosen` marks an adaptive grid."""
    grid = density.grid
    required_counts = {
        k: required_count for k in grid.intervals if (required_count := estimate_required_cells(density, k))
    }
    if not required_counts:
        return None
    k = max(required_counts, key=lambda k: required_counts[k])
    location = "across the ridge"
    if not isinstance(density, Ridge):
        log_masses, peaks = density.lines(k)
        coarse = np.flatnonzero(peaks > NORMAL_PEAK)
        line = coarse[[log_masses[coarse].argmax()]]
        cells = grid.cells_on(line, k)[0]
        cell = int(cells[density.at(cells).argmax()])
        fraction = np.exp(log_masses[coarse]).sum()
        location = f"of {grid.names[k]} on {fraction:.0%} of the mass, for instance at {grid.describe(cell)}"
    return too_coarse(grid, location, required_counts[k], chosen=chosen)


def too_coarse(grid: Grid, location: str, required_count: int, *, chosen: bool) -> str:
    cause = "no affordable grid resolves the target" if chosen else "the grid is too coarse"
    return (
        f"{cause}: the {grid} cells are wider than the conditionals {location}, so the answer is this grid's "
        f"and not the continuous chain's; it needs res {required_count} or more"
    )
