"""The contract of every kind of operator, checked against dense matrices built cell by cell."""

import math
from dataclasses import dataclass
from functools import cache

import explicit
import joint
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import gridmix as gm
from gridmix import costs
from gridmix.compiled import threads
from gridmix.operators.grid_operator import GridOperator
from gridmix.operators.stepping import push_state
from gridmix.targets.start import start_of

pytestmark = pytest.mark.filterwarnings("ignore::gridmix.GridmixWarning")

STEP_COUNT = 7
EDGE_SHAPES = [
    (1, 1),
    (1, 3),
    (2, 1),
    (2, 2),
    (3, 5),
    (31, 3),
    (2, 32),
    (33, 4),
    (5, 63),
    (64, 2),
    (3, 65),
    (129, 3),
]


@dataclass
class Case:
    """A chain, its steps as dense matrices, and its target up to a constant."""

    chain: gm.Chain
    steps: list
    weights: np.ndarray


def draw_weights(shape, *, decades=1, holes=0.0, seed=0):
    rng = np.random.default_rng(seed)
    weights = 10 ** rng.uniform(-decades, 0, shape) * (rng.random(shape) >= holes)
    weights.flat[rng.integers(weights.size)] = 1.0
    return weights


def draw_underflowing_weights(shape):
    """Return weights with lines of so little mass that the operator must use logs."""
    weights = draw_weights(shape)
    weights[0] *= 1e-280
    weights[1:, ..., -1] *= 1e-200 if len(shape) > 1 else 1
    return weights


def build_scan_arguments(grid, scan):
    """Return the keyword arguments of `scan` for gridmix, and for the oracle."""
    count = len(grid.axes)
    order = {"forwards": list(range(count)), "rotated": [*range(1, count), 0]}.get(scan)
    if order:
        return {"scan": "systematic", "order": [grid.names[k] for k in order]}, {"order": order}
    return ({"scan_weights": list(range(2, 3 * count, 3))} if scan == "weighted" else {},) * 2


def build_normal_proposal(sd_in_cells):
    total = np.exp(-0.5 * (np.arange(-2000, 2001) / sd_in_cells) ** 2).sum()
    return lambda offset: math.exp(-0.5 * (offset / sd_in_cells) ** 2) / total


def build_scan_case(target, weights, scan, updates=None, sd=None):
    gridmix_arguments, oracle_arguments = build_scan_arguments(target.grid, scan)
    updates, matrices = updates or ["heat-bath"] * weights.ndim, []
    for k, axis in enumerate(target.grid.axes):
        if updates[k] == "heat-bath":
            matrices.append(explicit.heat_bath_move(weights, k))
        elif isinstance(axis, gm.Interval):
            matrices.append(explicit.metropolis_move(weights, k, build_normal_proposal(sd / axis.step)))
        else:
            probability = 1.0 if axis.size == 2 else 0.5
            matrices.append(explicit.metropolis_move(weights, k, lambda n, c=probability: c * (abs(n) == 1)))
    chain = gm.metropolis(target, update=updates, proposal_sd=sd, **gridmix_arguments)
    return Case(chain, explicit.build_scan_steps(matrices, **oracle_arguments), weights)


def define_table_case(weights, updates=None, sd=None):
    """Return a function from a scan to a case. With `sd`, the axes are unit intervals."""
    grid = sd and gm.Grid({f"x{k}": gm.Interval(0, 1) for k in range(weights.ndim)})
    return lambda scan: build_scan_case(gm.Target(grid, weights=weights), weights, scan, updates, sd)


def define_metropolis_case(weights, sd=None):
    return define_table_case(weights, ["metropolis"] * weights.ndim, sd)


def define_ridge_case(profile, u, v):
    grid = gm.Grid(u=u, v=v)
    weights = profile(grid.values("u")[:, None] - grid.values("v")) * 1.0
    return lambda scan: build_scan_case(gm.Target(grid, ridge=profile), weights, scan)


def evaluate_skewed_profile(d):
    return np.exp(np.where(d > 0, -0.7 * d, 0.2 * d))


def build_integer_axis(size, low=0):
    return gm.Integers(low, low + size - 1)


