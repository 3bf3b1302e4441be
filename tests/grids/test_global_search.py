"""Mass that local mode finding misses. Locations are written as products, so that no literal is a hint."""

import math

import numpy as np
import pytest
from scipy import stats

import gridmix as gm

LINE, HALF_LINE, BOX = gm.Interval(), gm.Interval(0, math.inf), gm.Interval(-20, 20)


def compute_mean(target, name="x"):
    return target.marginal(name) @ target.grid.values(name)


@pytest.mark.parametrize("axis", [LINE, BOX])
@pytest.mark.parametrize("weight", [0.5, 1e-4])
@pytest.mark.parametrize("width", [1e-3, 1e-6])
def test_a_spike_of_any_height_is_found(axis, weight, width):
    formula = f"log_mix({weight}, normal_lpdf(x, 0.37*3*1, {width}), normal_lpdf(x, 0, 2))"
    target = gm.Target(gm.Grid(x=axis), log_density=formula)
    assert compute_mean(target) == pytest.approx(1.11 * weight, rel=1e-4)
    assert target.mode_search == "proved"


@pytest.mark.parametrize(
    ("grid", "formula", "expected"),
    [
        (None, "log_mix(0.3, -x^2/2 - y^2/2, -((x - 41*3*1)^2 + (y + 17*3*1)^2)/2e-4 + log(1e4))", 0.7 * 123),
        (None, "log_mix(0.5, uniform_lpdf(x, 0, 1), uniform_lpdf(x, 50*2.1*1, 50*2.1*1 + 0.01))", 52.7525),
        (
            None,
            "normal_lpdf(y, x, 1) + log_mix(0.3, normal_lpdf(x, 0.37*3*1, 0.001), -x^2/2 - 0.9189385)",
            0.333,
        ),
        (gm.Grid(k=gm.Integers(0, 1), x=LINE), "normal_lpdf(x, 13*17*k, 1 - 0.99*k)", 110.5),
        (
            gm.Grid(x=gm.Integers(0, math.inf)),
            "log_mix(0.3, poisson_lpmf(x, 3), poisson_lpmf(x, 7*700*1))",
            3430.9,
        ),
    ],
)
def test_a_far_mode_is_found(grid, formula, expected):
    target = gm.Target(grid, log_density=formula)
    assert compute_mean(target) == pytest.approx(expected, rel=1e-4)
    assert target.mode_search == "proved"


def test_a_narrow_notch_is_found():
    target = gm.Target(log_density="normal_lpdf(x, 0, 1) + log(1 - exp(-((x - 0.3*1.1*1)/0.001)^2/2))")
    removed = 0.001 * math.sqrt(2 * math.pi) * stats.norm.pdf(0.33, scale=math.hypot(1, 0.001))
    assert target.log_z == pytest.approx(math.log1p(-removed), abs=1e-7)


def test_a_spike_on_a_ridge_is_found():
    target = gm.Target(ridge="1 + 300*exp(-((d - 0.3331)/0.0003)^2/2)")
    assert target.log_z == pytest.approx(math.log1p(0.09 * math.sqrt(2 * math.pi) * 0.6669), abs=1e-3)


@pytest.mark.parametrize("is_formula", [True, False])
@pytest.mark.parametrize("seed", range(2))
def test_an_unknown_period_is_found(seed, is_formula):
    random = np.random.default_rng(seed)
    period, t = random.uniform(1.1, 3), random.uniform(0, 1000, 20)
    y = np.sin(2 * np.pi * t / period) + random.normal(0, 0.2, len(t))

    def compute_log_density(x):
        return -np.square(y - np.sin(2 * np.pi * t / x[..., None])).sum(axis=-1) / 0.08

    formula = {"log_density": "sum(normal_lpdf(y, sin(2*pi*t/x), 0.2))", "data": {"t": t, "y": y}}
    target = gm.Target(
        gm.Grid(x=gm.Interval(1, 100)), **formula if is_formula else {"log_density": compute_log_density}
    )
    assert compute_mean(target) == pytest.approx(period, abs=1e-3)
    assert target.mode_search == ("proved" if is_formula else "heuristic")


def test_heuristic_search_finds_a_spike_in_a_python_function():
    def compute_density(x):
        return stats.norm.pdf(x, 1.11, 0.002) + stats.norm.pdf(x, 0, 2)

    result = gm.mixing_time(gm.gibbs(gm.Target(gm.Grid(x=BOX), density=compute_density)), observe="x")
    assert abs(result.observed_stationary - 0.555) <= result.errors["observed_stationary"] < 1e-4
    assert result.to_json()["mode_search"] == "heuristic"
    assert "heuristic" in repr(result)


def test_a_fixed_grid_has_no_search():
    assert gm.mixing_time(gm.gibbs(gm.models.diagonal(A=3, res=20))).mode_search is None


def test_a_scalar_function_may_use_as_many_data_as_it_is_given_points():
    data = np.linspace(-1, 1, 7)
    grid = gm.Grid(x=gm.Interval(-1, 1, len(data)))
    target = gm.Target(grid, log_density=lambda x: x - np.sum((data - x) ** 2) / 100)
    expected = np.exp([x - np.sum((data - x) ** 2) / 100 for x in grid.values("x")])
    np.testing.assert_allclose(target.law, expected / expected.sum())


@pytest.mark.parametrize("normaliser", ["sum(normal_lccdf(0, m, s))", "6*log(Phi(m/s))"])
def test_rounding_error_of_a_truncation_constant_is_not_counted_as_mass(normaliser):
    y = np.array([4.1, 5.3, 4.8, 6.0, 5.5, 3.9])
    formula = f"sum(normal_lpdf(y, m, s)) - {normaliser} + normal_lpdf(m, 0, 5) - s"
    m, s = np.meshgrid(np.linspace(-25, 25, 1001), np.linspace(0.025, 30, 1200))
    log_densities = (
        stats.norm.logpdf(y[:, None, None], m, s).sum(axis=0) - 6 * stats.norm.logcdf(m / s) - m**2 / 50 - s
    )
    target = gm.Target(log_density=formula, data={"y": y})
    assert compute_mean(target, "m") == pytest.approx(np.average(m, weights=np.exp(log_densities)), rel=1e-6)
