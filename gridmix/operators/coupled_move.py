"""One kernel's transition in two copies at once, under the maximal or the monotone coupling."""

from functools import cached_property

import numpy as np

from gridmix.arrays import Floats, Ints, reciprocal
from gridmix.compiled import pairs as loops
from gridmix.compiled import threads
from gridmix.costs import Work
from gridmix.grids.cell_function import blocks
from gridmix.linalg.blas import one_blas_thread
from gridmix.operators.kernel import Kernel

_MIN_PROBABILITY = 1e-19  # a step that is not exact omits less probable transitions
_BATCH_CELL_COUNT = 200  # the total length of the distributions that one call couples
_SHIFT_TOLERANCE = 1e-12  # the relative difference per entry within which a row is a shift of another
_MIN_CROSSING_DISTANCE = 1e-4  # in TV; a smaller difference has too few digits to be subtracted again


class CoupledTransition:
    """The transition of two copies of `kernel`, coupled on the axes that it changes.

    A line along those axes is taken in row-major order. `compiled.pairs` describes the sources. If
    `is_exact`, no probability is omitted or subtracted.

    Attributes
    ----------
    leak
        A bound on the probability that one copy's step omits.
    max_destination_count
        A bound on the positions along a line that either of two copies can reach.
    """

    def __init__(self, kernel: Kernel, coupling: str, *, is_exact: bool) -> None:
        grid, self._coupling = kernel.target.grid, coupling
        lines = grid.cells_along(kernel.axes)
        line_length, strides = lines.shape[1], np.unique(np.diff(lines[0]))
        cell_positions = np.argsort(lines.ravel())
        line_indices = cell_positions // line_length
        # Lines whose cells are not evenly spaced are made contiguous, and the result is permuted back.
        self._permutation = cell_positions if len(strides) > 1 else None
        self._lines = lines[line_indices]
        self._rows = np.take_along_axis(kernel.sparse_matrix.toarray(), self._lines, axis=1)
        self.max_destination_count = min(line_length, 2 * int(np.count_nonzero(self._rows, axis=1).max()))
        rows = self._rows * (self._rows >= (0.0 if is_exact else _MIN_PROBABILITY))
        self.leak = float((self._rows - rows).sum(axis=1).max())

        # Under Gibbs, all cells of a line have the same row, and so they are one source.
        keys = np.column_stack([line_indices, rows])
        _, first_cells, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        self._source_indices, first_cells = np.argsort(np.argsort(first_cells))[inverse], np.sort(first_cells)
        if self._permutation is None:
            bases, stride = self._lines[first_cells, 0], int(strides.max(initial=1))
        else:
            bases, stride = line_indices[first_cells] * line_length, 1
        self._sources = _build_sources(rows[first_cells], bases, stride)
        self._run_limits = np.array([*self._find_run_starts(), len(first_cells)])
        uses_product = coupling == "maximal" and not is_exact and len(lines) == 1
        self._crossings = _SingleCrossingCoupling(self._sources, grid.size) if uses_product else None

    def _find_run_starts(self) -> list[int]:
        """Return the first source of each run of sources whose rows are successive shifts of one row."""
        rows, low, high, bases, stride = self._sources
        starts = [0]
        for source in range(1, len(rows)):
            first = starts[-1]
            is_shift = (
                stride == 1
                and bases[source] == bases[first]
                and low[source] - low[first] == high[source] - high[first] == source - first
                and np.allclose(
                    rows[source, low[source] : high[source]],
                    rows[first, low[first] : high[first]],
                    rtol=_SHIFT_TOLERANCE,
                    atol=0.0,
                )
            )
            if not is_shift:
                starts.append(source)
        return starts

    @cached_property
    def work(self) -> Work:
        """The operations in one `accumulate_step`."""
        rows, low, high, _, _ = self._sources
        width, pair_count = float((high - low).mean()), len(rows) ** 2
        if self._coupling == "monotone":
            work = Work(scattered=4 * width * len(self._run_limits) ** 2, vector=2 * width * pair_count)
        else:
            work = Work(dense=width**2 / 3, scattered=20) * pair_count
        if self._crossings:
            product_work = Work(vector=(width + len(rows) / 2) * pair_count)
            work = work * self._crossings.is_excluded.mean() + product_work
        return work + Work(calls=10, scattered=2 * len(self._source_indices) ** 2)

    def accumulate_step(self, pairs: Floats, probability: float, thread_sums: list[Floats]) -> None:
        """Add `probability` times the distribution `pairs`, after the transition, across `thread_sums`."""
        source_pairs, thread_count = np.zeros((len(self._sources[0]),) * 2), len(thread_sums)
        loops.fold(pairs, self._source_indices, source_pairs)
        if self._crossings:
            thread_sums[0] += probability * self._crossings.push_pairs(source_pairs, thread_count)
            source_pairs *= self._crossings.is_excluded

        def run_thread(k: int) -> None:
            out = thread_sums[k] if self._permutation is None else np.zeros_like(thread_sums[k])
            if self._coupling == "monotone":
                loops.spread_monotone(
                    source_pairs, self._sources, self._run_limits, probability, out, k, thread_count
                )
            else:
                loops.spread_maximal(source_pairs, self._sources, probability, out, k, thread_count)
            if self._permutation is not None:
                thread_sums[k] += out[np.ix_(self._permutation, self._permutation)]

        threads.each(run_thread, range(thread_count))

    def list_transitions(
        self, first_cells: Ints, second_cells: Ints, weight: float
    ) -> tuple[Ints, Ints, Ints, Floats]:
        """Return the index of the pair, both next cells and `weight`·probability, for each transition."""
        first_rows, second_rows = self._rows[first_cells], self._rows[second_cells]
        # Only the positions that either copy can reach are coupled, in their original order.
        is_unreachable = first_rows + second_rows == 0
        positions = np.argsort(is_unreachable, axis=1, kind="stable")[:, : self.max_destination_count]
        joint = joint_laws(
            np.take_along_axis(first_rows, positions, 1),
            np.take_along_axis(second_rows, positions, 1),
            self._coupling,
        )
        pair_indices, z, w = np.nonzero(joint)
        return (
            pair_indices,
            self._lines[first_cells[pair_indices], positions[pair_indices, z]],
            self._lines[second_cells[pair_indices], positions[pair_indices, w]],
            weight * joint[pair_indices, z, w],
        )


