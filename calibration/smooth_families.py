"""Smooth targets under Gibbs."""

import math

import numpy as np
from cases import HALF_LINE, Case, build_exact_truths
from densities import NORMALISED, draw_beta, draw_bivariate_normal, draw_gamma, draw_normal
from gibbs_oracle import find_bounding_edges
from normal_oracle import compute_log_normal, compute_normal_gibbs_truths, compute_systematic_mixing_time
from planar_cases import INFERRED_AXES, build_eigenfunction_case, build_planar_case
from random_parameters import (
    draw_gibbs_sampler,
    draw_location_scale,
    draw_offset,
    draw_uniform,
    round_significant,
    select_variant,
)
from scipy import special, stats


def build_one_axis_case(random, index):
    min_shape = 0.4 if index < 3 else 5
    variants = (draw_normal, lambda r: draw_gamma(r, min_shape), lambda r: draw_beta(r, min_shape))
    return select_variant(variants, index)(random).build_case()


def build_bivariate_normal_case(random, index):
    normal = draw_bivariate_normal(random, select_variant((0.9, 0.995), index))
    sampler = draw_gibbs_sampler(random)
    start, scan = normal.draw_point(random, -3, 3), sampler.arguments["scan"]
    truths = normal.moments | compute_normal_gibbs_truths(normal.covariance, scan)
    if scan == "systematic":
        truths |= compute_systematic_mixing_time(
            normal.correlation, (start[1] - normal.means[1]) / normal.sds[1]
        )
    return Case(normal.formula, INFERRED_AXES, truths, sampler, start)


def build_trivariate_normal_case(random, index):
    """Return a trivariate normal in which z is a linear regression on the correlated pair (x, y)."""
    pair, (mean, sd) = draw_bivariate_normal(random, 0.7), draw_location_scale(random)
    slopes = [round_significant(random.uniform(-0.7, 0.7) * sd / scale, 4) for scale in pair.sds]
    predictor = f"{mean} + {slopes[0]}*(x - {pair.means[0]}) + {slopes[1]}*(y - {pair.means[1]})"
    loadings = np.vstack([np.eye(2), slopes])
    covariance = loadings @ pair.covariance @ loadings.T + np.diag([0, 0, sd**2])
    sampler = draw_gibbs_sampler(random)
    truths = pair.moments | compute_normal_gibbs_truths(covariance, sampler.arguments["scan"])
    start = (*pair.draw_point(random, -2, 2), mean)
    return Case(
        f"{pair.formula} + normal_lpdf(z, {predictor}, {sd})", dict.fromkeys("xyz"), truths, sampler, start
    )


def build_mean_variance_case(random, index):
    """Return the posterior of a normal mean and variance under the prior 1/variance; x is either of them.

    The variance is inverse gamma, and is the slowest singular function, with σ² = 1/(n − 2) for n ≥ 5 rows.
    """
    row_count, (location, scale) = int(random.integers(8, 40)), draw_location_scale(random)
    values = np.array([round_significant(v) for v in random.normal(location, scale, row_count)])
    shape, half_squares = (row_count - 1) / 2, row_count * values.var() / 2
    posterior, correlation = stats.invgamma(shape, scale=half_squares), (row_count - 2) ** -0.5
    log_z = special.gammaln(shape) - shape * math.log(2 * math.pi * half_squares) - math.log(row_count) / 2
    start, data = (location, round_significant(scale**2)), {"v": values.tolist()}
    if index % 2:
        formula, axes = "sum(normal_lpdf(v, y, sqrt(x))) - log(x)", {"x": HALF_LINE, "y": None}
        moments = posterior.mean(), posterior.var(), log_z
        return build_eigenfunction_case(random, formula, axes, start[::-1], (correlation,) * 2, moments, data)
    formula, axes = "sum(normal_lpdf(v, x, sqrt(y))) - log(y)", {"x": None, "y": HALF_LINE}
    moments = values.mean(), posterior.mean() / row_count, log_z
    return build_eigenfunction_case(random, formula, axes, start, (correlation, 0), moments, data)


