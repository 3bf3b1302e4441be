"""One update of Metropolis-within-Gibbs (Metropolis, Rosenbluth, Rosenbluth, Teller and Teller, 1953)."""

from dataclasses import dataclass

from gridmix.sampler_properties import SamplerProperties
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import CoordinateProposal


@dataclass(frozen=True)
class CoordinateMetropolis(Sampler):
    """Update the coordinate with the index `axis` by a random walk. `step_size` is None on integers."""

    axis: int
    step_size: float | None

    name = "metropolis"
    properties = SamplerProperties(is_reversible=True, has_bounded_steps=True)
    evaluations = 1.0

    @property
    def transition(self) -> CoordinateProposal:
        return CoordinateProposal(self.axis, self.step_size)