def define_ising_case(sites, beta, update="heat-bath"):
    edges = [(k, k + 1) for k in range(sites - 1)] + [(0, sites - 1)] * (sites > 2)
    spins = 2 * np.indices((2,) * sites) - 1
    energy = beta * sum(spins[i] * spins[j] for i, j in edges) + 0.2 * spins.sum(axis=0)
    weights = np.exp(energy - energy.max())
    return lambda scan: build_scan_case(gm.models.ising(edges, beta, 0.2), weights, scan, [update] * sites)


def define_matrix_case(build, rows):
    matrix = rows / rows.sum(axis=1, keepdims=True)
    return lambda _: Case(build(matrix), [matrix], np.linalg.matrix_power(matrix, 4096)[0])


def evaluate_transition_density(x, y):
    return np.exp(-((y - 0.6 * x - 0.1) ** 2) * 9) * (1 + y)


UNIT_INTERVAL = gm.Interval(0, 1, 12)
MIDPOINTS = (np.arange(33) + 0.5) / 33
SCAN_CASES = {
    "ridge": define_ridge_case(lambda d: np.exp(-25 * d * d), UNIT_INTERVAL, UNIT_INTERVAL),
    "ridge narrow": define_ridge_case(
        lambda d: np.exp(-2.0 * (d - 0.3) ** 2) * (abs(d) < 15),
        build_integer_axis(33),
        build_integer_axis(31),
    ),
    "ridge one-sided": define_ridge_case(lambda d: (d > 0.01) * np.exp(-3 * d), UNIT_INTERVAL, UNIT_INTERVAL),
    "ridge box": define_ridge_case(
        lambda d: abs(d - 1) < 2.5, build_integer_axis(9), build_integer_axis(14, low=-3)
    ),
    "ridge comb": define_ridge_case(
        lambda d: (d % 2 == 0) * evaluate_skewed_profile(d), build_integer_axis(8), build_integer_axis(8)
    ),
    "ridge offset": define_ridge_case(
        evaluate_skewed_profile, gm.Interval(-1, 2, 6), gm.Interval(0.2, 5.2, 10)
    ),
    "ridge on mixed axes": define_ridge_case(
        evaluate_skewed_profile, build_integer_axis(5), gm.Interval(0, 7, 7)
    ),
    "ridge with unequal cells": define_ridge_case(
        evaluate_skewed_profile, gm.Interval(0, 1, 4), gm.Interval(0, 3, 7)
    ),
    "ridge that misses some lines": define_ridge_case(
        lambda d: np.exp(-0.6 * d * d), build_integer_axis(4), build_integer_axis(32)
    ),
    "band with holes": define_table_case(draw_weights((7, 10), holes=0.6)),
    "band over decades": define_table_case(draw_weights((9, 11), decades=100)),
    "band with underflow": define_table_case(draw_underflowing_weights((6, 9))),
    "one axis": define_table_case(draw_weights((13,), holes=0.2)),
    "one axis of one cell": define_table_case(np.ones(1)),
    "three axes": define_table_case(draw_weights((3, 4, 9))),
    "three axes with holes": define_table_case(draw_weights((4, 3, 8), holes=0.6)),
    "three axes with underflow": define_table_case(draw_underflowing_weights((3, 2, 11))),
    "three axes, two of one cell": define_table_case(draw_weights((1, 5, 1))),
    "four axes": define_table_case(draw_weights((2, 3, 4, 5))),
    "ising 2": define_ising_case(2, 0.4),
    "ising 4": define_ising_case(4, 0.4),
    "ising 5": define_ising_case(5, -0.3),
    "ising 7": define_ising_case(7, 0.4),
    "ising with underflow": define_ising_case(5, 80),
    "ising metropolis": define_ising_case(6, 0.4, "metropolis"),
    "hypercube": lambda scan: build_scan_case(gm.models.hypercube(6), np.ones((2,) * 6), scan),
    "metropolis intervals": define_metropolis_case(draw_weights((7, 11)), sd=0.2),
    "metropolis wide": define_metropolis_case(draw_weights((3, 2, 5)), sd=3),
    "metropolis integers": define_metropolis_case(draw_weights((5, 2, 4))),
    "metropolis with holes": define_metropolis_case(draw_weights((6, 9), holes=0.4)),
    "metropolis with underflow": define_metropolis_case(draw_underflowing_weights((5, 8)), sd=0.3),
    "metropolis with underflow with holes": define_metropolis_case(
        draw_underflowing_weights((5, 8)) * (np.arange(8) != 3), sd=0.3
    ),
    "flips with holes": define_metropolis_case(draw_weights((2,) * 6, holes=0.3)),
    "flips of both kinds with underflow": define_table_case(
        draw_underflowing_weights((2,) * 6), ["metropolis", "heat-bath"] * 3
    ),
    "a heat-bath flip with underflow": define_table_case(
        draw_underflowing_weights((2, 19)), ["heat-bath", "metropolis"]
    ),
    "metropolis flat flips": define_metropolis_case(np.ones((2, 2, 2))),
    "mixed updates": define_table_case(
        draw_weights((4, 2, 6)), ["heat-bath", "heat-bath", "metropolis"], sd=0.3
    ),
    "mixed updates with underflow": define_table_case(
        draw_underflowing_weights((5, 7)), ["metropolis", "heat-bath"]
    ),
}
EDGE_SHAPE_CASES = {
    f"{kind} {rows}x{columns}": build
    for rows, columns in EDGE_SHAPES
    for kind, build in {
        "ridge": define_ridge_case(
            evaluate_skewed_profile, build_integer_axis(rows), build_integer_axis(columns)
        ),
        "band": define_table_case(draw_weights((rows, columns))),
        "lines": define_table_case(draw_weights((1, rows, columns))),
        "metropolis": define_metropolis_case(draw_weights((rows, columns)), sd=0.4),
    }.items()
}
MATRIX_CASES = {
    "matrix": define_matrix_case(gm.from_matrix, draw_weights((9, 9), holes=0.3)),
    "matrix with a transient state": define_matrix_case(
        gm.from_matrix, np.array([[1, 1, 1], [0, 1, 3], [0, 2, 1]])
    ),
    "kernel": define_matrix_case(
        lambda _: gm.from_kernel(gm.Interval(0, 1, 33), evaluate_transition_density),
        evaluate_transition_density(MIDPOINTS[:, None], MIDPOINTS),
    ),
}
JOINT_CASES = {
    f"{name} {shape}": lambda _, name=name, shape=shape: Case(*joint.build_case(name, shape))
    for name in ("rwm", "mala", "barker", "hmc", "slice", "independence", "hastings")
    for shape in [(11,), (6, 9), (4, 5, 4)][: 2 if name in ("hmc", "hastings") else 3]
}
CASE_KEYS = [
    *((name, scan) for name in SCAN_CASES for scan in ("random", "weighted", "forwards", "rotated")),
    *((name, "weighted") for name in EDGE_SHAPE_CASES),
    *((name, "random") for name in MATRIX_CASES | JOINT_CASES),
]


