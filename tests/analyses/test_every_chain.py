"""Each analysis on each kind of chain, against explicit matrices."""

import os

import explicit
import numpy as np
import pytest
from analyses import zoo
from scipy.spatial.distance import pdist

import gridmix as gm

# One mild and one extreme case of each kind; GRIDMIX_TEST_SEEDS=20 tries twenty of each.
SEED_COUNT = int(os.environ.get("GRIDMIX_TEST_SEEDS", "0"))
CASE_KEYS = [
    (kind, seed) for k, kind in enumerate(zoo.KINDS) for seed in range(SEED_COUNT) or (k % 2, 2 + k // 2 % 2)
]
CASE_KEYS += [] if SEED_COUNT else [("drifting", 7), ("kernel", 15)]  # these have a nearly periodic part
# Non-reversible chains with a gap under 1e-11, which no eigensolver yet computes to six digits.
UNRESOLVED_GAPS = {("kernel", 3), ("kernel", 15), ("drifting", 7), ("transient", 2)}


@pytest.fixture(params=CASE_KEYS, ids="{0[0]}-{0[1]}".format)
def case(request):
    return zoo.draw(*request.param)


def get_middle_start(case):
    return case.starts[len(case.starts) // 2]


@pytest.mark.parametrize("eps", [0.25, 1e-7, 1e-12])
def test_worst_start(case, eps):
    result = gm.mixing_time(case.chain, eps=eps)
    if result.status == "never":
        assert not case.chain.operator.has_one_target or case.tv(2**1000)[case.find_cell(result.start)] > eps
        return
    zoo.assert_crossing(lambda t: case.tv(t)[case.starts].max(), result, eps, tolerance=2e-16 / eps + 1e-12)
    low = result.t_mix_bounds[0]
    assert low == 0 or case.tv(low - 1)[case.find_cell(result.start)] > eps * (1 - 1e-12) - 2e-16
    if case.tv(2**330)[case.starts].max() < eps / 2:
        assert result.status == "mixed" or eps < 1e-6
        assert case.tv(low + 1 + int(low * 2e-12 / eps))[case.starts].max() <= eps


def test_evolve(case):
    cell = get_middle_start(case)
    run = gm.evolve(case.chain, case.point(cell), eps=0.01)
    if run.status == "never":
        assert not case.chain.operator.has_one_target or run.limit == pytest.approx(case.tv(2**1000)[cell])
        return
    zoo.assert_crossing(lambda t: case.tv(t)[cell], run, 0.01)
    assert run.status == "mixed" or case.tv(2**330)[cell] > 0.01
    for k in {0, len(run.steps) // 2, len(run.steps) - 1}:
        assert run.tv[k] == pytest.approx(case.tv(int(run.steps[k]))[cell], abs=1e-9)


def test_evolve_to_a_very_large_step(case):
    cell, steps = get_middle_start(case), 10**30 + 1
    run = gm.evolve(case.chain, case.point(cell), steps=steps)
    expected = case.power(steps)[cell].astype(float)
    assert run.law(steps).ravel() == pytest.approx(expected, abs=2e-9)
    assert not case.chain.operator.has_one_target or run.tv[-1] == pytest.approx(
        explicit.tv(expected, case.target), abs=2e-9
    )


@pytest.mark.parametrize(("kind", "seed"), CASE_KEYS)
def test_gap(kind, seed):
    case = zoo.draw(kind, seed)
    if len(case.starts) > 12:
        period_matrix = case.power(len(case.steps))[np.ix_(case.starts, case.starts)].astype(float)
        second = np.sort(np.abs(np.linalg.eigvals(period_matrix)))[-2]
        expected, abs_tolerance = 1 - second ** (1 / len(case.steps)), 1e-13
    else:
        expected, abs_tolerance = zoo.compute_gap(case), 1e-300
    gap = gm.mixing_time(case.chain, "stationary").gap
    if gap is None and ((kind, seed) in UNRESOLVED_GAPS or (SEED_COUNT and not 1e-6 < expected < 0.99)):
        pytest.xfail(f"the gap {expected:.3g} is withheld")
    assert gap == pytest.approx(expected, rel=1e-6, abs=abs_tolerance)


@pytest.mark.parametrize("t", [0, 1, 5, 10**7 + 1])
def test_distances(case, t):
    laws = case.power(t)[case.starts].astype(float)
    assert gm.pair_distance(case.chain, t) == pytest.approx(
        pdist(laws, "cityblock").max(initial=0) / 2, abs=2e-9
    )
    if case.chain.operator.has_one_target:
        tv, mapped = explicit.tv(laws, case.target), gm.start_map(case.chain, t).ravel()
        assert gm.worst_distance(case.chain, t) == pytest.approx(tv.max(), abs=2e-9)
        assert mapped[case.starts] == pytest.approx(tv, abs=2e-9)
        assert np.isnan(np.delete(mapped, case.starts)).all()


@pytest.mark.parametrize("kind", ["cell", "distribution"])
def test_hitting(case, kind):
    size, random = len(case.target), np.random.default_rng(len(case.starts))
    inside = np.isin(range(size), [case.starts[-1], random.integers(size)])
    initial = (
        np.eye(size)[case.starts[0]]
        if kind == "cell"
        else np.isin(range(size), case.starts) * random.random(size)
    )
    shape, initial = case.chain.grid.shape, initial / initial.sum()
    start = case.point(case.starts[0]) if kind == "cell" else initial.reshape(shape)
    stopped = case.stopped(inside)

    def compute_survival(t):
        return float(initial @ stopped.power(t) @ ~inside)

    result = gm.hitting_time(case.chain, inside.reshape(shape), start)
    for k in {0, min(1, len(result.steps) - 1), len(result.steps) // 2, len(result.steps) - 1}:
        assert result.survival[k] == pytest.approx(compute_survival(int(result.steps[k])), abs=2e-9)
    assert result.probability == pytest.approx(1 - compute_survival(2**1100), abs=1e-9)
    if result.median is not None:
        low, high = result.median_bounds
        assert low == 0 or compute_survival(low - 1) > 0.5 - 1e-12
        assert compute_survival(high) <= 0.5 + 1e-12
    else:
        assert compute_survival(2**330) >= 0.5 - 1e-12
    assert result.mean == pytest.approx(
        zoo.compute_mean_hitting_time(stopped, initial, ~inside), rel=1e-8, abs=1e-12
    )


def test_observe(case):
    values = np.random.default_rng(1).normal(size=len(case.target))
    centred = values - case.target @ values
    variance = case.target @ centred**2
    observe = values.reshape(case.chain.grid.shape)
    is_constant = variance <= (1e-12 * (case.target @ values)) ** 2
    if is_constant or len(case.chain.operator.classes.periods) > 1:
        assert variance < 1e-20 or zoo.compute_gap(case) < 1e-12
        with pytest.raises(gm.InputError, match=r"constant under the target|closed classes"):
            gm.mixing_time(case.chain, "stationary", observe=observe)
        return
    result = gm.mixing_time(case.chain, "stationary", observe=observe)
    period = len(case.steps)
    pushed = [explicit.laws(case.steps[k:] + case.steps[:k], case.target * centred, 5) for k in range(period)]
    assert result.variance == pytest.approx(variance, rel=1e-6, abs=0)
    assert result.autocorrelation[:6] == pytest.approx(np.mean(pushed, axis=0) @ centred / variance, abs=1e-6)
    expected = zoo.compute_asymptotic_variance(case, values)
    assert result.asymptotic_variance == pytest.approx(expected, rel=1e-6, abs=1e-9 * variance)


@pytest.mark.parametrize("coupling", ["maximal", "monotone", "independent"])
def test_couple(case, coupling):
    size, (first, second) = len(case.target), case.starts[[0, -1]]
    steps = zoo.build_pair_steps(case, coupling)
    apart, start = 1 - np.eye(size).ravel(), np.eye(1, size**2, first * size + second)[0]
    result = gm.couple(case.chain, case.point(first), case.point(second), coupling=coupling, steps=12)
    assert result.apart == pytest.approx(explicit.laws(steps, start, 12) @ apart, abs=1e-12)
    laws = explicit.laws(case.steps, np.eye(size)[first] - np.eye(size)[second], 12)
    assert result.tv == pytest.approx(np.abs(laws).sum(axis=1) / 2, abs=1e-12)
    assert (result.apart >= result.tv).all()
    if size <= 6:
        full_result = gm.couple(case.chain, case.point(first), case.point(second), coupling=coupling)
        assert (full_result.apart >= full_result.tv).all()
    mean = zoo.compute_mean_lifetime(steps, start, apart)
    assert result.mean == pytest.approx(mean, rel=1e-6)
