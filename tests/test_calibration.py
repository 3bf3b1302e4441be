"""The oracles and the scoring of `make coverage`, and a slice of its families."""

import math

import numpy as np
import pytest
from cases import INFINITE, UNDEFINED, ZERO, Case, Truth, build_exact_truths
from densities import BivariateNormal, build_normal_mixture
from execution import Answer, Worker, compute_answer
from families import FAMILIES, build_case, select_families
from gibbs_oracle import compute_box_hitting_truths, compute_gibbs_truths
from kernel_oracle import (
    build_barker_proposal,
    build_hastings_kernel,
    build_normal_proposal,
    build_slice_kernel,
    compute_hitting_truths,
    compute_hmc_acceptance,
    compute_kernel_truths,
    compute_mixing_truths,
    compute_unadjusted_truths,
)
from normal_oracle import (
    compute_leapfrog_proposal,
    compute_log_normal,
    compute_normal_gibbs_truths,
    compute_normal_ula_truths,
    compute_planar_acceptance,
    compute_systematic_mixing_time,
)
from quadrature import build_normal_edges, integrate_moments
from run import main
from scoring import Score, score_answer, summarise_scores

SEED = 0
NORMAL = build_normal_mixture([], [0], [1])
CORRELATED = BivariateNormal((3, -1), (0.5, 20), 0.8)
CHAIN_COUNT = 100_000


def assert_covers(truths, tolerance, **expected):
    """Each expected value is within the truth's uncertainty, which is below the relative `tolerance`."""
    for key, value in expected.items():
        assert abs(truths[key].value - value) <= truths[key].uncertainty + 1e-12, key
        assert truths[key].uncertainty <= tolerance * abs(value), key


def get_values(truths):
    return {key: truth.value for key, truth in truths.items()}


def assert_matches_sample(truth, sample):
    assert abs(truth.value - sample.mean()) < 4 * sample.std() / math.sqrt(len(sample))


def compute_normal_kernel_truths(log_proposal, tail_gap=1):
    kernel = build_hastings_kernel(NORMAL.log_density, log_proposal)
    return compute_kernel_truths(NORMAL.log_density, NORMAL.edges, kernel, tail_gap)


def simulate_hitting_times(advance, is_inside, start):
    states, times = np.tile(np.array(start, float), (CHAIN_COUNT, 1)), []
    while len(states):
        states = advance(states)
        inside = is_inside(states)
        states = states[~inside]
        times.append(np.full(inside.sum(), len(times) + 1))
    return np.concatenate(times)


def test_quadrature_matches_step_density():
    truths = integrate_moments(lambda x: np.log(np.where(x < 0.2, 3, 1)), [0, 0.2, 1])
    assert_covers(truths, 1e-12, observed_stationary=0.54 / 1.4, log_z=math.log(1.4))


@pytest.mark.parametrize("scan", ["random", "systematic"])
@pytest.mark.parametrize("line", [None, (30, -95)])
def test_gibbs_oracle_matches_normal_closed_form(scan, line):
    truths = compute_gibbs_truths(CORRELATED.compute_log_density, *CORRELATED.edges, scan, line)
    expected = get_values(compute_normal_gibbs_truths(CORRELATED.covariance, scan))
    assert_covers(truths, 1e-9, observed_stationary=3, variance=0.25, **expected)


def test_gibbs_oracle_matches_order_statistics():
    """The smaller and the larger of two independent draws have maximal correlation 1/2."""

    def compute_log_density(x, y):
        return np.where(x < y, compute_log_normal(x, 0, 1) + compute_log_normal(y, 0, 1), -np.inf)

    edges = build_normal_edges(0, 1, 20)
    truths = compute_gibbs_truths(compute_log_density, edges, edges, "random", (1, 0))
    moments = {"observed_stationary": -(math.pi**-0.5), "variance": 1 - 1 / math.pi}
    assert_covers(truths, 1e-9, gap=1 / 4, log_z=-math.log(2), **moments)


