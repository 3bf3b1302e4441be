"""Log-densities with the names and parameters that Stan gives them, normalising constants included.

Each is −inf where the variable is outside its support, and NaN where a parameter is invalid.
Callers silence NumPy's floating-point warnings.
"""

import math
from collections.abc import Callable
from functools import reduce, wraps
from typing import NamedTuple

import numpy as np

from gridmix.arrays import Floats, Mask
from gridmix.formulas.graph import Node, Traced, primitive, select
from gridmix.formulas.special import (
    LOG_2,
    LOG_ROOT_2PI,
    apply_weight,
    log1p_exp,
    log_beta,
    log_choose,
    log_gamma,
    log_mills_ratio,
    log_normal_cdf,
    log_rising_factorial,
    scaled_bessel_i0,
    times_log,
    times_log1m,
)


class DensityTerms(NamedTuple):
    """A log-density's unrestricted `value`, with the conditions under which that value applies."""

    value: Floats
    parameter_conditions: tuple[Mask, ...] = ()
    support_conditions: tuple[Mask, ...] = ()


LOG_DENSITIES: dict[str, Callable[..., Floats]] = {}


def register_log_density(
    compute_terms: Callable[..., DensityTerms], name: str | None = None
) -> Callable[..., Floats]:
    """Wrap `compute_terms` in a function that applies its conditions, and add that to `LOG_DENSITIES`."""

    @wraps(compute_terms)
    def log_density(y: Floats, *parameters: Floats) -> Floats:
        value, parameter_conditions, support_conditions = compute_terms(y, *parameters)
        if any(isinstance(argument, Node) for argument in (y, *parameters)):
            conditions: tuple[Traced, ...] = (np.True_, *parameter_conditions, *support_conditions)
            return select(reduce(np.logical_and, conditions), value, -np.inf)  # type: ignore[no-any-return]
        if not all(map(np.all, support_conditions)):
            has_nan = reduce(np.logical_or, map(np.isnan, (y, *parameters)))
            outside_value = np.where(has_nan, np.nan, -np.inf)
            value = np.where(reduce(np.logical_and, support_conditions), value, outside_value)
        if not all(map(np.all, parameter_conditions)):
            value = np.where(reduce(np.logical_and, parameter_conditions), value, np.nan)
        return value

    LOG_DENSITIES[name or compute_terms.__name__] = log_density
    return log_density


@primitive
def is_count(n: Floats) -> Mask:
    """Return where `n` is a non-negative integer."""
    return np.asarray((n >= 0) & (n == np.floor(n)))


@register_log_density
def normal_lpdf(y: Floats, mu: Floats, sigma: Floats) -> DensityTerms:
    return DensityTerms(np.square((y - mu) / sigma) / -2 - (np.log(sigma) + LOG_ROOT_2PI), (sigma > 0,))


@register_log_density
def student_t_lpdf(y: Floats, nu: Floats, mu: Floats, sigma: Floats) -> DensityTerms:
    constant = log_beta(nu / 2, 0.5) + np.log(nu) / 2 + np.log(sigma)
    return DensityTerms(
        -(nu + 1) / 2 * np.log1p(np.square((y - mu) / sigma) / nu) - constant, (nu > 0, sigma > 0)
    )


@register_log_density
def cauchy_lpdf(y: Floats, mu: Floats, sigma: Floats) -> DensityTerms:
    return DensityTerms(-np.log(math.pi * sigma) - np.log1p(np.square((y - mu) / sigma)), (sigma > 0,))


@register_log_density
def double_exponential_lpdf(y: Floats, mu: Floats, sigma: Floats) -> DensityTerms:
    return DensityTerms(-np.log(2 * sigma) - np.abs(y - mu) / sigma, (sigma > 0,))


@register_log_density
def logistic_lpdf(y: Floats, mu: Floats, sigma: Floats) -> DensityTerms:
    z = np.abs(y - mu) / sigma
    return DensityTerms(-np.log(sigma) - z - 2 * np.log1p(np.exp(-z)), (sigma > 0,))


