"""Conversion of a pilot mesh into axes that satisfy a grid request."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from gridmix.arrays import Floats
from gridmix.errors import LimitError
from gridmix.grids.graded import Graded
from gridmix.grids.grid import Axis, Grid, Integers, Interval
from gridmix.grids.jumps import locate_jumps
from gridmix.grids.request import GridRequest, clip_tolerance
from gridmix.grids.search import tails
from gridmix.grids.search.kinks import find_kinks
from gridmix.grids.search.knots import Spacing
from gridmix.grids.search.pilot_mesh import PilotMesh
from gridmix.grids.thresholds import MIN_RELATIVE_GAP
from gridmix.limits import count, require_memory

# The minimum cells per axis, by the number of axes. |p − π| has a kink, so the error of TV falls only as the
# square of the cell width. Beside a curved edge of the support it falls only as the width, which needs many
# more cells. The CRUDE values apply to a request that `is_crude`.
_MIN_CELLS = {1: 1000, 2: 120, 3: 40}
_MIN_CELLS_CRUDE = {1: 200, 2: 40, 3: 16}
_MIN_CELLS_WITH_EDGE = {1: 4000, 2: 500, 3: 64}
_MAX_CELLS = {1: 1e6, 2: 4e6, 3: 2e6}  # cells in all, before `fineness` and `depth`
_MAX_CELLS_CRUDE = {1: 4000, 2: 6e4, 3: 1.5e5}  # the preferred limit for a sampler whose cells are costly
# The maximum cell width, in conditional sds, when the cell limit binds. The midpoint rule then integrates a
# normal to 5e-9, or to 2e-5.
_MAX_WIDTH, _MAX_WIDTH_CRUDE = 0.95, 1.3
_MAX_OVERRUN = 4  # the factor by which `_MAX_CELLS` may be exceeded to respect `_MAX_WIDTH`
# The tail masses on which the sampler's limit on the cell width may be waived; the first that fits the cell
# limit is used. The first two also count the mass of the first steps from a start.
_WAIVED_TAILS = (0.0, 9e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1)
# The maximum number of integers on one axis, and in a heavy tail if there are other axes.
_MAX_INTEGERS, _MAX_TAIL_INTEGERS = 2e7, 2000
# The minimum ratio of a cell's longest side to its shortest, under a sampler with a step size. Square cells
# line up along u ± v, so a whole row of them hits or misses a sharp feature in that direction, such as the
# valley between two wells. With this ratio the errors along it cancel.
_MIN_ASPECT_RATIO = 1.38
_START_MARGIN = 12  # cells beyond a start, since a chain may first step outwards


@dataclass(frozen=True)
class _Extent:
    """The part of one axis that has cells. `bounds` are the ends of the support that it reaches, or None."""

    ends: tuple[float, float]
    bounds: tuple[float | None, float | None]
    poles: tuple[bool, bool]


@dataclass(frozen=True)
class GridLayout:
    """The ranges and cell widths that satisfy `request`, on the axes that `user_grid` leaves unspecified."""

    pilot: PilotMesh
    user_grid: Grid
    request: GridRequest

    @property
    def _tolerance(self) -> float:
        return clip_tolerance(self.request, len(self.user_grid.axes))

    @property
    def _resolution(self) -> float:
        """The cell width r in conditional sds. On a log scale the midpoint rule errs by exp(−5.5/r)."""
        return min(1.0, -5.5 / math.log(self._tolerance))

    def build_grid(self) -> Grid:
        """Return the grid. Cell widths are set at depth 1, so that depth and fineness vary independently."""
        base_layout = self
        if self.request.depth != 1:
            request = replace(self.request, depth=1.0)
            base_tail = self.pilot.requirements.tail ** (1 / self.request.depth)
            pilot = replace(self.pilot, requirements=replace(self.pilot.requirements, tail=base_tail))
            base_layout = GridLayout(pilot, self.user_grid, request)
        tail, factors = base_layout._fit_cell_limit()
        factors = _separate_factors(factors) if self.request.widest and len(factors) > 1 else factors
        axes = list(self._bounded_axes)
        for k, spacing in self._build_spacings(tail).items():
            if (cell_count := self._fixed_counts.get(k)) is None:
                cell_count = max(3, math.ceil(spacing.cell_count * factors[k] * self.request.fineness - 1e-9))
            # Computing the midpoints holds about eight arrays of one float per cell.
            description = f"the axis {self.user_grid.names[k]} with {count(cell_count)} cells"
            require_memory(64 * cell_count, description, "use a smaller res")
            starts = [point[k] for point in self.request.points[:1]]
            axes[k] = _build_axis(spacing, self._extents[k], cell_count, starts)
            if not (np.diff(axes[k].values(np.arange(axes[k].size))) > 0).all():
                raise self._build_precision_error(k)
        return self.user_grid.with_axes(axes)

    def _build_precision_error(self, k: int) -> LimitError:
        name = self.user_grid.names[k]
        return LimitError(f"the cells of {name} would be too narrow for floats; shift {name} to 0")

    def _fit_cell_limit(self) -> tuple[float, dict[int, float]]:
        """Return the tail mass exempt from the sampler's width limit, and a factor on each cell count."""
        axis_count, min_cells = len(self.user_grid.axes), self._get_min_cells()
        free_axes = [k for k in self._extents if k not in self._fixed_counts]
        fixed_size = math.prod(
            self._fixed_counts.get(k) or axis.size
            for k, axis in enumerate(self._bounded_axes)
            if k not in free_axes
        )
        max_cells = _MAX_CELLS[axis_count] / fixed_size
        preferred_cells = _MAX_CELLS_CRUDE[axis_count] / fixed_size if self.request.is_crude else max_cells
        for tail in _WAIVED_TAILS:
            cell_counts = {
                k: spacing.cell_count for k, spacing in self._build_spacings(tail).items() if k in free_axes
            }
            total = math.prod(max(cells, min_cells) for cells in cell_counts.values())
            if total <= preferred_cells or self.request.widest is None:
                break
        root = 1 / max(1, sum(cells > min_cells for cells in cell_counts.values()))
        max_resolution = _MAX_WIDTH_CRUDE if self.request.is_crude else _MAX_WIDTH
        scale = min(1.0, max((preferred_cells / total) ** root, self._resolution / max_resolution))
        if total * scale ** (1 / root) > _MAX_OVERRUN * max_cells and free_axes:
            hint = (
                "start nearer the mode, or take a longer step"
                if self.pilot.requirements.points or self.request.widest
                else "make the variables less dependent, as by centring a covariate"
            )
            raise LimitError(
                f"resolving the chain takes over {count(_MAX_OVERRUN * _MAX_CELLS[axis_count])} cells; {hint}"
            )
        return tail, {k: max(scale, min_cells / cells) for k, cells in cell_counts.items()}

    @cached_property
    def _fixed_counts(self) -> dict[int, int]:
        return {
            k: axis.cells
            for k, axis in enumerate(self.user_grid.axes)
            if isinstance(axis, Interval) and axis.cells
        }

    @cached_property
    def _bounded_axes(self) -> list[Axis]:
        """The user's axes, with finite ranges for the unbounded integer axes."""
        return [
            self._bound_integer_axis(k, axis) if isinstance(axis, Integers) and axis.is_unbounded else axis
            for k, axis in enumerate(self.user_grid.axes)
        ]

    @cached_property
    def _extents(self) -> dict[int, _Extent]:
        return {
            k: self._compute_extent(k) for k, domain in enumerate(self.pilot.mesh.domains) if not domain.step
        }

    @cached_property
    def _width_limits(self) -> dict[int, tuple[Floats, Floats]]:
        return {k: self._compute_width_limits(k, self._extents) for k in self._extents}

    def _build_spacings(self, tail: float) -> dict[int, Spacing]:
        return {
            k: self._build_spacing(k, extent, *self._width_limits[k], tail)
            for k, extent in self._extents.items()
        }

    def _get_min_cells(self) -> int:
        axis_count = len(self.user_grid.axes)
        if self.request.is_crude:
            return _MIN_CELLS_CRUDE[axis_count]
        return (_MIN_CELLS_WITH_EDGE if tails.has_inner_edge(self.pilot) else _MIN_CELLS)[axis_count]

    def _find_tail_cutoffs(self, k: int, tail: float, weights: Floats) -> list[float]:
        """Return the two values of axis `k` beyond which `tail` of the `weights` lies."""
        nodes, marginal = self.pilot.mesh.nodes[k], self.pilot.mesh.compute_marginal(k, weights)
        cuts = []
        for order in (1, -1):
            log_tails = np.log(np.maximum(marginal[::order].cumsum(), tail / 20))
            first = int(np.searchsorted(log_tails, math.log(tail)))
            if first > 0 and marginal[::order][first - 1] == 0:  # the support ends between two nodes
                cuts.append(float(nodes[::order][first - 1]))
            else:
                cuts.append(float(np.interp(math.log(tail), log_tails, nodes[::order])))
        return cuts

    def _bound_integer_axis(self, k: int, axis: Integers) -> Integers:
        """Return the range of integers that holds the mass, with a heavy tail truncated."""
        domain, axis_count = self.pilot.mesh.domains[k], len(self.user_grid.axes)
        low, high = self._find_tail_cutoffs(k, self.pilot.requirements.tail, self.pilot.weights)
        first, last = self._find_tail_cutoffs(k, 1e-3, self.pilot.early_masses)
        tail_length = max(
            2 * (last - first),
            axis.step * (_MAX_TAIL_INTEGERS if axis_count > 1 else 100 * _MAX_TAIL_INTEGERS),
        )
        tail_length *= self.request.depth**2
        ends = domain.project(
            np.array([max(low, first - tail_length) - axis.step, min(high, last + tail_length) + axis.step])
        )
        bounded = replace(axis, low=int(ends[0]), high=int(ends[1]))
        if bounded.size > _MAX_INTEGERS:
            name = self.user_grid.names[k]
            raise LimitError(
                f"the mass of {name} is spread over {count(bounded.size)} integers, above the limit of "
                f"{count(_MAX_INTEGERS)}; make it continuous, as in --axis {name}={axis.low:g}:{axis.high:g}"
            )
        return bounded

    def _compute_extent(self, k: int) -> _Extent:
        """Return the range of axis `k` that covers the mass and the starts, and any bound near them."""
        pilot, domain = self.pilot, self.pilot.mesh.domains[k]
        cuts = self._find_tail_cutoffs(k, pilot.requirements.tail, pilot.weights)
        margin = self._start_margin * self._estimate_start_width(k)
        ends, bounds, poles = [], [], []
        for side, sign in enumerate((-1, 1)):
            bound, pole = domain.bounds[side], tails.find_pole_cutoff(pilot, k, side)
            end = sign * max(
                [sign * cuts[side], *(sign * point[k] + margin for point in pilot.requirements.points)]
            )
            negligible_gap = 1e3 * pilot.requirements.tail * abs(bound - pilot.mode.location[k])
            is_near = sign * (bound - end) <= max(negligible_gap, self._compute_max_extension(k))
            is_reached = math.isfinite(bound) and (pole is not None or is_near or pilot.needs_bound(k, side))
            ends.append(pole if pole is not None else bound if is_reached else end)
            bounds.append(bound if is_reached else None)
            poles.append(pole is not None)
        if not ends[0] < ends[1]:
            raise self._build_precision_error(k)
        return _Extent((ends[0], ends[1]), (bounds[0], bounds[1]), (poles[0], poles[1]))

    def _compute_max_extension(self, k: int) -> float:
        """Return the distance by which axis `k` may extend beyond its mass to reach a bound."""
        if not (self.request.corners and self.request.widest) or self.user_grid.is_unbounded:
            return 0.0
        max_width = self.request.widest[k]
        axis_count = len(self.user_grid.axes)
        max_added_cells = _MAX_CELLS_CRUDE[axis_count] ** (1 / axis_count) / 2  # half the limit, on each side
        return max_width * max_added_cells if math.isfinite(max_width) else 0.0

    @property
    def _start_margin(self) -> int:
        """The margin beyond a start, in cells. On several axes a sampler's cells are wider and costlier."""
        return _START_MARGIN // 2 if self.request.widest and len(self.user_grid.axes) > 1 else _START_MARGIN

    def _estimate_start_width(self, k: int) -> float:
        """Return the approximate cell width near a start, which is the unit of `_start_margin`."""
        max_width = self.request.widest[k] if self.request.widest else math.inf
        bound_limits = (
            abs(point[k] - end) / 2 / _START_MARGIN
            for point in self.pilot.requirements.points
            for end in self.pilot.mesh.domains[k].bounds
        )
        return max_width if math.isfinite(max_width) else min([self.pilot.mode.scales[k] / 10, *bound_limits])

    def _compute_width_limits(self, k: int, extents: dict[int, _Extent]) -> tuple[Floats, Floats]:
        """Return nodes that span axis `k`, and the maximum cell width between each consecutive pair."""
        mesh, sharpness = self.pilot.mesh, self.pilot.sharpness[k]
        low, high = extents[k].ends
        locations, widths = find_kinks(mesh, k, self._tolerance)
        if k not in self._fixed_counts and len(locations):
            # A jump will be a cell's edge, so its error is of second order, and wider cells suffice.
            jumps = locate_jumps(mesh.field, k, mesh.nodes)
            is_jump = np.searchsorted(jumps, locations - widths) < np.searchsorted(jumps, locations + widths)
            scales = 1 / np.maximum(np.interp(locations, mesh.nodes[k], sharpness), 1 / (high - low))
            widths = np.where(is_jump, np.sqrt(widths * scales) * self._resolution, widths)
        nodes = np.unique(
            np.r_[low, mesh.nodes[k], locations - widths, locations + widths, high].clip(low, high)
        )
        node_sharpness = np.asarray(np.interp(nodes, mesh.nodes[k], sharpness))
        gap_sharpness = np.sqrt((node_sharpness[1:] ** 2 + node_sharpness[:-1] ** 2) / 2)
        max_widths = self._resolution / np.maximum(gap_sharpness, 1e-200)
        for location, width in zip(locations, widths, strict=True):
            is_near = (nodes[1:] > location - width) & (nodes[:-1] < location + width)
            max_widths[is_near] = np.minimum(max_widths[is_near], width)
        max_widths = np.maximum(max_widths, MIN_RELATIVE_GAP * np.abs(nodes[1:]))
        for end, bound, is_pole in zip(extents[k].ends, extents[k].bounds, extents[k].poles, strict=True):
            if is_pole and bound is not None:  # the last cells must be a geometric sequence
                max_widths[np.abs(nodes[1:] - bound) < 1e3 * abs(end - bound)] = math.inf
        return nodes, max_widths

    def _build_spacing(
        self, k: int, extent: _Extent, nodes: Floats, max_widths: Floats, tail: float
    ) -> Spacing:
        """Return the widths on axis `k`, within the sampler's limit at starts and on all mass but `tail`."""
        growth, end_widths = 0.6 * self._resolution, []
        if self.request.widest is not None and math.isfinite(max_width := self.request.widest[k]):
            weights = self.pilot.early_masses if tail in _WAIVED_TAILS[:2] else self.pilot.mesh.masses
            low, high = self._find_tail_cutoffs(k, max(tail, self.pilot.requirements.tail), weights)
            if tail == 0 and not self.pilot.requirements.functions:
                low, high = extent.ends
            starts = [
                point[k] + side * self._start_margin * max_width
                for point in self.pilot.requirements.points
                for side in (-1, 1)
            ]
            is_visited = (nodes[1:] > min([low, *starts])) & (nodes[:-1] < max([high, *starts]))
            max_widths = np.where(is_visited, np.minimum(max_widths, max_width), max_widths)
        # Where the density does not vanish at a bound, the error is about the square of the end cell's mass.
        end_mass = math.sqrt(self._tolerance)
        inner_cuts = self._find_tail_cutoffs(k, end_mass, self.pilot.mesh.masses)
        for end, bound, is_pole, inner_cut in zip(
            extent.ends, extent.bounds, extent.poles, inner_cuts, strict=True
        ):
            if bound is None:
                end_widths.append(math.inf)
            else:
                end_widths.append(growth * abs(end - bound) if is_pole else abs(inner_cut - bound))
        return Spacing.build_widest(nodes, max_widths, growth, (end_widths[0], end_widths[1]))