def test_kernel_oracle_matches_acceptance_closed_forms():
    walk = compute_normal_kernel_truths(build_normal_proposal(lambda x: x, 2.4))
    assert_covers(walk, 1e-4, acceptance=2 / math.pi * math.atan(2 / 2.4))
    langevin = compute_normal_kernel_truths(build_normal_proposal(lambda x: x / 2, 1))
    assert_covers(langevin, 1e-4, acceptance=1 - 2 / math.pi * math.atan(1 / 8))


@pytest.mark.parametrize("coefficient", [0.6, -0.6])
def test_kernel_oracle_matches_autoregression(coefficient):
    truths = compute_normal_kernel_truths(build_normal_proposal(lambda x: coefficient * x, 0.8))
    assert_covers(truths, 1e-6, gap=0.4, ess_per_step=(1 - coefficient) / (1 + coefficient))


def test_kernel_oracle_omits_gap_at_essential_spectrum():
    assert "gap" not in compute_normal_kernel_truths(build_normal_proposal(lambda x: 0 * x, 2))


def test_slice_oracle_matches_exponential_closed_form():
    """On exp(−x) a step is x′ = U·(x + E), so E[x′ | x] = (x + 1)/2."""
    truths = compute_kernel_truths(np.negative, [0, 30], build_slice_kernel(np.negative), 0)
    assert_covers(truths, 1e-4, ess_per_step=1 / 3)


def test_barker_oracle_matches_simulation():
    random = np.random.default_rng(SEED)
    x, z = random.normal(size=(2, CHAIN_COUNT)) * [[1], [1.5]]
    z *= np.where(random.random(CHAIN_COUNT) < 1 / (1 + np.exp(z * x)), 1, -1)
    ratios = np.exp((x**2 - (x + z) ** 2) / 2) * (1 + np.exp(z * x)) / (1 + np.exp(-z * (x + z)))
    truths = compute_normal_kernel_truths(build_barker_proposal(NORMAL.gradient, 1.5))
    assert_matches_sample(truths["acceptance"], np.minimum(ratios, 1))


def test_ula_oracle_matches_normal_closed_form():
    proposal = build_normal_proposal(lambda x: x / 2, 1)
    truths = compute_unadjusted_truths(NORMAL.log_density, [-11, 12], proposal)
    assert_covers(truths, 1e-4, **get_values(compute_normal_ula_truths(np.eye(1), 1)))
    assert_covers(truths, 1e-9, variance=4 / 3, gap=1 / 2)


def test_hmc_oracles_agree():
    coefficient, sd = compute_leapfrog_proposal(0.7, 3)
    expected = compute_normal_kernel_truths(build_normal_proposal(lambda x: coefficient * x, sd))
    truths = compute_hmc_acceptance(NORMAL.log_density, NORMAL.gradient, NORMAL.edges, 0.7, 3)
    assert truths["acceptance"].value == pytest.approx(expected["acceptance"].value, rel=1e-5)


def test_planar_acceptance_matches_isotropic_closed_form():
    assert compute_planar_acceptance(np.eye(2), [2, 2]) == pytest.approx(1 - 0.5**0.5)


def test_mixing_oracles_agree():
    """After step t, systematic Gibbs has the TV of an autoregression after step t − 1."""
    kernel = build_hastings_kernel(NORMAL.log_density, build_normal_proposal(lambda x: 0.96 * x, 0.28))
    truths = compute_mixing_truths(NORMAL.log_density, NORMAL.edges, kernel, 3)
    assert_covers(truths, 0.02, t_mix=compute_systematic_mixing_time(0.96, 3)["t_mix"].value - 1)


def test_hitting_oracle_matches_simulation():
    random = np.random.default_rng(SEED)

    def advance(x):
        y = random.normal(x, 1.5)
        return np.where(np.log(random.random(x.shape)) < (x**2 - y**2) / 2, y, x)

    kernel = build_hastings_kernel(NORMAL.log_density, build_normal_proposal(lambda x: x, 1.5))
    times = simulate_hitting_times(advance, lambda x: abs(x[:, 0] - 1) < 0.3, [-1])
    assert_matches_sample(compute_hitting_truths(NORMAL.edges, kernel, (0.7, 1.3), -1)["mean"], times)


