"""The goodness-of-fit test of draws against a reference distribution.

The statistic is a sum of Pearson's χ² over several partitions, weighted so that each has the same variance.
The partitions overlap, but the reference determines the joint covariance of their counts, so the null
distribution is a known mixture Σ λᵢ·χ²₁. A few draws in a region of almost no mass would barely change that
statistic, so exact binomial tests cover those regions.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import bdtrc

from gridmix.api.comparison.check_bins import LEAST_EXPECTED, Partition, build_partitions
from gridmix.api.comparison.check_law import LOST_DRAWS, Reference
from gridmix.arrays import Floats

_TAIL_LEVEL_FRACTION = 0.03  # the fraction of the significance level allocated to the binomial tests
_TAIL_EXPECTED_COUNTS = (0.0, 0.1, float(LEAST_EXPECTED))  # the largest expected count of each tested region
_TAIL_SAFETY_FACTOR = 2.0  # the factor by which a grid's far tails may be wrong
_PROPAGATION_ROUNDING_MASS = 1e-12  # the mass that rounding may displace in a jump over many steps
_GRID_ERROR_FACTOR = 3.0  # a residual parallel to the grid error counts only beyond this multiple of it


@dataclass(frozen=True)
class PartitionCounts:
    """The observed and expected count of each bin of `partition`.

    `grid_error` estimates the discretisation error of `expected`. `dispersion` is the factor by which the
    noise in that error inflates the variance of a count.
    """

    partition: Partition
    observed: Floats
    expected: Floats
    grid_error: Floats
    dispersion: float


@dataclass(frozen=True)
class TailTest:
    """A binomial test of the number of draws in the blocks of least mass."""

    observed: int
    expected: float
    p_value: float


@dataclass(frozen=True)
class Fit:
    """The p-value of a goodness-of-fit test, with the reference and the counts that it was computed from."""

    p_value: float
    reference: Reference
    tallies: list[PartitionCounts]
    tail_test: TailTest
    block_counts: Floats


def goodness_of_fit(reference: Reference, block_counts: Floats) -> Fit:
    """Test `block_counts`, the number of draws in each block of the mesh, against `reference`."""
    tail_test, draw_count = _run_tail_test(reference, block_counts), int(block_counts.sum())
    if not (partitions := build_partitions(reference, draw_count)):
        return Fit(min(tail_test.p_value, 1.0), reference, [], tail_test, block_counts)
    dispersion = _estimate_dispersion(reference, draw_count)
    mass_error = np.zeros_like(reference.law) if reference.error is None else reference.error
    partition_counts = [
        PartitionCounts(
            partition,
            observed=partition.sum_by_bin(block_counts),
            expected=draw_count * partition.sum_by_bin(reference.law),
            grid_error=draw_count * partition.sum_by_bin(mass_error),
            dispersion=dispersion,
        )
        for partition in partitions
    ]
    overlaps = _compute_overlaps(reference.law, partitions)
    chi_square_p_value = _run_chi_square_test(partition_counts, overlaps, draw_count)
    # A weighted Bonferroni correction combines the two tests.
    p_value = min(
        chi_square_p_value / (1 - _TAIL_LEVEL_FRACTION), tail_test.p_value / _TAIL_LEVEL_FRACTION, 1.0
    )
    return Fit(p_value, reference, partition_counts, tail_test, block_counts)


def _run_chi_square_test(partition_counts: list[PartitionCounts], overlaps: Floats, draw_count: int) -> float:
    """Return the p-value of the weighted sum of the partitions' χ² statistics."""
    observed = np.concatenate([counts.observed for counts in partition_counts])
    expected = np.concatenate([counts.expected for counts in partition_counts])
    grid_error = np.concatenate([counts.grid_error for counts in partition_counts])
    dispersion = partition_counts[0].dispersion
    # The grid error adds to the multinomial covariance: noise in every bin, and a multiple of its estimate.
    multinomial_covariance = draw_count * overlaps - np.outer(expected, expected) / draw_count
    covariance = dispersion * multinomial_covariance + np.outer(grid_error, grid_error)
    # In whitened coordinates each partition's χ², discounted for the grid error, is a sum of squares.
    whitening = np.zeros_like(covariance)
    offsets = np.cumsum([0, *(counts.partition.bin_count for counts in partition_counts)])
    for counts, (low, high) in zip(partition_counts, pairwise(offsets), strict=True):
        discount = np.outer(counts.grid_error, counts.grid_error) * _GRID_ERROR_FACTOR**2
        cholesky_factor = np.linalg.cholesky(np.diag(dispersion * counts.expected) + discount)
        degrees_of_freedom = counts.partition.bin_count - 1
        whitening[low:high, low:high] = np.linalg.inv(cholesky_factor) * degrees_of_freedom**-0.25
    statistic = float(np.square(whitening @ (observed - expected)).sum())
    eigenvalues = np.linalg.eigvalsh(whitening @ covariance @ whitening.T)
    return mixture_tail(statistic, eigenvalues[eigenvalues > 1e-9])


