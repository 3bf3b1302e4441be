"""Selection of the grid for a density whose ranges or cell counts are unspecified."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridmix.arrays import Floats
from gridmix.errors import InputError, LimitError
from gridmix.grids import resolution
from gridmix.grids.cell_function import LARGEST_INT, CellFunction
from gridmix.grids.density import Density, Ridge, lay
from gridmix.grids.grid import Grid, Integers
from gridmix.grids.request import GridRequest, tail_of
from gridmix.grids.search.domain import Domain
lazy from gridmix.grids import subcells
lazy from gridmix.grids.alignment import align_grid
lazy from gridmix.grids.search.layout import GridLayout
lazy from gridmix.grids.search.pilot_mesh import MeshRequirements, PilotMesh
lazy from gridmix.grids.search.verification import MAX_SEARCHED_AXES, search_globally, verify_cells

# See `Mesh.compute_sharpness`: cells on the lightest lines may be 1.5 times as wide, or 0.6 conditional sds.
_MAX_DISCOUNT = 10.0
# The depth at which a grid reaches the end of an incomplete pilot mesh. It is the error check's second depth.
_MAX_INCOMPLETE_DEPTH = 1.5


class _UniformDensity(NamedTuple):
    density: Density
    is_proved: bool


@dataclass(frozen=True, eq=False)
class Choice:
    """A builder of grids for the log-density `field` on the user's axes. All grids share one pilot mesh."""

    field: CellFunction
    hints: Floats  # values near which the mass may lie
    is_ridge: bool

    @cached_property
    def _pilot_cache(self) -> list[tuple[GridRequest, PilotMesh] | None]:
        return [None]

    @cached_property
    def pilot(self) -> PilotMesh:
        if (axis_count := len(self.field.grid.axes)) > MAX_SEARCHED_AXES:
            raise LimitError(
                f"gridmix finds the ranges of up to {MAX_SEARCHED_AXES} variables, not {axis_count}; "
                "give every axis finite bounds"
            )
        return search_globally(self._continuous_field, self.hints, self._build_requirements(GridRequest()))

    @cached_property
    def _continuous_field(self) -> CellFunction:
        """`field`, with the axes marked along which cells that a jump cuts are averaged."""
        grid = self.field.grid
        axes = [k for k in grid.intervals if k in grid.unset or grid.axes[k].is_unbounded]
        field = replace(self.field, continuous_axes=tuple(axes) if len(axes) <= subcells.MAX_AXES else ())
        return replace(field, is_partial=True) if not self.is_ridge and _has_oblique_domain(field) else field

    @property
    def domains(self) -> Sequence[Domain]:
        """The range of each variable, restricted to the support if a pilot mesh was built."""
        is_graded = self._uniform_density is None
        return self.pilot.mesh.domains if is_graded else list(map(Domain.of, self.field.grid.axes))

    @property
    def is_proved(self) -> bool:
        """True if the global search proved that no mass is missing."""
        return self.pilot.is_proved if self._uniform_density is None else self._uniform_density.is_proved

    @cached_property
    def _uniform_density(self) -> _UniformDensity | None:
        """The density on a uniform grid; None if an axis is unbounded or needs graded cells."""
        grid = self.field.grid
        if grid.is_unbounded:
            return None
        initial = resolution.discretize_default(self._continuous_field, ridge=self.is_ridge)
        may_grade = len(grid.axes) <= MAX_SEARCHED_AXES and not isinstance(initial, Ridge)
        if may_grade and (
            resolution.has_pole(initial, grid.unset) or resolution.is_concentrated(initial, grid.unset)
        ):
            return None
        density = resolution.refine_until_resolved(initial, grid.unset, ridge=self.is_ridge)
        tail = tail_of(GridRequest(), len(grid.axes))
        while (is_proved := verify_cells(self.field, density, tail)) is None and isinstance(density, Ridge):
            if len(grid.unset) < 2 or 3 * max(density.grid.shape) > resolution.MAX_CELLS:
                break
            density = lay(density.field, density.grid.refined(3), ridge=True)
        if is_proved is not None or not may_grade:
            return _UniformDensity(density, bool(is_proved))
        try:
            GridLayout(self.pilot, grid, GridRequest()).build_grid()
        except LimitError:
            if not resolution.coarseness(density, chosen=True):
                raise
            return _UniformDensity(density, is_proved=False)  # the target then warns that no grid resolves it
        return None

    def _is_in_support(self, point: tuple[float, ...]) -> bool:
        is_inside = all(
            axis.low <= x <= axis.high for axis, x in zip(self.field.grid.axes, point, strict=True)
        )
        return is_inside and bool(self.field.in_support(*map(np.array, point)) > -math.inf)

    def density(self, request: GridRequest, functions: list[CellFunction]) -> Density:
        """Return the density on a grid that satisfies `request`, whose observed functions are `functions`."""
        user_grid, uniform = self.field.grid, self._uniform_density
        if uniform is not None and (
            len(user_grid.axes) > MAX_SEARCHED_AXES or not (request.is_crude or request.widest)
        ):
            default_grid = uniform.density.grid
            grid = default_grid.with_cells(
                {k: math.ceil(request.fineness * default_grid.shape[k]) for k in user_grid.unset}
            )
            if not isinstance(uniform.density, Ridge):
                grid = align_grid(grid, user_grid, [self.field, *functions], request)
            is_default = grid.axes == default_grid.axes
            return uniform.density if is_default else lay(self._continuous_field, grid, ridge=self.is_ridge)
        grid = GridLayout(self._refine_pilot(request, functions), user_grid, request).build_grid()
        grid = align_grid(grid, user_grid, [self.field, *functions], request)
        field = self._continuous_field
        return Density(replace(field, grid=grid, is_partial=field.is_partial or user_grid.is_unbounded))

    def _refine_pilot(self, request: GridRequest, functions: list[CellFunction]) -> PilotMesh:
        """Return the pilot mesh for `request`. The last is cached, since it is the same at each fineness."""
        cache_key = replace(request, fineness=1.0)
        if (cached := self._pilot_cache[0]) and cached[0].is_like(cache_key):
            return cached[1]
        points = tuple(point for point in request.points if self._is_in_support(point))
        requirements = replace(self._build_requirements(request), points=points, functions=tuple(functions))
        pilot = self.pilot if requirements == self.pilot.requirements else self.pilot.refine(requirements)
        if not pilot.is_complete:
            default_requirements = replace(
                self._build_requirements(replace(request, depth=1.0)), functions=requirements.functions
            )
            without_starts = self.pilot.refine(default_requirements) if self.pilot.is_complete else self.pilot
            if without_starts.is_complete and request.depth > 1:
                raise _build_depth_error(request.depth)
            if without_starts.is_complete:
                raise LimitError(
                    "no grid within the cell limit resolves the path from the start; start nearer the mode"
                )
            pilot = _truncate_to_depth(pilot, request.depth)
        self._pilot_cache[0] = cache_key, pilot
        return pilot

    def _build_requirements(self, request: GridRequest) -> MeshRequirements:
        axis_count = len(self.field.grid.axes)
        is_fine = axis_count < 3 and not request.is_crude
        tail, discount = tail_of(request, axis_count), _MAX_DISCOUNT * is_fine
        return MeshRequirements(tail, level_sets=request.level_sets, discount=discount, has_moments=is_fine)


