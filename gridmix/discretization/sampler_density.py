"""The log density and the gradient that a sampler evaluates on a target."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridmix.arrays import Floats
from gridmix.discretization.cells import find_nearest_cells
from gridmix.grids.cell_function import CellFunction
from gridmix.samplers.transitions import Gradient, MappedProposal, NormalProposal, UnadjustedStep
from gridmix.targets.target import Target

_RELATIVE_SPACING = 2.0**-14  # of a step size; central differences then err by about 1e-9


@dataclass(frozen=True, eq=False)
class SamplerDensity:
    """A `DifferentiableDensity` that also serves tables and integer axes.

    Attributes
    ----------
    gradient
        The user's gradient. If it is None, that of `target.continuous_density` is used.
    spacings
        The spacing of finite differences along each axis, where the gradient is not exact.
    """

    target: Target
    gradient: Gradient | None
    spacings: Sequence[Floats | float]

    def compute_values(self, *coordinates: Floats) -> Floats:
        """Return log π. Coordinates on integer axes are rounded, and a table is constant within a cell."""
        grid = self.target.grid
        points = [
            x if index in grid.intervals else axis.values(np.rint(axis.positions(x)))
            for index, (axis, x) in enumerate(zip(grid.axes, coordinates, strict=True))
        ]
        if (density := self.target.continuous_density) is not None:
            return density.compute_values(*points)
        points = list(np.broadcast_arrays(*points))
        is_inside = [(axis.low <= x) & (x <= axis.high) for axis, x in zip(grid.axes, points, strict=True)]
        values = self.target.density.at(find_nearest_cells(grid, points))
        return np.where(np.all(is_inside, axis=0), values, -np.inf)

    def compute_gradient(self, points: list[Floats]) -> list[Floats]:
        """Return ∇log π, which is not finite outside the support."""
        if self.gradient is None:
            density = self.target.continuous_density
            assert density is not None, "a table needs the user's gradient"
            return density.compute_gradient(points, self.spacings)
        is_in_support = self.compute_values(*points) > -np.inf
        return [np.where(is_in_support, partial.at_points(*points), np.nan) for partial in self._partials]

    @cached_property
    def _partials(self) -> list[CellFunction]:
        return [self.target.field(partial, "the gradient") for partial in self.gradient or ()]


def build_sampler_density(
    target: Target, transition: NormalProposal | UnadjustedStep | MappedProposal
) -> SamplerDensity:
    """Return the log density of `target`, with the gradient that `transition` uses."""
    spacings = [_RELATIVE_SPACING * step_size for step_size in transition.step_sizes]
    return SamplerDensity(target, transition.gradient, spacings)
