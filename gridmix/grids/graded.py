"""An interval with unequal cells: equal cells of ξ, where x = g(ξ) is smooth and increasing.

A cell's mass is π(x)·g′(ξ), so a sum over cells is the midpoint rule in ξ. Its error falls faster than any
power of the cell count if g is analytic. Here g is a sequence of knots convolved with a normal kernel, which
is analytic, keeps evenly spaced knots linear, and keeps geometric ones exponential.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gridmix.arrays import Floats, Ints
from gridmix.errors import InputError
from gridmix.grids.cell_function import blocks
from gridmix.grids.grid import Interval
from gridmix.grids.thresholds import MIN_EXPONENT

_KERNEL_SD = 1.5  # in knots; it leaves a ripple of exp(−2π²·1.5²) = 5e-20
_KERNEL_RADIUS = round(8 * _KERNEL_SD)  # in knots; the kernel is 1e-14 there
_TABLE_STEPS = 16  # per knot; interpolation is then accurate to 1e-9 of a cell, and widths to 1e-4


@dataclass(frozen=True)
class Graded(Interval):
    """`cells` equal cells of ξ over `span`, where knot j stands at ξ = j.

    At an end that is one of the `poles`, the knots approach `low` or `high` geometrically, and the end cell
    reaches the rest of the way. Each of the `breaks` is a fraction of the cells and a value of ξ: that many
    cells lie below that value, and the cells are equal in ξ only from one break to the next. Each of the
    `atoms` is the index of such a piece and the one value that all its points are taken to have.
    """

    knots: tuple[float, ...] = field(default=(), repr=False)
    span: tuple[float, float] = field(default=(0.0, 0.0), repr=False)
    poles: tuple[bool, bool] = (False, False)
    breaks: tuple[tuple[float, float], ...] = field(default=(), repr=False)
    atoms: tuple[tuple[int, float], ...] = field(default=(), repr=False)

    @classmethod
    def from_interval(cls, axis: Interval) -> Graded:
        if isinstance(axis, Graded):
            return axis
        knots = np.linspace(axis.low, axis.high, _KERNEL_RADIUS + 1)
        return cls(axis.low, axis.high, axis.size, tuple(knots.tolist()), (0.0, float(_KERNEL_RADIUS)))

    def __post_init__(self) -> None:
        """Skip `Interval`'s checks: graded axes are internal, and may be narrower than a user's."""

    def __str__(self) -> str:
        digits = 6 + max(0, round(math.log10(max(-self.low, self.high) / (self.high - self.low))))
        return f"{self.low:.{digits}g}:{self.high:.{digits}g}"

    @property
    def step(self) -> float:
        raise InputError(
            f"the axis {self} has graded cells, but equal ones are required; give it bounds and a res"
        )

    @cached_property
    def _padded_knots(self) -> Floats:
        """The knots continued past both ends: geometrically at a pole, and elsewhere by reflection."""
        knots = np.pad(np.array(self.knots), 2 * _KERNEL_RADIUS, mode="reflect", reflect_type="odd")
        powers = np.arange(2 * _KERNEL_RADIUS, 0, -1)
        for is_pole, end, from_end in zip(
            self.poles, (self.low, self.high), (knots, knots[::-1]), strict=True
        ):
            if is_pole:
                first, second = from_end[2 * _KERNEL_RADIUS : 2 * _KERNEL_RADIUS + 2] - end
                from_end[: 2 * _KERNEL_RADIUS] = end + first * (first / second) ** powers
        return knots

    @cached_property
    def _pieces(self) -> tuple[Floats, Floats]:
        """The index and ξ at each end of the axis and at each break."""
        fractions, knot_positions = np.array([(0.0, self.span[0]), *self.breaks, (1.0, self.span[1])]).T
        return np.rint(fractions * self.size) - 0.5, knot_positions

    def _convert_indices(self, indices: Ints | Floats) -> tuple[Floats, Floats]:
        """Return ξ at `indices`, and its derivative with respect to the index."""
        ends, knot_positions = self._pieces
        piece = np.searchsorted(ends[1:-1], indices) if self.breaks else 0
        spacings = (np.diff(knot_positions) / np.diff(ends))[piece]
        return knot_positions[piece] + (indices - ends[piece]) * spacings, spacings

    def _evaluate_map(self, xi: Floats) -> tuple[Floats, Floats]:
        """Return g(ξ) and g′(ξ), by convolving the knots with the kernel."""
        knot_positions = np.ravel(xi) + 2 * _KERNEL_RADIUS
        knot_positions = knot_positions.clip(_KERNEL_RADIUS, len(self._padded_knots) - 1 - _KERNEL_RADIUS)
        values, slopes = np.empty((2, len(knot_positions)))
        for block in blocks(len(knot_positions), 4096):
            neighbours = np.rint(knot_positions[block]).astype(np.intp)[:, None] + np.arange(
                -_KERNEL_RADIUS, _KERNEL_RADIUS + 1
            )
            offsets = (neighbours - knot_positions[block, None]) / _KERNEL_SD
            centres = self._padded_knots[neighbours[:, _KERNEL_RADIUS]]
            terms = (self._padded_knots[neighbours] - centres[:, None]) * np.exp(-offsets * offsets / 2)
            values[block] = centres + terms.sum(axis=1) / (_KERNEL_SD * math.sqrt(2 * math.pi))
            slopes[block] = (terms * offsets).sum(axis=1) / (_KERNEL_SD**2 * math.sqrt(2 * math.pi))
        return values.reshape(np.shape(xi)), slopes.reshape(np.shape(xi))

    @cached_property
    def _midpoints(self) -> tuple[Floats, Floats]:
        xi, spacings = self._convert_indices(np.arange(self.size))
        values, slopes = self._evaluate_map(xi)
        return self._pin_atoms(np.arange(self.size), values), slopes * spacings

    def _pin_atoms(self, indices: Ints | Floats, values: Floats) -> Floats:
        for piece, value in self.atoms:
            first, last = self._pieces[0][piece : piece + 2]
            values = np.where((indices > first) & (indices < last), value, values)
        return values

    @cached_property
    def _table(self) -> tuple[Floats, Floats, Floats]:
        xi = np.linspace(*self.span, _TABLE_STEPS * len(self.knots) + 1)
        return xi, *self._evaluate_map(xi)

    def _interpolate_map(self, xi: Floats) -> tuple[Floats, Floats]:
        """Approximate `_evaluate_map` by cubic Hermite interpolation, which is faster for many points."""
        nodes, values, slopes = self._table
        step = nodes[1] - nodes[0]
        knot_positions = np.clip((xi - nodes[0]) / step, 0, len(nodes) - 1)
        j = np.minimum(knot_positions.astype(np.intp), len(nodes) - 2)
        t, secant, left, right = (
            knot_positions - j,
            (values[j + 1] - values[j]) / step,
            slopes[j],
            slopes[j + 1],
        )
        quadratic, cubic = 3 * secant - 2 * left - right, left + right - 2 * secant
        # The slope is interpolated separately, since `rise` is only rounding where a cell is a few floats
        # wide.
        return values[j] + step * t * (left + t * (quadratic + t * cubic)), left * (right / left) ** t

    def _is_cell_index(self, indices: Ints | Floats) -> bool:
        return np.asarray(indices).dtype.kind in "iu" and bool(np.all((indices >= 0) & (indices < self.size)))

    def values(self, indices: Ints | Floats) -> Floats:
        if self._is_cell_index(indices):
            return np.asarray(self._midpoints[0][np.asarray(indices, dtype=np.intp)])
        # A piece between two breaks may be narrower than the table's error.
        mapped, _ = (self._evaluate_map if self.breaks else self._interpolate_map)(
            self._convert_indices(indices)[0]
        )
        inside = self._pin_atoms(indices, mapped.clip(self.low, self.high))
        return np.where(indices <= -0.5, self.low, np.where(indices >= self.size - 0.5, self.high, inside))

    def widths(self, indices: Ints | Floats) -> Floats:
        if self._is_cell_index(indices):
            return np.asarray(self._midpoints[1][np.asarray(indices, dtype=np.intp)])
        xi, spacings = self._convert_indices(indices)
        return np.asarray(self._interpolate_map(xi)[1] * spacings)

    def _invert(self, values: Floats) -> Floats:
        """Return ξ at `values`, by Newton's method."""
        xi = np.interp(values, self._table[1], self._table[0])
        for _ in range(2):  # the table is accurate to about 1e-4 of a knot
            mapped, slopes = self._interpolate_map(xi)
            xi = (xi + ((values - mapped) / slopes).clip(-1, 1)).clip(*self.span)
        return xi

    def positions(self, values: Floats) -> Floats:
        """Return the fractional indices of `values`, with −inf and +inf outside the axis."""
        positions = np.interp(self._invert(values), *self._pieces[::-1])
        for piece, value in self.atoms:
            positions = np.where(values == value, self._pieces[0][piece] + 0.5, positions)
        return np.where(values < self.low, -np.inf, np.where(values > self.high, np.inf, positions))

    def index(self, value: float) -> int | None:
        if not self.low <= value <= self.high:
            return None
        return min(math.floor(self.positions(np.array(value)) + 0.5), self.size - 1)

    def align_midpoint(self, value: float, *, moving_side: int) -> Graded:
        """Return the axis with a midpoint at `value`, by moving its lower (0) or upper (1) end outwards."""
        position = float(self.positions(np.array(value))) + 0.5
        cell_count = position if moving_side else self.size - position  # between `value` and the fixed end
        stretch = cell_count / max(math.floor(cell_count - 0.5) + 0.5, 0.5)
        extra = (stretch - 1) * (self.span[1] - self.span[0])
        if not 0 <= extra <= _KERNEL_RADIUS / 2:  # too near the fixed end
            return self
        span = (self.span[0], self.span[1] + extra) if moving_side else (self.span[0] - extra, self.span[1])
        moved = replace(self, span=span)
        end = float(moved._evaluate_map(np.array(span[moving_side]))[0])
        return replace(moved, high=end) if moving_side else replace(moved, low=end)

    def insert_breaks(self, values: Floats, min_cells: float) -> Graded:
        """Return the axis with edges at the sorted `values`, and `min_cells` or more per non-atom piece."""
        xi = self._invert(values)
        for _ in range(2):
            mapped, slopes = self._evaluate_map(xi)
            xi = xi + (values - mapped) / slopes
        fractions = np.diff(xi, prepend=self.span[0], append=self.span[1]) / (self.span[1] - self.span[0])
        counts = np.ceil(np.maximum(fractions * self.size, min_cells) - 1e-6)
        counts[[piece for piece, _ in self.atoms]] = 1
        ends = counts.cumsum()
        breaks = tuple(zip((ends[:-1] / ends[-1]).tolist(), xi.tolist(), strict=True))
        return replace(self, cells=int(ends[-1]), breaks=breaks)

    def powers(self, side: int, last_logs: Floats, previous_logs: Floats) -> Floats:
        """Return the a for which a density is d^(a − 1) at a distance d from the lower (0) or upper (1) end.

        `last_logs` and `previous_logs` are the log-densities in the two cells at that `side`.
        """
        distances = self.values(self._get_end_cells(side)) - (self.low, self.high)[side]
        with np.errstate(invalid="ignore"):
            return np.asarray(1 + (last_logs - previous_logs) / math.log(distances[0] / distances[1]))

    def log_end_factors(self, side: int, last_logs: Floats, previous_logs: Floats) -> Floats:
        """Return the log of a pole's end cell's mass, divided by its density times its width.

        The masses of further cells would be a geometric series with ratio r = (ratio of widths)^a, whose sum
        is 1/(1 − r).
        """
        exponents, widths = (
            self.powers(side, last_logs, previous_logs),
            self.widths(self._get_end_cells(side)),
        )
        with np.errstate(all="ignore"):
            return np.where(exponents > MIN_EXPONENT, -np.log1p(-((widths[0] / widths[1]) ** exponents)), 0.0)

    def _get_end_cells(self, side: int) -> Ints:
        return np.array([self.size - 1, self.size - 2] if side else [0, 1])
