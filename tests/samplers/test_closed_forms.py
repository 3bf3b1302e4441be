"""On an adaptive grid, results match independent values for the continuous sampler."""

import math

import numpy as np
import pytest
from scipy import stats

import gridmix as gm


def build_univariate_target(log_density, low=-math.inf):
    return gm.Target(gm.Grid(x=gm.Interval(low)), log_density=log_density)


def build_standard_normal(axis_count):
    names = "xyz"[:axis_count]
    squares = " + ".join(f"{name}^2" for name in names)
    return gm.Target(gm.Grid(dict.fromkeys(names, gm.Interval())), log_density=f"-({squares})/2")


NORMAL, EXPONENTIAL, CORRELATED = (
    build_standard_normal(1),
    build_univariate_target("-x", 0),
    gm.models.normal(0.9),
)


def compute_mixing(chain, start="mode", **options):
    return gm.mixing_time(chain, start=start, observe=chain.grid.names[0], **options)


def approximate(value, relative_error=0.002):
    return pytest.approx(value, rel=relative_error)


@pytest.mark.parametrize(
    ("axis_count", "sd", "acceptance", "ess"),
    [
        (1, 2.4, 2 / math.pi * math.atan(2 / 2.4), 0.22744),
        (2, 1.7, 0.35235, 0.13397),
        (3, 1.39, 0.315, 0.09524),
    ],
)
def test_rwm_on_standard_normals(axis_count, sd, acceptance, ess):
    chain = gm.rwm(build_standard_normal(axis_count), sd)
    result = compute_mixing(
        chain if axis_count < 3 else chain.on(chain.target.fixed())
    )  # the check on three axes is slow
    assert (result.acceptance, result.ess_per_step) == (approximate(acceptance, 0.01), approximate(ess, 0.01))
    assert result.evaluations_per_step == 1


def test_rwm_from_a_start_in_the_tail():
    run = gm.evolve(gm.rwm(NORMAL, 0.5), (10,), distance="w1")
    assert (run.t_mix, run.tv[50], run.w1["x"][50]) == (62, approximate(0.48805), approximate(1.65636))


@pytest.mark.parametrize("step", [0.3, 1, 1.8])
def test_mala_acceptance_rate_on_the_normal(step):
    result = compute_mixing(gm.mala(NORMAL, step))
    assert result.acceptance == approximate(1 - 2 / math.pi * math.atan(step**3 / 8), 1e-4)
    assert step != 1 or result.ess_per_step == approximate(0.35719)


def test_barker_acceptance_rate_on_the_normal():
    """The integral of min(π(x)·q(x, y), π(y)·q(y, x)), by the midpoint rule."""
    x, spacing = np.linspace(-7, 7, 1001, retstep=True)
    flow = stats.norm.pdf(x) * 2 * stats.norm.pdf(x[:, None], x, 2) * stats.logistic.cdf((x - x[:, None]) * x)
    assert compute_mixing(gm.barker(NORMAL, 2)).acceptance == approximate(
        np.minimum(flow, flow.T).sum() * spacing**2, 2e-4
    )


@pytest.mark.parametrize("step", [1, 1.9])
def test_ula_stationary_variance_bias_and_gap(step):
    result, variance = compute_mixing(gm.ula(NORMAL, step)), 1 / (1 - step**2 / 4)
    crossing = math.sqrt(math.log(variance) / (1 - 1 / variance))
    bias = 2 * (stats.norm.cdf(crossing) - stats.norm.cdf(crossing / math.sqrt(variance)))
    assert (result.variance, result.bias) == (approximate(variance), approximate(bias))
    assert result.gap == approximate(1 - abs(1 - step**2 / 2))


def test_hmc_acceptance_rate_on_the_normal():
    result = compute_mixing(gm.hmc(NORMAL, 1.2, 2))
    assert (result.acceptance, result.evaluations_per_step) == (approximate(0.923367, 1e-4), 3)


def test_hmc_is_antithetic_beyond_a_quarter_period():
    chain = gm.hmc(NORMAL, 0.05, 50)
    result = compute_mixing(chain)
    assert result.ess_per_step == approximate(math.tan(2.5 / 2) ** 2, 0.004)
    assert result.autocorrelation[1] == approximate(math.cos(2.5))
    assert gm.spectrum(chain, modes=2).gaps[:2] == approximate(
        1 - abs(math.cos(2.5)) ** np.arange(1, 3), 0.005
    )


def test_the_slice_sampler_on_the_exponential():
    result = compute_mixing(gm.slice_sampler(EXPONENTIAL), (6,), eps=0.01)
    assert (result.gap, result.ess_per_step, result.t_mix) == (approximate(1 / 2), approximate(1 / 3), 8)


@pytest.mark.parametrize("rate", [0.3, 0.8])
def test_independence_gap_is_the_minimum_density_ratio(rate):
    assert compute_mixing(gm.independence(EXPONENTIAL, f"{rate} * exp(-{rate}*x)")).gap == approximate(
        rate, 0.005
    )