def joint_laws(first_rows: Floats, second_rows: Floats, coupling: str) -> Floats:
    """Return the joint distribution, as a matrix, of each row of `first_rows` with that of `second_rows`."""
    length, batches = first_rows.shape[1], []
    for block in blocks(len(first_rows), _BATCH_CELL_COUNT // length + 1):
        # Each pair of rows gets a separate line, so that the couplings form a block-diagonal matrix.
        pair_count = block.stop - block.start
        indices = np.arange(pair_count)
        rows = np.vstack([first_rows[block], second_rows[block]])
        sources = _build_sources(rows, np.tile(indices * length, 2), 1)
        pairs, out = np.eye(2 * pair_count, k=pair_count), np.zeros((pair_count * length,) * 2)
        if coupling == "monotone":
            loops.spread_monotone(pairs, sources, np.arange(2 * pair_count + 1), 1.0, out, 0, 1)
        else:
            loops.spread_maximal(pairs, sources, 1.0, out, 0, 1)
        batches.append(out.reshape(pair_count, length, pair_count, length)[indices, :, indices])
    return np.concatenate(batches)


def _build_sources(rows: Floats, bases: Ints, stride: int) -> loops.Sources:
    """Return `rows`, padded for vector loads, with the range of each row's nonzero entries."""
    rows = np.pad(rows, ((0, 0), (0, 8 - rows.shape[1] % 8)))
    low, high = (rows > 0).argmax(axis=1), rows.shape[1] - (rows[:, ::-1] > 0).argmax(axis=1)
    return rows, low, high, bases, stride


class _SingleCrossingCoupling:
    """The maximal coupling of a transition of all axes, for the pairs of rows that cross only once.

    Let Δ be the difference of the rows, and let its positive part Δ⁺ come first. Copies that stay apart go to
    z < w in proportion to Δ(z)·Δ⁺(w) − Δ⁺(z)·Δ(w). Each term is linear in Δ, so the sum over all pairs is one
    matrix product. An outer product for each pair would cost a row's width times as much.

    Attributes
    ----------
    is_excluded
        Whether each pair of sources is left to the general loop.
    """

    def __init__(self, sources: loops.Sources, cell_count: int) -> None:
        rows, low, high, _, _ = self._sources = sources
        distances = np.zeros((len(rows), len(rows)))
        self._crossings = np.zeros(distances.shape, dtype=np.int64)
        loops.find_crossings(sources, self._crossings, distances)
        self._scales = reciprocal(distances * (distances > _MIN_CROSSING_DISTANCE))
        self.is_excluded = self._scales + self._scales.T == 0
        self._cell_count = cell_count
        self._blocks = []  # of cells, each with the range of the sources that reach it
        for cells in blocks(cell_count, 48):
            if len(reaching := np.flatnonzero((low < cells.stop) & (high > cells.start))):
                self._blocks.append((cells, slice(reaching[0], reaching[-1] + 1)))

    def push_pairs(self, pairs: Floats, thread_count: int) -> Floats:
        """Return the mass on each pair of distinct cells after the transition from `pairs` of sources."""
        rows, product = self._sources[0], np.zeros((self._cell_count, self._cell_count))
        sums = np.zeros((thread_count, *rows.shape))

        def run_thread(k: int) -> None:
            loops.sum_excesses(pairs, self._sources, self._crossings, self._scales, sums[k], k, thread_count)

        threads.each(run_thread, range(thread_count))
        excesses = sums.sum(axis=0)[:, : self._cell_count]
        with one_blas_thread():
            for cells, sources in self._blocks:
                np.matmul(rows[sources, cells].T, excesses[sources], out=product[cells])
        return np.triu(product - product.T)
