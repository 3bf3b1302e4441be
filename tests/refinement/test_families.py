"""Seeded families with closed forms: `errors` must cover the true values, and meet the tolerances."""

import math

import numpy as np
import pytest
from scipy import special, stats

import gridmix as gm

SEEDS = range(4)
LINE, HALF_LINE = gm.Interval(), gm.Interval(0, math.inf)


def assert_within_errors(result, tolerance, **expected_values):
    for key, expected in expected_values.items():
        scale = (
            1 if key == "log_z" else math.sqrt(result.variance) if key == "observed_stationary" else expected
        )
        assert abs(getattr(result, key) - expected) <= result.errors[key] <= tolerance * scale, key


@pytest.mark.parametrize("seed", SEEDS)
def test_normal_at_any_location_and_scale(seed):
    random = np.random.default_rng(seed)
    rho, (s, t), (a, b) = random.uniform(-0.98, 0.98), 10 ** random.uniform(-2, 2, 2), random.normal(0, 50, 2)
    formula = "normal_lpdf(x, a, s) + normal_lpdf(y, b + rho*t*(x - a)/s, t*sqrt(1 - rho^2))"
    target = gm.Target(log_density=formula, parameters={"rho": rho, "s": s, "t": t, "a": a, "b": b})
    result = gm.mixing_time(gm.gibbs(target), observe="x")
    # x is the sum of the two linear eigenfunctions, whose eigenvalues are (1 ± rho)/2.
    time = sum((1 + r) / 2 * (3 + r) / (1 - r) for r in (rho, -rho))
    assert_within_errors(
        result,
        1e-5,
        gap=(1 - abs(rho)) / 2,
        observed_stationary=a,
        variance=s**2,
        ess_per_step=1 / time,
        log_z=0,
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_poisson_count_and_its_gamma_rate(seed):
    shape, rate = np.random.default_rng(seed).uniform(0.3, 4, 2)
    grid = gm.Grid(k=gm.Integers(0, math.inf), r=HALF_LINE)
    target = gm.Target(grid, log_density=f"poisson_lpmf(k, r) + gamma_lpdf(r, {shape}, {rate})")
    result = gm.mixing_time(gm.gibbs(target, scan="systematic"), (3, 1), observe="r")
    expected_values = {"observed_stationary": shape / rate, "variance": shape / rate**2, "log_z": 0}
    assert_within_errors(result, 1e-5, gap_per_sweep=rate / (1 + rate), **expected_values)


@pytest.mark.parametrize("seed", SEEDS)
def test_beta_binomial_with_poles(seed):
    random = np.random.default_rng(seed)
    n, (a, b) = int(random.integers(3, 40)), 10 ** random.uniform(-1, 0.7, 2)
    chain = gm.gibbs(gm.models.beta_binomial(n, a, b), scan="systematic")
    result = gm.mixing_time(chain, (0, 0.5), observe="p")
    expected_values = {"variance": stats.beta.var(a, b), "log_z": special.betaln(a, b)}
    assert_within_errors(result, 1e-5, gap_per_sweep=(a + b) / (n + a + b), **expected_values)


@pytest.mark.parametrize("seed", SEEDS)
def test_curve_of_an_autoregression(seed):
    """The distribution differs from the target only in the variable drawn last but one, which is normal."""
    random = np.random.default_rng(seed)
    rho, x = random.uniform(0.7, 0.97), random.uniform(2, 9)
    run = gm.evolve(gm.gibbs(gm.models.normal(rho), scan="systematic"), (0, x), eps=0.02, observe="u")
    z, factors = np.linspace(-14, 14, 200_001), rho ** run.steps[2:, None].astype(float) / rho
    tv = [
        np.abs(stats.norm.pdf(z, f * x, np.sqrt(1 - f**2)) - stats.norm.pdf(z)).sum() * 7e-5 for f in factors
    ]
    assert (np.abs(run.tv[2:] - tv) <= run.curve_errors["tv"][2:]).all()
    assert run.curve_errors["tv"][-1] < 1e-3 * 0.25
    expected_time = 2 + np.count_nonzero(np.array(tv) > 0.02)
    assert abs(run.t_mix - expected_time) <= run.errors["t_mix"] <= 1


@pytest.mark.parametrize("seed", SEEDS)
def test_samplers_on_a_normal(seed):
    random = np.random.default_rng(seed)
    sd, step = 10 ** random.uniform(-2, 2), random.uniform(0.4, 1.6)
    target = gm.Target(log_density=f"normal_lpdf(x, {random.normal()}, {sd})")
    walk, adjusted, unadjusted = (
        gm.mixing_time(sampler(target, step * sd), "mode", observe="x")
        for sampler in (gm.rwm, gm.mala, gm.ula)
    )
    assert_within_errors(walk, 0.01, acceptance=2 / math.pi * math.atan(2 / step))
    assert_within_errors(adjusted, 0.01, acceptance=1 - 2 / math.pi * math.atan(step**3 / 8))
    factor = 1 - step**2 / 2
    expected_values = {
        "variance": (step * sd) ** 2 / (1 - factor**2),
        "ess_per_step": (1 - factor) / (1 + factor),
    }
    assert_within_errors(unadjusted, 0.01, gap=1 - abs(factor), **expected_values)


@pytest.mark.parametrize("seed", SEEDS)
def test_time_for_independent_draws_to_reach_a_set(seed):
    level = np.random.default_rng(seed).uniform(0.5, 5)
    result = gm.hitting_time(gm.gibbs(gm.Target(log_density="-x^2/2")), f"x > {level}", start=0)
    assert_within_errors(result, 1e-3, mean=1 / stats.norm.sf(level))


@pytest.mark.parametrize("step", [0.25, 0.5, 1.0, 1.15])
def test_ula_bias_is_within_error_wherever_densities_cross(step):
    sd = (1 - step**2 / 4) ** -0.5
    crossing = math.sqrt(2 * math.log(sd) / (1 - sd**-2))
    expected = math.erf(crossing / 2**0.5) - math.erf(crossing / sd / 2**0.5)
    result = gm.mixing_time(gm.ula(gm.Target(log_density="-x^2/2"), step=step))
    assert abs(result.bias - expected) <= result.errors["bias"] < 1e-3 * expected
