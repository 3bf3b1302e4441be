"""Chains with closed forms, at sizes on both sides of each switch of method, and with each method forced."""

import math

import explicit
import mpmath
import numpy as np
import pytest
from analyses import zoo
from scipy import sparse

import gridmix as gm


def build_cycle(size, forward, backward):
    shift = sparse.eye_array(size, format="csr")[np.roll(np.arange(size), -1)]
    return forward * shift + backward * shift.T + (1 - forward - backward) * sparse.eye_array(size)


def compute_cycle_gap(size, forward, backward):
    roots = np.exp(2j * np.pi * np.arange(1, size) / size)
    return 1 - np.abs(1 - forward - backward + forward * roots + backward / roots).max()


def build_queue(size, up):
    holding = np.zeros(size)
    holding[[0, -1]] = 1 - up, up
    return sparse.diags_array([np.full(size - 1, 1 - up), holding, np.full(size - 1, up)], offsets=[-1, 0, 1])


def build_birth_chain(size):
    """Return a pure birth chain. Every eigenvalue but the first is 0.7, in one Jordan block."""
    matrix = 0.7 * np.eye(size) + 0.3 * np.eye(size, k=1)
    matrix[-1, -1] = 1
    return matrix


FAMILIES = {
    "rank one": (lambda n: np.tile(np.arange(1, n + 1) / (n * (n + 1) / 2), (n, 1)), lambda n: 1.0),
    "flat": (lambda n: np.full((n, n), 1 / n), lambda n: 1.0),
    "complete": (lambda n: (1 - np.eye(n)) / (n - 1), lambda n: 1 - 1 / (n - 1)),
    "lazy complete": (lambda n: 0.9 * np.eye(n) + 0.1 / n, lambda n: 0.1),
    "odd ring": (lambda n: build_cycle(n | 1, 0.5, 0.5), lambda n: 1 - math.cos(math.pi / (n | 1))),
    "lazy ring": (lambda n: build_cycle(n, 0.25, 0.25), lambda n: math.sin(math.pi / n) ** 2),
    "one-way ring": (lambda n: build_cycle(n, 0.5, 0), lambda n: compute_cycle_gap(n, 0.5, 0)),
    "drifting ring": (lambda n: build_cycle(n, 0.3, 0.1), lambda n: compute_cycle_gap(n, 0.3, 0.1)),
    "queue": (lambda n: build_queue(n, 0.1), lambda n: 1 - 0.6 * math.cos(math.pi / n)),
    "births": (build_birth_chain, lambda n: 0.3),
    "product": (
        lambda n: sparse.kron(sparse.csr_array([[0.1, 0.9], [0.8, 0.2]]), 0.5 * np.eye(n) + 0.5 / n),
        lambda n: 0.3,
    ),
}


@pytest.mark.parametrize("size", [3, 4, 30, 48, 49, 51, 100, 400])
@pytest.mark.parametrize("family", FAMILIES)
def test_gaps(family, size):
    matrix, gap = FAMILIES[family]
    chain = gm.from_matrix(matrix(size))
    assert gm.spectrum(chain).gap == pytest.approx(gap(size), rel=1e-7)
    assert gm.mixing_time(chain, 0).gap == pytest.approx(gap(size), rel=1e-7)


@pytest.mark.parametrize("method", ["elimination", "iteration"])
@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "births"])
def test_gaps_by_each_method(family, method):
    matrix, gap = FAMILIES[family]
    assert gm.spectrum(gm.from_matrix(matrix(130)), method=method).gap == pytest.approx(gap(130), rel=1e-7)


@pytest.mark.parametrize("size", [1000, 5000])
def test_a_queue_whose_tail_underflows(size):
    gap = gm.mixing_time(gm.from_matrix(build_queue(size, 0.1)), 0).gap
    assert gap == pytest.approx(1 - 0.6 * math.cos(math.pi / size), rel=1e-9)


