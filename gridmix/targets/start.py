"""The initial distribution of a chain, and parsing it from the user's `start`."""

import difflib
import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gridmix import checks
from gridmix.arrays import Floats, Ints
from gridmix.densities.definitions import as_array, describe
from gridmix.errors import InputError
from gridmix.grids import logs
from gridmix.grids.cell_function import CellFunction, Function
from gridmix.grids.density import BULK, Density, Ridge
from gridmix.grids.grid import Axis, Integers
from gridmix.grids.labelled_arrays import get_dimension_names, get_labels
from gridmix.grids.point_parsing import parse_named_coordinates, parse_point_text
from gridmix.grids.request import GridRequest
from gridmix.grids.search.choice import Choice
from gridmix.grids.search.tails import ImproperError
from gridmix.grids.table_files import read_weights
from gridmix.targets import panels
from gridmix.targets.target import Target

KEYWORDS = ("low", "high", "mode", "uniform", "stationary")
SEARCHES = ("worst", "bulk")
_MIDPOINT_TOLERANCE = 1e-6  # in cell widths: a point this near a midpoint differs from it by rounding alone

Name = str | tuple[float, ...]  # a keyword, a label, a file, or a cell's coordinates


@dataclass(frozen=True)
class Start:
    """A distribution at t = 0. `make` returns all its masses in a new flat array, on demand."""

    target: Target
    name: Name
    make: Callable[[], Floats]
    is_stationary: bool = False

    def line_masses(self, k: int) -> Floats:
        """Return the mass on each line along axis `k`."""
        return np.asarray(self.make().reshape(self.target.grid.shape).sum(axis=k)).ravel()

    def heaviest(self, cells: Ints) -> int:
        """Return the one of `cells` that has the most mass."""
        return int(cells[self.make()[cells].argmax()])

    def beside_target(self) -> tuple[Floats, Floats]:
        """Return these masses and the target's log masses, pooled over cells with the same ratio."""
        return self.make(), self.target.density.log_masses.ravel()

    @cached_property
    def tv(self) -> float:
        """The total variation distance to the target."""
        masses, log_target = self.beside_target()
        return float(np.abs(masses - np.exp(log_target)).sum() / 2)

    def mean(self, function: CellFunction) -> float:
        """Return the mean of `function` under this distribution."""
        masses = self.make()
        cells = np.flatnonzero(masses)
        return float(masses[cells] @ function.at(cells))

    def pictures(self) -> tuple[Floats, ...]:
        """Return the mass in each pixel of each of the target's panels."""
        return panels.pictures(self.target, self.make())


