"""A pilot mesh that grows until it covers a density's tails and resolves its conditionals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridmix.arrays import Floats, Mask
from gridmix.grids import logs
from gridmix.grids.cell_function import CellFunction
from gridmix.grids.jumps import locate_jumps
from gridmix.grids.search.mesh import Mesh, find_central_range
from gridmix.grids.search.modes import DensityMode
from gridmix.grids.thresholds import MAX_ITERATIONS, MIN_RELATIVE_GAP

# The spacing of nodes in conditional sds, by the number of axes. Quadrature is then accurate to 2% at a
# spacing of 2, and to 20% at 3.
PILOT_SPACING = {1: 2.0, 2: 2.0, 3: 3.0}
_MAX_NODES = {1: 80_000, 2: 4_000_000, 3: 3_000_000}
# Enough to recognise an improper ridge, before more are spent on resolving a long one.
MAX_INITIAL_NODES = 600_000
# A tail counts as a power law if its exponent and its mass are both below these limits.
_MAX_TAIL_EXPONENT, _MAX_TAIL_MASS = 8, 0.01
_HEAVY_LINE_MASS = 3e-3  # a line with at least this mass is fully resolved
# A variance seems infinite if nodes of negligible mass contribute this fraction of it.
_INFINITE_VARIANCE_FRACTION = 0.9
# Tails are followed to this multiple of the mode's scale, and bounds approached to its reciprocal.
MAX_SCALE_RATIO = 1e40


@dataclass(frozen=True)
class MeshRequirements:
    """What a pilot mesh must cover.

    It covers all but `tail` of the target's mass, of the first steps from each of `points`, and of the
    variance of each of `functions`. With `level_sets` it also covers the region that is denser than each
    point.
    """

    tail: float
    points: Sequence[Sequence[float]] = ()
    functions: Sequence[CellFunction] = ()
    level_sets: bool = False
    discount: float = 0.0  # allows coarser cells on light lines; see `Mesh.compute_sharpness`
    max_nodes: float = math.inf
    # Cover the variables' variances too, since the slowest eigenfunctions often resemble the variables.
    has_moments: bool = False


@dataclass(frozen=True)
class PilotMesh:
    """An adaptive `mesh` around the density's modes, and the `requirements` to which it was refined."""

    mesh: Mesh
    mode: DensityMode  # the heaviest
    requirements: MeshRequirements
    is_complete: bool = True  # False if the mesh reached its node limit before it met the requirements
    is_proved: bool = False  # True if the global search proved that no mass is missing

    @cached_property
    def early_masses(self) -> Floats:
        """Each node's maximum probability under the target and in the first steps from each start."""
        mesh, points = self.mesh, self.requirements.points
        level_sets = map(mesh.compute_level_set, points if self.requirements.level_sets else ())
        return np.asarray(
            np.maximum.reduce([mesh.masses, *map(mesh.compute_early_masses, points), *level_sets])
        )

    @cached_property
    def weights(self) -> Floats:
        """Each node's importance: the larger of its `early_masses` and its fraction of any variance.

        A variance may be infinite, so its tail is followed only while the mass beyond exceeds tail³ for an
        observed function, or tail² for a variable. A variance that seems infinite is left to the error check.
        """
        mesh, weights = self.mesh, self.early_masses
        tail, points = self.requirements.tail, np.ix_(*mesh.nodes)
        functions = [(function.at_points(*points), 3) for function in self.requirements.functions]
        if self.requirements.has_moments:
            functions += [(values, 2) for values in points]
        for values, power in functions:
            fractions = mesh.compute_variance_fractions(values)
            seems_infinite = fractions[mesh.masses < tail / 30].sum() > _INFINITE_VARIANCE_FRACTION
            if seems_infinite and (power == 2 or self._has_costly_power_tail):
                continue
            weights = np.maximum(weights, np.minimum(fractions, mesh.masses / tail ** (power - 1)))
        return weights

    @cached_property
    def _has_costly_power_tail(self) -> bool:
        """True for a power-law tail on several axes. On one axis even 40 decades take few cells."""
        return (
            len(self.mesh.nodes) > 1
            and PilotMesh(self.mesh, self.mode, MeshRequirements(self.requirements.tail)).unreached_mass > 0
        )

    @cached_property
    def ranges(self) -> list[tuple[int, int]]:
        """For each axis, the indices of the first and last node that the grid must cover."""
        ranges = []
        for k, nodes in enumerate(self.mesh.nodes):
            low, high = self._central_ranges[k]
            ranges.append(
                (0 if self.needs_bound(k, 0) else low, len(nodes) - 1 if self.needs_bound(k, 1) else high)
            )
        return ranges

    @cached_property
    def _central_ranges(self) -> list[tuple[int, int]]:
        return [
            find_central_range(self.mesh.compute_marginal(k, self.weights), self.requirements.tail)
            for k in range(len(self.mesh.nodes))
        ]

    @cached_property
    def unreached_mass(self) -> float:
        """An estimate of the largest mass that a power-law tail has beyond the range; 0 if there is none."""
        masses = [0.0]
        for k, nodes in enumerate(self.mesh.nodes):
            marginal, offsets = self.mesh.compute_marginal(k), nodes - self.mode.location[k]
            for side in (side for side in (0, 1) if math.isinf(self.mesh.domains[k].bounds[side])):
                distances = (2 * side - 1) * offsets
                outer, outer_half = (
                    marginal[distances > fraction * distances[self._central_ranges[k][side]]].sum()
                    for fraction in (0.8, 0.4)
                )
                if outer_half / 2**_MAX_TAIL_EXPONENT < outer < _MAX_TAIL_MASS:
                    masses.append(float(outer))
        return max(masses)

    def needs_bound(self, k: int, side: int) -> bool:
        """Return True if the grid must reach this bound of a box, which is a possible start near the mass."""
        ends = self.mesh.nodes[k][list(self._central_ranges[k])]
        is_near = abs(self.mesh.domains[k].bounds[side] - ends[side]) <= 2 * (ends[1] - ends[0])
        return bool(is_near) and not self.mesh.field.grid.is_unbounded

    @cached_property
    def sharpness(self) -> list[Floats]:
        return [self._compute_sharpness(k) for k in range(len(self.mesh.nodes))]

    def _compute_sharpness(self, k: int) -> Floats:
        """Return `Mesh.compute_sharpness` over the lines with weight, within `ranges` and one node beyond.

        The heaviest line through each value of another variable always counts. If it were unresolved the
        chain would stick there, which would be mistaken for a small gap.
        """
        mesh, in_range = self.mesh, []
        for nodes, (low, high) in zip(mesh.nodes, self.ranges, strict=True):
            in_range.append(np.abs(np.arange(len(nodes)) - (low + high) / 2) <= (high - low) / 2 + 1)
        log_lines = mesh.log_lines[k]
        line_weights = self.weights.sum(axis=k, keepdims=True)
        lines: Mask = line_weights > self.requirements.tail
        for j in mesh.list_other_axes(k):
            lines |= log_lines == log_lines.max(axis=mesh.list_other_axes(j), keepdims=True)
        for j in mesh.list_other_axes(k):
            lines &= mesh.broadcast_along(j, in_range[j]) > 0
        discounts = (-logs.log(line_weights / _HEAVY_LINE_MASS)).clip(0, self.requirements.discount)
        sharpness = mesh.compute_sharpness(
            k, lines & (log_lines > -np.inf), discounts, -math.log(self.requirements.tail)
        )
        return np.where(in_range[k], np.maximum(sharpness, mesh.compute_valley_sharpness(k)), 0.0)

    def compute_node_limit(self, k: int, side: int) -> float:
        """Return the farthest node that axis `k` may have on its lower (0) or upper (1) `side`."""
        domain, location = self.mesh.domains[k], self.mode.location[k]
        end, sign = domain.bounds[side], 2 * side - 1
        tail = self.requirements.tail
        max_ratio = max(MAX_SCALE_RATIO, tail**-4) if tail > 1e-35 else 1e140
        if math.isfinite(end):
            return float(domain.project(np.array(end - sign * abs(end - location) / max_ratio)))
        distance = 2.0**52 if domain.step else max_ratio * max(abs(location), self.mode.scales[k], 1.0)
        return float(domain.project(np.array(sign * distance)))

    def estimate_outer_weight(self, k: int, side: int) -> float:
        """Return the weight per unit log distance at the last node: a power tail's mass times exponent."""
        mesh, end = self.mesh, -side
        node, bound = mesh.nodes[k][end], mesh.domains[k].bounds[side]
        distance = min(abs(bound - node), abs(node - self.mode.location[k]) + self.mode.scales[k])
        return float(self.weights.take(end, axis=k).sum() * distance / mesh.widths[k][end])

    def is_open(self, k: int, side: int) -> bool:
        """Return True if the weight beyond the last node on `side` may be significant."""
        return self.estimate_outer_weight(k, side) > self.requirements.tail / 30

    def _propose_outer_nodes(self, k: int, side: int, count: int) -> Floats:
        """Return `count` new nodes on one side, in geometric steps outwards or towards the bound."""
        nodes, sign = self.mesh.nodes[k], 2 * side - 1
        node, bound, limit = nodes[-side], self.mesh.domains[k].bounds[side], self.compute_node_limit(k, side)
        if sign * (limit - node) <= 0 or not self.is_open(k, side):
            return np.empty(0)
        step, new_nodes = max(self.mesh.widths[k][-side], self.mesh.domains[k].step), []
        ratio = PILOT_SPACING[len(self.mesh.nodes)]
        for _ in range(count):
            bound_distance = abs(bound - node)
            mode_distance = abs(node - self.mode.location[k]) + self.mode.scales[k]
            step = min(ratio * step, bound_distance * (1 - 1 / ratio), mode_distance * (ratio - 1))
            node += sign * max(step, self.mesh.domains[k].step)
            new_nodes.append(node)
        return np.asarray(sign * np.minimum(sign * np.array(new_nodes), sign * limit))

    def is_indivisible(self, k: int) -> Mask:
        """Return, for each gap between nodes of axis `k`, whether it is too narrow to subdivide."""
        nodes = self.mesh.nodes[k]
        return np.asarray(
            np.diff(nodes) < MIN_RELATIVE_GAP * np.abs(nodes[1:]) + self.mode.scales[k] / MAX_SCALE_RATIO
        )

    def _propose_inner_nodes(self, k: int) -> Floats:
        """Return new nodes in each gap of axis `k` that is wider than `PILOT_SPACING`."""
        nodes, sharpness = self.mesh.nodes[k], self.sharpness[k]
        gaps = np.diff(nodes)
        excess = gaps * np.maximum(sharpness[1:], sharpness[:-1]) / PILOT_SPACING[len(self.mesh.nodes)]
        excess[self.is_indivisible(k)] = 0.0
        halved, quartered = excess > 1, excess > 3
        parts = ((halved, 0.5), (quartered, 0.25), (quartered, 0.75))
        return np.concatenate(
            [nodes[:-1][is_split] + fraction * gaps[is_split] for is_split, fraction in parts]
        )

    @np.errstate(all="ignore")
    def refine(self, requirements: MeshRequirements) -> PilotMesh:
        """Return this pilot mesh, extended and subdivided until it meets `requirements` or its node limit."""
        mesh, axes = self.mesh, range(len(self.mesh.nodes))
        for point in requirements.points:
            for k in axes:
                mesh = mesh.insert_nodes(k, build_nodes_towards(point[k], mesh.nodes[k]))
        for k in mesh.field.continuous_axes:
            for function in (mesh.field, *requirements.functions):
                mesh = mesh.insert_nodes(k, _propose_jump_nodes(function, k, mesh))
        pilot = replace(self, mesh=mesh, requirements=requirements, is_complete=True)
        for iteration in range(MAX_ITERATIONS):
            mesh, new_nodes = pilot.mesh, []
            for k in axes:
                outer_nodes = (pilot._propose_outer_nodes(k, side, 2 + iteration) for side in (0, 1))
                new_nodes.append(np.concatenate([pilot._propose_inner_nodes(k), *outer_nodes]))
            sizes = (len(np.union1d(mesh.nodes[k], mesh.domains[k].among(new_nodes[k]))) for k in axes)
            if (size := math.prod(sizes)) == mesh.values.size:
                return pilot
            if size > min(_MAX_NODES[len(axes)], requirements.max_nodes):
                break
            if len(axes) == 2 and size > MAX_INITIAL_NODES and pilot.unreached_mass:
                break  # along a ridge the nodes grow as the square of the range, and the tail hardly falls
            for k in axes:
                mesh = mesh.insert_nodes(k, new_nodes[k])
            pilot = replace(pilot, mesh=mesh)
        return replace(pilot, is_complete=False)


