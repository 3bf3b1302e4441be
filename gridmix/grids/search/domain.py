"""The domain of each variable, and an initial scan of the density at every scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridmix.arrays import Floats
from gridmix.grids.cell_function import CellFunction
from gridmix.grids.grid import Axis, Integers
from gridmix.grids.jumps import subdivide_intervals
from gridmix.grids.thresholds import MAX_MAGNITUDE, MAX_ZOOMS, MIN_RELATIVE_GAP

# The number of geometrically spaced values that are scanned on each side of a centre, by the number of axes.
_SCAN_COUNTS = {1: 1000, 2: 24, 3: 8}
# The distances at which rounding noise is measured. None is a round number, where arithmetic may be exact.
_NOISE_DISTANCES = 1.0137 * np.r_[np.geomspace(1, 1e3, 25)[:-1], np.logspace(3, 40, 38)]
_MAX_ENUMERATED = 200  # a discrete axis with no more values than this is evaluated at all of them
# The search for modes stays this far from each bound, and within this distance of 0.
_MIN_BOUND_DISTANCE, MAX_COORDINATE = 1e-12, 1e30


@dataclass(frozen=True)
class Domain:
    """The values of one variable: all of (low, high), or those at multiples of `step` from `origin`."""

    low: float
    high: float
    step: float = 0.0
    origin: float = 0.0
    trusted: tuple[float, float] = (-MAX_MAGNITUDE, MAX_MAGNITUDE)  # outside, rounding errors dominate

    @classmethod
    def of(cls, axis: Axis) -> Domain:
        """Return the domain of `axis`. An interval with a fixed cell count takes only its midpoints."""
        if isinstance(axis, Integers):
            origin = next((end for end in (axis.low, axis.high) if math.isfinite(end)), 0)
            return cls(axis.low, axis.high, axis.step, origin)
        if axis.cells is None or axis.is_unbounded:
            return cls(axis.low, axis.high)
        first, last = axis.values(np.array([0, axis.size - 1]))
        return cls(first, last, axis.step, first)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def is_enumerable(self) -> bool:
        return self.high - self.low < _MAX_ENUMERATED * self.step

    def project(self, values: Floats) -> Floats:
        """Return the nearest values at which the density may be evaluated; an interval's bounds may not."""
        values = np.clip(values, *self.trusted)
        if self.step:
            low, high = (
                np.rint((end - self.origin) / self.step + margin)
                for end, margin in ((self.low, 0.499), (self.high, -0.499))
            )
            return np.asarray(
                self.origin + self.step * np.rint((values - self.origin) / self.step).clip(low, high)
            )
        low, high = (
            end + side * max(MIN_RELATIVE_GAP * abs(end), 1 / MAX_MAGNITUDE) if math.isfinite(end) else end
            for end, side in ((self.low, 1), (self.high, -1))
        )
        return np.asarray(np.clip(values, low, high))

    def clip_step(self, origins: Floats, values: Floats) -> Floats:
        """Clip the steps from `origins` to `values`, so that they reach neither a bound nor infinity."""
        if self.step:
            return values
        min_distance = _MIN_BOUND_DISTANCE * min(1, self.high - self.low)
        low, high = (
            end + side * np.maximum(np.abs(origins - end) / 100, min_distance)
            if math.isfinite(end)
            else -side * np.maximum(MAX_COORDINATE, np.abs(origins))
            for end, side in ((self.low, 1), (self.high, -1))
        )
        return np.asarray(np.clip(values, low, high))

    def compute_min_step(self, values: Floats) -> Floats:
        """Return the minimum step of mode finding at `values`. The pilot mesh resolves finer scales."""
        return np.asarray(1e-14 * np.abs(values) + _MIN_BOUND_DISTANCE / 10 * min(1, self.high - self.low))

    def among(self, values: Floats) -> Floats:
        """Return the `values` in the domain as sorted, distinct nodes; all points if `is_enumerable`."""
        if self.is_enumerable:
            values = self.low + self.step * np.arange(round((self.high - self.low) / self.step) + 1)
        elif not self.step:
            values = values[(values > self.low) & (values < self.high)]
        return np.unique(self.project(values))

    def compute_log_barrier(self, values: Floats) -> Floats:
        """Return a log barrier at the bounds, which keeps mode finding away from a pole."""
        ends = [end for end in self.bounds if math.isfinite(end) and not self.step]
        return -sum((np.log1p(1 / np.abs(values - end)) for end in ends), np.zeros(np.shape(values)))


def build_scan_around(axis_count: int, centre: float, unit: float) -> Floats:
    """Return `centre`, and geometrically spaced values from 1 to 1,000 times `unit` on each side of it."""
    distances = np.logspace(0, 3, _SCAN_COUNTS[axis_count] + 1)
    return np.asarray(centre + unit * np.concatenate([-distances, [0.0], distances]))


