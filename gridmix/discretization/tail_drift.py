"""Tests of whether the Langevin drift overshoots, which may begin far beyond any grid or next to a bound."""

from dataclasses import dataclass

import numpy as np

from gridmix.arrays import Floats, Mask
from gridmix.discretization.sampler_density import SamplerDensity
from gridmix.samplers.transitions import Gradient
from gridmix.targets.target import Target

_TAIL_DISTANCES = 2.0 ** np.arange(21)  # from the mode, in widths of the grid
_EDGE_DISTANCES = np.array([1e-5, 1e-8])  # from the support's edge, relative to the mode's distance
_RELATIVE_SPACING = 1e-3  # of the distance, for finite differences
_MAX_DRIFT_RATIO = 2.1  # a drift of twice the distance lands equally far out on the other side, plus a margin
_MAX_BOUNDED_GROWTH = 2.0  # a drift ratio that grows by more between the last points tested is unbounded


@dataclass(frozen=True, eq=False)
class TailDrift:
    """The drift ½·step_sizes²·∇log π along the axes through the mode. `side` 0 is the lower end."""

    target: Target
    step_sizes: tuple[float, ...]
    gradient: Gradient | None

    def find_overshooting_ends(self) -> Mask:
        """Return, for each axis and side, whether the drift from far out there lands farther out still."""
        is_overshooting = np.zeros((len(self.step_sizes), 2), dtype=bool)
        for axis, side in np.ndindex(is_overshooting.shape):
            is_overshooting[axis, side] = (self._compute_ratios(axis, side)[-1:] > _MAX_DRIFT_RATIO).any()
        return is_overshooting

    def is_unbounded(self) -> bool:
        """Return True if the drift outgrows the distance in a tail, or diverges at the support's edge.

        The acceptance probability then falls faster than the density, so the mean holding time is infinite.
        """
        return any(
            self._has_superlinear_tail(axis, side) or self._has_singular_edge(axis, side)
            for axis, side in np.ndindex(len(self.step_sizes), 2)
        )

    def _has_superlinear_tail(self, axis: int, side: int) -> bool:
        if len(ratios := self._compute_ratios(axis, side)) < 2:
            return False
        return bool(ratios[-1] > max(_MAX_DRIFT_RATIO, _MAX_BOUNDED_GROWTH * ratios[len(ratios) // 2 - 1]))

    @np.errstate(all="ignore")
    def _has_singular_edge(self, axis: int, side: int) -> bool:
        offsets = np.r_[0.0, self._build_tail_offsets(axis, side)]
        for _ in range(12):  # 16¹² subdivisions locate the edge far more closely than `_EDGE_DISTANCES`
            is_inside = self.target.log_density(*self._build_points(axis, offsets)) > -np.inf
            if is_inside.all():
                return False
            first_outside = max(int(is_inside.argmin()), 1)
            offsets = np.linspace(offsets[first_outside - 1], offsets[first_outside], 17)
        edge = offsets[0]
        drifts = self._compute_drifts(axis, edge * (1 - _EDGE_DISTANCES), abs(edge) * _EDGE_DISTANCES)
        farther, nearer = np.abs(drifts)
        return bool(nearer > _MAX_BOUNDED_GROWTH * farther and nearer > self.step_sizes[axis])

    @np.errstate(all="ignore")
    def _compute_ratios(self, axis: int, side: int) -> Floats:
        """Return the drift towards the mode over the distance from it, at increasing distances."""
        offsets = self._build_tail_offsets(axis, side)
        ratios = -self._compute_drifts(axis, offsets, np.abs(offsets)) / offsets
        return np.asarray(ratios[np.isfinite(ratios)])

    def _compute_drifts(self, axis: int, offsets: Floats, length_scales: Floats) -> Floats:
        """Return the drift along `axis` at `offsets` from the mode; it is not finite outside the support."""
        spacings = [
            _RELATIVE_SPACING * (length_scales if index == axis else step_size)
            for index, step_size in enumerate(self.step_sizes)
        ]
        density = SamplerDensity(self.target, self.gradient, spacings)
        return (
            self.step_sizes[axis] ** 2 / 2 * density.compute_gradient(self._build_points(axis, offsets))[axis]
        )

    def _build_tail_offsets(self, axis: int, side: int) -> Floats:
        extent = self.target.grid.axes[axis]
        return (2 * side - 1) * (extent.high - extent.low) * _TAIL_DISTANCES

    def _build_points(self, axis: int, offsets: Floats) -> list[Floats]:
        mode = self.target.grid.point(int(self.target.density.log_densities.argmax()))
        return [x + offsets * (index == axis) for index, x in enumerate(mode)]
