"""From a point, the mass in which some coordinate has not been updated is singular to the target."""

import math

import numpy as np
import pytest

import gridmix as gm

NORMAL_POSTERIOR = (
    "-5*log(s) - (3.29 + 4*(m - 1.55)^2)/(2*s^2)"  # a normal's mean and sd, after four observations
)


def compute_expected_tv(steps):
    """Return TV under random-scan Gibbs from (m, s) = (10, 1), separating the paths that used one axis."""
    m = 1.55 + np.sinh(np.arange(-700, 700) * math.asinh(8.45) / 150)[:, None]
    s = np.exp(np.arange(-100, 550) * 0.02)
    target = s**-4 * np.exp(-(3.29 + 4 * (m - 1.55) ** 2) / (2 * s**2)) * np.hypot(1, m - 1.55)
    target /= target.sum()
    given_m, given_s = (target / (target.sum(axis=k, keepdims=True) + 1e-300) for k in (1, 0))
    lines = np.zeros_like(target)
    lines[850] += given_m[850]
    lines[:, 100] += given_s[:, 100]
    law, curve = lines / 2, [1.0, 1.0]
    for t in range(2, steps + 1):
        law = (given_m * law.sum(axis=1, keepdims=True) + given_s * law.sum(axis=0)) / 2
        curve.append(np.maximum(target - (law - lines / 2**t), 0).sum())
    return np.array(curve)


def test_singular_component_counts_fully_towards_tv():
    grid = gm.Grid(m=gm.Interval(), s=gm.Interval(0, math.inf))
    chain, expected = gm.gibbs(gm.Target(grid, log_density=NORMAL_POSTERIOR)), compute_expected_tv(8)
    run = gm.evolve(chain, (10, 1), eps=0.255)
    assert expected[7] > 0.255 > expected[8]
    assert run.t_mix == gm.mixing_time(chain, (10, 1), eps=0.255).t_mix == 8
    assert run.tv == pytest.approx(expected, abs=2e-4)
    assert (np.abs(run.tv - expected) <= run.curve_errors["tv"] + 2e-5).all()  # the oracle has a grid too
    assert gm.evolve(chain, (10, 1), eps=0.255, steps=7).status == "not-yet"


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("start", [0.0, 0.37])
def test_tv_of_independent_coordinates_is_probability_of_missing_update(axes, start):
    grid = gm.Grid(**dict.fromkeys("xyz"[:axes], gm.Interval()))
    chain = gm.gibbs(gm.Target(grid, log_density=" ".join(f"- {name}^2/2" for name in grid.names)))
    run = gm.evolve(chain, (start,) * axes, steps=12, distance="marginal")
    t = np.arange(13)
    expected_tv = sum(-((-1) ** k) * math.comb(axes, k) * (1 - k / axes) ** t for k in range(1, axes + 1))
    assert run.tv == pytest.approx(expected_tv, rel=1e-4)
    assert run.marginal_tv["x"] == pytest.approx((1 - 1 / axes) ** t, rel=1e-4)


@pytest.mark.parametrize(
    ("sampler", "first_finite"),
    [(gm.gibbs, None), (gm.rwm, None), (lambda target: gm.gibbs(target, scan="systematic"), 2)],
)
def test_divergences_are_infinite_while_singular_component_remains(sampler, first_finite):
    run = gm.evolve(sampler(gm.models.normal(0.6)), (1, 1), steps=4, distance=["chi2", "kl"])
    for curve in (run.chi2, run.kl):
        assert np.isposinf(curve[:first_finite]).all()
        assert np.isfinite(curve[first_finite or 5 :]).all()
    assert any("infinite at every step" in note for note in run.notes) == (first_finite is None)
