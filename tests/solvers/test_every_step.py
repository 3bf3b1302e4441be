"""A curve of every step, evaluated from the slowest eigenpairs, against plain sums and explicit matrices."""

import explicit
import numpy as np
import pytest
from analyses import zoo
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gridmix as gm
from gridmix.linalg.decays import compute_decaying_norms
from gridmix.targets.start import Point

STEPS = 601
RING = np.eye(9) + np.roll(np.eye(9), 1, axis=1)
EDGE_CASES = {
    "ring": lambda: zoo.of_weights(RING),
    "ring/systematic": lambda: zoo.of_weights(RING, systematic=True),
    "nearly alternating": lambda: zoo.of_matrix(np.array([[1e-3, 1.0], [1.0, 3e-3]])),
    "pieces": lambda: zoo.wells([1e-2, 0, 1e-3]),
    "pieces/systematic": lambda: zoo.wells([1e-2, 0, 1e-3], systematic=True),
    "independent axes": lambda: zoo.of_weights(np.outer([1, 2], [3, 1, 2]), systematic=True),
}
REVERSIBLE = ("band", "band/systematic", "ridge", "three-axes", "ising", "metropolis", "mixed", "reversible")
CASES = EDGE_CASES | {
    f"{kind}-{seed}": lambda k=kind, s=seed: zoo.draw(k, s) for kind in REVERSIBLE for seed in (0, 4)
}


@pytest.fixture
def evaluated_counts():
    """The number of steps that each use of the eigenpairs evaluated, from the progress messages."""
    evaluated_counts = set()

    def record_count(message):
        if message.endswith("steps from the slowest eigenpairs"):
            evaluated_counts.add(int(message.split()[1].replace(",", "")))

    with gm.progress.watching(record_count):
        yield evaluated_counts


@given(st.integers(1, 8), st.integers(1, 900), st.integers(1, 3000), st.floats(-6, 1), st.integers(0, 99))
def test_norms_of_decaying_vectors(term_count, entries, count, power, seed):
    random = np.random.default_rng(seed)
    rates = np.sort(10 ** random.uniform(power - 2, power, term_count)) * (np.arange(term_count) >= seed % 2)
    vectors = random.normal(size=(term_count, entries)) * (random.random((term_count, 1)) < 0.9)
    expected = np.abs(np.exp(-np.outer(np.arange(count), rates)) @ vectors).sum(axis=1)
    result = compute_decaying_norms(np.array_split(vectors, 2, axis=1), rates, count)
    assert_allclose(result, expected, rtol=1e-11, atol=1e-14 if not vectors.all() else 1e-200)


@pytest.mark.parametrize("name", CASES)
def test_tv_and_snapshots(name, evaluated_counts):
    case = CASES[name]()
    distributions = explicit.laws(case.steps, np.eye(len(case.target))[case.starts[0]], STEPS)
    run = gm.evolve(
        case.chain, case.point(case.starts[0]), steps=STEPS, at=[3, 400, STEPS], eps=1e-3, method="modes"
    )
    assert sum(evaluated_counts) > 200
    assert_allclose(run.tv, expected := explicit.tv(distributions, case.target), rtol=0, atol=1e-12)
    assert run.t_mix == (np.argmax(expected <= 1e-3) or None)
    assert run.at == (3, 400, STEPS)
    if len(case.chain.grid.axes) <= 2:
        assert_allclose(
            [distribution[0].ravel() for distribution in run.pictures.value.laws[:3]],
            distributions[list(run.at)],
            atol=1e-12,
        )


@pytest.mark.parametrize(
    "name", ["ring", "band-0", "three-axes-0", "ising-0", "metropolis-0", "reversible-0"]
)
def test_survival_keeps_relative_accuracy(name, evaluated_counts):
    case = CASES[name]()
    inside = np.arange(len(case.target)) == case.starts[-1]
    distributions = explicit.laws(case.stopped(inside).steps, np.eye(len(inside))[case.starts[0]], STEPS)
    result = gm.hitting_time(
        case.chain,
        inside.reshape(case.chain.grid.shape),
        case.point(case.starts[0]),
        steps=STEPS,
        method="modes",
    )
    assert sum(evaluated_counts) > 200
    assert_allclose(result.survival, expected := distributions @ ~inside, rtol=1e-10, atol=1e-230)
    assert result.median == np.argmax(expected <= 0.5)


def test_hitting_time_ignores_unreachable_states():
    chain = gm.from_matrix([[0.5, 0.5, 0], [0.3, 0.3, 0.4], [0, 0.001, 0.999]])
    result = gm.hitting_time(chain, "x == 1", 0, steps=STEPS, method="modes")
    assert_allclose(result.survival, 0.5**result.steps, rtol=1e-10)


@pytest.mark.parametrize("scan", ["random", "systematic"])
@pytest.mark.parametrize(("A", "steps"), [(10, 3000), (250, 40_000)])
def test_long_run_selects_eigenpairs_and_matches_plain_steps(A, steps, scan, evaluated_counts):
    chain = gm.gibbs(gm.models.diagonal(A), scan=scan)
    run, plain = gm.evolve(chain, (0.1, 0.11), steps=steps), np.empty(steps)
    assert sum(evaluated_counts) > steps / 2
    chain.operator.build_advance()(
        chain.operator.begin(Point(chain.target, chain.grid.cell((0.1, 0.11)))), 1, plain
    )
    assert_allclose(run.tv[1:], plain, rtol=0, atol=1e-11)
    assert np.diff(run.tv).max() <= 1e-14
