"""`check` against samplers that are simulated here, in a few lines of NumPy each."""

import json
import math
import re

import numpy as np
import pytest
from refusals import refused
from scipy import stats

import gridmix as gm
from gridmix import cli
from gridmix.api.comparison.check_law import Experiment, compute_references
from gridmix.api.comparison.check_statistic import goodness_of_fit, mixture_tail

NORMAL, RHO = "-x^2/2", 0.9
TILTED = "-(x^2 - 1.8*x*y + y^2)/0.38"


def metropolis_hastings(x, steps, rng, sd, drift=0.0, ratio_drift=None):
    """On N(0, 1), proposing N((1 − drift)·x, sd²). The accept step assumes `ratio_drift`."""
    keep = 1 - (drift if ratio_drift is None else ratio_drift)
    for _ in range(steps):
        y = (1 - drift) * x + sd * rng.standard_normal(len(x))
        log_ratio = (x * x - y * y) / 2 + ((y - keep * x) ** 2 - (x - keep * y) ** 2) / (2 * sd**2)
        x = np.where(np.log(rng.random(len(x))) < log_ratio, y, x)
    return x


def gibbs(start, count, steps, rng, spread=1.0):
    """A random scan on the tilted normal."""
    points, rows = np.tile(start, (count, 1)), np.arange(count)
    for _ in range(steps):
        k = rng.integers(2, size=count)
        points[rows, k] = rng.normal(RHO * points[rows, 1 - k], spread * math.sqrt(1 - RHO**2))
    return points


@pytest.fixture(scope="module")
def normal():
    return gm.Target(log_density=NORMAL)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_uniform(p_values):
    """Failures at two levels are within the central 99.9% of their binomial distributions."""
    for level in (0.02, 0.25):
        low, high = stats.binom.interval(0.999, len(p_values), level)
        assert low <= (np.array(p_values) < level).sum() <= high


@pytest.mark.parametrize("draws", [100, 20_000, 10**6])
def test_false_positive_rate_equals_level(normal, rng, draws):
    """After 3 steps of ULA from 2 the distribution is normal, so each bin's probability is known."""
    chain = gm.ula(normal, step=1)
    (reference,) = compute_references(chain, Experiment.from_start(chain, 2, 3), draws)
    inner = stats.norm(2 / 8, math.sqrt(1 + 1 / 4 + 1 / 16)).cdf(reference.mesh.edges(0)[1:-1])
    probabilities = np.diff([0, *inner, 1])
    assert_uniform(
        [goodness_of_fit(reference, 1.0 * rng.multinomial(draws, probabilities)).p_value for _ in range(200)]
    )


def test_false_positive_rate_equals_level_with_atom_at_start(normal, rng):
    chain = gm.rwm(normal, sd=2.4)
    (reference,) = compute_references(chain, Experiment.from_start(chain, 1.234, 2), 5_000)
    simulated = (metropolis_hastings(np.full(5_000, 1.234), 2, rng, 2.4) for _ in range(200))
    counts = (np.bincount(reference.mesh.blocks([x]), minlength=reference.law.size) for x in simulated)
    assert_uniform([goodness_of_fit(reference, 1.0 * count).p_value for count in counts])


def test_one_step_of_a_kernel_that_is_built_by_quadrature(normal, rng):
    """Its result is noisy, and lacks the extreme tails. Two leapfrog steps on N(0, 1) are a linear map."""
    leap = np.array([[1 - 0.72, 1.2], [-1.2 * (1 - 0.36), 1 - 0.72]])
    before = np.stack([np.full(10**6, 2.0), rng.standard_normal(10**6)])
    after = leap @ leap @ before
    is_accepted = np.log(rng.random(10**6)) < (before**2 - after**2).sum(axis=0) / 2
    chain, draws = gm.hmc(normal, step=1.2, leaps=2), np.where(is_accepted, after[0], 2.0)
    assert gm.check(chain, draws, start=2, steps=1)
    assert not gm.check(gm.hmc(normal, step=1.25, leaps=2), draws[:20_000], start=2, steps=1)


