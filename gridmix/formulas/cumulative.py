"""Stan's `_lcdf` and `_lccdf`: log P(Y ≤ y) and log P(Y > y), each accurate in both tails.

One function defines both tails of a distribution, and its first argument, `is_upper`, selects the tail.
Callers silence NumPy's floating-point warnings.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gridmix.arrays import Floats, Mask
from gridmix.formulas.distributions import DensityTerms, is_count, log_tilted_normal_cdf, register_log_density
from gridmix.formulas.incomplete import (
    log_beta_binomial_cdf,
    log_gamma_p,
    log_gamma_q,
    log_inc_beta,
    log_skew_normal_cdf,
    log_von_mises_cdf,
)
from gridmix.formulas.special import (
    LOG_2,
    log1m_exp,
    log1p_exp,
    log_beta,
    log_inv_cloglog,
    log_mills_ratio,
    log_normal_cdf,
)

OPPOSITE_TAILS: dict[str, str] = {}  # each `_lcdf` maps to its `_lccdf`, and the reverse


def _register_tails(compute_tail: Callable[..., DensityTerms]) -> Callable[..., DensityTerms]:
    """Register a function named `_compute_<family>_tail` as `<family>_lcdf` and `<family>_lccdf`."""
    family = compute_tail.__name__.removeprefix("_compute_").removesuffix("_tail")
    lower, upper = f"{family}_lcdf", f"{family}_lccdf"
    register_log_density(partial(compute_tail, False), lower)
    register_log_density(partial(compute_tail, True), upper)
    OPPOSITE_TAILS.update({lower: upper, upper: lower})
    return compute_tail


def _reflect_argument(is_upper: bool, z: Floats) -> Floats:
    """Return the argument at which a symmetric distribution's lower tail equals the requested tail."""
    return -z if is_upper else z


def _select_tail(is_upper: bool, z: Floats, log_outer: Floats) -> Floats:
    """Return the requested log tail, given `log_outer`, the log mass on the side of `z` away from 0."""
    return np.where(z >= 0 if is_upper else z < 0, log_outer, log1m_exp(log_outer))


def _convert_log_survival(is_upper: bool, log_survival: Floats) -> Floats:
    """Return the requested log tail, given the log of the survival function."""
    return log_survival if is_upper else log1m_exp(log_survival)


def _convert_log_hazard(is_upper: bool, log_hazard: Floats) -> Floats:
    """Return the requested log tail, given the log of the cumulative hazard."""
    return -np.exp(log_hazard) if is_upper else log_inv_cloglog(log_hazard)


def _compute_incomplete_gamma(is_upper: bool, shape: Floats, x: Floats) -> Floats:
    """Return the log of the upper or lower regularized incomplete gamma function."""
    return log_gamma_q(shape, x) if is_upper else log_gamma_p(shape, x)


def _compute_incomplete_beta(is_upper: bool, a: Floats, b: Floats, x: Floats, complement: Floats) -> Floats:
    """Return the log of the upper or lower regularized incomplete beta function. `complement` is 1 − x."""
    return log_inc_beta(b, a, complement, x) if is_upper else log_inc_beta(a, b, x, complement)


def _restrict_range(is_upper: bool, value: Floats, is_below: Mask, is_above: Mask) -> Floats:
    """Return `value` inside the support, and the tail's limit (0 or −inf) where `is_below` or `is_above`."""
    below, above = (0.0, -np.inf) if is_upper else (-np.inf, 0.0)
    return np.where(is_below, below, np.where(is_above, above, value))


def _clip_negative(y: Floats) -> Floats:
    return np.maximum(y, 0.0)


def _add_conditions(terms: DensityTerms, *conditions: Mask) -> DensityTerms:
    """Return `terms` with additional `conditions` on the parameters."""
    return DensityTerms(terms.value, (*terms.parameter_conditions, *conditions))


