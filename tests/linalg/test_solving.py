"""Elimination, iterative solves and eigensolvers on ill-conditioned chains."""

import mpmath
import numpy as np
import pytest
from analyses import zoo
from scipy import sparse

import gridmix as gm
from gridmix.linalg import lanczos
from gridmix.linalg.elimination import Plan
from gridmix.linalg.solve import visits_by_iteration


@pytest.mark.parametrize("seed", range(5))
def test_elimination_keeps_relative_accuracy_in_every_entry(seed):
    random, size = np.random.default_rng(seed), 14
    pattern = (random.random((size + 1, size + 1)) < 0.15) + np.eye(size + 1) + np.eye(size + 1, k=1)
    matrix = pattern * 10 ** -random.uniform(0, 40, pattern.shape)
    matrix /= matrix.sum(axis=1, keepdims=True)
    result = Plan(sparse.csr_array(matrix[:-1, :-1])).factors(matrix[:-1, -1]).visits(np.ones(size))
    with mpmath.workdps(600):
        expected = mpmath.ones(1, size) * (mpmath.eye(size) - zoo.precise(matrix)[:size, :size]) ** -1
    assert result == pytest.approx([float(visits) for visits in expected], rel=1e-13)


def test_iteration_rejects_a_rarely_entered_nearly_absorbing_state():
    # Nearly all the mass leaves at once; the rest stays so long that it is nearly all of the sum.
    matrix = np.array([[0.5, 1e-14], [0.0, 1 - 1e-20]])
    assert visits_by_iteration(lambda distribution: distribution @ matrix, np.array([1.0, 0.0]), 1e5) is None


def test_lanczos_excludes_deflated_vectors_and_states_outside_the_support():
    values, support = np.linspace(2, 1, 300), np.arange(300) != 1
    result, vectors = lanczos.largest(
        lambda z: values * z, np.eye(1, 300), support, 3, lambda ritz_values: 1e-14 * ritz_values, 3000
    )
    assert result == pytest.approx(values[2:5], rel=1e-13)
    assert np.abs(vectors) == pytest.approx(np.eye(300)[2:5], abs=1e-10)


def test_ill_conditioned_eigenvalue_is_not_reported_as_the_gap():
    # A run of wins forgets its past in 30 steps, so the true gap is 1; rounding makes it about 0.85.
    streak = np.eye(30, k=1) + np.eye(1, 30)
    streak[-1, -1] = 1
    assert gm.mixing_time(gm.from_matrix(streak / 2)).gap == 1
    # Made lazy, it has no two rows alike, and its eigenvalue of 0.1 is as sensitive.
    assert gm.mixing_time(gm.from_matrix(0.45 * streak + 0.1 * np.eye(30))).gap is None


def test_sweep_that_mixes_exactly_has_gap_one():
    assert gm.spectrum(gm.gibbs(gm.models.ising("path:6", 0, 0.3), scan="systematic")).gap == 1


def compute_cycle_gap(holding_probability):
    matrix = np.roll(np.eye(3), 1, axis=1) * (1 - holding_probability) + holding_probability * np.eye(3)
    return gm.mixing_time(gm.from_matrix(matrix), "stationary").gap


def test_nearly_periodic_cycle_has_its_exact_gap():
    assert compute_cycle_gap(1e-5) == pytest.approx(1.5e-5, rel=1e-5, abs=0)


@pytest.mark.parametrize("holding_probability", [1e-11, 1e-14, 1e-50])
def test_gap_below_the_rounding_of_a_complex_eigenvalue_is_withheld(holding_probability):
    assert compute_cycle_gap(holding_probability) is None
