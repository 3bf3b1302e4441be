"""Arithmetic without underflow or overflow, on numbers represented as factor·exp(log_scale).

A number of moderate magnitude has log_scale 0 and is computed exactly as in float64. A pure log
representation would give 1 − 0.25 − 0.75 a tiny value of either sign, and so shift the boundary of a support.
The arithmetic functions are named after their NumPy counterparts. Callers silence NumPy's floating-point
warnings.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gridmix.arrays import Floats, Mask

# Factors are kept within this range, so that the product of two is still a normal float.
_MIN_FACTOR, _MAX_FACTOR = 1e-140, 1e140
_ZERO = np.zeros(())
MAX_DIRECT_EXPONENT = 1e4  # up to this, rounding the base gives a power a relative error of at most 1e-12

type SignedLog = tuple[Floats, Floats]  # (sign, log|value|)


class Scaled(NamedTuple):
    """The number factor·exp(log_scale). The two arrays broadcast together."""

    factor: Floats
    log_scale: Floats


def normalize_factor(factor: Floats, log_scale: Floats = _ZERO) -> Scaled:
    """Return factor·exp(log_scale), with the magnitude of an extreme `factor` moved into the scale."""
    magnitude = np.abs(factor)
    is_extreme = (magnitude > _MAX_FACTOR) | ((magnitude < _MIN_FACTOR) & (magnitude > 0))
    if not is_extreme.any():
        return Scaled(factor, log_scale)
    return select(
        is_extreme, Scaled(np.sign(factor), log_scale + np.log(magnitude)), Scaled(factor, log_scale)
    )


def replace_extremes(
    factor: Floats, compute_signed_log: Callable[[], SignedLog], log_scale: Floats = _ZERO
) -> Scaled:
    """Return factor·exp(log_scale), or `compute_signed_log()` where `factor` is outside the safe range."""
    magnitude = np.abs(factor)
    is_in_range = (magnitude >= _MIN_FACTOR) & (magnitude <= _MAX_FACTOR)
    if is_in_range.all():
        return Scaled(factor, log_scale)
    sign, logarithm = compute_signed_log()
    return select(
        is_in_range, Scaled(factor, log_scale), Scaled(np.where(logarithm == -np.inf, 0.0, sign), logarithm)
    )


def to_signed_log(x: Scaled) -> SignedLog:
    """Return (sign, log|x|). Zero is (0, −inf), and an undefined number is (NaN, NaN)."""
    logarithm = log(absolute(x))
    sign = np.where(logarithm == -np.inf, 0.0, np.sign(x.factor))
    return np.where(np.isnan(logarithm), np.nan, sign), np.asarray(logarithm)


def log(x: Scaled) -> Floats:
    return np.asarray(np.log(x.factor) + x.log_scale)


def to_floats(x: Scaled) -> Floats:
    """Return `x` in float64, where it may overflow or underflow."""
    if np.ndim(x.log_scale) == 0 and x.log_scale == 0:
        return x.factor
    return np.where(x.factor == 0, 0.0, x.factor * np.exp(x.log_scale))


def log1p(x: Scaled) -> Floats:
    value = to_floats(x)
    is_finite = np.isfinite(value)
    return np.log1p(value) if is_finite.all() else np.where(is_finite, np.log1p(value), log(x))


def expm1(x: Scaled) -> Scaled:
    value = to_floats(x)
    result = replace_extremes(
        np.expm1(value), lambda: (np.sign(value), value)
    )  # the log is used only for a large x
    is_tiny = np.abs(value) < _MIN_FACTOR
    return select(is_tiny, x, result) if is_tiny.any() else result


def power1p(x: Scaled, scaled_exponent: Scaled) -> Scaled:
    """Return (1 + x)^exponent, without rounding 1 + x where a large exponent would amplify that."""
    exponent = to_floats(scaled_exponent)
    result = power(add(Scaled(np.ones(()), _ZERO), x), exponent)
    if not np.any(np.abs(exponent) > MAX_DIRECT_EXPONENT):
        return result
    value = to_floats(x)
    return select(np.abs(value) < 0.5, exp(exponent * np.log1p(value)), result)


def exp(x: Floats) -> Scaled:
    return Scaled(np.ones(()), x)


def select(condition: Mask, x: Scaled, y: Scaled) -> Scaled:
    log_scale = x.log_scale if _has_same_scale(x, y) else np.where(condition, x.log_scale, y.log_scale)
    return Scaled(np.where(condition, x.factor, y.factor), log_scale)


def negative(x: Scaled) -> Scaled:
    return Scaled(-x.factor, x.log_scale)


def absolute(x: Scaled) -> Scaled:
    return Scaled(np.abs(x.factor), x.log_scale)


def sqrt(x: Scaled) -> Scaled:
    return Scaled(np.sqrt(x.factor), x.log_scale / 2)


def multiply(x: Scaled, y: Scaled) -> Scaled:
    return normalize_factor(x.factor * y.factor, x.log_scale + y.log_scale)


def divide(x: Scaled, y: Scaled) -> Scaled:
    return normalize_factor(np.divide(x.factor, y.factor), x.log_scale - y.log_scale)


def power(x: Scaled, exponent: Floats) -> Scaled:
    """Return x^exponent for an unscaled `exponent`; 0^0 is 1."""
    if np.ndim(exponent) == 0 and exponent == 2:
        return multiply(x, x)
    log_scale = np.where((exponent == 0) | (x.log_scale == 0), 0.0, x.log_scale * exponent)
    return replace_extremes(
        np.power(x.factor, exponent),
        lambda: (np.power(np.sign(x.factor), exponent), exponent * log(absolute(x))),
        log_scale,
    )


def add(x: Scaled, y: Scaled) -> Scaled:
    if _has_same_scale(x, y):
        return normalize_factor(x.factor + y.factor, x.log_scale)
    # A zero must not set the common scale, or the other term could underflow when rescaled.
    x_scale, y_scale = (np.where(z.factor == 0, z.log_scale - np.inf, z.log_scale) for z in (x, y))
    max_scale = np.maximum(x_scale, y_scale)
    x_weight, y_weight = (
        np.where(log_scale == max_scale, 1.0, np.exp(log_scale - max_scale))
        for log_scale in (x_scale, y_scale)
    )
    return normalize_factor(x.factor * x_weight + y.factor * y_weight, max_scale)


def sum_weighted(weights: Floats, x: Scaled) -> Scaled:
    """Return the sum of `x` over its first axis, weighted by `weights`."""
    factor, log_scale = np.broadcast_arrays(
        x.factor, np.where(x.factor == 0, x.log_scale - np.inf, x.log_scale)
    )
    max_scale = log_scale.max(axis=0)
    return normalize_factor(
        np.tensordot(
            weights, factor * np.where(log_scale == max_scale, 1.0, np.exp(log_scale - max_scale)), 1
        ),
        max_scale,
    )


def subtract(x: Scaled, y: Scaled) -> Scaled:
    return add(x, negative(y))


def maximum(x: Scaled, y: Scaled) -> Scaled:
    difference = subtract(x, y).factor
    larger = select(difference >= 0, x, y)
    return Scaled(np.where(np.isnan(difference), np.nan, larger.factor), larger.log_scale)


def minimum(x: Scaled, y: Scaled) -> Scaled:
    return negative(maximum(negative(x), negative(y)))


def ignore_nan(result: Scaled, x: Scaled, y: Scaled) -> Scaled:
    """Return `result`, except where one of `x` and `y` is NaN; there, return the other."""
    return select(np.isnan(log(absolute(x))), y, select(np.isnan(log(absolute(y))), x, result))


def _has_same_scale(x: Scaled, y: Scaled) -> bool:
    return np.ndim(x.log_scale) == np.ndim(y.log_scale) == 0 and bool(x.log_scale == y.log_scale)
