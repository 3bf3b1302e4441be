"""Knots whose spacing respects given upper bounds and varies slowly."""

import math
from dataclasses import dataclass

import numpy as np

from gridmix.arrays import Floats

_MAX_KNOTS = 20_000


@dataclass(frozen=True)
class Spacing:
    """A cell width h(x) that is linear between `locations`, and the cell count ξ(x) = ∫ dx/h."""

    locations: Floats
    widths: Floats

    @classmethod
    def build_widest(
        cls, nodes: Floats, max_widths: Floats, growth: float, end_widths: tuple[float, float]
    ) -> Spacing:
        """Return the largest h with |h′| ≤ `growth` and h ≤ `max_widths[j]` between nodes j and j + 1.

        `end_widths` bounds h at the first and last node.
        """
        gaps = np.diff(nodes)
        max_widths = np.minimum(max_widths, nodes[-1] - nodes[0])
        widths = np.minimum(np.r_[end_widths[0], max_widths], np.r_[max_widths, end_widths[1]]).tolist()
        for j, gap in enumerate(gaps):
            widths[j + 1] = min(widths[j + 1], widths[j] + growth * gap)
        for j in reversed(range(len(gaps))):
            widths[j] = min(widths[j], widths[j + 1] + growth * gaps[j])
        left, right = np.array(widths[:-1]), np.array(widths[1:])
        # Between two nodes h is a trapezium: it rises, stays level and falls.
        plateaus = np.minimum(max_widths, (left + right + growth * gaps) / 2)
        locations = np.column_stack(
            [nodes[:-1], nodes[:-1] + (plateaus - left) / growth, nodes[1:] - (plateaus - right) / growth]
        )
        locations = np.maximum.accumulate(np.r_[locations.ravel(), nodes[-1]]).clip(max=nodes[-1])
        return cls(locations, np.r_[np.column_stack([left, plateaus, plateaus]).ravel(), right[-1]])

    @property
    def _cumulative_counts(self) -> Floats:
        ratios = self.widths[1:] / self.widths[:-1]
        factors = np.divide(np.log(ratios), ratios - 1, out=np.ones(len(ratios)), where=ratios != 1)
        return np.asarray(np.r_[0.0, (np.diff(self.locations) / self.widths[:-1] * factors).cumsum()])

    @property
    def cell_count(self) -> float:
        return float(self._cumulative_counts[-1])

    def compute_knots(self, min_count: int) -> Floats:
        """Return points at equal steps of ξ from end to end: one step per cell, and at least `min_count`."""
        counts = self._cumulative_counts
        knot_counts = np.linspace(0, counts[-1], min(max(min_count, math.ceil(counts[-1])), _MAX_KNOTS) + 1)[
            1:-1
        ]
        j = np.searchsorted(counts, knot_counts, side="right") - 1
        lengths = self.locations[j + 1] - self.locations[j]
        fractions = (knot_counts - counts[j]) / (counts[j + 1] - counts[j])
        rates = np.log(self.widths[j + 1] / self.widths[j])
        fractions = np.divide(np.expm1(rates * fractions), np.expm1(rates), out=fractions, where=rates != 0)
        return np.asarray(
            np.r_[self.locations[0], self.locations[j] + lengths * fractions, self.locations[-1]]
        )
