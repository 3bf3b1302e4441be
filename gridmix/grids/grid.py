"""Axes and the grid that they span. A cell is identified by its index in row-major order."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import cast

import numpy as np

from gridmix import checks
from gridmix.arrays import Floats, Ints
from gridmix.densities.support import VariableRange
from gridmix.errors import InputError, LimitError
from gridmix.formulas.formula import CONSTANTS

MAX_AXES = 40
_MAX_MAGNITUDE = 1e150  # of a bound, and the reciprocal of the least width, so that their squares are floats
_MIN_RELATIVE_WIDTH = 1e-9  # relative to the bounds; a narrower interval has too few digits for its cells


def _is_infinite(end: object) -> bool:
    if isinstance(end, str):
        return end.strip().lower().lstrip("+-") in ("inf", "infinity")
    return isinstance(end, Real) and end in (-math.inf, math.inf)


@dataclass(frozen=True)
class Interval:
    """An axis for a real variable: a range that is cut into cells, and evaluated at their midpoints.

    Parameters
    ----------
    low, high : float, default -inf and inf
        The bounds. On an unbounded interval a target finds its own mass, and covers it with unequal cells.
        ``Interval()`` is the range on which the target's density is defined.
    cells : int, optional
        The number of cells. Without it, a target chooses enough cells to resolve its density.

    Examples
    --------
    >>> gm.Grid(x=gm.Interval(0, 1, cells=4)).values("x")
    array([0.125, 0.375, 0.625, 0.875])
    """

    low: float = -math.inf
    high: float = math.inf
    cells: int | None = None

    def __post_init__(self) -> None:
        """Validate the arguments, and convert them to their stored types."""
        for name, side in (("low", "lower"), ("high", "upper")):
            end = getattr(self, name)
            end = float(end) if _is_infinite(end) else checks.real(end, f"the {side} end of an interval")
            object.__setattr__(self, name, end)
        if not self.low < self.high:
            raise InputError(f"the interval {self} is empty; give the lower end first")
        magnitude = max((abs(end) for end in (self.low, self.high) if math.isfinite(end)), default=0.0)
        min_width = max(1 / _MAX_MAGNITUDE, _MIN_RELATIVE_WIDTH * magnitude)
        if magnitude > _MAX_MAGNITUDE or self.high - self.low < min_width:
            raise InputError(f"the interval {self} is out of scale; shift or rescale the variable")
        if self.cells is not None:
            object.__setattr__(self, "cells", checks.whole(self.cells, "res (the number of cells)", least=1))

    @property
    def is_unbounded(self) -> bool:
        """True if either bound is infinite."""
        return math.isinf(self.high - self.low)

    @property
    def size(self) -> int:
        """The number of cells."""
        if self.is_unbounded:
            raise InputError(f"the interval {self} is unbounded, which needs a target; give finite ends")
        if self.cells is None:
            raise InputError("an interval has no cell count yet; give it one with cells=")
        return self.cells

    @property
    def step(self) -> float:
        """The width of a cell."""
        return (self.high - self.low) / self.size

    def widths(self, indices: Ints | Floats) -> Floats:
        """Return the derivative of `values` at `indices`, which turns a density into a cell's mass."""
        return np.full(np.shape(indices), self.step)

    def positions(self, values: Floats) -> Floats:
        """Return the fractional indices of `values`. Cell i reaches from i − ½ to i + ½."""
        return np.asarray((values - self.low) / self.step - 0.5)

    def values(self, indices: Ints | Floats) -> Floats:
        """Return the coordinates at `indices`, which may be fractional."""
        return np.asarray((self.low * (self.size - 0.5 - indices) + self.high * (indices + 0.5)) / self.size)

    def index(self, value: float) -> int | None:
        """Return the cell that holds `value`, or None. A boundary belongs to the upper cell, if any."""
        if not self.low <= value <= self.high:
            return None
        # Rounding must not decide the side of a boundary, as it would for 0.29 at 100 cells.
        tolerance = min(0.25, 1e-15 * max(-self.low, self.high) / self.step)
        return min(math.floor((value - self.low) / self.step + tolerance), self.size - 1)

    def __str__(self) -> str:
        """Return the range as ``low:high``."""
        return f"{self.low:g}:{self.high:g}"


