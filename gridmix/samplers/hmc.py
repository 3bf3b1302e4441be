"""Hamiltonian Monte Carlo (Duane, Kennedy, Pendleton and Roweth, 1987)."""

from dataclasses import dataclass

import numpy as np

from gridmix.arrays import Floats
from gridmix.sampler_properties import SamplerProperties
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import DifferentiableDensity, Gradient, MappedProposal


@dataclass(frozen=True)
class HMC(Sampler):
    """Draw a standard normal momentum, take `leaps` leapfrog steps, and accept by Metropolis's rule."""

    step_sizes: tuple[float, ...]
    gradient: Gradient | None = None
    leaps: int = 1

    name = "hmc"
    properties = SamplerProperties(is_reversible=True, has_bounded_steps=True, has_langevin_drift=True)

    @property
    def evaluations(self) -> float:
        """One gradient per leapfrog step, and the density at the end."""
        return self.leaps + 1

    @property
    def transition(self) -> MappedProposal:
        jump_lengths = tuple(self.leaps * step_size for step_size in self.step_sizes)
        return MappedProposal(self.integrate_trajectories, self.step_sizes, jump_lengths, self.gradient)

    def integrate_trajectories(
        self, density: DifferentiableDensity, points: list[Floats], initial_momenta: list[Floats]
    ) -> tuple[list[Floats], Floats]:
        """Return the end of each leapfrog trajectory, and the kinetic energy that it loses.

        The gradient is not finite outside the support, so a trajectory with any position there is rejected.
        """
        momenta, step_sizes = initial_momenta, self.step_sizes
        for leap in range(self.leaps + 1):
            fraction = 0.5 if leap in (0, self.leaps) else 1.0
            forces = density.compute_gradient(points)
            momenta = [p + fraction * h * f for p, h, f in zip(momenta, step_sizes, forces, strict=True)]
            if leap < self.leaps:
                points = [x + h * p for x, h, p in zip(points, step_sizes, momenta, strict=True)]
        return points, (np.square(initial_momenta) - np.square(momenta)).sum(axis=0) / 2
