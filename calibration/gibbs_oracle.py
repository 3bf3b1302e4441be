"""Gibbs on two axes, from the canonical correlations of the two variables.

The conditional expectation from functions of x to functions of y has singular values σ. Each pair of singular
functions spans an invariant subspace of both scans, so the σ determine the gap and every asymptotic variance.
They are computed by Galerkin's method on piecewise polynomials, with quadrature panels split at each jump.
"""

import numpy as np
from cases import build_exact_truths, build_refined_truths, omit_imprecise_truths
from numpy.polynomial.legendre import legvander
from quadrature import build_composite_rule, build_panel_rule, compute_weighted_moments, normalise_masses
from scipy import linalg

# (quadrature order, polynomial degree, smallest mass of a panel that keeps its basis functions). The two
# levels differ in all three, so their difference includes the error from truncating the tails. The fine
# level keeps almost every panel, because a minor mode of negligible mass can determine the gap.
DISCRETIZATION_LEVELS = ((12, 7, 1e-16), (15, 9, 1e-200))
# A gap, asymptotic variance or ESS on which the levels differ by more than this fraction is omitted.
MAX_RELATIVE_UNCERTAINTY = 1e-7
# A singular value has an absolute rounding error near 1e-15, which is 1e-8 of this gap.
MIN_GAP = 1e-7
# Directions of a panel's Gram matrix below this fraction of its largest eigenvalue are rounding noise.
GRAM_CUTOFF = 1e-9
# The box of `find_bounding_edges` holds the points whose log-density is within this of the maximum.
LOG_DENSITY_RANGE = 46


def compute_scan_values(correlations, component_variances, scan):
    """Return the gap, asymptotic variance and ESS of a function of one variable.

    `component_variances[k]` is its variance along the singular function with `correlations[k]`.
    """
    correlations = np.asarray(correlations)
    if scan == "random":
        gap = (1 - correlations.max()) / 2
        autocorrelation_times = sum((1 + r) / 2 * (3 + r) / (1 - r) for r in (correlations, -correlations))
    else:
        gap = 1 - correlations.max()
        autocorrelation_times = 2 * (1 + correlations**2) / (1 - correlations**2)
    asymptotic_variance = autocorrelation_times @ component_variances
    return {
        "gap": gap,
        "asymptotic_variance": asymptotic_variance,
        "ess_per_step": np.sum(component_variances) / asymptotic_variance,
    }


def compute_eigenfunction_truths(max_correlation, correlation, variance, scan):
    """Return the truths where the observed function is a singular function with the value `correlation`."""
    values = compute_scan_values([max_correlation, correlation], [0, variance], scan)
    return build_exact_truths(variance=variance, **values)


def find_bounding_edges(log_density, x_range, y_range, panel_count=32):
    """Return uniform edges for each axis, over the part of the box with a unimodal density's mass."""
    for _ in range(3):
        x, y = np.linspace(*x_range, 121), np.linspace(*y_range, 121)
        values = log_density(x[:, None], y)
        indices = np.nonzero(values > values.max() - LOG_DENSITY_RANGE)
        x_range, y_range = (
            nodes[np.clip([index.min() - 2, index.max() + 2], 0, 120)]
            for nodes, index in zip((x, y), indices, strict=True)
        )
    return np.linspace(*x_range, panel_count + 1), np.linspace(*y_range, panel_count + 1)


def evaluate_legendre_basis(points, lows, highs, degree):
    return legvander((2 * points - lows - highs) / (highs - lows), degree)


def build_whitening(grams, min_mass):
    """Return the block-diagonal map to an orthonormal basis, given each panel's Gram matrix."""
    blocks = []
    for gram in grams:
        eigenvalues, vectors = linalg.eigh(gram)
        is_retained = (eigenvalues > GRAM_CUTOFF * eigenvalues[-1]) & (gram[0, 0] > min_mass)
        blocks.append(vectors[:, is_retained] / np.sqrt(eigenvalues[is_retained]))
    return linalg.block_diag(*blocks)


def build_planar_rule(x_edges, y_edges, line, order):
    """Return x[i], y[i, panel, node] and their weights, with panels split along y = slope·x + intercept."""
    lows, highs = y_edges[:-1], y_edges[1:]
    if line is None:
        x, x_weights = build_composite_rule(x_edges, order)
        y, y_weights = build_panel_rule(lows[None], highs[None], order)
    else:
        slope, intercept = line
        crossings = np.clip((y_edges - intercept) / slope, x_edges[0], x_edges[-1])
        x, x_weights = build_composite_rule(np.union1d(x_edges, crossings), order)
        splits = np.clip(slope * x[:, None] + intercept, lows, highs)
        lows, highs = np.broadcast_to(lows, splits.shape), np.broadcast_to(highs, splits.shape)
        parts = build_panel_rule(lows, splits, order), build_panel_rule(splits, highs, order)
        y, y_weights = np.concatenate(parts, axis=-1)
    return x, y, x_weights[:, None, None] * y_weights


