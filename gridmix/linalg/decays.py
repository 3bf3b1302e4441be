"""The L1 norm of a sum of decaying vectors, at every step.

Over a span of steps most entries keep their sign. Their part of the norm is then linear, and is added up
once for the whole span. Only the entries that may change sign go on to shorter spans.
"""

import math
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from gridmix.arrays import Floats, Ints
from gridmix.linalg.constants import CACHE_ENTRIES, ROUNDING

_BLOCK_STEPS = 64  # steps in the shortest span
_MAX_PARTS = 6  # into which a span is split at once


def _compute_decay_factors(rates: Floats, steps: Ints) -> Floats:
    """Return exp(−rate·step), a row per step, flushed to 0 before products with it become subnormal."""
    exponents = np.outer(steps, rates)
    return np.where(exponents < 550, np.exp(-np.minimum(exponents, 550)), 0.0)


def compute_decaying_norms(entries: Iterable[Floats], rates: Floats, count: int) -> Floats:
    """Return the sum over i of |Σₖ vectors[k, i]·exp(−rates[k]·n)|, for n = 0 … count − 1.

    `entries` yields the vectors in blocks of columns. `rates` must be in ascending order.
    """
    # Dividing out the slowest decay changes no sign, and leaves less to vary.
    spans = _NormAccumulator(rates - rates[0], block_count := -(-count // _BLOCK_STEPS))
    for vectors in entries:
        magnitudes = np.abs(vectors)
        spans.add(vectors, magnitudes, magnitudes.sum(axis=1), 0, block_count)
    return np.asarray(
        spans.compute_norms()[:count] * _compute_decay_factors(rates[:1], np.arange(count))[:, 0]
    )


class _NormAccumulator:
    """Accumulate the norms per block of steps: as a linear form, or directly where a sign may change."""

    def __init__(self, rates: Floats, block_count: int) -> None:
        self._rates = rates
        self._at_starts = _compute_decay_factors(rates, _BLOCK_STEPS * np.arange(block_count + 1))
        self._within_block = _compute_decay_factors(rates, np.arange(_BLOCK_STEPS))
        self._linear, self._direct = (
            np.zeros((block_count, len(rates))),
            np.zeros((block_count, _BLOCK_STEPS)),
        )

    def add(self, vectors: Floats, magnitudes: Floats, l1_norms: Floats, first: int, last: int) -> None:
        """Add the contribution of these entries in blocks first:last. `l1_norms` are those of the vectors."""
        # Drop the trailing terms that add up to less than one rounding of the largest.
        remaining_norms = (l1_norms * self._at_starts[first])[: len(vectors)]
        term_count = 1 + int(
            np.flatnonzero(remaining_norms >= ROUNDING * remaining_norms.max() / len(remaining_norms))[-1]
        )
        vectors, ends, steps = (
            vectors[:term_count],
            self._at_starts[[first, last], :term_count],
            (last - first) * _BLOCK_STEPS,
        )
        # An exponential lies below its chord by at most its fall over the span, and by at most (span²/8)·f″.
        chord_errors = np.minimum(ends[0] - ends[1], ends[0] * (self._rates[:term_count] * steps) ** 2 / 8)
        (before, after), margin = ends @ vectors, chord_errors @ magnitudes[:term_count]
        is_positive, is_negative = np.minimum(before, after) >= margin, np.maximum(before, after) < -margin
        self._linear[first:last, :term_count] += vectors @ np.subtract(
            is_positive, is_negative, dtype=np.float64
        )
        if not (work := steps * len(undecided := np.flatnonzero(is_positive == is_negative))):
            return
        vectors = vectors.take(undecided, axis=1)
        if work <= CACHE_ENTRIES or last - first == 1:
            factors = self._at_starts[first:last, None, :term_count] * self._within_block[:, :term_count]
            values = factors.reshape(-1, term_count) @ vectors
            norms = np.abs(values, out=values) @ np.ones(len(undecided))
            self._direct[first:last] += norms.reshape(-1, _BLOCK_STEPS)
            return
        parts, magnitudes = (
            min(math.ceil(math.sqrt(work / CACHE_ENTRIES)), _MAX_PARTS, last - first),
            np.abs(vectors),
        )
        for start, stop in pairwise(first + (last - first) * k // parts for k in range(parts + 1)):
            self.add(vectors, magnitudes, l1_norms, start, stop)

    def compute_norms(self) -> Floats:
        return np.maximum(
            self._direct + (self._linear * self._at_starts[:-1]) @ self._within_block.T, 0.0
        ).ravel()
