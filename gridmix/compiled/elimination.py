"""State elimination (Grassmann, Taksar and Heyman) on a matrix in envelope, or skyline, storage.

Row i holds columns first[i] to last[i], column j of it at place[i] + j. The envelope is symmetric in shape
and `first` and `last` never decrease, so there is no fill-in outside it. A pivot is the sum of the
probabilities of leaving a state, never 1 minus that of staying: nothing is subtracted, and no digit is lost.
"""

import math

from numba import uint64

from gridmix.arrays import Floats, Ints
from gridmix.compiled.compiler import compiled, inlined
from gridmix.compiled.functions import sum_of
from gridmix.compiled.tiles import (
    LANES,
    counting,
    greater,
    lesser,
    load,
    load_where,
    prefetch,
    store,
    store_where,
)

Envelope = tuple[Floats, Ints, Ints, Ints]  # values, place, first, last

PANEL = 24  # states; their rows fit in a core's own cache up to some thousands of columns
_AHEAD = 24  # how many rows ahead to prefetch


@inlined
def add_multiple(out: Floats, to: int, factor: float, source: Floats, at: int, count: int) -> None:
    whole = count - count % LANES
    for k in range(0, whole, LANES):
        store(out, to + k, load(out, to + k, LANES) + factor * load(source, at + k, LANES))
    if whole < count:
        rest = counting(LANES) < count - whole
        sums = load_where(out, to + whole, rest, 0.0) + factor * load_where(source, at + whole, rest, 0.0)
        store_where(out, to + whole, rest, sums)


@compiled
def eliminate(envelope: Envelope, lost: Floats, start: int, stop: int) -> None:
    """Eliminate states start:stop. Row k ends as its pivot and, to the right, the law of k's next state."""
    values, place, first, last = envelope
    for panel in range(start, stop, PANEL):
        end = lesser(panel + PANEL, stop)
        # Each row takes the updates from all of a panel's states while it is in the cache.
        for i in range(panel, last[end - 1]):
            for k in range(greater(panel, first[i]), lesser(i, end)):
                entering, pivot = values[uint64(place[i] + k)], values[uint64(place[k] + k)]
                if entering != 0 and pivot != 0:
                    add_multiple(
                        values, place[i] + k + 1, entering, values, place[k] + k + 1, last[uint64(k)] - k - 1
                    )
                    lost[uint64(i)] += entering * lost[uint64(k)]
            if i < end:
                row = values[place[i] + i + 1 : place[i] + last[i]]
                pivot = values[place[i] + i] = lost[i] + sum_of(row)
                if pivot != 0:
                    lost[i] /= pivot
                    for j in range(len(row)):
                        row[j] /= pivot


@inlined
def _spread(x: Floats, factor: float, values: Floats, place: int, start: int, end: int, later: int) -> None:
    """x[start:end] += factor·(a row's columns start:end).

    The tiles of x are aligned, so that each load is forwarded from the last store. The same columns of the
    row at `later` are prefetched, because the hardware prefetcher cannot follow reads of half-rows.
    """
    prefetch(values, later + end)
    for j in range(start - start % LANES, end, LANES):
        prefetch(values, later + j)
        inside = abs(counting(LANES) + (j - (start + end - 1) / 2)) < (end - start) / 2
        store(x, j, load(x, j, LANES) + factor * load_where(values, place + j, inside, 0.0))


@compiled
def visits(envelope: Envelope, x: Floats, out: Floats) -> None:
    """Solve out·(I − P) = x from the factors. x is overwritten, and must be padded by one tile."""
    values, place, first, last = envelope
    for k in range(len(out)):
        _spread(x, x[k], values, place[k], k + 1, last[k], place[lesser(k + _AHEAD, len(out) - 1)] + _AHEAD)
    for k in range(len(out) - 1, -1, -1):
        out[k] = found = x[k] * (1 / values[uint64(place[k] + k)])
        _spread(x, found, values, place[k], first[k], k, place[greater(k - _AHEAD, 0)] - _AHEAD)


@compiled
def symmetrise(envelope: Envelope) -> None:
    """In the factors, replace the chances of a move and of the move back by their geometric mean."""
    values, place, _, last = envelope
    for k in range(len(place)):
        pivot = values[place[k] + k]
        for j in range(k + 1, last[k]):
            mean = math.sqrt(values[place[k] + j] * pivot) * math.sqrt(values[place[j] + k])
            values[place[k] + j], values[place[j] + k] = mean / pivot, mean


@compiled
def log_stationary(envelope: Envelope, out: Floats) -> None:
    """The logs of an irreducible chain's stationary law, up to a constant."""
    values, place, _, last = envelope
    out[-1] = 0.0
    for k in range(len(out) - 2, -1, -1):
        top, entering = -math.inf, 0.0
        for i in range(k + 1, last[k]):
            if values[place[i] + k] > 0:
                top = max(top, out[i])
        for i in range(k + 1, last[k]):
            if values[place[i] + k] > 0:
                entering += values[place[i] + k] * math.exp(out[i] - top)
        out[k] = top + math.log(entering / values[place[k] + k])
