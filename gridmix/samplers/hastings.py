"""Metropolis-Hastings with the user's proposal (Hastings, 1970)."""

from dataclasses import dataclass

from gridmix.sampler_properties import Expression, SamplerProperties
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import ConditionalProposal


@dataclass(frozen=True)
class Hastings(Sampler):
    """Propose from the density `proposal` given the current point, and accept by Metropolis-Hastings."""

    proposal: Expression

    name = "hastings"
    properties = SamplerProperties(is_reversible=True)
    evaluations = 1

    @property
    def transition(self) -> ConditionalProposal:
        return ConditionalProposal(self.proposal)