class Point(Start):
    """A point mass in `cell`."""

    def __init__(self, target: Target, cell: int, name: Name | None = None) -> None:
        axis, *others = target.grid.axes
        labels = axis.labels if isinstance(axis, Integers) and not others else None
        super().__init__(
            target, labels[cell] if labels else name or target.grid.point(cell), self._build_masses
        )
        self.cell = cell

    def _build_masses(self) -> Floats:
        masses = np.zeros(self.target.grid.size)
        masses[self.cell] = 1.0
        return masses

    def line_masses(self, k: int) -> Floats:
        grid = self.target.grid
        masses = np.zeros(grid.size // grid.shape[k])
        masses[grid.line(self.cell, k)] = 1.0
        return masses

    def heaviest(self, cells: Ints) -> int:
        return self.cell

    def beside_target(self) -> tuple[Floats, Floats]:
        log_mass = self.target.density.at(np.array([self.cell]))
        log_remainder = logs.log(np.maximum(-np.expm1(log_mass), 0.0))
        return np.array([1.0, 0.0]), np.concatenate([log_mass, log_remainder])

    def mean(self, function: CellFunction) -> float:
        return float(function.at(np.array([self.cell]))[0])

    def pictures(self) -> tuple[Floats, ...]:
        return panels.accumulate_pixel_masses(self.target, [(np.array([self.cell]), np.ones(1))])


class _BlockwiseStart(Start):
    """A distribution that is computed in blocks, so that a ridge needs no array of all its cells."""

    def __init__(self, target: Target, name: Name, masses: Function, *, is_stationary: bool = False) -> None:
        self._masses = CellFunction(target.grid, masses, "the start's law")
        super().__init__(target, name, self._masses.everywhere, is_stationary)

    def _iterate_blocks(self) -> Iterator[tuple[Ints, Floats]]:
        for block, masses in self._masses.by_blocks():
            indices = np.flatnonzero(masses)
            yield block.start + indices, masses[indices]

    def line_masses(self, k: int) -> Floats:
        grid = self.target.grid
        totals = np.zeros(grid.size // grid.shape[k])
        for cells, masses in self._iterate_blocks():
            np.add.at(totals, grid.line(cells, k), masses)
        return totals

    def heaviest(self, cells: Ints) -> int:
        return int(cells[self._masses.at(cells).argmax()])

    @cached_property
    def tv(self) -> float:
        excesses = (
            masses - np.exp(self.target.density.at(cells)) for cells, masses in self._iterate_blocks()
        )
        return math.fsum(np.maximum(excess, 0.0).sum() for excess in excesses)

    def mean(self, function: CellFunction) -> float:
        return math.fsum(masses @ function.at(cells) for cells, masses in self._iterate_blocks())

    def pictures(self) -> tuple[Floats, ...]:
        return panels.accumulate_pixel_masses(self.target, self._iterate_blocks())


class _InterpolatedStart(_BlockwiseStart):
    """A point between midpoints, as `masses` on the adjacent `cells` whose mean is the point."""

    def __init__(self, target: Target, name: Name, cells: Ints, masses: Floats) -> None:
        self._cells, self._cell_masses = cells, masses
        super().__init__(target, name, lambda batch: (batch.flat[..., None] == cells) @ masses)

    def _iterate_blocks(self) -> Iterator[tuple[Ints, Floats]]:
        yield self._cells, self._cell_masses

    def beside_target(self) -> tuple[Floats, Floats]:
        log_masses = self.target.density.at(self._cells)
        log_remainder = logs.log(np.maximum(1 - np.exp(log_masses).sum(), 0.0))
        return np.append(self._cell_masses, 0.0), np.append(log_masses, log_remainder)


class _UniformRidgeStart(_BlockwiseStart):
    """The uniform distribution on a ridge's support, computed from the cell count of each diagonal."""

    tv = Start.tv

    def __init__(self, target: Target, ridge: Ridge) -> None:
        self.ridge, self._counts = ridge, ridge.counts * (ridge.levels > -math.inf)
        cell_count = self._counts.sum()
        super().__init__(target, "uniform", lambda cells: (ridge.at(cells.flat) > -math.inf) / cell_count)

    def line_masses(self, k: int) -> Floats:
        counts = self.ridge.support_counts(k)
        return np.asarray(counts / counts.sum())

    def beside_target(self) -> tuple[Floats, Floats]:
        return self._counts / self._counts.sum(), self.ridge.levels + np.log(self.ridge.counts)


@np.errstate(over="ignore")
def _build_mass_function(log_weights: CellFunction) -> Function:
    """Return the function that gives the normalised masses of unnormalised `log_weights`."""
    if (maximum := max(values.max() for _, values in log_weights.by_blocks())) == -math.inf:
        raise log_weights.build_zero_mass_error()
    total = math.fsum(np.exp(values - maximum).sum() for _, values in log_weights.by_blocks())
    return lambda cells: np.exp(log_weights.on(cells) - maximum) / total


def _compute_uniform_masses(density: Density) -> Floats:
    grid = density.grid
    volumes = math.prod(np.ix_(*map(grid.widths, grid.names)), start=density.log_masses > -math.inf)
    return np.asarray(volumes / volumes.sum()).ravel()


def start_point(target: Target, start: Any) -> tuple[float, ...] | None:
    """Return the coordinates of `start` if it is a point, which need not lie on the grid; else None."""
    grid = target.grid
    if isinstance(start, str):
        return None if start.strip() in (*KEYWORDS, *SEARCHES) else parse_point_text(grid, start.strip())
    if hasattr(start, "to_series"):  # an xarray vector may be labelled with the axes' names
        label_sets = [set(labels or ()) for labels in get_labels(start)]
        start = start.to_series() if label_sets == [set(grid.names)] else start
    if isinstance(start, Mapping) or (hasattr(start, "keys") and set(start.keys()) == set(grid.names)):
        return parse_named_coordinates(grid, list(start.items()))
    if isinstance(start, Start | os.PathLike) or get_dimension_names(start) or callable(start):
        return None
    values = as_array(start, "the start")
    if values.ndim > 1 or (values.ndim == 1 and len(grid.axes) == 1 and len(values) != 1):
        return None
    point = tuple(checks.real(x, "a coordinate of the start") for x in values.flat)
    grid.require_coordinate_count(point)
    return point


def points_to_hold(target: Target, start: object) -> list[tuple[float, ...]]:
    """Return the points that an adaptive grid must cover: `start`, or corners of its mass or the bounds."""
    if (point := start_point(target, start)) is not None:
        return [point]
    if isinstance(start, str) and start.strip() in ("low", "high", "uniform", "worst"):
        return _list_uncovered_corners(target)
    if not callable(start) or not target.is_unbounded:
        return []
    log_density = replace(target.field(start, "the start's law", "density"), grid=target.given)
    try:
        grid = Choice(log_density, np.empty(0), is_ridge=False).density(GridRequest(), []).grid
    except ImproperError as error:
        cause = str(error).replace("the density", "the start's law").partition(";")[0]
        raise InputError(f"{cause}; give a start that has a finite integral") from None
    ends = (axis.values(np.array([0, axis.size - 1])).tolist() for axis in grid.axes)
    return list(zip(*ends, strict=True))


def _list_uncovered_corners(target: Target) -> list[tuple[float, ...]]:
    """Return two opposite corners of a bounded target's box, if its grid covers only a part of it."""
    bounds, grid_bounds = (
        [(axis.low, axis.high) for axis in grid.axes] for grid in (target.given, target.grid)
    )
    if target.is_unbounded or bounds == grid_bounds:
        return []
    return list(zip(*bounds, strict=True))


def _build_point_start(target: Target, point: tuple[float, ...]) -> Start:
    """Return the start at `point`: its cell on a fixed grid, and the point itself on an adaptive one."""
    grid, specified = target.grid, target.given
    if not target.is_chosen:
        return Point(target, grid.cell(point))
    for name, bounds, axis, x in zip(grid.names, specified.axes, grid.axes, point, strict=True):
        if bounds.low <= x <= bounds.high and not axis.low <= x <= axis.high:
            description = f"the start {grid.describe_point(point)}"
            if target.log_density(*point) == -math.inf:
                raise InputError(f"the density is zero at {description}; start inside its support")
            raise InputError(
                f"{description} lies beyond this grid's range of {name}, {axis}; start inside that"
            )
        if not bounds.low <= x <= bounds.high:
            raise InputError(f"the start has {name} = {x:g}, off the grid; choose {name} in {bounds}")
    cell, axis_weights, coordinates = grid.cell(point), [], []
    for k, (axis, x) in enumerate(zip(grid.axes, point, strict=True)):
        index = cell // grid.stride(k) % axis.size
        is_adaptive_axis = k in specified.unset or (
            k in specified.intervals and specified.axes[k].is_unbounded
        )
        axis_weights.append(
            _compute_interpolation_weights(axis, index, x) if is_adaptive_axis else [(index, 1.0)]
        )
        coordinates.append(x if is_adaptive_axis else grid.point(cell)[k])
    corners = [tuple(zip(*corner, strict=True)) for corner in itertools.product(*axis_weights)]
    cells = np.array([np.ravel_multi_index(indices, grid.shape) for indices, _ in corners])
    masses = np.array([math.prod(weights) for _, weights in corners]) * (target.density.at(cells) > -math.inf)
    if np.count_nonzero(masses) < 2:
        return Point(target, int(cells[masses.argmax()]) if masses.any() else cell, tuple(coordinates))
    return _InterpolatedStart(
        target, tuple(coordinates), cells[masses > 0], masses[masses > 0] / masses.sum()
    )


def _compute_interpolation_weights(axis: Axis, index: int, x: float) -> list[tuple[int, float]]:
    """Return the cell `index`, which holds `x`, and its neighbour beyond `x`, with linear weights."""
    midpoint = float(axis.values(np.array(index)))
    other = index + (1 if x > midpoint else -1)
    if not 0 <= other < axis.size:
        return [(index, 1.0)]
    weight = (x - midpoint) / (float(axis.values(np.array(other))) - midpoint)
    return [(index, 1.0)] if weight < _MIDPOINT_TOLERANCE else [(index, 1 - weight), (other, weight)]


def start_of(target: Target, start: Any) -> Start:
    """Parse `start` as, in this order: a keyword, a state's label, a point, or a file of masses.

    A function is a density, and an array of the grid's shape the cells' masses, each up to a constant.
    """
    grid = target.grid
    if isinstance(start, Start):
        return start
    if (point := start_point(target, start)) is not None:
        return _build_point_start(target, point)
    if isinstance(start, str):
        if keyword_start := _build_keyword_start(target, start.strip()):
            return keyword_start
        if not os.path.isfile(start):  # noqa: PTH113 (unlike Path.is_file, it accepts any text)
            raise InputError(
                f"the start {checks.shown(start)} is no keyword, label, point or file; "
                f"give one of {', '.join(KEYWORDS)}, or {_format_point_hint(target, start)}"
            )
        start = Path(start)
    name = describe(start)
    if isinstance(start, os.PathLike):
        start = read_weights(start, grid)[1]
        if start.size == grid.size == max(start.shape) and len(grid.axes) == 1:
            start = start.ravel()
    log_weights = target.field(start, "the start's law", "density")
    if callable(start) and isinstance(target.density, Ridge):
        return _BlockwiseStart(target, name, _build_mass_function(log_weights))
    masses = np.exp(Density(log_weights, None if callable(start) else log_weights.everywhere()).levels)
    return Start(target, name, masses.copy)


def _format_point_hint(target: Target, text: str) -> str:
    first, *others = target.grid.axes
    if others or not (labels := getattr(first, "labels", None)):
        return f"values of {','.join(target.grid.names[:6])}"
    nearest = difflib.get_close_matches(text[:100], labels[:10_000], n=1, cutoff=0.0)
    return f"a label such as {checks.shown(nearest[0])}"


def cell_named(target: Target, keyword: str) -> int:
    """Return the cell that the start `keyword` names.

    `mode` is the first of the densest cells. `low` and `high` are the first and last cell of the support, or
    on an unbounded target of the bulk.
    """
    densities = target.density.log_densities
    if keyword == "mode":
        mask = densities == densities.max()
    elif target.is_unbounded:
        mask = densities >= target.density.bulk_level(BULK)
    else:
        mask = (densities > -math.inf) | target.is_stationary_law
    return target.density.ends(mask)[keyword == "high"]


def _build_keyword_start(target: Target, text: str) -> Start | None:
    density, grid = target.density, target.grid
    match text:
        case "low" | "high" | "mode":
            return Point(target, cell_named(target, text))
        case "uniform" if target.is_unbounded:
            raise InputError("an unbounded target has no uniform law; give a point, or bound the axes")
        case "uniform" if isinstance(density, Ridge):
            return _UniformRidgeStart(target, density)
        case "uniform" if target.is_stationary_law:
            return Start(target, text, lambda: np.full(grid.size, 1 / grid.size))
        case "uniform":
            return Start(target, text, lambda: _compute_uniform_masses(density))
        case "stationary" if isinstance(density, Ridge):
            return _BlockwiseStart(
                target, text, lambda cells: np.exp(density.at(cells.flat)), is_stationary=True
            )
        case "stationary":
            return Start(target, text, lambda: target.law.ravel(), is_stationary=True)
        case "worst" | "bulk":
            raise InputError(
                f"only mixing and sweep search for the {text} start; give the start that they name"
            )
    return None
