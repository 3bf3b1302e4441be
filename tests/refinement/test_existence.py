"""A number is withheld if, and only if, the continuous chain has none; and the note says why."""

import itertools
import math

import pytest
from scipy import integrate, special, stats

import gridmix as gm
from gridmix.refinement.estimation import History, estimate_quantities
from gridmix.refinement.quantity import Key, Quantity

UNIT = gm.Grid(x=gm.Interval(0, 1))
HIERARCHY = "normal_lpdf(28, theta, 15) + normal_lpdf(theta, 4, exp(lt)) + cauchy_lpdf(exp(lt), 0, 5) + lt"


@pytest.mark.parametrize(
    ("grid", "log_density", "observe", "mean", "has_variance"),
    [
        (None, "log_mix(1e-12, cauchy_lpdf(x, 0, 1), normal_lpdf(x, 0, 1))", "x", None, False),
        (None, "student_t_lpdf(x, 30, 0, 1)", "exp(x)", None, False),
        (None, "student_t_lpdf(x, 2, 1, 1)", "x", 1, False),
        (None, "-(x^2 + (y - 2)^2)/2", "x/y", None, False),
        (None, "-(x - 10)^2/2", "1/x", None, False),
        (None, "-(x - 8)^2/2", "log(x)", None, False),
        (gm.Grid(k=gm.Integers(0, math.inf)), "poisson_lpmf(k, 40)", "1/k", None, False),
        (
            gm.Grid(k=gm.Integers(60, math.inf)),
            "-3*log(k)",
            "k",
            special.zeta(2, 60) / special.zeta(3, 60),
            False,
        ),
        (None, "-101*log(s) - (25 + 100*(m - 1)^2)/(2*s^2)", "exp(m)", None, False),
        (None, "-11*log(s) - (2 + 10*(m - 1)^2)/(2*s^2)", "exp(m + s^2/2)", None, False),
        (None, "-(m^2 + s^2)/2", "exp(m + s/2)", math.exp(0.625), True),
        (None, "gamma_lpdf(x, 0.001, 1)", "x", 0.001, True),
        (None, "gamma_lpdf(x, 0.02, 1)", "x", 0.02, True),
        (None, "student_t_lpdf(x, 3, 0, 1)", "cos(x)", (1 + 3**0.5) * math.exp(-(3**0.5)), True),
        (None, "-x^2/2", "exp(2*x)", math.exp(2), True),
        (None, "-x^2/2", "sin(x)/x", math.sqrt(math.pi / 2) * math.erf(0.5**0.5), True),
        (UNIT, "0*x", "1/x", None, False),
        (UNIT, "0*x", "1/sqrt(x)", 2, False),
        (UNIT, "0*x", "log(x)", -1, True),
    ],
)
def test_moment_is_withheld_only_if_nonexistent(grid, log_density, observe, mean, has_variance):
    result = gm.mixing_time(gm.gibbs(gm.Target(grid, log_density=log_density)), "stationary", observe=observe)
    if mean is None:
        assert result.observed_stationary is None
    else:
        assert abs(result.observed_stationary - mean) <= result.errors["observed_stationary"]
    assert (result.variance is not None) == (result.ess_per_step is not None) == has_variance


def test_heavy_tailed_ridge_withholds_variance_and_gap():
    target = gm.Target(log_density="-1.5*log(2 + x^2) - (y - x)^2/2")
    result = gm.mixing_time(gm.gibbs(target), (0, 0), observe="x")
    assert result.variance is result.gap is result.ess_per_step is None
    assert abs(result.observed_stationary) <= result.errors["observed_stationary"] < 0.01


@pytest.mark.parametrize("log_density", ["beta_lpdf(x, 7, 8)", "gamma_lpdf(x, 30, 30)", "-(3*x)^4"])
def test_mala_has_no_asymptotic_variance_where_it_sticks(log_density):
    result = gm.mixing_time(gm.mala(gm.Target(log_density=log_density), 0.07), "mode", observe="x")
    assert result.asymptotic_variance is result.ess_per_step is result.gap is None
    assert "infinite" in result.unsettled["asymptotic_variance"]
    assert result.variance > 0


@pytest.mark.parametrize("start", [(0, 4.001), (0, 4 + 1e-9)])
def test_gap_does_not_depend_on_the_start(start):
    chain = gm.gibbs(gm.Target(log_density=HIERARCHY))
    result, expected = gm.mixing_time(chain, start), gm.spectrum(chain)
    assert abs(result.gap - expected.gap) <= result.errors["gap"] + expected.errors["gap"] < 1e-5
    assert result.start == start


def test_far_start_changes_time_but_not_gap():
    chain = gm.gibbs(gm.models.normal(0.9), scan="systematic")
    result, run = gm.mixing_time(chain, (0, 40), observe="u"), gm.evolve(chain, (0, 40))
    assert result.t_mix == run.t_mix > 30
    assert result.gap_per_sweep == pytest.approx(1 - 0.81, rel=1e-5)
    assert run.relaxation_time == pytest.approx(10, rel=1e-5)


