"""The independent oracle: dense transition matrices built cell by cell, sharing no code with gridmix."""

import numpy as np


def heat_bath_move(weights, k):
    """Return the matrix of a Gibbs update of axis `k`. A cell whose line has no mass is absorbing."""
    cells = np.arange(weights.size).reshape(weights.shape)
    matrix = np.eye(weights.size)
    for line in np.moveaxis(cells, k, -1).reshape(-1, weights.shape[k]):
        if (masses := weights.ravel()[line]).any():
            matrix[np.ix_(line, line)] = masses / masses.sum()
    return matrix


def metropolis_move(weights, k, proposal):
    """Return the matrix of a Metropolis update of axis `k`, where `proposal(offset)` is a probability."""
    matrix = np.zeros((weights.size, weights.size))
    for x, source in enumerate(np.ndindex(weights.shape)):
        for position in range(weights.shape[k]):
            destination = (*source[:k], position, *source[k + 1 :])
            if position != source[k] and weights[destination] > 0:
                acceptance = (
                    1.0 if weights[destination] >= weights[source] else weights[destination] / weights[source]
                )
                matrix[x, np.ravel_multi_index(destination, weights.shape)] = (
                    proposal(position - source[k]) * acceptance
                )
        matrix[x, x] = max(0.0, 1 - matrix[x].sum())
    return matrix


def build_scan_steps(updates, scan_weights=None, order=None):
    """Return the step matrices of a period: one for a random scan, or one per axis in `order`."""
    if order is not None:
        return [updates[k] for k in order]
    return [np.average(updates, axis=0, weights=scan_weights)]


def gibbs_steps(weights, scan_weights=None, order=None):
    """Return the step matrices of a period of the Gibbs sampler."""
    return build_scan_steps([heat_bath_move(weights, k) for k in range(weights.ndim)], scan_weights, order)


def laws(steps, start, step_count):
    """Return the distributions at t = 0 … `step_count`. `start` is a distribution, or one per row."""
    distributions = [np.asarray(start, dtype=float)]
    for t in range(step_count):
        distributions.append(distributions[-1] @ steps[t % len(steps)])
    return np.array(distributions)


def tv(distribution, target):
    """Return the TV along the last axis from `distribution` to the normalised `target`."""
    return np.abs(distribution - target.ravel() / target.sum()).sum(axis=-1) / 2
