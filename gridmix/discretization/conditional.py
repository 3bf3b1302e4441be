"""An exact draw of a block of coordinates from their conditional distribution on the cells."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array

from gridmix.arrays import Floats
from gridmix.costs import Work
from gridmix.linalg.operator import LogMoves
from gridmix.operators.kernel import Kernel
from gridmix.operators.line_masses import log_conditional
from gridmix.sampler_properties import SamplerProperties
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import ConditionalDraw
lazy from gridmix.operators.single_site import OffsetProposal


@dataclass(frozen=True, eq=False)
class GibbsKernel(Kernel):
    """A cell whose conditional has no mass is absorbing."""

    sampler: Sampler
    transition: ConditionalDraw

    reversible = True

    @property
    def properties(self) -> SamplerProperties:
        return self.sampler.properties

    @property
    def axes(self) -> tuple[int, ...]:
        return self.transition.axes

    @cached_property
    def _conditional(self) -> Floats:
        return np.exp(log_conditional(self.target.density, self.axes))

    def push(self, law: Floats) -> Floats:
        line_masses = law.reshape(self._conditional.shape).sum(axis=self.axes, keepdims=True)
        return np.asarray(self._conditional * line_masses).ravel()

    def pull(self, values: Floats) -> Floats:
        conditional = self._conditional
        means = (conditional * values.reshape(conditional.shape)).sum(axis=self.axes, keepdims=True)
        return np.broadcast_to(means, conditional.shape).ravel()

    def log_moves(self) -> LogMoves:
        lines = self.target.grid.cells_along(self.axes)
        log_conditionals = log_conditional(self.target.density, self.axes).ravel()[lines]
        rows, columns = np.nonzero(log_conditionals > -math.inf)
        absorbing = lines[log_conditionals.max(axis=1) == -math.inf].ravel()
        destinations = np.repeat(lines[rows, columns], lines.shape[1])
        log_probabilities = np.repeat(log_conditionals[rows, columns], lines.shape[1])
        return LogMoves(
            np.append(lines[rows], absorbing),
            np.append(destinations, absorbing),
            np.pad(log_probabilities, (0, len(absorbing))),
        )

    def matrix(self) -> csr_array:
        return self.log_moves().matrix(self.target.grid.size)

    @property
    def offset_proposal(self) -> OffsetProposal | None:
        """On two cells, the draw is a proposal to flip that is accepted by Barker's rule; otherwise None."""
        size = self.target.grid.shape[self.axes[0]]
        return OffsetProposal(np.eye(size)[-1], is_barker=True) if size <= 2 else None

    @property
    def work(self) -> Work:
        return Work(calls=5, streamed=3 * self.target.grid.size)

    @property
    def entries(self) -> float:
        return float(self.target.grid.size) * math.prod(self.target.grid.shape[axis] for axis in self.axes)
