"""Calibration cases: one gridmix call each, with the true values of the quantities that it returns."""

import math
from dataclasses import dataclass, field

# Relative rounding error of every truth: a few hundred float64 operations, or a scipy.special call.
ROUNDING_ERROR = 1e-13

HALF_LINE = (0, math.inf)


@dataclass(frozen=True)
class Truth:
    """A true value and its absolute uncertainty. If not `exists`, gridmix may return only `value` or None."""

    value: float
    uncertainty: float = 0.0
    exists: bool = True


INFINITE = Truth(math.inf, exists=False)
ZERO = Truth(0.0, exists=False)
UNDEFINED = Truth(math.nan, exists=False)


def build_exact_truths(**values):
    """Wrap closed-form values as truths whose only uncertainty is rounding."""
    return {key: Truth(float(value), ROUNDING_ERROR * abs(value)) for key, value in values.items()}


def build_refined_truths(coarse, fine):
    """Return the values of `fine`, with their distances from those of `coarse` as uncertainties."""
    return {
        key: Truth(float(value), float(abs(value - coarse[key]) + ROUNDING_ERROR * abs(value)))
        for key, value in fine.items()
    }


def omit_imprecise_truths(truths, max_relative_uncertainty):
    """Return the `truths` whose relative uncertainty is below `max_relative_uncertainty`.

    A mean and `log_z` have no relative scale, and are always kept.
    """
    return {
        key: truth
        for key, truth in truths.items()
        if key in ("observed_stationary", "log_z")
        or truth.uncertainty < max_relative_uncertainty * truth.value
    }


@dataclass(frozen=True)
class Sampler:
    """The name of a gridmix sampler function, and its keyword arguments."""

    name: str = "gibbs"
    arguments: dict = field(default_factory=dict)

    def __str__(self):
        return f"{self.name}({', '.join(f'{key}={value!r}' for key, value in self.arguments.items())})"


@dataclass(frozen=True)
class Case:
    """A call of `hitting_time` if `into` is set, and otherwise of `mixing_time`.

    `axes` maps each variable to (low, high), or to None where gridmix is to infer the range.
    """

    formula: str
    axes: dict
    truths: dict
    sampler: Sampler = field(default_factory=Sampler)
    start: tuple | None = None
    observe: str = "x"
    into: str | None = None
    data: dict | None = None

    def __str__(self):
        axes = (name if ends is None else f"{name}={ends[0]}:{ends[1]}" for name, ends in self.axes.items())
        parts = [f'--log-density "{self.formula}"', *(f"--axis {axis}" for axis in axes)]
        parts.append(f'--sampler "{self.sampler}"')
        if self.start is not None:
            parts.append(f"--start {','.join(map(str, self.start))}")
        parts.append(f'--into "{self.into}"' if self.into else f'--observe "{self.observe}"')
        if self.data:
            parts.append(f"[data {', '.join(self.data)}; printed by -v]")
        return f"{'hitting' if self.into else 'mixing'} {' '.join(parts)}"
