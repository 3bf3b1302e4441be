"""A density discretised on one grid: as an array of all cells, or for a ridge as one value per diagonal."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from gridmix.arrays import Floats, Ints, Mask
from gridmix.grids import logs
from gridmix.grids.cell_function import CellFunction, Cells, blocks
from gridmix.grids.graded import Graded
from gridmix.grids.grid import Grid, Interval
from gridmix.grids.neighbours import highest_nearby
from gridmix.limits import count, require_memory
lazy from gridmix.grids.subcells import average_cut_cells

_INDEPENDENCE_TOLERANCE = 1e-12  # the most by which two log conditionals differ through rounding
BULK = 0.99  # the bulk is the densest cells that hold this fraction of the mass
NEGLIGIBLE_LOG_MASS = math.log(1e-9)  # next to a lighter cell, the edge of the support does not matter
_RIDGE_BYTES_PER_DIAGONAL = 500


class Density:
    """The normalised log mass of every cell.

    `field` is the log-density. `levels` holds the log masses that are stored, and `counts` the number of
    cells that have each: one here, and a whole diagonal in a `Ridge`. `log_z` is the log of the density's
    integral, and `log_scale` the constant that normalisation subtracted.
    """

    counts: Ints | int = 1
    has_cut_cells = False  # True if a jump runs through cells, which makes the grid's error erratic

    def __init__(self, cell_function: CellFunction, values: Floats | None = None) -> None:
        """Evaluate `cell_function`, or take ownership of `values`, the log masses of all cells."""
        self.field, self.grid = cell_function, cell_function.grid
        self.levels = self._evaluate_cells() if values is None else values
        if self.levels.max() == -math.inf:
            raise cell_function.build_zero_mass_error()
        if values is None:
            self._apply_cell_widths()
        cell = int(self.levels.argmax())
        unnormalized = float(self.levels[cell])
        self._normalize_masses()
        steps = (axis.step for axis in self.grid.axes if type(axis) is Interval)
        self.log_scale = unnormalized - float(self.levels[cell])
        self.log_z = self.log_scale + sum(map(math.log, steps))
        self._bulk_thresholds: dict[float, float] = {}
        self._line_totals: dict[int, tuple[Floats, Floats]] = {}

    def _evaluate_cells(self) -> Floats:
        require_cells(self.grid, bytes_per_cell=32)
        values = self.field.everywhere()
        if self.field.continuous_axes and values.max() > -math.inf:
            self.has_cut_cells = average_cut_cells(self.field, values)
        return values

    @property
    def _graded_axes(self) -> dict[int, Graded]:
        return {k: axis for k, axis in enumerate(self.grid.axes) if isinstance(axis, Graded)}

    def _apply_cell_widths(self) -> None:
        """Convert log-densities to log masses along the axes whose cells are unequal."""
        for k, axis in self._graded_axes.items():
            lines = np.moveaxis(self.levels.reshape(self.grid.shape), k, -1)
            for side in np.flatnonzero(axis.poles).tolist():
                lines[..., -side] += axis.log_end_factors(side, lines[..., -side], lines[..., 1 - 3 * side])
            lines += np.log(axis.widths(np.arange(axis.size)))

    def _normalize_masses(self) -> None:
        logs.normalise(self.levels)

    @property
    def log_masses(self) -> Floats:
        """The log mass of every cell, in the grid's shape."""
        return self.levels.reshape(self.grid.shape)

    @property
    def rows(self) -> Floats:
        """`log_masses` for reading row by row; the rows may overlap in memory."""
        return self.log_masses

    def at(self, cells: Ints) -> Floats:
        """Return the log masses of `cells`."""
        return self.levels[cells]

    def cell_of(self, index: int) -> int:
        """Return the first cell whose log mass is entry `index` of `levels`."""
        return index

    def lines(self, k: int) -> tuple[Floats, Floats]:
        """Return the log mass of each line along axis `k`, and the largest probability in its conditional."""
        if k not in self._line_totals:
            self._line_totals[k] = logs.line_totals(self.log_masses, k)
        return self._line_totals[k]

    def compute_marginal(self, k: int) -> Floats:
        """Return the mass at each index of axis `k`."""
        if len(self.grid.axes) == 2:  # a ridge has these without an array of all its cells
            return np.exp(self.lines(1 - k)[0])
        masses = np.exp(self.log_masses).reshape(-1, self.grid.shape[k], self.grid.stride(k))
        return np.asarray(masses.sum(axis=(0, 2)))

    @cached_property
    def has_holes(self) -> bool:
        """True if some cell has zero mass."""
        return bool(self.levels.min() == -math.inf)

    @property
    def is_product(self) -> bool:
        """On two axes, True if the variables are independent, to rounding, and every cell has mass."""
        rows = self.rows
        return not self.has_holes and all(
            np.ptp(row - rows[0]) < _INDEPENDENCE_TOLERANCE for row in rows[::-1]
        )

    def find_zero_cells_near_mass(self) -> Ints:
        """Return the cells of zero mass that are next to one whose mass or density is not negligible."""
        densities = self.log_densities.reshape(self.grid.shape)
        log_weights = np.maximum(self.log_masses, densities - densities.max())
        is_near_mass = highest_nearby(log_weights) > NEGLIGIBLE_LOG_MASS
        return np.flatnonzero(is_near_mass & (self.log_masses == -math.inf))

    def ends(self, mask: Mask) -> tuple[int, int]:
        """Return the first and last cell whose entry of `levels` is selected by `mask`."""
        return int(mask.argmax()), len(mask) - 1 - int(mask[::-1].argmax())

    @cached_property
    def log_densities(self) -> Floats:
        """`levels` as densities in the user's variables, up to a constant; on equal cells, `levels`."""
        values = self.levels
        for k, axis in self._graded_axes.items():
            widths = axis.widths(np.arange(axis.size))[:, None]
            values = (values.reshape(-1, axis.size, self.grid.stride(k)) - np.log(widths)).ravel()
        return values

    def log_density_at(self, cells: Ints) -> Floats:
        """Return the log-density of `cells`, with the same constant as `bulk_level`."""
        return self.log_densities[cells] if self._graded_axes else self.at(cells)

    def bulk_level(self, mass: float) -> float:
        """Return the least log-density among the densest cells that hold the fraction `mass`."""
        if mass not in self._bulk_thresholds:
            is_significant = self.levels > math.log(1e-6 / self.grid.size)
            densities = self.log_densities[is_significant]
            masses = (np.exp(self.levels) * self.counts)[is_significant]
            order = np.argsort(-densities)
            last = min(int(np.searchsorted(masses[order].cumsum(), mass)), len(order) - 1)
            self._bulk_thresholds[mass] = float(densities[order[last]])
        return self._bulk_thresholds[mass]


