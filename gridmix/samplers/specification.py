"""The base class of sampler specifications."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import ClassVar

from gridmix.sampler_properties import SamplerProperties
from gridmix.samplers.transitions import Transition


@dataclass(frozen=True)
class Sampler(ABC):
    """A sampler with fixed parameters, which a subclass adds as fields.

    Attributes
    ----------
    name
        The name that users type and summaries show.
    """

    name: ClassVar[str]

    @property
    @abstractmethod
    def transition(self) -> Transition:
        """The definition of one step, whose form selects the discretisation scheme."""

    @property
    @abstractmethod
    def properties(self) -> SamplerProperties:
        """The declared properties of the continuous chain."""

    @property
    def evaluations(self) -> float | None:
        """The evaluations of the density and of its gradient per step; None for an ideal sampler."""
        return None

    @property
    def arguments(self) -> dict[str, object]:
        """The fields, under the names of the public function's parameters."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {"step" if name == "step_sizes" else name: value for name, value in values.items()}
