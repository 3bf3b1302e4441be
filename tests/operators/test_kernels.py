"""Kernels as a user writes them, and chains combined from them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, dataclass

import explicit
import numpy as np
import pytest
from analyses import zoo
from numpy.testing import assert_allclose
from refusals import refused

import gridmix as gm

WEIGHTS = np.random.default_rng(0).random((3, 4)) + 0.1


@dataclass(frozen=True)
class Refresh(gm.Kernel):
    p: float

    def push(self, law):
        return (1 - self.p) * law + self.p * law.sum() * self.target.law.ravel()


class Rotation(gm.Kernel):
    def push(self, law):
        return (law + np.roll(law, 1)) / 2


def build_custom_chain(push, target, **members):
    return gm.chain_of(type("Given", (gm.Kernel,), {"push": lambda _, law: push(law)} | members)(target))


def build_table(weights=WEIGHTS):
    return gm.Target(weights=weights)


@pytest.mark.parametrize("size", [40, 400])
def test_a_directed_cycle_is_not_treated_as_reversible(size):
    result = gm.mixing_time(gm.chain_of(Rotation(build_table(np.ones(size)))))
    assert (result.gap, result.bias) == (pytest.approx(1 - np.cos(np.pi / size), rel=1e-7), 0)


@pytest.mark.parametrize("side", [3, 100])
def test_every_analysis_takes_a_kernel_that_only_pushes(side):
    chain = gm.chain_of(Refresh(build_table(np.ones((side, side))), p=0.1))
    result = gm.mixing_time(chain, "worst" if side < 10 else "low", observe="u")
    assert result.t_mix == np.ceil(np.log(0.25 / (1 - side**-2.0)) / np.log(0.9))
    assert (result.gap, result.ess_per_step) == pytest.approx((0.1, 0.1 / 1.9))
    assert gm.hitting_time(chain, "u == 1", steps=3).mean == pytest.approx(10 * side)
    assert "refresh, p 0.1" in result.heading()


def test_a_joint_transition_is_coupled_jointly():
    chain = gm.chain_of(Refresh(build_table(np.ones((3, 3))), p=0.1))
    assert gm.couple(chain, "low", "high").mean == pytest.approx(1 / 0.1)


@pytest.mark.parametrize("coupling", ["maximal", "monotone"])
@pytest.mark.parametrize("blocks", [["x1,x3", "x2,x4"], ["x1,x2", "x3,x4"]])
def test_blocks_are_coupled_block_by_block(blocks, coupling):
    chain = gm.gibbs(build_table(np.ones((2, 3, 2, 2))), blocks=blocks)
    result = gm.couple(chain, "low", "high", coupling=coupling, steps=5)
    assert result.mean == pytest.approx(3)  # the time to pick both blocks
    assert_allclose(result.apart, [1, 1, 0.5, 0.25, 0.125, 0.0625])


def test_blocked_gibbs_on_three_normals():
    grid = gm.Grid(dict.fromkeys("xyz", gm.Interval(-7, 7, 30)))
    target = gm.Target(grid, log_density="-(2.6*(x^2 + y^2 + z^2) - 0.8*(x + y + z)^2)/(2*0.52)")
    result = gm.spectrum(gm.gibbs(target, blocks=["x", "y,z"], scan="systematic"), modes=1)
    assert 1 - result.gap_per_sweep == pytest.approx(0.71111111, rel=1e-6)


@pytest.mark.parametrize("build", ["kernel", "matrix"])
def test_a_biased_kernel_converges_to_its_stationary_distribution(build):
    stationary, target_masses = np.array([0.4, 0.3, 0.2, 0.1]), np.array([0.1, 0.2, 0.3, 0.4])
    matrix, target = 0.8 * np.eye(4) + 0.2 * stationary, build_table(target_masses)
    chain = (
        build_custom_chain(lambda law: law @ matrix, target)
        if build == "kernel"
        else gm.from_matrix(matrix, target=target)
    )
    result, run = gm.mixing_time(chain, observe="u"), gm.evolve(chain, 3, steps=30)
    assert (result.bias, result.observed_stationary, result.gap) == pytest.approx((0.4, 1.0, 0.2))
    laws = explicit.laws([matrix], np.eye(4)[3], 30)
    assert_allclose(
        [run.tv, run.tv_target], [explicit.tv(laws, stationary), explicit.tv(laws, target_masses)]
    )
    assert "bias = 0.4" in repr(result)


def test_a_slow_chain_accumulates_a_tiny_imbalance():
    chain = gm.from_matrix([[1 - 1e-13, 1e-13], [3e-13, 1 - 3e-13]], target=build_table([1, 1]))
    assert chain.bias == pytest.approx(0.25)


def test_the_matrix_of_a_sampler_gives_the_same_results():
    gibbs = gm.gibbs(build_table())
    result, expected = (
        gm.mixing_time(chain, observe="v")
        for chain in (gm.from_matrix(gibbs.matrix(), target=build_table()), gibbs)
    )
    assert (result.t_mix, result.start, result.bias, result.shape) == (
        expected.t_mix,
        expected.start,
        0,
        (3, 4),
    )
    assert (result.gap, result.ess_per_step) == pytest.approx((expected.gap, expected.ess_per_step))


def build_members():
    target, law = build_table(), WEIGHTS.ravel() / WEIGHTS.sum()
    updates = [explicit.heat_bath_move(WEIGHTS, k) for k in range(2)]
    biased_matrix = np.random.default_rng(1).dirichlet(np.ones(12), 12)
    return {
        "random": (gm.gibbs(target), [(updates[0] + updates[1]) / 2]),
        "sweep": (gm.gibbs(target, scan="systematic"), updates),
        "refresh": (gm.chain_of(Refresh(target, 0.05)), [0.95 * np.eye(12) + 0.05 * law]),
        "biased": (gm.from_matrix(biased_matrix, target=target), [biased_matrix]),
    }


@pytest.mark.parametrize(
    "names", ["random refresh", "sweep refresh", "refresh biased", "biased sweep random"]
)
@pytest.mark.parametrize("combination", ["mix", "cycle"])
def test_mixtures_and_cycles(combination, names):
    chains, steps = zip(*(build_members()[name] for name in names.split()), strict=True)
    sweeps, weights = (
        [np.linalg.multi_dot([np.eye(12), *member]) for member in steps],
        range(1, len(chains) + 1),
    )
    chain = gm.mix(*chains, weights=weights) if combination == "mix" else gm.cycle(*chains)
    steps = (
        [np.average(sweeps, axis=0, weights=weights)]
        if combination == "mix"
        else [step for member in steps for step in member]
    )
    sweep = np.linalg.multi_dot([np.eye(12), *steps])
    stationary = explicit.laws(steps, np.linalg.matrix_power(sweep, 4096)[0], 60)
    distances = np.abs(explicit.laws(steps, np.eye(12), 60) - stationary[:, None]).sum(axis=2) / 2
    result = gm.mixing_time(chain, eps=1e-3)
    assert_allclose(chain.matrix().toarray(), sweep, atol=1e-14)
    assert_allclose(gm.evolve(chain, steps=60).tv, distances[:, 0], atol=1e-11)
    assert result.t_mix == np.argmax(distances.max(axis=1) <= 1e-3)
    assert result.gap == pytest.approx(1 - np.sort(np.abs(np.linalg.eigvals(sweep)))[-2] ** (1 / len(steps)))
    assert result.bias == pytest.approx(explicit.tv(stationary[0], WEIGHTS), abs=1e-11)


def test_a_mixture_of_matrices_targets_its_stationary_distribution():
    first, second = np.array([[0.9, 0.1], [0.5, 0.5]]), np.array([[0.5, 0.5], [0.1, 0.9]])
    chain = gm.mix(gm.from_matrix(first), gm.from_matrix(second), weights=[3, 1])
    assert_allclose(chain.target.law, [2 / 3, 1 / 3])
    assert chain.bias == 0


@pytest.mark.parametrize(
    ("push", "members", "message"),
    [
        (lambda law: 0.9 * law, {}, "total mass"),
        (lambda law: 0.9 * law + 0.1 / 12, {}, "total mass|not linear"),
        (lambda law: law[1:], {}, "shape"),
        (lambda law: 2 * law - np.roll(law, 1), {}, "not row-stochastic: it has the entry -1"),
        (lambda law: np.roll(law, 1), {"reversible": True}, "declared reversible"),
    ],
)
def test_an_invalid_kernel_is_refused(push, members, message):
    with refused(message):
        gm.evolve(build_custom_chain(push, build_table(), **members))


def test_members_must_share_a_target():
    with refused("different targets"):
        gm.mix(gm.gibbs(build_table()), gm.gibbs(build_table(WEIGHTS**2)))


@pytest.mark.parametrize(
    "build",
    [
        lambda: gm.gibbs(gm.models.diagonal(50, 300)),
        lambda: gm.gibbs(gm.models.chain_diagonal(5, res=20)),
        lambda: gm.metropolis(gm.models.diagonal(5, 30)),
        lambda: gm.models.diagonal_scalar(20, 200),
        lambda: zoo.draw("ising", 0).chain,
    ],
)
def test_threads_share_a_chain(build):
    over = {"eps": [0.25, 0.2, 0.1, 0.05, 0.02, 0.01]}
    serial, chain = gm.sweep(build, over, start="low"), build()
    with ThreadPoolExecutor(3) as pool:
        shared = gm.sweep(lambda: chain, over, start="low", executor=pool)
        curves = list(pool.map(lambda _: gm.evolve(chain, steps=500, method="steps").tv, range(6)))
    assert [row["t_mix"] for row in shared.rows] == [row["t_mix"] for row in serial.rows]
    assert all(np.array_equal(curve, curves[0]) for curve in curves)
    with pytest.raises(FrozenInstanceError):
        chain.period = 2


def test_a_biased_chain_is_drawn_beside_the_target():
    chain = gm.from_matrix([[0.5, 0.5], [0.5, 0.5]], target=gm.Target(weights=[1, 3]))
    (picture,) = chain.operator.target_pictures()
    assert picture.ravel() / picture.sum() == pytest.approx([0.25, 0.75])