class Ridge(Density):
    """A density that depends on j − i alone. `levels[k]` is for the diagonal j − i = k − (rows − 1)."""

    counts: Ints

    def _evaluate_cells(self) -> Floats:
        rows, columns = self.grid.shape
        require_memory(
            _RIDGE_BYTES_PER_DIAGONAL * (rows + columns),
            f"a ridge on {self.grid} cells",
            lambda free_bytes: (
                f"use res {int(free_bytes / _RIDGE_BYTES_PER_DIAGONAL * (rows / (rows + columns)))} or less"
            ),
        )
        offsets = np.arange(1 - rows, columns)
        self.counts = np.minimum(rows, columns - offsets) - np.maximum(0, -offsets)
        self._first_cells = np.where(offsets < 0, -offsets * columns, offsets)
        self.has_cut_cells = bool(self.field.continuous_axes and self.field.switches)
        return self.field.at(self._first_cells)

    def _normalize_masses(self) -> None:
        with np.errstate(over="ignore"):
            self.levels -= self.levels.max()
        self.levels -= math.log(
            math.fsum(np.exp(self.levels[block]) @ self.counts[block] for block in blocks(len(self.levels)))
        )

    @cached_property
    def log_masses(self) -> Floats:
        require_cells(self.grid, bytes_per_cell=24)
        return self.rows.copy()

    @property
    def rows(self) -> Floats:
        return np.lib.stride_tricks.sliding_window_view(self.levels, self.grid.shape[1])[::-1]

    def lines(self, k: int) -> tuple[Floats, Floats]:
        totals, maxima = (
            logs.over_windows(combine, self.levels, self.grid.shape[k])[:: 1 if k == 0 else -1]
            for combine in (np.logaddexp, np.maximum)
        )
        return totals, np.exp(maxima - np.where(totals > -math.inf, totals, 0.0))

    def at(self, cells: Ints) -> Floats:
        rows, columns = self.grid.shape
        return self.levels.take(cells % columns - cells // columns + rows - 1)

    @property
    def is_product(self) -> bool:
        linear = np.linspace(self.levels[0], self.levels[-1], len(self.levels)) if not self.has_holes else 0.0
        return bool(np.abs(self.levels - linear).max() < _INDEPENDENCE_TOLERANCE)

    def cell_of(self, index: int) -> int:
        return int(self._first_cells[index])

    def ends(self, mask: Mask) -> tuple[int, int]:
        last_cells = self._first_cells + (self.counts - 1) * (self.grid.shape[1] + 1)
        return int(self._first_cells[mask].min()), int(last_cells[mask].max())

    def support_counts(self, k: int) -> Ints:
        """Return the number of cells in the support on each line along axis `k`."""
        cumulative = np.concatenate([[0], (self.levels > -math.inf).cumsum()])
        length = self.grid.shape[k]
        return np.asarray(cumulative[length:] - cumulative[:-length])[:: 1 if k == 0 else -1]


def _has_constant_diagonals(grid: Grid) -> bool:
    """Return True if u − v is constant along each diagonal of `grid`."""
    if len(grid.axes) != 2 or any(isinstance(axis, Graded) for axis in grid.axes):
        return False
    return math.isclose(grid.axes[0].step, grid.axes[1].step, rel_tol=1e-13)


def compute_ridge_argument(cells: Cells) -> Floats:
    """Return u − v at `cells`. Where possible it is exactly constant along each diagonal."""
    if not cells.is_strict or not _has_constant_diagonals(cells.grid):  # only cells are strict
        return cells.values(0) - cells.values(1)
    u, v = cells.grid.axes
    i, j = np.divmod(cells.flat, v.size)
    origin = float(u.values(np.array(0)) - v.values(np.array(0)))
    offsets = (i - j) * (u.high - u.low) / u.size if isinstance(u, Interval) else (i - j) * u.step
    return np.asarray(origin + offsets)


def lay(cell_function: CellFunction, grid: Grid, *, ridge: bool) -> Density:
    """Return the masses of a log-density on `grid`. A ridge is stored by diagonals if possible."""
    density_type = Ridge if ridge and _has_constant_diagonals(grid) else Density
    return density_type(replace(cell_function, grid=grid))


def require_cells(grid: Grid, *, bytes_per_cell: int) -> None:
    """Raise `LimitError`, with a resolution that fits, if memory cannot hold `bytes_per_cell` for `grid`."""

    def format_hint(free_bytes: float) -> str:
        cells = int(free_bytes / bytes_per_cell)
        interval_cells = cells // math.prod(axis.size for axis in grid.axes if not isinstance(axis, Interval))
        if grid.intervals and (res := int(interval_cells ** (1 / len(grid.intervals)))) >= 2:
            return f"use res {res} or less"
        return f"at most {count(cells)} states fit: use fewer or shorter axes"

    is_printable = len(str(grid)) < 60
    description = f"a grid of {grid} cells ({count(grid.size)} states)" if is_printable else "the grid"
    require_memory(bytes_per_cell * grid.size, description, format_hint)
