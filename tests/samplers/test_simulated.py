"""Each sampler on a banana, against seeded chains that follow the textbook and use nothing of gridmix's."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import gridmix as gm

CHAIN_COUNT, STEP_COUNT, START = 100_000, 4, (1.5, -0.5)


def compute_log_density(x):
    return -(x[0] ** 2) / 2 - (x[1] - (x[0] ** 2 - 1) / 4) ** 2 / 2


def compute_gradient(x):
    residual = x[1] - (x[0] ** 2 - 1) / 4
    return np.array([residual * x[0] / 2 - x[0], -residual])


# Each returns the proposals, and the log of q(reverse)/q(forward), or None if they are always accepted.


def propose_rwm(x, rng):
    return x + [[1.0], [1.5]] * rng.normal(size=x.shape), 0.0


def propose_ula(x, rng):
    return x + 0.7**2 / 2 * compute_gradient(x) + 0.7 * rng.normal(size=x.shape), None


def propose_mala(x, rng):
    y = x + compute_gradient(x) / 2 + rng.normal(size=x.shape)
    return y, ((y - x - compute_gradient(x) / 2) ** 2 - (x - y - compute_gradient(y) / 2) ** 2).sum(
        axis=0
    ) / 2


def propose_barker(x, rng):
    z = 1.2 * rng.normal(size=x.shape)
    z *= np.where(rng.random(x.shape) < expit(z * compute_gradient(x)), 1, -1)
    return x + z, np.log(expit(-z * compute_gradient(x + z)) / expit(z * compute_gradient(x))).sum(axis=0)


def propose_hmc(x, rng):
    p = initial_momentum = rng.normal(size=x.shape)
    for _ in range(2):
        p = p + 0.3 * compute_gradient(x)
        x = x + 0.6 * p
        p = p + 0.3 * compute_gradient(x)
    return x, (initial_momentum**2 - p**2).sum(axis=0) / 2


def propose_slice_sampler(x, rng):
    """The slice is a disc in the coordinates that straighten the banana, which preserve areas."""
    radius = np.sqrt(
        -2 * (compute_log_density(x) + np.log(rng.random(CHAIN_COUNT))) * rng.random(CHAIN_COUNT)
    )
    angle = rng.uniform(0, 2 * np.pi, CHAIN_COUNT)
    u = radius * np.cos(angle)
    return np.array([u, radius * np.sin(angle) + (u**2 - 1) / 4]), None


def propose_independence(x, rng):
    y = 2 * rng.normal(size=x.shape)
    return y, (y**2 - x**2).sum(axis=0) / 8


def propose_hastings(x, rng):
    y = x / 2 + 1.5 * rng.normal(size=x.shape)
    return y, ((y - x / 2) ** 2 - (x - y / 2) ** 2).sum(axis=0) / 4.5


ARGUMENTS = {
    propose_rwm: {"sd": [1, 1.5]},
    propose_ula: {"step": 0.7},
    propose_mala: {"step": 1},
    propose_barker: {"step": 1.2},
    propose_hmc: {"step": 0.6, "leaps": 2},
    propose_slice_sampler: {},
    propose_independence: {"proposal": "exp(-(u^2 + v^2)/8) / (8*pi)"},
    propose_hastings: {"proposal": "exp(-((u_new - u/2)^2 + (v_new - v/2)^2)/4.5) / (4.5*pi)"},
}


@pytest.mark.parametrize("propose", ARGUMENTS, ids=lambda propose: propose.__name__)
def test_moments_follow_a_simulation(propose):
    chain = getattr(gm, propose.__name__.removeprefix("propose_"))(
        gm.models.banana(0.25), **ARGUMENTS[propose]
    )
    chain = chain.on(chain.target.regridded(replace(chain.request, points=(START,))).fixed())
    run, rng = gm.evolve(chain, START, steps=STEP_COUNT), np.random.default_rng(1)
    u, v = np.meshgrid(chain.grid.values("u"), chain.grid.values("v"), indexing="ij")
    x = np.tile(START, (CHAIN_COUNT, 1)).T
    for t in range(1, STEP_COUNT + 1):
        y, correction = propose(x, rng)
        if correction is not None:
            y = np.where(
                np.log(rng.random(CHAIN_COUNT))
                < compute_log_density(y) - compute_log_density(x) + correction,
                y,
                x,
            )
        x = y
        for moment in (lambda u, v: u, lambda u, v: v, lambda u, v: u * u, lambda u, v: u * v):
            draws = moment(*x)
            # Four and a half standard errors are 0.014 standard deviations.
            assert abs((run.law(t) * moment(u, v)).sum() - draws.mean()) < 4.5 * draws.std() / np.sqrt(
                CHAIN_COUNT
            )