@register_log_density
def lognormal_lpdf(y: Floats, mu: Floats, sigma: Floats) -> DensityTerms:
    return DensityTerms(normal_lpdf(np.log(y), mu, sigma) - np.log(y), (sigma > 0,), (y > 0,))


@register_log_density
def exponential_lpdf(y: Floats, beta: Floats) -> DensityTerms:
    return DensityTerms(np.log(beta) - beta * y, (beta > 0,), (y >= 0,))


@register_log_density
def gamma_lpdf(y: Floats, alpha: Floats, beta: Floats) -> DensityTerms:
    value = alpha * np.log(beta) - log_gamma(alpha) + times_log(alpha - 1, y) - beta * y
    return DensityTerms(value, (alpha > 0, beta > 0), (y >= 0,))


@register_log_density
def inv_gamma_lpdf(y: Floats, alpha: Floats, beta: Floats) -> DensityTerms:
    value = alpha * np.log(beta) - log_gamma(alpha) - (alpha + 1) * np.log(y) - beta / y
    return DensityTerms(value, (alpha > 0, beta > 0), (y > 0,))


@register_log_density
def chi_square_lpdf(y: Floats, nu: Floats) -> DensityTerms:
    return DensityTerms(gamma_lpdf(y, nu / 2, 0.5))


@register_log_density
def weibull_lpdf(y: Floats, alpha: Floats, sigma: Floats) -> DensityTerms:
    value = np.log(alpha / sigma) + times_log(alpha - 1, y / sigma) - np.power(y / sigma, alpha)
    return DensityTerms(value, (alpha > 0, sigma > 0), (y >= 0,))


@register_log_density
def beta_lpdf(theta: Floats, alpha: Floats, beta: Floats) -> DensityTerms:
    value = times_log(alpha - 1, theta) + times_log1m(beta - 1, theta) - log_beta(alpha, beta)
    return DensityTerms(value, (alpha > 0, beta > 0), (theta >= 0, theta <= 1))


@register_log_density
def uniform_lpdf(y: Floats, alpha: Floats, beta: Floats) -> DensityTerms:
    return DensityTerms(np.zeros_like(y) - np.log(beta - alpha), (alpha < beta,), (y >= alpha, y <= beta))


@register_log_density
def pareto_lpdf(y: Floats, y_min: Floats, alpha: Floats) -> DensityTerms:
    return DensityTerms(np.log(alpha / y) - alpha * np.log(y / y_min), (y_min > 0, alpha > 0), (y >= y_min,))


@register_log_density
def std_normal_lpdf(y: Floats) -> DensityTerms:
    return DensityTerms(np.square(y) / -2 - LOG_ROOT_2PI)


@register_log_density
def skew_normal_lpdf(y: Floats, xi: Floats, omega: Floats, alpha: Floats) -> DensityTerms:
    return DensityTerms(
        LOG_2 + normal_lpdf(y, xi, omega) + log_normal_cdf(alpha * (y - xi) / omega), (omega > 0,)
    )


def log_tilted_normal_cdf(z: Floats, rate: Floats) -> Floats:
    """Return log(exp(rate²/2 − rate·z)·Φ(z − rate)), whose two factors cancel where z < rate."""
    lower = log_mills_ratio(rate - z) - np.square(z) / 2 - LOG_ROOT_2PI
    return np.where(z < rate, lower, rate * (rate / 2 - z) + log_normal_cdf(z - rate))


@register_log_density
def exp_mod_normal_lpdf(y: Floats, mu: Floats, sigma: Floats, rate: Floats) -> DensityTerms:
    return DensityTerms(
        np.log(rate) + log_tilted_normal_cdf((y - mu) / sigma, rate * sigma), (sigma > 0, rate > 0)
    )


@register_log_density
def gumbel_lpdf(y: Floats, mu: Floats, beta: Floats) -> DensityTerms:
    z = (y - mu) / beta
    return DensityTerms(-np.log(beta) - z - np.exp(-z), (beta > 0,))


