"""A bound on an axis and a condition in the density give the same chain."""

import math

import numpy as np
import pytest
from scipy import stats

import gridmix as gm

DEFINITIONS = {
    "axis": {"grid": gm.Grid(x=gm.Interval(-1, math.inf)), "log_density": "-x^2/2"},
    "condition": {"log_density": "-x^2/2 + log(x > -1)"},
    "function": {"log_density": lambda x: np.where(x > -1, -(x**2) / 2, -np.inf)},
}


def simulate_hmc_acceptance(step, leaps, count=400_000):
    """For a standard normal above −1, rejecting a trajectory that has any position below −1."""
    rng = np.random.default_rng(0)
    x, momentum = stats.truncnorm(-1, np.inf).rvs(count, random_state=rng), rng.standard_normal(count)
    energy, is_inside = (x**2 + momentum**2) / 2, np.ones(count, dtype=bool)
    for _ in range(leaps):
        momentum = momentum - step * x / 2
        x = x + step * momentum
        momentum = momentum - step * x / 2
        is_inside &= x > -1
    return np.mean(is_inside * np.minimum(1, np.exp(energy - (x**2 + momentum**2) / 2)))


@pytest.mark.parametrize("gradient", [None, "-x"])
@pytest.mark.parametrize("definition", DEFINITIONS)
def test_hmc_rejects_a_trajectory_that_leaves_the_support(definition, gradient):
    chain = gm.hmc(gm.Target(**DEFINITIONS[definition]), step=0.5, leaps=10, gradient=gradient)
    assert chain.acceptance == pytest.approx(simulate_hmc_acceptance(0.5, 10), abs=0.004)


@pytest.mark.parametrize("sampler", [gm.mala, gm.barker, gm.ula])
def test_langevin_chains_agree_between_a_bound_and_a_condition(sampler):
    results = [
        gm.mixing_time(sampler(gm.Target(**arguments), step=0.8), start=1, observe="x")
        for arguments in DEFINITIONS.values()
    ]
    for key in ("gap", "ess_per_step", "bias" if sampler is gm.ula else "acceptance"):
        expected, *others = (getattr(result, key) for result in results)
        assert others == pytest.approx([expected] * len(others), rel=2e-3)


@pytest.mark.parametrize("definition", DEFINITIONS)
def test_the_gradient_is_finite_up_to_an_edge_and_not_beyond(definition):
    points = np.array([-2, -1 - 1e-7, -1 + 1e-7, 0.5])
    (slopes,) = gm.Target(**DEFINITIONS[definition]).continuous_density.compute_gradient([points], [1e-6])
    assert not np.isfinite(slopes[:2]).any()
    assert slopes[2:] == pytest.approx(-points[2:], rel=1e-5)
