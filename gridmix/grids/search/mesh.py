"""A log-density on a coarse mesh of unevenly spaced nodes, with estimates of its tails and scales."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from gridmix.arrays import Floats, Mask
from gridmix.grids import logs
from gridmix.grids.cell_function import CellFunction
from gridmix.grids.jumps import detect_jumps_between, detect_oblique_jumps
from gridmix.grids.neighbours import highest_nearby
from gridmix.grids.search.domain import Domain
from gridmix.grids.thresholds import MAX_FLOAT, NORMAL_PEAK

# Quantiles that avoid a line of symmetry, which may be singular.
TYPICAL_QUANTILES = np.array([0.13, 0.37, 0.61, 0.89])
# At a relative log mass of −ℓ a cell may be √(1 + ℓ/8) times as wide, since its error has less weight.
_RELAXATION = 8.0
_MAX_VALLEY_DEPTH = 330.0  # in log density; a deeper one gives a gap under 1e-140, which is only bounded
_EDGE_MASS = 0.1  # beside the edge of the support, a conditional's scale is the length that holds this mass


@dataclass(frozen=True)
class Mesh:
    """The log-density `values` of `field` on the tensor product of `nodes`."""

    field: CellFunction
    domains: Sequence[Domain]
    nodes: Sequence[Floats]
    values: Floats

    def insert_nodes(self, k: int, candidates: Floats) -> Mesh:
        """Return the mesh with `candidates` added to axis `k`. Only the new points are evaluated."""
        new_nodes = np.setdiff1d(self.domains[k].among(candidates), self.nodes[k], assume_unique=True)
        if not len(new_nodes):
            return self
        nodes, indices = list(self.nodes), np.searchsorted(self.nodes[k], new_nodes)
        nodes[k] = new_nodes
        values = np.insert(self.values, indices, self.field.on_mesh(nodes), axis=k)
        nodes[k] = np.insert(self.nodes[k], indices, new_nodes)
        return Mesh(self.field, self.domains, nodes, values)

    def list_other_axes(self, k: int) -> tuple[int, ...]:
        return tuple(j for j in range(len(self.nodes)) if j != k)

    def broadcast_along(self, k: int, vector: Floats | Mask) -> Floats:
        """Return a `vector` over the nodes of axis `k`, shaped to broadcast over the mesh."""
        return np.expand_dims(vector, self.list_other_axes(k))

    @cached_property
    def widths(self) -> list[Floats]:
        """The trapezoid rule's weights."""
        return [np.gradient(axis_nodes) if len(axis_nodes) > 1 else np.ones(1) for axis_nodes in self.nodes]

    @cached_property
    def log_masses(self) -> Floats:
        with np.errstate(over="ignore"):
            masses = reduce(
                np.add,
                (self.broadcast_along(k, np.log(w)) for k, w in enumerate(self.widths)),
                self.values - self.values.max(),
            )
        return np.asarray(masses - logs.log_total(masses.ravel()))

    @property
    def log_z(self) -> float:
        """An estimate of the log of the density's integral."""
        cell = np.unravel_index(self.log_masses.argmax(), self.values.shape)
        volume = sum(math.log(widths[j]) for widths, j in zip(self.widths, cell, strict=True))
        return float(self.values[cell] + volume - self.log_masses[cell])

    @cached_property
    def masses(self) -> Floats:
        return np.exp(self.log_masses)

    @cached_property
    def log_lines(self) -> list[Floats]:
        """For each axis, the log mass of every line along it."""
        return [logs.compute_logsumexp(self.log_masses, k) for k in range(len(self.nodes))]

    @cached_property
    def conditionals(self) -> list[Floats]:
        return [np.exp(self.log_masses - np.nan_to_num(lines, neginf=0.0)) for lines in self.log_lines]

    @cached_property
    def _may_jump(self) -> list[Mask]:
        """For each gap between two nodes of each axis, True if the density may jump there."""
        return [detect_jumps_between(self.field, k, x[:-1], x[1:]) for k, x in enumerate(self.nodes)]

    def compute_marginal(self, k: int, masses: Floats | None = None) -> Floats:
        return np.asarray((self.masses if masses is None else masses).sum(axis=self.list_other_axes(k)))

    def compute_quantiles(self, k: int, fractions: Floats) -> Floats:
        marginal = self.compute_marginal(k)
        return self.domains[k].project(np.interp(fractions, marginal.cumsum() - marginal / 2, self.nodes[k]))

    def compute_early_masses(self, point: Sequence[float]) -> Floats:
        """Return each node's maximum probability in the first two Gibbs sweeps from `point`."""
        distribution = np.zeros(self.values.shape)
        distribution[
            tuple(np.abs(axis_nodes - x).argmin() for axis_nodes, x in zip(self.nodes, point, strict=True))
        ] = 1.0
        max_masses = distribution
        for _ in range(2 * distribution.ndim):
            distribution = np.mean(
                [
                    distribution.sum(axis=k, keepdims=True) * conditional
                    for k, conditional in enumerate(self.conditionals)
                ],
                axis=0,
            )
            max_masses = np.maximum(max_masses, distribution)
        return max_masses

    def compute_level_set(self, point: Sequence[float]) -> Floats:
        """Return the uniform distribution on the nodes denser than `point`, and their neighbours."""
        is_above = highest_nearby(self.values) >= self.field.in_support(*map(np.array, point))
        volumes = math.prod(np.ix_(*(widths / widths.max() for widths in self.widths)), start=is_above)
        return np.asarray(volumes / max(volumes.sum(), 1 / MAX_FLOAT))

    def compute_variance_fractions(self, values: Floats) -> Floats:
        """Return each node's fraction of the variance of a function with these `values`."""
        values = np.broadcast_to(values, self.values.shape)
        with np.errstate(all="ignore"):
            fractions = self.log_masses + 2 * np.log(np.abs(values - values.flat[self.masses.argmax()]))
        fractions = np.where(fractions < np.inf, fractions, -np.inf)
        total = logs.log_total(fractions.ravel())
        return np.exp(fractions - total) if total > -math.inf else self.masses

    @np.errstate(all="ignore")
    def compute_sharpness(self, k: int, lines: Mask, discounts: Floats, depth: float) -> Floats:
        """Return, at each node of axis `k`, the reciprocal of the smallest scale of a conditional along it.

        For a normal this is 1/σ. It is the largest of √|f″|, |f′|/√8 and the conditional density over
        `NORMAL_PEAK`, where f is the log-density. Only the selected `lines` count, each down to exp(−`depth`)
        of its maximum. A line's entry of `discounts` is added to the ℓ of `_RELAXATION`.
        """
        nodes, widths, sharpness = self.nodes[k], self.widths[k], np.zeros(len(self.nodes[k]))
        if len(nodes) < 3:
            return sharpness
        max_probabilities = self.conditionals[k].max(axis=k, keepdims=True)
        cells = np.nonzero(lines & (self.conditionals[k] > max_probabilities * math.exp(-depth)))
        middles, gaps = cells[k].clip(1, len(nodes) - 2), np.diff(nodes)
        left, middle, right = (self.values[(*cells[:k], middles + j, *cells[k + 1 :])] for j in (-1, 0, 1))
        left_slopes, right_slopes = (middle - left) / gaps[middles - 1], (right - middle) / gaps[middles]
        min_slopes = np.minimum(np.abs(left_slopes), np.abs(right_slopes))
        squares = np.maximum(
            np.abs(right_slopes - left_slopes) / widths[middles], min_slopes**2 / _RELAXATION
        )
        # No spacing resolves a jump. It will be a cell's edge, or be averaged within its cell.
        squares[self._may_jump[k][middles - 1] | self._may_jump[k][middles]] = 0.0
        if self.field.switches:
            steep = np.flatnonzero((squares * widths[middles] ** 2 > 1) & (squares < np.inf))
            before_cells = (*cells[:k], middles - 1, *cells[k + 1 :])
            points = np.column_stack([x[i[steep]] for x, i in zip(self.nodes, before_cells, strict=True)])
            squares[steep[detect_oblique_jumps(self.field, k, points, nodes[middles[steep] + 1])]] = 0.0
        probabilities, line = (
            self.conditionals[k][cells],
            (*cells[:k], np.zeros_like(middles), *cells[k + 1 :]),
        )
        densities = probabilities / widths[cells[k]]
        squares = np.maximum(squares, (densities / NORMAL_PEAK) ** 2)
        squares = np.where(np.isfinite(squares), squares, (densities / _EDGE_MASS) ** 2)
        depths = np.log(max_probabilities[line] / probabilities) + discounts[line]
        np.maximum.at(sharpness, cells[k], squares / (1 + depths / _RELAXATION))
        return np.sqrt(sharpness)

    @np.errstate(all="ignore")
    def compute_valley_sharpness(self, k: int) -> Floats:
        """Return the marginal's sharpness at each minimum between modes, which determines the gap."""
        log_marginal = logs.compute_logsumexp(self.log_masses, self.list_other_axes(k)).ravel() - np.log(
            self.widths[k]
        )
        slopes = np.diff(log_marginal) / np.diff(self.nodes[k])
        is_minimum = (slopes[:-1] < 0) & (slopes[1:] > 0) & (np.diff(log_marginal, 2) > 0.1)  # above rounding
        is_minimum &= log_marginal[1:-1] > log_marginal.max() - _MAX_VALLEY_DEPTH
        is_minimum &= ~(self._may_jump[k][:-1] | self._may_jump[k][1:])
        sharpness = np.zeros(len(log_marginal))
        sharpness[1:-1] = np.where(is_minimum, np.sqrt(np.diff(slopes) / self.widths[k][1:-1]), 0.0)
        return np.asarray(highest_nearby(sharpness))


def find_central_range(marginal: Floats, tail: float) -> tuple[int, int]:
    """Return the first and last index beyond which `marginal` has at most `tail` of mass."""
    low = int(np.searchsorted(marginal.cumsum(), tail))
    high = len(marginal) - 1 - int(np.searchsorted(marginal[::-1].cumsum(), tail))
    return low, high
