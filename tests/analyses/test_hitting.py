"""Hitting times."""

import math

import mpmath
import numpy as np
import pytest
from analyses import zoo

import gridmix as gm

WEATHER_MATRIX = [[0.5, 0.25, 0.25], [0.5, 0, 0.5], [0.25, 0.25, 0.5]]


@pytest.mark.parametrize(("A", "mean"), [(10, 44.99963144), (50, 1025.413341), (250, 25391.15211)])
def test_scalar_model_reference_means(A, mean):
    result = gm.hitting_time(gm.models.diagonal_scalar(A), "abs(u - 0.5) <= 0.05", steps=10)
    assert result.mean == pytest.approx(mean, rel=1e-9)


@pytest.mark.parametrize("into", ["x == 2", lambda x: x > 1, [False, False, True]])
def test_set_as_formula_function_or_mask(into):
    assert gm.hitting_time(gm.from_matrix(WEATHER_MATRIX), into).mean == pytest.approx(10 / 3)


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_start_in_the_set_has_time_zero(kind):
    chain = zoo.draw(kind, 1).chain
    result = gm.hitting_time(chain, np.ones(chain.grid.shape, dtype=bool))
    assert (result.mean, result.median, result.probability, result.survival.tolist()) == (0, 0, 1, [0])


@pytest.mark.parametrize("method", ["elimination", "iteration"])
@pytest.mark.parametrize("kind", [kind for kind in zoo.KINDS if kind not in ("reducible", "transient")])
def test_stationary_start_matches_the_explicit_matrix(kind, method):
    case = zoo.draw(kind, 0)
    inside = np.arange(len(case.target)) % 4 == 1
    result = gm.hitting_time(
        case.chain, inside.reshape(case.chain.grid.shape), "stationary", steps=3, method=method
    )
    stopped = case.stopped(inside)
    assert result.mean == pytest.approx(
        zoo.compute_mean_hitting_time(stopped, case.target, ~inside), rel=1e-9
    )
    assert result.survival == pytest.approx(
        [float(case.target @ stopped.power(t) @ ~inside) for t in range(4)]
    )


@pytest.mark.parametrize(("probability", "median"), [(0.2, None), (0.8, 2)])
def test_set_with_hitting_probability_below_one(probability, median):
    chain = gm.from_matrix([[1, 0, 0], [(1 - probability) / 2, 0.5, probability / 2], [0, 0, 1]])
    result = gm.hitting_time(chain, "x == 2", 1)
    assert (result.mean, result.probability, result.median) == (math.inf, pytest.approx(probability), median)
    assert result.to_json()["mean"] is None
    assert f"probability {probability}" in repr(result)


def test_set_outside_the_support_is_never_hit():
    result = gm.hitting_time(zoo.of_weights([[1, 1], [1, 0]]).chain, "u + v == 2")
    assert (result.mean, result.probability, result.median) == (math.inf, 0, None)


@pytest.mark.parametrize("scan", ["random", "systematic"])
def test_hitting_time_between_well_separated_modes(scan):
    result = gm.hitting_time(gm.gibbs(gm.models.mixture(9, 12, 24), scan=scan), "u > 5", (-9, -9))
    x = np.linspace(-11.5, 11.5, 24)
    weights = sum(np.exp(-np.add.outer((x - c) ** 2, (x - c) ** 2) / 2) for c in (9, -9))
    with mpmath.workdps(80):
        # From a row outside the set to a column, and back; a random scan may also redraw the same axis.
        conditionals, transitions = (
            zoo.precise(weights / weights.sum(axis=1, keepdims=True)),
            mpmath.zeros(41),
        )
        transitions[:17, 17:], transitions[17:, :17] = conditionals[:17, :], conditionals[:, :17]
        survives = transitions * mpmath.ones(41, 1)
        transitions = transitions if scan == "systematic" else (transitions + mpmath.diag(survives)) / 2
        mean = mpmath.lu_solve(mpmath.eye(41) - transitions, survives)[3]
    assert result.mean == pytest.approx(float(mean), rel=1e-9)
    assert result.median == pytest.approx(result.mean * math.log(2), rel=1e-7)