@cache
def build_case(name, scan):
    return (SCAN_CASES | EDGE_SHAPE_CASES | MATRIX_CASES | JOINT_CASES)[name](scan)


@pytest.fixture(params=CASE_KEYS, ids=", ".join)
def case(request):
    return build_case(*request.param)


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-11, atol=2e-14, equal_nan=False)


def iterate_starts(case):
    """Yield starts as gridmix accepts them, each with its distribution."""
    support, shape = np.flatnonzero(case.weights), case.weights.shape
    min_mass_cell = support[case.weights.flat[support].argmin()]
    yield case.chain.grid.point(min_mass_cell), np.eye(case.weights.size)[min_mass_cell]
    if len(support) > 1:
        diffuse_start = draw_weights(shape, seed=1) * (case.weights > 0)
        yield diffuse_start, diffuse_start.ravel() / diffuse_start.sum()


def check_distributions(case):
    for start, distribution in iterate_starts(case):
        run = gm.evolve(case.chain, start, steps=STEP_COUNT)
        distributions = explicit.laws(case.steps, distribution, STEP_COUNT)
        assert_close(run.tv, explicit.tv(distributions, case.weights))
        assert np.diff(run.tv).max() <= 1e-14
        for t in (0, 1, 2, STEP_COUNT):
            assert_close(run.law(t), distributions[t].reshape(case.weights.shape))
        operator: GridOperator = case.chain.operator
        state = push_state(
            operator, operator.begin(start_of(operator.target, start)), operator.origin, STEP_COUNT
        )
        assert state.min() >= 0
        assert_close(state.sum(), 1)


