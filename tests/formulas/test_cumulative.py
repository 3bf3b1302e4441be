"""Distribution functions in the far tails, against mpmath, and censored likelihoods."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from gridmix.formulas.formula import Formula, number


def integrate_log(density, start, step):
    """Return the log of a rapidly decaying density's integral from `start`, in the direction of `step`."""
    scale = density(mp.mpf(start))
    return mp.log(
        abs(step) * scale * mp.quad(lambda t: density(start + step * t) / scale, [0, 1, 4, 16, 64, 256])
    )


def compute_log_gamma(a, low, high):
    return mp.log(mp.gammainc(a, low, high, regularized=True))


def compute_log_beta(a, b, x):
    return mp.log(mp.betainc(a, b, 0, x, regularized=True))


def build_skew_normal_density(alpha):
    return lambda z: 2 * mp.npdf(z) * mp.ncdf(alpha * z)


def compute_exp_mod_normal(z):
    return 2 * mp.exp(2 - 2 * z) * mp.ncdf(z - 2)


TAILS = {
    "normal_lccdf(100 | 0, 2)": lambda: mp.log(mp.ncdf(-50)),
    "normal_lcdf(10 | 0, 1)": lambda: mp.log1p(-mp.ncdf(-10)),
    "lognormal_lcdf(1e-30 | 0, 1)": lambda: mp.log(mp.ncdf(mp.log(1e-30))),
    "gamma_lccdf(1000 | 2.5, 2)": lambda: compute_log_gamma(2.5, 2000, mp.inf),
    "gamma_lccdf(14000 | 10000, 1)": lambda: compute_log_gamma(10000, 14000, mp.inf),
    "gamma_lcdf(6800 | 10000, 1)": lambda: compute_log_gamma(10000, 0, 6800),
    "gamma_lcdf(1e-200 | 3, 1)": lambda: compute_log_gamma(3, 0, 1e-200),
    "gamma_lcdf(80 | 3, 1)": lambda: mp.log1p(-mp.gammainc(3, 80, mp.inf, regularized=True)),
    "inv_gamma_lcdf(0.001 | 3, 2)": lambda: compute_log_gamma(3, 2000, mp.inf),
    "poisson_lccdf(500 | 2)": lambda: compute_log_gamma(501, 0, 2),
    "poisson_lcdf(3 | 2000)": lambda: compute_log_gamma(4, 2000, mp.inf),
    "beta_lcdf(0.01 | 400, 3.5)": lambda: compute_log_beta(400, 3.5, 0.01),
    "beta_lccdf(0.75 | 2000, 3000)": lambda: compute_log_beta(3000, 2000, 0.25),
    "binomial_lccdf(990 | 1000, 0.125)": lambda: compute_log_beta(991, 10, 0.125),
    "neg_binomial_2_lccdf(5000 | 3, 2)": lambda: compute_log_beta(5001, 2, mp.mpf(3) / 5),
    "neg_binomial_2_lccdf(30 | 2, 1e15)": lambda: compute_log_gamma(31, 0, 2),
    "student_t_lccdf(1e20 | 30, 0, 1)": lambda: (
        compute_log_beta(15, 0.5, 30 / (30 + mp.mpf(10) ** 40)) - mp.log(2)
    ),
    "student_t_lcdf(-5 | 1e15, 0, 1)": lambda: mp.log(mp.ncdf(-5)),
    "cauchy_lccdf(1e200 | 0, 1)": lambda: mp.log(mp.acot(1e200) / mp.pi),
    "weibull_lcdf(1e-200 | 4, 1)": lambda: 4 * mp.log(1e-200),
    "weibull_lccdf(100 | 3, 2)": lambda: -(50**3),
    "gumbel_lccdf(2000 | 0, 2)": lambda: -1000,
    "logistic_lccdf(2000 | 0, 2)": lambda: -1000,
    "skew_normal_lcdf(-3 | 0, 1, 5)": lambda: integrate_log(build_skew_normal_density(5), -3, -0.01),
    "skew_normal_lcdf(-0.7 | 0, 1, 5)": lambda: integrate_log(build_skew_normal_density(5), -0.7, -0.05),
    "skew_normal_lccdf(50 | 0, 1, 5)": lambda: integrate_log(build_skew_normal_density(5), 50, 0.02),
    "exp_mod_normal_lcdf(-50 | 0, 1, 2)": lambda: integrate_log(compute_exp_mod_normal, -50, -0.02),
    "exp_mod_normal_lccdf(900 | 0, 1, 2)": lambda: integrate_log(compute_exp_mod_normal, 900, 0.5),
    "von_mises_lccdf(1 | 0, 5000)": lambda: (
        integrate_log(lambda t: mp.exp(5000 * mp.cos(t)), 1, 0.0002) - mp.log(2 * mp.pi * mp.besseli(0, 5000))
    ),
    "log(normal_cdf(-50 | 0, 1))": lambda: mp.log(mp.ncdf(-50)),
    "log(gamma_q(2.5, 2000))": lambda: compute_log_gamma(2.5, 2000, mp.inf),
    "log_rising_factorial(1e20, 3)": lambda: 3 * mp.log(1e20),
}


@pytest.mark.parametrize("text", TAILS)
def test_far_tail_matches_mpmath(text):
    with mp.workdps(25):
        expected = float(TAILS[text]())
    assert number(text, "the tail") == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize(
    "text",
    [
        "sum(where(event, weibull_lpdf(t, a, s), weibull_lccdf(t, a, s)))",
        "sum(event*weibull_lupdf(t | a, s) + (1 - event)*weibull_lccdf(t | a, s))",
    ],
)
def test_censored_likelihood(text):
    times, events = np.array([0.0, 0.5, 2.0, 3.0]), np.array([0, 1, 1, 0])
    shapes = np.array([0.5, 1.0, 3.0])  # at the censored time 0 the density is infinite, finite and 0
    reference = stats.weibull_min(shapes, scale=2)
    event_times, censored_times = times[events == 1, None], times[events == 0, None]
    expected = reference.logpdf(event_times).sum(0) + reference.logsf(censored_times).sum(0)
    formula = Formula(text, "as", data={"t": times, "event": events})
    np.testing.assert_allclose(formula(a=shapes, s=2.0), expected, rtol=1e-13)