def test_a_flat_kernel():
    assert gm.mixing_time(gm.from_kernel(gm.Interval(0, 1, 100), "1+0*x*y")).gap == pytest.approx(1)


@pytest.mark.parametrize("method", [None, "iteration"])
@pytest.mark.parametrize(("size", "power", "seed"), [(700, 1, 0), (300, 8, 1), (500, 8, 2)])
def test_eigenvalues_that_fill_a_disc(size, power, seed, method):
    matrix = np.random.default_rng(seed).random((size, size)) ** power
    matrix /= matrix.sum(axis=1, keepdims=True)
    second = np.sort(np.abs(np.linalg.eigvals(matrix)))[-2]
    assert gm.spectrum(gm.from_matrix(matrix), modes=1, method=method).gap == pytest.approx(
        1 - second, rel=1e-8
    )


@pytest.mark.parametrize("method", [None, "iteration", "elimination"])
def test_gap_of_a_mode_whose_mass_underflows(method):
    log_masses = np.concatenate([-20.0 * np.arange(60), [-1186, -1180]])
    chain = gm.metropolis(gm.Target(log_density=log_masses))
    up, down = (np.exp(np.minimum(sign * np.diff(log_masses), 0)) / 2 for sign in (1, -1))
    symmetric = np.diag(1 - np.append(up, 0) - np.append(0, down)) + np.diag(np.sqrt(up * down), -1)
    gap = 1 - np.linalg.eigvalsh(symmetric)[-2]
    assert gap < 0.002
    assert gm.spectrum(chain, method=method).gap == pytest.approx(gap, rel=1e-9)


@pytest.mark.parametrize("method", ["steps", "modes", "squaring", "arnoldi", "sketch"])
@pytest.mark.parametrize(
    "family", ["complete", "lazy complete", "odd ring", "one-way ring", "queue", "product"]
)
def test_the_mixing_time_by_each_method(family, method):
    matrix = sparse.csr_array(FAMILIES[family][0](12)).toarray()
    laws = explicit.laws([matrix], np.eye(len(matrix)), 600)
    worst = explicit.tv(laws, np.linalg.matrix_power(matrix, 2**14)[0]).max(axis=1)
    chain = gm.from_matrix(matrix)
    assert gm.mixing_time(chain, eps=0.01, method=method).t_mix == np.argmax(worst <= 0.01)
    assert gm.evolve(chain, 0, steps=600, method=method).tv[-1] == pytest.approx(0, abs=1e-7)


def compute_birth_death_mean(log_masses):
    """Return the stationary mean time to state 0 under ±1 Metropolis: Σ tail mass² / flow over the edges."""
    with mpmath.workdps(30):
        weights = [mpmath.exp(log) for log in log_masses]
        edges = (sum(weights[k:]) ** 2 / (min(weights[k - 1 : k + 1]) / 2) for k in range(1, len(log_masses)))
        return float(sum(edges) / sum(weights))


@pytest.mark.parametrize(
    "log_masses",
    [
        [0, -1, -1100, -300],
        [0, -1, -500, -100],
        [0, -400, -800, -1200, -800, -400, -350],
        [0, -1, -1900, -800],
    ],
    ids=str,
)
def test_hitting_mean_with_probabilities_that_underflow(log_masses):
    chain = gm.metropolis(gm.Target(log_density=np.array(log_masses, dtype=float)))
    assert gm.hitting_time(chain, 0, "stationary", steps=2).mean == pytest.approx(
        compute_birth_death_mean(log_masses), rel=1e-9
    )


def test_no_bound_is_claimed_beyond_the_range_of_a_float():
    result = gm.mixing_time(gm.metropolis(gm.Target(log_density=np.array([0.0, -1, -1100, -300]))))
    assert (result.status, result.gap, result.t_mix_bounds[1]) == ("bounded", None, None)


