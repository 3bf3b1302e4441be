"""How two coupled copies move.

A *source* is a set of cells on one line, along the axes that move, that share a law for the next position: a
whole line under Gibbs, and otherwise one cell. Source s gives laws[s, z] to the cell base[s] + z·stride, for
z from low[s] to high[s]. pairs[s, r] is the probability that one copy draws from s and the other from r.

Which copy is which never matters to their meeting, so `pairs` is symmetric, with the probability of either
order in both places, and each unordered pair is moved once. Each thread takes one `part` of `parts`.
"""

import numpy as np
from numba import uint64

from gridmix.arrays import Floats, Ints
from gridmix.compiled.compiler import compiled, inlined
from gridmix.compiled.elimination import add_multiple
from gridmix.compiled.tiles import LANES, counting, load, load_where, store, store_where, where

Sources = tuple[Floats, Ints, Ints, Ints, int]  # laws, low, high, base, stride

Box = tuple[int, int, int, int]  # the ranges of the two copies' positions

_BATCH, _WIDTH = 8, 4 * LANES
_UNEVEN = 1 + 1e-13  # the ratio of two sums that differ by more than their own rounding


@compiled
def fold(pairs: Floats, source_of: Ints, out: Floats) -> None:
    """Turn the law of the pair of cells into that of the unordered pair of their sources."""
    for x in range(len(pairs)):
        row, sums = pairs[x], out[source_of[x]]
        for y in range(len(row)):
            sums[uint64(source_of[y])] += row[y]
    for top in range(0, len(out), 8):  # eight rows at a time, to use whole cache lines of the transpose
        for r in range(min(top + 8, len(out))):
            for s in range(max(top, r + 1), min(top + 8, len(out))):
                out[r, s] = out[s, r] = out[r, s] + out[s, r]


@inlined
def _quantile_coupling(sources: Sources, s: int, r: int, moves: Ints, chances: Floats) -> int:
    """List the pairs of positions that one uniform number can give, with their chances.

    The lower half is built from the left and the upper from the right, so that the tiny probabilities of
    neither tail come from a subtraction.
    """
    laws, low, high, _, _ = sources
    z, w, count, taken = low[s], low[r], 0, 0.0
    first, second = laws[s, z], laws[r, w]
    while True:
        chance = min(first, second)
        moves[count, 0], moves[count, 1], chances[count] = z, w, chance
        count, taken, first, second = count + 1, taken + chance, first - chance, second - chance
        if taken >= 0.5:
            break
        if first <= 0:
            z += 1
            first = laws[s, z]
        if second <= 0:
            w += 1
            second = laws[r, w]
    middle_z, middle_w, z, w, first, second = z, w, high[s], high[r], 0.0, 0.0
    while True:
        if first <= 0:
            z -= 1
            first = laws[s, z] if z > middle_z else 2.0  # the middle takes whatever is left
        if second <= 0:
            w -= 1
            second = laws[r, w] if w > middle_w else 2.0
        if z == middle_z and w == middle_w:
            return count
        chance = min(first, second)
        moves[count, 0], moves[count, 1], chances[count] = z, w, chance
        count, first, second = count + 1, first - chance, second - chance


@compiled
def spread_monotone(
    pairs: Floats, sources: Sources, runs: Ints, weight: float, out: Floats, part: int, parts: int
) -> None:
    """Add the next law of the pair under the monotone coupling, in which both use one uniform number.

    Sources runs[k] to runs[k + 1] are one law shifted cell by cell. Two such runs share a coupling, and move
    as a block: a convolution along the diagonals of the pair grid.
    """
    laws, _, _, base, stride = sources
    moves, chances = np.empty((2 * laws.shape[1], 2), np.int64), np.empty(2 * laws.shape[1])
    side = len(out)
    for one in range(len(runs) - 1):
        for other in range(one, len(runs) - 1):
            s, r = runs[one], runs[other]
            rows, columns = runs[one + 1] - s, runs[other + 1] - r
            if rows > columns:
                s, r, rows, columns = r, s, columns, rows
            mine = (part + one + other) % parts
            if mine >= rows or (columns == 1 and pairs[s, r] == 0):
                continue
            count = _quantile_coupling(sources, s, r, moves, chances)
            for i in range(mine, rows, parts):
                skipped = i if one == other else 0
                for k in range(count):
                    x, y = base[s] + moves[k, 0] * stride + i, base[r] + moves[k, 1] * stride
                    if columns == 1:
                        out[uint64(x), uint64(y)] += weight * chances[k] * pairs[s + i, r]
                    else:
                        to, at = x * side + y + skipped, (s + i) * len(pairs) + r + skipped
                        add_multiple(out, to, weight * chances[k], pairs, at, columns - skipped)


@inlined
def _excess(laws: Floats, s: int, r: int, low: int, high: int, out: Floats) -> tuple[int, int]:
    """max(law s − law r, 0), and the range in which it is not zero."""
    own, other, excess = laws[s, low:high], laws[r, low:high], out[low:high]
    for z in range(len(own)):
        excess[z] = max(own[z] - other[z], 0.0)
    while low < high and out[low] == 0:
        low += 1
    while low < high and out[high - 1] == 0:
        high -= 1
    return low, high


