"""The properties that a sampler declares about its continuous chain. None of them depends on a grid."""

from collections.abc import Callable
from dataclasses import dataclass

from numpy.typing import ArrayLike

type Expression = str | Callable[..., ArrayLike]  # a formula in the axes' names, or a function of them


@dataclass(frozen=True)
class SamplerProperties:
    """The facts that error estimates and existence tests need, and that no finite grid can show.

    Attributes
    ----------
    convergence_order
        The power of the cell width at which the error of a stationary quantity, such as the gap, falls on a
        smooth target. It is infinite for a smooth transition density, and 2 where an accept step or a slice
        leaves a kink.
    is_reversible
        The transition is in detailed balance with the target. False means that this is not declared.
    is_biased
        The stationary distribution is not the target, by design.
    has_bounded_steps
        Every increment has normal tails, so a target with heavier than exponential tails leaves no gap.
    has_langevin_drift
        A step begins with the drift ½·step²·∇log π, which overshoots where the gradient grows too fast.
    draws_from_conditional
        A step is an exact draw from a conditional of the target, which must therefore be proper.
    independent_proposal
        The proposal density, if it does not depend on the current point.
    """

    convergence_order: float = 2.0
    is_reversible: bool = False
    is_biased: bool = False
    has_bounded_steps: bool = False
    has_langevin_drift: bool = False
    draws_from_conditional: bool = False
    independent_proposal: Expression | None = None