def test_improper_conditional_is_refused_only_if_it_can_be_drawn_first():
    target = gm.Target(log_density=HIERARCHY)
    with pytest.raises(gm.InputError, match=r"conditional of lt is improper.*lt → -inf"):
        gm.mixing_time(gm.gibbs(target), (0, 4))
    chain = gm.gibbs(target, scan="systematic", order="theta,lt")
    assert gm.mixing_time(chain, (0, 4)).status == "mixed"


@pytest.mark.parametrize("location", [99.4, -3e4])
def test_shifted_and_scaled_normal_has_its_gap(location):
    x, y = f"((x - {location})/0.0152)", "((y + 0.365)/1.24)"
    target = gm.Target(log_density=f"-({x}^2 + 1.873*{x}*{y} + {y}^2)/(2*(1 - 0.9365^2))")
    assert gm.mixing_time(gm.gibbs(target), (location - 0.035, 1.5)).gap == pytest.approx(0.03175, rel=1e-5)


@pytest.mark.parametrize(
    ("log_density", "proposal", "is_noted"),
    [
        ("student_t_lpdf(x, 200, 0, 1)", None, True),
        ("logistic_lpdf(x, 0, 1)", None, False),
        ("gamma_lpdf(x, 30, 5)", "exp(normal_lpdf(x, 6, 3))", True),
        ("normal_lpdf(x, 0, 1)", "exp(normal_lpdf(x, 0, 1))", False),
    ],
)
def test_tail_that_implies_zero_gap_is_noted(log_density, proposal, is_noted):
    target = gm.Target(log_density=log_density)
    result = gm.mixing_time(gm.independence(target, proposal) if proposal else gm.rwm(target), "mode")
    assert any("tail is heavier" in note for note in result.notes) == is_noted


@pytest.mark.parametrize(("separation", "is_noted"), [(3, False), (9, True)])
def test_barrier_between_modes_is_noted(separation, is_noted):
    target = gm.Target(log_density=f"log_mix(0.3, -(x + {separation})^2/2, -(x - {separation})^2/2)")
    notes = " ".join(gm.mixing_time(gm.rwm(target, 1), separation).notes)
    assert ("never crosses" in notes and "(70% of the mass)" in notes) == is_noted


@pytest.mark.parametrize(
    ("values", "limit", "expected"),
    [
        ([1, 3, 9, 27], "infinite", "keeps growing as the range widens (1, 3, 9, 27), so it may be infinite"),
        ([0.01, 0.03, 0.09, 0.27], "0", "does not settle as the range widens (0.01, 0.03, 0.09, 0.27)"),
        ([9e12, 2e12, 6e11, 1.47e11], "infinite", "does not settle"),
        ([0.27, 0.09, 0.03, 0.01], "0", "so it may be 0"),
        ([0.4510, 0.4511, 0.4512, 0.4513], "0", "(0.451, 0.4511, 0.4512, 0.4513)"),
        ([0.3, 0.3, 0.3, math.nan], "0", "cannot be computed"),
    ],
)
def test_reason_matches_quoted_values(values, limit, expected):
    grids = [{Key("gap"): Quantity("it", value, degenerate_limit=limit)} for value in values]
    (estimate,) = estimate_quantities(History(grids[-1], wider=list(itertools.pairwise(grids)))).values()
    assert not estimate.has_value
    assert expected in estimate.reason


@pytest.mark.parametrize("slope", [0, 2])
def test_independent_axes_have_one_worst_start_at_any_resolution(slope):
    fine, coarse = (
        gm.mixing_time(gm.gibbs(gm.Target(log_ridge=f"{slope}*d", res=n)), eps=0.1) for n in (3000, 300)
    )
    assert fine.t_mix == coarse.t_mix == 5  # the first t with 2·2^−t ≤ 0.1


def test_bounded_function_on_funnel_has_mean():
    def integrate_marginal(power):
        return integrate.quad(
            lambda s: stats.norm.pdf(2, 0, math.hypot(1, s)) / (1 + s * s) ** power, 0, math.inf
        )[0]

    target = gm.Target(log_density="normal_lpdf(2, b, 1) + normal_lpdf(b, 0, s) + cauchy_lpdf(s, 0, 1)")
    result = gm.mixing_time(gm.gibbs(target), "stationary", observe="1/(1 + s^2)")
    assert result.observed_stationary == pytest.approx(
        integrate_marginal(2) / integrate_marginal(1), rel=1e-6
    )


@pytest.mark.parametrize(
    ("log_density", "sampler", "observe", "exists"),
    [
        ("cauchy_lpdf(x, 3, 1)", gm.gibbs, "x", False),
        ("cauchy_lpdf(x, 3, 1)", gm.rwm, "x", True),
        ("-x^2/2", gm.rwm, "1/x", False),
    ],
)
def test_mean_at_step_is_withheld_only_if_nonexistent(log_density, sampler, observe, exists):
    run = gm.evolve(sampler(gm.Target(log_density=log_density)), 0.5, steps=2, observe=observe)
    assert math.isfinite(run.observed[-1]) == exists
    assert ("unsettled at the last step" in repr(run)) != exists
