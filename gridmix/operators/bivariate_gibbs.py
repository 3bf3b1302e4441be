"""The Gibbs operator on two axes, whose distribution is a(u)·π(v|u) + b(v)·π(u|v)."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array, diags_array

from gridmix.arrays import Floats, Ints, aligned, reciprocal
from gridmix.compiled import band as band_loops
from gridmix.compiled import convolution
from gridmix.compiled import two_axes as loops
from gridmix.compiled.convolution import PAD
from gridmix.compiled.divergences import divergences
from gridmix.costs import Work
from gridmix.grids.cell_function import CellFunction, blocks
from gridmix.grids.density import Ridge, require_cells
from gridmix.limits import require_memory
from gridmix.linalg.modes import MOST_CLASSES
from gridmix.linalg.operator import Operator
from gridmix.operators.band import Band, build_band, reverse_taps
from gridmix.operators.grid_operator import MASS_BLOCK_CELL_COUNT, MAX_SPARE_CELL_COUNT, MAX_STEP_LEAK
from gridmix.operators.kernel import MATRIX_CUT
from gridmix.operators.line_masses import GibbsOperator
from gridmix.operators.marginal_eigensolver import MarginalEigensolver
from gridmix.operators.schedule import Schedule
from gridmix.operators.transition_operator import Advance, CellMasses, ModeSearch
from gridmix.targets.panels import panels

_MAX_CACHED_CELL_COUNT = 2e6  # a larger band is read from main memory at each step

type _LoopArguments = tuple[
    tuple[int, int, int],
    loops.Vectors,
    convolution.Ridge | None,
    band_loops.Rows | None,
    Floats | None,
    Floats | None,
]


class BivariateGibbsOperator(GibbsOperator):
    """It steps on the band of cells where a conditional is not negligible, and on a ridge by convolution."""

    leak = MAX_STEP_LEAK

    def __init__(self, schedule: Schedule, survival: CellFunction | None = None) -> None:
        super().__init__(schedule, survival)
        self._band = build_band(self.target.density, MAX_STEP_LEAK)
        self._masked_band = band = self._band if survival is None else self._band.apply_mask(survival)
        (row_count, column_count), cell_count = band.shape, band.cell_count

        # The padded vectors that `compiled.two_axes` describes
        self._layout = (row_count, -(-row_count // 64) * 64 + 2 * PAD, column_count)
        scaled_target = np.exp(band.log_line_masses) * band.scales * (not self.is_killed)
        self._vectors = self._pad(band.scales), self._pad(reciprocal(band.scales)), self._pad(scaled_target)
        self._line_survival = None if survival is None else self._pad(self._band.compute_means(survival))
        by_row, by_column = band.rows[:2]
        self._rows = band.rows if band.ridge_offset is None else None
        self._by_column = None if by_row is by_column else by_column
        offset = band.ridge_offset
        self._taps = None if offset is None else (by_row, reverse_taps(by_row), offset, len(by_row) - PAD)

        is_streamed = self._rows is not None and cell_count > _MAX_CACHED_CELL_COUNT
        cell_work = Work(streamed=0.6) if is_streamed else Work(dense=1.7)
        self.work = Work(calls=0.1, streamed=2 * self.size) + cell_work * cell_count
        wide_cell_count = cell_count * (3 if cell_count < MAX_SPARE_CELL_COUNT else 1)
        self._entry_count = 2 * min(self.grid.size, wide_cell_count)

    def _pad(self, vector: Floats) -> Floats:
        """Return `vector`, which has an entry per component, in the layout of the compiled loop."""
        row_count, column_start, column_count = self._layout
        padded = aligned(column_start + column_count + 2 * PAD)
        padded[PAD : PAD + row_count] = vector[:row_count]
        padded[column_start : column_start + column_count] = vector[row_count:]
        return padded

    def _allocate_loop_arguments(self) -> _LoopArguments:
        """Return the trailing arguments of `loops.advance`, with a new workspace."""
        padded_length, column_count = len(self._vectors[0]), self._layout[2]
        vectors, ridge = (aligned(padded_length), aligned(padded_length), *self._vectors), None
        if self._taps is not None:
            shifted = aligned(column_count + 3 * PAD)
            shifted[:] = math.nan
            ridge = (*self._taps, shifted, np.zeros(column_count // 16 + 2))
        return self._layout, vectors, ridge, self._rows, self._by_column, self._line_survival

    def build_advance(self) -> Advance:
        arguments, probabilities = self._allocate_loop_arguments(), self.schedule.chances

        def advance(
            state: Floats, t: int, distances: Floats, stop: float = -math.inf, history: Floats | None = None
        ) -> int:
            return loops.advance(state, probabilities, t % self.period, distances, stop, history, *arguments)

        return advance

    def build_axis_update(self) -> Callable[[Floats, int], Floats]:
        """Return the function from the other axis's marginal and k to axis k's marginal after its update."""
        arguments, distances = self._allocate_loop_arguments(), np.empty(1)
        probabilities = np.ones((1, 2))  # so that a step returns both marginals unscaled

        def update_axis(masses: Floats, k: int) -> Floats:
            state = np.zeros(self.size)
            state[self.axis_slices[k]] = masses
            loops.advance(state, probabilities, 0, distances, -math.inf, None, *arguments)
            return state[self.axis_slices[1 - k]]

        return update_axis

    @property
    def log_components(self) -> Floats:
        return self._band.log_line_masses

    def _sum_into_pixels(self, state: Floats, row_pixels: Ints, column_pixels: Ints) -> Floats:
        """Return the mass of each pixel, given the pixel index of each row and of each column."""
        masses = np.zeros((row_pixels[-1] + 1, column_pixels[-1] + 1))
        band_loops.pool(self._band.rows, *self._band.scale_state(state), row_pixels, column_pixels, masses)
        return masses

    def law(self, state: Floats) -> Floats:
        require_cells(self.grid, bytes_per_cell=8)
        return self._sum_into_pixels(state, *map(np.arange, self.grid.shape))

    def _iterate_masses(self, states: Floats) -> Iterator[Floats]:
        band = self._masked_band
        (low, high), (by_row, by_column, offsets, _, _) = band.extents, band.rows
        factors = [band.scale_state(state) for state in states]
        for block in blocks(len(low), MASS_BLOCK_CELL_COUNT * len(low) // max(1, band.cell_count)):
            rows = (by_row, by_column, offsets[block], low[block], high[block])
            masses = np.empty((len(states), int((high[block] - low[block]).sum())))
            for (row_factors, column_factors), out in zip(factors, masses, strict=True):
                band_loops.masses(rows, row_factors[block], column_factors, out)
            yield masses

    @property
    def cell_masses(self) -> CellMasses:
        return CellMasses(self._iterate_masses, self._band.cell_count)

    def marginal(self, state: Floats, k: int) -> Floats:
        return state[self.axis_slices[1 - k]] + self.build_axis_update()(state[self.axis_slices[k]], k)

    def pictures(self, state: Floats) -> tuple[Floats, ...]:
        if self.target.statistics:
            return super().pictures(state)
        (panel,) = panels(self.target)
        return (self._sum_into_pixels(state, panel.pixels(0), panel.pixels(1)),)

    def divergences(self, state: Floats, t: int) -> tuple[float, float]:
        masses = np.empty(self._band.cell_count)
        band_loops.masses(self._band.rows, *self._band.scale_state(state), masses)
        return divergences(masses, self._band_log_masses)

    @cached_property
    def _band_log_masses(self) -> Floats:
        """The target's log mass in each cell of the band."""
        require_memory(24 * self._band.cell_count, "χ² and KL on this band", "use fewer cells")
        density, column_count = self.target.density, self.grid.shape[1]
        return np.concatenate([density.at(i * column_count + j) for i, j in self._band.iterate_indices()])

    def average(self, function: CellFunction) -> Floats:
        # A rare set or a large function can give weight to cells that stepping omits.
        return self._wide_band.compute_means(function)

    @cached_property
    def _wide_band(self) -> Band:
        """The band with the least leak, for matrices and means. A large ridge keeps the stepping band."""
        density = self.target.density
        is_affordable = self._band.cell_count < MAX_SPARE_CELL_COUNT or not isinstance(density, Ridge)
        return build_band(density, MATRIX_CUT) if is_affordable else self._band

    def _iterate_linking_cells(self) -> Iterator[Ints]:
        ridge, (row_count, column_count) = self.target.density, self.grid.shape
        if not isinstance(ridge, Ridge):
            yield from super()._iterate_linking_cells()
            return
        support = np.flatnonzero(ridge.levels > -math.inf)
        for diagonals in np.split(support, np.flatnonzero(np.diff(support) > 1) + 1):
            if row_count == column_count:  # the two longest of adjacent diagonals connect all their lines
                diagonals = diagonals[np.argsort(abs(diagonals - row_count + 1), kind="stable")[:2]]
            for diagonal in diagonals:
                yield ridge.cell_of(int(diagonal)) + (column_count + 1) * np.arange(ridge.counts[diagonal])

    @cached_property
    def _step_matrices(self) -> list[Operator]:
        row_count, column_count = self.grid.shape
        entries = zip(*self._wide_band.iterate_entries(), strict=True)
        i, j, given_row, given_column = map(np.concatenate, entries)
        survival = np.ones(len(i)) if self._survival is None else self._survival.at(i * column_count + j)
        sources, destinations = np.concatenate([i, row_count + j]), np.concatenate([row_count + j, i])
        probabilities, survival = np.concatenate([given_row, given_column]), np.tile(survival, 2)
        to_other_axis = csr_array((probabilities * survival, (sources, destinations)), shape=(self.size,) * 2)
        killing = np.bincount(sources, probabilities * (1 - survival), self.size).astype(np.float64)
        marginals = to_other_axis + diags_array(to_other_axis.sum(axis=1))
        phases = (self._expand_to_components(self.schedule.at(t)) for t in range(1, self.period + 1))
        leak = self._wide_band.leak
        return [Operator((marginals @ diags_array(phase)).tocsr(), killing, leak) for phase in phases]

    @cached_property
    def mode_search(self) -> ModeSearch | None:
        line_count = min(
            np.count_nonzero(self.log_components[lines] > -math.inf) for lines in self.axis_slices
        )
        if self.is_killed or len(self.classes.periods) > MOST_CLASSES or line_count < 2 or self.period > 2:
            return super().mode_search
        return MarginalEigensolver(self, self._band)
