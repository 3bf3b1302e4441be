"""The accepted transitions of Metropolis-Hastings, for a proposal that is a product over the axes.

Between two cells x and y the same mass flows in each direction: min(π(x)·Q(x, y), π(y)·Q(y, x)). So only the
transitions to heavier cells are stored, in the tiles that the compiled loops read.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array, diags_array, vstack

from gridmix import progress
from gridmix.arrays import Floats, Mask
from gridmix.compiled import threads
from gridmix.compiled.accepted_moves import Tiles, accept_moves, pull_moves, push_moves
from gridmix.compiled.tiles import LANES
from gridmix.costs import Work
from gridmix.discretization.cells import build_adjacency, get_log_masses
from gridmix.discretization.normal_proposal import MIN_PUSHED_PROBABILITY
from gridmix.grids import logs
from gridmix.operators.kernel import MATRIX_CUT
from gridmix.targets.target import Target

_MAX_SKIPPED_FLOW = 1e-19  # the total flow from the cells that `push` skips, relative to the pushed mass
_MIN_ADJACENT_PROBABILITY = 1e-290  # keeps the matrix irreducible where a probability underflows
_BLOCK_ENTRIES = 2**18  # probabilities that are computed at a time
_MAX_STORED_ENTRIES = 2**27  # 1 GB of probabilities; further ones are recomputed at each step


@dataclass(frozen=True)
class _Block:
    """The transitions from the cells start:stop. `tiles` is None if they are not stored."""

    start: int
    stop: int
    tiles: Tiles | None


class AcceptedTransitions:
    """The off-diagonal part of a Metropolis-Hastings matrix.

    Parameters
    ----------
    log_tables
        log Q as a sum of up to three tables, each with a column per source cell. A table's rows are the
        proposed indices along one axis. A single table has a row for every cell.
    max_log_ratio
        A transition is rejected if its log probability is more than this below the largest from its cell.
    sampler_name, max_stored_entries
        For progress reports, and the number of probabilities that are stored between steps.
    """

    def __init__(
        self,
        target: Target,
        log_tables: list[Floats],
        sampler_name: str,
        *,
        max_log_ratio: float = math.inf,
        max_stored_entries: int = _MAX_STORED_ENTRIES,
    ) -> None:
        self._target, self._log_masses, self._sampler_name = target, get_log_masses(target), sampler_name
        self._max_log_ratio, self._max_stored_entries = max_log_ratio, max_stored_entries
        padded = [np.pad(table, ((0, 0), (0, LANES))) for table in log_tables]
        outer, middle, inner = [np.zeros((1, padded[0].shape[1]))] * (3 - len(padded)) + padded
        self._log_tables = outer, middle, inner
        ranks = np.empty_like(self._log_masses)
        ranks[self._log_masses.argsort()] = np.arange(len(ranks))
        self._ranked_log_masses = _pad(self._log_masses), _pad(ranks)
        # The masses as mantissas from 1 to 2 and binary exponents, so that no ratio underflows.
        exponents, remainders = np.divmod(np.maximum(self._ranked_log_masses[0], -1e300), math.log(2))
        self._mantissas, self._exponents = np.exp(remainders), exponents

    def push(self, law: Floats) -> Floats:
        """Return law·M."""
        # No cell sends or receives more than its mass times the largest ratio of `law` to mass.
        magnitudes, is_in_support = np.abs(law), self._log_masses > -np.inf
        max_log_ratio = (logs.log(magnitudes[is_in_support]) - self._log_masses[is_in_support]).max()
        # A vector of both signs may be an eigenvector, whose error counts in proportion to 1/√π.
        log_scales = self._log_masses if law.min() >= 0 else self._log_masses / 2
        is_active = log_scales + max_log_ratio > math.log(_MAX_SKIPPED_FLOW * magnitudes.mean() or 1e-300)
        law = _pad(law)
        return self._apply(push_moves, (law, law / self._mantissas, is_active))

    def pull(self, values: Floats) -> Floats:
        """Return M·values."""
        return self._apply(pull_moves, (_pad(values), 1 / self._mantissas))

    def compute_proposal_diagonal(self) -> Floats:
        """Return Q(x, x) for every cell x."""
        cells = np.arange(len(self._log_masses))
        indices = np.unravel_index(cells, [len(table) for table in self._log_tables])
        terms = (table[rows, cells] for table, rows in zip(self._log_tables, indices, strict=True))
        return np.asarray(np.exp(sum(terms)))

    def build_matrix(self, *, is_irreducible: bool) -> csr_array:
        """Return the whole transition matrix. If `is_irreducible`, adjacent cells always communicate."""
        size, parts = len(self._log_masses), []
        for _, (pointers, first_cells, probabilities) in self._compute_tiles(0, size, MATRIX_CUT):
            lanes = np.arange(LANES, dtype=np.int32)
            columns = np.minimum(first_cells.astype(np.int32)[:, None] + lanes, size - 1).ravel()
            parts.append(
                csr_array((probabilities, columns, pointers * LANES), shape=(len(pointers) - 1, size))
            )
            parts[-1].eliminate_zeros()
        to_heavier = vstack(parts, format="csr")
        reverse = to_heavier.copy()
        source_log_masses = np.repeat(self._log_masses, np.diff(to_heavier.indptr))
        reverse.data *= np.exp(source_log_masses - self._log_masses[to_heavier.indices])
        floor = _MIN_ADJACENT_PROBABILITY * is_irreducible * build_adjacency(self._target)
        off_diagonal = (to_heavier + reverse.T).maximum(floor)
        return csr_array(off_diagonal + diags_array(np.maximum(1 - off_diagonal.sum(axis=1), 0.0)))

    def _compute_tiles(self, start: int, stop: int, min_probability: float) -> Iterator[tuple[int, Tiles]]:
        """Yield the transitions from the cells start:stop to heavier ones in blocks, each with its start."""
        outer, middle, inner = self._log_tables
        capacity = _BLOCK_ENTRIES // LANES + len(outer) * len(middle) * (len(inner) // LANES + 1)
        pointers = np.empty(stop - start + 1, int)
        first_cells, probabilities = np.empty(capacity, np.uint32), np.empty(capacity * LANES)
        scratch, cutoffs = np.zeros(len(inner) + LANES), (math.log(min_probability), self._max_log_ratio)
        while start < stop:
            buffers = pointers, first_cells, probabilities
            count = accept_moves(
                self._log_tables, self._ranked_log_masses, cutoffs, (start, stop), scratch, buffers
            )
            end = pointers[count]
            yield (
                start,
                (pointers[: count + 1].copy(), first_cells[:end].copy(), probabilities[: end * LANES].copy()),
            )
            start += count

    @cached_property
    def _blocks(self) -> list[_Block]:
        blocks, entry_count, size = [], 0, len(self._log_masses)
        for start, tiles in self._compute_tiles(0, size, MIN_PUSHED_PROBABILITY):
            progress.report(f"accepting {self._sampler_name}'s proposals: {start:,} of {size:,} cells")
            entry_count += len(tiles[2])
            is_stored = entry_count <= self._max_stored_entries
            blocks.append(_Block(start, start + len(tiles[0]) - 1, tiles if is_stored else None))
        return blocks

    def _apply(self, loop: Callable[..., None], vectors: tuple[Floats | Mask, ...]) -> Floats:
        """Return the sum of the compiled `loop`'s outputs over all blocks."""
        blocks, masses = self._blocks, (self._mantissas, self._exponents)

        def apply_to_blocks(span: tuple[int, int]) -> Floats:
            out = np.zeros(len(vectors[0]))
            for block in blocks[span[0] : span[1]]:
                stored = block.tiles and [(block.start, block.tiles)]
                for start, tiles in stored or self._compute_tiles(
                    block.start, block.stop, MIN_PUSHED_PROBABILITY
                ):
                    loop(tiles, start, masses, vectors, out)
            return out

        seconds = Work(streamed=len(blocks) * _BLOCK_ENTRIES / 2).seconds
        parts = threads.each(apply_to_blocks, threads.ranges(len(blocks), seconds))
        return np.asarray(sum(parts[1:], parts[0])[:-LANES])


def estimate_push_work(cell_count: int, entry_count: float) -> Work:
    """Return the work of `AcceptedTransitions.push`, for a matrix with `entry_count` nonzero entries."""
    pair_count = entry_count / 2
    recomputed_count = max(0.0, pair_count - _MAX_STORED_ENTRIES)
    return Work(
        calls=20 + 3 * pair_count / _BLOCK_ENTRIES,
        streamed=pair_count + 6 * recomputed_count + 10 * cell_count,
    )


def _pad(values: Floats) -> Floats:
    return np.concatenate([values, np.zeros(LANES)])