@dataclass(frozen=True)
class Integers:
    """An axis for an integer variable.

    Parameters
    ----------
    low, high : int
        The bounds, both included. Either may be infinite; a target then keeps the range of its mass.
    step : int, default 1
        The difference between consecutive values.
    labels : sequence of str, optional
        A distinct name for each value, in order.

    Examples
    --------
    >>> gm.Grid(k=gm.Integers(0, 6, step=3)).values("k")
    array([0., 3., 6.])
    """

    low: float
    high: float
    step: int = 1
    labels: Sequence[str] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        """Validate the arguments, and convert them to their stored types."""
        for name in ("low", "high"):
            if _is_infinite(getattr(self, name)):
                object.__setattr__(self, name, float(getattr(self, name)))
                continue
            end = checks.whole(getattr(self, name), "the end of a range of integers")
            if abs(end) > 2**53:
                raise InputError(
                    f"the range ends at {end:.3g}, too far out for exact integers; shift the variable"
                )
            object.__setattr__(self, name, end)
        object.__setattr__(self, "step", checks.whole(self.step, "the step of a range", least=1))
        if not self.high - self.low >= 0:
            raise InputError(f"the range {self.low}..{self.high} is empty; give the lower end first")
        if self.labels is not None:
            object.__setattr__(self, "labels", tuple(map(str, checks.listed(self.labels))))
            if not len(self.labels) == len(set(self.labels)) == self.size:
                raise InputError(
                    f"the labels do not name {self.size} states; give one distinct label per state"
                )

    @property
    def is_unbounded(self) -> bool:
        """True if either bound is infinite."""
        return math.isinf(self.high - self.low)

    @property
    def size(self) -> int:
        """The number of cells."""
        if self.is_unbounded:
            raise InputError(f"the range {self} is unbounded, which needs a target; give finite ends")
        return int(self.high - self.low) // self.step + 1

    def widths(self, indices: Ints | Floats) -> Floats:
        """Return 1 for each of `indices`: on integers a density is already a mass."""
        return np.ones(np.shape(indices))

    def positions(self, values: Floats) -> Floats:
        """Return the fractional indices of `values`."""
        return np.asarray((values - self.low) / self.step)

    def values(self, indices: Ints | Floats) -> Floats:
        """Return the coordinates at `indices`, which may be fractional."""
        return np.asarray(self.low + self.step * indices, dtype=np.float64)

    def index(self, value: float) -> int | None:
        """Return the cell of `value`, or None if it is not on the axis."""
        index, remainder = divmod(value - self.low, self.step)
        return int(index) if remainder == 0 and 0 <= index < self.size else None

    def __str__(self) -> str:
        """Return the range as ``low..high``."""
        return f"{self.low}..{self.high}" + (f" in steps of {self.step}" if self.step > 1 else "")


Axis = Interval | Integers


