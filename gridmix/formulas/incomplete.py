"""Logs of the distribution functions that have no closed form, accurate where the probability underflows.

Callers silence NumPy's floating-point warnings.
"""

import math
from collections.abc import Callable

import numpy as np

from gridmix.arrays import Floats, Mask
from gridmix.errors import LimitError
from gridmix.formulas.distributions import beta_binomial_lpmf, is_count, skew_normal_lpdf, von_mises_lpdf
from gridmix.formulas.special import (
    LOG_2,
    from_scipy,
    log1m_exp,
    log_beta,
    log_gamma,
    log_mills_ratio,
)

MAX_TRIAL_COUNT = 100_000  # of a beta-binomial distribution function, which is summed term by term

_MIN_PROBABILITY = 1e-250  # below this, SciPy's value may have underflowed, and a continued fraction is used
_CONTINUED_FRACTION_DEPTH = 40  # below _MIN_PROBABILITY, about 20 terms reach machine precision
_QUADRATURE_ORDER = 48  # Gauss-Legendre nodes; integrands are smooth and span at most e^_LOG_RANGE
_LOG_RANGE = 40.0  # a drop in log-density beyond which the remaining mass is below rounding error

_gamma_p, _gamma_q = from_scipy("gammainc"), from_scipy("gammaincc")
_beta_p, _beta_q = from_scipy("betainc"), from_scipy("betaincc")


def log_gamma_p(a: Floats, x: Floats) -> Floats:
    """Return the log of the regularized lower incomplete gamma function."""
    return _compute_log_probability(_gamma_p(a, x), _gamma_q(a, x), _expand_gamma_p, a, x)


def log_gamma_q(a: Floats, x: Floats) -> Floats:
    """Return the log of the regularized upper incomplete gamma function."""
    return _compute_log_probability(_gamma_q(a, x), _gamma_p(a, x), _expand_gamma_q, a, x)


def log_inc_beta(a: Floats, b: Floats, x: Floats, complement: Floats) -> Floats:
    """Return the log of the regularized incomplete beta function. `complement` is an accurate 1 − x."""
    is_small = x <= complement
    arguments = np.where(is_small, a, b), np.where(is_small, b, a), np.minimum(x, complement)
    lower, upper = _beta_p(*arguments), _beta_q(*arguments)
    return _compute_log_probability(
        np.where(is_small, lower, upper), np.where(is_small, upper, lower), _expand_beta, a, b, x, complement
    )


def log_skew_normal_cdf(z: Floats, alpha: Floats) -> Floats:
    """Return the log of the standard skew normal distribution function with shape `alpha`."""
    lower, upper = _compute_skew_normal_tail(z, alpha), _compute_skew_normal_tail(-z, -alpha)
    return np.where(upper < -LOG_2, log1m_exp(upper), lower)


def log_von_mises_cdf(angle: Floats, kappa: Floats) -> Floats:
    """Return the log of the mass between −π and `angle`, for a von Mises distribution with mean 0."""
    start = np.minimum(np.abs(angle), math.pi)
    end = 2 * np.asin(np.sqrt(np.minimum(np.square(np.sin(start / 2)) + _LOG_RANGE / 2 / kappa, 1.0)))
    half_width, log_outer = np.maximum(end - start, 0.0) / 2, np.asarray(-np.inf)
    for node, weight in zip(*np.polynomial.legendre.leggauss(_QUADRATURE_ORDER), strict=True):
        log_density = von_mises_lpdf(start + half_width * (1 + node), 0.0, kappa)
        log_outer = np.logaddexp(log_outer, np.log(weight * half_width) + log_density)
    return np.where(angle < 0, log_outer, log1m_exp(log_outer))


def log_beta_binomial_cdf(n: Floats, trials: Floats, alpha: Floats, beta: Floats) -> Floats:
    """Return log P(Y ≤ n) for a beta-binomial Y, by summing its mass function."""
    max_trials = np.max(np.where(is_count(trials), trials, 0.0), initial=0.0)
    if max_trials > MAX_TRIAL_COUNT:
        raise LimitError(
            f"the beta-binomial distribution function is given N={max_trials:g}; "
            f"the limit is {MAX_TRIAL_COUNT:,}"
        )
    lower = upper = np.asarray(-np.inf)
    for count in np.arange(max_trials + 1):
        log_mass = beta_binomial_lpmf(count, trials, alpha, beta)
        lower = np.logaddexp(lower, np.where(count <= n, log_mass, -np.inf))
        upper = np.logaddexp(upper, np.where(count <= n, -np.inf, log_mass))
    return np.where(np.isnan(n), np.nan, np.where(upper < -LOG_2, log1m_exp(upper), lower))


