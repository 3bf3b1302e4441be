"""Each sampler refuses invalid input with one line that gives the cause and the fix."""

import math

import numpy as np
import pytest
from refusals import refused

import gridmix as gm

NORMAL = gm.Target(log_density="-x^2/2")
COARSE = gm.Target(gm.Grid(x=gm.Interval(-5, 5, 20)), log_density="-x^2/2")
COUNTS = gm.Target(gm.Grid(k=gm.Integers(0, 20)), density="binom(20, k)")
TABLE = gm.Target(gm.Grid(x=gm.Interval(0, 1)), weights=np.arange(1.0, 9))
GRADIENT_SAMPLERS = [gm.mala, gm.ula, gm.barker, gm.hmc]
STEP_SIZE_SAMPLERS = [gm.rwm, *GRADIENT_SAMPLERS]


@pytest.mark.parametrize("sampler", GRADIENT_SAMPLERS)
def test_a_gradient_needs_a_function_on_intervals(sampler):
    with refused("the axis k holds integers; use rwm"):
        sampler(COUNTS)
    with refused("a table does not give"):
        sampler(TABLE)


@pytest.mark.parametrize("sampler", STEP_SIZE_SAMPLERS)
@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (0, "above 0"),
        (math.nan, "finite"),
        ("wide", "not a number"),
        ([1, 2], "has 2 values"),
        (1e200, r"=1e\+200 is outside"),
    ],
)
def test_an_invalid_step_size_is_refused(sampler, step, cause):
    with refused(cause):
        sampler(NORMAL, step)


@pytest.mark.parametrize("sampler", STEP_SIZE_SAMPLERS)
def test_a_step_size_far_below_the_fixed_cell_width_is_refused(sampler):
    with refused("never leaves a cell of x, which is 0.5 wide; increase the step size, or use more cells"):
        sampler(COARSE, 0.001)


@pytest.mark.parametrize("sampler", [*STEP_SIZE_SAMPLERS, gm.slice_sampler, gm.independence, gm.hastings])
def test_a_formula_is_refused_as_a_target(sampler):
    with refused("needs a Target"):
        sampler("exp(-x^2)")


def test_axis_and_leap_limits():
    cube = gm.models.chain_diagonal(A=1, res=6)
    for sampler in (gm.hmc, gm.hastings):
        with refused("at most 2 axes", gm.LimitError):
            sampler(cube)
    with refused("limit of 1,000", gm.LimitError):
        gm.hmc(NORMAL, 0.1, 10**6)


@pytest.mark.parametrize(
    ("gradient", "cause"),
    [
        (["-x", "-x"], "a formula for each of x"),
        (3, "give a function"),
        ("-y", "unknown name"),
        (lambda x, y: x, "arguments"),
    ],
)
def test_an_invalid_gradient_is_refused(gradient, cause):
    with refused(cause):
        gm.mala(NORMAL, 1, gradient=gradient)


@pytest.mark.parametrize(
    ("sampler", "proposal", "cause"),
    [
        (gm.independence, None, "give its density"),
        (gm.independence, "exp(-x^2/2)", "integrates to 2.51 and not to 1; include its normalising constant"),
        (gm.independence, "exp(-x^2/2)/5", "integrates to 0.501"),
        (gm.independence, "-x^2/2", "is negative"),
        (gm.independence, "1", "not to 1"),
        (gm.hastings, "exp(-(x_new - x)^2)", "from x = .* integrates to 1.77"),
        (gm.hastings, "exp(-y^2)", "unknown name 'y'.*x_new"),
    ],
)
def test_a_proposal_that_is_not_a_density_is_refused(sampler, proposal, cause):
    with refused(cause):
        sampler(NORMAL, proposal)


def test_a_proposal_may_be_normalised_on_or_beyond_the_support():
    half_line = gm.Target(gm.Grid(x=gm.Interval(0)), density="exp(-x^2/2)")
    assert gm.independence(half_line, "exp(-x^2/2)/sqrt(2*pi)").acceptance == pytest.approx(0.5, abs=1e-3)
    assert gm.independence(half_line, "2*exp(-x^2/2)/sqrt(2*pi)").acceptance == pytest.approx(1, abs=1e-3)
    assert gm.independence(COUNTS, "binom(20, k)/2^20").acceptance == pytest.approx(1)


@pytest.mark.parametrize("step", [2, 2.1, 5])
def test_ula_diverges_at_a_large_step_size(step):
    with refused("no stationary law; reduce step"):
        gm.ula(NORMAL, step)


def test_ula_diverges_from_a_start_in_a_light_tail():
    chain = gm.ula(gm.Target(log_density="-x^4/4"), 0.3)
    assert gm.evolve(chain, (4,)).status == "mixed"
    with refused("diverges to infinity from x = 8"):
        gm.evolve(chain, (8,))
