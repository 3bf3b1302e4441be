"""The ideal slice sampler (Neal, 2003)."""

from dataclasses import dataclass

from gridmix.sampler_properties import SamplerProperties
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import SliceDraw


@dataclass(frozen=True)
class Slice(Sampler):
    """Draw a level under π(x), and then a point from the whole slice, however many components it has."""

    name = "slice"
    properties = SamplerProperties(is_reversible=True)
    transition = SliceDraw()
