"""Samplers on one axis: the midpoint rule between the density's jumps, with Richardson extrapolation.

A kernel is a function (sources, nodes, widths) -> the probability of an accepted transition from each source
point to each cell. The remaining probability is a rejection.
"""

import math

import numpy as np
from cases import Truth, build_refined_truths, omit_imprecise_truths
from normal_oracle import MIXING_THRESHOLD, bracket_mixing_time, compute_log_normal
from quadrature import compute_weighted_moments, normalise_masses
from scipy import linalg, special

BASE_CELL_COUNT = 250
REFINEMENTS = (1, 2, 4)
# Cells below this fraction of the largest density are removed once, to measure the effect of the tails.
TAIL_CUTOFF = 1e-11
# An eigenvalue is taken as isolated if its gap is below this fraction of the essential spectrum's.
ISOLATION_FACTOR = 0.95
# A tenth of the relative error that gridmix typically states for these samplers. Other truths are omitted.
MAX_RELATIVE_UNCERTAINTY = 1e-4
MAX_STEP_COUNT = 3000


def build_normal_proposal(compute_mean, sd):
    return lambda x, y: compute_log_normal(y, compute_mean(x), sd)


def build_barker_proposal(gradient, sd):
    return lambda x, y: math.log(2) + compute_log_normal(y, x, sd) + special.log_expit((y - x) * gradient(x))


def build_hastings_kernel(log_density, log_proposal):
    """Return the Metropolis-Hastings kernel for `log_proposal(x, y)`, the log-density of y given x."""

    def compute_transitions(sources, nodes, widths):
        x = sources[:, None]
        log_reverse = log_density(nodes) - log_density(x) + log_proposal(nodes, x)
        return np.exp(np.minimum(log_proposal(x, nodes), log_reverse)) * widths

    return compute_transitions


def build_slice_kernel(log_density):
    """Return the kernel of the ideal slice sampler.

    The transition x → y has density ∫ du/length(u) over the levels u below both π(x) and π(y), divided by
    π(x).
    """

    def compute_transitions(sources, nodes, widths):
        densities, source_densities = np.exp(log_density(nodes)), np.exp(log_density(sources))
        order = np.argsort(densities)
        levels = np.append(0, densities[order])
        lengths = np.cumsum(widths[order][::-1])[::-1]
        integrals = np.append(0, np.cumsum(np.diff(levels) / lengths))
        level_integrals = np.minimum.outer(
            *(np.interp(v, levels, integrals) for v in (source_densities, densities))
        )
        return level_integrals * widths / source_densities[:, None]

    return compute_transitions


def build_cells(edges, refinement):
    """Return midpoints and widths. Each interval between `edges` has `refinement` times its base count."""
    edges = np.unique(edges)
    counts = refinement * np.maximum(4, np.ceil(BASE_CELL_COUNT * np.diff(edges) / np.ptp(edges))).astype(int)
    widths = np.repeat(np.diff(edges) / counts, counts)
    return edges[0] + np.cumsum(widths) - widths / 2, widths


def extrapolate_truths(levels):
    """Remove the h² term from three levels of values, and compare the two extrapolations."""
    coarse, fine = (
        {key: (4 * levels[index + 1][key] - value) / 3 for key, value in levels[index].items()}
        for index in (0, 1)
    )
    # The kinks of min(1, ratio) add an irregular error, so the two extrapolations can agree by coincidence.
    # A fifth of the last correction is therefore added.
    return {
        key: Truth(truth.value, truth.uncertainty + abs(truth.value - levels[2][key]) / 5)
        for key, truth in build_refined_truths(coarse, fine).items()
    }


def build_generator(transitions):
    """Return I − P, where P is `transitions` with the rejection probabilities added to its diagonal."""
    return np.diag(transitions.sum(axis=1)) - transitions


def compute_variance_values(generator, masses, observed):
    """Return the asymptotic variance and ESS of `observed`, by solving the Poisson equation."""
    centred = observed - masses @ observed
    variance = masses @ centred**2
    asymptotic_variance = 2 * (masses * centred) @ np.linalg.solve(generator + masses, centred) - variance
    return {"asymptotic_variance": asymptotic_variance, "ess_per_step": variance / asymptotic_variance}


def evaluate_reversible_chain(log_density, kernel, observe, nodes, widths):
    masses, _ = normalise_masses(log_density(nodes), widths)
    transitions = kernel(nodes, nodes, widths)
    generator, sqrt_masses = build_generator(transitions), np.sqrt(masses)
    gaps = linalg.eigvalsh(sqrt_masses[:, None] * generator / sqrt_masses)
    return compute_variance_values(generator, masses, observe(nodes)) | {
        "gap": min(gaps[1], 2 - gaps[-1]),
        "acceptance": masses @ transitions.sum(axis=1),
        "min_acceptance": transitions.sum(axis=1).min(),
    }


