"""A proposal that the user gives as a density: parsing, validation, and its probabilities on the cells."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridmix import checks
from gridmix.arrays import Floats
from gridmix.discretization.cells import (
    build_halton_nodes,
    compute_log_sums,
    compute_log_volumes,
    compute_midpoints,
    compute_points,
    get_axis_midpoints,
)
from gridmix.errors import InputError
from gridmix.grids.cell_function import CellFunction, coordinates, function_of, is_array
from gridmix.grids.grid import Grid, Integers
from gridmix.grids.logs import log
from gridmix.sampler_properties import Expression
from gridmix.targets.target import Target

_INTEGRAL_NODE_COUNT = 2**16  # over all axes, for the proposal's integral
_LOG_RANGE_EXTENSION = 12.0  # the integral extends beyond an axis by about e¹² times its width
_EDGE_NODE_COUNT = 32  # in a cell that the edge of the proposal's support may cross
_INTEGRAL_TOLERANCE = 0.03  # a jump in the density can leave the integral about this uncertain


class _QuadratureRule(NamedTuple):
    """A midpoint rule along one axis and far beyond it.

    `spans` selects the axis's range, and then that range extended above, below, and on both sides.
    """

    nodes: Floats
    weights: Floats
    spans: list[slice]


def require_proposal(target: Target, proposal: Expression | None, *, is_conditional: bool) -> Expression:
    """Return `proposal` if it is a formula or function, and refuse anything else."""
    if proposal is None or is_array(proposal):
        names = _build_argument_grid(target, is_conditional=is_conditional).names
        raise InputError(
            f"proposal={checks.shown(proposal)} is not a formula or function; "
            f"give its density, in terms of {', '.join(names)}"
        )
    return proposal


def build_log_proposal(target: Target, proposal: Expression, *, is_conditional: bool) -> CellFunction:
    """Return the log density, a function of the current point if `is_conditional`, then the proposed one."""
    grid, label = _build_argument_grid(target, is_conditional=is_conditional), "the proposal"
    function = function_of(
        proposal, coordinates(grid), label, kind="density", parameters=target.parameters, data=target.data
    )
    return CellFunction(grid, function, label, is_log=True)


def _build_argument_grid(target: Target, *, is_conditional: bool) -> Grid:
    if not is_conditional:
        return target.grid
    names = target.grid.names
    new_names = [f"{name}_new" for name in names]
    if clashes := [name for name in new_names if name in names or name in target.parameters]:
        raise InputError(f"{clashes[0]} names both a proposed value and an axis or parameter; rename it")
    return Grid(dict(zip([*names, *new_names], target.grid.axes * 2, strict=True)))


def measure_proposal_sds(
    target: Target, log_proposal: CellFunction, point: Sequence[float] = ()
) -> list[float]:
    """Return the standard deviations within the grid of the proposal from `point`, if it is normalised.

    The density may be normalised on the axes' ranges, as exp(−x) on a half-line, or extend past either end.
    """
    grid = target.grid
    # Evaluation at the cells refuses a negative or undefined value, and names its coordinates.
    first_index = grid.cell(point) * grid.size if point else 0
    log_proposal.at(first_index + np.flatnonzero(target.density.log_masses > -math.inf))
    rules = [_build_rule(grid, axis) for axis in range(len(grid.axes))]
    log_densities = log_proposal.in_support(*map(np.array, point), *np.ix_(*(rule.nodes for rule in rules)))
    masses = np.exp(np.minimum(log_densities, 600))
    for weights in np.ix_(*(rule.weights for rule in rules)):
        masses = masses * weights
    integrals = [masses[spans].sum() for spans in itertools.product(*(rule.spans for rule in rules))]
    integral = min(integrals, key=lambda candidate: abs(candidate - 1))
    if not abs(integral - 1) < _INTEGRAL_TOLERANCE:
        origin = f" from {grid.describe_point(point)}" if point else ""
        hint = "include its normalising constant" if 1e-9 < integral < 1e9 else "give a density"
        raise InputError(f"the proposal{origin} integrates to {integral:.3g} and not to 1; {hint}")
    on_grid, sds = masses[tuple(rule.spans[0] for rule in rules)], []
    for axis, rule in enumerate(rules):
        nodes = rule.nodes[rule.spans[0]]
        marginal = np.moveaxis(on_grid, axis, 0).reshape(len(nodes), -1).sum(axis=1) / max(
            on_grid.sum(), 1e-300
        )
        sds.append(math.sqrt(marginal @ (nodes - marginal @ nodes) ** 2))
    return sds


def _build_rule(grid: Grid, axis_index: int) -> _QuadratureRule:
    axis, cell_edges = grid.axes[axis_index], grid.edges(grid.names[axis_index])
    count = round(_INTEGRAL_NODE_COUNT ** (1 / len(grid.axes)))
    if isinstance(axis, Integers):
        edges = cell_edges[0] + axis.step * np.arange(-count, axis.size + count + 1.0)
        weights = np.ones(len(edges) - 1)
    else:
        positions = np.linspace(0, axis.size, max(2 * count, axis.size) + 1)
        inner_edges = np.interp(positions, np.arange(axis.size + 1), cell_edges)
        offsets = np.ptp(cell_edges) / 20 * np.expm1(np.linspace(0, _LOG_RANGE_EXTENSION, count + 1)[1:])
        edges = np.concatenate([cell_edges[0] - offsets[::-1], inner_edges, cell_edges[-1] + offsets])
        weights = np.diff(edges)
    spans = [slice(low, high) for low in (count, None) for high in (-count, None)]
    return _QuadratureRule((edges[1:] + edges[:-1]) / 2, weights, spans)


def compute_log_probabilities(target: Target, log_proposal: CellFunction) -> Floats:
    """Return the log probability of proposing each cell, with a row per source cell or one row for all.

    A row whose sum by the midpoint rule exceeds 1 is normalised.
    """
    grid = target.grid
    log_densities = log_proposal.on_mesh(get_axis_midpoints(log_proposal.grid))
    if target.is_chosen:
        _average_edge_cells(log_densities, log_proposal, len(log_proposal.grid.axes) - len(grid.axes))
    log_probabilities = log_densities.reshape(-1, grid.size) + compute_log_volumes(grid)
    return np.asarray(log_probabilities - np.maximum(compute_log_sums(log_probabilities, axis=1), 0.0))


def _average_edge_cells(log_densities: Floats, log_proposal: CellFunction, source_axis_count: int) -> None:
    """Replace `log_densities` next to the edge of the proposal's support by the logs of the cells' means.

    At a jump, as of a uniform increment, the midpoint rule's error is of the order of the cell width.
    """
    grid, is_zero, axis_count = log_proposal.grid, log_densities == -np.inf, log_densities.ndim
    is_edge = np.zeros_like(is_zero)
    for axis in (axis for axis in grid.intervals if axis >= source_axis_count):
        is_jump, is_edge_view = np.diff(np.moveaxis(is_zero, axis, 0), axis=0), np.moveaxis(is_edge, axis, 0)
        is_edge_view[1:] |= is_jump
        is_edge_view[:-1] |= is_jump
    if not len(cells := np.flatnonzero(is_edge)):
        return
    low, high = (np.array(compute_points(grid, cells, np.full(axis_count, side))) for side in (0.0, 1.0))
    offsets = build_halton_nodes(_EDGE_NODE_COUNT // 2, axis_count - source_axis_count)[0].T - 0.5
    sums, midpoints = np.zeros(len(cells)), np.array(compute_midpoints(grid, cells))
    # Each node has its mirror image, so that a symmetric proposal stays symmetric.
    for offset in np.pad([*offsets, *-offsets], ((0, 0), (source_axis_count, 0))):
        sums += np.exp(log_proposal.in_support(*(midpoints + offset[:, None] * (high - low))))
    log_densities.flat[cells] = log(sums / _EDGE_NODE_COUNT)