@inlined
def _top_up(laws: Floats, s: int, low: int, high: int, missing: float, excess: Floats) -> tuple[int, int]:
    """Add the `missing` mass to a residual, at its law's largest entry.

    The two residuals must have the same sum. What one lacks was lost in rounding that entry.
    """
    excess[low + laws[s, low:high].argmax()] += missing
    return low, high


@inlined
def _leftovers(sources: Sources, s: int, r: int, mass: float, first: Floats, second: Floats) -> Box:
    """Write the two residual laws of a maximal coupling, and return the box in which they are not zero.

    They are scaled so that their outer product sums to `mass` times the probability of disagreeing.
    """
    laws, low, high, _, _ = sources
    z0, z1 = _excess(laws, s, r, low[s], high[s], first)
    w0, w1 = _excess(laws, r, s, low[r], high[r], second)
    apart, other = float(first[z0:z1].sum()), float(second[w0:w1].sum())
    if apart > other * _UNEVEN:
        w0, w1 = _top_up(laws, r, low[r], high[r], apart - other, second)
    elif other > apart * _UNEVEN:
        z0, z1 = _top_up(laws, s, low[s], high[s], other - apart, first)
    for z in range(z0, z1):
        first[uint64(z)] = mass * (first[uint64(z)] / max(apart, other))
    return z0, z1, w0, w1


@inlined
def _add_products(out: Floats, corner: int, stride: int, firsts: Floats, seconds: Floats, box: Box) -> None:
    """Add the outer products of the rows of `firsts` and `seconds`, with their origin at `corner`."""
    z0, z1, w0, w1 = box
    for z in range(z0, z1):
        row = corner + z * stride * len(out)
        if stride > 1 or w1 - w0 < LANES:
            for w in range(w0, w1):
                for k in range(len(firsts)):
                    out.flat[row + w * stride] += firsts[k, z] * seconds[k, w]
            continue
        for w in range(w0, w1, _WIDTH):
            inside = counting(_WIDTH) < w1 - w
            sums = load_where(out, row + w, inside, 0.0)
            for k in range(len(firsts)):
                sums += firsts[k, uint64(z)] * load(seconds, k * seconds.shape[1] + w, _WIDTH)
            store_where(out, row + w, inside, sums)


@compiled
def spread_maximal(
    pairs: Floats, sources: Sources, weight: float, out: Floats, part: int, parts: int
) -> None:
    """Add the next law of the pair under the maximal coupling, with independent draws from the residuals."""
    laws, low, high, base, stride = sources
    # Sources on one line are taken several at a time, so that `out` is read and written once for them all.
    batch, length = _BATCH if base.min() == base.max() else 1, laws.shape[1]
    firsts, seconds = np.zeros((batch, length)), np.zeros((batch, length + _WIDTH))
    for s in range(part, len(pairs), parts):
        for lead in range(s, len(pairs), batch):
            box = length, 0, length, 0
            for r in range(lead, min(lead + batch, len(pairs))):
                mass = weight * pairs[s, r]
                if mass == 0:
                    continue
                for z in range(max(low[s], low[r]), min(high[s], high[r])):
                    out[base[s] + z * stride, base[r] + z * stride] += mass * min(laws[s, z], laws[r, z])
                z0, z1, w0, w1 = _leftovers(sources, s, r, mass, firsts[r - lead], seconds[r - lead])
                if z0 < z1:
                    box = min(box[0], z0), max(box[1], z1), min(box[2], w0), max(box[3], w1)
            if box[0] < box[1]:
                _add_products(out, base[s] * len(out) + base[lead], stride, firsts, seconds, box)
                firsts[:], seconds[:] = 0.0, 0.0


@compiled
def find_crossings(sources: Sources, crossings: Ints, distances: Floats) -> None:
    """For each pair of laws that cross once, write where they cross and their TV distance.

    That is, law s exceeds law r only before that position, and falls short of it only from there on.
    """
    laws, low, high, _, _ = sources
    excess = np.empty(laws.shape[1])
    for s in range(len(laws)):
        for r in range(len(laws)):
            short, short_end = _excess(laws, r, s, low[r], high[r], excess)
            start, end = _excess(laws, s, r, low[s], high[s], excess)
            if start < end <= short < short_end:
                crossings[s, r], distances[s, r] = end, excess[start:end].sum()


@compiled
def sum_excesses(
    pairs: Floats, sources: Sources, crossings: Ints, scales: Floats, out: Floats, part: int, parts: int
) -> None:
    """Add pairs·scales times the excess of law s over law r to row s of `out`, and take it from row r."""
    laws, low, _, _, _ = sources
    side = laws.shape[1]
    for s in range(part, len(pairs), parts):
        for r in range(len(pairs)):
            mass, end = pairs[s, r] * scales[s, r], crossings[s, r]
            for z in range(low[s] // LANES * LANES, end if mass != 0 else 0, LANES):
                difference = load(laws, s * side + z, LANES) - load(laws, r * side + z, LANES)
                excess = where(counting(LANES) < end - z, mass * difference, 0.0)
                store(out, s * side + z, load(out, s * side + z, LANES) + excess)
                store(out, r * side + z, load(out, r * side + z, LANES) - excess)
