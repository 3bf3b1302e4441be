"""The behaviour of a density at its ends: whether its mass is finite, and whether a bound is a pole."""

import math
import re
from collections.abc import Sequence

import numpy as np

from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.grids.grid import Grid
from gridmix.grids.neighbours import highest_nearby
from gridmix.grids.search.domain import Domain
from gridmix.grids.search.mesh import TYPICAL_QUANTILES, Mesh
from gridmix.grids.search.modes import DensityMode, ModeFinder
from gridmix.grids.search.pilot_mesh import MAX_SCALE_RATIO, MeshRequirements, PilotMesh, build_nodes_towards
from gridmix.grids.thresholds import (
    MAX_FLOAT,
    MAX_POLE_EXPONENT,
    MIN_EXPONENT,
    MIN_POLE_DISTANCE,
    SIGNIFICANT_MASS,
)

_MAX_FLAT_CHANGE = 10.0  # a ridge is flat if its log-density changes by less than this, far out
_IMPROPER_HINT = "give it a proper prior, or give the axes bounds that exclude that region"

type End = tuple[int, int]  # an axis index, and 0 for its lower end or 1 for its upper


class ImproperError(InputError):
    """The mass diverges towards these `ends`."""

    ends: list[End]


def fit_exponent(pilot: PilotMesh, k: int, side: int) -> float:
    """Return the a for which the marginal's mass is d^a near a bound, or d^−a at a large distance d."""
    mesh, bound = pilot.mesh, pilot.mesh.domains[k].bounds[side]
    origin = bound if math.isfinite(bound) else pilot.mode.location[k]
    with np.errstate(divide="ignore", invalid="ignore"):
        log_distances = np.log(np.abs(mesh.nodes[k] - origin))[:: 1 - 2 * side]
        log_masses = np.log(mesh.compute_marginal(k) / mesh.widths[k])[:: 1 - 2 * side] + log_distances
        # The range of log distance over which the slope is taken, which stays clear of the mode.
        span = np.clip(abs(log_distances[0] - math.log(pilot.mode.scales[k])) / 4, 0.2, 5)
        inner = max(1, int((np.abs(log_distances - log_distances[0]) > span).argmax()))
        return float((log_masses[inner] - log_masses[0]) / abs(log_distances[inner] - log_distances[0]))


def find_pole_cutoff(pilot: PilotMesh, k: int, side: int) -> float | None:
    """Return the value beyond which a pole's end cell takes its mass from a power law; None if no pole."""
    mesh, bound = pilot.mesh, pilot.mesh.domains[k].bounds[side]
    if not math.isfinite(bound) or mesh.domains[k].step:
        return None
    distances = np.abs(mesh.nodes[k] - bound)
    min_distance = MIN_POLE_DISTANCE * abs(bound)
    cut_distance = max(pilot.requirements.tail * abs(bound - pilot.mode.location[k]), min_distance)
    if distances[-side] > cut_distance or not fit_exponent(pilot, k, side) < MAX_POLE_EXPONENT:
        return None
    if not _has_equal_conditionals(pilot, k, -side, int(np.abs(np.log(distances / cut_distance)).argmin())):
        cut_distance = max(distances[-side], min_distance)
    return float(bound + (1 - 2 * side) * cut_distance)


def _has_equal_conditionals(pilot: PilotMesh, k: int, *nodes: int) -> bool:
    """Return True if the conditionals and the observed functions agree at two `nodes` of axis `k`."""
    mesh = pilot.mesh
    masses = np.moveaxis(mesh.masses.take(nodes, axis=k), k, 0).reshape(2, -1)
    conditionals = masses / masses.sum(axis=1, keepdims=True).clip(min=1 / MAX_FLOAT)
    points = np.ix_(
        *(axis_nodes[list(nodes)] if j == k else axis_nodes for j, axis_nodes in enumerate(mesh.nodes))
    )
    pairs = (np.moveaxis(function.at_points(*points), k, 0) for function in pilot.requirements.functions)
    return bool(np.abs(conditionals[0] - conditionals[1]).sum() < 1e-3) and all(
        np.allclose(pair[0], pair[1], atol=1e-5) for pair in pairs
    )


def has_inner_edge(pilot: PilotMesh) -> bool:
    """Return True if the support ends beside significant mass, other than at a bound of an axis."""
    mesh = pilot.mesh
    axes = [k for k, domain in enumerate(mesh.domains) if not domain.step]
    return bool(mesh.masses[highest_nearby(mesh.values == -np.inf, axes)].sum() > 1e-5)


def _list_free_ends(mesh: Mesh) -> list[End]:
    """Return the ends towards which mass could diverge: all but the finite bounds of discrete domains."""
    return [
        (k, side)
        for k, domain in enumerate(mesh.domains)
        for side in (0, 1)
        if not domain.step or math.isinf(domain.bounds[side])
    ]


