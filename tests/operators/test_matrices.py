"""Chains from matrices and kernels."""

import tracemalloc

import explicit
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from refusals import refused
from scipy import sparse

import gridmix as gm

OZ = np.array([[2, 1, 1], [2, 0, 2], [1, 1, 2]]) / 4


@pytest.mark.parametrize(
    "form", [np.array, np.ndarray.tolist, np.float32, sparse.csr_matrix, sparse.coo_array, sparse.dok_array]
)
def test_every_matrix_type_gives_the_stationary_distribution(form):
    assert_allclose(gm.from_matrix(form(OZ)).target.law, [0.4, 0.2, 0.4])


def test_labels_in_a_file_name_a_start(tmp_path):
    (path := tmp_path / "oz.csv").write_text(
        ",rain,nice,snow\nrain,.5,.25,.25\nnice,.5,0,.5\nsnow,.25,.25,.5\n"
    )
    for chain in (gm.from_matrix(path), gm.from_matrix(OZ, labels="rain,nice,snow")):
        assert_allclose(gm.evolve(chain, "nice", steps=1).law(1), OZ[1])


@pytest.mark.parametrize(
    "matrix", [np.full((3, 3), 0.33), np.full((3, 3), 0.3333), np.full((7, 7), 1 / 7, np.float32)]
)
def test_rounded_rows_are_renormalised_in_a_copy(matrix):
    original = sparse.csr_array(matrix)
    assert_allclose(gm.from_matrix(original).matrix().toarray(), 1 / len(matrix), rtol=1e-15)
    assert (original.toarray() == matrix).all()


@pytest.mark.parametrize(
    ("matrix", "match"),
    [
        ([[0.5, 0.5], [0.5, 0.4]], r"row 2 \(state 1\) sums to 0.9"),
        ([[0.5, 0.5], [0.123456, 0.876]], "row 2"),
        ([[0.5, 0.5], [1.5, -0.5]], "row 2.* -0.5 in column 2"),
        ([[np.nan, 0.5], [0.5, 0.5]], "row 1.* nan in column 1"),
        ([[1e308, 1e308], [0.5, 0.5]], "row 1"),
        (np.zeros((2, 2)), "row 1"),
        (OZ.T, "transposed"),
        (OZ[:2], "shape"),
        ([], "shape"),
        (None, "shape"),
        ([[1, 0], [1]], "not an array"),
        (OZ * 1j, "real"),
        (sparse.csr_array(OZ * 1j), "real"),
    ],
)
def test_invalid_matrices_are_refused(matrix, match):
    with refused(match):
        gm.from_matrix(matrix)


def test_an_oversized_matrix_is_refused():
    with refused("states", gm.LimitError):
        gm.from_matrix(sparse.coo_array((10**13, 10**13)))


@pytest.mark.parametrize(
    ("matrix", "limit", "reason"),
    [
        ([[0, 1], [1, 0]], 1 / 2, "period 2"),
        (np.roll(np.eye(3), 1, axis=1), 2 / 3, "period 3"),
        (np.eye(2), 1 / 2, "reducible"),
        ([[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]], 0, "reducible"),
    ],
)
def test_chains_that_never_mix(matrix, limit, reason):
    run = gm.evolve(gm.from_matrix(matrix), 0)
    assert (run.status, run.t_mix, run.limit) == ("never", None, pytest.approx(limit))
    assert reason in run.reason


def test_transient_mass_decays_geometrically():
    run = gm.evolve(gm.from_matrix([[0.9, 0.1], [0, 1]]), "low")
    assert run.t_mix == 14
    assert_allclose(run.tv, 0.9**run.steps)


@given(size=st.integers(1, 8), seed=st.integers(0, 10_000), edge_probability=st.sampled_from([0, 0.1, 0.2]))
@pytest.mark.parametrize("has_diffuse_start", [False, True])
def test_the_limit_of_a_sparse_chain(has_diffuse_start, size, seed, edge_probability):
    rng = np.random.default_rng(seed)
    matrix = np.eye(size)[rng.integers(size, size=size)] + (rng.random((size, size)) < edge_probability)
    matrix /= matrix.sum(axis=1, keepdims=True)
    chain, law = (
        gm.from_matrix(matrix),
        rng.dirichlet(np.ones(size)) if has_diffuse_start else np.eye(size)[0],
    )
    assert_allclose(chain.target.law @ matrix, chain.target.law, atol=1e-15)
    late_distribution = law @ np.linalg.matrix_power(matrix, 840 * 16)
    run = gm.evolve(chain, law if size > 1 else 0, steps=1)
    assert run.limit == pytest.approx(explicit.tv(late_distribution, chain.target.law), abs=1e-10)


