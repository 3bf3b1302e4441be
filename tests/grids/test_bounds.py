import math

import pytest
from scipy import stats

import gridmix as gm


@pytest.mark.parametrize(
    ("axes", "formula", "expected_fraction", "expected_axes"),
    [
        ({"x": gm.Interval(-1, 2)}, "-x^2/2", 1 - stats.norm.cdf(2) + stats.norm.cdf(-1), "x=-inf:inf"),
        ({"x": gm.Interval(0, 3, 300)}, "-x", math.exp(-3), "x=0:inf"),
        ({"x": gm.Interval(0, 2)}, "-x^2/2", 2 * stats.norm.sf(2), "x=0:inf"),
        ({"k": gm.Integers(0, 5)}, "poisson_lpmf(k, 4)", stats.poisson(4).sf(5), "k=0..inf"),
        (
            {"x": gm.Interval(1, math.inf), "y": gm.Interval()},
            "-x^2/2 - (y - x)^2",
            stats.norm.cdf(1),
            "x=-inf:inf",
        ),
        (
            dict.fromkeys("uv", gm.Interval(-2, 2, 200)),
            "-(u^2 - u*v + v^2)/1.5",
            1 - stats.multivariate_normal(cov=[[1, 0.5], [0.5, 1]]).cdf([2, 2], lower_limit=[-2, -2]),
            "u=-inf:inf --axis v=-inf:inf",
        ),
    ],
)
def test_cut_off_is_the_mass_outside_the_bounds(axes, formula, expected_fraction, expected_axes):
    target = gm.Target(gm.Grid(axes), log_density=formula)
    assert target.cut_off == pytest.approx(expected_fraction, rel=2e-3)
    assert target.notes[0].endswith(f"write --axis {expected_axes}")
    assert gm.Target(gm.Grid(axes), log_density=formula, boxed=False).notes == ()


@pytest.mark.parametrize(
    "formula", ["u^2*(1 - u)^2*v*(1 - v)", "exp(-(20*(u - v))^2)", "1 + 0*u", "sqrt(u*(1 - u)*v*(1 - v))"]
)
def test_a_natural_boundary_gets_no_note(formula):
    target = gm.Target(density=formula)
    assert (target.cut_off, target.notes) == (None, ())


def test_a_periodic_density_has_no_mass_cut_off():
    times = [0.3, 1.7, 4.1, 7.9, 12.2, 19.5, 23.0]
    values = [
        math.sin(2.1 * t + 1) + e for t, e in zip(times, [0.2, -0.3, 0.1, 0.4, -0.2, 0, 0.3], strict=True)
    ]
    grid = gm.Grid(w=gm.Interval(0, 10), p=gm.Interval(0, 2 * math.pi))
    target = gm.Target(grid, log_density="-2*sum((y - sin(w*t + p))^2)", data={"t": times, "y": values})
    assert target.cut_off is None
