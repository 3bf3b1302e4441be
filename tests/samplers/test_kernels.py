"""On a fixed grid each sampler is exactly the discrete chain, which is written out here pair by pair."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joint import (
    STEP_SIZE,
    apply_hastings_acceptance,
    build_hastings_matrix,
    build_proposal_case,
    build_skewed_target,
    build_slice_matrix,
)
from scipy import special

import gridmix as gm
from gridmix.discretization.accepted_transitions import AcceptedTransitions
from gridmix.discretization.normal_step import build_log_step_table

pytestmark = pytest.mark.filterwarnings("ignore::gridmix.GridmixWarning")

SHAPES = [(37,), (19, 11), (5, 6, 9)]


def get_kernel(chain):
    return chain.kernels[0]


def assert_kernel_equals(chain, matrix, tolerance=1e-12):
    kernel, unit_vectors = get_kernel(chain), np.eye(len(matrix))
    np.testing.assert_allclose(
        [kernel.push(unit_vector) for unit_vector in unit_vectors], matrix, rtol=0, atol=tolerance
    )
    np.testing.assert_allclose(
        [kernel.pull(unit_vector) for unit_vector in unit_vectors], matrix.T, rtol=0, atol=tolerance
    )
    np.testing.assert_allclose(kernel.sparse_matrix.toarray(), matrix, rtol=0, atol=tolerance)


@pytest.mark.parametrize("sharpness", [1, 300], ids=["mild", "thousands of decades"])
@pytest.mark.parametrize(
    ("name", "shape"),
    [(name, shape) for name in ("rwm", "mala", "barker", "independence") for shape in SHAPES]
    + [("hastings", shape) for shape in SHAPES[:2]],
    ids=str,
)
def test_a_proposal_is_accepted_by_metropolis_hastings(name, shape, sharpness):
    target, points, logs, slopes = build_skewed_target(shape, sharpness)
    step = STEP_SIZE if sharpness == 1 or name != "mala" else 1.0
    chain, densities = build_proposal_case(name, target, points, slopes, step)
    matrix, acceptance = build_hastings_matrix(logs, densities)
    assert_kernel_equals(chain, matrix, 1e-12 if name in ("rwm", "independence", "hastings") else 2e-8)
    assert get_kernel(chain).acceptance == pytest.approx(acceptance, abs=1e-8)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_ula_redraws_points_outside_a_bounded_support(shape):
    target, points, _, slopes = build_skewed_target(shape)
    densities = build_proposal_case("mala", target, points, slopes)[1].sum(axis=2)
    chain, matrix = gm.ula(target, STEP_SIZE), special.softmax(densities, axis=1)
    assert_kernel_equals(chain, matrix, 1e-9)
    run, stationary = gm.evolve(chain, "low", steps=5), np.linalg.matrix_power(matrix, 2**20)[0]
    laws = np.array([np.linalg.matrix_power(matrix, t)[0] for t in range(6)])
    assert run.bias == pytest.approx(abs(stationary - target.law.ravel()).sum() / 2, abs=1e-7)
    assert run.tv == pytest.approx(abs(laws - stationary).sum(axis=1) / 2, abs=1e-7)
    assert run.tv_target == pytest.approx(abs(laws - target.law.ravel()).sum(axis=1) / 2, abs=1e-7)


@given(st.lists(st.sampled_from([0, 1e-200, 0.5, 1, 1, 2, 7]), min_size=2, max_size=12).filter(any))
def test_the_slice_sampler_averages_over_levels_with_ties_and_holes(weights):
    assert_kernel_equals(gm.slice_sampler(gm.Target(weights=weights)), build_slice_matrix(np.array(weights)))


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 7), st.sampled_from([1, 150, 2000]))
def test_rwm_on_tables_with_holes_and_any_range_of_weights(seed, rows, columns, spread):
    rng = np.random.default_rng(seed)
    logs = np.where(rng.random((rows, columns)) < 0.2, -np.inf, spread * rng.integers(-3, 3, (rows, columns)))
    logs[0, 0] = 0
    points = np.argwhere(np.ones_like(logs))
    lattice = special.logsumexp(-((np.arange(-50, 51) / 0.9) ** 2) / 2)
    log_proposal = (-(((points - points[:, None]) / 0.9) ** 2) / 2 - lattice).sum(axis=2)
    inside, matrix = np.ix_(*[logs.ravel() > -np.inf] * 2), np.eye(logs.size)
    matrix[inside] = apply_hastings_acceptance(logs[logs > -np.inf], log_proposal[inside])[0]
    assert_kernel_equals(gm.rwm(gm.Target(log_density=logs), 0.9), matrix)


@pytest.mark.parametrize("sd", [0.03, 0.2, 2.4])
def test_rwm_on_one_axis_is_metropolis(sd):
    target = build_skewed_target((37,))[0]
    rwm_run, metropolis_run = (
        gm.evolve(chain, "low", steps=30)
        for chain in (gm.rwm(target, sd), gm.metropolis(target, proposal_sd=sd))
    )
    np.testing.assert_allclose(rwm_run.tv, metropolis_run.tv, rtol=0, atol=1e-12)


@pytest.mark.parametrize("max_stored_entries", [0, 2**19])
def test_transitions_that_are_not_stored_are_recomputed(max_stored_entries):
    target, points, log_densities, _ = build_skewed_target((40, 30))
    log_proposal = np.full((len(points), len(points)), -math.log(len(points)))
    transitions = AcceptedTransitions(
        target, [log_proposal], "uniform", max_stored_entries=max_stored_entries
    )
    matrix = apply_hastings_acceptance(log_densities, log_proposal)[0]
    expected = matrix.sum(axis=0) - matrix.diagonal()
    np.testing.assert_allclose(transitions.push(np.ones(len(points))), expected, rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize("shape", SHAPES[:2], ids=str)
@pytest.mark.parametrize("sharpness", [1, 300])
def test_hmc_is_in_exact_detailed_balance(shape, sharpness):
    target = build_skewed_target(shape, sharpness)[0]
    chain = gm.hmc(target, 0.4 / math.sqrt(sharpness), 3)
    matrix = get_kernel(chain).sparse_matrix.toarray()
    flow = target.law.reshape(-1, 1) * matrix
    assert matrix.min() >= 0
    np.testing.assert_allclose(matrix.sum(axis=1), 1, rtol=1e-13)
    np.testing.assert_allclose(flow, flow.T, rtol=1e-9, atol=1e-250)
    assert_kernel_equals(chain, matrix)


@pytest.mark.parametrize(
    "gradient",
    [
        ["1 - 4*x^3/9 - x - y", "-x - y"],
        lambda x, y: (1 - 4 * x**3 / 9 - x - y, -x - y),
        lambda y, x: np.array([1 - 4 * x**3 / 9 - x - y, -x - y]),
        lambda x, y: [1 - 4 * math.pow(x, 3) / 9 - x - y, -x - y],
    ],
    ids=["formulas", "function", "by name", "one point at a time"],
)
def test_a_user_gradient_equals_the_exact_one(gradient):
    target = build_skewed_target((9, 7))[0]
    assert_kernel_equals(
        gm.mala(target, 0.8, gradient=gradient), get_kernel(gm.mala(target, 0.8)).matrix().toarray(), 1e-9
    )


def test_finite_differences_of_a_function_match_the_exact_gradient():
    target = build_skewed_target((9, 7))[0]
    function_target = gm.Target(target.grid, log_density=lambda x, y: x - (x + y) ** 2 / 2 - x**4 / 9)
    assert_kernel_equals(gm.mala(function_target, 0.8), gm.mala(target, 0.8).matrix().toarray(), 2e-8)


def test_ula_accepts_a_table_with_a_gradient():
    target = build_skewed_target((37,))[0]
    table, gradient = gm.Target(target.grid, weights=target.law), "1 - x - 4*x^3/9"
    assert_kernel_equals(gm.ula(table, 0.8, gradient=gradient), gm.ula(target, 0.8).matrix().toarray())


def test_a_normal_increment_preserves_its_variance_on_graded_cells():
    grid = gm.Target(gm.Grid(x=gm.Interval()), density="1/(1 + x^2)").grid
    table = np.exp(build_log_step_table(grid, 0, 1.0, is_adaptive=True))
    points, widths = grid.values("x"), grid.widths("x")
    assert widths.max() > 1000
    np.testing.assert_allclose(widths[:, None] * table, (widths[:, None] * table).T, rtol=1e-12, atol=1e-200)
    np.testing.assert_allclose(table.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose((table * (points - points[:, None]) ** 2).sum(axis=1)[1:-1], 1, atol=0.02)
