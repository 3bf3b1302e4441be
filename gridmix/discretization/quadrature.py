"""A `MappedProposal`, as of HMC, by quadrature over the position within a cell and over the noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array, diags_array

from gridmix import progress
from gridmix.arrays import Floats, Ints
from gridmix.costs import Work
from gridmix.discretization.cells import (
    build_adjacency,
    build_halton_nodes,
    compute_points,
    find_nearest_cells,
    get_log_masses,
    has_valley,
)
from gridmix.discretization.reversible import ReversibleKernel
from gridmix.discretization.sampler_density import build_sampler_density
from gridmix.limits import require_memory
from gridmix.samplers.transitions import MappedProposal

# Node counts at fineness 1, which leave errors of about 0.1%:
_SHARED_NODE_COUNTS = (2**15, 2**17)  # on one and two axes, divided in proportion to √(cell mass)
_MIN_CELL_NODE_COUNT = 48  # in addition, for every cell of the support
_START_NODE_COUNT = 2**14  # in addition, for the cell of a start
# Only rare, large noise crosses a valley. So a target with one gets this many times as many nodes, whose
# noise is this many times as wide, with importance weights.
_VALLEY_NODE_FACTOR, _VALLEY_NOISE_SCALE = 8, 1.6
_MAX_LOG_WEIGHT_RANGE = 6.0  # within a cell; with more, a single node would represent a cell far out
_BLOCK_NODE_COUNT = 2**14  # nodes that are mapped at a time, so that temporaries stay in the cache
_MAX_SINKHORN_ITERATIONS, _SINKHORN_TOLERANCE = 30, 1e-4  # the tolerance is for the acceptance rates
# A cell whose nodes are all rejected may still be left, rarely. So each neighbour gets this part of a node.
_ADJACENT_PSEUDOCOUNT = 1e-3


@dataclass(frozen=True, eq=False)
class _SparseTransitions:
    matrix: csr_array

    def push(self, law: Floats) -> Floats:
        return np.asarray(law @ self.matrix)

    def pull(self, values: Floats) -> Floats:
        return np.asarray(self.matrix @ values)


@dataclass(frozen=True, eq=False)
class QuadratureKernel(ReversibleKernel[MappedProposal]):
    """The quadrature is deterministic, and is refined with the grid.

    Its two estimates of each flow, one from either end, are merged, so the kernel is in exact detailed
    balance with the target on the grid.
    """

    @cached_property
    def accepted(self) -> _SparseTransitions:
        """The probability of each accepted transition, those within a cell included."""
        estimates, adjacency = self._integrate_transitions(), build_adjacency(self.target)
        return _SparseTransitions(
            _symmetrize(estimates, self._node_counts, get_log_masses(self.target), adjacency)
        )

    def compute_within_cell_acceptance(self) -> Floats:
        return np.zeros(self.target.grid.size)

    def matrix(self) -> csr_array:
        return csr_array(self.accepted.matrix + diags_array(self.holding_probabilities))

    @property
    def irreducible(self) -> bool:
        return not self.target.density.has_holes

    @property
    def entries(self) -> float:
        return min(float(self._node_counts.sum()), float(self.target.grid.size) ** 2)

    @property
    def work(self) -> Work:
        return Work(calls=30, scattered=self.entries)

    @cached_property
    def _has_valley(self) -> bool:
        return has_valley(self.target)

    @cached_property
    def _node_counts(self) -> Ints:
        """The number of nodes in each cell."""
        grid, request, log_masses = self.target.grid, self.target.request, get_log_masses(self.target)
        root_masses = np.exp(log_masses / 2)
        shared_count = _SHARED_NODE_COUNTS[len(grid.axes) - 1] * request.fineness ** (len(grid.axes) - 1)
        counts = _MIN_CELL_NODE_COUNT + shared_count * root_masses / root_masses.sum()
        for point in request.points:
            counts[find_nearest_cells(grid, list(np.array(point)[:, None]))] += _START_NODE_COUNT
        counts *= request.fineness * (_VALLEY_NODE_FACTOR if self._has_valley else 1)
        return np.where(log_masses > -np.inf, counts, 0).astype(int)

    def _integrate_transitions(self) -> csr_array:
        """Return the accepted transitions from each cell, as estimated from that cell's nodes alone.

        A point of the support beyond the grid counts for the nearest cell, so that the ends trap no mass.
        """
        grid, counts, name = self.target.grid, self._node_counts, self.sampler.name
        node_count, axis_count = int(counts.sum()), len(grid.axes)
        require_memory(120 * node_count, f"{name} on {grid} cells", "use fewer cells")

        period = _BLOCK_NODE_COUNT * -(-int(counts.max()) // _BLOCK_NODE_COUNT)  # no cell gets a node twice
        fractions, standard_noise = build_halton_nodes(period, axis_count)
        noise = standard_noise * (_VALLEY_NOISE_SCALE if self._has_valley else 1.0)
        importance = np.resize(np.exp((standard_noise**2 - noise**2).sum(axis=0) / 2), node_count)

        density = build_sampler_density(self.target, self.transition)
        sources, destinations = np.repeat(np.arange(grid.size), counts), np.empty(node_count, np.int32)
        probabilities, log_densities = np.empty((2, node_count))
        for start in range(0, node_count, _BLOCK_NODE_COUNT):
            progress.report(f"integrating {name}'s proposals: {start:,} of {node_count:,}")
            block = slice(start, start + _BLOCK_NODE_COUNT)
            nodes = slice(start % period, start % period + len(sources[block]))
            points = compute_points(grid, sources[block], fractions[:, nodes])
            outcomes = self.transition.compute_outcomes(density, points, list(noise[:, nodes]))
            proposals, probabilities[block], log_densities[block] = outcomes
            destinations[block] = find_nearest_cells(grid, proposals)

        probabilities *= (get_log_masses(self.target) > -np.inf)[destinations]
        entries = probabilities * _compute_node_weights(log_densities, importance, sources, grid.size)
        pointers = np.concatenate([[0], counts.cumsum()]).astype(np.int32)
        estimates = csr_array((entries, destinations, pointers), shape=(grid.size, grid.size))
        estimates.sum_duplicates()
        estimates.eliminate_zeros()
        return estimates


def _compute_node_weights(log_densities: Floats, importance: Floats, cells: Ints, cell_count: int) -> Floats:
    """Return each node's fraction of its cell, which follows the target unless that is too steep there.

    A chain that passes through a steep cell, far out in a tail, is spread evenly over it.
    """
    maxima, ranges = np.full(cell_count, -1e300), np.full(cell_count, _MAX_LOG_WEIGHT_RANGE)
    np.maximum.at(maxima, cells, log_densities)
    depths = maxima[cells] - log_densities
    np.maximum.at(ranges, cells, np.where(depths < np.inf, depths, 0.0))
    weights = importance * np.exp(-depths * ((_MAX_LOG_WEIGHT_RANGE / ranges) ** 3)[cells])
    return np.asarray(weights / np.maximum(np.bincount(cells, weights, cell_count), 1e-300)[cells])


def _symmetrize(
    estimates: csr_array, node_counts: Ints, log_masses: Floats, adjacency: csr_array
) -> csr_array:
    """Return transitions in detailed balance, from the `estimates` of both directions, which are overwritten.

    An estimate from n nodes in a cell of mass m has the weight n/m (Veach and Guibas's balance heuristic).
    Symmetric scaling (Sinkhorn's) then restores each cell's acceptance rate.
    """
    acceptance_rates = estimates.sum(axis=1)
    estimates.data *= np.repeat(node_counts, np.diff(estimates.indptr))
    matrix = estimates + estimates.T + _ADJACENT_PSEUDOCOUNT * adjacency
    rows, columns = np.repeat(np.arange(len(node_counts)), np.diff(matrix.indptr)), matrix.indices
    mass_ratios = np.exp(np.minimum(log_masses[rows] - log_masses[columns], 640))
    matrix.data /= node_counts[rows] + node_counts[columns] * mass_ratios
    scales, masses = np.ones(len(node_counts)), np.exp(log_masses)
    for _ in range(_MAX_SINKHORN_ITERATIONS):
        row_sums = scales * (matrix @ scales)
        if masses @ np.abs(row_sums - acceptance_rates) < _SINKHORN_TOLERANCE:
            break
        scales = (scales * np.sqrt((acceptance_rates + 1e-3) / (row_sums + 1e-3))).clip(0.5, 2)
    matrix.data *= scales[rows] * scales[columns]
    excess = np.maximum(matrix.sum(axis=1), 1.0)
    matrix.data /= np.maximum(excess[rows], excess[columns])
    return matrix