def _is_high_at_end(pilot: PilotMesh, k: int, side: int) -> bool:
    """Return True if a ridge that was too long to resolve is still high at the end of the mesh."""
    mesh = pilot.mesh
    if math.isfinite(mesh.domains[k].bounds[side]):
        return pilot.estimate_outer_weight(k, side) > 0.1
    distances = (2 * side - 1) * (mesh.nodes[k] - pilot.mode.location[k])
    crest = mesh.values.max(axis=mesh.list_other_axes(k))
    is_outer = distances >= 0.7 * distances[pilot.ranges[k][side]]  # a normal is down by e⁻⁹ there
    is_high = crest[is_outer].max() > crest.max() - 3 and mesh.compute_marginal(k)[is_outer].sum() > 0.01
    return bool(distances[is_outer].min() > 0 and is_high)


def _is_flat_far_out(mesh: Mesh, k: int, side: int) -> bool:
    """Return True if the density attains its maximum on the mesh again far out along axis `k`."""
    far = float(mesh.domains[k].project(np.array((20 * side - 10) * np.abs(mesh.nodes[k]).max())))
    lines = np.moveaxis(mesh.values, k, 0)
    best = lines.reshape(len(lines), -1).argmax(axis=1)
    cells = list(np.unravel_index(best, lines.shape[1:] or (1,)))[: lines.ndim - 1]
    cells.insert(k, np.arange(len(lines)))
    crest = np.column_stack([axis_nodes[index] for axis_nodes, index in zip(mesh.nodes, cells, strict=True)])
    # The crest's points are moved out along the axis, and along their rays from the origin.
    starts = np.concatenate([crest, crest * np.nan_to_num(far / crest[:, [k]], posinf=1.0, neginf=1.0)])
    starts[:, k] = far
    domains = [Domain(far, far, 1.0, far) if j == k else domain for j, domain in enumerate(mesh.domains)]
    log_densities = mesh.field.in_support(
        *(domain.project(x) for domain, x in zip(domains, starts.T, strict=True))
    )
    mode = ModeFinder(mesh.field, domains).find_modes(starts[[log_densities.argmax()]], max_iterations=10)[0]
    highest = max(float(log_densities.max()), float(mesh.field.in_support(*mode.location)))
    return bool(abs(highest - mesh.values.max()) < _MAX_FLAT_CHANGE)


def _find_ridge_ends(mesh: Mesh, high_ends: list[End]) -> list[End]:
    """Return the ends to which a ridge leads.

    `high_ends` are relative to the mode, whose position on a flat ridge is arbitrary.
    """
    infinite = [(k, side) for k, side in _list_free_ends(mesh) if math.isinf(mesh.domains[k].bounds[side])]
    flat_ends = [end for end in infinite if _is_flat_far_out(mesh, *end)]
    if not flat_ends:
        return high_ends
    return sorted([*flat_ends, *(end for end in high_ends if end not in infinite)])


def _require_no_inner_pole(pilot: PilotMesh) -> None:
    """Raise InputError if the narrowest cells cannot resolve some mass away from the bounds."""
    mesh, grid = pilot.mesh, pilot.mesh.field.grid
    if pilot.mode.is_pole and not pilot.is_complete:
        location = grid.describe_point(pilot.mode.location)
        raise InputError(
            f"the density has a pole that no grid resolves, as at {location}; "
            "change variables so that it lies at an end of an axis"
        )
    for k, (name, domain) in enumerate(zip(grid.names, mesh.domains, strict=True)):
        nodes, marginal = mesh.nodes[k], mesh.compute_marginal(k)
        is_inner = np.minimum(nodes - domain.low, domain.high - nodes)[1:] > 1e3 * np.diff(nodes)
        unresolved_masses = np.where(
            pilot.is_indivisible(k) & is_inner, np.maximum(marginal[1:], marginal[:-1]), 0.0
        )
        is_coincidence = mesh.widths[k][1:] > 100 * np.diff(nodes)  # a narrow gap between wide ones
        unresolved_masses[is_coincidence] = 0.0
        if not domain.step and unresolved_masses.max(initial=0.0) > SIGNIFICANT_MASS:
            coordinate = round(float(nodes[unresolved_masses.argmax()]), 10) + 0.0
            raise InputError(
                f"the density is improper, or too sharp for floats, at {name} = {coordinate:.8g}; "
                f"make that an end of the axis, or shift and rescale {name}"
            )


def require_integrable(mesh: Mesh, pole: DensityMode) -> None:
    """Raise InputError if the density grows as 1/d or faster at a distance d from `pole` along an axis."""
    for k, name in enumerate(mesh.field.grid.names):
        lines = _select_typical_lines(mesh)
        lines[k] = pole.location[k] + pole.scales[k] * np.array([[1e4, 1e5, 1e6]])
        exponents = 1 + np.diff(mesh.field.in_support(*lines)) / math.log(10)
        coordinate = round(pole.location[k], 10) + 0.0
        if (exponents < 10 * MIN_EXPONENT).all() and np.ptp(exponents) < 0.01 and not mesh.domains[k].step:
            raise InputError(
                f"the density is improper: its mass diverges as {name} → {coordinate:.8g}; {_IMPROPER_HINT}"
            )