@register_log_density
def skew_double_exponential_lpdf(y: Floats, mu: Floats, sigma: Floats, tau: Floats) -> DensityTerms:
    z = (y - mu) / sigma
    value = np.log(2 * tau * (1 - tau) / sigma) - 2 * np.maximum(tau * z, (tau - 1) * z)
    return DensityTerms(value, (sigma > 0, tau >= 0, tau <= 1))


@register_log_density
def inv_chi_square_lpdf(y: Floats, nu: Floats) -> DensityTerms:
    return DensityTerms(inv_gamma_lpdf(y, nu / 2, 0.5))


@register_log_density
def scaled_inv_chi_square_lpdf(y: Floats, nu: Floats, s: Floats) -> DensityTerms:
    return DensityTerms(inv_gamma_lpdf(y, nu / 2, nu / 2 * np.square(s)), (s > 0,))


@register_log_density
def frechet_lpdf(y: Floats, alpha: Floats, sigma: Floats) -> DensityTerms:
    value = np.log(alpha / sigma) - (alpha + 1) * np.log(y / sigma) - np.power(y / sigma, -alpha)
    return DensityTerms(value, (alpha > 0, sigma > 0), (y > 0,))


@register_log_density
def rayleigh_lpdf(y: Floats, sigma: Floats) -> DensityTerms:
    return DensityTerms(np.log(y) - 2 * np.log(sigma) - np.square(y / sigma) / 2, (sigma > 0,), (y >= 0,))


@register_log_density
def loglogistic_lpdf(y: Floats, alpha: Floats, beta: Floats) -> DensityTerms:
    value = np.log(beta / alpha) + times_log(beta - 1, y / alpha) - 2 * log1p_exp(beta * np.log(y / alpha))
    return DensityTerms(value, (alpha > 0, beta > 0), (y >= 0,))


@register_log_density
def pareto_type_2_lpdf(y: Floats, mu: Floats, scale: Floats, alpha: Floats) -> DensityTerms:
    value = np.log(alpha / scale) - (alpha + 1) * np.log1p((y - mu) / scale)
    return DensityTerms(value, (scale > 0, alpha > 0), (y >= mu,))


@register_log_density
def beta_proportion_lpdf(theta: Floats, mu: Floats, kappa: Floats) -> DensityTerms:
    return DensityTerms(beta_lpdf(theta, mu * kappa, (1 - mu) * kappa), (kappa > 0,))


@register_log_density
def von_mises_lpdf(y: Floats, mu: Floats, kappa: Floats) -> DensityTerms:
    value = -2 * kappa * np.square(np.sin((y - mu) / 2)) - np.log(2 * math.pi * scaled_bessel_i0(kappa))
    return DensityTerms(value, (kappa >= 0,))


@register_log_density
def bernoulli_lpmf(y: Floats, theta: Floats) -> DensityTerms:
    value = times_log(y, theta) + times_log1m(1 - y, theta)
    return DensityTerms(value, (theta >= 0, theta <= 1), (is_count(y), y <= 1))


@register_log_density
def bernoulli_logit_lpmf(y: Floats, alpha: Floats) -> DensityTerms:
    return DensityTerms(-log1p_exp((1 - 2 * y) * alpha), (), (is_count(y), y <= 1))


@register_log_density
def bernoulli_probit_lpmf(y: Floats, alpha: Floats) -> DensityTerms:
    return DensityTerms(log_normal_cdf((2 * y - 1) * alpha), (), (is_count(y), y <= 1))


@register_log_density
def binomial_lpmf(n: Floats, N: Floats, theta: Floats) -> DensityTerms:
    value = log_choose(N, n) + times_log(n, theta) + times_log1m(N - n, theta)
    return DensityTerms(value, (is_count(N), theta >= 0, theta <= 1), (is_count(n), n <= N))


@register_log_density
def binomial_logit_lpmf(n: Floats, N: Floats, alpha: Floats) -> DensityTerms:
    value = log_choose(N, n) + apply_weight(n, -log1p_exp(-alpha)) + apply_weight(N - n, -log1p_exp(alpha))
    return DensityTerms(value, (is_count(N),), (is_count(n), n <= N))


