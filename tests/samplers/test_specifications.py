"""Specifications have no grid, declare true properties, and can be added without changing a scheme."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from joint import STEP_SIZE, build_hastings_matrix, build_skewed_target
from scipy import stats

import gridmix as gm
from gridmix.api.chains.samplers import build_chain
from gridmix.sampler_properties import SamplerProperties
from gridmix.samplers.hmc import HMC
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import NormalProposal
from gridmix.tuning import tune_step_sizes

pytestmark = pytest.mark.filterwarnings("ignore::gridmix.GridmixWarning")


@dataclass(frozen=True)
class TamedMALA(Sampler):
    step_sizes: tuple[float, ...]

    name = "tamed_mala"
    properties = SamplerProperties(is_reversible=True, has_bounded_steps=True)

    @property
    def transition(self):
        return NormalProposal(self.step_sizes, compute_drift=lambda slopes: slopes / (2 + abs(slopes)))


class StandardNormal:
    def compute_gradient(self, points):
        return [-x for x in points]


def test_a_new_specification_gives_the_metropolis_hastings_matrix():
    target, points, log_densities, gradient = build_skewed_target((9, 7))
    drifts = STEP_SIZE * (STEP_SIZE * gradient) / (2 + abs(STEP_SIZE * gradient))
    log_proposal = stats.norm.logpdf(points[None, :] - points[:, None], drifts[:, None], STEP_SIZE)
    chain = build_chain(target, TamedMALA((STEP_SIZE, STEP_SIZE)))
    np.testing.assert_allclose(
        chain.matrix().toarray(), build_hastings_matrix(log_densities, log_proposal)[0], atol=1e-12
    )
    assert (chain.settings["sampler"], chain.settings["step"]) == ("tamed_mala", STEP_SIZE)


def test_a_new_specification_is_tuned_and_refined():
    target = gm.Target(log_density="-x^4/4")
    result = gm.mixing_time(build_chain(target, TamedMALA(tune_step_sizes(target, TamedMALA, 0.6))), start=1)
    assert result.acceptance == pytest.approx(0.6, abs=0.02)
    assert result.gap > 0.1  # MALA itself has no gap on this target


def test_hmc_integrates_a_trajectory_without_a_grid():
    """On a standard normal, a leapfrog step of size h is a linear map of (x, p)."""
    h, initial = 0.3, np.array([[1.0, -2.0], [0.5, 0.1]])
    final = np.linalg.matrix_power([[1 - h**2 / 2, h], [h**3 / 4 - h, 1 - h**2 / 2]], 4) @ initial
    (x,), log_factors = HMC((h,), leaps=4).transition.propose(StandardNormal(), [initial[0]], [initial[1]])
    np.testing.assert_allclose([x, log_factors], [final[0], (initial[1] ** 2 - final[1] ** 2) / 2])


@pytest.mark.parametrize(
    "build",
    [
        *(gm.gibbs, gm.metropolis, gm.rwm, gm.mala, gm.barker, gm.ula, gm.hmc, gm.slice_sampler),
        partial(gm.independence, proposal="exp(normal_lpdf(x, 0, 2))"),
        partial(gm.hastings, proposal="exp(normal_lpdf(x_new, x/2, 2))"),
    ],
    ids=lambda build: getattr(build, "func", build).__name__,
)
def test_declared_reversibility_and_bias_match_the_matrix(build):
    target = build_skewed_target((37,))[0]
    chain = build(target)
    flows, (properties,) = target.law[:, None] * chain.matrix().toarray(), chain.properties
    assert properties.is_reversible == np.allclose(flows, flows.T, rtol=0, atol=1e-12)
    assert properties.is_biased != np.allclose(flows.sum(axis=0), target.law, rtol=0, atol=1e-12)
