"""Special functions in forms that avoid cancellation, overflow and underflow."""

import math
from collections.abc import Callable

import numpy as np
lazy from scipy import special

from gridmix.arrays import Floats
from gridmix.formulas.graph import primitive


def from_scipy(name: str) -> Callable[..., Floats]:
    """Return `scipy.special.<name>` as a graph primitive. SciPy is imported on the first call."""

    def call(*arguments: Floats) -> Floats:
        return np.asarray(getattr(special, name)(*arguments))

    call.__name__ = name
    return primitive(call)


log_gamma, log_beta = from_scipy("gammaln"), from_scipy("betaln")
log_normal_cdf, scaled_bessel_i0, _erfcx = from_scipy("log_ndtr"), from_scipy("i0e"), from_scipy("erfcx")

LOG_2, LOG_ROOT_2PI = math.log(2), math.log(2 * math.pi) / 2
_LOG_EPSILON = math.log(2.0**-53)
# Below this argument, a difference of lgammas has an error under 4e-12. Above it, Stirling's series truncated
# after 1/(12x) has an error under 3e-12.
_STIRLING_THRESHOLD = 2000.0


def log_choose(n: Floats, k: Floats) -> Floats:
    """Return the log of the absolute binomial coefficient C(n, k)."""
    return -np.log(np.abs(n + 1)) - log_beta(n - k + 1, k + 1)


@primitive
def log1p_exp(x: Floats) -> Floats:
    """Return log(1 + exp(x)), using SIMD ufuncs, which `np.logaddexp` is not."""
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


@primitive
def log1m_exp(x: Floats) -> Floats:
    """Return log(1 − exp(x))."""
    return np.where(x > -LOG_2, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def log_mix(weight: Floats, first: Floats, second: Floats) -> Floats:
    """Return log(weight·exp(first) + (1 − weight)·exp(second))."""
    return np.logaddexp(np.log(weight) + first, np.log1p(-weight) + second)


@primitive
def times_log(a: Floats, x: Floats) -> Floats:
    """Return a·log(x), which is 0 where a and x both are."""
    return apply_weight(a, np.log(x))


@primitive
def times_log1m(a: Floats, x: Floats) -> Floats:
    """Return a·log(1 − x), which is 0 where a and 1 − x both are."""
    return apply_weight(a, np.log1p(-x))


@primitive
def apply_weight(a: Floats, logarithm: Floats) -> Floats:
    """Return a·logarithm, which is 0 where a is 0 and the logarithm is −inf."""
    is_log_zero = logarithm == -np.inf
    return np.where(is_log_zero & (a == 0), 0.0, a * logarithm) if is_log_zero.any() else a * logarithm


@primitive
def log_diff_exp(first: Floats, second: Floats) -> Floats:
    """Return log(exp(first) − exp(second)), which is −inf where both are."""
    return np.where(second == -np.inf, first, first + log1m_exp(second - first))


def log_inv_cloglog(x: Floats) -> Floats:
    """Return log(1 − exp(−exp(x))), which is x to rounding where exp(x) is below the machine epsilon."""
    return np.where(x < _LOG_EPSILON, x, log1m_exp(-np.exp(x)))


@primitive
def log_gamma_ratio(upper: Floats, lower: Floats, difference: Floats) -> Floats:
    """Return log|Γ(upper)/Γ(lower)|. `difference` is upper − lower, computed without cancellation."""
    direct = log_gamma(upper) - log_gamma(lower)
    if not np.any(lower > _STIRLING_THRESHOLD):
        return direct
    # Stirling's series for both, with the terms in lower·log(lower) cancelled analytically.
    leading = (lower - 0.5) * np.log1p(difference / lower) + difference * (np.log(upper) - 1)
    series = leading - difference / upper / lower / 12
    return np.where((lower > _STIRLING_THRESHOLD) & (np.abs(difference) < lower / 2), series, direct)


def log_rising_factorial(x: Floats, n: Floats) -> Floats:
    """Return log|Γ(x + n)/Γ(x)|."""
    return log_gamma_ratio(x + n, x, n)


def log_mills_ratio(x: Floats) -> Floats:
    """Return log(Φ(−x)/φ(x))."""
    upper = np.log(_erfcx(x / math.sqrt(2)) / 2)
    return np.where(x > 0, upper, log_normal_cdf(-x) + np.square(x) / 2) + LOG_ROOT_2PI


@primitive
def lambert_w(x: Floats, branch: int) -> Floats:
    """Return `branch` (0 or −1) of Lambert's W, or NaN where that branch is complex."""
    value = from_scipy("lambertw")(x, np.asarray(branch))
    return np.where(value.imag == 0, value.real, np.nan)
