"""Dense reference matrices of the samplers that update all coordinates at once."""

import itertools
import math

import numpy as np
from scipy import special, stats

import gridmix as gm

STEP_SIZE = 1.6  # wider than any cell here, so that the midpoint rule sums a normal to 1


def build_skewed_target(shape, sharpness=1.0):
    """Return a skewed target, its midpoints, and its log density and gradient there."""
    grid = gm.Grid({name: gm.Interval(-2, 3, cells) for name, cells in zip("xyz", shape, strict=False)})
    total = " + ".join(grid.names)
    target = gm.Target(grid, log_density=f"{sharpness} * (x - ({total})^2/2 - x^4/9)")
    points = np.stack(np.meshgrid(*map(grid.values, grid.names), indexing="ij"), axis=-1).reshape(
        grid.size, -1
    )
    x, sums = points[:, 0], points.sum(axis=1)
    gradients = np.outer(1 - 4 * x**3 / 9, np.eye(len(shape))[0]) - sums[:, None]
    return target, points, sharpness * (x - sums**2 / 2 - x**4 / 9), sharpness * gradients


def apply_hastings_acceptance(log_target, log_proposal):
    """Return the Metropolis-Hastings matrix and its acceptance rate."""
    log_reverse = log_target[None, :] + log_proposal.T - log_target[:, None]
    transitions = np.exp(np.minimum(log_proposal, log_reverse))
    acceptance = transitions.sum(axis=1)
    return transitions + np.diag(1 - acceptance), special.softmax(log_target) @ acceptance


def build_proposal_case(name, target, points, gradients, step=STEP_SIZE, gradient=None):
    """Return the chain, and its log proposal density from each midpoint (rows) to each."""
    increments, normal_logpdf, names = points[None, :] - points[:, None], stats.norm.logpdf, target.grid.names
    if name == "rwm":
        return gm.rwm(target, step), normal_logpdf(increments, 0, step)
    if name == "mala":
        return gm.mala(target, step, gradient=gradient), normal_logpdf(
            increments, step**2 / 2 * gradients[:, None], step
        )
    if name == "barker":
        log_tilt = np.log(2) + special.log_expit(increments * gradients[:, None])
        return gm.barker(target, step, gradient=gradient), normal_logpdf(increments, 0, step) + log_tilt
    if name == "independence":
        formula = " + ".join(f"normal_lpdf({x}, 0.3, 2)" for x in names)
        return gm.independence(target, f"exp({formula})"), normal_logpdf(points + 0 * increments, 0.3, 2)
    formula = " + ".join(f"normal_lpdf({x}_new, {x}/2, 2)" for x in names)
    return gm.hastings(target, f"exp({formula})"), normal_logpdf(points, points[:, None] / 2, 2)


def build_hastings_matrix(log_target, log_proposals):
    """Return the matrix and acceptance rate on a skewed target, from log proposal densities per axis."""
    return apply_hastings_acceptance(
        log_target, log_proposals.sum(axis=2) + math.log(5 ** log_proposals.shape[2] / len(log_target))
    )


def build_slice_matrix(weights):
    """Return the matrix of the slice sampler, as a sum over the level sets of `weights`."""
    matrix = np.diag(1.0 * (weights == 0))
    for previous_level, level in itertools.pairwise(np.unique([0, *weights])):
        in_slice = weights >= level
        matrix[np.ix_(in_slice, in_slice)] += ((level - previous_level) / weights[in_slice])[
            :, None
        ] / in_slice.sum()
    return matrix


def build_case(name, shape):
    """Return a chain on a skewed target, its matrix, and the target's weights."""
    target, points, log_target, gradients = build_skewed_target(shape)
    if name == "slice":
        chain, matrix = gm.slice_sampler(target), build_slice_matrix(np.exp(log_target))
    elif name == "hmc":  # its flows come from a quadrature, which tests/samplers checks
        chain = gm.hmc(target, 0.5, 2)
        matrix = chain.kernels[0].matrix().toarray()
    else:
        shared_term = f"-({' + '.join(target.grid.names)})"
        gradient = [f"1 - 4*x^3/9 {shared_term}"] + [shared_term] * (len(shape) - 1)
        chain, log_proposals = build_proposal_case(name, target, points, gradients, gradient=gradient)
        matrix = build_hastings_matrix(log_target, log_proposals)[0]
    return chain, [matrix], np.exp(log_target).reshape(shape)
