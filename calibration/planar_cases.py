"""Cases of Gibbs on the axes x and y, under a random choice of scan."""

from cases import Case, build_exact_truths
from gibbs_oracle import compute_eigenfunction_truths, compute_gibbs_truths
from random_parameters import draw_gibbs_sampler

INFERRED_AXES = {"x": None, "y": None}


def build_planar_case(random, formula, log_density, edges, start, axes=INFERRED_AXES, line=None, data=None):
    """Return a case whose truths are computed by `compute_gibbs_truths`."""
    sampler = draw_gibbs_sampler(random)
    truths = compute_gibbs_truths(log_density, *edges, sampler.arguments["scan"], line)
    return Case(formula, axes, truths, sampler, start, data=data)


def build_eigenfunction_case(random, formula, axes, start, correlations, moments, data=None):
    """Return a case in which x is a singular function.

    `correlations` is (the largest singular value, that of x), and `moments` is (mean, variance, log_z).
    """
    sampler, (mean, variance, log_z) = draw_gibbs_sampler(random), moments
    truths = compute_eigenfunction_truths(*correlations, variance, sampler.arguments["scan"])
    truths |= build_exact_truths(observed_stationary=mean, log_z=log_z)
    return Case(formula, axes, truths, sampler, start, data=data)
