"""Random-walk Metropolis (Metropolis, Rosenbluth, Rosenbluth, Teller and Teller, 1953)."""

from dataclasses import dataclass

from gridmix.sampler_properties import SamplerProperties
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import NormalProposal


@dataclass(frozen=True)
class RandomWalkMetropolis(Sampler):
    """Propose N(x, step_sizes²), and accept by Metropolis's rule."""

    step_sizes: tuple[float, ...]

    name = "rwm"
    properties = SamplerProperties(is_reversible=True, has_bounded_steps=True)
    evaluations = 1

    @property
    def transition(self) -> NormalProposal:
        return NormalProposal(self.step_sizes)

    @property
    def arguments(self) -> dict[str, object]:
        return {"sd": self.step_sizes}
