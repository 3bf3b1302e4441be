"""A proof, by interval branch and bound, that a set of sample points shows all of a density's mass.

A box is discarded once a bound on its mass is negligible, and is a *leaf* once the log-density is nearly
linear on it, so that it hides no narrower feature. Every other box is split, the largest bound first.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from gridmix import costs, progress
from gridmix.arrays import Floats, Ints, Mask
from gridmix.grids.cell_function import CellFunction
from gridmix.grids.search.domain import MAX_COORDINATE, Domain
from gridmix.grids.subcells import NEGLIGIBLE
from gridmix.grids.thresholds import MAX_FLOAT, MAX_MAGNITUDE, ROUNDING_TOLERANCE, ZOOM_PARTS

# The maximum change of a derivative across a leaf, times the leaf's half-width. A normal then has leaves two
# standard deviations wide, and a bump of height h and width w is detected if h/w exceeds 1/half-width.
_MAX_NONLINEARITY = 2.0
_JUMP_SLACK = 1.0  # the amount by which the bound on a leaf with a jump may exceed the values at its corners
_BOXES_PER_TAIL = 1e3  # a box is negligible if this many like it stay within the tail mass
_MAX_OPEN_FRACTION = 0.1  # of all boxes; in a search that does not converge, a quarter to a half are open
_BOX_OVERHEAD = 40  # the cost of sorting and splitting a box, in nodes of a formula
_MIN_BATCH = 128  # an iteration's fixed cost is about that of this many boxes of a short formula
_SPLIT_RATIO = 4.0  # between consecutive split points
# An axis scores its log nonlinearity, plus this weight for each split point that the box spans. At 1, a
# normal's mean and scale are not proved within the budget; at 16, an unknown number of trials is not.
_SPAN_WEIGHT = 4.0


@dataclass(frozen=True)
class _Table:
    """Arrays with one row for each item."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: Ints | Mask | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        return cls(
            *map(np.concatenate, zip(*(vars(table).values() for table in tables), strict=True), strict=True)
        )


@dataclass(frozen=True)
class Samples(_Table):
    """Points with their log-densities. Each represents a box with these `radii`, which may hold a jump."""

    points: Floats
    radii: Floats
    values: Floats
    may_jump: Mask

    @property
    def log_masses(self) -> Floats:
        return np.asarray(self.values + np.log(2 * self.radii).sum(axis=1))


@dataclass(frozen=True)
class _Boxes(_Table):
    low: Floats
    high: Floats
    log_mass_bounds: Floats
    scores: Floats  # the priority of each axis for splitting


def build_split_points(domain: Domain, centre: float, scale: float) -> Floats:
    """Return values that recede geometrically from `centre`, and approach each bound geometrically."""
    steps = _SPLIT_RATIO ** np.arange(math.log(MAX_MAGNITUDE, _SPLIT_RATIO))
    outward = scale * steps[scale * steps < _SPLIT_RATIO * MAX_COORDINATE]
    inward = [bound + (centre - bound) / steps for bound in domain.bounds if math.isfinite(bound)]
    points = np.concatenate([centre - outward, [centre], centre + outward, *inward])
    return np.unique(np.concatenate([points, domain.project(points)]))


