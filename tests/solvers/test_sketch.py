"""The distributions from all starts by a sketch, against powers of the matrix."""

import numpy as np
import pytest
from scipy import sparse

import gridmix as gm
from gridmix.solvers.sketch import Sketch


def build_sparse_chain(seed, size=300):
    """Return a non-reversible chain with two weakly connected parts and ten unreachable states."""
    random = np.random.default_rng(seed)
    weights = random.random((size, size)) * (random.random((size, size)) < 0.05) + np.eye(size, k=1)
    weights[:150, 150:] *= 0.02
    weights[150:, :150] *= 0.05
    weights[:, :10] = 0.0
    return gm.from_matrix(sparse.csr_array(weights), normalise=True)


def build_systematic_metropolis(res, box=9):
    return gm.metropolis(gm.models.normal(0.8, box, res), scan="systematic")


def build_rotation(size=200):
    """Return a permutation chain, whose powers have no low-rank approximation."""
    return gm.from_matrix(np.roll(np.eye(size), 1, axis=1))


@pytest.mark.parametrize(
    ("build_chain", "t", "is_useful"),
    [
        *((lambda seed=seed: build_sparse_chain(seed), 24, True) for seed in range(4)),
        (lambda: build_systematic_metropolis(24, 6), 80, True),
        (build_rotation, 8, False),
    ],
)
def test_error_bound_holds_for_every_start(build_chain, t, is_useful):
    chain = build_chain()
    distributions = np.linalg.matrix_power(chain.matrix().toarray(), t // chain.period)
    sketch = Sketch(chain.operator, np.arange(chain.operator.size), t, 16)
    assert (np.abs(sketch.state(sketch.points) - distributions).sum(axis=1) / 2 <= sketch.errors).all()
    assert (sketch.errors.max() < 0.01) == is_useful


@pytest.mark.parametrize(
    "build_chain",
    [
        lambda: build_systematic_metropolis(40),
        lambda: gm.gibbs(gm.models.ising("lattice:3x4", 0.35, 0.05), scan="systematic"),
        lambda: gm.gibbs(gm.models.chain_diagonal(4, 3, 30), scan="systematic"),
    ],
)
def test_nonreversible_worst_start_matches_plain_steps(build_chain):
    messages = []
    with gm.progress.watching(messages.append):
        result = gm.mixing_time(chain := build_chain())
    assert any("sketching" in message for message in messages)
    assert result.t_mix_bounds == gm.mixing_time(chain, method="steps").t_mix_bounds == (result.t_mix,) * 2


def test_worst_distance_is_exact_despite_sketch_error():
    chain = build_systematic_metropolis(40)
    distributions = np.linalg.matrix_power(chain.matrix().toarray(), 32)
    assert gm.worst_distance(chain, 64) == pytest.approx(
        np.abs(distributions - chain.target.law.ravel()).sum(axis=1).max() / 2, abs=1e-10
    )


def test_state_with_small_exit_probability_determines_worst_start_and_gap():
    """The other eigenvalues fill a disc, so that only the first can be found."""
    size, random = 5000, np.random.default_rng(0)
    destinations = np.column_stack([np.roll(np.arange(size), -1), random.integers(size, size=(size, 3))])
    weights = sparse.csr_array((np.ones(4 * size), destinations.ravel(), np.arange(0, 4 * size + 1, 4)))
    chain = gm.from_matrix(
        weights + sparse.csr_array(([36.0], ([1234], [1234])), shape=weights.shape), normalise=True
    )
    distribution, matrix = np.eye(1, size, 1234)[0], chain.matrix()
    distances = [
        np.abs((distribution := distribution @ matrix) - chain.target.law).sum() / 2 for _ in range(100)
    ]
    result = gm.mixing_time(chain)
    assert (result.start, result.t_mix) == ((1234,), 1 + np.argmax(np.array(distances) <= 0.25))
    assert result.gap == pytest.approx(1 - distances[-1] / distances[-2], rel=1e-6)
