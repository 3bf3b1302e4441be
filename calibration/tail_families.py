"""Heavy tails, where a mean, a variance or a gap may not exist."""

import math

from cases import INFINITE, ZERO, Case, Sampler
from densities import compute_distribution_truths
from planar_cases import INFERRED_AXES
from random_parameters import (
    draw_gibbs_sampler,
    draw_location_scale,
    draw_offset,
    draw_uniform,
    select_variant,
)
from scipy import stats

# The tail index is exactly 1 or 2, where the mean or the variance diverges, or at least 0.3 from both.
TAIL_INDEX_RANGES = ((2.3, 3.7), (1.3, 1.7), (2, 2), (1, 1), (0.5, 0.7), (4.3, 8))
# A chain that diffuses in a tail of index ν has a finite asymptotic variance of x only for ν > 4.
MIN_DIFFUSIVE_TAIL_INDEX = 4


def draw_tail_index(random, index):
    return draw_uniform(random, *select_variant(TAIL_INDEX_RANGES, index))


def draw_student(random, index):
    """Return (formula, moments, extra truths under a random walk, location, scale) of a Student's t."""
    nu, (location, scale) = draw_tail_index(random, index), draw_location_scale(random)
    moments = compute_distribution_truths(stats.t(nu, location, scale), nu)
    walk_truths = {"gap": ZERO}
    if nu <= MIN_DIFFUSIVE_TAIL_INDEX:
        walk_truths["asymptotic_variance"] = INFINITE
    return f"student_t_lpdf(x, {nu}, {location}, {scale})", moments, walk_truths, location, scale


def build_student_case(random, index):
    formula, moments, *_ = draw_student(random, index)
    return Case(formula, {"x": None}, moments)


def build_inverse_gamma_case(random, index):
    shape, scale = draw_tail_index(random, index), draw_location_scale(random)[1]
    truths = compute_distribution_truths(stats.invgamma(shape, scale=scale), shape)
    return Case(f"inv_gamma_lpdf(x, {shape}, {scale})", {"x": None}, truths)


def build_pareto_case(random, index):
    shape, scale = draw_tail_index(random, index), draw_location_scale(random)[1]
    truths = compute_distribution_truths(stats.pareto(shape, scale=scale), shape)
    axis = (scale, math.inf) if random.random() < 0.5 else None
    return Case(f"pareto_lpdf(x, {scale}, {shape})", {"x": axis}, truths)


def build_lognormal_case(random, index):
    mean, sd = draw_uniform(random, -4, 4), draw_uniform(random, 0.3, 2)
    truths = compute_distribution_truths(stats.lognorm(sd, scale=math.exp(mean)))
    return Case(f"lognormal_lpdf(x, {mean}, {sd})", {"x": None}, truths)


def build_student_normal_case(random, index):
    """Return a Student's t in x with a normal y | x, so that Gibbs is a random walk in the tails."""
    formula, moments, walk_truths, location, scale = draw_student(random, index)
    formula += f" + normal_lpdf(y, x, {draw_offset(random, 0, scale, 0.5, 2)})"
    return Case(
        formula, INFERRED_AXES, moments | walk_truths, draw_gibbs_sampler(random), (location, location)
    )


def build_student_walk_case(random, index):
    formula, moments, walk_truths, location, scale = draw_student(random, index)
    sampler = Sampler("rwm", {"sd": draw_offset(random, 0, scale, 1, 4)})
    return Case(formula, {"x": None}, moments | walk_truths, sampler, (location,))


FAMILIES = {
    "tail_student": (build_student_case, 6),
    "tail_inverse_gamma": (build_inverse_gamma_case, 6),
    "tail_pareto": (build_pareto_case, 6),
    "tail_lognormal": (build_lognormal_case, 3),
    "tail_student_normal": (build_student_normal_case, 3),
    "tail_student_walk": (build_student_walk_case, 3),
}
