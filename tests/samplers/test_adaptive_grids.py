"""Results on adaptive grids, in cases that are difficult to discretise."""

import math
from dataclasses import replace

import pytest

import gridmix as gm
from gridmix.analyses.long_run.gap import gap_of


def test_the_bias_of_ula_on_two_axes():
    """Both distributions are isotropic normals, whose densities cross on a circle."""
    variance = 1 / (1 - 0.8**2 / 4)
    half_square = math.log(variance) / (1 - 1 / variance)
    bias = math.exp(-half_square / variance) - math.exp(-half_square)
    result = gm.mixing_time(gm.ula(gm.models.normal(0), step=0.8), (1, 1))
    assert abs(result.bias - bias) <= result.errors["bias"] < 0.01 * bias


def test_ula_gap_on_a_ridge_where_the_stationary_distribution_underflows():
    """Along the ridge it is a walk with variance step²/2 in u, on the unit interval."""
    chain = gm.ula(gm.models.diagonal(A=25, res=50), step=0.02)
    assert gap_of(chain.operator) == pytest.approx(math.pi**2 * 0.02**2 / 4, rel=0.1)


def test_hmc_quadrature_leaves_every_steep_cell():
    chain = gm.hmc(gm.models.diagonal(), step=0.008, leaps=8)
    coarse = chain.regridded(replace(chain.request, fineness=0.4))
    assert coarse.operator.leaving.reshape(coarse.grid.shape)[4:-4, 4:-4].min() > 0.05


def test_extrapolated_quantities_remain_reciprocal():
    result = gm.mixing_time(gm.rwm(gm.models.diagonal(A=8)), observe="u")
    assert result.gap * result.relaxation_time == pytest.approx(1, rel=1e-12)
    assert result.ess_per_step * result.asymptotic_variance == pytest.approx(result.variance, rel=1e-12)
    assert result.t_mix_bounds[0] <= result.t_mix <= result.t_mix_bounds[1]


def test_a_start_in_the_bulk_that_is_never_left_gives_a_lower_bound():
    """From the bulk's edge at 2.58 the proposal lands near −17, and is rejected."""
    result = gm.mixing_time(gm.mala(gm.Target(log_density="-x^2/2"), step=4))
    assert (result.status, result.t_mix) == ("bounded", None)
    assert result.t_mix_bounds[0] > 10_000
