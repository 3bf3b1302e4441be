"""Jumps in a density, an observed function or a set, against closed forms."""

import math

import numpy as np
import pytest
from scipy import stats

import gridmix as gm

UNIT, HALF_LINE = gm.Interval(0, 1), gm.Interval(0, math.inf)
NORMAL = stats.norm()
STEP_MEAN = (1.61 * 0.123**2 + 1) / (1.61 * 0.123 + 1) / 2
CUT = 5 / math.sqrt(2)


@pytest.mark.parametrize(
    ("grid", "log_density", "observe", "expected", "tolerance"),
    [
        (gm.Grid(x=UNIT), "log(where(x < 0.123, 2.61, 1))", "x", STEP_MEAN, 1e-6),
        (gm.Grid(x=UNIT), lambda x: math.log(2.61) if x < 0.123 else 0.0, "x", STEP_MEAN, 1e-6),
        (gm.Grid(x=HALF_LINE), "-floor(x)", "x", 0.5 + 1 / math.expm1(1), 1e-5),
        (None, "-x^2/2", "floor(3*x)", -0.5, 1e-5),
        (None, "-x^2/2", "x*(x > 0.37)", NORMAL.pdf(0.37), 1e-5),
        (None, "-x^2/2", "abs(x) < 0.001", 2 * NORMAL.cdf(0.001) - 1, 1e-8),
        (None, "-x^2/2", "abs(x - 8) < 1e-5", 2e-5 * NORMAL.pdf(8), 1e-23),
        (None, "-x^2/2", lambda x: abs(x - 0.8) < 0.05, NORMAL.cdf(0.85) - NORMAL.cdf(0.75), 1e-6),
        (None, "-(x^2 + y^2)/2 + log(x < y)", "x", -1 / math.sqrt(math.pi), 2e-4),
        (None, "-(x^2 + y^2)/2", "abs(x - y) < 0.05", 2 * NORMAL.cdf(0.05 / math.sqrt(2)) - 1, 3e-4),
        (gm.Grid(x=UNIT, y=UNIT), "log(x) + 2*log(y) + log(1 - x - y)", "x", 2 / 7, 1e-4),
        (
            None,
            "-(x^2 + y^2)/2 + 10*(x + y > 5)",
            "x",
            math.expm1(10) * NORMAL.pdf(CUT) / math.sqrt(2) / (1 + math.expm1(10) * NORMAL.sf(CUT)),
            2e-3,
        ),
    ],
)
def test_mean_is_within_its_error(grid, log_density, observe, expected, tolerance):
    result = gm.mixing_time(gm.gibbs(gm.Target(grid, log_density=log_density)), "stationary", observe=observe)
    assert abs(result.observed_stationary - expected) <= result.errors["observed_stationary"] <= tolerance


@pytest.mark.parametrize("radius", [0.0567, 1e-4, 1e-8])
def test_time_to_hit_a_narrow_set(radius):
    result = gm.hitting_time(gm.gibbs(gm.Target(log_density="-x^2/2")), f"abs(x - 0.803) < {radius}", 0)
    expected = 1 / (NORMAL.cdf(0.803 + radius) - NORMAL.cdf(0.803 - radius))
    assert abs(result.mean - expected) <= result.errors["mean"] <= 1e-4 * expected


@pytest.mark.parametrize("axis", [gm.Interval(), gm.Interval(-5, 5)])
def test_jumps_are_cell_edges_before_and_after_refinement(axis):
    target = gm.Target(gm.Grid(x=axis), log_density="-x^2/2 + (x > 0.123) - 3*(abs(x + 1) < 1e-6)")
    for edges in (target.grid.edges("x"), target.refined(2).grid.edges("x")):
        assert (np.diff(edges) > 0).all()
        assert np.abs(edges[:, None] - [0.123, -1 - 1e-6, -1 + 1e-6]).min(axis=0).max() < 1e-12