def _select_typical_lines(mesh: Mesh) -> list[Floats]:
    """Return, for each axis, a column of typical quantiles of its marginal."""
    return [mesh.compute_quantiles(j, np.roll(TYPICAL_QUANTILES, j))[:, None] for j in range(len(mesh.nodes))]


def require_proper(pilot: PilotMesh) -> None:
    """Raise InputError if the mass diverges, or lies beyond the farthest possible node."""
    mesh, mass_only = pilot.mesh, PilotMesh(pilot.mesh, pilot.mode, MeshRequirements(pilot.requirements.tail))
    _require_no_inner_pole(pilot)
    if not pilot.is_complete:
        if ends := [end for end in _list_free_ends(mesh) if _is_high_at_end(mass_only, *end)]:
            cause = "improper, or too long a ridge to follow: its mass does not fall off"
            raise build_improper_error(mesh.field.grid, mesh.domains, _find_ridge_ends(mesh, ends), cause)
        return
    exponents = {
        end: fit_exponent(mass_only, *end) for end in _list_free_ends(mesh) if mass_only.is_open(*end)
    }
    if ends := [end for end, exponent in exponents.items() if not exponent > MIN_EXPONENT]:
        raise build_improper_error(mesh.field.grid, mesh.domains, ends)
    infinite_ends = [end for end in exponents if math.isinf(mesh.domains[end[0]].bounds[end[1]])]
    if ends := [
        end
        for end in infinite_ends
        if mass_only.estimate_outer_weight(*end) > SIGNIFICANT_MASS * exponents[end]
    ]:
        cause = f"improper, or has mass beyond {MAX_SCALE_RATIO:.0e} times its scale: it hardly falls off"
        raise build_improper_error(mesh.field.grid, mesh.domains, ends, cause)


def extend_to_far_mass(pilot: PilotMesh) -> Mesh:
    """Return the mesh, extended to any mass that a few typical lines show far beyond it.

    A low plateau may hold such mass. Raise ImproperError if it diverges.
    """
    mesh, diverging = pilot.mesh, []
    heaviest = np.unravel_index(mesh.masses.argmax(), mesh.masses.shape)
    max_log_density = mesh.values[heaviest]
    for k, side in _list_free_ends(mesh):
        domain, sign = mesh.domains[k], 2 * side - 1
        origin = domain.bounds[side] if math.isfinite(domain.bounds[side]) else pilot.mode.location[k]
        first, last = (abs(x - origin) for x in (mesh.nodes[k][-side], pilot.compute_node_limit(k, side)))
        if not first or sign * (pilot.compute_node_limit(k, side) - mesh.nodes[k][-side]) <= 0:
            continue
        distances = np.geomspace(first, last, 41)[1:]
        lines = _select_typical_lines(pilot.mesh)
        direction = sign if origin == pilot.mode.location[k] else -sign
        lines[k] = domain.project(origin + direction * distances)[None]
        log_masses = mesh.field.in_support(*lines) + np.log(np.abs(lines[k] - origin))  # mass per e-fold
        decay_rates = -np.diff(log_masses[:, 20:]) / abs(math.log(distances[1] / distances[0]))
        if (decay_rates < MIN_EXPONENT).all() and abs(math.log(last / first)) > 10:
            diverging.append((k, side))
        log_line_mass = max_log_density + math.log(pilot.mesh.widths[k][heaviest[k]])  # of the heaviest line
        if (is_heavy := log_masses.min(axis=0) - log_line_mass > math.log(pilot.requirements.tail)).any():
            mesh = mesh.insert_nodes(k, build_nodes_towards(lines[k][0, is_heavy][-1], mesh.nodes[k]))
    if diverging:
        raise build_improper_error(mesh.field.grid, mesh.domains, diverging)
    return mesh


def build_improper_error(
    grid: Grid, domains: Sequence[Domain], ends: list[End], cause: str = "improper: its mass diverges"
) -> ImproperError:
    """Return an error that names the `cause`, and the limit of each variable at the divergent `ends`."""
    directions = {}
    for k, _ in ends:
        bounds = " or ".join(f"{domains[k].bounds[side]:g}" for side in (0, 1) if (k, side) in ends)
        bounds = re.sub(r"(?<![-±])inf", "+inf", bounds.replace("-inf or inf", "±inf"))
        directions[k] = f"{grid.names[k]} → {bounds}"
    error = ImproperError(
        f"the density is {cause} as {' and as '.join(directions.values())}; {_IMPROPER_HINT}"
    )
    error.ends = ends
    return error
