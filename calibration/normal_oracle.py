"""Closed forms for samplers on normal targets. The observed function is the first variable."""

import math

import numpy as np
from cases import Truth, build_exact_truths
from scipy import linalg, special

MIXING_THRESHOLD = 0.25


def compute_log_normal(x, mean, sd):
    """Return the log-density of N(mean, sd²) at `x`."""
    return -(((x - mean) / sd) ** 2) / 2 - np.log(sd * math.sqrt(2 * math.pi))


def compute_normal_tv(mean, sd):
    """Return the TV between N(mean, sd²) and N(0, 1), from the points at which their densities cross."""
    crossings = np.roots([sd**2 - 1, 2 * mean, -(mean**2) - 2 * sd**2 * math.log(sd)]).real
    differences = special.ndtr(np.sort(crossings)) - special.ndtr((np.sort(crossings) - mean) / sd)
    return np.abs(np.diff(differences, prepend=0, append=0)).sum() / 2


def bracket_mixing_time(distances, uncertainty):
    """Return `t_mix` of the TV curve `distances`, which starts at t = 0 and is known to ± `uncertainty`."""
    low, high = (
        np.count_nonzero(np.asarray(distances) > MIXING_THRESHOLD + shift)
        for shift in (uncertainty, -uncertainty)
    )
    return {"t_mix": Truth((low + high) / 2, (high - low) / 2)} if high < len(distances) else {}


def compute_autoregression_truths(matrix, covariance, steps_per_sweep=1):
    """Return the truths of a chain with E[x′ | x] = matrix·x per sweep and a linear slowest eigenfunction."""
    identity = np.eye(len(matrix))
    autocovariance_sums = 2 * linalg.solve(identity - matrix, covariance) - covariance
    asymptotic_variance = steps_per_sweep * autocovariance_sums[0, 0]
    return build_exact_truths(
        gap=1 - np.abs(linalg.eigvals(matrix)).max() ** (1 / steps_per_sweep),
        asymptotic_variance=asymptotic_variance,
        ess_per_step=covariance[0, 0] / asymptotic_variance,
    )


def compute_normal_gibbs_truths(covariance, scan):
    """Return the gap, asymptotic variance and ESS of Gibbs on any number of axes."""
    precision, identity = linalg.inv(covariance), np.eye(len(covariance))
    updates = [
        identity - np.outer(unit, row / (row @ unit)) for unit, row in zip(identity, precision, strict=True)
    ]
    if scan == "random":
        return compute_autoregression_truths(np.mean(updates, axis=0), covariance)
    return compute_autoregression_truths(np.linalg.multi_dot(updates[::-1]), covariance, len(updates))


def compute_systematic_mixing_time(correlation, standardised_start):
    """Return `t_mix` of systematic Gibbs on two axes, from the second variable's standardised start.

    From step 2 on, the distribution differs from the target only in the variable drawn one step earlier.
    """
    factors = correlation ** np.arange(1, math.ceil(-6 / math.log(abs(correlation))) + 2)
    distances = [compute_normal_tv(f * standardised_start, math.sqrt(1 - f**2)) for f in factors]
    return bracket_mixing_time([1, 1, *distances], 1e-9)


def compute_normal_ula_truths(covariance, step):
    """Return the truths of ULA's stationary distribution, including `bias` if there is one axis."""
    identity = np.eye(len(covariance))
    matrix = identity - step**2 / 2 * linalg.inv(covariance)
    stationary = linalg.solve_discrete_lyapunov(matrix, step**2 * identity)
    truths = compute_autoregression_truths(matrix, stationary) | build_exact_truths(variance=stationary[0, 0])
    if len(covariance) == 1:
        truths |= build_exact_truths(
            bias=compute_normal_tv(0, math.sqrt(stationary[0, 0] / covariance[0, 0]))
        )
    return truths


def compute_coordinate_acceptance(covariance, proposal_sds):
    """Return the acceptance rate of Metropolis-within-Gibbs."""
    conditional_sds = np.diag(linalg.inv(covariance)) ** -0.5
    return np.mean(2 / math.pi * np.arctan(2 * conditional_sds / proposal_sds))


def compute_planar_acceptance(covariance, proposal_sds):
    """Return the acceptance rate of a random walk on two axes.

    A step of Mahalanobis length r is accepted with mean probability 2Φ(−r/2). The radial integral is in
    closed form, and the trapezoid rule converges geometrically in the angle.
    """
    angles = np.linspace(0, math.pi, 2000, endpoint=False)
    steps = np.column_stack([np.cos(angles), np.sin(angles)]) * proposal_sds
    squared_lengths = np.sum(steps @ linalg.inv(covariance) * steps, axis=1)
    return np.mean(1 - np.sqrt(squared_lengths / (4 + squared_lengths)))


def compute_leapfrog_proposal(step, leap_count):
    """Return (a, b) such that HMC on N(0, 1) is Metropolis-Hastings with the proposal N(a·x, b²)."""
    kick, drift = np.array([[1, 0], [-step / 2, 1]]), np.array([[1, step], [0, 1]])
    coefficient, sd = np.linalg.matrix_power(kick @ drift @ kick, leap_count)[0]
    return coefficient, abs(sd)