def _propose_jump_nodes(function: CellFunction, k: int, mesh: Mesh) -> Floats:
    """Return a node for each empty piece between jumps. An observed function may jump beyond the mesh."""
    nodes, distance = list(mesh.nodes), np.ptp(mesh.nodes[k])
    if function is not mesh.field:
        nodes[k] = mesh.domains[k].among(np.r_[nodes[k][0] - distance, nodes[k], nodes[k][-1] + distance])
    jumps = locate_jumps(function, k, nodes)
    ends = np.r_[jumps[:1] - distance / 100, jumps, jumps[-1:] + distance / 100]
    is_empty = np.diff(np.searchsorted(mesh.nodes[k], np.r_[-np.inf, jumps, np.inf])) == 0
    return np.asarray((ends[1:] + ends[:-1])[is_empty] / 2) if len(jumps) else jumps


def build_nodes_towards(value: float, nodes: Floats) -> Floats:
    """Return `value`, and nodes that lead out to it from `nodes` in doubling steps."""
    if nodes[0] <= value <= nodes[-1]:
        return np.array([value] if np.abs(nodes - value).min() > 1e-12 * abs(value) else [])
    end = nodes[0] if value < nodes[0] else nodes[-1]
    count = math.ceil(math.log2(2 + abs(value - end) / (nodes[-1] - nodes[0] or 1.0)))
    return np.append(end + (value - end) / 2.0 ** np.arange(1, count + 2), value)