@pytest.mark.parametrize(("sites", "beta", "field", "mean"), [(6, 4, 2.5, 1.1436e11), (7, 2, 2, 374.888)])
def test_meeting_time_with_a_rare_metastable_state(sites, beta, field, mean):
    chain = gm.gibbs(gm.models.ising(f"complete:{sites}", beta, field))
    assert gm.couple(chain, [1] * (sites - 1) + [-1], steps=3).mean == pytest.approx(mean, rel=1e-4)


def test_forced_iteration_withholds_an_inaccurate_mean():
    result = gm.couple(
        gm.gibbs(gm.models.ising("complete:6", 4, 2.5)), [1] * 5 + [-1], steps=3, method="iteration"
    )
    assert result.mean is None
    assert "withheld" in repr(result)


@pytest.mark.parametrize(("into", "mean"), [("weight == 1", 1), ("weight == 2", 2), ("x1 - x2 == -1", 4)])
def test_a_set_entered_within_a_sweep(into, mean):
    assert gm.hitting_time(gm.metropolis(gm.models.hypercube(3), scan="systematic"), into).mean == mean


def test_a_set_that_no_step_of_a_sweep_enters():
    chain = gm.metropolis(gm.models.hypercube(3), scan="systematic")
    assert gm.hitting_time(chain, "x2 - x1 - x3 == 1").probability == 0


@pytest.mark.parametrize(
    ("into", "mean"),
    [("1", 69), (1, 69), ("63", 441), (63, 441), ("3,67", 9), ([3, 67], 9), ({3, 67}, 9), ("x == 1", 69)],
)
def test_a_number_names_a_state(into, mean):
    assert gm.hitting_time(gm.from_matrix(build_cycle(70, 0.5, 0.5)), into, steps=1).mean == pytest.approx(
        mean
    )


def test_numbers_name_a_point_on_several_axes():
    chain = zoo.of_weights(np.ones((3, 3))).chain
    assert gm.hitting_time(chain, "2,1").mean == gm.hitting_time(chain, "u == 2 and v == 1").mean
    with pytest.raises(gm.InputError, match="has 1 coordinates"):
        gm.hitting_time(chain, "1")


@pytest.mark.parametrize("kind", ["band", "ridge", "three-axes", "ising", "metropolis", "kernel", "periodic"])
def test_kacs_mean_return_time(kind):
    case = zoo.draw(kind, 0)
    result = gm.hitting_time(case.chain, case.point(1), case.point(1), returning=True)
    mass = case.target[1] if kind != "periodic" else sum(case.power(2**20 + t)[0, 1] for t in range(3)) / 3
    assert (result.mean, result.survival[0]) == pytest.approx((1 / float(mass), 1))


def test_sweep_with_probabilities_that_underflow():
    grid = gm.Grid(u=gm.Integers(0, 40), v=gm.Integers(0, 40))
    chain = gm.metropolis(
        gm.Target(grid, log_density="-(u-v)^2"), update="metropolis,heat-bath", scan="systematic"
    )
    log_masses = -(np.subtract.outer(np.arange(41.0), np.arange(41)) ** 2)
    sweep, distribution = chain.matrix(), np.eye(41**2)[0]
    run = gm.evolve(chain, (0, 0))
    for _ in range(run.t_mix // 2 - 1):
        distribution = distribution @ sweep
    assert (
        explicit.tv(distribution, np.exp(log_masses))
        > 0.25
        >= explicit.tv(distribution @ sweep @ sweep, np.exp(log_masses))
    )


@pytest.mark.parametrize("size", [2, 60, 1400])
def test_stationary_distribution_of_nearly_decoupled_blocks(size):
    matrix = np.kron([[1 - 1e-13, 1e-13], [3e-13, 1 - 3e-13]], np.full((size // 2,) * 2, 2 / size))
    assert gm.from_matrix(matrix).target.law[: size // 2].sum() == pytest.approx(0.75)
