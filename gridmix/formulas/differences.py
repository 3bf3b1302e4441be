"""Differences of nearly equal values, computed without cancellation. Most return (sign, log|difference|).

Callers silence NumPy's floating-point warnings.
"""

import numpy as np

from gridmix.arrays import Floats, Mask
from gridmix.formulas.special import (
    LOG_2,
    LOG_ROOT_2PI,
    from_scipy,
    log1m_exp,
    log1p_exp,
    log_diff_exp,
    log_normal_cdf,
)

_normal_cdf = from_scipy("ndtr")
# Below this width·(1 + |midpoint|), the corrected midpoint rule has an error under 1e-14. Above it, a
# difference of two values of Φ has an error of about 1e-13.
_MAX_NARROW_WIDTH = 1e-3


def subtract_exps(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Return (sign, log) of exp(first) − exp(second)."""
    return _compute_difference_sign(first, second), log_diff_exp(
        np.maximum(first, second), np.minimum(first, second)
    )


def subtract_tails(
    first: Floats, second: Floats, first_opposite: Floats, second_opposite: Floats
) -> tuple[Floats, Floats]:
    """Return (sign, log) of p − q, from log p, log q, log(1 − p) and log(1 − q)."""
    is_small = first < -LOG_2
    return subtract_exps(
        np.where(is_small, first, second_opposite), np.where(is_small, second, first_opposite)
    )


def subtract_expits(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Return (sign, log) of expit(first) − expit(second)."""
    high, low = np.maximum(first, second), np.minimum(first, second)
    logarithm = log1m_exp(low - high) - log1p_exp(-high) - log1p_exp(low)
    return _compute_difference_sign(first, second), np.where(high == low, -np.inf, logarithm)


def subtract_normal_cdfs(first: Floats, second: Floats) -> Floats:
    """Return Φ(first) − Φ(second) as a float, which may underflow."""
    reflection = np.where(first + second > 0, -1.0, 1.0)
    difference = reflection * (_normal_cdf(reflection * first) - _normal_cdf(reflection * second))
    if not (is_narrow := _is_narrow(first, second)).any():
        return np.asarray(difference)
    return np.where(
        is_narrow,
        _compute_difference_sign(first, second) * np.exp(_compute_log_narrow_mass(first, second)),
        difference,
    )


def subtract_normal_cdfs_in_logs(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Return (sign, log) of Φ(first) − Φ(second)."""
    reflection = np.where(first + second > 0, -1.0, 1.0)
    _, logarithm = subtract_exps(log_normal_cdf(reflection * first), log_normal_cdf(reflection * second))
    logarithm = np.where(_is_narrow(first, second), _compute_log_narrow_mass(first, second), logarithm)
    return _compute_difference_sign(first, second), logarithm


def pow1p(x: Floats, exponent: Floats) -> Floats:
    """Return (1 + x)^exponent as a float."""
    return np.where(np.abs(x) < 0.5, np.exp(exponent * np.log1p(x)), np.power(1 + x, exponent))


def pow1pm1(x: Floats, exponent: Floats) -> Floats:
    """Return (1 + x)^exponent − 1 as a float."""
    return np.where(x > -1, np.expm1(exponent * np.log1p(x)), np.power(1 + x, exponent) - 1)


def _compute_difference_sign(first: Floats, second: Floats) -> Floats:
    """Return the sign of first − second, which is 0 for equal infinities."""
    return np.where(first == second, 0.0, np.sign(first - second))


def _is_narrow(first: Floats, second: Floats) -> Mask:
    """Return where the interval between `first` and `second` is narrow enough for the midpoint rule."""
    return np.asarray(np.abs(first - second) * (1 + np.abs(first)) < _MAX_NARROW_WIDTH)


def _compute_log_narrow_mass(first: Floats, second: Floats) -> Floats:
    """Return the log of the normal mass of a narrow interval, by the midpoint rule with one correction."""
    width, squared_midpoint = np.abs(first - second), np.square((first + second) / 2)
    correction = np.log1p((squared_midpoint - 1) * np.square(width) / 24)
    return np.asarray(np.log(width) - squared_midpoint / 2 - LOG_ROOT_2PI + correction)
