"""The kernel of a sampler that changes all coordinates and is in detailed balance with the target."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from gridmix.arrays import Floats
from gridmix.discretization.cells import get_log_masses
from gridmix.discretization.settings import build_settings
from gridmix.operators.kernel import Kernel
from gridmix.sampler_properties import SamplerProperties
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import MappedProposal, NormalProposal
lazy from gridmix.discretization.tail_drift import TailDrift


class SubstochasticOperator(Protocol):
    """A non-negative matrix M on the cells, whose rows sum to at most 1."""

    def push(self, law: Floats) -> Floats:
        """Return law·M."""

    def pull(self, values: Floats) -> Floats:
        """Return M·values."""


@dataclass(frozen=True, eq=False)
class ReversibleKernel[Form](Kernel, ABC):
    """P = M + diag(1 − M·1). A scheme defines M as `accepted`, and the remaining probability stays."""

    sampler: Sampler
    transition: Form

    reversible = True

    @property
    @abstractmethod
    def accepted(self) -> SubstochasticOperator:
        """M, the probabilities of the accepted transitions."""

    @abstractmethod
    def compute_within_cell_acceptance(self) -> Floats | None:
        """Return each cell's probability of an accepted proposal that M omits because it is in the same cell.

        Return None if the sampler has no accept step.
        """

    @cached_property
    def leaving(self) -> Floats:
        return self.accepted.pull(np.ones(self.target.grid.size))

    @cached_property
    def holding_probabilities(self) -> Floats:
        """1 − M·1."""
        return np.maximum(1 - self.leaving, 0.0)

    def push(self, law: Floats) -> Floats:
        return self.accepted.push(law) + self.holding_probabilities * law

    def pull(self, values: Floats) -> Floats:
        return self.accepted.pull(values) + self.holding_probabilities * values

    @cached_property
    def acceptance(self) -> float | None:
        if (within_cell := self.compute_within_cell_acceptance()) is None:
            return None
        return float(np.exp(get_log_masses(self.target)) @ np.minimum(self.leaving + within_cell, 1.0))

    # What the specification declares

    @property
    def properties(self) -> SamplerProperties:
        return self.sampler.properties

    @property
    def evaluations(self) -> float | None:
        return self.sampler.evaluations

    @property
    def settings(self) -> dict[str, object]:
        return build_settings(self.sampler)

    @cached_property
    def overshoots(self) -> bool:
        drift = self._tail_drift
        return drift is not None and (self.sticks or bool(drift.find_overshooting_ends().any()))

    @cached_property
    def sticks(self) -> bool:
        return self._tail_drift is not None and self._tail_drift.is_unbounded()

    @property
    def _tail_drift(self) -> TailDrift | None:
        transition = self.transition
        if self.properties.has_langevin_drift and isinstance(transition, NormalProposal | MappedProposal):
            return TailDrift(self.target, transition.step_sizes, transition.gradient)
        return None
