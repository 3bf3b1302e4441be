"""The unadjusted Langevin algorithm (Parisi, 1981; Roberts and Tweedie, 1996)."""

import math
from dataclasses import dataclass

from gridmix.sampler_properties import SamplerProperties
from gridmix.samplers.mala import compute_langevin_drift
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import Gradient, UnadjustedStep


@dataclass(frozen=True)
class ULA(Sampler):
    """Draw from N(x + ½·step_sizes²·∇log π(x), step_sizes²), with no accept step."""

    step_sizes: tuple[float, ...]
    gradient: Gradient | None = None

    name = "ula"
    properties = SamplerProperties(
        convergence_order=math.inf, is_biased=True, has_bounded_steps=True, has_langevin_drift=True
    )
    evaluations = 1

    @property
    def transition(self) -> UnadjustedStep:
        return UnadjustedStep(self.step_sizes, compute_langevin_drift, self.gradient)