class Grid:
    """The Cartesian product of named axes. Cells are indexed in row-major order.

    Parameters
    ----------
    axes : mapping of str to Interval or Integers, optional
        The first axes, in order.
    **named : Interval or Integers
        Further axes, in order.

    Attributes
    ----------
    names : tuple of str
        The name of each axis.
    axes : tuple of Interval or Integers
        The axes.

    Examples
    --------
    >>> gm.Grid(u=gm.Interval(0, 1, cells=500), k=gm.Integers(0, 100)).shape
    (500, 101)
    """

    def __init__(self, axes: Mapping[str, Axis] | None = None, /, **named: Axis) -> None:
        if not isinstance(axes, Mapping | None):
            raise InputError("a grid's axes have no names; name them, as in Grid(u=Interval(0, 1))")
        all_axes = {**(axes or {}), **named}
        if not all_axes:
            raise InputError("a grid has no axes; give at least one")
        if len(all_axes) > MAX_AXES:
            raise LimitError(f"{len(all_axes)} axes are past the limit of {MAX_AXES}; use fewer")
        for name, axis in all_axes.items():
            if not isinstance(name, str) or not name.isidentifier() or name in CONSTANTS:
                raise InputError(f"{name!r} cannot name an axis; use a word other than e, pi and inf")
            if not isinstance(axis, Axis):
                raise InputError(f"the axis {name} is {checks.shown(axis)}; give an Interval or Integers")
        self.names, self.axes = tuple(all_axes), tuple(all_axes.values())

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cells along each axis."""
        return tuple(axis.size for axis in self.axes)

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    @property
    def intervals(self) -> list[int]:
        """The indices of the axes that are intervals."""
        return [k for k, axis in enumerate(self.axes) if isinstance(axis, Interval)]

    @property
    def unset(self) -> list[int]:
        """The indices of the intervals that have no cell count."""
        return [k for k, axis in enumerate(self.axes) if isinstance(axis, Interval) and axis.cells is None]

    @property
    def is_unbounded(self) -> bool:
        """True if any axis is unbounded."""
        return any(axis.is_unbounded for axis in self.axes)

    @cached_property
    def support(self) -> dict[str, VariableRange]:
        """The range of each variable, by name."""
        return {
            name: VariableRange(axis.low, axis.high, isinstance(axis, Integers))
            for name, axis in zip(self.names, self.axes, strict=True)
        }

    def stride(self, axis: int) -> int:
        """Return the difference between the indices of two cells that are adjacent along `axis`."""
        return math.prod(self.shape[axis + 1 :])

    def values(self, name: str) -> Floats:
        """Return the coordinates of the cells along one axis.

        Parameters
        ----------
        name : str
            The name of the axis.

        Returns
        -------
        numpy.ndarray
            The midpoints of an interval's cells, or the integers.

        Examples
        --------
        >>> gm.Grid(x=gm.Interval(0, 1, cells=2)).values("x")
        array([0.25, 0.75])
        """
        axis = self.axes[self.position(name)]
        return axis.values(np.arange(axis.size))

    def edges(self, name: str) -> Floats:
        """Return the boundaries of the cells along one axis.

        Parameters
        ----------
        name : str
            The name of the axis.

        Returns
        -------
        numpy.ndarray
            One more value than there are cells. An integer's cell reaches halfway to its neighbours.

        Examples
        --------
        >>> gm.Grid(x=gm.Interval(0, 1, cells=2)).edges("x")
        array([0. , 0.5, 1. ])
        """
        axis = self.axes[self.position(name)]
        return axis.values(np.arange(axis.size + 1) - 0.5)

    def widths(self, name: str) -> Floats:
        """Return the widths of the cells along one axis.

        Parameters
        ----------
        name : str
            The name of the axis.

        Returns
        -------
        numpy.ndarray
            The factor by which each cell turns a density into a mass. It is 1 on integers.

        Examples
        --------
        >>> gm.Grid(x=gm.Interval(0, 1, cells=2)).widths("x")
        array([0.5, 0.5])
        """
        axis = self.axes[self.position(name)]
        return axis.widths(np.arange(axis.size))

    def position(self, name: str) -> int:
        """Return the index of the axis `name`."""
        return self.names.index(checks.choice(name, "axis", self.names))

    def with_cells(self, cells: Mapping[int, int]) -> Grid:
        """Return a copy with the cell counts `cells`, by axis index. Integer axes stay."""
        axes = [
            replace(axis, cells=cells[k]) if isinstance(axis, Interval) and k in cells else axis
            for k, axis in enumerate(self.axes)
        ]
        return self.with_axes(axes)

    def with_axes(self, axes: Sequence[Axis]) -> Grid:
        """Return a grid with the same names and other `axes`."""
        return Grid(dict(zip(self.names, axes, strict=True)))

    def refined(self, factor: int) -> Grid:
        """Return a copy with `factor` times as many cells on each interval."""
        return self.with_cells({k: factor * self.axes[k].size for k in self.intervals})

    def line[T: int | Ints](self, cells: T, axis: int) -> T:
        """Return the line along `axis` of each of `cells`. Lines are indexed as cells of the other axes."""
        stride = self.stride(axis)
        return cast(T, cells // (stride * self.axes[axis].size) * stride + cells % stride)

    def cells_on(self, lines: Ints, axis: int) -> Ints:
        """Return the cells of `lines` along `axis`, with a row for each line."""
        stride, size = self.stride(axis), self.axes[axis].size
        return (lines // stride * stride * size + lines % stride)[:, None] + stride * np.arange(size)

    def cells_along(self, axes: Sequence[int]) -> Ints:
        """Return all cells, with a row for each set of cells that differ only along `axes`."""
        cells = np.moveaxis(np.arange(self.size).reshape(self.shape), axes, range(-len(axes), 0))
        return cells.reshape(-1, math.prod(self.shape[k] for k in axes))

    def require_coordinate_count(self, point: Sequence[float]) -> None:
        """Raise `InputError` unless the start `point` has one coordinate per axis."""
        if len(point) != len(self.axes):
            raise InputError(
                f"the start has {len(point)} coordinates; give one for each of {', '.join(self.names)}"
            )

    def cell(self, point: Sequence[float]) -> int:
        """Return the cell that holds the start `point`, or raise `InputError` if none does."""
        self.require_coordinate_count(point)
        cell = 0
        for name, axis, value in zip(self.names, self.axes, point, strict=True):
            if (index := axis.index(value)) is None:
                raise InputError(f"the start has {name} = {value:g}, off the grid; choose {name} in {axis}")
            cell = cell * axis.size + index
        return cell

    def point(self, cell: int) -> tuple[float, ...]:
        """Return the coordinates of `cell`, rounded to 14 significant digits."""
        indices = np.unravel_index(cell, self.shape)
        values = [
            (axis, float(axis.values(np.asarray(i)))) for axis, i in zip(self.axes, indices, strict=True)
        ]
        return tuple(int(x) if isinstance(axis, Integers) else float(f"{x:.14g}") for axis, x in values)

    def describe(self, cell: int) -> str:
        """Return the midpoint of `cell` as text, such as ``u = 0.5, v = 2``."""
        return self.describe_point(self.point(cell))

    def describe_point(self, point: Iterable[float]) -> str:
        """Return `point` as text, such as ``u = 0.5, v = 2``."""
        return ", ".join(f"{name} = {x:.8g}" for name, x in zip(self.names, point, strict=True))

    def __str__(self) -> str:
        """Return the shape, such as ``500×101``."""
        shape = self.shape
        if len(shape) > 4 and len(set(shape)) == 1:
            return f"{shape[0]}^{len(shape)}"
        return "×".join(map(str, shape))

    def __repr__(self) -> str:
        """Return the call that builds this grid."""
        arguments = (f"{name}={axis!r}" for name, axis in zip(self.names, self.axes, strict=True))
        return f"Grid({', '.join(arguments)})"
