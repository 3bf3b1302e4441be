"""Published numbers, closed forms, and values from a separate brute-force program."""

import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import gridmix as gm

DIAGONAL_REFERENCE = {
    10: (71, (0.2506914412, 0.2472435256, 0.1658653527), (93, 305, 977), (20, 18)),
    50: (1858, (0.2500587788, 0.2499314688, 0.7539851976), (2463, 8233, 26484), (467, 465)),
    250: (47233, (0.2500026836, 0.2499976799, 0.9390084033), (62643, 209519, 674111), (11810, 11809)),
}


@pytest.mark.parametrize("A", DIAGONAL_REFERENCE)
def test_the_diagonal_density(A):
    t_mix, distances, times_by_eps, times_by_start = DIAGONAL_REFERENCE[A]
    chain = gm.gibbs(gm.models.diagonal(A))
    run = gm.evolve(chain, (0, 0), at=[100])
    assert (run.shape, run.t_mix) == ((500, 500), t_mix)
    assert run.tv[[t_mix - 1, t_mix, 100]] == approx(distances, abs=1e-9)
    assert tuple(gm.evolve(chain, eps=eps).t_mix for eps in ("1/(2e)", 0.01, 1e-6)) == times_by_eps
    assert tuple(gm.evolve(chain, start).t_mix for start in ((0, 1), (0.5, 0.5))) == times_by_start


@pytest.mark.parametrize(("A", "t_mix"), [(10, 35), (50, 929), (250, 23616)])
def test_the_scalar_chain(A, t_mix):
    assert gm.evolve(gm.models.diagonal_scalar(A)).t_mix == t_mix


@pytest.mark.filterwarnings("ignore::gridmix.GridmixWarning")
@pytest.mark.parametrize("res", [1, 2, 3, 500])
def test_a_flat_density_is_mixed_once_both_axes_are_drawn(res):
    run = gm.evolve(gm.gibbs(gm.models.diagonal(0, res)), steps=6)
    # Each coordinate is unchanged with probability 2⁻ᵗ, and only cells off both lines have a mass deficit.
    expected = [1 - res**-2, *(2 * 0.5**t * (1 - 1 / res) ** 2 for t in range(1, 7))]
    assert run.tv == approx(expected, abs=res * 2**-52)  # a step sums res terms


@pytest.mark.parametrize(("res", "t_mix"), [(250, 47360), (175, 55751), (100, 986596)])
def test_a_coarse_grid_slows_mixing_and_warns(res, t_mix):
    with pytest.warns(gm.GridmixWarning, match="too coarse.*res (490|500) or more"):
        assert gm.evolve(gm.gibbs(gm.models.diagonal(250, res))).t_mix == t_mix


def test_the_normal_under_a_systematic_scan():
    chain = gm.gibbs(gm.models.normal(0.9, res=200), scan="systematic")
    run = gm.evolve(chain, (0, 3), steps=20, distance="chi2,kl")
    assert run.tv[-1] == approx(0.16134, abs=2e-4)
    assert (run.chi2[-1], run.kl[-1]) == approx((0.1752199905, 0.0822002905), abs=1e-9)


def test_starts_in_the_far_tail_of_the_normal():
    chain = gm.gibbs(gm.models.normal(0.9, box=40, res=400))
    runs = [gm.evolve(chain, start, distance="kl") for start in ((-40, -40), (-40, 40))]
    assert [run.t_mix for run in runs] == [81, 71]
    for run in runs:
        assert np.isfinite(run.kl).all()
        assert run.law(3).min() >= 0
        assert run.law(3).sum() == approx(1, abs=1e-13)


def test_the_beta_binomial():
    chain = gm.gibbs(gm.models.beta_binomial(res=2000), scan="systematic", order="p,k")
    assert gm.evolve(chain, (100, 0.5), steps=400).tv[[100, 400]] == approx([0.281166, 0.014290], abs=1e-5)


@pytest.mark.parametrize(("c", "t_mix"), [(3, 335), (5, 1553069)])
def test_the_mixture(c, t_mix):
    assert gm.evolve(gm.gibbs(gm.models.mixture(c, res=120)), (0.1 - c, 0.1 - c)).t_mix == t_mix


@pytest.mark.parametrize(("beta", "t_mix"), [(0.25, 19), (0.5, 36), (1, 173)])
def test_ising_on_a_cycle(beta, t_mix):
    run = gm.evolve(gm.gibbs(gm.models.ising("cycle:8", beta)), "high", observe="m")
    assert run.t_mix == t_mix
    assert run.observed == approx(8 * (1 - (1 - math.tanh(2 * beta)) / 8) ** run.steps)


def test_the_hypercube_and_its_weight_chain_agree():
    for chain in (gm.gibbs(gm.models.hypercube(10)), gm.models.hypercube_weight(10)):
        run = gm.evolve(chain)
        assert (run.t_mix, gm.evolve(chain, eps="1/(2e)").t_mix) == (16, 19)
        assert run.tv[10] == approx(0.4428812075, abs=1e-9)
    assert gm.evolve(gm.models.hypercube_weight(4000), steps=16588).tv[-1] == approx(0.38286572, abs=1e-8)


def test_a_cube_large_enough_for_threads():
    cube, weight = gm.gibbs(gm.models.hypercube(17)), gm.models.hypercube_weight(17)
    assert gm.evolve(cube, steps=30).tv == approx(gm.evolve(weight, steps=30).tv, abs=1e-12)


@pytest.mark.parametrize("sd", [0.5, 2.4, 10, None])
def test_the_acceptance_rate_on_a_normal(sd):
    target = gm.Target(gm.Grid(x=gm.Interval(-10, 10, 4000)), log_density="-x^2/2")
    expected = 2 / math.pi * math.atan(2 / (sd or 2.4))
    assert gm.metropolis(target, proposal_sd=sd).acceptance == approx(expected, abs=1e-5)


@pytest.mark.parametrize(("scan", "steps", "factor"), [("random", 1, 8 / 9), ("systematic", 3, 0.4522630574)])
def test_the_trivariate_normal(scan, steps, factor):
    grid = gm.Grid(dict.fromkeys("xyz", gm.Interval(-8, 8, 56)))
    target = gm.Target(grid, log_density="-(x^2 + y^2 + z^2) + (x + y + z)^2/4")
    run = gm.evolve(gm.gibbs(target, scan=scan), (2, 2, 2), steps=45, observe="x + y + z")
    assert run.observed[-1] / run.observed[-1 - steps] == approx(factor, abs=1e-6)


def test_the_aligned_product_does_not_slow_down():
    assert len({gm.evolve(gm.gibbs(gm.models.product(A))).t_mix for A in (10, 50, 250)}) == 1


def test_the_chain_diagonal_in_two_variables_is_the_diagonal():
    assert gm.evolve(gm.gibbs(gm.models.chain_diagonal(10, dim=2))).t_mix == 71
