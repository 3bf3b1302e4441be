"""One update of the Gibbs sampler, or heat-bath chain (Geman and Geman, 1984)."""

import math
from dataclasses import dataclass

from gridmix.sampler_properties import SamplerProperties
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import ConditionalDraw


@dataclass(frozen=True)
class Gibbs(Sampler):
    """Draw the coordinates with the indices `axes` from their conditional. A scan combines such updates."""

    axes: tuple[int, ...]

    name = "gibbs"
    properties = SamplerProperties(
        convergence_order=math.inf, is_reversible=True, draws_from_conditional=True
    )

    @property
    def transition(self) -> ConditionalDraw:
        return ConditionalDraw(self.axes)
