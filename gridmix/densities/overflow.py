"""Detecting that a Python function's support seems to end only because a float overflows."""

import math

import numpy as np

from gridmix.arrays import Floats
from gridmix.densities.log_density import LogDensity
from gridmix.densities.overflow_events import count_overflows

_BISECTION_COUNT = 52  # the bits of a float64


def find_overflow_edge(
    density: LogDensity, inside: Floats, outside: Floats, min_log_density: float
) -> Floats | None:
    """Return the point between `inside` and `outside` at which an overflow ends the support, if one does.

    An edge at which the log-density has already fallen to `min_log_density` is ignored.
    """
    if math.isfinite(_evaluate_point(density, outside)) or not _count_overflows_at(density, outside):
        return None
    inside, outside = _bisect_edge(density, inside, outside)
    has_mass = _evaluate_point(density, inside) > min_log_density
    if has_mass and _count_overflows_at(density, outside) > _count_overflows_at(density, inside):
        return outside
    return None


def _bisect_edge(density: LogDensity, inside: Floats, outside: Floats) -> tuple[Floats, Floats]:
    """Return the closest points on either side of the support's edge. Integer coordinates stay integers."""
    is_integer = [bounds.is_integer for bounds in density.support]
    for _ in range(_BISECTION_COUNT):
        middle = np.where(is_integer, inside, (inside + outside) / 2)
        if math.isfinite(_evaluate_point(density, middle)):
            inside = middle
        else:
            outside = middle
    return inside, outside


@np.errstate(all="ignore")
def _evaluate_point(density: LogDensity, point: Floats) -> float:
    return float(density.evaluate_unmasked(list(point[:, None]))[0])


def _count_overflows_at(density: LogDensity, point: Floats) -> int:
    return count_overflows(lambda: density.evaluate_unmasked(list(point[:, None])))
