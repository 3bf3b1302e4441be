import math
import tracemalloc

import explicit
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from refusals import refused

import gridmix as gm

pytestmark = pytest.mark.filterwarnings("ignore::gridmix.GridmixWarning")

GRID = gm.Grid(u=gm.Interval(0, 3, 3), v=gm.Integers(-2, 2))
WEIGHTS = np.array([[0, 1, 2, 0, 0], [3, 9, 9, 4, 0], [1, 0, 5, 2, 0]])
START_WEIGHTS = np.array([[1, 2, 0, 0, 0], [0, 0, 0, 3, 0], [0, 0, 4, 0, 0]])


def compute_initial_masses(start, target=None):
    return gm.evolve(gm.gibbs(target or gm.Target(GRID, weights=WEIGHTS)), start, steps=0).law(0)


@pytest.mark.parametrize(
    ("start", "cell"),
    [
        ("low", 1),
        ("high", 13),
        (" mode ", 6),
        ((1, -2), 5),
        ([3, 1], 13),
        ("0.2,0", 2),
        ("(1/2, -1)", 1),
        (np.array([2.5, -1]), 11),
    ],
)
def test_point_start_selects_its_cell(start, cell):
    assert compute_initial_masses(start).flat[cell] == 1


def test_distribution_start_is_normalised(tmp_path):
    np.savetxt(tmp_path / "law.csv", START_WEIGHTS, delimiter=",")
    np.save(tmp_path / "law.npy", START_WEIGHTS)
    for start in (
        START_WEIGHTS,
        START_WEIGHTS.tolist(),
        tmp_path / "law.csv",
        str(tmp_path / "law.npy"),
        lambda v, u: START_WEIGHTS[int(u), v + 2],
    ):
        assert_allclose(compute_initial_masses(start), START_WEIGHTS / 10)
    assert_allclose(compute_initial_masses("uniform"), (WEIGHTS > 0) / 9)
    assert_allclose(compute_initial_masses("stationary"), WEIGHTS / 36)


def test_univariate_start_distinguishes_point_from_distribution(tmp_path):
    target = gm.Target(weights=[1, 2, 3])
    (tmp_path / "law.csv").write_text("1\n0\n3\n")
    for start in (2, "2", [2]):
        assert compute_initial_masses(start, target).tolist() == [0, 0, 1]
    for start in ([1, 0, 3], tmp_path / "law.csv"):
        assert_allclose(compute_initial_masses(start, target), [0.25, 0, 0.75])


def test_start_precedence_is_keyword_label_point():
    chain = gm.from_matrix(np.full((4, 4), 0.25), labels=["high", "0", "a, b", "z"])
    assert [gm.evolve(chain, start).start for start in ("high", "0", "a, b", 0)] == ["z", "0", "a, b", "high"]