def check_limit(case):
    """Every period here divides 120 sweeps, and the classes follow from the graph of transitions."""
    sweep = np.linalg.multi_dot([np.eye(case.weights.size), *((step > 0) * 1.0 for step in case.steps)]) > 0
    reachable = np.linalg.matrix_power(sweep, 120 * case.weights.size)
    (start, distribution), *_ = iterate_starts(case)
    reachable_mass = case.weights.ravel()[reachable[distribution.argmax()]].sum() / case.weights.sum()
    run = gm.evolve(case.chain, start, steps=1, eps=0.2718)
    assert_close(run.limit, 1 - reachable_mass)
    assert (run.status == "never") == (1 - reachable_mass > 0.2718)


def test_distributions_and_tv(case):
    check_distributions(case)


@pytest.mark.parametrize(
    "build",
    [
        define_table_case(draw_weights((5, 3, 9))),
        define_table_case(draw_underflowing_weights((5, 3, 9))),
        define_ising_case(8, 0.3),
        define_metropolis_case(draw_weights((13, 17)), sd=0.2),
        MATRIX_CASES["kernel"],
    ],
)
def test_multithreaded_step(build, monkeypatch):
    monkeypatch.setattr(costs, "THREAD", 1e-12)
    monkeypatch.setattr(threads.config, "NUMBA_NUM_THREADS", 3)
    check_distributions(build("weighted"))


@pytest.mark.parametrize("name", ["ridge offset", "three axes", "ising 5", "mixed updates", "matrix"])
def test_reversibilization_is_a_period_and_its_reversal(name):
    case = build_case(name, "rotated")
    distribution, forward = (
        case.weights.ravel(),
        np.linalg.multi_dot([np.eye(case.weights.size), *case.steps]),
    )
    assert_close(
        gm.Chain(case.chain.operator.there_and_back()).matrix().toarray(),
        forward @ (forward.T * distribution / distribution[:, None]),
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda res: gm.gibbs(gm.models.diagonal(2, res), scan_weights=[1, 3]),
        lambda res: gm.gibbs(gm.models.chain_diagonal(1, 3, res), scan="systematic", order="x2,x3,x1"),
        lambda res: gm.metropolis(gm.models.beta_binomial(3, res=res), proposal_sd=0.3),
        lambda res: gm.models.diagonal_scalar(2, res),
    ],
)
def test_refinement_preserves_the_sampler(build):
    coarse: gm.Chain = build(3)
    assert_close(coarse.refined(2).matrix().toarray(), build(6).matrix().toarray())


def test_target_is_stationary(case):
    target = case.weights / case.weights.sum()
    assert_close(case.chain.target.law, target)
    run = gm.evolve(case.chain, "stationary", steps=3)
    assert_close(run.tv, 0)
    assert_close(run.law(3), target)


def test_tv_limit_is_the_unreachable_mass(case):
    if case.weights.size < 150 and not case.chain.target.is_stationary_law:
        check_limit(case)
    assert gm.evolve(case.chain, "stationary", steps=0).limit < 1e-14


