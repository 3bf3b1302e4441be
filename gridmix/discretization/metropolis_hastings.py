"""Metropolis-Hastings between the cells' midpoints, with the proposal given by tables (Hastings, 1970)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array

from gridmix.arrays import Floats
from gridmix.costs import Work
from gridmix.discretization import normal_proposal
from gridmix.discretization.accepted_transitions import AcceptedTransitions, estimate_push_work
from gridmix.discretization.cells import compute_log_sums, has_valley
from gridmix.discretization.reversible import ReversibleKernel
from gridmix.limits import require_memory
from gridmix.samplers.transitions import ConditionalProposal, NormalProposal
from gridmix.targets.target import Target
lazy from gridmix.discretization.proposal_density import build_log_proposal, compute_log_probabilities

# Relative to a cell's likeliest transition. On an adaptive grid, less likely ones matter far less than the
# discretisation error, unless they lead from one mode of the target to another.
_MIN_RELATIVE_PROBABILITY = 1e-6


def accept_normal_proposal(
    target: Target, proposal: NormalProposal, sampler_name: str, max_log_ratio: float = math.inf
) -> AcceptedTransitions:
    """Return the accepted transitions of `proposal`.

    Where cells are wider than the step size, a column of a table may sum to more than 1, and is rescaled.
    """
    normal_proposal.require_table_memory(target.grid, sampler_name)
    slopes = normal_proposal.compute_midpoint_slopes(target, proposal)
    log_tables = normal_proposal.build_log_proposal_tables(target, proposal, slopes)
    for table in log_tables:
        table -= np.maximum(compute_log_sums(table, axis=0), 0.0)
    return AcceptedTransitions(target, log_tables, sampler_name, max_log_ratio=max_log_ratio)


@dataclass(frozen=True, eq=False)
class NormalProposalKernel(ReversibleKernel[NormalProposal]):
    """The proposal is a product over the axes, and is stored as one table per axis."""

    @cached_property
    def accepted(self) -> AcceptedTransitions:
        return accept_normal_proposal(self.target, self.transition, self.sampler.name, self._max_log_ratio)

    @cached_property
    def _max_log_ratio(self) -> float:
        can_truncate = self.target.is_chosen and self.irreducible and not has_valley(self.target)
        return -math.log(_MIN_RELATIVE_PROBABILITY) if can_truncate else math.inf

    def compute_within_cell_acceptance(self) -> Floats:
        return self.accepted.compute_proposal_diagonal()

    def matrix(self) -> csr_array:
        return self.accepted.build_matrix(is_irreducible=self.irreducible)

    @property
    def irreducible(self) -> bool:
        return not self.target.density.has_holes

    @cached_property
    def entries(self) -> float:
        grid, step_sizes = self.target.grid, self.transition.step_sizes
        return grid.size * math.prod(
            normal_proposal.estimate_bandwidths(grid, step_sizes, self._max_log_ratio)
        )

    @property
    def work(self) -> Work:
        return estimate_push_work(self.target.grid.size, self.entries)


@dataclass(frozen=True, eq=False)
class ProposalDensityKernel(ReversibleKernel[ConditionalProposal]):
    """The proposal is evaluated at every pair of cells."""

    @cached_property
    def accepted(self) -> AcceptedTransitions:
        target, name = self.target, self.sampler.name
        require_memory(40 * target.grid.size**2, f"{name} on {target.grid} cells", "use fewer cells")
        log_proposal = build_log_proposal(target, self.transition.density, is_conditional=True)
        log_table = np.ascontiguousarray(compute_log_probabilities(target, log_proposal).T)
        return AcceptedTransitions(target, [log_table], name)

    def compute_within_cell_acceptance(self) -> Floats:
        return self.accepted.compute_proposal_diagonal()

    def matrix(self) -> csr_array:
        return self.accepted.build_matrix(is_irreducible=False)

    @property
    def work(self) -> Work:
        return estimate_push_work(self.target.grid.size, self.entries)
