"""Log-densities and distribution functions, against SciPy."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

from gridmix.errors import InputError
from gridmix.formulas.cumulative import OPPOSITE_TAILS
from gridmix.formulas.distributions import LOG_DENSITIES
from gridmix.formulas.formula import Formula, number

REAL, POSITIVE, PROBABILITY, TRIALS = [-2.5, 0, 7], [0.3, 1, 40], [0, 0.2, 1], [0, 1, 12]
INVALID_VALUES = {id(POSITIVE): [-1], id(PROBABILITY): [-0.1, 1.1], id(TRIALS): [-1, 2.5], id(REAL): []}
MODERATE, FRACTION, SMALL_REAL, SIZES = [0.3, 1, 2.5], [0.1, 0.5, 0.8], [-2, 0, 1], [6, 7, 12]
INVALID_VALUES |= {id(MODERATE): [-1], id(FRACTION): [-0.1, 1.1], id(SMALL_REAL): [], id(SIZES): [-1]}
# For each function, SciPy's distribution and the values to try for each parameter.
DISTRIBUTIONS = {
    "normal_lpdf": (stats.norm, REAL, POSITIVE),
    "student_t_lpdf": (stats.t, POSITIVE, REAL, POSITIVE),
    "cauchy_lpdf": (stats.cauchy, REAL, POSITIVE),
    "double_exponential_lpdf": (stats.laplace, REAL, POSITIVE),
    "logistic_lpdf": (stats.logistic, REAL, POSITIVE),
    "lognormal_lpdf": (lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)), REAL, POSITIVE),
    "exponential_lpdf": (lambda rate: stats.expon(scale=1 / rate), POSITIVE),
    "gamma_lpdf": (lambda shape, rate: stats.gamma(shape, scale=1 / rate), POSITIVE, POSITIVE),
    "inv_gamma_lpdf": (lambda shape, scale: stats.invgamma(shape, scale=scale), POSITIVE, POSITIVE),
    "chi_square_lpdf": (stats.chi2, POSITIVE),
    "weibull_lpdf": (lambda shape, scale: stats.weibull_min(shape, scale=scale), POSITIVE, POSITIVE),
    "beta_lpdf": (stats.beta, POSITIVE, POSITIVE),
    "uniform_lpdf": (lambda low, high: stats.uniform(low, high - low), REAL, POSITIVE),
    "pareto_lpdf": (lambda minimum, shape: stats.pareto(shape, scale=minimum), POSITIVE, POSITIVE),
    "bernoulli_lpmf": (stats.bernoulli, PROBABILITY),
    "bernoulli_logit_lpmf": (lambda logit: stats.bernoulli(special.expit(logit)), REAL),
    "binomial_lpmf": (stats.binom, TRIALS, PROBABILITY),
    "binomial_logit_lpmf": (lambda n, logit: stats.binom(n, special.expit(logit)), TRIALS, REAL),
    "poisson_lpmf": (stats.poisson, POSITIVE),
    "poisson_log_lpmf": (lambda log: stats.poisson(np.exp(log)), REAL),
    "neg_binomial_2_lpmf": (lambda mu, phi: stats.nbinom(phi, phi / (mu + phi)), POSITIVE, POSITIVE),
    "std_normal_lpdf": (stats.norm,),
    "skew_normal_lpdf": (lambda xi, omega, alpha: stats.skewnorm(alpha, xi, omega), REAL, POSITIVE, REAL),
    "exp_mod_normal_lpdf": (
        lambda mu, sigma, rate: stats.exponnorm(1 / (sigma * rate), mu, sigma),
        REAL,
        MODERATE,
        MODERATE,
    ),
    "gumbel_lpdf": (stats.gumbel_r, REAL, POSITIVE),
    "skew_double_exponential_lpdf": (
        lambda mu, sigma, tau: stats.laplace_asymmetric(
            np.sqrt(tau / (1 - tau)), mu, sigma / (2 * np.sqrt(tau * (1 - tau)))
        ),
        REAL,
        POSITIVE,
        FRACTION,
    ),
    "inv_chi_square_lpdf": (lambda nu: stats.invgamma(nu / 2, scale=0.5), POSITIVE),
    "scaled_inv_chi_square_lpdf": (
        lambda nu, s: stats.invgamma(nu / 2, scale=nu * s**2 / 2),
        POSITIVE,
        POSITIVE,
    ),
    "frechet_lpdf": (lambda shape, scale: stats.invweibull(shape, scale=scale), MODERATE, MODERATE),
    "rayleigh_lpdf": (lambda scale: stats.rayleigh(scale=scale), POSITIVE),
    "loglogistic_lpdf": (lambda scale, shape: stats.fisk(shape, scale=scale), POSITIVE, MODERATE),
    "pareto_type_2_lpdf": (lambda mu, scale, shape: stats.lomax(shape, mu, scale), REAL, POSITIVE, POSITIVE),
    "beta_proportion_lpdf": (lambda mu, kappa: stats.beta(mu * kappa, (1 - mu) * kappa), FRACTION, POSITIVE),
    "von_mises_lpdf": (lambda mu, kappa: stats.vonmises(kappa, mu), REAL, POSITIVE),
    "bernoulli_probit_lpmf": (lambda probit: stats.bernoulli(special.ndtr(probit)), SMALL_REAL),
    "neg_binomial_lpmf": (lambda alpha, beta: stats.nbinom(alpha, beta / (beta + 1)), POSITIVE, POSITIVE),
    "neg_binomial_2_log_lpmf": (
        lambda eta, phi: stats.nbinom(phi, phi / (np.exp(eta) + phi)),
        REAL,
        POSITIVE,
    ),
    "beta_binomial_lpmf": (stats.betabinom, TRIALS, POSITIVE, POSITIVE),
    "beta_neg_binomial_lpmf": (stats.betanbinom, SIZES, POSITIVE, POSITIVE),
    "hypergeometric_lpmf": (lambda draws, a, b: stats.hypergeom(a + b, a, draws), TRIALS, SIZES, SIZES),
    "discrete_range_lpmf": (lambda low, high: stats.randint(low, high + 1), SMALL_REAL, SIZES),
    "yule_simon_lpmf": (stats.yulesimon, POSITIVE),
}
POINTS = np.array([[-3], [-1], [0], [0.25], [1], [2], [2.5], [12], [13]])


def get_reference(name):
    family = name.rpartition("_")[0]
    return DISTRIBUTIONS.get(f"{family}_lpdf") or DISTRIBUTIONS[f"{family}_lpmf"]


def evaluate_function(name, y, *parameters):
    names = "abc"[: len(parameters)]
    return Formula(f"{name}(y{' | ' * bool(names)}{', '.join(names)})", ["y", *names])(
        y=y, **dict(zip(names, parameters, strict=True))
    )


@pytest.mark.parametrize("name", [name for name in LOG_DENSITIES if name not in OPPOSITE_TAILS])
def test_log_density_matches_scipy_inside_and_outside_support(name):
    distribution, *parameter_values = get_reference(name)
    parameters = np.array(list(itertools.product(*parameter_values))).T
    with np.errstate(all="ignore"):
        expected = getattr(distribution(*parameters), "logpdf" if name.endswith("pdf") else "logpmf")(POINTS)
    np.testing.assert_allclose(evaluate_function(name, POINTS, *parameters), expected, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("family", [name.removesuffix("_lcdf") for name in OPPOSITE_TAILS if "_lcdf" in name])
def test_distribution_functions_match_scipy(family):
    distribution, *parameter_values = get_reference(f"{family}_lcdf")
    parameters = np.array(list(itertools.product(*parameter_values))).T
    is_discrete = f"{family}_lpmf" in DISTRIBUTIONS
    points = np.vstack([POINTS, [[-np.inf], [np.inf]]])
    with np.errstate(all="ignore"):  # SciPy's von Mises distribution function continues past ±π
        expected = distribution(*parameters).cdf(np.floor(points) if is_discrete else points).clip(0, 1)
    expected[-2:] = np.where(np.isnan(expected[0]), np.nan, [[0], [1]])
    lower, log_lower, log_upper = (
        evaluate_function(f"{family}_{suffix}", points, *parameters) for suffix in ("cdf", "lcdf", "lccdf")
    )
    for value in (lower, np.exp(log_lower), -np.expm1(log_upper)):
        np.testing.assert_allclose(value, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", LOG_DENSITIES)
def test_invalid_or_nan_argument_gives_nan(name):
    _, *parameter_values = get_reference(name)
    valid = [values[1] for values in parameter_values]
    assert np.isnan(evaluate_function(name, np.nan, *valid))
    for index, values in enumerate(parameter_values):
        for invalid in [*INVALID_VALUES[id(values)], np.nan]:
            assert np.isnan(
                evaluate_function(name, [-1, 0, 1], *valid[:index], invalid, *valid[index + 1 :])
            ).all()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("bernoulli_logit_lpmf(0, 1e4)", -1e4),
        ("bernoulli_logit_lpmf(1, 50)", -np.exp(-50)),
        ("logistic_lpdf(-1e4, 0, 1)", -1e4),
        ("student_t_lpdf(1.5, 1e14, 0, 1)", stats.norm.logpdf(1.5)),
        ("neg_binomial_2_lpmf(3, 2, 1e14)", stats.poisson.logpmf(3, 2)),
        ("bernoulli_lpmf((0 | 1) | 0.25)", np.log(0.25)),
        ("bernoulli_lpmf(0 || 1, 0 | 1) + 1", 1),
    ],
)
def test_extreme_arguments_and_bar_syntax(text, expected):
    assert number(text, "value") == pytest.approx(expected, rel=1e-11, abs=0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("normal_lpdf(1, 2)", r"write normal_lpdf\(y, mu, sigma\)"),
        ("poisson_lpdf(1 | 2)", "did you mean poisson_lpmf"),
        ("1 ~ normal(0, 1)", "as normal_lpdf"),
    ],
)
def test_invalid_call_raises_input_error(text, message):
    with pytest.raises(InputError, match=message):
        Formula(text, [])
