"""Mixing times, gaps and efficiencies, against published values and explicit matrices."""

import itertools
import math

import explicit
import numpy as np
import pytest
from analyses import zoo
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import gridmix as gm
from gridmix.analyses.mixing.all_starts import StartSet
from gridmix.analyses.mixing.upper_bounds import compute_upper_bound
from gridmix.results.base import known_digits
from gridmix.solver_selection import SolverOptions, using_options


@pytest.mark.parametrize(
    ("A", "times", "gap"),
    [
        (10, [71, 93, 305, 977], 1.361726674e-2),
        (50, [1858, 2463, 8233, 26484], 5.045214627e-4),
        (250, [47233, 62643, 209519, 674111], 1.982437151e-5),
    ],
)
def test_diagonal_model_reference_times(A, times, gap):
    chain = gm.gibbs(gm.models.diagonal(A))
    result = [gm.mixing_time(chain, (0, 0), eps=eps) for eps in (0.25, "1/(2e)", 0.01, 1e-6)]
    assert [each.t_mix for each in result] == times
    assert result[0].gap == pytest.approx(gap, rel=1e-9)
    assert gm.mixing_time(chain).t_mix == times[0]


@pytest.mark.parametrize(
    ("build_chain", "t_mix"),
    [
        (lambda: gm.models.diagonal_scalar(250), 23616),
        (lambda: gm.gibbs(gm.models.ising("cycle:8", 1)), 173),
        (lambda: gm.gibbs(gm.models.hypercube(10)), 16),
        (lambda: gm.models.hypercube_weight(10), 16),
        (lambda: gm.gibbs(gm.models.normal(0.9, 40, 400)), 81),
    ],
)
def test_reference_worst_starts(build_chain, t_mix):
    assert gm.mixing_time(build_chain()).t_mix == t_mix


def build_mixture_sweep(c):
    """Return the matrix of the mixture's sweep u → v → u′ and the marginal of u, without gridmix."""
    x = np.linspace(-11.9, 11.9, 120)
    weights = sum(np.exp(-np.add.outer((x - centre) ** 2, (x - centre) ** 2) / 2) for centre in (c, -c))
    conditional = weights / weights.sum(axis=1, keepdims=True)
    return conditional @ conditional, weights.sum(axis=1) / weights.sum()


@pytest.mark.parametrize(("c", "t_mix"), [(3, 335), (5, 1553069), (7, 3.47636590e11)])
def test_mixture_reference_times(c, t_mix):
    result = gm.mixing_time(gm.gibbs(gm.models.mixture(c, 12, 120)), (0.1 - c, 0.1 - c))
    assert result.t_mix == pytest.approx(t_mix, rel=2e-9)


@pytest.mark.parametrize("c", [8.4, 9, 11])
def test_well_separated_mixtures_match_the_crossing_rate(c):
    # Long before mixing, the probability of the other mode grows linearly, at half the sweep's gap.
    sweep, distribution = build_mixture_sweep(c)
    crossed = explicit.laws([sweep], np.append(2 * distribution[:60], np.zeros(60)), 200)[:, 60:].sum(axis=1)
    gap = 2 * (crossed[200] - crossed[100]) / 100
    for scan, steps in (("systematic", 2), ("random", 4)):
        result = gm.mixing_time(gm.gibbs(gm.models.mixture(c, 12, 120), scan=scan))
        assert result.gap == pytest.approx(gap / steps, rel=1e-7, abs=0)
        assert result.t_mix == pytest.approx(steps * math.log(2) / gap, rel=1e-7)


