"""Nearly reducible and nearly periodic chains, with transition probabilities below the rounding error."""

import math
from dataclasses import dataclass, field

import explicit
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import gridmix as gm
from gridmix.solvers.crossing import Crossing


def build_uniform_target(size):
    return gm.Target(weights=np.ones(size))


def build_cyclic_shift(size):
    return np.roll(np.eye(size), 1, axis=1)


@dataclass(frozen=True)
class MatrixKernel(gm.Kernel):
    rows: np.ndarray = field(repr=False)

    def matrix(self):
        return self.rows


class PushKernel(MatrixKernel):
    def push(self, law):
        return law @ self.rows


@pytest.mark.parametrize("leak", [1e-12, 1e-13, 1e-30])
@pytest.mark.parametrize("has_target", [False, True])
@pytest.mark.parametrize("size", [2, 3])
def test_tiny_transition_into_an_absorbing_state(size, has_target, leak):
    matrix = [[1 - leak, leak], [0, 1]] if size == 2 else [[0.5, 0.5, 0], [0.5, 0.5 - leak, leak], [0, 0, 1]]
    chain = gm.from_matrix(matrix, target=build_uniform_target(size) if has_target else None)
    result, gap = gm.mixing_time(chain), leak / (size - 1)
    assert chain.equilibrium.law.ravel().tolist() == [0] * (size - 1) + [1]
    assert (result.gap, result.t_mix) == approx((gap, math.log(4) / gap), rel=1e-9, abs=0)
    assert result.bias == approx(has_target * (1 - 1 / size))


def test_tiny_transitions_into_two_absorbing_states():
    chain = gm.from_matrix([[1, 0, 0], [1e-13, 1 - 2e-13, 1e-13], [0, 0, 1]], target=build_uniform_target(3))
    assert chain.bias == approx(1 / 3)


def test_closed_classes_that_preserve_the_target_have_no_bias():
    matrix = np.kron(np.eye(2), (np.eye(3) + build_cyclic_shift(3)) / 2)
    matrix[0, :3] += (-1e-9, 0, 1e-9)
    matrix[2, :3] += (1e-9, 0, -1e-9)
    assert gm.from_matrix(matrix, target=gm.Target(weights=[1, 1, 1, 3, 3, 3])).bias == 0


@pytest.mark.parametrize("link", [1e-190, 1e-210, 1e-290])
def test_bias_with_probabilities_near_underflow(link):
    assert gm.from_matrix([[1, link], [3 * link, 1]], target=build_uniform_target(2)).bias == approx(0.25)


def test_matrix_kernel_retains_every_transition():
    result = gm.mixing_time(
        gm.chain_of(MatrixKernel(build_uniform_target(2), np.array([[1, 1e-160], [1e-160, 1]])))
    )
    assert result.t_mix == approx(math.log(2) / 2e-160, rel=1e-9)


def test_bounds_hold_if_the_matrix_may_omit_transitions():
    result = gm.mixing_time(
        gm.chain_of(PushKernel(build_uniform_target(2), np.array([[1, 1e-160], [1e-160, 1]])))
    )
    low, high = result.t_mix_bounds
    assert result.status == "bounded"
    assert 1e148 < low <= math.log(2) / 2e-160 <= high < 2e160


def test_bounds_that_contradict_each_other_give_no_time():
    crossing = Crossing(100, 100, 10)
    assert (crossing.status, crossing.time, crossing.bounds) == ("bounded", None, (0, None))


@pytest.mark.parametrize("holding", [2.0**-20, 2.0**-43, 2.0**-50])
def test_two_states_that_nearly_alternate(holding):
    chain = gm.from_matrix([[holding, 1 - holding], [1, 0]])
    assert gm.mixing_time(chain, observe="x").ess_per_step == approx((2 - holding) / holding, rel=1e-7)
    assert gm.spectrum(chain).gap == approx(holding, rel=1e-7, abs=0)


def test_forced_modes_bound_a_time_that_they_cannot_resolve():
    holding = 2.0**-43
    result = gm.mixing_time(gm.from_matrix([[holding, 1 - holding], [1, 0]]), method="modes")
    assert 1e12 < result.t_mix_bounds[0] <= math.log(2) / holding <= result.t_mix_bounds[1] < 1e14


def test_periodic_chain_has_zero_asymptotic_variance():
    assert gm.mixing_time(gm.from_matrix(build_cyclic_shift(5)), observe="x").ess_per_step == math.inf


@pytest.mark.parametrize(
    ("matrix", "ess"),
    [
        ((1 - 2.0**-40) * build_cyclic_shift(5) + 2.0**-40 * np.eye(5), 2.0**40),
        (np.kron((1 - 1e-14) * np.eye(3) + 1e-14 * build_cyclic_shift(3), np.full((2, 2), 0.5)), 1.09375e-14),
    ],
)
def test_iteration_withholds_an_ess_that_elimination_finds(matrix, ess):
    chain = gm.from_matrix(matrix)
    assert gm.mixing_time(chain, observe="x").ess_per_step == approx(ess, rel=1e-7, abs=0)
    assert gm.mixing_time(chain, observe="x", method="iteration").ess_per_step is None


def test_worst_start_of_a_long_odd_cycle():
    size = 1001
    shift = build_cyclic_shift(size)
    t_mix = gm.mixing_time(gm.from_matrix((shift + shift.T) / 2)).t_mix
    eigenvalues = np.cos(2 * np.pi * np.arange(size) / size)
    before, after = (explicit.tv(np.fft.ifft(eigenvalues**t).real, np.ones(size)) for t in (190120, 190121))
    assert before > 0.25 >= after
    assert t_mix == 190121


@pytest.mark.parametrize("probability", [0.5, 0.3])
@pytest.mark.parametrize("size", [8, 64])
def test_a_shift_register_has_gap_one(size, probability):
    matrix, states = np.zeros((size, size)), np.arange(size)
    matrix[states, 2 * states % size], matrix[states, 2 * states % size + 1] = 1 - probability, probability
    assert gm.spectrum(gm.from_matrix(matrix)).gap == 1


@pytest.mark.filterwarnings("error")
def test_push_with_negative_rounding_errors():
    class CompleteGraphKernel(gm.Kernel):
        def push(self, law):
            return -1 / 69 * law + (1 + 1 / 69) * law.sum() * self.target.law.ravel()

    chain = gm.chain_of(CompleteGraphKernel(build_uniform_target(70)))
    assert chain.matrix().data.min() >= 0
    assert gm.hitting_time(chain, 1, 0).mean == approx(69)


def test_mix_of_a_kernel_suggests_chain_of():
    with pytest.raises(gm.InputError, match="chain_of"):
        gm.mix(MatrixKernel(build_uniform_target(2), np.eye(2)))


def test_ill_conditioned_ess_is_withheld():
    """The two cycles have equal means, so the slow exchange between them amplifies only rounding errors."""
    matrix = np.eye(4)[::-1] + 1e-22 * np.random.default_rng(0).random((4, 4))
    assert gm.mixing_time(gm.from_matrix(matrix), observe="x").ess_per_step is None
