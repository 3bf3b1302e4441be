"""A Metropolis update of one coordinate, between the cells of each line along its axis."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array

from gridmix.arrays import Floats, Ints
from gridmix.costs import Work
from gridmix.discretization.cell_widths import GRID_TOLERANCE
from gridmix.discretization.normal_step import (
    build_log_step_table,
    compute_log_lattice_sum,
    is_uniform,
    require_resolved_step,
)
from gridmix.grids import logs
from gridmix.grids.request import GridRequest
from gridmix.linalg.operator import LogMoves
from gridmix.operators.grid_operator import require_matrix_memory
from gridmix.operators.kernel import Kernel
from gridmix.operators.single_site import OffsetProposal
from gridmix.sampler_properties import SamplerProperties
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import CoordinateProposal

_MAX_INCREMENT = 36  # standard deviations; the probability of a longer increment is below 1e-280
_CELLS_PER_STEP = 6  # these leave an error of about 0.2% in the acceptance rate and the gap


@dataclass(frozen=True, eq=False)
class CoordinateMetropolisKernel(Kernel):
    """A proposal beyond the grid is rejected, and one of the current cell counts as accepted."""

    sampler: Sampler
    transition: CoordinateProposal

    reversible = True

    @property
    def properties(self) -> SamplerProperties:
        return self.sampler.properties

    @property
    def evaluations(self) -> float | None:
        return self.sampler.evaluations

    @property
    def axes(self) -> tuple[int, ...]:
        return (self.transition.axis,)

    @property
    def request(self) -> GridRequest:
        if (sd := self.transition.step_size) is None:
            return self.target.request
        max_widths = [math.inf] * len(self.target.grid.axes)
        max_widths[self.transition.axis] = sd / _CELLS_PER_STEP
        return replace(self.target.request, tolerance=GRID_TOLERANCE, widest=tuple(max_widths))

    @cached_property
    def offset_proposal(self) -> OffsetProposal | None:
        """The proposal, if it depends only on the offset in cells; otherwise None."""
        grid, axis, sd = self.target.grid, self.transition.axis, self.transition.step_size
        size = grid.shape[axis]
        if sd is None:
            return OffsetProposal(np.eye(size)[-1] if size <= 2 else np.array([0.0, 0.5]))
        widths = grid.widths(grid.names[axis])
        if not is_uniform(widths) or (self.target.is_chosen and widths[0] > sd):
            return None
        require_resolved_step(grid, axis, sd)
        sd_in_cells = min(sd / widths[0], 1e150)
        increments = np.arange(min(size, int(_MAX_INCREMENT * sd_in_cells) + 1)) / sd_in_cells
        return OffsetProposal(np.exp(-0.5 * increments**2 - compute_log_lattice_sum(sd_in_cells)))

    def _build_log_step_table(self) -> Floats:
        axis, sd = self.transition.axis, self.transition.step_size
        assert sd is not None, "a proposal on integers depends only on the offset"
        return build_log_step_table(self.target.grid, axis, sd, is_adaptive=self.target.is_chosen)

    @cached_property
    def _proposals(self) -> tuple[Ints, Ints, Floats]:
        """The source index, destination index and probability of each proposal along the axis."""
        size = self.target.grid.shape[self.transition.axis]
        if self.offset_proposal is None:
            table = self._build_log_step_table()
            sources, destinations = np.nonzero((table > -(_MAX_INCREMENT**2) / 2) & ~np.eye(size, dtype=bool))
            return sources, destinations, np.exp(table[sources, destinations])
        probabilities = self.offset_proposal.probabilities
        all_offsets = np.arange(1 - len(probabilities), len(probabilities))
        sources, offsets = np.repeat(np.arange(size), len(all_offsets)), np.tile(all_offsets, size)
        destinations = sources + offsets
        is_valid = (offsets != 0) & (destinations >= 0) & (destinations < size)
        return sources[is_valid], destinations[is_valid], probabilities[abs(offsets[is_valid])]

    def log_moves(self) -> LogMoves:
        require_matrix_memory(self.entries)
        grid, (sources, destinations, probabilities) = self.target.grid, self._proposals
        lines = grid.cells_along(self.axes)
        widths = grid.widths(grid.names[self.transition.axis]) if self.offset_proposal is None else 1.0
        log_densities = self.target.density.log_masses.ravel()[lines] - np.log(widths)
        with np.errstate(invalid="ignore", over="ignore"):
            log_acceptance = np.minimum(log_densities[:, destinations] - log_densities[:, sources], 0.0)
        log_acceptance[log_densities[:, destinations] == -math.inf] = -math.inf
        # The holding probability is summed from the rejections, so that it keeps its digits when it is tiny.
        by_source = csr_array(
            (probabilities, (np.arange(len(sources)), sources)), shape=(len(sources), lines.shape[1])
        )
        holding = np.maximum(1 - by_source.sum(axis=0), 0.0) - np.expm1(log_acceptance) @ by_source
        log_entries = np.hstack([log_acceptance + np.log(probabilities), logs.log(holding)])
        rows, columns = (np.hstack([lines[:, indices], lines]) for indices in (sources, destinations))
        is_possible = log_entries > -math.inf
        return LogMoves(rows[is_possible], columns[is_possible], log_entries[is_possible])

    def matrix(self) -> csr_array:
        return self.log_moves().matrix(self.target.grid.size)

    def pull(self, values: Floats) -> Floats:
        return np.asarray(self.sparse_matrix @ values)

    @cached_property
    def acceptance(self) -> float:
        grid, axis, masses = self.target.grid, self.transition.axis, self.target.law.ravel()
        if self.offset_proposal is None:
            within_cell = masses[grid.cells_along(self.axes)] @ np.exp(
                self._build_log_step_table().diagonal()
            )
            return float(masses @ (1 - self.sparse_matrix.diagonal()) + within_cell.sum())
        lines, probabilities = (
            masses.reshape(-1, grid.shape[axis], grid.stride(axis)),
            self.offset_proposal.probabilities,
        )
        flows = (
            2 * probabilities[offset] * np.minimum(lines[:, offset:], lines[:, :-offset]).sum()
            for offset in range(1, self.offset_proposal.max_stepped_offset + 1)
        )
        return float(probabilities[0] + sum(flows))

    @property
    def entries(self) -> float:
        size, proposal = self.target.grid.shape[self.transition.axis], self.offset_proposal
        return float(self.target.grid.size) * (
            size if proposal is None else min(size, 2 * len(proposal.probabilities))
        )

    @property
    def work(self) -> Work:
        return Work(calls=20, scattered=self.entries)