def evaluate_level(log_density, x_edges, y_edges, scan, line, level):
    """Return the moments, gap, asymptotic variance and ESS at one `level` of `DISCRETIZATION_LEVELS`."""
    order, degree, min_mass = level
    x, y, weights = build_planar_rule(x_edges, y_edges, line, order)
    masses, log_z = normalise_masses(log_density(x[:, None, None], y), weights)
    x_masses = masses.sum(axis=(1, 2))
    values = compute_weighted_moments(x_masses, x) | {"log_z": log_z}

    panels = np.clip(np.searchsorted(x_edges, x) - 1, 0, len(x_edges) - 2)
    x_basis = np.zeros((len(x), len(x_edges) - 1, degree + 1))
    x_basis[np.arange(len(x)), panels] = evaluate_legendre_basis(
        x, x_edges[panels], x_edges[panels + 1], degree
    )
    y_basis = evaluate_legendre_basis(y, y_edges[:-1, None], y_edges[1:, None], degree)
    weighted_y_basis = masses[..., None] * y_basis
    x_whitening = build_whitening(np.einsum("i,ipa,ipb->pab", x_masses, x_basis, x_basis), min_mass)
    y_whitening = build_whitening((weighted_y_basis.mT @ y_basis).sum(axis=0), min_mass)
    x_functions = x_basis.reshape(len(x), -1) @ x_whitening
    y_integrals = weighted_y_basis.sum(axis=2).reshape(len(x), -1) @ y_whitening
    # Centring removes the constant function, whose singular value is 1.
    cross_covariance = (x_functions - x_masses @ x_functions).T @ y_integrals
    vectors, singular_values, _ = linalg.svd(cross_covariance)
    correlations = np.pad(singular_values, (0, len(vectors) - len(singular_values)))
    if 1 - correlations[0] < MIN_GAP:
        return values
    coefficients = (x_masses * (x - values["observed_stationary"])) @ x_functions @ vectors
    return values | compute_scan_values(correlations, coefficients**2, scan)


def compute_gibbs_truths(log_density, x_edges, y_edges, scan, line=None):
    """Return the truths for the observed function x; only its moments if the gap is below `MIN_GAP`.

    The edges must include every axis-aligned jump, and `line` is the (slope, intercept) of an oblique one.
    """
    x_edges, y_edges = np.unique(x_edges), np.unique(y_edges)
    coarse, fine = (
        evaluate_level(log_density, x_edges, y_edges, scan, line, level) for level in DISCRETIZATION_LEVELS
    )
    truths = build_refined_truths(coarse, {key: value for key, value in fine.items() if key in coarse})
    return omit_imprecise_truths(truths, MAX_RELATIVE_UNCERTAINTY)


def compute_box_hitting_truths(log_density, x_edges, y_edges, box, start):
    """Return the mean time for the random scan to enter `box` = (x_range, y_range), by Nyström's method.

    Outside the box the mean is 1 + (a(x) + b(y))/2, where a and b are its two conditional expectations.
    """

    def evaluate_order(order):
        rules = [
            build_composite_rule(np.union1d(edges, ends), order)
            for edges, ends in zip((x_edges, y_edges), box, strict=True)
        ]
        # The start is a last node of weight 0.
        x, y = (np.append(nodes, point) for (nodes, _), point in zip(rules, start, strict=True))
        x_weights, y_weights = (np.append(weights, 0) for _, weights in rules)
        is_x_inside, is_y_inside = (
            (low < v) & (v < high) for v, (low, high) in zip((x, y), box, strict=True)
        )
        is_outside = ~np.outer(is_x_inside, is_y_inside)
        density = np.exp(log_density(x[:, None], y))
        given_x = is_outside * density * y_weights / (density @ y_weights)[:, None]
        given_y = is_outside.T * density.T * x_weights / (x_weights @ density)[:, None]
        survivals = np.concatenate([given_x.sum(axis=1), given_y.sum(axis=1)])
        coupling = np.block([[np.zeros((len(x), len(x))), given_x], [given_y, np.zeros((len(y), len(y)))]])
        solution = linalg.solve(np.diag(1 - survivals / 2) - coupling / 2, survivals)
        return {"mean": is_outside[-1, -1] * (1 + (solution[len(x) - 1] + solution[-1]) / 2)}

    return build_refined_truths(evaluate_order(8), evaluate_order(12))