@given(size=st.integers(2, 6), seed=st.integers(0, 1000), decades=st.sampled_from([20, 100, 250]))
def test_the_stationary_distribution_is_accurate_in_its_small_entries(size, seed, decades):
    rng = np.random.default_rng(seed)
    matrix = 10 ** rng.uniform(-decades, 0, (size, size))
    matrix *= np.maximum(rng.random((size, size)) < 0.4, np.roll(np.eye(size), 1, axis=1))
    matrix /= matrix.sum(axis=1, keepdims=True)
    with mpmath.workdps(2000):
        flows = mpmath.matrix(matrix.T.tolist())
        for k in range(size):
            flows[k, k] -= sum(flows[:, k])
        flows[0, :] = mpmath.ones(1, size)
        expected = [float(mpmath.log(p)) for p in mpmath.lu_solve(flows, mpmath.eye(size)[:, 0])]
    assert_allclose(gm.from_matrix(matrix).target.density.log_masses, expected, rtol=1e-13, atol=1e-13)


def test_a_long_drifting_walk_is_never_made_dense():
    size = 50_000
    matrix = sparse.diags_array([0.75, 0.25], offsets=[-1, 1], shape=(size, size), format="lil")
    matrix[0, 0], matrix[-1, -1] = 0.75, 0.25
    matrix = matrix.tocsr()
    gm.evolve(gm.from_matrix(OZ), steps=1)
    tracemalloc.start()
    chain = gm.from_matrix(matrix)
    run, peak = gm.evolve(chain, "high", steps=5), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * size
    assert_allclose(run.tv, 1)
    assert_allclose(chain.target.density.log_masses, np.log(2 / 3) - np.log(3) * np.arange(size), rtol=1e-11)


@pytest.mark.parametrize("reversible", [True, False])
def test_a_large_well_connected_chain(reversible):
    size, rng = 8000, np.random.default_rng(0)
    ends = np.tile(np.arange(size), 4), np.concatenate([rng.permutation(size) for _ in range(4)])
    # Flows along permutations enter each state as they leave it, so the law is each state's total.
    flows = sparse.csr_array((np.ones(4 * size), ends)) + sparse.diags_array(rng.uniform(0, 9, size))
    flows = flows + flows.T if reversible else flows
    totals = flows.sum(axis=1)
    chain = gm.from_matrix(flows / totals[:, None])
    assert_allclose(chain.target.law, totals / totals.sum(), rtol=1e-12)
    assert chain.operator.is_reversible == reversible


@pytest.mark.parametrize(
    "definition",
    [
        {"kernel": "exp(-(y - rho*x)^2 / 2)", "parameters": {"rho": 0.6}},
        {"log_kernel": "-(y - 0.6*x)^2 / 2 + 1e3*x"},
        {"log_kernel": lambda y, x: -((y - 0.6 * x) ** 2) / 2},
    ],
)
def test_an_autoregression_has_geometrically_decaying_means(definition):
    run = gm.evolve(gm.from_kernel(gm.Interval(-15, 15, 150), **definition), 3.1, steps=9, observe="x")
    assert_allclose(run.observed, 3.1 * 0.6**run.steps, rtol=1e-10)


@pytest.mark.parametrize(
    ("arguments", "match"),
    [
        ((gm.Integers(0, 4), "y > x"), "zero for every y at x = 4"),
        ((gm.Integers(0, 4), "y - x"), "negative at x = 1, y = 0"),
        ((gm.Integers(0, 4),), "one formula"),
        ((gm.Integers(0, 2), OZ), "one formula"),
        (((0, 1), "1"), "Interval"),
    ],
)
def test_invalid_transition_densities_are_refused(arguments, match):
    with refused(match):
        gm.from_kernel(*arguments)
