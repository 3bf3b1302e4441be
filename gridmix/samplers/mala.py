"""The Metropolis-adjusted Langevin algorithm (Roberts and Tweedie, 1996)."""

from dataclasses import dataclass

from gridmix.arrays import Floats
from gridmix.sampler_properties import SamplerProperties
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import Gradient, NormalProposal


def compute_langevin_drift(slopes: Floats) -> Floats:
    """Return the drift of an Euler step of the Langevin diffusion, in units of the step size."""
    return slopes / 2


@dataclass(frozen=True)
class MALA(Sampler):
    """Propose N(x + ½·step_sizes²·∇log π(x), step_sizes²), and accept by Metropolis-Hastings."""

    step_sizes: tuple[float, ...]
    gradient: Gradient | None = None

    name = "mala"
    properties = SamplerProperties(is_reversible=True, has_bounded_steps=True, has_langevin_drift=True)
    evaluations = 2  # the density and its gradient at the proposal; those at the current point are stored

    @property
    def transition(self) -> NormalProposal:
        return NormalProposal(self.step_sizes, compute_langevin_drift, gradient=self.gradient)
