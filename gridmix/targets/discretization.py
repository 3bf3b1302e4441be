"""A target's current grid and masses, with what is needed to choose another grid and to judge this one."""

from dataclasses import dataclass, field, replace

import numpy as np

from gridmix.densities.parsing import ParsedDensity
from gridmix.errors import InputError, LimitError, warn
from gridmix.grids import resolution
from gridmix.grids.cell_function import CellFunction
from gridmix.grids.density import Density, lay
from gridmix.grids.grid import Grid, Interval
from gridmix.grids.request import GridRequest
from gridmix.grids.search.bounds import Bounds
from gridmix.grids.search.choice import Choice, require_whole_tails
from gridmix.grids.search.tails import ImproperError
lazy from gridmix.grids.overflow_check import require_no_overflow
lazy from gridmix.grids.underflow_check import check_underflow


@dataclass(frozen=True, eq=False)
class TargetDiscretization:
    """The masses `density` on a grid that was chosen for `request`.

    `selector` chooses other grids, and is None on a fixed grid. `truncation` measures the mass outside the
    given bounds, and is None if they can cut nothing off.
    """

    density: Density
    request: GridRequest = field(default_factory=GridRequest)
    selector: Choice | None = None
    truncation: Bounds | None = None
    resolution_note: str | None = None
    underflow_note: str | None = None

    @property
    def specified_grid(self) -> Grid:
        """The axes as the user gave them."""
        return self.density.grid if self.selector is None else self.selector.field.grid

    def list_notes(self) -> list[str]:
        """Return the warnings about the grid. The first call may integrate the density beyond the bounds."""
        notes = self.resolution_note, self.underflow_note, self.truncation and self.truncation.note
        return [note for note in notes if note]

    def check_resolution(self) -> TargetDiscretization:
        """Return a copy whose `resolution_note` tells if the cells are too coarse, and warn if they are."""
        if note := resolution.coarseness(self.density, chosen=bool(self.specified_grid.unset)):
            warn(note)
        return replace(self, resolution_note=note)

    def make_adaptive(self, *, is_ridge: bool) -> TargetDiscretization:
        """Return a copy whose selector may choose any cell counts within the bounds of this grid."""
        density, grid = self.density, self.density.grid
        open_grid = grid.with_axes([Interval(axis.low, axis.high) for axis in grid.axes])
        mode = np.array(grid.point(density.cell_of(int(density.levels.argmax()))))
        hints = np.empty(0) if is_ridge else mode
        return replace(self, selector=Choice(replace(density.field, grid=open_grid), hints, is_ridge))

    def widen_bounds(self) -> TargetDiscretization | None:
        """Return a copy with more cells beyond each bound that cuts mass off, or None if none does."""
        if self.truncation is None or self.truncation.note is None:
            return None
        grid = self.truncation.widened(self.density.grid)
        density = Density(replace(self.density.field, grid=grid, is_partial=True))
        truncation = replace(self.truncation, field=density.field, density=density)
        return replace(self, density=density, truncation=truncation)


def build_initial_discretization(
    parsed: ParsedDensity, cell_function: CellFunction, *, has_inferred_axes: bool, may_truncate: bool
) -> TargetDiscretization:
    """Discretise a formula or callable on the grid of `cell_function`, choosing whatever that leaves open.

    Raise `InputError` if the density is invalid, improper, or cut off by an overflow or underflow.
    """
    grid, hints = cell_function.grid, parsed.compute_hints()
    selector = Choice(cell_function, hints, parsed.is_ridge) if grid.unset or grid.is_unbounded else None
    try:
        if selector:
            density = selector.density(GridRequest(), [])
        else:
            density = lay(cell_function, grid, ridge=parsed.is_ridge)
    except (ImproperError, LimitError) as error:
        if has_inferred_axes and len(grid.axes) > 2 and parsed.is_formula:
            raise InputError(f"{error}, or set any of {', '.join(grid.names)} that is a constant") from None
        raise
    except InputError as error:
        raise parsed.diagnose_error(error) from error.__cause__
    if not parsed.is_formula and grid.is_unbounded:
        require_whole_tails(grid, density)
    if not parsed.is_formula and not parsed.is_ridge:
        require_no_overflow(parsed.density, density)
    if density.field.is_partial and density.has_holes:
        density.field.require_nonnegative(density.find_zero_cells_near_mass())
    truncation = None
    if may_truncate and not parsed.is_ridge:
        truncation = Bounds(cell_function, hints, density, parsed.is_formula)
        if has_inferred_axes and not grid.is_unbounded:
            truncation.require_unit_square()
    may_underflow = not parsed.is_formula and not parsed.form.startswith("log")
    underflow_note = check_underflow(density) if may_underflow else None
    return TargetDiscretization(
        density, selector=selector, truncation=truncation, underflow_note=underflow_note
    ).check_resolution()