@_register_tails
def _compute_normal_tail(is_upper: bool, y: Floats, mu: Floats, sigma: Floats) -> DensityTerms:
    return DensityTerms(log_normal_cdf(_reflect_argument(is_upper, (y - mu) / sigma)), (sigma > 0,))


@_register_tails
def _compute_std_normal_tail(is_upper: bool, y: Floats) -> DensityTerms:
    return DensityTerms(log_normal_cdf(_reflect_argument(is_upper, y)))


@_register_tails
def _compute_lognormal_tail(is_upper: bool, y: Floats, mu: Floats, sigma: Floats) -> DensityTerms:
    return _compute_normal_tail(is_upper, np.log(_clip_negative(y)), mu, sigma)


@_register_tails
def _compute_skew_normal_tail(
    is_upper: bool, y: Floats, xi: Floats, omega: Floats, alpha: Floats
) -> DensityTerms:
    value = log_skew_normal_cdf(
        _reflect_argument(is_upper, (y - xi) / omega), _reflect_argument(is_upper, alpha)
    )
    return DensityTerms(value, (omega > 0,))


@_register_tails
def _compute_exp_mod_normal_tail(
    is_upper: bool, y: Floats, mu: Floats, sigma: Floats, rate: Floats
) -> DensityTerms:
    z, tilt = (y - mu) / sigma, rate * sigma
    log_ratio = np.minimum(log_mills_ratio(tilt - z) - log_mills_ratio(-z), 0.0)
    lower = np.where(z == -np.inf, z, log_normal_cdf(z) + log1m_exp(log_ratio))
    upper = np.logaddexp(log_normal_cdf(-z), log_tilted_normal_cdf(z, tilt))
    return DensityTerms(_select_tail(is_upper, z, np.where(z < 0, lower, upper)), (sigma > 0, rate > 0))


@_register_tails
def _compute_student_t_tail(is_upper: bool, y: Floats, nu: Floats, mu: Floats, sigma: Floats) -> DensityTerms:
    z = (y - mu) / sigma
    ratio = np.square(z) / nu
    log_outer = log_inc_beta(nu / 2, np.asarray(0.5), 1 / (1 + ratio), 1 / (1 + 1 / ratio)) - LOG_2
    return DensityTerms(_select_tail(is_upper, z, log_outer), (nu > 0, sigma > 0))


@_register_tails
def _compute_cauchy_tail(is_upper: bool, y: Floats, mu: Floats, sigma: Floats) -> DensityTerms:
    z = (y - mu) / sigma
    return DensityTerms(_select_tail(is_upper, z, np.log(np.atan(1 / np.abs(z)) / math.pi)), (sigma > 0,))


@_register_tails
def _compute_double_exponential_tail(is_upper: bool, y: Floats, mu: Floats, sigma: Floats) -> DensityTerms:
    z = (y - mu) / sigma
    return DensityTerms(_select_tail(is_upper, z, -np.abs(z) - LOG_2), (sigma > 0,))


@_register_tails
def _compute_skew_double_exponential_tail(
    is_upper: bool, y: Floats, mu: Floats, sigma: Floats, tau: Floats
) -> DensityTerms:
    z = (y - mu) / sigma
    log_outer = np.where(z < 0, np.log(tau) + 2 * (1 - tau) * z, np.log1p(-tau) - 2 * tau * z)
    return DensityTerms(_select_tail(is_upper, z, log_outer), (sigma > 0, tau >= 0, tau <= 1))


@_register_tails
def _compute_logistic_tail(is_upper: bool, y: Floats, mu: Floats, sigma: Floats) -> DensityTerms:
    return DensityTerms(-log1p_exp(_reflect_argument(is_upper, (mu - y) / sigma)), (sigma > 0,))


@_register_tails
def _compute_loglogistic_tail(is_upper: bool, y: Floats, alpha: Floats, beta: Floats) -> DensityTerms:
    value = _compute_logistic_tail(is_upper, np.log(_clip_negative(y)), np.log(alpha), 1 / beta).value
    return DensityTerms(value, (alpha > 0, beta > 0))


