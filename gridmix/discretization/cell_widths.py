"""The cells that each form of transition needs on an adaptive grid."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gridmix.discretization.normal_step import require_resolved_step
from gridmix.samplers import transitions
from gridmix.samplers.specification import Sampler
from gridmix.targets.target import Target
lazy from gridmix.discretization.cells import select_stationary_points
lazy from gridmix.discretization.proposal_density import build_log_proposal, measure_proposal_sds
lazy from gridmix.discretization.unadjusted_paths import extend_grid

# An accept step puts a kink into the kernel, so errors fall only as the square of the cell width, and more
# digits than these are expensive.
GRID_TOLERANCE = 1e-3
# Cells per conditional standard deviation on one, two and three axes, which leave errors under about 0.5%:
_DEFAULT_CELLS_PER_SD = (16.0, 2.0, 1.5)
_UNADJUSTED_CELLS_PER_SD = (16.0, 1.5, 1.0)  # with no accept step, only TV has a kink
_ORDERED_CELLS_PER_SD = (32.0, 4.0, 2.5)  # a density-ordered step costs O(cells), and so can afford more
# Assigning a point to a cell adds width²/6 to a squared jump: under 0.5% with this many cells per jump.
_CELLS_PER_JUMP = 6.0
_NORMAL_QUARTILE_DENSITY = 0.206  # a quarter of a standard normal lies where its density is below this
_PROBE_COUNT = 5  # points, distributed as the target, from which a conditional proposal is checked


def select_grid(target: Target, sampler: Sampler) -> Target:
    """Return `target` on cells that resolve it and the steps of `sampler`.

    A fixed grid is kept, and a step that could not leave one of its cells is refused.
    """
    match transition := sampler.transition:
        case transitions.ConditionalDraw() | transitions.CoordinateProposal():
            return target  # these use the target's cells, or state their needs in `Kernel.request`
        case transitions.SliceDraw():
            return _refine_cells(target, [math.inf], cells_per_sd=_ORDERED_CELLS_PER_SD)
        case transitions.IndependentProposal():
            log_proposal = build_log_proposal(target, transition.density, is_conditional=False)
            sds = measure_proposal_sds(target, log_proposal)
            return _refine_cells(target, sds, cells_per_sd=_ORDERED_CELLS_PER_SD)
        case transitions.ConditionalProposal():
            log_proposal = build_log_proposal(target, transition.density, is_conditional=True)
            probes = np.transpose(select_stationary_points(target, _PROBE_COUNT)).tolist()
            sds = np.median([measure_proposal_sds(target, log_proposal, x) for x in probes], axis=0).tolist()
            target = _refine_cells(target, sds)
            for axis in () if target.is_chosen else target.grid.intervals:
                require_resolved_step(target.grid, axis, sds[axis])
            return target
        case transitions.NormalProposal():
            return _require_resolved_steps(
                _refine_cells(target, transition.step_sizes), transition.step_sizes
            )
        case transitions.MappedProposal():
            target = _refine_cells(target, transition.jump_lengths, cells_per_step=_CELLS_PER_JUMP)
            return _require_resolved_steps(target, transition.jump_lengths)
        case transitions.UnadjustedStep():
            target = _refine_cells(
                target, transition.step_sizes, cells_per_step=1.0, cells_per_sd=_UNADJUSTED_CELLS_PER_SD
            )
            return extend_grid(_require_resolved_steps(target, transition.step_sizes), sampler, transition)


def _require_resolved_steps(target: Target, step_sizes: Sequence[float]) -> Target:
    """Return `target`, after checking `step_sizes` on the axes whose cells cannot be refined."""
    for axis, step_size in enumerate(step_sizes):
        if not target.is_chosen or axis not in target.grid.intervals:
            require_resolved_step(target.grid, axis, step_size)
    return target


def _refine_cells(
    target: Target,
    step_sizes: Sequence[float],
    *,
    cells_per_step: float = 1.5,
    cells_per_sd: Sequence[float] = _DEFAULT_CELLS_PER_SD,
) -> Target:
    """Return `target` on cells that resolve both its conditionals and `step_sizes`, if it is adaptive."""
    if not (target := target.opened()).is_chosen:
        return target
    axis_count = len(target.grid.axes)
    scales = np.array([_estimate_conditional_scale(target, axis) for axis in range(axis_count)])
    max_widths = np.minimum(
        scales / cells_per_sd[min(axis_count, 3) - 1], np.array(step_sizes) / cells_per_step
    )
    # From far out, a long proposal can land on the other side of the target.
    has_long_steps = bool((scales < step_sizes).any())
    request = replace(
        target.request, tolerance=GRID_TOLERANCE, widest=tuple(max_widths.tolist()), level_sets=has_long_steps
    )
    return target.regridded(request)


def _estimate_conditional_scale(target: Target, axis: int) -> float:
    """Return the sd of a normal whose density has the same lower quartile as the conditionals along `axis`.

    Unlike a standard deviation, this is finite for heavy tails, and a pole hardly changes it.
    """
    grid = target.grid
    masses = target.law.reshape(-1, grid.shape[axis], grid.stride(axis))
    line_masses = np.maximum(masses.sum(axis=1, keepdims=True), 1e-300)
    densities = masses / line_masses / grid.widths(grid.names[axis])[:, None]
    quartile = np.quantile(densities.ravel(), 0.25, weights=masses.ravel(), method="inverted_cdf")
    return _NORMAL_QUARTILE_DENSITY / float(quartile)