@register_log_density
def poisson_lpmf(n: Floats, rate: Floats) -> DensityTerms:
    value = times_log(n, rate) - rate - log_gamma(n + 1)
    return DensityTerms(value, (rate >= 0,), (is_count(n), rate < np.inf))


@register_log_density
def poisson_log_lpmf(n: Floats, alpha: Floats) -> DensityTerms:
    return DensityTerms(n * alpha - np.exp(alpha) - log_gamma(n + 1), (), (is_count(n),))


def _compute_log_multiset_count(size: Floats, n: Floats) -> Floats:
    """Return log C(n + size − 1, n), using a beta function, which stays accurate for a large `size`."""
    return -np.log(n + size) - log_beta(n + 1, size)


@register_log_density
def neg_binomial_2_lpmf(n: Floats, mu: Floats, phi: Floats) -> DensityTerms:
    value = _compute_log_multiset_count(phi, n) + times_log(n, mu / (mu + phi)) - phi * np.log1p(mu / phi)
    return DensityTerms(value, (mu >= 0, phi > 0), (is_count(n), mu < np.inf))


@register_log_density
def neg_binomial_2_log_lpmf(n: Floats, eta: Floats, phi: Floats) -> DensityTerms:
    log_odds = eta - np.log(phi)
    value = (
        _compute_log_multiset_count(phi, n)
        + apply_weight(n, -log1p_exp(-log_odds))
        - phi * log1p_exp(log_odds)
    )
    return DensityTerms(value, (phi > 0,), (is_count(n),))


@register_log_density
def neg_binomial_lpmf(n: Floats, alpha: Floats, beta: Floats) -> DensityTerms:
    return DensityTerms(neg_binomial_2_lpmf(n, alpha / beta, alpha), (beta > 0,))


def _compute_log_beta_moment(alpha: Floats, beta: Floats, successes: Floats, failures: Floats) -> Floats:
    """Return log E[p^successes·(1 − p)^failures] for p ~ Beta(alpha, beta)."""
    numerator = log_rising_factorial(alpha, successes) + log_rising_factorial(beta, failures)
    return numerator - log_rising_factorial(alpha + beta, successes + failures)


@register_log_density
def beta_binomial_lpmf(n: Floats, N: Floats, alpha: Floats, beta: Floats) -> DensityTerms:
    value = log_choose(N, n) + _compute_log_beta_moment(alpha, beta, n, N - n)
    return DensityTerms(value, (is_count(N), alpha > 0, beta > 0), (is_count(n), n <= N))


@register_log_density
def beta_neg_binomial_lpmf(n: Floats, r: Floats, alpha: Floats, beta: Floats) -> DensityTerms:
    value = _compute_log_multiset_count(r, n) + _compute_log_beta_moment(alpha, beta, r, n)
    return DensityTerms(value, (r > 0, alpha > 0, beta > 0), (is_count(n),))


@register_log_density
def hypergeometric_lpmf(n: Floats, N: Floats, a: Floats, b: Floats) -> DensityTerms:
    value = log_choose(a, n) + log_choose(b, N - n) - log_choose(a + b, N)
    parameter_conditions = (is_count(N), is_count(a), is_count(b), a + b >= N)
    return DensityTerms(value, parameter_conditions, (is_count(n), n <= a, n <= N, N - n <= b))


@register_log_density
def discrete_range_lpmf(y: Floats, lower: Floats, upper: Floats) -> DensityTerms:
    parameter_conditions = (lower == np.floor(lower), is_count(upper - lower))
    return DensityTerms(
        np.zeros_like(y) - np.log1p(upper - lower), parameter_conditions, (is_count(y - lower), y <= upper)
    )


@register_log_density
def yule_simon_lpmf(n: Floats, alpha: Floats) -> DensityTerms:
    return DensityTerms(np.log(alpha) + log_beta(n, alpha + 1), (alpha > 0,), (is_count(n - 1),))
