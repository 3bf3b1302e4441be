"""Seeded simulations of an `UnadjustedStep`, which show whether it diverges and how wide its grid must be."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from gridmix.arrays import Floats
from gridmix.discretization.cells import select_stationary_points
from gridmix.discretization.sampler_density import build_sampler_density
from gridmix.discretization.settings import build_settings
from gridmix.errors import InputError, LimitError
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import UnadjustedStep
from gridmix.targets.target import Target

_PATH_COUNT, _PATH_LENGTH = 512, 200  # the paths decide only the grid, the default step size and refusals
_START_PATH_LENGTH = 30  # from a start that is too far out, the chain diverges within a few steps
_DIVERGED_DISTANCE = 1e4  # in widths of the grid
_MAX_DEPTH = 13.0  # about the greatest `depth` of a grid; a normal's range is then 3.6 times as wide
_MAX_OFF_GRID_FRACTION = 1e-3  # of the paths' points, on the deepest grid
_HINT = "reduce step, or use mala"


def is_stable(target: Target, transition: UnadjustedStep) -> bool:
    """Return True if no path diverges, and almost none jumps far out, as from a pole of the gradient."""
    if (points := _simulate_paths(target, transition)) is None:
        return False
    centre = get_grid_ends(target).mean(axis=0)
    return _compute_off_grid_fraction(target, (points + centre) / 2) <= _MAX_OFF_GRID_FRACTION / 10


def extend_grid(target: Target, sampler: Sampler, transition: UnadjustedStep) -> Target:
    """Return `target` on a grid that covers the stationary distribution, which may be wider than it."""
    points = require_convergent_paths(target, sampler, transition)
    with suppress(LimitError):  # the tails cannot be followed any farther
        while _compute_off_grid_fraction(target, points) > 0 and target.request.depth < _MAX_DEPTH:
            target = target.regridded(replace(target.request, depth=1.2 * target.request.depth))
    if _compute_off_grid_fraction(target, points) > _MAX_OFF_GRID_FRACTION:
        raise InputError(
            f"{_format_call(sampler)} spreads far beyond the target, and may have no stationary law; {_HINT}"
        )
    return target


def require_convergent_paths(
    target: Target, sampler: Sampler, transition: UnadjustedStep, start: tuple[float, ...] | None = None
) -> Floats:
    """Return the points of paths from `start`, or from the target, and refuse `sampler` if one diverges."""
    if (points := _simulate_paths(target, transition, start)) is None:
        origin = "" if start is None else f" from {target.grid.describe_point(start)}"
        raise InputError(
            f"{_format_call(sampler)} diverges to infinity{origin}, so it has no stationary law; {_HINT}"
        )
    return points


def get_grid_ends(target: Target) -> Floats:
    """Return the grid's lower ends and its upper ends, as two rows."""
    return np.array([target.grid.edges(name)[[0, -1]] for name in target.grid.names]).T


def get_truncated_ends(target: Target) -> Floats:
    """Return the grid's ends where they truncate an unbounded axis, and ∓inf elsewhere."""
    is_unbounded = np.isinf([(axis.low, axis.high) for axis in target.given.axes]).T
    return np.where(is_unbounded, get_grid_ends(target), [[-np.inf], [np.inf]])


@np.errstate(all="ignore")
def _simulate_paths(
    target: Target, transition: UnadjustedStep, start: tuple[float, ...] | None = None
) -> Floats | None:
    """Return the points, one per row, of paths from `start` or from the target; None if one diverges."""
    if start is None:
        states, step_count = [np.transpose(select_stationary_points(target, _PATH_COUNT))], _PATH_LENGTH
    else:
        states, step_count = [np.tile(start, (_PATH_COUNT, 1))], _START_PATH_LENGTH
    density, rng = build_sampler_density(target, transition), np.random.default_rng(0)
    step_sizes, (low, high) = np.array(transition.step_sizes), get_grid_ends(target)
    for _ in range(step_count if target.is_unbounded else 0):
        means = np.transpose(transition.compute_means(density, list(states[-1].T)))
        draws = means + step_sizes * rng.standard_normal(means.shape)
        states.append(np.where(density.compute_values(*draws.T)[:, None] > -np.inf, draws, states[-1]))
        if (np.abs(states[-1] - states[0]) > _DIVERGED_DISTANCE * (high - low)).any():
            return None
    return np.concatenate(states)


def _compute_off_grid_fraction(target: Target, points: Floats) -> float:
    low, high = get_truncated_ends(target)
    return float(((points < low) | (points > high)).any(axis=1).mean())


def _format_call(sampler: Sampler) -> str:
    return f"{sampler.name} with step={build_settings(sampler).get('step')}"
