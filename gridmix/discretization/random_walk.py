"""A symmetric normal proposal by density-ordered sums. On n×n cells a step costs n³ and not n⁴."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array

from gridmix.arrays import Floats, Ints, aligned
from gridmix.compiled import threads
from gridmix.compiled.ranked import TIER, separable_sums
from gridmix.compiled.tiles import LANES
from gridmix.costs import Work
from gridmix.discretization.cells import compute_log_volumes, sum_over_axes
from gridmix.discretization.density_ordered import DensityOrder, OrderedTransitions, estimate_ordered_work
from gridmix.discretization.normal_proposal import (
    MIN_PUSHED_PROBABILITY,
    build_log_step_tables,
    estimate_bandwidths,
)
from gridmix.discretization.reversible import ReversibleKernel
from gridmix.limits import require_memory
from gridmix.samplers.transitions import NormalProposal
lazy from gridmix.discretization.metropolis_hastings import accept_normal_proposal


@dataclass(frozen=True, eq=False)
class RandomWalkKernel(ReversibleKernel[NormalProposal]):
    """ν is the cells' volume, and K the proposal density, which is a product over the axes."""

    @cached_property
    def _log_step_tables(self) -> list[Floats]:
        return build_log_step_tables(self.target, self.transition.step_sizes)

    @cached_property
    def accepted(self) -> OrderedTransitions:
        grid = self.target.grid
        factors = [
            np.where(np.maximum(table, table.T) > MIN_PUSHED_PROBABILITY, table / grid.widths(name), 0.0)
            for name, table in zip(grid.names, map(np.exp, self._log_step_tables), strict=True)
        ]
        line_count = grid.size // grid.shape[-1]
        require_memory(24 * line_count**2, f"{self.sampler.name} on {grid} cells", "use fewer cells")
        order = DensityOrder(self.target, compute_log_volumes(grid))
        return OrderedTransitions(order, _SeparableSums(order, factors, self.work.seconds / 2))

    def compute_within_cell_acceptance(self) -> Floats:
        return np.exp(sum_over_axes([table.diagonal() for table in self._log_step_tables]))

    def matrix(self) -> csr_array:
        accepted = accept_normal_proposal(self.target, self.transition, self.sampler.name)
        return accepted.build_matrix(is_irreducible=self.irreducible)

    @property
    def irreducible(self) -> bool:
        return not self.target.density.has_holes

    @cached_property
    def _bandwidths(self) -> list[float]:
        return estimate_bandwidths(self.target.grid, self.transition.step_sizes)

    @property
    def entries(self) -> float:
        return self.target.grid.size * math.prod(self._bandwidths)

    @cached_property
    def work(self) -> Work:
        grid = self.target.grid
        operations_per_cell = 3 * grid.size / grid.shape[-1] + 6 * self._bandwidths[-1]
        return estimate_ordered_work(grid.size) + Work(calls=40, vector=grid.size * operations_per_cell)


@dataclass(frozen=True)
class _Traversal:
    """The arguments of `separable_sums` for one direction through the cells.

    Attributes
    ----------
    lines, indices
        Each cell's line along the last axis, and its index on that line.
    scales
        Each cell's density relative to the bottom of its tier.
    """

    lines: Ints
    indices: Ints
    strips: tuple[Ints, Ints, Floats]
    tier_starts: tuple[Ints, Ints]
    scales: Floats


class _SeparableSums:
    """The `RunningSums` for a kernel K with one symmetric matrix in `factors` per axis.

    `seconds`, the estimated cost of one sum, decides the number of threads.
    """

    def __init__(self, order: DensityOrder, factors: list[Floats], seconds: float) -> None:
        outer, middle, last = [np.ones((1, 1)), np.ones((1, 1)), *factors][-3:]
        self._line_length, self._seconds = len(last), seconds
        # The last axis's factor, padded so that it can be read in fours, and the nonzero range of each row.
        spans = [(last > 0).argmax(axis=1), len(last) - (last[:, ::-1] > 0).argmax(axis=1)]
        self._last_axis = np.pad(last, ((0, 0), (0, 3))), np.stack(spans, axis=1)
        # The other axes' factor, from every line to the LANES lines of each strip.
        line_count = len(outer) * len(middle)
        between_lines = np.pad(np.kron(outer, middle), ((0, 0), (0, -line_count % LANES)))
        by_strip = between_lines.reshape(line_count, -1, LANES).swapaxes(0, 1)
        self._strip_factors = np.ascontiguousarray(by_strip.reshape(-1, line_count * LANES))
        self._ascending = self._build_traversal(order.cells, order.log_densities)
        self._descending = self._build_traversal(order.cells[::-1], -order.log_densities[::-1])

    def _build_traversal(self, cells: Ints, log_densities: Floats) -> _Traversal:
        lines, indices = np.divmod(cells.astype(np.uint32), np.uint32(self._line_length))
        ranks = (lines // LANES).astype(np.uint16).argsort(kind="stable")
        pointers = np.searchsorted(lines[ranks] // LANES, np.arange(len(self._strip_factors) + 1))
        tiers, remainders = np.divmod(log_densities, TIER)
        tier_starts = np.searchsorted(tiers, tiers), np.searchsorted(tiers, tiers - 1)
        return _Traversal(
            lines, indices, (ranks, pointers, self._strip_factors), tier_starts, np.exp(remainders)
        )

    def compute_sums(self, values: Floats, *, over_denser: bool, is_damped: bool) -> Floats:
        direction, out = slice(None, None, -1 if over_denser else 1), np.empty(len(values))
        traversal = self._descending if over_denser else self._ascending
        scales = traversal.scales if is_damped else 1.0
        tier_starts = traversal.tier_starts if is_damped else (np.zeros(len(values), int),) * 2
        cells = traversal.lines, traversal.indices, values[direction] * scales

        def sum_strips(span: tuple[int, int]) -> None:
            scratch = aligned(self._last_axis[0].shape[1] * LANES)
            separable_sums(cells, tier_starts, traversal.strips, self._last_axis, *span, scratch, out)

        threads.each(sum_strips, threads.ranges(len(self._strip_factors), self._seconds))
        return (out / scales)[direction]
