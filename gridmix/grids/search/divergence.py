"""Tests for the divergence of an integral along lines, at any distance beyond a grid."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gridmix.arrays import Floats, Mask
from gridmix.grids.density import Density
from gridmix.grids.search.domain import Domain
from gridmix.grids.search.mesh import TYPICAL_QUANTILES
from gridmix.grids.thresholds import MAX_MAGNITUDE, MAX_ZOOMS, MIN_EXPONENT, MIN_POLE_DISTANCE, ZOOM_PARTS

_DISTANCE_FACTORS = 2.0 ** np.arange(465)  # up to 1e140, whose square is still a float
_WINDOW_COUNT = 8  # the slope is that of the upper envelope, between the last two of this many windows
_FAR_RATIO = 100.0  # a function that is undefined beyond this many scales has overflowed, and not ended
_POLE_DISTANCES = np.array([1e-3, 1e-6])  # at which the integrand is compared, in units of two cells
_MIN_POLE_DECAY = 0.05  # of the log integral per doubling, between those distances; less is divergence


def select_typical_lines(density: Density) -> list[Floats]:
    """Return, for each axis, a column of typical quantiles of its marginal."""
    grid = density.grid
    return [
        grid.values(name)[
            np.searchsorted(density.compute_marginal(k).cumsum(), np.roll(TYPICAL_QUANTILES, k)), None
        ]
        for k, name in enumerate(grid.names)
    ]


@np.errstate(all="ignore")
def find_divergent_end(
    log_integrand: Callable[..., Floats],
    lines: Sequence[Floats],
    axis: int,
    domain: Domain,
    ends: Sequence[float],
    scale: float,
) -> float | None:
    """Return the first of `ends` towards which the integral along `axis` diverges on every line, or None.

    `lines` holds, for each axis, a column with one coordinate per line.
    """
    centre = float(np.median(lines[axis]))
    for bound in (end for end in ends if end != centre):
        origin, sign = bound if math.isfinite(bound) else centre, math.copysign(1, bound)
        unit = centre - bound if origin == bound else sign * scale
        values: Floats = origin + (unit / _DISTANCE_FACTORS if origin == bound else unit * _DISTANCE_FACTORS)
        is_trusted = (values > domain.trusted[0]) & (values < domain.trusted[1])
        is_resolved = np.abs(values - origin) > MIN_POLE_DISTANCE * abs(origin) + 1 / MAX_MAGNITUDE
        values = domain.project(values[is_trusted & is_resolved])
        distances = np.abs(values - origin)
        log_integrals = log_integrand(*lines[:axis], values[None], *lines[axis + 1 :]) + np.log(distances)
        is_far = np.abs(np.log(distances / abs(unit))) > math.log(_FAR_RATIO)
        if all(_is_nondecaying(line, is_far) for line in log_integrals):
            return bound
    return None


@np.errstate(all="ignore")
def find_divergent_pole(
    log_integrand: Callable[..., Floats],
    function: Callable[..., Floats],
    lines: Sequence[Floats],
    axis: int,
    nodes: Floats,
) -> float | None:
    """Return a pole of `function` between two `nodes` if the integral diverges at one on every line."""

    def evaluate(compute: Callable[..., Floats], values: Floats) -> Floats:
        return compute(*lines[:axis], values, *lines[axis + 1 :])

    rows, values = np.arange(len(lines[axis])), np.tile(nodes, (len(lines[axis]), 1))
    for zoom in range(MAX_ZOOMS):
        magnitudes = np.nan_to_num(np.abs(evaluate(function, values)), posinf=np.inf)
        is_peak = (magnitudes[:, 1:-1] >= magnitudes[:, :-2]) & (magnitudes[:, 1:-1] > magnitudes[:, 2:])
        if not zoom and not is_peak.any(axis=1).all():
            return None
        peaks = 1 + np.where(is_peak | bool(zoom), magnitudes[:, 1:-1], -1.0).argmax(axis=1)
        poles, width = values[rows, peaks], values[rows, peaks + 1] - values[rows, peaks - 1]
        values = poles[:, None] + width[:, None] * np.linspace(-0.6, 0.6, ZOOM_PARTS + 1)
        if not zoom:
            distances = width[:, None] * _POLE_DISTANCES
    # The mean of both sides has no term from the density's slope.
    sides = [evaluate(log_integrand, poles[:, None] + sign * distances) for sign in (-1, 1)]
    log_values = np.where(np.isfinite(sides).all(axis=0), np.mean(sides, axis=0), np.fmax(*sides))
    log_integrals = log_values + np.log(distances)
    magnitudes = np.fmax(*(np.abs(evaluate(function, poles[:, None] + sign * distances)) for sign in (-1, 1)))
    is_unbounded = magnitudes[:, 1] > 2 * magnitudes[:, 0]
    is_divergent = is_unbounded & (log_integrals[:, 0] - log_integrals[:, 1] < _MIN_POLE_DECAY)
    return float(poles[0]) if is_divergent.all() else None


def _is_nondecaying(log_integrals: Floats, is_far: Mask) -> bool:
    """Return True if `log_integrals`, one per doubling of the distance, do not decay. −inf ends them."""
    count = int(np.append(np.isfinite(log_integrals), False).argmin())
    if (
        count < _WINDOW_COUNT
        or not is_far[count - 1]
        or (count < len(log_integrals) and log_integrals[count] == -np.inf)
    ):
        return False
    length = count // _WINDOW_COUNT
    nearer, farther = log_integrals[count - 2 * length : count].reshape(2, length).max(axis=1)
    return bool(nearer - farther < MIN_EXPONENT * length * math.log(2))