def test_marginals_means_and_snapshots(case):
    grid, values = case.chain.grid, draw_weights(case.weights.shape, seed=2) - 0.4
    for start, distribution in iterate_starts(case):
        run = gm.evolve(case.chain, start, steps=3, at=[0, 3], observe=values)
        distributions = explicit.laws(case.steps, distribution, 3)
        assert_close(run.observed, distributions @ values.ravel())
        assert_close(run.observed_stationary, np.average(values, weights=case.weights))

        def marginalize(names, distribution):
            other_axes = tuple(k for k, name in enumerate(grid.names) if name not in names)
            return distribution.reshape(grid.shape).sum(axis=other_axes)

        for name in grid.names:
            assert_close(run.marginal(name, 3), marginalize([name], distributions[3]))
        expected_distributions = (distributions[0], distributions[3], case.weights / case.weights.sum())
        for pictures, distribution in zip(run.snapshots.laws, expected_distributions, strict=True):
            for panel, picture in zip(run.snapshots.panels, pictures, strict=True):
                if panel.names[0] in grid.names:
                    assert_close(picture, marginalize(panel.names, distribution))
                else:
                    assert_close(
                        picture, np.bincount(np.indices(grid.shape).sum(axis=0).ravel(), distribution.ravel())
                    )


def test_divergences(case):
    support = case.weights.ravel() > 0
    target = case.weights.ravel()[support] / case.weights.sum()
    for start, distribution in iterate_starts(case):
        run = gm.evolve(case.chain, start, steps=3, distance="chi2,kl")
        distributions = explicit.laws(case.steps, distribution, 3)[:, support]
        chi2 = ((distributions - target) * ((distributions - target) / target)).sum(axis=1)
        # A transition that stepping omits (below 1e-18) is negligible only relative to the initial χ².
        assert_allclose(run.chi2, chi2, rtol=1e-10, atol=1e-14 + 1e-17 * chi2[0])
        assert_close(
            run.kl,
            (distributions * np.log(np.where(distributions > 0, distributions, target) / target)).sum(axis=1),
        )


def test_exported_matrix(case):
    support = case.weights.ravel() > 0
    expected = np.linalg.multi_dot([np.eye(support.size), *case.steps])
    matrix = case.chain.matrix().toarray()
    assert_close(matrix[support], expected[support])
    assert_close(matrix.sum(axis=1), 1)
    assert matrix.min() >= 0


def test_step_matrices_match_the_oracle(case):
    operator: GridOperator = case.chain.operator
    *_, (start, distribution) = iterate_starts(case)
    distributions, state = (
        explicit.laws(case.steps, distribution, 5),
        operator.begin(start_of(operator.target, start)),
    )
    for t in range(operator.origin, 5):
        state = state @ operator.matrices.build()[(t - operator.origin) % operator.period].matrix
        assert_close(operator.law(state).ravel(), distributions[t + 1])


def test_killed_operator_removes_the_mass_that_enters_the_set(case):
    survival = np.arange(case.weights.size) % 3 != 1
    *_, (start, distribution) = iterate_starts(case)
    operator: GridOperator = case.chain.operator
    # This also caches the original's matrices, which the killed operator must not reuse.
    assert not operator.matrices.build()[0].lost.any()
    killed = operator.killed(case.chain.target.field(survival.reshape(case.weights.shape), "the set"))
    distribution = distribution if killed.origin else distribution * survival
    expected_masses = explicit.laws([step * survival for step in case.steps], distribution, 5).sum(axis=1)[
        killed.origin : 5
    ]
    state, distances = operator.begin(start_of(case.chain.target, start)), np.empty(len(expected_masses))
    state = state if killed.origin else state * survival
    killed_mass = state @ killed.matrices.build()[0].lost
    killed.build_advance()(state, killed.origin, distances)
    assert_close(distances, expected_masses)
    assert_close(
        killed_mass, 1 - expected_masses[0] if killed.origin else expected_masses[0] - expected_masses[1]
    )


@given(
    shape=st.lists(st.integers(1, 5), min_size=1, max_size=3).map(tuple),
    decades=st.sampled_from([1, 30, 150, 290]),
    holes=st.sampled_from([0, 0.3, 0.7]),
    scan=st.sampled_from(["random", "weighted", "forwards", "rotated"]),
    seed=st.integers(0, 1000),
    data=st.data(),
)
@pytest.mark.parametrize(
    "updates", [["heat-bath"], ["metropolis"], ["heat-bath", "metropolis"]], ids="+".join
)
def test_random_small_problems(updates, shape, decades, holes, scan, seed, data):
    weights = draw_weights(shape, decades=decades, holes=holes, seed=seed)
    case = define_table_case(weights, [data.draw(st.sampled_from(updates)) for _ in shape])(scan)
    check_distributions(case)
    check_limit(case)