def _has_oblique_domain(field: CellFunction) -> bool:
    """Return True if a formula is undefined in a part of its box that no narrower bounds could exclude.

    A density on a simplex is written that way, so the support ends there, as it does on unbounded axes.
    """
    grid = field.grid
    if field.graph is None or grid.is_unbounded or not 1 < len(field.continuous_axes) == len(grid.axes):
        return False
    fractions = np.r_[1e-6, np.linspace(0.01, 0.99, 9), 1 - 1e-6]
    nodes = [axis.low + (axis.high - axis.low) * fractions for axis in grid.axes]
    is_undefined = np.isnan(field.at_points(*np.ix_(*nodes)))
    slabs = (np.moveaxis(is_undefined, k, 0).reshape(len(fractions), -1) for k in range(len(nodes)))
    return bool(is_undefined.any()) and not any(slab[1:-1].all(axis=1).any() for slab in slabs)


def _build_depth_error(depth: float) -> LimitError:
    return LimitError(
        f"the tails form a ridge too narrow to resolve at depth={depth:g}; give the axes bounds"
    )


def _truncate_to_depth(pilot: PilotMesh, depth: float) -> PilotMesh:
    """Return an incomplete pilot mesh with a tail mass that it covers, so that the range depends on `depth`.

    Otherwise every grid would end where the mesh does, and the result would seem independent of the range.
    """
    if depth > (_MAX_INCOMPLETE_DEPTH if pilot.unreached_mass else 1):
        raise _build_depth_error(depth)
    if not pilot.unreached_mass:
        return pilot
    tail = pilot.unreached_mass ** (depth / _MAX_INCOMPLETE_DEPTH)
    return replace(
        pilot, requirements=replace(pilot.requirements, tail=tail, functions=(), has_moments=False)
    )


def require_whole_tails(user_grid: Grid, density: Density) -> None:
    """Raise InputError if a support ends at `LARGEST_INT` only because the function fails on floats."""
    for k, (name, user_axis, axis) in enumerate(
        zip(user_grid.names, user_grid.axes, density.grid.axes, strict=True)
    ):
        if not (isinstance(user_axis, Integers) and user_axis.is_unbounded):
            continue
        for side, end in enumerate((axis.low, axis.high)):
            is_cut = 1 < abs(end) / LARGEST_INT < 1.3  # the pilot mesh's next node may lie well beyond it
            if is_cut and np.exp(density.log_masses.take(-side, axis=k)).sum() * abs(end) > 1e-6:
                raise InputError(
                    f"{density.field.what} has mass beyond {name} = {LARGEST_INT:,}, and fails on floats; "
                    f"give {name} finite ends, or write it with math.lgamma"
                )
