"""The forms in which a sampler declares its transition. Each form has one discretisation scheme.

Points, noise and gradients are lists with one array per axis.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gridmix.arrays import Floats
from gridmix.sampler_properties import Expression

type Gradient = tuple[Expression, ...]  # one partial derivative of the log density per axis


class DifferentiableDensity(Protocol):
    """The log density that a transition evaluates."""

    def compute_values(self, *coordinates: Floats) -> Floats:
        """Return log π, which is −inf outside the support."""

    def compute_gradient(self, points: list[Floats]) -> list[Floats]:
        """Return ∇log π, which is not finite outside the support."""


@dataclass(frozen=True)
class NormalProposal:
    """An independent increment in each coordinate, followed by a Metropolis-Hastings accept step.

    In units of the coordinate's step size, let z be the increment and g the partial derivative of log π.
    Then z has the density φ(z − drift(g))·exp(log_tilt(g, z)), which must integrate to 1.

    Attributes
    ----------
    step_sizes
        The standard deviation of the untilted increment along each axis.
    compute_drift, compute_log_tilt
        Elementwise functions. None stands for 0.
    gradient
        The user's gradient, which replaces the target's.
    """

    step_sizes: tuple[float, ...]
    compute_drift: Callable[[Floats], Floats] | None = None
    compute_log_tilt: Callable[[Floats, Floats], Floats] | None = None
    gradient: Gradient | None = None

    @property
    def is_symmetric(self) -> bool:
        """True for a random walk, which needs no gradient."""
        return self.compute_drift is None and self.compute_log_tilt is None

    def compute_log_weights(self, slopes: Floats, increments: Floats) -> Floats:
        """Return the log of the density of z = `increments` over φ(z), at g = `slopes`."""
        if self.compute_drift is None:
            tilt = self.compute_log_tilt
            return np.zeros_like(increments) if tilt is None else tilt(slopes, increments)
        drifts = self.compute_drift(slopes)
        log_weights = drifts * (increments - drifts / 2)
        if self.compute_log_tilt is not None:
            log_weights += self.compute_log_tilt(slopes, increments)
        return log_weights

    def estimate_acceptance(
        self, density: DifferentiableDensity, points: list[Floats], noise: list[Floats]
    ) -> Floats:
        """Return an unbiased estimate of the acceptance probability at each point, from normal `noise`."""
        step_sizes = np.array(self.step_sizes)[:, None]

        def compute_slopes(at: list[Floats]) -> Floats:
            return np.zeros(np.shape(at)) if self.is_symmetric else step_sizes * density.compute_gradient(at)

        slopes, increments = compute_slopes(points), np.array(noise)
        if self.compute_drift is not None:
            increments += self.compute_drift(slopes)
        proposals = list(points + step_sizes * increments)
        log_forward = self.compute_log_weights(slopes, increments).sum(axis=0)
        log_reverse = self.compute_log_weights(compute_slopes(proposals), -increments).sum(axis=0)
        log_target_ratio = density.compute_values(*proposals) - density.compute_values(*points)
        log_importance = (np.square(noise) - increments**2).sum(axis=0) / 2
        return np.asarray(np.exp(log_importance + np.minimum(log_forward, log_reverse + log_target_ratio)))


@dataclass(frozen=True)
class UnadjustedStep:
    """The increment of an untilted `NormalProposal`, with no accept step.

    A point outside the support is drawn again.
    """

    step_sizes: tuple[float, ...]
    compute_drift: Callable[[Floats], Floats]
    gradient: Gradient | None = None

    @property
    def proposal(self) -> NormalProposal:
        """The proposal that has the same increment."""
        return NormalProposal(self.step_sizes, self.compute_drift, gradient=self.gradient)

    def compute_means(self, density: DifferentiableDensity, points: list[Floats]) -> list[Floats]:
        """Return the mean of the next point."""
        per_axis = zip(points, self.step_sizes, density.compute_gradient(points), strict=True)
        return [x + step_size * self.compute_drift(step_size * slope) for x, step_size, slope in per_axis]


@dataclass(frozen=True)
class MappedProposal:
    """A deterministic function of the point and of standard normal noise, followed by an accept step.

    Attributes
    ----------
    propose
        Takes the log density, points and noise. Returns the proposed points, and the log of the factor that
        multiplies π(proposal)/π(point) in the acceptance ratio. A factor that is NaN rejects the proposal.
    step_sizes
        The length scale along each axis at which the gradient is evaluated.
    jump_lengths
        The typical length of a proposal along each axis.
    gradient
        The user's gradient, which replaces the target's.
    """

    propose: Callable[[DifferentiableDensity, list[Floats], list[Floats]], tuple[list[Floats], Floats]]
    step_sizes: tuple[float, ...]
    jump_lengths: tuple[float, ...]
    gradient: Gradient | None = None

    @np.errstate(all="ignore")
    def compute_outcomes(
        self, density: DifferentiableDensity, points: list[Floats], noise: list[Floats]
    ) -> tuple[list[Floats], Floats, Floats]:
        """Return the proposals, their acceptance probabilities, and log π at `points`."""
        proposals, log_factors = self.propose(density, points, noise)
        log_densities = density.compute_values(*points)
        log_ratios = density.compute_values(*proposals) - log_densities + log_factors
        probabilities = np.exp(np.minimum(log_ratios, 0.0))
        is_valid = (probabilities > 0) & (log_densities > -np.inf)
        return proposals, np.where(is_valid, probabilities, 0.0), log_densities

    def estimate_acceptance(
        self, density: DifferentiableDensity, points: list[Floats], noise: list[Floats]
    ) -> Floats:
        """Return an unbiased estimate of the acceptance probability at each point, from normal `noise`."""
        return self.compute_outcomes(density, points, noise)[1]


@dataclass(frozen=True)
class ConditionalProposal:
    """A proposal with any normalised density, followed by a Metropolis-Hastings accept step.

    On axes x and y, `density` is a formula in, or a function of, x, y, x_new and y_new.
    """

    density: Expression


@dataclass(frozen=True)
class IndependentProposal:
    """A proposal whose normalised `density` ignores the current point, followed by an accept step."""

    density: Expression


@dataclass(frozen=True)
class SliceDraw:
    """A uniform level under π(x), and then a uniform point among all those whose density exceeds it."""


@dataclass(frozen=True)
class ConditionalDraw:
    """An exact draw of the coordinates with the indices `axes` from their conditional distribution."""

    axes: tuple[int, ...]


@dataclass(frozen=True)
class CoordinateProposal:
    """A symmetric increment of the coordinate with the index `axis`, followed by a Metropolis accept step.

    The increment is normal with standard deviation `step_size`. If that is None, the axis holds integers, and
    the increment is ±1, or the flip on two values.
    """

    axis: int
    step_size: float | None


type Transition = (
    NormalProposal
    | UnadjustedStep
    | MappedProposal
    | ConditionalProposal
    | IndependentProposal
    | SliceDraw
    | ConditionalDraw
    | CoordinateProposal
)