def test_box_hitting_oracle_matches_simulation():
    random, normal = np.random.default_rng(SEED), BivariateNormal((0, 0), (1, 1), 0.6)

    def advance(states):
        updated = random.integers(2, size=(len(states), 1)) == [0, 1]
        return np.where(updated, random.normal(0.6 * states[:, ::-1], 0.8), states)

    times = simulate_hitting_times(advance, lambda s: ((s > [0, -1]) & (s < [1, 2])).all(axis=1), [-2, 0.5])
    box = (0, 1), (-1, 2)
    truths = compute_box_hitting_truths(normal.compute_log_density, *normal.edges, box, (-2, 0.5))
    assert_matches_sample(truths["mean"], times)


def test_scoring_detects_miss_withheld_and_nonexistent_numbers():
    truths = {"a": Truth(1), "b": Truth(1, 0.05), "c": Truth(1), "d": INFINITE, "e": ZERO, "f": UNDEFINED}
    numbers = {"a": (1.05, 0.1), "b": (1.25, 0.1), "d": (13.2, 0.1), "e": (0.0, 0.0)}
    scores = score_answer(truths, Answer(numbers))
    assert [score.key for score in scores if score.is_miss] == ["b", "d"]
    assert [score.key for score in scores if score.is_withheld] == ["c"]
    assert [score.key for score in scores if score.is_nonexistent] == ["d"]
    assert scores[1].ratio == pytest.approx(2)
    summary = summarise_scores(scores)
    assert (summary.miss_fraction, summary.withheld_fraction) == (2 / 4, 1 / 3)
    assert summary.worst_ratio == math.inf


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2.9], True),
        ([3.1], False),
        ([2, 2], False),
        ([math.nan], False),
        ([None] * 2, True),
        ([None] * 3, False),
    ],
)
def test_criterion_applies_each_limit(values, expected):
    scores = [Score("x", Truth(0), value, 1) for value in values + [0] * (100 - len(values))]
    assert summarise_scores(scores).passed == expected


def test_refusal_withholds_every_number():
    answer = compute_answer(Case("x", {"x": None}, build_exact_truths(variance=1)))
    assert not answer.numbers
    assert "improper" in answer.reasons["variance"]


def test_timeout_withholds_every_number():
    answer = Worker().run_case(NORMAL.build_case(), timeout=1e-3)
    assert not answer.numbers
    assert "timeout" in answer.reasons["variance"]


def test_case_depends_only_on_seed_family_and_index():
    first, other_seed, other_index, repeated = (
        str(build_case(seed, "jump_step", index)) for seed, index in ((3, 0), (4, 0), (3, 2), (3, 0))
    )
    assert first == repeated
    assert len({first, other_seed, other_index}) == 3


def test_families_are_selected_by_name_or_kind():
    assert select_families([]) == list(FAMILIES)
    assert select_families(["sampler_mala"]) == ["sampler_mala"]
    assert select_families(["tail", "tail_pareto"]) == [name for name in FAMILIES if name.startswith("tail")]
    with pytest.raises(ValueError, match="unknown family 'tails'"):
        select_families(["tails"])


def test_command_prints_summary_and_exit_status(capsys):
    command_line = ["--only", "smooth_one_axis", "--index", "0", "--jobs", "1"]
    assert main(command_line) == 0
    assert main([*command_line, "--timeout", "0.001"]) == 1
    assert "WITHHELD --seed 0 --only smooth_one_axis --index 0: variance" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("family", "index"),
    [
        ("smooth_normal_2d", 0),
        ("smooth_mean_variance", 1),
        ("smooth_glm", 0),
        ("constrained_truncation", 1),
        ("constrained_order", 0),
        ("jump_step", 0),
        ("jump_indicator", 1),
        ("jump_hitting", 1),
        ("tail_student", 1),
        ("tail_inverse_gamma", 0),
        ("modes_mixture", 1),
        ("modes_spike", 1),
        ("modes_period", 0),
        ("sampler_rwm", 3),
        ("sampler_mala", 1),
        ("sampler_ula", 1),
        ("sampler_slice", 2),
    ],
)
def test_stated_errors_cover_truths(family, index):
    case = build_case(SEED, family, index)
    scores = score_answer(case.truths, compute_answer(case))
    assert [str(score) for score in scores if score.is_miss or score.is_withheld] == [], str(case)
