"""Solve with I − P by state elimination, which is accurate however slowly the chain mixes."""

from itertools import pairwise

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import reverse_cuthill_mckee

from gridmix import costs, progress
from gridmix.arrays import Floats, Ints, aligned
from gridmix.compiled import elimination as loops
from gridmix.limits import fits


class Envelope:
    """A band of varying width around the diagonal, which holds a matrix and all of its fill-in.

    `farthest[i]` is the last state with a transition to or from state i.
    """

    def __init__(self, farthest: Ints) -> None:
        size = len(farthest)
        self.last = np.maximum.accumulate(np.maximum(farthest, np.arange(size)) + 1)
        self.first = np.searchsorted(self.last, np.arange(size), side="right")
        self.entries = int((self.last - self.first).sum())
        self._cumulative_costs = costs.seconds(vector=1) * np.cumsum((self.last - np.arange(size)) ** 2.0)

    @property
    def cost(self) -> float:
        """The estimated seconds of the elimination; infinite if the envelope does not fit in memory."""
        return (
            float(self._cumulative_costs[-1]) + costs.seconds(streamed=8 * self.entries)
            if fits(10 * self.entries)
            else np.inf
        )

    def allocate(self) -> loops.Envelope:
        """Return zeroed storage for a matrix within the envelope."""
        ends = np.cumsum(self.last - self.first)
        return np.zeros(self.entries), ends - self.last, self.first, self.last

    def chunks(self) -> list[tuple[int, int]]:
        """Return ranges of states whose elimination is short enough to check for Ctrl-C between them."""
        cuts = np.searchsorted(
            self._cumulative_costs, np.arange(costs.UNNOTICED, self._cumulative_costs[-1], costs.UNNOTICED)
        )
        cuts = np.unique(cuts // loops.PANEL * loops.PANEL)
        return list(pairwise([0, *map(int, cuts), len(self.last)]))


class Factors:
    """The factors of I − P, for a chain that is killed from state i with probability `killing[i]`."""

    def __init__(
        self, envelope: Envelope, storage: loops.Envelope, killing: Floats, order: Ints | None = None
    ) -> None:
        """Factorise in place. `storage` holds P, with its states permuted by `order`."""
        self._storage, self._order = storage, order
        killing = np.array(killing if order is None else killing[order], dtype=np.float64)
        for start, stop in envelope.chunks():
            progress.report(f"eliminating states: {start:,} of {len(killing):,}")
            loops.eliminate(storage, killing, start, stop)

    def symmetrised(self) -> Factors:
        """Convert these factors of a reversible chain, in place, to those of its symmetric form."""
        loops.symmetrise(self._storage)
        return self

    def visits(self, initial: Floats) -> Floats:
        """Return initial·(I − P)⁻¹, the expected number of visits to each state."""
        result, scratch = np.empty(len(initial)), aligned(len(initial) + 8)
        scratch[: len(initial)] = initial if self._order is None else initial[self._order]
        loops.visits(self._storage, scratch, result)
        return self._restore_order(result)

    def log_stationary(self) -> Floats:
        """Return the unnormalised log stationary distribution of an irreducible chain without killing."""
        result = np.empty(len(self._storage[1]))
        loops.log_stationary(self._storage, result)
        return self._restore_order(result)

    def _restore_order(self, ordered: Floats) -> Floats:
        if self._order is None:
            return ordered
        result = np.empty_like(ordered)
        result[self._order] = ordered
        return result


class Plan:
    """An elimination order for the states of a sparse matrix, and its estimated `cost`."""

    SETUP_PRODUCTS = 60  # ordering the states takes about as long as this many products with the matrix

    def __init__(self, matrix: csr_array) -> None:
        entries = matrix.tocoo()
        self._values, candidates = entries.data, []
        for order in (np.arange(matrix.shape[0]), reverse_cuthill_mckee(matrix)):
            rank = np.argsort(order)
            rows, columns = rank[entries.row], rank[entries.col]
            farthest = np.zeros(len(order), dtype=np.int64)
            np.maximum.at(farthest, np.minimum(rows, columns), np.maximum(rows, columns))
            candidates.append((Envelope(farthest), order, rows, columns))
        self._envelope, self._order, self._rows, self._columns = min(candidates, key=lambda c: c[0].entries)
        self.cost, self.entries = self._envelope.cost, self._envelope.entries

    def factors(self, killing: Floats) -> Factors:
        """Return the factors of I − P, where `killing` is the probability of being killed from each state."""
        storage = self._envelope.allocate()
        storage[0][storage[1][self._rows] + self._columns] = self._values
        return Factors(self._envelope, storage, killing, self._order)
