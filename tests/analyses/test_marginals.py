"""The TV and Wasserstein distances of each axis's marginal."""

import csv
import math

import explicit
import numpy as np
import pytest
from scipy import stats

import gridmix as gm

DISTANCES = "marginal,w1"


@pytest.mark.parametrize("shape", [(4, 5), (3, 2, 4)])
@pytest.mark.parametrize("start", ["low", "uniform", "stationary"])
def test_marginal_distances_match_the_explicit_matrix(shape, start):
    weights = np.random.default_rng(1).random(shape)
    grid = gm.Grid({f"x{k}": gm.Interval(0, k + 1, n) for k, n in enumerate(shape)})
    run = gm.evolve(gm.gibbs(gm.Target(grid, density=weights)), start, steps=6, distance=DISTANCES)
    target = weights / weights.sum()
    initial = {"low": np.eye(weights.size)[0], "uniform": np.full(weights.size, 1 / weights.size)}
    laws = explicit.laws(explicit.gibbs_steps(weights), initial.get(start, target.ravel()), 6)
    for k, name in enumerate(grid.names):
        other_axes, x = tuple(j for j in range(len(shape)) if j != k), grid.values(name)
        marginals, stationary = (
            [distribution.reshape(shape).sum(other_axes) for distribution in laws],
            target.sum(other_axes),
        )
        assert run.marginal_tv[name] == pytest.approx(
            [abs(p - stationary).sum() / 2 for p in marginals], abs=1e-12
        )
        assert run.w1[name] == pytest.approx(
            [stats.wasserstein_distance(x, x, p, stationary) for p in marginals], abs=1e-12
        )


def test_marginal_distances_decrease_while_joint_tv_is_one(tmp_path):
    """After n sweeps from v = 5, u is normal with mean 5·ρ^(2n − 1) and variance 1 − ρ^(4n − 2)."""
    chain = gm.gibbs(gm.models.normal(0.9, res=400), scan="systematic")
    gm.save(gm.evolve(chain, (5.02, 5.02), steps=6, distance=DISTANCES), tmp_path, pictures=False)
    run, x = gm.load(tmp_path), np.linspace(-9, 9, 20001)
    for n in (1, 2, 3):
        distribution = stats.norm(5.02 * 0.9 ** (2 * n - 1), math.sqrt(1 - 0.9 ** (4 * n - 2)))
        assert run.w1["u"][2 * n] == pytest.approx(
            np.trapezoid(abs(distribution.cdf(x) - stats.norm.cdf(x)), x), rel=1e-4
        )
        tv = np.trapezoid(abs(distribution.pdf(x) - stats.norm.pdf(x)), x) / 2
        assert run.marginal_tv["u"][2 * n] == pytest.approx(tv, rel=1e-4)
    assert run.tv[2] > 0.99
    rows = list(csv.DictReader((tmp_path / "tv.csv").read_text().splitlines()))
    assert [float(row["w1[v]"]) for row in rows] == run.to_json()["w1"]["v"]


def test_wasserstein_distance_on_nonuniform_cells():
    chain = gm.gibbs(gm.Target(log_density="-3*log(1 + x^2/5)"))
    x, masses = chain.grid.values("x"), chain.target.law
    assert np.ptp(np.diff(x)) > 1
    start = masses * (1 + np.tanh(x) / 2)
    run = gm.evolve(chain, start, steps=0, distance="w1")
    assert run.w1["x"] == pytest.approx([stats.wasserstein_distance(x, x, start, masses)])
