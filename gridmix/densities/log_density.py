"""A log-density as a function of a point, with its support and gradient."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gridmix.arrays import Floats, Mask
from gridmix.densities.point_functions import PointBatch, PointFunction
from gridmix.densities.support import VariableRange
from gridmix.formulas.graph import Node, Operand, create_variable
lazy from gridmix.densities.differentiation import Differentiator
lazy from gridmix.densities.transform import Transform

# An error in a log-density is a relative error in the density, and so in the gradient of its log. Beyond
# this tolerance, differences of the evaluator's values are at least as accurate as the graph's gradient.
_GRAPH_TOLERANCE = 1e-10
_ROUNDING_TOLERANCE = 1e-13  # relative: the rounding that a long formula accumulates either way


@dataclass(frozen=True, eq=False)
class LogDensity:
    """The log of an unnormalised density of the variables `names`, with no grid.

    `support` holds the range of each variable as it was given. Within it, the density is zero wherever
    `function`, which returns the log, is undefined. Errors call the density `description`.
    `parse_density` builds one from a formula or a callable.
    """

    names: tuple[str, ...]
    support: tuple[VariableRange, ...]
    function: PointFunction
    description: str = "the log-density"

    @cached_property
    @np.errstate(all="ignore")
    def graph(self) -> Operand | None:
        """The graph of the log-density, or None if it is not a formula."""
        return self.function.trace({name: create_variable(axis) for axis, name in enumerate(self.names)})

    @cached_property
    def transform(self) -> Transform:
        """Stan's map from `support` to the unconstrained scale."""
        return Transform.from_support(self.support)

    def to_unconstrained(self) -> LogDensity:
        """Return the density of the variables on the unconstrained scale of `transform`, Jacobian included.

        The variables keep their names. As in Stan, a variable that is far enough out rounds to its bound.
        """
        if self.transform.is_identity:
            return self
        support = tuple(bounds if bounds.is_integer else VariableRange() for bounds in self.support)
        return replace(self, support=support, function=_UnconstrainedPointFunction(self))

    @property
    def has_exact_gradient(self) -> bool:
        """True for a formula in which every operation has a derivative rule."""
        return self._differentiator is not None

    @cached_property
    def _differentiator(self) -> Differentiator | None:
        differentiator = Differentiator(self.graph) if isinstance(self.graph, Node) else None
        return differentiator if differentiator and differentiator.is_complete else None

    @np.errstate(all="ignore")
    def compute_values(self, *coordinates: ArrayLike) -> Floats:
        """Return the log-density at `coordinates`, one array per variable, which broadcast together.

        It is −inf outside `support`, and where the density is undefined or infinite.
        """
        points = [np.asarray(along, dtype=np.float64) for along in coordinates]
        values = self.evaluate_unmasked(points)
        return np.where((values < np.inf) & self._is_within_bounds(points), values, -np.inf)

    @np.errstate(all="ignore")
    def compute_gradient(
        self, coordinates: Sequence[ArrayLike], spacings: Sequence[ArrayLike]
    ) -> list[Floats]:
        """Return the partial derivative by each variable at `coordinates`; not finite outside the support.

        If `has_exact_gradient`, it is exact except at points where the formula's graph overflows or cancels.
        There, and otherwise, it is a central difference with `spacings`, one per variable,
        which broadcast with `coordinates`. Within a spacing of the support's edge it is one-sided.
        """
        points = [np.asarray(along, dtype=np.float64) for along in coordinates]
        if self._differentiator is None:
            return self._compute_differences(points, spacings)
        shape = np.broadcast_shapes(*(along.shape for along in points))
        points = [np.broadcast_to(along, shape).ravel() for along in points]
        values, gradient = self._differentiator.differentiate(points)
        is_inside = self._is_within_bounds(points)
        is_exact = is_inside & np.isfinite(values) & np.isfinite(gradient).all(axis=0)
        if self._differentiator.may_lose_precision:
            is_exact &= np.isclose(
                values, self.evaluate_unmasked(points), _ROUNDING_TOLERANCE, _GRAPH_TOLERANCE
            )
        if not is_exact.all():
            gradient[:, ~is_exact] = np.nan
            indices = np.flatnonzero(~is_exact & is_inside & np.isfinite(points).all(axis=0))
            if indices.size:
                indices = indices[np.isfinite(self.evaluate_unmasked([along[indices] for along in points]))]
            if indices.size:
                gradient[:, indices] = self._compute_differences(
                    [along[indices] for along in points],
                    [np.broadcast_to(spacing, shape).flat[indices] for spacing in spacings],
                )
        return [partial.reshape(shape) for partial in gradient]

    def evaluate_unmasked(self, points: Sequence[Floats]) -> Floats:
        """Return `function` at `points`, without masking NaN or `support`, in the caller's error state."""
        shape = np.broadcast_shapes(*map(np.shape, points))
        batch = PointBatch(
            dict(zip(self.names, points, strict=True)),
            shape,
            dict(zip(self.names, self.support, strict=True)),
        )
        values = self.function.evaluate(batch)
        return values if values.shape == shape else np.broadcast_to(values, shape)

    def _is_within_bounds(self, points: Sequence[Floats]) -> Mask:
        is_inside = np.ones((), dtype=bool)
        for bounds, along in zip(self.support, points, strict=True):
            if math.isfinite(bounds.low) or math.isfinite(bounds.high):
                is_inside = is_inside & (bounds.low <= along) & (along <= bounds.high)
        return is_inside

    def _compute_differences(self, points: Sequence[Floats], spacings: Sequence[ArrayLike]) -> list[Floats]:
        return [self._compute_difference(points, axis, np.asarray(x)) for axis, x in enumerate(spacings)]

    def _compute_difference(self, points: Sequence[Floats], axis: int, spacing: Floats) -> Floats:
        """Return the central difference along `axis`, or a one-sided one next to the support's edge."""
        above, below = points[axis] + spacing, points[axis] - spacing
        high, low = (self.compute_values(*points[:axis], x, *points[axis + 1 :]) for x in (above, below))
        partial = np.asarray((high - low) / (above - below))  # the distance as rounded, and not 2·spacing
        is_forward = np.isfinite(high)
        if (is_at_edge := is_forward != np.isfinite(low)).any():
            neighbour, value = np.where(is_forward, above, below), np.where(is_forward, high, low)
            centres = [np.broadcast_to(along, partial.shape)[is_at_edge] for along in points]
            rise = value[is_at_edge] - self.compute_values(*centres)
            partial[is_at_edge] = rise / (neighbour[is_at_edge] - centres[axis])
        return partial


@dataclass(frozen=True, eq=False)
class _UnconstrainedPointFunction:
    """The log of `density` after the change of variables by its transform."""

    density: LogDensity

    @property
    def names(self) -> Sequence[str]:
        return self.density.names

    def evaluate(self, batch: PointBatch) -> Floats:
        transform, points = self.density.transform, [batch.coordinates[name] for name in self.names]
        constrained = dict(zip(self.names, transform.constrain(*points), strict=True))
        values = self.density.function.evaluate(replace(batch, coordinates=constrained))
        return values + transform.compute_log_jacobian(*points)

    def trace(self, variables: Mapping[str, Operand]) -> Operand | None:
        transform, points = self.density.transform, [variables[name] for name in self.names]
        graph = self.density.function.trace(dict(zip(self.names, transform.constrain(*points), strict=True)))
        return None if graph is None else graph + transform.compute_log_jacobian(*points)
