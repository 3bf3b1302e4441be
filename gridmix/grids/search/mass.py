"""The search for a density's mass: a scan at every scale, mode finding, a pilot mesh, and its far tails."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.grids.cell_function import CellFunction
from gridmix.grids.grid import Integers, Interval
from gridmix.grids.search import tails
from gridmix.grids.search.domain import (
    MAX_COORDINATE,
    Domain,
    build_scan_around,
    find_trusted_domains,
    restrict_to_support,
    scan_all_scales,
)
from gridmix.grids.search.mesh import Mesh
from gridmix.grids.search.modes import DensityMode, ModeFinder, find_local_maxima, select_distinct_modes
from gridmix.grids.search.pilot_mesh import MAX_INITIAL_NODES, PILOT_SPACING, MeshRequirements, PilotMesh
from gridmix.grids.thresholds import MAX_FLOAT

# The maximum nodes on each side of a mode in the initial mesh, by the number of axes.
_MAX_SEEDS = {1: 20, 2: 60, 3: 15}
_SEED_OVERRUN = 5  # the factor by which the modes' seeds may exceed the node limit, since many of them merge


@np.errstate(all="ignore")
def find_mass(
    field: CellFunction, hints: Floats, requirements: MeshRequirements, starts: Sequence[Floats] = ()
) -> PilotMesh:
    """Return a pilot mesh around the modes reached from a scan and from `starts`.

    Raise InputError if the density is improper, or zero wherever it is evaluated.
    """
    domains = find_trusted_domains(field, [Domain.of(axis) for axis in field.grid.axes])
    nodes, values = scan_all_scales(field, domains, hints, starts)
    if values.max() == -math.inf:
        raise _build_empty_support_error(field, nodes)
    domains = restrict_to_support(field, domains, nodes, values)
    modes = _find_all_modes(
        ModeFinder(field, domains), np.vstack([find_local_maxima(nodes, values), *starts])
    )
    _require_mode(field, domains, modes[0])
    max_axis_nodes = (_SEED_OVERRUN * requirements.max_nodes) ** (1 / len(domains))
    max_modes = max_axis_nodes / (2 * _MAX_SEEDS[len(domains)])
    modes = modes[: max(1, int(min(max_modes, len(modes))))]
    for k, domain in enumerate(domains):
        box = np.empty(0) if field.grid.is_unbounded else np.linspace(domain.low, domain.high, 501)[1::31]
        seeds = domain.among(np.concatenate([box, *(_build_seed_nodes(mode, k) for mode in modes)]))
        min_gap = 0.0 if domain.step else min(mode.scales[k] for mode in modes) / 100
        nodes[k] = seeds[np.diff(seeds, prepend=-np.inf) > min_gap]
    _require_volume(field, domains, modes[0])
    initial_limit = MAX_INITIAL_NODES if len(domains) < 3 else math.inf
    initial = replace(requirements, max_nodes=min(requirements.max_nodes, initial_limit))
    pilot = PilotMesh(Mesh(field, domains, nodes, field.on_mesh(nodes)), modes[0], initial).refine(initial)
    for pole in (mode for mode in modes if mode.is_pole):
        tails.require_integrable(pilot.mesh, pole)
    tails.require_proper(pilot)
    if (mesh := tails.extend_to_far_mass(pilot)) is pilot.mesh and pilot.is_complete:
        return replace(pilot, requirements=requirements)
    pilot = replace(pilot, mesh=mesh).refine(requirements)
    tails.require_proper(pilot)
    return pilot


def _find_all_modes(finder: ModeFinder, starts: Floats) -> list[DensityMode]:
    """Return the modes reached from `starts`, from around the heaviest of those, and from far corners."""
    modes, domains = select_distinct_modes(finder.find_modes(starts)), finder.domains
    nodes = [
        domain.among(build_scan_around(len(domains), coordinate, scale))
        for domain, coordinate, scale in zip(domains, modes[0].location, modes[0].scales, strict=True)
    ]
    starts = find_local_maxima(nodes, finder.field.on_mesh(nodes))
    is_new = [not any(mode.is_near(start) for mode in modes) for start in starts]
    sides = (
        domain.among(x + 1e5 * scale * np.array([-1, 1]))
        for domain, x, scale in zip(domains, modes[0].location, modes[0].scales, strict=True)
    )
    corners = np.array(list(itertools.product(*sides))).reshape(-1, len(domains))
    corners = corners[finder.field.in_support(*corners.T) > -np.inf] if len(corners) else corners
    return select_distinct_modes(
        modes + finder.find_modes(starts[is_new]) + finder.find_modes(corners, max_iterations=8)
    )


def _require_mode(field: CellFunction, domains: Sequence[Domain], mode: DensityMode) -> None:
    """Raise InputError if mode finding diverged, or ended where the density overflows."""
    sides = [int(coordinate > 0) for coordinate in mode.location]
    if ends := [
        (k, side)
        for k, side in enumerate(sides)
        if abs(mode.location[k]) >= MAX_COORDINATE / 2 and math.isinf(domains[k].bounds[side])
    ]:
        raise tails.build_improper_error(field.grid, domains, ends)
    nearby = field.at_points(*(mode.location + 10 * np.outer([0, -1, 1], mode.scales)).T)
    if nearby[0] > math.log(MAX_FLOAT) and (nearby == np.inf).any():
        location = field.grid.describe_point(mode.location)
        raise InputError(f"{field.what} overflows near {location}; if it is proper, give its log instead")


def _require_volume(field: CellFunction, domains: Sequence[Domain], mode: DensityMode) -> None:
    """Raise InputError if the support is isolated points, as for a power of a negative base."""
    offsets = np.array([-2.371, -0.2371, -0.0113, 0.0113, 0.2371, 2.371])  # in units of the mode's scales
    nodes = [
        domain.among(x + scale * offsets * (not domain.step))
        for domain, x, scale in zip(domains, mode.location, mode.scales, strict=True)
    ]
    if not all(map(len, nodes)) or field.on_mesh(nodes).max() == -math.inf:
        location = field.grid.describe_point(mode.location)
        raise InputError(
            f"{field.unlogged} is positive at {location} but not around it; "
            "correct it, or give a variable that is an integer an axis such as 0..inf"
        )


def _build_seed_nodes(mode: DensityMode, k: int) -> Floats:
    """Return nodes on axis `k` that cover and resolve the Laplace approximation at `mode`."""
    spacing = 0.8 * PILOT_SPACING[len(mode.location)] * mode.scales[k]
    count = min(math.ceil(5 * mode.marginal_sds[k] / spacing), _MAX_SEEDS[len(mode.location)])
    return np.asarray(mode.location[k] + spacing * np.r_[-count : count + 1, -0.25, 0.25])


def _build_empty_support_error(field: CellFunction, nodes: Sequence[Floats]) -> InputError:
    """Return an error that says why the density fails at one typical point, or else that it is zero."""
    axes: list[Interval | Integers] = []
    for axis, axis_nodes in zip(field.grid.axes, nodes, strict=True):
        x = axis_nodes[np.abs(axis_nodes - 0.5).argmin()]
        axes.append(
            Integers(x, x) if isinstance(axis, Integers) else Interval(x - abs(x) - 1, x + abs(x) + 1, 1)
        )
    try:
        replace(field, grid=field.grid.with_axes(axes), is_partial=False).everywhere()
    except InputError as error:
        return InputError(
            f"{str(error).rpartition('; ')[0]}, and positive nowhere that was tried; correct it"
        )
    hint = "give its log if it may underflow, " * (field.what == field.unlogged)
    return InputError(
        f"{field.unlogged} is zero at every point that was tried; correct it, {hint}"
        "or give axes with bounds around its mass"
    )
