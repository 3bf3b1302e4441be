"""Verification of a pilot mesh or a uniform grid against the global search."""

import math
from dataclasses import replace

import numpy as np

from gridmix.arrays import Floats
from gridmix.errors import LimitError
from gridmix.grids.cell_function import CellFunction, FormulaFunction, coordinates
from gridmix.grids.density import Density, Ridge
from gridmix.grids.grid import Grid, Interval
from gridmix.grids.search.domain import Domain
from gridmix.grids.search.exploration import Exploration, Features, find_features
from gridmix.grids.search.mass import find_mass
from gridmix.grids.search.mesh import Mesh
from gridmix.grids.search.modes import MAX_STARTS
from gridmix.grids.search.pilot_mesh import PILOT_SPACING, MeshRequirements, PilotMesh
from gridmix.grids.thresholds import MAX_ITERATIONS
lazy from gridmix.grids.search.branch_and_bound import Samples

MAX_SEARCHED_AXES = 3
# A rugged density with no proof is searched for at least `_MIN_RUGGED_STAGES`. It is rejected if stage number
# `_MAX_STAGES` still finds new mass.
_MIN_RUGGED_STAGES, _MAX_STAGES = 3, 5
_MIN_LOG_Z_GAIN = 0.1  # a smaller change in a pilot mesh's log integral may be quadrature error


def search_globally(field: CellFunction, hints: Floats, requirements: MeshRequirements) -> PilotMesh:
    """Return a pilot mesh that covers every mode which branch and bound, or a dense scan, can find."""
    pilot, exploration = find_mass(field, hints, requirements), Exploration(field, requirements.tail)
    samples: list[Samples] = []
    starts: list[Floats] = []
    for stage in range(_MAX_STAGES):
        if exploration.is_proved:
            break
        log_z = pilot.mesh.log_z
        for batch in exploration.run_stage(stage, pilot.mesh):
            samples.append(batch[batch.log_masses > pilot.mesh.log_z + math.log(requirements.tail)])
            if new_starts := _select_starts(_find_missed(pilot, samples[-1])):
                starts = [*new_starts, pilot.mode.location, *starts[:MAX_STARTS]]
                pilot = find_mass(field, hints, requirements, starts)
            pilot = _insert_features(pilot, Samples.concatenate(samples))
        is_searched = stage + 1 >= (
            _MIN_RUGGED_STAGES if exploration.is_rugged else 1 + exploration.is_converging
        )
        if is_searched and pilot.mesh.log_z < log_z + _MIN_LOG_Z_GAIN:
            break
    else:
        if not exploration.is_proved:
            raise LimitError(
                "the density has too many modes, and the search keeps finding heavier ones, the last at "
                f"{field.grid.describe_point(pilot.mode.location)}; give the axes narrower bounds"
            )
    if samples and _find_missed(pilot, Samples.concatenate(samples)).is_new_mode.any():
        raise LimitError(
            "the density has more modes than the cell limit can resolve; give the axes narrower bounds"
        )
    return replace(pilot, is_proved=exploration.is_proved)


def verify_cells(field: CellFunction, density: Density, tail: float) -> bool | None:
    """Return whether the uniform grid of `density` provably shows all the mass; None if it needs others."""
    exploration, grid = Exploration(field, tail), density.grid
    if exploration.is_proved or len(grid.axes) > MAX_SEARCHED_AXES:
        return exploration.is_proved
    if isinstance(density, Ridge):
        mesh = _build_profile(field, density)
        exploration = Exploration(mesh.field, tail)
    else:
        nodes, values = list(map(grid.values, grid.names)), density.log_masses + density.log_scale
        mesh = Mesh(field, list(map(Domain.of, field.grid.axes)), nodes, values)
    for samples in exploration.run_stage(0, mesh):
        if len(find_features(mesh, samples, tail, PILOT_SPACING[1]).points):
            return None
    return None if exploration.is_rugged and not exploration.is_proved else exploration.is_proved


def _build_profile(field: CellFunction, ridge: Ridge) -> Mesh:
    """Return `ridge` as a density of the one variable u − v, with a node on each diagonal."""
    (u, v), function = ridge.grid.axes, field.function
    grid = Grid(d=Interval(u.low - v.high, u.high - v.low))
    if isinstance(function, FormulaFunction):
        profile = replace(field, grid=grid, function=replace(function, arguments=coordinates(grid)))
    else:
        profile = replace(
            field, grid=grid, function=lambda cells: field.at_points(cells.values(0), np.zeros(()))
        )
    nodes = u.values(np.array(0)) - v.values(np.array(v.size - 1)) + u.step * np.arange(len(ridge.levels))
    return Mesh(profile, [Domain.of(grid.axes[0])], [nodes], ridge.levels[::-1] + ridge.log_scale)


def _find_missed(pilot: PilotMesh, samples: Samples) -> Features:
    """Return the features that the mesh misses, at twice `PILOT_SPACING` since light regions are coarser."""
    for k, domain in enumerate(pilot.mesh.domains):  # nearer to a pole, the end cell's power law takes over
        values = samples.points[:, k]
        is_past = [
            sign * (values - pilot.compute_node_limit(k, side)) > 0 for side, sign in enumerate((-1, 1))
        ]
        samples = samples[~((is_past[0] | is_past[1]) & (values >= domain.low) & (values <= domain.high))]
    tail = max(pilot.requirements.tail, 0.0 if pilot.is_complete else pilot.unreached_mass)
    return find_features(pilot.mesh, samples, tail, 2 * PILOT_SPACING[len(pilot.mesh.nodes)])


def _select_starts(features: Features) -> list[Floats]:
    """Return the heaviest samples on new modes, omitting those that are near a heavier one."""
    points, scales = features.points[features.is_new_mode], features.scales[features.is_new_mode]
    starts: list[Floats] = []
    while len(points) and len(starts) < MAX_STARTS:
        starts.append(points[0])
        is_apart = (np.abs(points - points[0]) > 8 * np.maximum(scales, scales[0])).any(axis=1)
        points, scales = points[is_apart], scales[is_apart]
    return starts


def _insert_features(pilot: PilotMesh, samples: Samples) -> PilotMesh:
    """Return the pilot mesh, refined around each missed feature. An iteration resolves one per gap."""
    for _ in range(MAX_ITERATIONS):
        features, mesh = _find_missed(pilot, samples), pilot.mesh
        for k, nodes in enumerate(pilot.mesh.nodes):
            rows = np.flatnonzero(features.is_too_wide[:, k])
            rows = rows[np.unique(np.searchsorted(nodes, features.points[rows, k]), return_index=True)[1]]
            offsets = np.outer([-1, 0, 1], features.scales[rows, k])
            mesh = mesh.insert_nodes(k, (features.points[rows, k] + offsets).ravel())
        if mesh is pilot.mesh or not pilot.is_complete:
            break
        pilot = replace(pilot, mesh=mesh).refine(pilot.requirements)
    return pilot
