"""Arnoldi's method for a late distribution, against plain products."""

import numpy as np
import pytest
from scipy.sparse import diags_array

import gridmix as gm
from gridmix.operators.stepping import push_state
from gridmix.solvers.choice import Chooser
from gridmix.solvers.krylov import KrylovPropagator, find_affordable_basis_size
from gridmix.solvers.stepper import Stepper
from gridmix.targets.start import Point

SIZE = 1500


def build_cycle_walk(forward, back):
    """Return the matrix of a walk on a cycle, which is not reversible unless `forward` equals `back`."""
    probabilities, offsets = [1 - forward - back, *[forward, back] * 2], [0, 1, -1, 1 - SIZE, SIZE - 1]
    return diags_array(probabilities, offsets=offsets, shape=(SIZE, SIZE), format="csr")


@pytest.mark.parametrize(("forward", "back", "is_converged"), [(0.3, 0.295, True), (0.9, 0.0, False)])
def test_error_bound_holds_with_and_without_convergence(forward, back, is_converged):
    matrix, distribution = build_cycle_walk(forward, back), np.eye(1, SIZE)[0]
    chain = gm.from_matrix(matrix)
    result, error = KrylovPropagator(chain.operator, 1500).trajectory(
        Stepper(chain.operator, distribution.copy())
    )(1500)
    for _ in range(1500):
        distribution = matrix.T @ distribution
    assert np.abs(result - distribution).sum() / 2 <= error
    assert (error < 1e-8) == is_converged


def test_mixing_time_matches_plain_steps():
    chain = gm.ula(gm.models.mixture(2.7, box=7, res=40), step=0.7)
    assert gm.mixing_time(chain, (3, 3)).t_mix == gm.evolve(chain, (3, 3), method="steps").t_mix > 1000


@pytest.mark.parametrize("build_chain", [gm.gibbs, gm.metropolis])
def test_systematic_scan_matches_plain_steps_at_every_phase(build_chain):
    chain = build_chain(gm.models.chain_diagonal(3, 3, 12), scan="systematic")
    stepper = Stepper(chain.operator, chain.operator.begin(Point(chain.target, 0)))
    stepper.advance(5)
    trajectory = KrylovPropagator(chain.operator, 200).trajectory(stepper)
    for t in (5, 6, 7, 200, 201, 202):
        result, error = trajectory(t)
        assert np.abs(result - push_state(chain.operator, stepper.state, 5, t - 5)).sum() / 2 <= error < 1e-8


def test_failed_arnoldi_trials_are_cheap_on_a_drifting_chain():
    size = 7000
    weights = diags_array([0.6, 0.2, 0.1, 0.1], offsets=[-1, 0, 1, 2], shape=(size, size), format="csr")
    chain = gm.from_matrix(weights, normalise=True)
    stepper = Stepper(chain.operator, chain.operator.begin(Point(chain.target, size - 1)))
    messages = []
    with gm.progress.watching(messages.append):
        result = Chooser(chain.operator).crossing(stepper, 0.25)
    assert result.time == pytest.approx(size / 0.3, rel=0.03)
    # The trials double in cost, so together they cost at most twice the last: half of the plain steps.
    basis_sizes = [int(message.split()[-2]) for message in messages if "Arnoldi basis" in message]
    stepping_cost = result.time * chain.operator.step_cost
    assert max(basis_sizes, default=0) < find_affordable_basis_size(chain.operator, stepping_cost / 4)