def _separate_factors(factors: dict[int, float]) -> dict[int, float]:
    """Return `factors` on the cell counts, separated by `_MIN_ASPECT_RATIO` with the same product."""
    order = sorted(factors, key=lambda k: (factors[k], -k))
    ratio = _MIN_ASPECT_RATIO ** (1 / (len(factors) - 1))
    separated = list(
        accumulate((factors[k] for k in order), lambda lower, factor: max(factor, ratio * lower))
    )
    scale = (math.prod(factors.values()) / math.prod(separated)) ** (1 / len(separated))
    return {k: scale * factor for k, factor in zip(order, separated, strict=True)}


def _build_axis(spacing: Spacing, extent: _Extent, cell_count: int, starts: Sequence[float]) -> Axis:
    """Return the graded axis, with a free end moved out by under a cell to make the start a midpoint."""
    knots = spacing.compute_knots(min_count=30)
    low, high = (
        end if bound is None else bound for end, bound in zip(extent.ends, extent.bounds, strict=True)
    )
    axis = Graded(low, high, cell_count, tuple(knots.tolist()), (0.0, len(knots) - 1.0), extent.poles)
    for start in starts:
        if None in extent.bounds and low < start < high:
            is_nearer_high = bool(axis.positions(np.array(start)) > cell_count / 2)
            moving_side = is_nearer_high if extent.bounds == (None, None) else extent.bounds[1] is None
            axis = axis.align_midpoint(start, moving_side=int(moving_side))
    return axis