class BranchAndBound:
    """An interval search over boxes. Along an axis on which a box has zero width, its radius is `scales`."""

    def __init__(
        self, field: CellFunction, domains: Sequence[Domain], split_points: Sequence[Floats], scales: Floats
    ) -> None:
        assert field.encloser
        self._field, self._encloser, self._split_points = field, field.encloser, split_points
        self._domains, self._scales = domains, scales
        self._steps = np.array([domain.step for domain in domains])
        self._open: _Boxes | None = None
        self._samples: list[Samples] = []
        self._log_leaf_mass, self._has_unsplittable_box = -math.inf, False
        self._cost, self._box_count = 0.0, 0

    def estimate_cost(self, box_count: int) -> float:
        """Return the seconds for `box_count` boxes. Each derivative costs about as much as the value."""
        passes = 10 * (1 + len(self._domains))
        values = passes * (self._encloser.value_count + _BOX_OVERHEAD) * box_count
        return costs.seconds(calls=300 + passes * self._encloser.node_count, streamed=values)

    def add_boxes(self, low: Floats, high: Floats) -> None:
        self._open = _Boxes(low, high, np.full(len(low), np.inf), MAX_FLOAT * (high > low))

    def is_converging(self, log_z: float) -> bool:
        """Return True if few boxes are open, or if each one's log mass is bounded by `log_z`."""
        assert self._open is not None
        is_bounded = self._open.log_mass_bounds.max(initial=-math.inf) < log_z
        return bool(is_bounded or len(self._open) < _MAX_OPEN_FRACTION * self._box_count)

    def pop_samples(self) -> Samples:
        """Remove and return the points evaluated since the last call."""
        samples, self._samples = Samples.concatenate(self._samples), [self._samples[0][:0]]
        return samples

    @np.errstate(all="ignore")
    def run(self, budget: float, log_z: float, tail: float) -> bool:
        """Split boxes until the total cost is `budget` seconds. Return True if none may hide mass."""
        while True:
            assert self._open is not None
            negligible = max(log_z, self._log_leaf_mass) + math.log(tail / _BOXES_PER_TAIL)
            boxes = self._open[self._open.log_mass_bounds > negligible]
            self._open = boxes
            if self._samples and (not len(boxes) or self._cost >= budget):
                return not (len(boxes) or self._has_unsplittable_box)
            progress.report(f"searching for modes: {len(boxes):,} regions are left")
            order = np.argsort(-boxes.log_mass_bounds, kind="stable")
            count = max(_MIN_BATCH, len(boxes) // 4)
            low, high = self._split(boxes[order[:count]])
            self._cost += self.estimate_cost(len(low))
            self._box_count += len(low)
            self._open = _Boxes.concatenate([boxes[order[count:]], self._evaluate(low, high)])

    def _split(self, boxes: _Boxes) -> tuple[Floats, Floats]:
        """Split each box along its highest-scoring axis, evenly in the rank of the split points."""
        parts = min(max(2, 2 * _MIN_BATCH // len(boxes)), ZOOM_PARTS)
        fractions = np.linspace(0, 1, parts + 1)
        ranks = [np.arange(len(points)) for points in self._split_points]
        first, last = (
            np.column_stack(list(map(np.interp, ends.T, self._split_points, ranks, strict=True)))
            for ends in (boxes.low, boxes.high)
        )
        scores = np.log1p(np.minimum(boxes.scores, MAX_FLOAT)) + _SPAN_WEIGHT * (last - first)
        axes = np.where(boxes.high > boxes.low, scores, -1.0).argmax(axis=1)
        low, high = (np.repeat(ends[:, None], parts, axis=1) for ends in (boxes.low, boxes.high))
        for k, domain in enumerate(self._domains):
            rows = np.flatnonzero(axes == k)
            start, end = boxes.low[rows, k, None], boxes.high[rows, k, None]
            span = (last - first)[rows, k, None]
            geometric = np.interp(first[rows, k, None] + span * fractions, ranks[k], self._split_points[k])
            cuts = np.where(span > 1, geometric, start + (end - start) * fractions)
            if domain.step:
                cuts = start + domain.step * np.floor((cuts - start) / domain.step)
            cuts[:, :1], cuts[:, -1:] = start - domain.step, end
            low[rows, :, k], high[rows, :, k] = cuts[:, :-1] + domain.step, cuts[:, 1:]
        low, high = (ends.reshape(-1, len(self._domains)) for ends in (low, high))
        is_empty = (low > high + self._steps / 2).any(axis=1)
        return low[~is_empty], np.maximum(low, high)[~is_empty]

    def _evaluate(self, low: Floats, high: Floats) -> _Boxes:
        """Record a sample in each box, and return the boxes that are not leaves."""
        bounds, points = self._encloser.compute_bounds(low, high), (low + high) / 2
        for k in np.flatnonzero(self._steps).tolist():
            points[:, k] = self._domains[k].project(points[:, k])
        values, half_widths = self._field.in_support(*points.T), np.maximum(high - points, points - low)
        scores = np.nan_to_num((bounds.gradient_high - bounds.gradient_low) * half_widths, nan=np.inf)
        slopes = np.maximum(-bounds.gradient_low, bounds.gradient_high)
        may_jump = bounds.may_jump.any(axis=1)
        mean_value_bound = values + (slopes * half_widths).sum(axis=1)
        upper = np.fmin(bounds.upper, np.where(may_jump | (values == -np.inf), np.inf, mean_value_bound))
        # A bound below the value is invalid because of rounding, as after cancellation.
        is_invalid = upper < values - _JUMP_SLACK - ROUNDING_TOLERANCE * np.abs(values)
        upper[is_invalid], scores[is_invalid] = values[is_invalid], np.inf
        is_leaf = (scores <= _MAX_NONLINEARITY).all(axis=1)
        if len(rows := np.flatnonzero(is_leaf & may_jump)):
            self._move_to_highest_corner(low[rows], high[rows], rows, points, values)
            is_leaf[rows] = upper[rows] <= values[rows] + _JUMP_SLACK
        radii = np.where(
            high > low, (high - low + self._steps) / 2, np.where(self._steps, self._steps / 2, self._scales)
        )
        log_volumes = np.log(2 * radii).sum(axis=1)
        self._samples.append(Samples(points, radii, values, may_jump)[values > -np.inf])
        leaf_masses = (values + log_volumes)[is_leaf & ~may_jump]
        self._log_leaf_mass = max(self._log_leaf_mass, leaf_masses.max(initial=-np.inf))
        scores = np.maximum(scores, _MAX_NONLINEARITY * bounds.may_jump)
        # A box that is a few floats wide cannot be split, as at a pole inside the support.
        is_narrow = high - low <= 1e-14 * ZOOM_PARTS * np.abs(points) + 1 / MAX_MAGNITUDE
        scores[is_narrow] = 0.0
        is_unsplittable = ~is_leaf & (scores < _MAX_NONLINEARITY).all(axis=1)
        self._has_unsplittable_box |= bool(
            (upper + log_volumes > self._log_leaf_mass - NEGLIGIBLE)[is_unsplittable].any()
        )
        return _Boxes(low, high, upper + log_volumes, scores)[~is_leaf & ~is_unsplittable]

    def _move_to_highest_corner(
        self, low: Floats, high: Floats, rows: Ints, points: Floats, values: Floats
    ) -> None:
        """Update `rows` of `points` and `values` in place, where a corner has a higher log-density."""
        for corner in itertools.product((False, True), repeat=len(self._domains)):
            corners = np.where(corner, high, low)
            is_higher = (corner_values := self._field.in_support(*corners.T)) > values[rows]
            points[rows[is_higher]], values[rows[is_higher]] = corners[is_higher], corner_values[is_higher]