@pytest.mark.parametrize("systematic", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_worst_and_bulk_starts_on_asymmetric_targets(seed, systematic):
    random = np.random.default_rng(seed)
    case = zoo.of_weights(np.exp(random.normal(0, 1 + seed, (9, 14))), systematic=systematic, random=random)
    masses = np.sort(case.target)[::-1]
    bulk = case.target >= masses[np.searchsorted(masses.cumsum(), 0.99)]
    times, laws = np.zeros(126, dtype=int), np.eye(126)
    for step in itertools.cycle(case.steps):
        if not (is_unmixed := explicit.tv(laws, case.target) > 0.05).any():
            break
        times, laws = times + is_unmixed, laws @ step
    for start, allowed in (("worst", times), ("bulk", times[bulk])):
        result = gm.mixing_time(case.chain, start, eps=0.05)
        assert result.t_mix == allowed.max() == times[case.find_cell(result.start)]


def test_worst_start_in_a_tail_also_reports_the_bulk_time():
    result = gm.mixing_time(chain := gm.gibbs(gm.models.normal(0.9, 8, 100)))
    assert result.t_mix == 50
    assert result.bulk["t_mix"] == gm.mixing_time(chain, "bulk").t_mix < 35
    assert "far out in a tail" in repr(result)


def test_bulk_excludes_a_closed_class_of_small_mass():
    case = zoo.of_weights([[1, 2, 0], [3, 1, 0], [0, 0, 1e-3]])
    assert gm.mixing_time(case.chain).status == "never"
    zoo.assert_crossing(lambda t: case.tv(t)[[0, 1, 3, 4]].max(), gm.mixing_time(case.chain, "bulk"), 0.25)


@pytest.mark.parametrize("systematic", [False, True])
@pytest.mark.parametrize("second", [1, 1 + 1e-7, 1.001])
def test_nearly_degenerate_tiny_gaps(systematic, second):
    weights = np.diag([1.0, 1.0, 1.0]) + 1e-12 * np.array([[0, 1, second], [1, 0, 1], [1, 1, 0]])
    case = zoo.of_weights(weights, systematic=systematic)
    result = gm.spectrum(case.chain, modes=2)
    assert result.gap == pytest.approx(zoo.compute_gap(case), rel=1e-9, abs=0)
    assert result.gaps == pytest.approx([result.gap] * 2, rel=1e-3, abs=0)


@pytest.mark.parametrize("scan", ["random", "systematic"])
def test_normal_spectrum_and_efficiency(scan):
    chain, rho = gm.gibbs(gm.models.normal(0.9, 9, 120), scan=scan), 0.9
    factors = rho ** np.arange(1, 4)
    expected = 1 - factors if scan == "systematic" else (1 - factors) / 2
    assert gm.spectrum(chain, modes=3).gaps == pytest.approx(expected, rel=1e-7)
    # u + v and u − v are eigenfunctions of the random scan; a systematic scan holds each u for two steps.
    slow, fast = (1 + rho) / 2, (1 - rho) / 2
    variance = slow * (1 + slow) / (1 - slow) + fast * (1 + fast) / (1 - fast)
    variance = variance if scan == "random" else 2 * (1 + rho**2) / (1 - rho**2)
    result = gm.mixing_time(chain, "mode", observe="u")
    assert (result.asymptotic_variance, 1 / result.ess_per_step) == pytest.approx([variance] * 2, rel=1e-7)
    assert result.autocorrelation[1] == pytest.approx((1 + rho**2) / 2)


def test_published_gaps():
    grid = gm.Grid(dict.fromkeys("uvw", gm.Interval(-7, 7, 22)))
    normal = gm.Target(grid, log_density="-(1.5*(u^2 + v^2 + w^2) - u*v - u*w - v*w)/2")
    assert gm.spectrum(gm.gibbs(normal)).gap == pytest.approx(1 / 9, rel=1e-6)
    assert gm.spectrum(gm.gibbs(normal, scan="systematic")).gap_per_sweep == pytest.approx(1 - 0.4522630574)
    assert gm.spectrum(gm.gibbs(gm.models.ising("cycle:12", 0.5))).gap == pytest.approx(
        (1 - math.tanh(1)) / 12
    )


def test_refinement_converges():
    result = gm.refine(gm.gibbs(gm.models.diagonal(250)), (0, 0))
    assert result.t_mix == result.refined[0]["t_mix"] == 47233
    assert result.refined[-1]["t_mix"] == 47225
    assert "settled" in repr(result)


def test_hypercube_cutoff_with_ten_thousand_bits():
    result = gm.mixing_time(gm.models.hypercube_weight(10_000))
    # TV at t = n·(ln n + c)/2 tends to erf(exp(−c/2)/√8), which is ¼ at c = 0.9010.
    assert result.t_mix == pytest.approx(5000 * (math.log(10_000) + 0.9010), abs=5)
    assert result.gap == pytest.approx(1e-4)


def test_exact_on_4096_states():
    chain = gm.gibbs(gm.models.ising("cycle:12", 0.4))
    assert gm.mixing_time(chain).t_mix == gm.evolve(chain, "high").t_mix


def list_bulk_cells(distribution):
    """Return the densest cells that together have 99% of the mass."""
    masses = np.sort(distribution)[::-1]
    return np.flatnonzero(distribution >= masses[np.searchsorted(masses.cumsum(), 0.99)])


@pytest.mark.parametrize("start", ["worst", "bulk"])
@pytest.mark.parametrize("kind", zoo.KINDS)
def test_search_without_budget_returns_valid_bounds(kind, start):
    case = zoo.draw(kind, 0)
    cells = case.starts if start == "worst" else list_bulk_cells(case.target)
    # The stationary distribution is computed on first use, which must be outside the budget.
    assert case.chain.equilibrium.law.sum() == pytest.approx(1)
    with using_options(SolverOptions(budget=0)):
        result = gm.mixing_time(case.chain, start, eps=0.1, method="steps")
    if kind in ("periodic", "reducible"):
        assert result.status == "never"
    else:
        assert result.t_mix_bounds[1] is not None
        zoo.assert_crossing(lambda t: case.tv(t)[cells].max(), result, 0.1)


@pytest.mark.parametrize(
    ("kind", "seed"),
    [(kind, seed) for kind in zoo.KINDS if kind not in ("periodic", "reducible") for seed in range(3)],
)
def test_upper_bound_holds_for_every_start(kind, seed):
    case = zoo.draw(kind, seed)
    exact, operator = gm.mixing_time(case.chain, eps=0.1), case.chain.operator
    if exact.status == "never":
        assert case.tv(2**1000)[case.starts].max() > 0.1
        return
    eigenpairs = operator.mode_search and operator.mode_search.modes(1)
    bound = compute_upper_bound(StartSet(operator), eigenpairs, 0.1, exact.t_mix_bounds[0])
    assert bound is not None
    assert case.tv(bound)[case.starts].max() <= 0.1


def test_nonreversible_walk_beyond_the_budget_returns_valid_bounds():
    size = 400
    identity = sparse.eye_array(size, format="csr")
    shift = identity[np.roll(np.arange(size), 1)]
    with using_options(SolverOptions(budget=1)):
        result = gm.mixing_time(gm.from_matrix(0.3 * shift + 0.1 * shift.T + 0.6 * identity), method="steps")
    # The matrix is circulant, so a Fourier transform gives the distribution at any t.
    factors = np.fft.fft(np.bincount([1, size - 1, 0], [0.3, 0.1, 0.6]))
    assert (result.status, result.gap) == ("bounded", pytest.approx(1 - abs(factors[1]), rel=1e-6))
    assert result.t_mix_bounds[1] is not None
    zoo.assert_crossing(lambda t: explicit.tv(np.fft.ifft(factors**t).real, np.ones(size)), result, 0.25)


@pytest.mark.parametrize("scan", ["random", "systematic"])
def test_efficiency_on_a_chain_too_large_to_eliminate(scan):
    # A bit is held for n steps, or for a geometric number of them with mean n.
    result = gm.mixing_time(gm.gibbs(gm.models.hypercube(13), scan=scan), "stationary", observe="weight")
    assert 1 / result.ess_per_step == pytest.approx(25 if scan == "random" else 13)


@given(
    st.integers(0, 30),
    st.integers(1, 999),
    st.sampled_from([0, 5]),
    st.integers(0, 10**6),
    st.integers(0, 99),
)
def test_no_unknown_digit_is_printed(power, leading_digits, last_digit, below, above):
    boundary = (10 * leading_digits + last_digit) * 10 ** (power + 12)
    low, high = boundary - below, boundary + above + 2
    text = known_digits(boundary, (low, high))
    mantissa, _, exponent = text.partition("e")
    digits = len(mantissa.replace(".", ""))
    unit = 10 ** (int(exponent) - digits + 1)
    assert all(abs(int(mantissa.replace(".", "")) * unit - end) <= unit // 2 for end in (low, high))
    assert digits >= 5
