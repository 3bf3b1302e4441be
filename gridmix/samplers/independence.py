"""The independence sampler (Tierney, 1994)."""

from dataclasses import dataclass

from gridmix.sampler_properties import Expression, SamplerProperties
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import IndependentProposal


@dataclass(frozen=True)
class Independence(Sampler):
    """Propose from the density `proposal`, and accept by Metropolis-Hastings."""

    proposal: Expression

    name = "independence"
    evaluations = 1

    @property
    def properties(self) -> SamplerProperties:
        return SamplerProperties(is_reversible=True, independent_proposal=self.proposal)

    @property
    def transition(self) -> IndependentProposal:
        return IndependentProposal(self.proposal)