def build_linear_regression_case(random, index):
    """Return the posterior of a slope x and intercept y, with an uncentred covariate and a flat prior."""
    row_count, (intercept, sd) = int(random.integers(8, 60)), draw_location_scale(random)
    covariate = np.round(10 * random.normal(random.uniform(0, 5), 1, row_count), 1)
    slope = draw_offset(random, 0, sd, -0.3, 0.3)
    response = np.array([round_significant(v) for v in random.normal(intercept + slope * covariate, sd)])
    design = np.column_stack([covariate, np.ones(row_count)])
    covariance, estimate = sd**2 * np.linalg.inv(design.T @ design), np.linalg.lstsq(design, response)[0]
    log_z = compute_log_normal(response, design @ estimate, sd).sum()
    log_z += np.linalg.slogdet(2 * math.pi * covariance)[1] / 2
    sampler = draw_gibbs_sampler(random)
    truths = compute_normal_gibbs_truths(covariance, sampler.arguments["scan"])
    truths |= build_exact_truths(observed_stationary=estimate[0], variance=covariance[0, 0], log_z=log_z)
    data = {"t": covariate.tolist(), "v": response.tolist()}
    formula = f"sum(normal_lpdf(v, y + x*t, {sd}))"
    return Case(formula, INFERRED_AXES, truths, sampler, (slope, intercept), data=data)


def build_generalised_regression_case(random, index):
    """Return a logistic or Poisson regression with slope x, intercept y and normal priors."""
    covariate = np.round(random.normal(random.uniform(-1, 1), 1, random.integers(15, 35)), 2)
    slope, intercept = draw_uniform(random, -0.8, 0.8), draw_uniform(random, 0, 1)
    prior_sd = draw_uniform(random, 1, 3)
    if index % 2:
        likelihood, compute_cumulant = "poisson_log_lpmf", np.exp
        counts = random.poisson(np.exp(intercept + slope * covariate))
    else:
        likelihood, compute_cumulant = "bernoulli_logit_lpmf", lambda eta: np.logaddexp(0, eta)
        counts = random.binomial(1, special.expit(intercept + slope * covariate))

    def compute_log_density(x, y):
        total = compute_log_normal(x, 0, prior_sd) + compute_log_normal(y, 0, prior_sd)
        total += y * counts.sum() + x * (counts @ covariate) - special.gammaln(counts + 1).sum()
        return total - sum(compute_cumulant(y + x * t) for t in covariate)

    formula = f"sum({likelihood}(k, y + x*t)) + normal_lpdf(x, 0, {prior_sd}) + normal_lpdf(y, 0, {prior_sd})"
    edges = find_bounding_edges(compute_log_density, (-30, 30), (-30, 30))
    data = {"t": covariate.tolist(), "k": counts.tolist()}
    return build_planar_case(random, formula, compute_log_density, edges, (slope, intercept), data=data)


def build_gamma_hierarchy_case(random, index):
    """Return x ~ Gamma(a, b) and y | x ~ Gamma(c, x). Only the moments are checked."""
    a, c, b = draw_uniform(random, 2, 8), draw_uniform(random, 1, 5), draw_location_scale(random)[1]
    truths = NORMALISED | build_exact_truths(observed_stationary=a / b, variance=a / b**2)
    start = round_significant(a / b), round_significant(c * b / a)
    formula = f"gamma_lpdf(x, {a}, {b}) + gamma_lpdf(y, {c}, x)"
    return Case(formula, INFERRED_AXES, truths, draw_gibbs_sampler(random), start)


FAMILIES = {
    "smooth_one_axis": (build_one_axis_case, 6),
    "smooth_normal_2d": (build_bivariate_normal_case, 6),
    "smooth_normal_3d": (build_trivariate_normal_case, 2),
    "smooth_mean_variance": (build_mean_variance_case, 4),
    "smooth_regression": (build_linear_regression_case, 3),
    "smooth_glm": (build_generalised_regression_case, 4),
    "smooth_hierarchy": (build_gamma_hierarchy_case, 2),
}
