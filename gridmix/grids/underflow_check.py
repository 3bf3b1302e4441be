"""Detecting that float64 rounds the tail of a Python function's density to zero on a grid."""

import math

import numpy as np

from gridmix.errors import InputError
from gridmix.grids.density import Density, Ridge
from gridmix.grids.neighbours import highest_nearby

_UNDERFLOW_LOG_DENSITY = math.log(1e-200)  # a zero next to a smaller value is underflow, not a support's edge
_SUBNORMAL_LOG_RANGE = (-746.0, -708.0)  # the logs of the floats that have lost digits
_LOG_ROUNDING_FRACTION = math.log(1e-15)  # a smaller fraction of a conditional is lost in a step's rounding
_HINT = "give its log, or a formula"


def check_underflow(density: Density) -> str | None:
    """Return a note if a tail of `density` underflows. Raise `InputError` if that changes a conditional."""
    log_densities = density.log_densities + density.log_scale
    if _SUBNORMAL_LOG_RANGE[0] < log_densities.max() < _SUBNORMAL_LOG_RANGE[1]:
        raise InputError(f"{density.field.what} underflows even at its mode; {_HINT}")
    if not density.has_holes:
        return None
    log_masses = density.levels if isinstance(density, Ridge) else density.log_masses
    is_tiny = (log_densities.reshape(log_masses.shape) < _UNDERFLOW_LOG_DENSITY) & (log_masses > -np.inf)
    if not (is_edge := is_tiny & highest_nearby(log_masses == -np.inf)).any():
        return None
    location = density.grid.describe(density.cell_of(int(is_edge.argmax())))
    cause = f"{density.field.what} underflows to zero beyond {location}"
    for axis in range(log_masses.ndim):
        if (log_masses > log_masses.max(axis=axis, keepdims=True) + _LOG_ROUNDING_FRACTION)[is_edge].any():
            raise InputError(f"{cause}; {_HINT}")
    return f"{cause}, so no start there is tried; {_HINT}"
