"""A chain's answers do not depend on which of its members were used before."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.sparse import csr_array

import gridmix as gm
from gridmix.linalg.classes import Classes
from gridmix.linalg.stationary import log_stationary
from gridmix.solver_selection import forcing


@dataclass(frozen=True)
class TwoHalves(gm.Kernel):
    """Uniform within each half of the cells. The halves' exit probabilities are 3·`rate` and `rate`."""

    rate: float

    def push(self, law):
        first, second = law.reshape(2, -1).sum(axis=1)
        flow = self.rate * (3 * first - second)
        return np.repeat([first - flow, second + flow], len(law) // 2) / (len(law) // 2)


@pytest.mark.parametrize("builds_matrix_first", [False, True])
def test_slow_bias_is_found_with_or_without_the_matrix(builds_matrix_first):
    chain = gm.chain_of(TwoHalves(gm.Target(weights=np.ones(2400)), rate=1e-12))
    if builds_matrix_first:
        chain.matrix()
    assert chain.bias == pytest.approx(0.25, rel=1e-6)  # the halves have masses 1/4 and 3/4


@pytest.mark.parametrize("method", ["elimination", "iteration"])
def test_stationary_distribution_is_independent_of_an_earlier_method(method):
    matrix = np.random.default_rng(0).dirichlet(np.ones(30), size=30)
    unused_chain, used_chain = gm.from_matrix(matrix), gm.from_matrix(matrix)
    gm.mixing_time(used_chain, method=method)
    np.testing.assert_array_equal(used_chain.equilibrium.law, unused_chain.equilibrium.law)
    np.testing.assert_allclose(used_chain.equilibrium.law, np.linalg.matrix_power(matrix, 64)[0], rtol=1e-12)


@pytest.mark.parametrize("method", ["elimination", "iteration"])
def test_uncached_stationary_solver_accepts_each_method(method):
    matrix = np.random.default_rng(0).dirichlet(np.ones(30), size=30)
    with forcing(method):
        log_masses = log_stationary(csr_array(matrix), Classes())
    np.testing.assert_allclose(np.exp(log_masses), np.linalg.matrix_power(matrix, 64)[0], rtol=1e-12)