@given(
    shape=st.tuples(st.integers(1, 12), st.integers(1, 12)),
    decades=st.sampled_from([1, 30, 150, 290]),
    holes=st.sampled_from([0, 0.3, 0.8]),
    seed=st.integers(0, 1000),
)
def test_random_ridges(shape, decades, holes, seed):
    profile = draw_weights(sum(shape) - 1, decades=decades, holes=holes, seed=seed)
    case = define_ridge_case(
        lambda d: profile[d.astype(int) + shape[1] - 1], *map(build_integer_axis, shape)
    )("weighted")
    check_distributions(case)
    check_limit(case)


@pytest.mark.parametrize("shape", [(63, 65), (64, 64), (129, 127), (300, 290)])
@pytest.mark.parametrize("width", [0.4, 3, 40])
@pytest.mark.parametrize("form", ["log_ridge", "log_density"])
def test_large_grids_against_direct_updates(shape, width, form):
    grid = gm.Grid(u=build_integer_axis(shape[0]), v=build_integer_axis(shape[1]))
    d = "d" if form == "log_ridge" else "(u - v)"
    target = gm.Target(grid, **{form: f"-abs({d} - 1.3) / {width} - 0.01 * {d}"})
    d = grid.values("u")[:, None] - grid.values("v")
    logs = -abs(d - 1.3) / width - 0.01 * d
    conditionals, weights = [np.exp(logs - logsumexp(logs, k, keepdims=True)) for k in (0, 1)], np.exp(logs)
    distribution, expected = draw_weights(shape, decades=300, seed=3) * (abs(d) < 20), []
    run = gm.evolve(gm.gibbs(target, scan_weights=[3, 7]), distribution, steps=12)
    distribution /= distribution.sum()
    for _ in run.tv:
        expected.append(explicit.tv(distribution.ravel(), weights))
        distribution = (
            0.3 * distribution.sum(0) * conditionals[0] + 0.7 * distribution.sum(1)[:, None] * conditionals[1]
        )
    assert_close(run.tv, expected)


@pytest.mark.parametrize("depth", [1e3, 1e9, 1e18, 1e300])
@pytest.mark.parametrize("shape", [(2, 5), (2, 5, 3)])
def test_conditional_sums_to_one_on_a_line_of_tiny_mass(shape, depth):
    logs = np.zeros(shape)
    logs[0] = -depth
    target = gm.Target(log_density=logs)
    chain = gm.gibbs(target, scan="systematic", order=target.grid.names[::-1])
    run = gm.evolve(chain, "low", steps=len(shape), observe="1")
    assert_close(run.law(len(shape) - 1)[0], 1 / logs[0].size)
    assert_close(run.observed, 1)
    assert_close(run.tv, [1] * len(shape) + [0])


@pytest.mark.parametrize("slope", [0.1, 30, 1e300])
def test_metropolis_step_on_a_grid_of_several_strips(slope):
    shape, random = (103, 171), np.random.default_rng(0)
    logs = -slope * np.abs(np.subtract.outer(*map(np.arange, shape))) + random.random(shape)
    grid = gm.Grid(u=gm.Interval(0, 103, 103), v=gm.Interval(0, 171, 171))
    distribution = random.dirichlet(np.ones(logs.size)).reshape(shape)
    run = gm.evolve(gm.metropolis(gm.Target(grid, log_density=logs), proposal_sd=13), distribution, steps=1)
    expected, proposal = distribution.copy(), build_normal_proposal(13)
    for initial, log_masses, updated in (
        (distribution, logs, expected),
        (distribution.T, logs.T, expected.T),
    ):
        for offset in range(1, len(initial)):
            log_ratio = log_masses[offset:] - log_masses[:-offset]
            up, down = (
                initial[:-offset] * np.exp(log_ratio.clip(max=0)),
                initial[offset:] * np.exp(-log_ratio.clip(min=0)),
            )
            updated[offset:] += proposal(offset) / 2 * (up - down)
            updated[:-offset] -= proposal(offset) / 2 * (up - down)
    assert_close(run.law(1), expected)
