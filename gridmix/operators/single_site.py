"""The operator of Metropolis-within-Gibbs on equal cells, and of spin systems, with all axes in one pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridmix.arrays import Floats, aligned
from gridmix.compiled import threads
from gridmix.compiled.flips import FLIP_CELLS, flip_step
from gridmix.compiled.offsets import divide, offset_step
from gridmix.costs import Work
from gridmix.grids.cell_function import BLOCK, blocks
from gridmix.grids.density import require_cells
from gridmix.linalg.classes import Classes, UnionFind
from gridmix.operators.cell_operator import CellOperator
from gridmix.operators.grid_operator import MAX_STEP_LEAK, MIN_INVERTIBLE_LOG_MASS
from gridmix.operators.kernel import Kernel
from gridmix.operators.schedule import Schedule
from gridmix.operators.stepping import push_state
from gridmix.operators.transition_operator import Adjoint

_MIN_LOG_WEIGHT = -660.0  # this weight times the least probability of a proposal is still a normal float


@dataclass(frozen=True)
class OffsetProposal:
    """A symmetric proposal along one axis.

    Attributes
    ----------
    probabilities
        Entry k is the probability of an offset of k cells, and also of −k.
    is_barker
        Whether the acceptance probability is Barker's w′/(w + w′), which on two cells is the heat-bath
        update, or Metropolis's min(1, w′/w).
    """

    probabilities: Floats
    is_barker: bool = False

    @property
    def is_lazy(self) -> bool:
        """Whether a cell has a positive holding probability even if the target is uniform."""
        return bool(self.is_barker or self.probabilities[0] > 0)

    @property
    def is_flip(self) -> bool:
        """Whether the only offsets are ±1."""
        return len(self.probabilities) == 2 and not self.probabilities[0]

    @property
    def max_stepped_offset(self) -> int:
        """The largest offset that stepping includes. Each tail beyond it has at most half of the leak."""
        return int(np.count_nonzero(self.probabilities[:0:-1].cumsum() > MAX_STEP_LEAK / 2))


class SingleSiteOperator(CellOperator):
    """The operator of a schedule whose kernel k updates axis k.

    That kernel is fused into the compiled pass if it has `proposals[k]`, and is otherwise pushed separately.
    """

    leak = MAX_STEP_LEAK

    def __init__(self, schedule: Schedule, proposals: Sequence[OffsetProposal | None]) -> None:
        super().__init__(schedule)
        self.target = self.equilibrium = schedule.kernels[0].target
        self.worst_cells = (0,) if self.target.symmetric else ()
        require_cells(grid := self.grid, bytes_per_cell=24)
        self.size, self._proposals = grid.size, proposals

        # The table of fused axes and their concatenated proposals, as `compiled.offsets` reads them
        fused = {k: proposal for k, proposal in enumerate(proposals) if proposal is not None}
        starts = np.cumsum([0, *(len(proposal.probabilities) for proposal in fused.values())])
        axis_table = np.array(
            [
                (grid.stride(k), grid.shape[k], proposal.max_stepped_offset, start, proposal.is_barker)
                for (k, proposal), start in zip(fused.items(), starts[:-1], strict=True)
            ],
            dtype=np.int64,
        )
        self._offset_probabilities = np.concatenate([proposal.probabilities for proposal in fused.values()])
        self._phases = [(axis_table[row > 0], row[row > 0]) for row in schedule.chances[:, list(fused)]]
        self._weights, self._exponents = _split_log_masses(self.log_components)
        is_binary = set(grid.shape) == {2} and all(proposal.is_flip for proposal in fused.values())
        self._uses_flip_loop = is_binary and self.size >= FLIP_CELLS

        _, lengths, max_offsets, _, _ = axis_table.T
        cell_operations = float(np.minimum(2 * max_offsets, lengths).sum() / self.period + 2)
        fused_work = Work(calls=4, vector=self.size * cell_operations * (1 if self._exponents is None else 3))
        self.work = sum(
            (kernel.work for k, kernel in enumerate(schedule.kernels) if k not in fused), fused_work
        )
        self._thread_ranges = threads.ranges(self.size, self.step_cost, multiple=64)
        self._entry_count = sum(kernel.entries for kernel in schedule.kernels)

    def _run_pass(
        self, state: Floats, out: Floats, t: int, ratios: Floats | None, is_adjoint: bool | None
    ) -> float:
        """Write the fused kernels' part of the step to `out`, and return the L¹ distance of `state`.

        `ratios` is `state` divided by the weights, or None for the flip loop. `is_adjoint` is True or None,
        for which Numba compiles separate loops.
        """
        arrays = (state, out, self._weights, self._exponents, *self._phases[t % self.period])

        def run_thread(k: int) -> float:
            if ratios is None:
                return flip_step(*arrays, *self._thread_ranges[k])
            return offset_step(
                *arrays, *self._thread_ranges[k], self._offset_probabilities, ratios, is_adjoint
            )

        return threads.total(run_thread, len(self._thread_ranges))

    @cached_property
    def _separate_kernels(self) -> list[list[tuple[float, Kernel]]]:
        """For each phase, (probability, kernel) for the kernels that are not fused."""
        return [
            [
                (probability, kernel)
                for probability, kernel in self.schedule.iterate_kernels(t)
                if self._proposals[kernel.axes[0]] is None
            ]
            for t in range(self.period)
        ]

    @cached_property
    def _stationary_states(self) -> list[Floats]:
        return [self._weights if self._exponents is None else np.exp(self.log_components)]

    def _step(self, state: Floats, out: Floats, t: int) -> float:
        ratios = None
        if not self._uses_flip_loop:
            divide(state, self._weights, ratios := np.empty(self.size))
        distance = self._run_pass(state, out, t, ratios, None)
        for probability, kernel in self._separate_kernels[t % self.period]:
            out += probability * kernel.push(state)
        return distance / 2

    @property
    def adjoint(self) -> Adjoint:
        return Adjoint(self._pull, 0.0)

    def _pull(self, values: Floats, t: int) -> Floats:
        if self._uses_flip_loop and self.log_components.min() > MIN_INVERTIBLE_LOG_MASS:
            # Each single step is reversible, even under a systematic scan.
            return np.array([push_state(self, self._weights * row, t) for row in values]) / self._weights
        pulled = np.empty(values.shape)
        for row, out in zip(np.ascontiguousarray(values), pulled, strict=True):
            self._run_pass(row, out, t, row, True)
            for probability, kernel in self._separate_kernels[t % self.period]:
                out += probability * np.asarray(kernel.pull(row))
        return pulled

    @property
    def is_reversible(self) -> bool:
        return self.period == 1

    @cached_property
    def classes(self) -> Classes:
        non_lazy_count = sum(proposal is not None and not proposal.is_lazy for proposal in self._proposals)
        is_uniform = self.log_components.min() == self.log_components.max()
        always_flips = non_lazy_count == len(self.grid.axes) and max(self.grid.shape) == 2 and is_uniform
        if (non_lazy_count and self.period > 1) or always_flips:
            return self._find_classes_from_log_transitions()
        # Otherwise each class has a rejection somewhere, so it is aperiodic, and the graph is undirected.
        if not self.target.density.has_holes:
            return Classes()
        sets, support = UnionFind(self.size), self.log_components > -math.inf
        for k, (length, proposal) in enumerate(zip(self.grid.shape, self._proposals, strict=True)):
            max_offset = length if proposal is None else len(proposal.probabilities) - 1
            for block in blocks(self.size // length, max(1, BLOCK // length)):
                cells = self.grid.cells_on(np.arange(block.start, block.stop), k)
                lines, indices = np.nonzero(support[cells])
                linked = np.flatnonzero((np.diff(lines) == 0) & (np.diff(indices) <= max_offset))
                support_cells = cells[lines, indices]
                sets.join(support_cells[linked], support_cells[linked + 1])
        return sets.classes(support)

    def there_and_back(self) -> SingleSiteOperator:
        return SingleSiteOperator(self.schedule.append_reversal(), self._proposals)


def _split_log_masses(log_masses: Floats) -> tuple[Floats, Floats | None]:
    """Return the masses and None or, if a mass could underflow, mantissas in (½, 1] and base-2 exponents."""
    support, weights = log_masses > -math.inf, aligned(len(log_masses))
    if log_masses.min(where=support, initial=0.0) >= _MIN_LOG_WEIGHT:
        return np.exp(log_masses, out=weights), None
    _, exponents = np.modf(np.maximum(log_masses, -1e308) / math.log(2), out=(weights, aligned(len(weights))))
    return np.multiply(np.exp2(weights, out=weights), support, out=weights), exponents