def compute_kernel_truths(log_density, edges, kernel, tail_gap, observe=lambda x: x):
    """Return the acceptance rate, asymptotic variance, ESS and gap, where each can be established.

    `tail_gap` is the gap of the essential spectrum at infinity, or 0 if that is unknown. The gap is returned
    only if it is clearly below both `tail_gap` and the smallest acceptance probability.
    """
    cells = [build_cells(edges, refinement) for refinement in REFINEMENTS]
    levels = [evaluate_reversible_chain(log_density, kernel, observe, *level) for level in cells]
    nodes, widths = cells[0]
    is_retained = log_density(nodes) > log_density(nodes).max() + math.log(TAIL_CUTOFF)
    truncated = evaluate_reversible_chain(
        log_density, kernel, observe, nodes[is_retained], widths[is_retained]
    )
    truths = {
        key: Truth(truth.value, truth.uncertainty + abs(truncated[key] - levels[0][key]))
        for key, truth in extrapolate_truths(levels).items()
    }
    essential_gap = min(tail_gap, truths.pop("min_acceptance").value)
    if truths["gap"].value > ISOLATION_FACTOR * essential_gap:
        del truths["gap"]
    return omit_imprecise_truths(truths, MAX_RELATIVE_UNCERTAINTY)


def compute_mixing_truths(log_density, edges, kernel, start):
    """Return `t_mix` from the point `start`. The distribution is an atom at `start` plus a density."""

    def generate_distances(refinement):
        nodes, widths = build_cells(edges, refinement)
        masses, _ = normalise_masses(log_density(nodes), widths)
        matrix = np.eye(len(nodes)) - build_generator(kernel(nodes, nodes, widths))
        start_transitions = kernel(np.array([start]), nodes, widths)[0]
        atom, cell_masses = 1.0, np.zeros(len(nodes))
        for _ in range(MAX_STEP_COUNT):
            yield (atom + np.abs(cell_masses - masses).sum()) / 2
            atom, cell_masses = (
                atom * (1 - start_transitions.sum()),
                cell_masses @ matrix + atom * start_transitions,
            )

    distances, differences = [], []
    for coarse, fine in zip(generate_distances(1), generate_distances(2), strict=True):
        distances.append(fine)
        differences.append(abs(fine - coarse))
        if fine < 0.9 * MIXING_THRESHOLD:
            break
    return bracket_mixing_time(distances, 2 * max(differences))


def compute_hitting_truths(edges, kernel, interval, start):
    """Return the mean time to enter `interval` from the point `start`, which is outside it."""
    edges = np.union1d(edges, np.clip(interval, min(edges), max(edges)))

    def evaluate_refinement(refinement):
        nodes, widths = build_cells(edges, refinement)
        is_outside = (nodes < interval[0]) | (nodes > interval[1])
        generator = build_generator(kernel(nodes, nodes, widths))[np.ix_(is_outside, is_outside)]
        hitting_times = np.linalg.solve(generator, np.ones(len(generator)))
        start_transitions = kernel(np.array([start]), nodes, widths)[0]
        return {"mean": (1 + start_transitions[is_outside] @ hitting_times) / start_transitions.sum()}

    return extrapolate_truths([evaluate_refinement(refinement) for refinement in REFINEMENTS])


def compute_unadjusted_truths(log_density, edges, log_proposal):
    """Return the truths of a chain that accepts every proposal. Its kernel must be smooth, as ULA's is."""

    def evaluate_refinement(refinement):
        nodes, widths = build_cells(edges, refinement)
        generator = build_generator(np.exp(log_proposal(nodes[:, None], nodes)) * widths)
        masses = np.linalg.solve(generator.T + 1, np.ones(len(nodes)))
        # |stationary − target| has kinks, so it is integrated on finer cells, by Nyström interpolation.
        points, point_widths = build_cells(edges, 16 * refinement)
        stationary = masses @ np.exp(log_proposal(nodes[:, None], points)) * point_widths
        target, _ = normalise_masses(log_density(points), point_widths)
        return {
            "gap": 1 - np.sort(np.abs(1 - linalg.eigvals(generator)))[-2],
            "bias": np.abs(stationary - target).sum() / 2,
            **compute_weighted_moments(masses, nodes),
            **compute_variance_values(generator, masses, nodes),
        }

    return build_refined_truths(evaluate_refinement(1), evaluate_refinement(2))


def compute_hmc_acceptance(log_density, gradient, edges, step, leap_count):
    """Return HMC's acceptance rate, as an integral over the position and the momentum."""

    def evaluate_refinement(refinement):
        (nodes, widths), (momenta, momentum_widths) = (build_cells(e, refinement) for e in (edges, (-7, 7.3)))
        x, p = np.meshgrid(nodes, momenta, indexing="ij")
        initial = log_density(x) - p**2 / 2
        for leap_index in range(leap_count):
            p = p + step * gradient(x) / (1 if leap_index else 2)
            x = x + step * p
        final = log_density(x) - (p + step * gradient(x) / 2) ** 2 / 2
        masses, _ = normalise_masses(initial, np.outer(widths, momentum_widths))
        return {"acceptance": np.sum(masses * np.exp(np.minimum(0, final - initial)))}

    return build_refined_truths(evaluate_refinement(1), evaluate_refinement(2))