@pytest.mark.parametrize("cells", [None, 60])
def test_million_draws_with_singular_lines(rng, cells):
    """The fixed grid is coarse, and the start is not one of its midpoints."""
    axis = gm.Interval(-6, 6, cells) if cells else gm.Interval()
    chain = gm.gibbs(gm.Target(gm.Grid(x=axis, y=axis), log_density=TILTED))
    assert gm.check(chain, gibbs([2.03, 1.36], 10**6, 3, rng), start=(2.03, 1.36), steps=3, level=0.01)
    wide = gm.check(chain, gibbs([2.03, 1.36], 10**5, 3, rng, spread=1.05), start=(2.03, 1.36), steps=3)
    assert wide.p_value < 1e-6


@pytest.mark.parametrize(
    ("sampler", "correct", "incorrect"),
    [
        (lambda target: gm.mala(target, step=1), {"sd": 1, "drift": 0.5}, {"ratio_drift": 0}),
        (lambda target: gm.mala(target, step=1), {"sd": 1, "drift": 0.5}, {"ratio_drift": -0.5}),
        (lambda target: gm.mala(target, step=1), {"sd": 1, "drift": 0.5}, {"drift": -0.5}),
        (lambda target: gm.rwm(target, sd=0.8), {"sd": 0.8}, {"sd": 0.64}),
    ],
    ids=["no Hastings term", "wrong sign in the ratio", "wrong sign", "variance for sd"],
)
def test_implementation_errors_are_detected(normal, rng, sampler, correct, incorrect):
    def run_check(arguments):
        draws = metropolis_hastings(np.full(20_000, 2.0), 5, rng, **arguments)
        return gm.check(sampler(normal), draws, start=2, steps=5)

    assert run_check(correct).passed
    assert run_check(correct | incorrect).p_value < 1e-9


def test_invariance_check_detects_only_errors_that_change_stationary_distribution(normal, rng):
    starts = normal.draw(20_000, seed=1)[:, 0]
    assert gm.check(normal, metropolis_hastings(starts, 5, rng, sd=0.64))
    narrow = gm.check(normal, metropolis_hastings(starts, 5, rng, sd=1, drift=0.5, ratio_drift=0))
    assert not narrow
    assert any(text.startswith("too many draws with x between -") for text in narrow.departures)


def test_finite_chain_by_its_labels(rng):
    matrix, labels = np.array([[0.9, 0.1, 0], [0.2, 0.5, 0.3], [0, 0.4, 0.6]]), ["dry", "fog", "wet"]
    chain = gm.from_matrix(matrix, labels=labels)
    draws = rng.choice(labels, 2_000, p=(matrix @ matrix)[0])
    result = gm.check(chain, draws, start="dry", steps=2)
    counts = [(draws == label).sum() for label in labels]
    pearson = stats.chisquare(counts, 2_000 * (matrix @ matrix)[0]).pvalue
    assert result.p_value == pytest.approx(pearson, rel=0.1)
    assert result.start == "dry"
    assert not gm.check(chain, ["wet"] + ["dry"] * 900 + ["fog"] * 100, start="dry", steps=1)


def test_draws_from_the_chain_on_a_fixed_grid_pass_too(rng):
    chain = gm.metropolis(gm.Target(gm.Grid(x=gm.Interval(-5, 5, 40)), log_density=NORMAL), proposal_sd=1)
    law = np.linalg.matrix_power(chain.matrix().toarray(), 3)[chain.grid.cell([2.01])]
    assert gm.check(chain, rng.choice(chain.grid.values("x"), 200_000, p=law), start=2.01, steps=3)


def test_chain_given_by_its_transition_density(rng):
    chain = gm.from_kernel(gm.Interval(-7, 7), "exp(-(y - x/2)^2/2)")
    assert gm.check(chain, rng.normal(0.5, 1.25**0.5, 20_000), start=2, steps=2)
    assert not gm.check(chain, rng.normal(1, 1, 20_000), start=2, steps=2)
    assert gm.check(chain, rng.normal(0, (4 / 3) ** 0.5, 20_000))


def test_initial_distribution_beyond_target_range(normal, rng):
    draws = metropolis_hastings(rng.normal(5, 2, 20_000), 2, rng, sd=1)
    assert gm.check(gm.rwm(normal, sd=1), draws, start=lambda x: np.exp(-((x - 5) ** 2) / 8), steps=2)


def test_rounded_draws_pass(normal, rng):
    assert gm.check(normal, rng.standard_normal(10**6).round(2))


