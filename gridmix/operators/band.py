"""The conditionals of a two-axis target, stored on the band of cells where either is not negligible."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridmix.arrays import Floats, Ints, aligned, reciprocal
from gridmix.compiled import band as loops
from gridmix.compiled.convolution import PAD, convolve
from gridmix.grids import logs
from gridmix.grids.cell_function import CellFunction, blocks
from gridmix.grids.density import Density, Ridge
from gridmix.limits import require_memory

_MIN_SHARED_LOG_MASS = -300.0  # of a line; dividing a state by a smaller marginal could overflow
# The first estimate of a line's least fraction of a ridge's profile, which is ½ if the profile is symmetric.
_INITIAL_LINE_FRACTION = 0.49
# A block has about ten temporaries. At 2**18 cells they leave the cache, and means take 3 times as long.
_BLOCK_CELL_COUNT = 2**14


@dataclass(frozen=True)
class Band:
    """Both conditionals of a two-axis target.

    Attributes
    ----------
    shape
        The grid's shape.
    rows
        The weights of the cells, as `compiled.band` describes them.
    scales
        For each row and then each column, the factor that normalises its weights.
    log_line_masses
        The target's log mass on each row and then each column.
    leak
        A bound on the mass of any conditional outside the band.
    ridge_offset
        If not None, the rows overlap in one array of taps, followed by PAD zeros, and cell (i, j) has the
        weight taps[j − i − ridge_offset].
    """

    shape: tuple[int, int]
    rows: loops.Rows
    scales: Floats
    log_line_masses: Floats
    leak: float
    ridge_offset: int | None = None

    @cached_property
    def extents(self) -> tuple[Ints, Ints]:
        """Each row's first column and the column after its last, without padding."""
        low, high = (limits[: self.shape[0]] for limits in self.rows[3:])
        return low, np.maximum(low, np.minimum(high, self.shape[1]))

    @cached_property
    def cell_count(self) -> int:
        low, high = self.extents
        return int(high.sum() - low.sum())

    def split_axes(self, vector: Floats) -> tuple[Floats, Floats]:
        """Return views of the entries of `vector` for the rows, and for the columns."""
        return vector[: self.shape[0]], vector[self.shape[0] :]

    def scale_state(self, state: Floats) -> tuple[Floats, Floats]:
        """Return the factor of each row's weights, and of each column's, in the distribution of `state`."""
        return self.split_axes(state * self.scales)

    def iterate_indices(self) -> Iterator[tuple[Ints, Ints]]:
        """Yield the rows and columns of the band's cells, in row-major order and in blocks."""
        low, high = self.extents
        for block in blocks(len(low), max(1, _BLOCK_CELL_COUNT // max(1, int((high - low).max())))):
            widths = high[block] - low[block]
            rows = np.repeat(np.arange(block.start, block.stop), widths)
            yield rows, np.arange(len(rows)) + np.repeat(high[block] - widths.cumsum(), widths)

    def iterate_entries(self) -> Iterator[tuple[Ints, Ints, Floats, Floats]]:
        """Yield i, j, π(j|i) and π(i|j) for the cells that have mass, in blocks."""
        by_row, by_column, offsets, _, _ = self.rows
        row_scales, column_scales = self.split_axes(self.scales)
        for i, j in self.iterate_indices():
            row_weights, column_weights = by_row[offsets[i] + j], by_column[offsets[i] + j]
            has_mass = (row_weights > 0) | (column_weights > 0)
            i, j = i[has_mass], j[has_mass]
            yield i, j, row_weights[has_mass] * row_scales[i], column_weights[has_mass] * column_scales[j]

    def compute_means(self, function: CellFunction) -> Floats:
        """Return the mean of `function` under each row's conditional, and then each column's."""
        means = np.zeros(len(self.scales))
        row_means, column_means = self.split_axes(means)
        for i, j, given_row, given_column in self.iterate_entries():
            values = function.at(i * self.shape[1] + j)
            np.add.at(row_means, i, given_row * values)
            np.add.at(column_means, j, given_column * values)
        return means

    def apply_mask(self, survival: CellFunction) -> Band:
        """Return the band whose conditionals are multiplied by `survival`, and not renormalised."""
        rows = _allocate_rows(*self.extents, is_shared=self.rows[0] is self.rows[1])
        for i, j, _, _ in self.iterate_entries():
            fractions = survival.at(i * self.shape[1] + j)
            for masked_weights, weights in zip(rows[:2], self.rows[:2], strict=True):
                masked_weights[rows[2][i] + j] = fractions * weights[self.rows[2][i] + j]
        return replace(self, rows=rows, ridge_offset=None)


def build_band(density: Density, leak: float, *, is_transposed: bool = False) -> Band:
    """Return a band of `density` outside which no conditional has more mass than `leak`."""
    if isinstance(density, Ridge) and not is_transposed and (band := _build_ridge_band(density, leak)):
        return band
    log_masses, log_marginals = density.rows, [density.lines(1)[0], density.lines(0)[0]]
    if is_transposed:
        log_masses, log_marginals = np.ascontiguousarray(log_masses.T), log_marginals[::-1]
    row_count, column_count = log_masses.shape
    # An empty line needs no cell, so its threshold is infinite.
    row_logs, column_logs = (np.where(marginal > -math.inf, marginal, math.inf) for marginal in log_marginals)
    thresholds = (
        _compute_log_thresholds(row_logs, leak / column_count),
        _compute_log_thresholds(column_logs, leak / row_count),
    )
    low, high = np.empty(row_count, np.int64), np.empty(row_count, np.int64)
    loops.find_extents(log_masses, *thresholds, low, high)

    is_shared = min(row_logs.min(), column_logs.min()) > _MIN_SHARED_LOG_MASS
    rows = _allocate_rows(low, high, is_shared=is_shared)
    row_shifts = np.zeros(row_count) if is_shared else row_logs
    loops.fill(log_masses, row_shifts, np.zeros(column_count), thresholds, rows)
    if not is_shared:
        loops.fill(log_masses, np.zeros(row_count), column_logs, thresholds, (rows[1], rows[0], *rows[2:]))
    sums = np.zeros(row_count + column_count)
    loops.line_sums(rows, sums[:row_count], sums[row_count:])
    log_line_masses = logs.log(sums) if is_shared else np.concatenate(log_marginals)
    return Band((row_count, column_count), rows, reciprocal(sums), log_line_masses, leak)


def _compute_log_thresholds(log_masses: Floats, fraction: float) -> Floats:
    """Return log(fraction·mass), rounded down: a huge log could absorb `fraction`, and empty its line."""
    return np.asarray(np.nextafter(log_masses + math.log(fraction), -math.inf))


def _allocate_rows(low: Ints, high: Ints, *, is_shared: bool) -> loops.Rows:
    """Return rows of zeros in aligned groups, for `band_pass`. With `is_shared`, both axes use one array."""
    group_starts, is_occupied = np.arange(0, len(low), loops.GROUP), low < high
    group_highs = np.maximum.reduceat(np.where(is_occupied, high, 0), group_starts)
    group_highs = -(-group_highs // loops.LINE) * loops.LINE
    group_lows = np.minimum.reduceat(np.where(is_occupied, low, group_highs.max()), group_starts)
    group_lows = np.minimum(group_lows // loops.LINE * loops.LINE, group_highs)
    low, high = np.repeat(group_lows, loops.GROUP), np.repeat(group_highs, loops.GROUP)
    row_ends = np.cumsum(high - low)
    entry_count = int(row_ends[-1])
    require_memory((8 if is_shared else 16) * entry_count, "the band of conditionals", "use fewer cells")
    by_row = aligned(entry_count)
    return by_row, by_row if is_shared else aligned(entry_count), row_ends - high, low, high


def _build_ridge_band(ridge: Ridge, leak: float) -> Band | None:
    """Return the band as one convolution kernel, or None if a line's mass is too small for shared weights."""
    row_count, column_count = ridge.grid.shape
    profile = np.exp(ridge.levels)
    occupied = (
        np.concatenate([ridge.support_counts(1), ridge.support_counts(0)]) > 0
        if ridge.has_holes
        else slice(None)
    )
    assumed_min_mass = _INITIAL_LINE_FRACTION * float(profile.sum())
    while assumed_min_mass > math.exp(_MIN_SHARED_LOG_MASS):
        tail_mass = leak * assumed_min_mass / 2
        start = int(np.searchsorted(profile.cumsum(), tail_mass, side="right"))
        end = len(profile) - int(np.searchsorted(profile[::-1].cumsum(), tail_mass, side="right"))
        taps, offset = np.concatenate([profile[start:end], np.zeros(PAD)]), start - row_count + 1
        sums = _sum_ridge_lines(taps, offset, row_count, column_count)
        min_mass = float(sums[occupied].min())
        if min_mass >= assumed_min_mass:
            shifts = np.arange(offset, offset + row_count)
            low, high = (np.minimum(np.maximum(shifts + tap, 0), column_count) for tap in (0, end - start))
            rows = (taps, taps, -shifts, low, high)
            return Band((row_count, column_count), rows, reciprocal(sums), logs.log(sums), leak, offset)
        assumed_min_mass = min_mass / 2 if min_mass > 0 else assumed_min_mass * 1e-20
    return None


def reverse_taps(taps: Floats) -> Floats:
    """Return `taps` in reverse order, with the padding still at the end."""
    return np.concatenate([taps[:-PAD][::-1], np.zeros(PAD)])


def _sum_ridge_lines(taps: Floats, offset: int, row_count: int, column_count: int) -> Floats:
    """Return the sum of the weights on each row and then each column."""
    tap_count, sums = len(taps) - PAD, np.zeros(row_count + column_count + PAD)
    for axis_taps, shift, line_length, out_start, line_count in (
        (taps, offset, column_count, 0, row_count),
        (reverse_taps(taps), 1 - offset - tap_count, row_count, row_count, column_count),
    ):
        ones = np.zeros(line_length + 2 * PAD)
        ones[PAD:-PAD] = 1.0
        convolve(axis_taps, shift, tap_count, ones, PAD, line_length, sums, out_start, line_count)
    return sums[:-PAD]