def test_grid_with_jumps_survives_saving(tmp_path):
    run = gm.evolve(gm.gibbs(gm.Target(log_density="-x^2/2 + (x > 0.123)")), 1, at=[1])
    gm.save(run, tmp_path, pictures=False)
    assert gm.load(tmp_path).pictures.value.panels == run.pictures.value.panels


@pytest.mark.parametrize("sampler", [gm.gibbs, gm.rwm])
def test_condition_that_always_holds_is_refused(sampler):
    with pytest.raises(gm.InputError, match="constant under the target, at 1;"):
        gm.mixing_time(sampler(gm.Target(log_density="-x^2/2")), observe="x < 100")


@pytest.mark.parametrize(
    ("into", "returning", "expected"),
    [
        ("x > 0", False, 4),
        ("x > 0 and y > 0", False, 8),
        ("x >= 0", True, 2),
        ("x > 1e-3", False, 2 / NORMAL.sf(1e-3)),
    ],
)
def test_start_on_set_boundary_respects_strict_inequality(into, returning, expected):
    chain = gm.gibbs(gm.Target(log_density="-(x^2 + y^2)/2"))
    result = gm.hitting_time(chain, into, (0, 0), returning=returning)
    assert abs(result.mean - expected) <= result.errors["mean"] < 1e-3 * expected


@pytest.mark.parametrize(
    ("log_density", "start", "observe", "expected"),
    [
        ("-x^2/2", 0, "x > 0", 8**-0.5),
        ("-x^2/2", 0, "x >= 0", 1 - 8**-0.5),
        ("-x^2/2", 0, lambda x: x > 0, 8**-0.5),
        ("-(x^2 + y^2)/2", (0, 0), "x > y", 0.25),
    ],
)
def test_rejected_mass_keeps_value_at_start_on_jump(log_density, start, observe, expected):
    """From the mode, a unit step is accepted with probability 2^(−d/2), half of it on each side."""
    run = gm.evolve(gm.rwm(gm.Target(log_density=log_density), 1), start, steps=1, observe=observe)
    assert run.observed[0] == (expected > 0.5)
    assert abs(run.observed[1] - expected) <= run.curve_errors["observed"][1] < 1e-3


def test_correct_draws_from_a_start_on_a_jump_pass_the_check():
    def compute_log_density(x):
        return -(x**2) / 2 + 3 * (x > 1)

    random, states = np.random.default_rng(0), np.ones(20_000)
    for _ in range(3):
        proposals = states + random.normal(size=len(states))
        log_ratios = compute_log_density(proposals) - compute_log_density(states)
        states = np.where(np.log(random.random(len(states))) < log_ratios, proposals, states)
    chain = gm.rwm(gm.Target(log_density="-x^2/2 + 3*(x > 1)"), 1)
    assert gm.check(chain, states, start=1, steps=3).passed


def test_kinks_are_cell_edges():
    data = {"y": [-0.31, 0.123, 0.7, 1.9]}
    edges = gm.Target(log_density="-sum(abs(y - x))", data=data).grid.edges("x")
    assert np.abs(edges[:, None] - data["y"]).min(axis=0).max() < 1e-12


@pytest.mark.parametrize(("grid", "log_density"), [(gm.Grid(x=HALF_LINE), "-x"), (None, "-x + log(x >= 0)")])
def test_start_on_a_closed_bound_stays_there_until_a_step_is_accepted(grid, log_density):
    result = gm.hitting_time(gm.rwm(gm.Target(grid, log_density=log_density), 1), "x > 0", 0)
    assert abs(result.mean - math.exp(-0.5) / NORMAL.cdf(-1)) <= result.errors["mean"] < 0.01


@pytest.mark.parametrize("other", [1e-4, 0.02])
def test_two_starts_within_one_cell_have_not_met(other):
    result = gm.couple(gm.gibbs(gm.Target(log_density="-x^2/2")), 0, other)
    assert (result.apart[0], result.mean) == pytest.approx((1, 1))
