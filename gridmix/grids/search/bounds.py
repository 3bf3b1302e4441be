"""The fraction of a density's mass that lies outside user-specified bounds."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridmix.arrays import Floats
from gridmix.errors import GridmixError, InputError
from gridmix.grids import logs
from gridmix.grids.cell_function import CellFunction
from gridmix.grids.density import Density
from gridmix.grids.graded import Graded
from gridmix.grids.grid import Axis, Grid, Integers, Interval
from gridmix.grids.request import CRUDE_TOLERANCE, GridRequest, tail_of
from gridmix.grids.search.domain import Domain
from gridmix.grids.search.tails import End, ImproperError
lazy from gridmix.grids.search.divergence import find_divergent_end, select_typical_lines
lazy from gridmix.grids.search.layout import GridLayout
lazy from gridmix.grids.search.mass import find_mass
lazy from gridmix.grids.search.pilot_mesh import MeshRequirements

_MIN_REPORTED_MASS = 1e-6  # a smaller fraction changes no printed digit
_MAX_PERIODIC_ARGUMENT = 1e12  # beyond this a sine, or a difference of log-gammas, has few correct digits
_MAX_NODES = 40_000  # in each pilot mesh, so that this diagnostic takes no longer than the analysis


@dataclass(frozen=True, eq=False)
class Bounds:
    """A log-density `field` on the user's axes, and its discretization `density`."""

    field: CellFunction
    hints: Floats
    density: Density
    is_formula: (
        bool  # a Python function may index an array by an integer axis, where k = −1 would wrap around
    )

    @cached_property
    def _excluded_masses(self) -> dict[End, float]:
        """The fraction of the mass beyond each end at which the density is truncated."""
        axes = self.field.grid.axes
        ends = [(k, side) for k in range(len(axes)) for side in (0, 1)]
        ends = [
            end
            for end in ends
            if len(axes) <= 3 and self._is_positive_at_bound(*end) and not self._is_divergent_beyond(*end)
        ]
        return self._compute_excluded_masses(ends)

    def _is_truncated(self, k: int, side: int) -> bool:
        """Return True if an end excludes its part of `_MIN_REPORTED_MASS`; a box has up to six ends."""
        return self._excluded_masses.get((k, side), 0.0) > _MIN_REPORTED_MASS / 6

    def _is_divergent_beyond(self, k: int, side: int) -> bool:
        """Return True if the mass beyond an end diverges on typical lines, as for a periodic density."""
        if k not in self.field.grid.intervals:
            return False
        axis, lines = self.density.grid.axes[k], select_typical_lines(self.density)
        domain = Domain(-math.inf, math.inf, trusted=(-_MAX_PERIODIC_ARGUMENT, _MAX_PERIODIC_ARGUMENT))
        end = find_divergent_end(
            self.field.at_points, lines, k, domain, [domain.bounds[side]], axis.high - axis.low
        )
        return end is not None

    @property
    def cut_off(self) -> float | None:
        """The fraction of the mass outside the bounds; None if beyond each it is zero or infinite."""
        return min(1.0, sum(self._excluded_masses.values())) if self._excluded_masses else None

    @property
    def note(self) -> str | None:
        """A warning that the bounds exclude mass, with the axes that would include it."""
        if (fraction := self.cut_off or 0.0) < _MIN_REPORTED_MASS:
            return None
        grid = self.field.grid
        truncated_axes = sorted({k for k, side in self._excluded_masses if self._is_truncated(k, side)})
        axes = " ".join(
            f"--axis {grid.names[k]}={self._open_axis(k, list(self._excluded_masses))}"
            for k in truncated_axes
        )
        if fraction > 0.99:
            amount = "over 99%"
        else:
            amount = f"{100 * fraction:.2g}%" if fraction >= 1e-4 else f"{fraction:.1e}"
        return f"the bounds cut off {amount} of the target's mass; to keep it all, write {axes}"

    def widened(self, grid: Grid) -> Grid:
        """Return the uniform `grid`, extended by half its length beyond each end that excludes mass."""
        axes = list(grid.axes)
        for k, axis in enumerate(grid.axes):
            low, high = ((axis.size + 1) // 2 * self._is_truncated(k, side) for side in (0, 1))
            ends = axis.low - low * axis.step, axis.high + high * axis.step
            axes[k] = (
                Integers(*ends, axis.step)
                if isinstance(axis, Integers)
                else Interval(*ends, axis.size + low + high)
            )
        return grid.with_axes(axes)

    def require_unit_square(self) -> None:
        """Raise InputError if a formula in u and v has most of its mass outside the default unit square."""
        ends = [(k, side) for k in (0, 1) for side in (0, 1)]
        fractions = self._compute_excluded_masses(
            [end for end in ends if self._is_positive_at_bound(*end, ends_if_even=False)],
            skip_divergent=False,
        )
        if sum(fractions.values()) > 0.5:
            options = " ".join(
                f"--axis {name}={self._open_axis(k, list(fractions))}" for k, name in enumerate("uv")
            )
            raise InputError(
                "a density in u and v with no axes lies on the unit square, but most of this one's mass is "
                f"outside it; write {options} for all of it, or --axis u=0:1 --axis v=0:1 for the square"
            )

    def _is_positive_at_bound(self, k: int, side: int, *, ends_if_even: bool = True) -> bool:
        """Return True if the density is positive at a bound of axis `k`, so that it may continue beyond.

        With `ends_if_even`, a density that is even in a variable ends at 0: the variable is a scale parameter
        that appears only squared.
        """
        axis, grid = self.field.grid.axes[k], self.density.grid
        if math.isinf(end := (axis.low, axis.high)[side]) or isinstance(axis, Graded):
            return False
        if isinstance(axis, Integers) and not self.is_formula:
            return False
        step = (2 * side - 1) * (
            axis.step if isinstance(axis, Integers) else grid.widths(grid.names[k]).max()
        )
        nodes = [other.values(np.linspace(0, other.size - 1, 20).astype(int)) for other in grid.axes]
        nodes[k] = end + step * np.array([isinstance(axis, Integers), 1, -1])
        at_bound, outside, inside = np.moveaxis(self.field.on_mesh(nodes), k, 0)
        if ends_if_even and end == 0 and np.allclose(outside, inside, rtol=1e-12, atol=0):
            return False
        return bool(at_bound.max() > -math.inf)

    def _open_axis(self, k: int, ends: list[End]) -> Axis:
        """Return axis `k` with each of its `ends` moved to infinity."""
        axis = self.field.grid.axes[k]
        low = -math.inf if (k, 0) in ends else axis.low
        high = math.inf if (k, 1) in ends else axis.high
        return Integers(low, high, axis.step) if isinstance(axis, Integers) else Interval(low, high)

    def _compute_excluded_masses(self, ends: list[End], *, skip_divergent: bool = True) -> dict[End, float]:
        """Return the fraction of the mass beyond each of `ends`.

        If the mass diverges beyond some, omit those if `skip_divergent`, and otherwise omit all.
        """
        try:
            masses = np.array(
                [self.density.log_z, *(self._compute_log_mass_beyond(end, ends) for end in ends)]
            )
        except ImproperError as error:
            is_ridge = len({k for k, _ in error.ends}) > 1  # the box is then part of the definition
            convergent_ends = [end for end in ends if end not in error.ends]
            return (
                self._compute_excluded_masses(convergent_ends)
                if skip_divergent and len(convergent_ends) < len(ends) and not is_ridge
                else {}
            )
        fractions = np.exp(masses[1:] - logs.log_total(masses))
        return {
            end: float(fraction)
            for end, fraction, mass in zip(ends, fractions, masses[1:], strict=True)
            if mass > -math.inf
        }

    @np.errstate(all="ignore")
    def _compute_log_mass_beyond(self, end: End, ends: list[End]) -> float:
        """Return the log mass beyond `end`. Earlier axes keep their bounds, so no corner counts twice."""
        (k, side), grid = end, self.field.grid
        axes = [self._open_axis(j, ends if j > k else []) for j in range(len(grid.axes))]
        axis = axes[k]
        gap = axis.step if isinstance(axis, Integers) else 0
        axes[k] = (
            replace(axis, low=axis.high + gap, high=math.inf)
            if side
            else replace(axis, low=-math.inf, high=axis.low - gap)
        )
        region: Grid = grid.with_axes(axes)
        field = replace(self.field, grid=region, is_partial=True)
        request = GridRequest(CRUDE_TOLERANCE)
        requirements = MeshRequirements(tail_of(request, len(axes)), max_nodes=_MAX_NODES)
        try:
            pilot = find_mass(field, self.hints, requirements)
        except ImproperError as error:
            error.ends = [end if j == k else (j, other) for j, other in error.ends]
            raise
        except InputError:  # the density is zero in the whole region
            return -math.inf
        try:
            return Density(replace(field, grid=GridLayout(pilot, region, request).build_grid())).log_z
        except GridmixError:  # no grid fits the limits, so use the pilot mesh's quadrature
            return pilot.mesh.log_z