def _build_multiscale_scan(domain: Domain, axis_count: int) -> Floats:
    """Return values at every scale around 0 and each bound, half of them 0.1 to 100 away."""
    distances = 10 ** (0.5 + np.sinh(np.linspace(-2.9, 2.9, _SCAN_COUNTS[axis_count] + 1)))
    ends = [end for end in domain.bounds if math.isfinite(end)]
    if len(ends) < 2:
        return np.concatenate(
            [
                centre + max(1, abs(centre) / 1e6) * np.r_[-distances, 0.0, distances]
                for centre in {0.0, *ends}
            ]
        )
    fractions = np.r_[distances[distances < 0.05], np.linspace(0.05, 0.5, _SCAN_COUNTS[axis_count] // 2)]
    offsets = (domain.high - domain.low) * fractions
    return np.concatenate([domain.low + offsets, domain.high - offsets[:-1]])


def _select_interior_value(domain: Domain) -> Floats:
    """Return a value of order 1, if `domain` has one, that is well inside its bounds."""
    highest = domain.high - min(0.7, (domain.high - domain.low) / 3)
    return domain.project(np.array(min(max(domain.low + 0.7, 0.7), highest)))


def find_trusted_domains(field: CellFunction, domains: Sequence[Domain]) -> list[Domain]:
    """Return `domains` with each infinite side trusted only until cancellation makes the log-density noisy.

    For example, a difference of log-gammas has no correct digits at 1e15, and its errors would look like
    mass.
    """
    restricted = list(domains)
    centres = [_select_interior_value(domain) for domain in domains]
    for k, domain in enumerate(domains):
        for side in (side for side in (0, 1) if math.isinf(domain.bounds[side])):
            distances = (2 * side - 1) * _NOISE_DISTANCES[1e8 * domain.step < _NOISE_DISTANCES]
            values = domain.project(centres[k] + distances[:, None] * (1 + 1e-7 * np.arange(4)))
            log_densities = field.in_support(*centres[:k], values, *centres[k + 1 :])
            noise = np.abs(np.diff(log_densities, 2)).max(axis=1)
            is_noisy = noise > 0.01 + 1e-5 * np.abs(log_densities[:, 0])
            if first := int((is_noisy & np.isfinite(log_densities).all(axis=1)).argmax()):
                last, (low, high) = float(values[first - 1, 0]), restricted[k].trusted
                restricted[k] = replace(restricted[k], trusted=(low, last) if side else (last, high))
    return restricted


def scan_all_scales(
    field: CellFunction, domains: Sequence[Domain], hints: Floats, points: Sequence[Floats]
) -> tuple[list[Floats], Floats]:
    """Return nodes on each axis, including `hints` and `points`, and the log-density on their mesh."""
    nodes = [
        domain.among(
            np.concatenate(
                [_build_multiscale_scan(domain, len(domains)), hints, [point[k] for point in points]]
            )
        )
        for k, domain in enumerate(domains)
    ]
    return nodes, field.on_mesh(nodes)


def restrict_to_support(
    field: CellFunction, domains: Sequence[Domain], nodes: Sequence[Floats], log_densities: Floats
) -> list[Domain]:
    """Return `domains`, truncated wherever the support ends for all values of the other variables."""
    restricted = list(domains)
    for k, domain in enumerate(domains):
        slices = np.moveaxis(log_densities, k, 0)
        inside = np.flatnonzero((slices > -np.inf).reshape(len(slices), -1).any(axis=1))
        for last, beyond in ((inside[0], inside[0] - 1), (inside[-1], inside[-1] + 1)):
            if domain.step or not 0 <= beyond < len(slices):
                continue
            cells = np.argwhere(np.atleast_1d(slices[last]) > -np.inf)
            cells = cells[np.linspace(0, len(cells) - 1, min(len(cells), 5)).astype(int)]
            others = [
                axis_nodes[cells[:, j], None] for j, axis_nodes in enumerate([*nodes[:k], *nodes[k + 1 :]])
            ]
            if len(cells) > 1 or len(domains) == 1:
                edge = _locate_support_edge(field, k, others, nodes[k][last], nodes[k][beyond])
                if edge is not None:
                    restricted[k] = (
                        replace(restricted[k], high=edge)
                        if beyond > last
                        else replace(restricted[k], low=edge)
                    )
    return restricted


def _locate_support_edge(
    field: CellFunction, k: int, others: list[Floats], inside: float, outside: float
) -> float | None:
    """Return the value at which all lines along axis `k` leave the support, or None if they differ."""
    for _ in range(MAX_ZOOMS):
        values = subdivide_intervals(np.array([inside]), np.array([outside]))
        is_inside = field.in_support(*others[:k], values, *others[k:]) > -np.inf
        if (is_inside != is_inside[0]).any():
            return None
        first_outside = max(1, int(is_inside[0].argmin()))
        inside, outside = values[0, first_outside - 1 : first_outside + 1].tolist()
    return min(inside, outside, key=lambda end: len(repr(end)))