@_register_tails
def _compute_gumbel_tail(is_upper: bool, y: Floats, mu: Floats, beta: Floats) -> DensityTerms:
    return DensityTerms(_convert_log_hazard(not is_upper, (mu - y) / beta), (beta > 0,))


@_register_tails
def _compute_von_mises_tail(is_upper: bool, y: Floats, mu: Floats, kappa: Floats) -> DensityTerms:
    return DensityTerms(log_von_mises_cdf(_reflect_argument(is_upper, y - mu), kappa), (kappa >= 0,))


@_register_tails
def _compute_exponential_tail(is_upper: bool, y: Floats, beta: Floats) -> DensityTerms:
    return DensityTerms(_convert_log_survival(is_upper, -beta * _clip_negative(y)), (beta > 0,))


@_register_tails
def _compute_weibull_tail(is_upper: bool, y: Floats, alpha: Floats, sigma: Floats) -> DensityTerms:
    value = _convert_log_hazard(is_upper, alpha * np.log(_clip_negative(y) / sigma))
    return DensityTerms(value, (alpha > 0, sigma > 0))


@_register_tails
def _compute_frechet_tail(is_upper: bool, y: Floats, alpha: Floats, sigma: Floats) -> DensityTerms:
    value = _convert_log_hazard(not is_upper, -alpha * np.log(_clip_negative(y) / sigma))
    return DensityTerms(value, (alpha > 0, sigma > 0))


@_register_tails
def _compute_rayleigh_tail(is_upper: bool, y: Floats, sigma: Floats) -> DensityTerms:
    return _compute_weibull_tail(is_upper, y, 2.0, math.sqrt(2) * sigma)


@_register_tails
def _compute_gamma_tail(is_upper: bool, y: Floats, alpha: Floats, beta: Floats) -> DensityTerms:
    return DensityTerms(
        _compute_incomplete_gamma(is_upper, alpha, beta * _clip_negative(y)), (alpha > 0, beta > 0)
    )


@_register_tails
def _compute_inv_gamma_tail(is_upper: bool, y: Floats, alpha: Floats, beta: Floats) -> DensityTerms:
    value = _compute_incomplete_gamma(not is_upper, alpha, beta / np.abs(_clip_negative(y)))
    return DensityTerms(value, (alpha > 0, beta > 0))


@_register_tails
def _compute_chi_square_tail(is_upper: bool, y: Floats, nu: Floats) -> DensityTerms:
    return _compute_gamma_tail(is_upper, y, nu / 2, 0.5)


@_register_tails
def _compute_inv_chi_square_tail(is_upper: bool, y: Floats, nu: Floats) -> DensityTerms:
    return _compute_inv_gamma_tail(is_upper, y, nu / 2, 0.5)


@_register_tails
def _compute_scaled_inv_chi_square_tail(is_upper: bool, y: Floats, nu: Floats, s: Floats) -> DensityTerms:
    return _add_conditions(_compute_inv_gamma_tail(is_upper, y, nu / 2, nu / 2 * np.square(s)), s > 0)


@_register_tails
def _compute_pareto_type_2_tail(
    is_upper: bool, y: Floats, mu: Floats, scale: Floats, alpha: Floats
) -> DensityTerms:
    log_survival = -alpha * np.log1p(_clip_negative(y - mu) / scale)
    return DensityTerms(_convert_log_survival(is_upper, log_survival), (scale > 0, alpha > 0))


@_register_tails
def _compute_pareto_tail(is_upper: bool, y: Floats, y_min: Floats, alpha: Floats) -> DensityTerms:
    return _compute_pareto_type_2_tail(is_upper, y, y_min, y_min, alpha)