def test_few_outliers_fail(normal, rng):
    result = gm.check(normal, np.append(rng.standard_normal(20_000), [40] * 6))
    assert not result.passed
    assert "least mass: 6" in result.departures[-1]


@pytest.mark.parametrize("bad", [-0.5, 1.5])
def test_draw_outside_the_support(rng, bad):
    target = gm.Target(gm.Grid(x=gm.Interval(0, 2)), density="(x < 1)*x")
    draws = np.append(np.sqrt(rng.random(500)), [0.0, 1.0])
    assert gm.check(target, draws).outside == 0
    result = gm.check(target, np.append(draws, bad))
    assert (result.passed, result.p_value, result.outside) == (False, 0, 1)
    assert f"position 502 (from 0), at x = {bad}" in result.departures[0]


def test_serially_correlated_draws_are_noted(normal, rng):
    path = np.convolve(rng.standard_normal(5_000), np.full(100, 0.1), "valid")
    assert "independent chains" in gm.check(normal, path).notes[0]


def test_invalid_arguments_are_rejected(normal):
    draws = np.zeros(200)
    for subject, given, options, message in [
        (normal, draws[:99], {}, "99 draws are too few"),
        (normal, draws, {"level": 5}, "level is 5"),
        (normal, draws, {"start": 0, "steps": 1}, "a target takes no steps"),
        (gm.gibbs(normal), draws, {"steps": 1}, "steps is given alone"),
        (draws, normal, {}, "give a chain or a target"),
    ]:
        with refused(message):
            gm.check(subject, given, **options)


@pytest.mark.parametrize("degrees", [1, 2, 30])
def test_saddlepoint_tail(degrees):
    for probability in (0.9, stats.chi2.sf(degrees, degrees), 1e-3, 1e-9):
        result = mixture_tail(3 * stats.chi2.isf(probability, degrees), np.full(degrees, 3.0))
        assert result == pytest.approx(probability, rel=0.1)
    # Pairs of equal weights give a sum of two exponentials.
    assert mixture_tail(40, np.array([1.0, 1, 2, 2])) == pytest.approx(
        2 * math.exp(-10) - math.exp(-20), rel=0.1
    )


def test_command_saves_and_sets_its_status(tmp_path, rng, capsys):
    options = [
        "--log-density",
        TILTED,
        "--start",
        "x=1,y=2",
        "--steps",
        "2",
        "--json",
        "--out",
        str(tmp_path / "run"),
    ]
    for spread, status in ((1.0, 0), (1.5, 1)):
        draws = gibbs([1.0, 2.0], 2_000, 2, rng, spread)
        np.savetxt(tmp_path / "draws.csv", draws[:, ::-1], delimiter=",", header="y,x", comments="")
        assert cli.run(["check", str(tmp_path / "draws.csv"), *options]) == status
        printed = json.loads(capsys.readouterr().out)
        assert (printed["passed"], printed["draws"]) == (not status, 2_000)
    loaded = gm.load(tmp_path / "run")
    assert loaded.to_json() | {"out": printed["out"]} == printed
    assert "FAILED" in repr(loaded)
    assert sum(row["observed"] for row in loaded.bins if row["view"] == "y") == 2_000
    assert (tmp_path / "run" / "residuals.png").exists()
    assert len(gm.plot.residuals(loaded).axes) == 5


def test_excess_at_start_is_reported_and_excluded_from_density_bins():
    draws = metropolis_hastings(np.ones(20_000), 2, np.random.default_rng(1), 2.0)
    draws[:3_000] = 1.0
    result = gm.check(gm.rwm(gm.Target(log_density=NORMAL), sd=2), draws, start=1, steps=2)
    assert result.departures[0].startswith("too many chains are still at or near the start")
    low, high = map(float, re.search(r"x between (\S+) and (\S+):", result.departures[0]).groups())
    levels = -(draws[(draws < low) | (draws > high)] ** 2) / 2
    rows = [row for row in result.bins if row["view"] == "by density"]
    assert sum(row["observed"] for row in rows) == pytest.approx(len(levels), abs=10)
    for k, row in enumerate(rows[1:], start=1):
        boundary = float(re.search(r"about ([-+.\de]+)", row["region"])[1])
        assert sum(entry["observed"] for entry in rows[:k]) == pytest.approx(
            (levels < boundary).sum(), abs=300
        )
