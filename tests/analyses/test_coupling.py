"""Couplings of two distributions, and the meeting times of coupled chains."""

import math

import explicit
import numpy as np
import pytest
from analyses import zoo
from hypothesis import given
from hypothesis import strategies as st

import gridmix as gm

COUPLINGS = ["maximal", "monotone", "independent"]


def test_hypercube_meeting_time_is_the_coupon_collectors():
    result = gm.couple(gm.gibbs(gm.models.hypercube(10)), "low", "high", coupling="monotone", steps=30)
    assert (result.mean, result.apart[30]) == pytest.approx((29.2896825397, 0.3708628107), rel=1e-9)


def test_optimal_coupling_agrees_with_probability_one_minus_tv():
    assert gm.optimal_coupling([0.2, 0.5, 0.3], [0.3, 0.4, 0.3]).trace() == pytest.approx(0.9)


WEIGHTS = st.one_of(st.just(0.0), st.floats(0.1, 1), st.floats(-200, 0).map(lambda power: 10**power))


@given(st.lists(st.tuples(WEIGHTS, WEIGHTS), min_size=1, max_size=7))
def test_coupling_preserves_tiny_marginal_probabilities(weights):
    first, second = (
        np.array(distribution) + np.eye(len(distribution))[0] * (not any(distribution))
        for distribution in zip(*weights, strict=True)
    )
    first, second = first / first.sum(), second / second.sum()
    for couple, name in ((gm.optimal_coupling, "maximal"), (gm.monotone_coupling, "monotone")):
        joint = couple(first, second)
        assert joint == pytest.approx(zoo.build_coupling(first, second, name), abs=1e-14)
        assert joint.sum(axis=1) == pytest.approx(first, rel=1e-12, abs=0)
        assert joint.sum(axis=0) == pytest.approx(second, rel=1e-12, abs=0)


@pytest.mark.parametrize("coupling", COUPLINGS)
@pytest.mark.parametrize(("up", "down"), [(1e-30, 1e-40), (1e-40, 1e-30), (1e-13, 1e-13)])
def test_meeting_through_a_rare_transition(coupling, up, down):
    result = gm.couple(gm.from_matrix([[1 - up, up], [down, 1 - down]]), 0, 1, coupling=coupling)
    assert result.mean == pytest.approx(1 / (up + down), rel=1e-9)
    assert result.apart == pytest.approx(np.exp(-result.steps * (up + down)), abs=1e-9)
    assert result.tv == pytest.approx(result.apart, abs=1e-9)


@pytest.mark.parametrize("coupling", ["monotone", "independent"])
def test_meeting_time_matches_a_simulation(coupling):
    # Wide enough for the blocks of shifted distributions, and for the mean to come from iteration.
    x, random = np.arange(60), np.random.default_rng(0)
    cdfs = np.exp(-((20 * np.subtract.outer(x, x) / 60) ** 2)).cumsum(axis=1)
    pairs, apart = np.tile([[20], [40]], 4000), []
    while pairs.size:
        apart.append(pairs.shape[1] / 4000)
        uniform = random.random(pairs.shape if coupling == "independent" else pairs.shape[1])
        pairs = (cdfs[pairs] < (uniform * cdfs[pairs, -1])[..., None]).sum(axis=-1)
        pairs = pairs[:, pairs[0] != pairs[1]]
    result = gm.couple(gm.models.diagonal_scalar(20, 60), 20.5 / 60, 40.5 / 60, coupling=coupling, steps=300)
    assert result.apart == pytest.approx(apart[:301], abs=0.03)
    assert result.mean == pytest.approx(sum(apart), rel=0.05)
    assert "depends on res" in repr(result)


KERNELS = {
    "normal": lambda x, y: np.exp(-(((y - x) / 4) ** 2)),
    "turning back": lambda x, y: np.exp(-abs(y + 0.9 * x - 50) / 3) * (1 + y),
    "box": lambda x, y: 1.0 * (abs(y - x - 1) <= 6),
    "heavy tails": lambda x, y: 1 / (1 + (y - x) ** 2),
    "holding": lambda x, y: np.exp(-(((y - x) / 9) ** 2)) * (2 + np.sin(y)) + 20 * (x == y),
    "repeated rows": lambda x, y: np.exp(-abs(y - x // 5 * 4.0)) + 1e-7 * x * (y == 0),
}


@pytest.mark.parametrize("name", KERNELS)
def test_the_maximal_coupling_of_many_cells_against_its_definition(name):
    cells = np.arange(53)
    matrix = (rows := KERNELS[name](cells[:, None], cells)) / rows.sum(axis=1, keepdims=True)
    plans = np.array(
        [zoo.build_coupling(first, second, "maximal").ravel() for first in matrix for second in matrix]
    )
    step, distribution = plans * (1 - np.eye(53).ravel()), np.eye(1, 53**2, 3 * 53 + 47)[0]
    result = gm.couple(gm.from_matrix(matrix), 3, 47, steps=40)
    assert result.apart == pytest.approx(
        explicit.laws([step], distribution, 40).sum(axis=1), rel=1e-10, abs=1e-25
    )
    assert result.mean == pytest.approx(np.linalg.solve(np.eye(53**2) - step.T, distribution).sum(), rel=1e-8)


@pytest.mark.parametrize("steps", [None, 0, 9])
@pytest.mark.parametrize("coupling", COUPLINGS)
@pytest.mark.parametrize(("kind", "lag"), [("band", 1), ("band/systematic", 4), ("drifting", 3)])
def test_the_lag_bound(kind, lag, coupling, steps):
    case = zoo.draw(kind, 0)
    result, size = gm.couple(case.chain, coupling=coupling, lag=lag, steps=steps), len(case.target)
    laws = explicit.laws(case.steps, np.eye(size)[0], 2000)
    start = np.outer(laws[0], laws[lag]).ravel()
    apart = explicit.laws(zoo.build_pair_steps(case, coupling), start, 2000) @ (1 - np.eye(size).ravel())
    assert result.lag_bound == pytest.approx([apart[t::lag].sum() for t in result.steps], rel=1e-8)
    assert result.tv == pytest.approx(explicit.tv(laws[result.steps], case.target), abs=1e-12)
    assert (result.lag_bound >= result.tv).all()


def test_copies_that_may_never_meet():
    result = gm.couple(zoo.of_weights(np.diag([1, 3])).chain)
    assert (result.mean, result.probability, result.apart[-1]) == pytest.approx(
        (math.inf, 0.25, 0.75), rel=1e-14
    )


def test_state_limit_error_suggests_a_size():
    with pytest.raises(gm.LimitError, match="res 32 would fit"):
        gm.couple(gm.gibbs(gm.models.diagonal(10)))
    with pytest.raises(gm.LimitError, match="res 500 would fit"):
        gm.couple(gm.models.diagonal_scalar(10, 501))
    with pytest.raises(gm.LimitError, match="10 sites"):
        gm.couple(gm.gibbs(gm.models.hypercube(11)))


def test_mean_meeting_time_of_a_long_death_chain():
    """Both copies decrement together with probability ½, so they meet when the upper one reaches 0."""
    size = 240
    matrix = (np.eye(size) + np.eye(size, k=-1)) / 2
    matrix[0, 0] = 1
    result = gm.couple(gm.from_matrix(matrix), 100, size - 1, coupling="monotone", steps=10)
    assert result.mean == pytest.approx(2 * (size - 1), rel=1e-9)
