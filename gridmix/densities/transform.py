"""Stan's maps between a variable's range and the whole line (Stan Reference Manual, "Constraint Transforms").

The methods take arrays, or the nodes of a formula's graph. Callers silence NumPy's floating-point warnings.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from gridmix.arrays import Floats
from gridmix.densities.support import VariableRange
from gridmix.formulas.graph import Operand
from gridmix.formulas.special import from_scipy, log1p_exp

_expit = from_scipy("expit")


@dataclass(frozen=True)
class IdentityTransform:
    """z = x, for a variable on the whole line and for an integer."""

    def unconstrain(self, x: Floats) -> Floats:
        return x

    def constrain[T: Operand](self, z: T) -> T:
        return z

    def compute_log_jacobian(self, z: Operand) -> Operand:
        return np.zeros(())


@dataclass(frozen=True)
class LogTransform:
    """z = log(sign·(x − bound)), where `sign` is +1 for a lower bound and −1 for an upper one."""

    bound: float
    sign: int

    def unconstrain(self, x: Floats) -> Floats:
        return np.log(self.sign * (x - self.bound))

    def constrain[T: Operand](self, z: T) -> T:
        return cast(T, _apply_affine_map(np.exp(z), self.bound, self.sign))

    def compute_log_jacobian(self, z: Operand) -> Operand:
        return z


@dataclass(frozen=True)
class LogitTransform:
    """z = logit((x − low)/(high − low))."""

    low: float
    high: float

    def unconstrain(self, x: Floats) -> Floats:
        return np.asarray(np.log(x - self.low) - np.log(self.high - x))

    def constrain[T: Operand](self, z: T) -> T:
        x = _apply_affine_map(_expit(cast(Floats, z)), self.low, self.high - self.low)
        # Rounding may carry low + (high − low)·1 past high.
        return cast(T, np.minimum(x, self.high) if isinstance(x, np.ndarray | np.floating) else x)

    def compute_log_jacobian(self, z: Operand) -> Operand:
        values = cast(Floats, z)
        return math.log(self.high - self.low) - log1p_exp(values) - log1p_exp(-values)


type VariableTransform = IdentityTransform | LogTransform | LogitTransform


@dataclass(frozen=True)
class Transform:
    """A bijection from a box of constrained variables x to unconstrained ones z, with one part per variable.

    Each method takes one array per variable. An integer variable is left as it is.
    """

    parts: tuple[VariableTransform, ...]

    @classmethod
    def from_support(cls, support: Sequence[VariableRange]) -> Transform:
        """Return the transform that Stan applies to variables that are declared with these bounds."""
        return cls(tuple(map(_select_transform, support)))

    @property
    def is_identity(self) -> bool:
        return all(isinstance(part, IdentityTransform) for part in self.parts)

    @np.errstate(all="ignore")
    def unconstrain(self, *coordinates: Floats) -> list[Floats]:
        """Return z for the points x. It is infinite on a bound, and NaN beyond it."""
        return [part.unconstrain(x) for part, x in zip(self.parts, coordinates, strict=True)]

    @np.errstate(all="ignore")
    def constrain[T: Operand](self, *coordinates: T) -> list[T]:
        """Return x for the points z. Far enough out, x rounds to its bound."""
        return [part.constrain(z) for part, z in zip(self.parts, coordinates, strict=True)]

    @np.errstate(all="ignore")
    def compute_log_jacobian[T: Operand](self, *coordinates: T) -> T:
        """Return log|det ∂x/∂z| at the points z, in an array that broadcasts with them."""
        terms = (part.compute_log_jacobian(z) for part, z in zip(self.parts, coordinates, strict=True))
        return cast(T, sum(terms))


def _select_transform(bounds: VariableRange) -> VariableTransform:
    has_low, has_high = math.isfinite(bounds.low), math.isfinite(bounds.high)
    if bounds.is_integer or not (has_low or has_high):
        return IdentityTransform()
    if has_low and has_high:
        return LogitTransform(bounds.low, bounds.high)
    return LogTransform(bounds.low, 1) if has_low else LogTransform(bounds.high, -1)


def _apply_affine_map(x: Operand, offset: float, scale: float) -> Operand:
    """Return offset + scale·x without the trivial steps, so that a graph can simplify log(exp(z)) to z."""
    scaled = x if scale == 1 else scale * x
    return offset + scaled if offset else scaled