@_register_tails
def _compute_beta_tail(is_upper: bool, theta: Floats, alpha: Floats, beta: Floats) -> DensityTerms:
    x = np.minimum(_clip_negative(theta), 1.0)
    return DensityTerms(_compute_incomplete_beta(is_upper, alpha, beta, x, 1 - x), (alpha > 0, beta > 0))


@_register_tails
def _compute_beta_proportion_tail(is_upper: bool, theta: Floats, mu: Floats, kappa: Floats) -> DensityTerms:
    return _add_conditions(_compute_beta_tail(is_upper, theta, mu * kappa, (1 - mu) * kappa), kappa > 0)


@_register_tails
def _compute_uniform_tail(is_upper: bool, y: Floats, alpha: Floats, beta: Floats) -> DensityTerms:
    length = beta - y if is_upper else y - alpha
    return DensityTerms(np.log(np.minimum(_clip_negative(length) / (beta - alpha), 1.0)), (alpha < beta,))


@_register_tails
def _compute_discrete_range_tail(is_upper: bool, y: Floats, lower: Floats, upper: Floats) -> DensityTerms:
    terms = _compute_uniform_tail(is_upper, np.floor(y), lower - 1, upper)
    return _add_conditions(terms, lower == np.floor(lower), is_count(upper - lower))


@_register_tails
def _compute_bernoulli_tail(is_upper: bool, y: Floats, theta: Floats) -> DensityTerms:
    value = np.log(theta) if is_upper else np.log1p(-theta)
    return DensityTerms(
        _restrict_range(is_upper, value, y < 0, y >= 1), (theta >= 0, theta <= 1, ~np.isnan(y))
    )


@_register_tails
def _compute_binomial_tail(is_upper: bool, n: Floats, N: Floats, theta: Floats) -> DensityTerms:
    value = _compute_incomplete_beta(not is_upper, np.floor(n) + 1, N - np.floor(n), theta, 1 - theta)
    return DensityTerms(
        _restrict_range(is_upper, value, n < 0, n >= N), (is_count(N), theta >= 0, theta <= 1)
    )


@_register_tails
def _compute_beta_binomial_tail(
    is_upper: bool, n: Floats, N: Floats, alpha: Floats, beta: Floats
) -> DensityTerms:
    arguments = (N - np.floor(n) - 1, N, beta, alpha) if is_upper else (np.floor(n), N, alpha, beta)
    value = log_beta_binomial_cdf(*arguments)
    return DensityTerms(_restrict_range(is_upper, value, n < 0, n >= N), (is_count(N), alpha > 0, beta > 0))


@_register_tails
def _compute_poisson_tail(is_upper: bool, n: Floats, rate: Floats) -> DensityTerms:
    value = _compute_incomplete_gamma(not is_upper, np.floor(n) + 1, rate)
    return DensityTerms(_restrict_range(is_upper, value, n < 0, n == np.inf), (rate >= 0,))


@_register_tails
def _compute_neg_binomial_2_tail(is_upper: bool, n: Floats, mu: Floats, phi: Floats) -> DensityTerms:
    value = _compute_incomplete_beta(is_upper, phi, np.floor(n) + 1, phi / (mu + phi), mu / (mu + phi))
    return DensityTerms(_restrict_range(is_upper, value, n < 0, n == np.inf), (mu >= 0, phi > 0))


@_register_tails
def _compute_neg_binomial_tail(is_upper: bool, n: Floats, alpha: Floats, beta: Floats) -> DensityTerms:
    return _add_conditions(_compute_neg_binomial_2_tail(is_upper, n, alpha / beta, alpha), beta > 0)


@_register_tails
def _compute_yule_simon_tail(is_upper: bool, n: Floats, alpha: Floats) -> DensityTerms:
    value = _convert_log_survival(is_upper, np.log(np.floor(n)) + log_beta(np.floor(n), alpha + 1))
    return DensityTerms(_restrict_range(is_upper, value, n < 1, n == np.inf), (alpha > 0,))