def test_hastings_always_accepts_a_reversible_proposal():
    result = compute_mixing(gm.hastings(NORMAL, "exp(normal_lpdf(x_new, 0.6*x, 0.8))"))
    assert (result.acceptance, result.gap, result.ess_per_step) == (
        approximate(1, 1e-4),
        approximate(0.4),
        approximate(0.4 / 1.6),
    )


@pytest.mark.parametrize(
    ("sampler", "step", "acceptance", "t_mix", "ess"),
    [
        (gm.rwm, 1, 0.3140, 27, 0.03512),
        (gm.mala, 0.5, 0.708, 33, 0.02588),
        (gm.barker, 0.7, 0.6125, 30, 0.02755),
    ],
)
def test_normal_proposals_on_the_correlated_normal(sampler, step, acceptance, t_mix, ess):
    result = compute_mixing(sampler(CORRELATED, step), (3, 3))
    assert (result.acceptance, result.t_mix, result.ess_per_step) == (
        approximate(acceptance, 0.004),
        t_mix,
        approximate(ess, 0.004),
    )


def test_hmc_on_the_correlated_normal():
    result = compute_mixing(gm.hmc(CORRELATED, 0.4, 3), (3, 3))
    assert (result.acceptance, result.ess_per_step) == (approximate(0.8663), approximate(0.196, 0.005))


@pytest.mark.parametrize(
    ("sampler", "expected_acceptance"), [(gm.rwm, 0.35), (gm.mala, 0.574), (gm.barker, 0.574), (gm.hmc, 0.8)]
)
def test_default_step_sizes_are_scaled_and_tuned(sampler, expected_acceptance):
    chain = sampler(gm.Target(log_density="-((a - 1e6)/1e-3)^2/2 - (b/50)^2/2"))
    first, second = chain.settings.get("sd") or chain.settings["step"]
    assert second / first == approximate(50 / 1e-3, 0.01)
    assert chain.acceptance == pytest.approx(expected_acceptance, abs=0.02)


def test_joint_proposals_use_an_adaptive_grid_for_the_diagonal_model():
    default_model, fixed_model = gm.models.diagonal(5), gm.models.diagonal(5, res=30)
    assert (gm.gibbs(default_model).grid.shape, gm.rwm(fixed_model).grid.shape) == ((500, 500), (30, 30))
    for chain in (gm.rwm(default_model), gm.mix(gm.gibbs(default_model), gm.slice_sampler(default_model))):
        assert chain.is_chosen
        assert chain.grid.size < 100**2


@pytest.mark.parametrize(
    "build_chain",
    [
        lambda: gm.rwm(build_univariate_target("-log(1 + x^2)")),
        lambda: gm.mala(NORMAL, 2.2),
        lambda: gm.mala(build_univariate_target("-x^4/4"), 1),
        lambda: gm.independence(EXPONENTIAL, "2*exp(-2*x)"),
    ],
    ids=["rwm, heavy tail", "mala, long step", "mala, light tail", "independence, thin proposal"],
)
def test_a_zero_gap_is_reported_as_unsettled(build_chain):
    result = gm.mixing_time(build_chain(), start=(0.5,))
    assert (result.gap, any(words in result.unsettled["gap"] for words in ("is 0", "may be 0"))) == (
        None,
        True,
    )
    assert 1 <= result.t_mix_bounds[1] < 10


def test_mala_with_a_wrong_sign_in_the_ratio_samples_the_cubed_density():
    """A user's own matrix for MALA with this defect, which a library once shipped."""
    target = gm.Target(gm.Grid(x=gm.Interval(-6, 6, 120)), log_density="-x^2/2")
    x, step = target.grid.values("x"), 0.2
    proposal, wrong_reverse = (
        stats.norm.logpdf(x, x[:, None] * (1 + sign * step**2 / 2), step) for sign in (-1, 1)
    )
    accepted = 0.1 * np.exp(
        proposal + np.minimum((x[:, None] ** 2 - x**2) / 2 + wrong_reverse.T - wrong_reverse, 0)
    )
    result = compute_mixing(gm.from_matrix(accepted + np.diag(1 - accepted.sum(axis=1)), target=target))
    assert result.variance == approximate(1 / 3, 0.01)


def test_a_discontinuous_proposal_has_the_exact_acceptance_rate():
    """Given the step z, Metropolis accepts 2·Φ(−|z|/2) on a standard normal."""
    chain, steps = gm.hastings(NORMAL, "(abs(x_new - x) < 1) / 2"), (np.arange(1000) + 0.5) / 1000
    assert chain.acceptance == approximate(2 * stats.norm.cdf(-steps / 2).mean())


def test_ula_default_step_size_is_reduced_near_a_pole_of_the_gradient():
    chain = gm.ula(build_univariate_target("2*log(x) - x", 0))
    assert chain.equilibrium.law @ chain.grid.values("x") == approximate(3, 0.05)
