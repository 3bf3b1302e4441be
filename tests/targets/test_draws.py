import numpy as np
import pytest
from scipy import stats

import gridmix as gm


@pytest.mark.parametrize(
    ("build_target", "transform_to_uniforms"),
    [
        (
            lambda: gm.models.normal(0.9),
            lambda u, v: [stats.norm.cdf(u), stats.norm.cdf((v - 0.9 * u) / 0.19**0.5)],
        ),
        (lambda: gm.models.normal(0, box=7, res=20), lambda u, v: [stats.norm.cdf(u), stats.norm.cdf(v)]),
        (gm.models.funnel, lambda u, v: [stats.norm.cdf(v / 3), stats.norm.cdf(u * np.exp(-v / 2))]),
        (lambda: gm.models.beta_binomial(3, 0.05, 2), lambda k, p: [stats.beta(0.05, 2).cdf(p)]),
        (lambda: gm.Target(gm.Grid(x=gm.Interval(0, 2)), weights=[1, 1]), lambda x: [x / 2]),
    ],
)
def test_draws_follow_the_continuous_target(build_target, transform_to_uniforms):
    for values in transform_to_uniforms(*build_target().draw(200_000, seed=1).T):
        assert stats.chisquare(np.histogram(values, 200, (0, 1))[0]).pvalue > 1e-3


def test_draws_stay_inside_a_curved_support_and_repeat_with_their_seed():
    target = gm.Target(gm.Grid(dict.fromkeys("xy", gm.Interval(-1, 1, 40))), density="x^2 + y^2 < 1")
    draws = target.draw(50_000, seed=2)
    assert stats.kstest((draws**2).sum(axis=1), "uniform").pvalue > 1e-3
    assert (draws**2).sum(axis=1).max() < 1
    assert (draws == target.draw(50_000, seed=2)).all()
