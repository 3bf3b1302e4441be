"""Composite Gauss-Legendre rules, and the moments of a density on one axis."""

import numpy as np
from cases import build_refined_truths
from numpy.polynomial.legendre import leggauss

# A normal density is below 1e-21 of its maximum beyond this many standard deviations.
NORMAL_RADIUS_IN_SDS = 10


def subdivide_edges(edges, panel_count):
    """Split each interval between the sorted `edges` into `panel_count` equal panels."""
    edges = np.unique(edges)
    indices = np.arange((len(edges) - 1) * panel_count + 1) / panel_count
    return np.interp(indices, np.arange(len(edges)), edges)


def build_normal_edges(mean, sd, panel_count=1):
    """Return the edges of `panel_count` equal panels that cover the mass of N(mean, sd²)."""
    return np.linspace(mean - NORMAL_RADIUS_IN_SDS * sd, mean + NORMAL_RADIUS_IN_SDS * sd, panel_count + 1)


def build_panel_rule(lows, highs, order):
    """Return the nodes and weights on each panel [low, high], along a new last axis."""
    nodes, weights = leggauss(order)
    half_widths = (highs - lows)[..., None] / 2
    return lows[..., None] + half_widths * (1 + nodes), half_widths * weights


def build_composite_rule(edges, order):
    """Return the nodes and weights of a Gauss-Legendre rule of `order` on each panel between `edges`."""
    nodes, weights = build_panel_rule(edges[:-1], edges[1:], order)
    return nodes.ravel(), weights.ravel()


def normalise_masses(log_densities, weights):
    """Return the probability of each node, and the log of the density's integral."""
    log_densities = np.where(weights > 0, log_densities, -np.inf)
    shift = log_densities.max()
    masses = weights * np.exp(log_densities - shift)
    return masses / masses.sum(), shift + np.log(masses.sum())


def compute_weighted_moments(masses, values):
    mean = np.sum(masses * values)
    return {"observed_stationary": mean, "variance": np.sum(masses * (values - mean) ** 2)}


def integrate_moments(log_density, edges, observe=lambda x: x, panel_count=16):
    """Return the mean and variance of `observe`, and `log_z`. `edges` must include every discontinuity."""

    def evaluate_order(order):
        nodes, weights = build_composite_rule(subdivide_edges(edges, panel_count), order)
        masses, log_z = normalise_masses(log_density(nodes), weights)
        return compute_weighted_moments(masses, observe(nodes)) | {"log_z": log_z}

    return build_refined_truths(evaluate_order(16), evaluate_order(24))