def mixture_tail(x: float, weights: Floats) -> float:
    """Return P(Σ weightsᵢ·χ²₁ > x) to within a few percent, by the Lugannani-Rice saddlepoint formula."""
    x, weights = x / float(weights.max()), weights / weights.max()
    mean = weights.sum()
    if x < 1e-9 * mean:
        return 1.0
    if abs(x / mean - 1) < 1e-3:
        x = 1.001 * mean  # the formula is 0/0 at the mean
    # The saddlepoint s solves K′(s) = x for the cumulant generating function K = −½·Σ log(1 − 2·s·weights).
    saddlepoint = brentq(
        lambda s: (weights / (1 - 2 * s * weights)).sum() - x, -len(weights) / x, 0.5 - 0.25 / x, xtol=1e-15
    )
    factors = 1 - 2 * saddlepoint * weights
    signed_root = math.copysign(math.sqrt(2 * saddlepoint * x + np.log(factors).sum()), saddlepoint)
    scaled_saddlepoint = saddlepoint * math.sqrt(2 * np.square(weights / factors).sum())  # s·√K″(s)
    normal_tail = math.erfc(signed_root / math.sqrt(2)) / 2
    correction = NormalDist().pdf(signed_root) * (1 / scaled_saddlepoint - 1 / signed_root)
    return min(max(normal_tail + correction, 0.0), 1.0)


def _estimate_dispersion(reference: Reference, draw_count: int) -> float:
    """Return the factor by which noise in the grid error, as from a quadrature, inflates count variances.

    Second differences remove the error's smooth part, and have 1² + 2² + 1² = 6 times the noise variance.
    """
    if reference.error is None:
        return 1.0
    expected, grid_error = draw_count * abs(reference.law), draw_count * reference.error
    standardized_error = grid_error / np.sqrt(expected + abs(grid_error) + 1)
    noise_chi_square = max(
        np.square(np.diff(standardized_error, 2, axis=axis)).sum() / 6
        for axis in reference.mesh.grid.intervals
    )
    occupied_block_count = np.minimum(expected, 1).sum()
    return 1 + float(noise_chi_square / occupied_block_count)


def _compute_overlaps(masses: Floats, partitions: list[Partition]) -> Floats:
    """Return the symmetric matrix of the mass in the intersection of each two bins of `partitions`."""

    def compute_block(first: Partition, second: Partition) -> Floats:
        pair_indices = first.bin_indices * second.bin_count + second.bin_indices
        intersections = Partition("", pair_indices, first.bin_count * second.bin_count)
        return intersections.sum_by_bin(masses).reshape(first.bin_count, second.bin_count)

    indices = range(len(partitions))
    upper = {(i, j): compute_block(partitions[i], partitions[j]) for j in indices for i in range(j + 1)}
    return np.block([[upper[i, j] if i <= j else upper[j, i].T for j in indices] for i in indices])


def _run_tail_test(reference: Reference, block_counts: Floats) -> TailTest:
    """Test nested sets of the blocks of least mass, and return the smallest Bonferroni-corrected p-value."""
    draw_count, mass_bounds = int(block_counts.sum()), reference.law
    missing_count = draw_count * (_PROPAGATION_ROUNDING_MASS + _TAIL_SAFETY_FACTOR * reference.lost)
    if reference.error is not None:
        mass_bounds = _TAIL_SAFETY_FACTOR * (abs(mass_bounds) + abs(reference.error))
        # The boundary of the support can cross cells whose midpoints are outside it.
        missing_count = max(missing_count, LOST_DRAWS)
    order = mass_bounds.argsort(axis=None, kind="stable")
    cumulative_counts = draw_count * mass_bounds.ravel()[order].cumsum()
    tests = []
    for max_expected_count in _TAIL_EXPECTED_COUNTS:
        blocks = order[: cumulative_counts.searchsorted(max_expected_count, side="right")]
        observed = int(block_counts.ravel()[blocks].sum())
        expected = draw_count * max(float(reference.law.ravel()[blocks].sum()), 0.0)
        probability = min(mass_bounds.ravel()[blocks].sum() + missing_count / draw_count, 1.0)
        p_value = float(bdtrc(observed - 1, draw_count, probability)) if observed else 1.0
        tests.append(TailTest(observed, expected, len(_TAIL_EXPECTED_COUNTS) * p_value))
    return min(tests, key=lambda test: test.p_value)