def _replace_where(values: Floats, mask: Mask, function: Callable[..., Floats], *arguments: Floats) -> Floats:
    """Return `values` with `function(*arguments)` where `mask` is true, evaluating it only there."""
    if not np.any(mask):
        return values
    values = np.array(values)
    values[mask] = function(*(np.broadcast_to(argument, values.shape)[mask] for argument in arguments))
    return values


def _compute_log_probability(
    probability: Floats, complement: Floats, expand: Callable[..., Floats], *arguments: Floats
) -> Floats:
    """Return log(probability), from `complement` near 1, and from `expand(*arguments)` on underflow."""

    def expand_tail(*selected: Floats) -> Floats:
        # At an infinite or enormous argument, the terms of the expansion cancel to NaN or to rounding error.
        logarithm = expand(*selected)
        return np.where(np.isnan(logarithm), -np.inf, np.minimum(logarithm, math.log(_MIN_PROBABILITY)))

    logarithm = np.where(complement < 0.5, np.log1p(-complement), np.log(probability))
    return _replace_where(logarithm, probability < _MIN_PROBABILITY, expand_tail, *arguments)


def _evaluate_log_fraction(
    numerator: Callable[[int], Floats], denominator: Callable[[int], Floats | float]
) -> Floats:
    """Return log(b₀ + a₁/(b₁ + a₂/(b₂ + …))), where aₖ is `numerator(k)` and bₖ is `denominator(k)`."""
    value = denominator(_CONTINUED_FRACTION_DEPTH)
    for k in range(_CONTINUED_FRACTION_DEPTH, 0, -1):
        value = denominator(k - 1) + numerator(k) / value
    return np.log(value)


def _expand_gamma_p(a: Floats, x: Floats) -> Floats:
    fraction = _evaluate_log_fraction(lambda k: x * (-(a + k // 2) if k % 2 else k // 2), lambda k: a + k)
    return a * np.log(x) - x - log_gamma(a) - fraction


def _expand_gamma_q(a: Floats, x: Floats) -> Floats:
    fraction = _evaluate_log_fraction(lambda k: k * (a - k), lambda k: x - a + 2 * k + 1)
    return a * np.log(x) - x - log_gamma(a) - fraction


def _expand_beta(a: Floats, b: Floats, x: Floats, complement: Floats) -> Floats:
    def compute_numerator(k: int) -> Floats:
        m = k // 2
        return x * (-(a + m) * (a + b + m) if k % 2 else m * (b - m)) / ((a + k - 1) * (a + k))

    log_x = np.where(x < 0.5, np.log(x), np.log1p(-complement))
    log_complement = np.where(x < 0.5, np.log1p(-x), np.log(complement))
    fraction = _evaluate_log_fraction(compute_numerator, lambda _: 1.0)
    return a * log_x + b * log_complement - np.log(a) - log_beta(a, b) - fraction


def _compute_skew_normal_tail(z: Floats, alpha: Floats) -> Floats:
    """Return log(Φ(z) − 2·T(z, alpha)), where T is Owen's function.

    The difference cancels by a factor Φ(alpha·z) and underflows below z = −37, so the far tail uses
    quadrature.
    """
    direct = np.log(np.maximum(from_scipy("ndtr")(z) - 2 * from_scipy("owens_t")(z, alpha), 0.0))
    is_far = np.isfinite(z) & (z < 0) & ((alpha * z < -3) | (z < -30))
    return _replace_where(np.asarray(direct), is_far, _integrate_skew_normal_tail, z, alpha)


def _integrate_skew_normal_tail(z: Floats, alpha: Floats) -> Floats:
    """Return the log mass below `z`, by Gauss-Legendre quadrature.

    The density is log-concave, so the range ends where its log's tangent at `z` has fallen by `_LOG_RANGE`.
    """
    slope = -z + alpha * np.exp(-log_mills_ratio(-alpha * z))
    half_width, total = _LOG_RANGE / slope / 2, np.asarray(-np.inf)
    for node, weight in zip(*np.polynomial.legendre.leggauss(_QUADRATURE_ORDER), strict=True):
        log_density = skew_normal_lpdf(z - half_width * (1 + node), 0.0, 1.0, alpha)
        total = np.logaddexp(total, np.log(weight * half_width) + log_density)
    return total