@pytest.mark.parametrize(
    ("start", "match"),
    [
        ((4, 0), "u = 4, off the grid"),
        ((1, 0.5), "v = 0.5, off the grid"),
        ((1, 0, 0), "3 coordinates"),
        ((), "0 coordinates"),
        ((math.nan, 0), "finite"),
        ("worst", "only mixing"),
        ("lowest", "no keyword"),
        ("", "no keyword"),
        ("x" * 10_000, "no keyword"),
        ({}, "no value for u"),
        (START_WEIGHTS.T, "shape"),
        (-START_WEIGHTS, "negative at u = 0.5, v = -2"),
        (0 * START_WEIGHTS, "zero in every cell"),
        ((1, 2), "u = 1.5, v = 2 has no conditional for u"),
        (lambda u, v: u, "u = 2.5, v = 2 has no conditional for u"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_start_is_rejected(start, match):
    with refused(match):
        compute_initial_masses(start)


@given(st.text("01,.-e()/ lowhig^x\n\0", max_size=12))
def test_any_text_gives_a_start_or_a_one_line_error(text):
    try:
        is_valid_outcome = compute_initial_masses(text).sum() == pytest.approx(1)
    except gm.GridmixError as error:
        is_valid_outcome = "\n" not in str(error)
    assert is_valid_outcome


def test_start_needs_a_conditional_only_for_the_first_update():
    chain = gm.gibbs(gm.Target(GRID, weights=WEIGHTS), scan="systematic", order="v,u")
    laws = explicit.laws(explicit.gibbs_steps(WEIGHTS, order=[1, 0]), np.eye(15)[9], 4)
    assert_allclose(gm.evolve(chain, (1, 2), steps=4).tv, explicit.tv(laws, WEIGHTS))


def test_metropolis_rejects_a_start_of_zero_density():
    with refused("zero at the start u = 0.5, v = -2"):
        gm.evolve(gm.metropolis(gm.Target(GRID, weights=WEIGHTS)), (0, -2))


def compute_band_density(u, v):
    return np.exp(-((u - 0.3) ** 2) - 3 * v) * (abs(u - v) < 0.2)


@pytest.mark.parametrize("profile", ["1", "0 <= d < 0.4", "(-0.5 < d < 0.3) * exp(-d)"])
@pytest.mark.parametrize("start", ["low", "high", "mode", "uniform", "stationary", compute_band_density])
def test_ridge_start_matches_dense_start(profile, start):
    grid = gm.Grid(u=gm.Interval(0, 0.75, 6), v=gm.Interval(0, 1, 8))
    ridge = gm.Target(grid, ridge=profile)
    if start is compute_band_density:
        start = lambda u, v: compute_band_density(u, v) * (u >= v)  # noqa: E731
    actual, expected = (
        gm.evolve(gm.gibbs(target), start, steps=3, at=[0], distance="kl", observe="u - v^2")
        for target in (ridge, gm.Target(grid, weights=ridge.law))
    )
    for name in ("tv", "kl", "observed"):
        assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-14)
    assert_allclose(actual.law(0), expected.law(0))
    assert_allclose(actual.snapshots.laws[0][0], expected.law(0))


@pytest.mark.parametrize("profile", ["exp(-(400*d)^2)", "0 < d < 0.01"])
@pytest.mark.parametrize("start", ["high", "mode", "uniform", "stationary", lambda u, v: u > v])
def test_ridge_start_needs_less_memory_than_one_dense_array(profile, start):
    def measure_peak_memory(res):
        tracemalloc.start()
        chain = gm.gibbs(gm.Target(gm.Grid(dict.fromkeys("uv", gm.Interval(0, 1, res))), ridge=profile))
        run = gm.evolve(chain, start, steps=2, at=[0, 2], observe=lambda u, v: u)
        assert [pictures[0].sum() for pictures in run.snapshots.laws] == pytest.approx([1, 1, 1])
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(150)  # loading the compiled loops also allocates memory
    assert measure_peak_memory(2500) < 8 * 2500**2


@pytest.mark.parametrize("form", ["ridge", "array", "metropolis"])
@pytest.mark.parametrize("start", [(0.9, 0.1), "uniform"])
def test_snapshot_pixels_sum_their_cells(form, start):
    grid = gm.Grid(u=gm.Interval(0, 1.03, 1030), v=gm.Interval(0, 0.515, 515))
    target = gm.Target(grid, ridge="exp(-9*abs(d - 0.2))")
    target = target if form == "ridge" else gm.Target(grid, weights=target.law)
    chain = gm.metropolis(target, proposal_sd=0.002) if form == "metropolis" else gm.gibbs(target)
    run = gm.evolve(chain, start, steps=2, at=[0, 2])
    for t, (picture,) in zip(run.at, run.snapshots.laws, strict=False):
        pooled = np.pad(run.law(t), [(0, 2), (0, 1)]).reshape(344, 3, 258, 2).sum(axis=(1, 3))
        assert_allclose(picture, pooled, rtol=1e-12)


def test_unknown_label_error_suggests_the_nearest(tmp_path):
    (file := tmp_path / "weather.csv").write_text(",rain,snow\nrain,0.5,0.5\nsnow,0.25,0.75\n")
    with pytest.raises(gm.InputError, match=r"a label such as .snow"):
        gm.evolve(gm.from_matrix(file), "Snow")
