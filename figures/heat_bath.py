"""The Ising model (section 3.1)"""

import itertools

import numpy as np
from page import TOLERANCE, Claim, Picture, format_error, report_findings

import gridmix as gm


def build_flip_matrix(flip_probabilities):
    """Return the transition matrix that flips a uniform site i of state σ with flip_probabilities[σ, i]."""
    state_count, sites = flip_probabilities.shape
    states, matrix = np.arange(state_count)[:, None], np.zeros((state_count, state_count))
    matrix[states, states ^ (1 << np.arange(sites)[::-1])] = flip_probabilities / sites
    return matrix + np.diag(1 - matrix.sum(axis=1))


def run_study(sites=8, beta=0.4):
    # A wheel, whose hub and rim have different degrees.
    rim = range(1, sites)
    edges = [(0, i) for i in rim] + [(i, i % (sites - 1) + 1) for i in rim]
    target = gm.models.ising(edges, beta)
    probabilities = target.law.ravel()

    spins = np.array(list(itertools.product((-1, 1), repeat=sites)))
    adjacency = np.zeros((sites, sites))
    for i, j in edges:
        adjacency[i, j] = adjacency[j, i] = 1
    aligned_counts = (adjacency.sum(axis=0) + spins * (spins @ adjacency)) / 2  # neighbours with equal spin
    keep_weights, flip_weights = (
        np.exp(2 * beta * aligned_counts),
        np.exp(2 * beta * (adjacency.sum(axis=0) - aligned_counts)),
    )

    weights = np.exp(2 * beta * aligned_counts.sum(axis=1) / 2)
    error = gm.tv_distance(probabilities, weights / weights.sum())
    yield Claim(
        "Section 3.1",
        "The Ising law is proportional to exp(2β·a), where a counts the edges whose spins agree. "
        "So β is the inverse temperature.",
        f"TV between the two forms {format_error(error)} (a wheel of {sites} sites, β = {beta})",
        error < TOLERANCE,
    )

    chains = {"heat-bath": gm.gibbs(target), "Metropolis": gm.metropolis(target)}
    rules = (
        (
            "gives a site spin s in proportion to exp(2β·its neighbours of spin s)",
            flip_weights / (keep_weights + flip_weights),
        ),
        (
            "flips a site with chance min(1, π(flipped)/π(current))",
            np.minimum(1, flip_weights / keep_weights),
        ),
    )
    for (name, chain), (rule, flip_probabilities) in zip(chains.items(), rules, strict=True):
        matrix = build_flip_matrix(flip_probabilities)
        error = np.abs(matrix - chain.matrix().toarray()).max()
        yield Claim(
            "Section 3.1",
            f"The {name} chain {rule}.",
            f"largest difference from gridmix's matrix: {format_error(error)}",
            error < TOLERANCE,
        )

        flows, mixing = probabilities[:, None] * matrix, gm.mixing_time(chain, eps="1/(2e)")
        imbalance = gm.tv_distance(flows, flows.T)
        yield Claim(
            "Section 3.1",
            f"The {name} chain is reversible for π, irreducible and aperiodic.",
            f"imbalance of flows {format_error(imbalance)}; gap {mixing.gap:.5f}; τ_mix = {mixing.t_mix}",
            imbalance < TOLERANCE and mixing.gap > TOLERANCE,
        )

    steps = 2 * gm.mixing_time(chains["heat-bath"], eps="1/(2e)").t_mix
    runs = [gm.evolve(chain, "high", eps="1/(2e)", steps=steps) for chain in chains.values()]
    yield Picture(
        "ising",
        f"Both rules on a wheel of {sites} sites at β = {beta}, from all spins up. The line is at 1/(2e).",
        gm.plot.tv(runs, labels=list(chains)),
    )


if __name__ == "__main__":
    report_findings(run_study())
