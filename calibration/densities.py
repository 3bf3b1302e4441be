"""Random targets that several families share, each as a formula and as an independent NumPy function."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from cases import HALF_LINE, INFINITE, UNDEFINED, Case, Truth, build_exact_truths
from normal_oracle import compute_log_normal
from quadrature import build_normal_edges, integrate_moments
from random_parameters import draw_location_scale, draw_offset, draw_sign, draw_uniform, round_significant
from scipy import special, stats

NORMALISED = {"log_z": Truth(0.0)}


@dataclass(frozen=True)
class Density:
    """A target in x. `edges` holds its integration limits and discontinuities; `scale` is a typical step."""

    formula: str
    axis: tuple | None
    log_density: Callable
    edges: np.ndarray
    scale: float
    gradient: Callable | None = None
    exact_moments: dict | None = None
    has_exponential_tail: bool = False

    def compute_moments(self):
        """Return the truths for the mean, variance and `log_z`, by quadrature if there is no closed form."""
        return self.exact_moments or integrate_moments(self.log_density, self.edges)

    def build_case(self, truths=None, **fields):
        """Return a case on this target, whose `truths` default to the moments of x."""
        return Case(self.formula, {"x": self.axis}, truths or self.compute_moments(), **fields)


def compute_distribution_truths(distribution, tail_index=math.inf):
    """Return the moments of a SciPy distribution, whose moments of order ≥ `tail_index` diverge."""
    if tail_index > 2:
        moments = build_exact_truths(observed_stationary=distribution.mean(), variance=distribution.var())
        return NORMALISED | moments
    if tail_index > 1:
        mean = build_exact_truths(observed_stationary=distribution.mean())
    else:
        mean = {"observed_stationary": UNDEFINED if distribution.support()[0] == -math.inf else INFINITE}
    return NORMALISED | mean | {"variance": INFINITE, "ess_per_step": UNDEFINED}


def build_normal_mixture(weights, means, sds):
    """Return a mixture of normals. `weights` omits the last weight, which makes the total 1."""
    terms = [f"normal_lpdf(x, {mean}, {sd})" for mean, sd in zip(means, sds, strict=True)]
    weights = [*weights, round_significant(1 - sum(weights), 12)]
    if len(terms) <= 2:
        formula = f"log_mix({weights[0]}, {terms[0]}, {terms[1]})" if len(terms) == 2 else terms[0]
    else:
        formula = f"log({' + '.join(f'{w}*exp({term})' for w, term in zip(weights, terms, strict=True))})"
    weights, means, sds = np.array(weights), np.array(means), np.array(sds)

    def compute_terms(x):
        return np.log(weights) + compute_log_normal(x[..., None], means, sds)

    def compute_gradient(x):
        return np.sum(special.softmax(compute_terms(x), axis=-1) * (means - x[..., None]) / sds**2, axis=-1)

    mean = weights @ means
    moments = build_exact_truths(observed_stationary=mean, variance=weights @ (sds**2 + (means - mean) ** 2))
    return Density(
        formula,
        None,
        lambda x: np.logaddexp.reduce(compute_terms(x), axis=-1),
        # The ends are asymmetric so that the cells of a symmetric density do not have equal values in pairs.
        np.array([min(means - 8.3 * sds), max(means + 8.5 * sds)]),
        sds.min(),
        compute_gradient,
        NORMALISED | moments,
    )


def draw_normal(random):
    mean, sd = draw_location_scale(random)
    return build_normal_mixture([], [mean], [sd])


def draw_bimodal(random):
    """Return two normals of unequal widths, close enough for a local sampler to cross between them."""
    mean, sd = draw_location_scale(random)
    other_sd = draw_offset(random, 0, sd, 1, 1.6)
    other_mean = draw_offset(random, mean, draw_sign(random) * (sd + other_sd), 1.5, 2.3)
    return build_normal_mixture([draw_uniform(random, 0.25, 0.75)], [mean, other_mean], [sd, other_sd])


def draw_gamma(random, min_shape=3):
    shape, rate = draw_uniform(random, min_shape, min_shape + 6), draw_location_scale(random)[1]
    distribution = stats.gamma(shape, scale=1 / rate)
    return Density(
        f"gamma_lpdf(x, {shape}, {rate})",
        HALF_LINE,
        distribution.logpdf,
        np.array([0, distribution.isf(1e-14)]),
        distribution.std(),
        lambda x: (shape - 1) / x - rate,
        compute_distribution_truths(distribution),
        has_exponential_tail=True,
    )


def draw_beta(random, min_shape=3):
    a, b = (draw_uniform(random, min_shape, 4 * min_shape) for _ in range(2))
    distribution = stats.beta(a, b)
    return Density(
        f"beta_lpdf(x, {a}, {b})",
        (0, 1),
        distribution.logpdf,
        np.array([0.0, 1.0]),
        distribution.std(),
        lambda x: (a - 1) / x - (b - 1) / (1 - x),
        compute_distribution_truths(distribution),
    )


def draw_truncated_normal(random, as_condition=None):
    """Return a normal truncated below: by `log(x > c)` if `as_condition`, and otherwise by its axis.

    If `as_condition` is None, it is drawn at random.
    """
    mean, sd = draw_location_scale(random)
    normal, bound = build_normal_mixture([], [mean], [sd]), draw_offset(random, mean, sd, -1.5, 1.5)
    truncated = replace(normal, edges=np.array([bound, normal.edges[1]]), exact_moments=None)
    if random.random() < 0.5 if as_condition is None else as_condition:
        return replace(truncated, formula=f"{normal.formula} + log(x > {bound})")
    return replace(truncated, axis=(bound, math.inf))


def draw_bounded_step(random):
    """Return a piecewise constant density on a bounded interval, with one discontinuity."""
    low, width = draw_location_scale(random)
    high, jump = round_significant(low + width), draw_offset(random, low, width, 0.05, 0.95)
    height = round_significant(draw_uniform(random, 1.5, 6) ** draw_sign(random), 3)
    return Density(
        f"log(where(x < {jump}, {height}, 1))",
        (low, high),
        lambda x: np.where(x < jump, math.log(height), 0),
        np.array([low, jump, high]),
        width / 4,
    )


def draw_unbounded_step(random):
    """Return a normal density multiplied by a step function."""
    mean, sd = draw_location_scale(random)
    normal, jump = build_normal_mixture([], [mean], [sd]), draw_offset(random, mean, sd, -1.5, 1.5)
    log_height = draw_sign(random) * draw_uniform(random, 0.4, 2)
    return Density(
        f"{normal.formula} + {log_height}*(x > {jump})",
        None,
        lambda x: normal.log_density(x) + log_height * (x > jump),
        np.append(normal.edges, jump),
        sd,
    )


@dataclass(frozen=True)
class BivariateNormal:
    """A normal target in x and y, given by its marginal `means` and `sds` and its `correlation`."""

    means: tuple
    sds: tuple
    correlation: float

    @property
    def formula(self):
        (a, b), (s, t), rho = self.means, self.sds, self.correlation
        conditional = f"normal_lpdf(y, {b} + {rho}*{t}*(x - {a})/{s}, {t}*sqrt(1 - {abs(rho)}^2))"
        return f"normal_lpdf(x, {a}, {s}) + {conditional}"

    @property
    def covariance(self):
        return np.outer(self.sds, self.sds) * np.array([[1, self.correlation], [self.correlation, 1]])

    @property
    def moments(self):
        return NORMALISED | build_exact_truths(observed_stationary=self.means[0], variance=self.sds[0] ** 2)

    @property
    def edges(self):
        return [build_normal_edges(mean, sd, 20) for mean, sd in zip(self.means, self.sds, strict=True)]

    def compute_log_density(self, x, y):
        (a, b), (s, t), rho = self.means, self.sds, self.correlation
        conditional = compute_log_normal(y, b + rho * t * (x - a) / s, t * math.sqrt(1 - rho**2))
        return compute_log_normal(x, a, s) + conditional

    def draw_point(self, random, low, high):
        """Return a point whose standardised coordinates are uniform in [low, high]."""
        return tuple(draw_offset(random, *pair, low, high) for pair in zip(self.means, self.sds, strict=True))


def draw_bivariate_normal(random, max_correlation=0.85):
    means, sds = zip(draw_location_scale(random), draw_location_scale(random), strict=True)
    return BivariateNormal(means, sds, draw_sign(random) * draw_uniform(random, 0.2, max_correlation))
