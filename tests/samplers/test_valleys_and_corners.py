"""Adaptive grids where a sampler's result depends on a thin valley, or on the far corners of a box."""

import numpy as np
import pytest
from scipy.sparse.linalg import eigsh

import gridmix as gm
from gridmix.operators.stepping import push_state
from gridmix.solver_selection import forcing


def compute_mala_gap(c, step):
    """Return the gap on the mixture, from a lattice along u + v and u − v that resolves the valley."""
    across, along = np.meshgrid(np.linspace(-8, 8, 256), np.linspace(-3.6, 3.6, 9), indexing="ij")
    x, a = np.stack([across.ravel(), along.ravel()]), c * np.sqrt(2)
    log_densities = -(x**2).sum(axis=0) / 2 + np.logaddexp(a * x[0], -a * x[0])
    mean = x + step**2 / 2 * (np.stack([a * np.tanh(a * x[0]), 0 * x[1]]) - x)
    flows = log_densities[:, None] - ((x[:, None] - mean[:, :, None]) ** 2).sum(axis=0) / 2 / step**2
    accepted = (
        np.exp(np.minimum(flows, flows.T) - log_densities[:, None]) * 16 / 255 * 0.9 / (2 * np.pi * step**2)
    )
    symmetric = np.sqrt(accepted * accepted.T) + np.diag(1 - accepted.sum(axis=1))
    return 1 - eigsh(symmetric, 2, which="LA", v0=np.exp(log_densities / 2) * (1 + x[0]))[0][0]


def test_a_valley_along_the_diagonal_is_crossed_at_the_right_rate():
    result, gap = gm.mixing_time(gm.mala(gm.models.mixture(3), 1.55), (3, 3)), compute_mala_gap(3, 1.55)
    assert abs(result.gap - gap) <= result.errors["gap"] + 0.005 * gap
    assert result.errors["gap"] < 0.025 * gap


def test_the_worst_start_search_reaches_the_corners_of_a_box():
    result = gm.mixing_time(gm.metropolis(gm.models.product(50)))
    corner = gm.evolve(
        gm.metropolis(gm.models.product(50, 200), proposal_sd=result.settings["proposal_sd"]), (0, 0)
    )
    assert result.t_mix == pytest.approx(corner.t_mix, abs=1)
    assert abs(result.start[0] - 0.5) > 0.49


def test_hmc_leaves_a_steep_cell_as_often_as_its_points_do():
    """Far from the mode the gap would otherwise be that of some cell whose heaviest nodes were rejected."""
    # The mode is at the centre, so a trajectory's amplitude keeps it inside the bounds.
    target = gm.Target(gm.Grid(x=gm.Interval(-1, 1)), log_density="-(100*x)^2/2")
    angle = 32 * 2 * np.arcsin(0.004 * 100 / 2)  # through which a trajectory turns x
    chain = gm.hmc(target, 0.004, 32)
    assert gm.spectrum(chain.on(chain.target.fixed())).gap == pytest.approx(1 - abs(np.cos(angle)), rel=0.05)


def test_push_is_accurate_in_the_tails_of_an_eigenvector():
    chain = gm.mala(gm.models.normal(0.9, 6, 30), 0.585)
    root, matrix = np.exp(chain.operator.log_components / 2), chain.matrix()
    z = np.random.default_rng(0).standard_normal(chain.operator.size)
    np.testing.assert_allclose(
        push_state(chain.operator, root * z, 0) / root, (root * z) @ matrix / root, atol=1e-9
    )


def test_an_isolated_eigenpair_is_returned_with_a_bound_on_the_rest():
    chain = gm.rwm(gm.models.mixture(3, 7, 24), sd=1.0)
    with forcing("iteration"):
        modes = chain.operator.mode_search.modes(5, or_fewer=True)
    matrix = chain.matrix().toarray()
    gaps = np.sort(1 - np.abs(np.linalg.eigvalsh(np.sqrt(matrix * matrix.T))))
    assert modes.gaps == pytest.approx(gaps[:2], abs=1e-13)
    assert 0.9 * gaps[2] < modes.rest <= gaps[2]


WELLS = "0.3/0.175*exp(-(x+1.6)^2/0.245-(y-0.4)^2/0.5) + 0.7/0.44*exp(-(x-1.7)^2/1.28-(y+0.7)^2/0.605)"


def test_worst_case_bounds_cover_the_mixing_time_from_the_corner():
    def compute_corner_time(res):
        box = gm.Grid(x=gm.Interval(-4, 6, 5 * res // 4), y=gm.Interval(-4, 4, res))
        return gm.evolve(gm.rwm(gm.Target(box, density=WELLS), 0.7), (-4, 4)).crossings["t_mix"]

    box = gm.Grid(x=gm.Interval(-4, 6), y=gm.Interval(-4, 4))
    low, high = gm.mixing_time(gm.rwm(gm.Target(box, density=WELLS), 0.7)).t_mix_bounds
    assert low <= np.ceil(2 * compute_corner_time(120) - compute_corner_time(60)) <= high <= low + 4


def test_a_gap_that_oscillates_in_its_fourth_digit_is_reported():
    result = gm.mixing_time(gm.metropolis(gm.Target(density=WELLS), proposal_sd=0.9, scan="systematic"))
    fixed_target = gm.Target(gm.Grid(x=gm.Interval(-4, 6, 90), y=gm.Interval(-4, 4, 64)), density=WELLS)
    exact = gm.spectrum(gm.metropolis(fixed_target, proposal_sd=0.9, scan="systematic"), modes=1)
    assert result.gap == pytest.approx(exact.gap, abs=result.errors["gap"] + 1e-5)
