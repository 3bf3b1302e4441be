"""The Barker proposal (Livingstone and Zanella, 2022)."""

from dataclasses import dataclass

import numpy as np

from gridmix.arrays import Floats
from gridmix.sampler_properties import SamplerProperties
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import Gradient, NormalProposal


def compute_log_tilt(slopes: Floats, increments: Floats) -> Floats:
    """Return log(2/(1 + exp(−slopes·increments))), in a form that neither overflows nor underflows."""
    log_odds = slopes * increments
    smaller_odds = np.exp(np.maximum(-np.abs(log_odds), -50.0))  # e⁻⁵⁰ is lost when added to 1
    return np.asarray(np.minimum(log_odds, 0.0) + np.log(2 / (1 + smaller_odds)))


@dataclass(frozen=True)
class Barker(Sampler):
    """Propose a normal increment z that keeps its sign with probability 1/(1 + exp(−z·∂log π))."""

    step_sizes: tuple[float, ...]
    gradient: Gradient | None = None

    name = "barker"
    properties = SamplerProperties(is_reversible=True, has_bounded_steps=True)
    evaluations = 2  # the density and its gradient at the proposal

    @property
    def transition(self) -> NormalProposal:
        return NormalProposal(self.step_sizes, compute_log_tilt=compute_log_tilt, gradient=self.gradient)
