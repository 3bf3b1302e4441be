"""One Gibbs step on a ridge φ(u − v), as a convolution: cell (i, j) has mass taps[j − i − first].

Vectors are laid out as `two_axes` describes: both axes in one array, with PAD zeros around each.
"""

import math

from numba import uint64

from gridmix.arrays import Floats
from gridmix.compiled.compiler import compiled, inlined
from gridmix.compiled.functions import at_least
from gridmix.compiled.tiles import (
    LANES,
    counting,
    filled,
    greater,
    largest,
    lesser,
    load,
    smallest,
    store,
    total,
    where,
)

PAD = 128

_OUTPUTS = 8 * LANES  # eight registers of sums hide the latency of two multiply-add units
_BLOCK = 32  # the side of a block in the sign test

# taps and reversed taps (each followed by PAD zeros), `first`, the number of taps, and two scratch vectors
Ridge = tuple[Floats, Floats, int, int, Floats, Floats]


@compiled
def convolve(
    taps: Floats, first: int, count: int, x: Floats, source: int, n: int, out: Floats, to: int, m: int
) -> None:
    """out[to + i] = Σ taps[k]·x[source + i + first + k] for i < m, where x has n entries."""
    for i in range(0, m, _OUTPUTS):
        sums = filled(0.0, _OUTPUTS)
        base, end = source + i + first, lesser(count, n - i - first)
        for chunk in range(greater(0, 1 - i - first - _OUTPUTS), end, 4 * LANES):
            for k in range(chunk, lesser(chunk + LANES, end)):
                # Taps one register apart share seven of their eight loads.
                at = base + k
                sums += taps[uint64(k)] * load(x, at, _OUTPUTS)
                sums += taps[uint64(k + LANES)] * load(x, at + LANES, _OUTPUTS)
                sums += taps[uint64(k + 2 * LANES)] * load(x, at + 2 * LANES, _OUTPUTS)
                if k + 3 * LANES < end:
                    sums += taps[uint64(k + 3 * LANES)] * load(x, at + 3 * LANES, _OUTPUTS)
        store(out, to + i, sums)


@inlined
def ridge_distance(
    ridge: Ridge, x: Floats, sums: Floats, mass: Floats, rows: int, v: int, columns: int
) -> float:
    """Σ π(i,j)·|d(i,j)| with d = f(i) + g(j) − 1.

    A row's sum of π·d is known from the convolution, and |d| = 2·max(±d, 0) ∓ d. So only the cells of one
    sign need a visit: for each block of rows, the sign that fewer blocks of columns can have.
    """
    taps, _, first, count, g, extremes = ridge
    for j in range(0, columns, _BLOCK):
        values = load(x, v + j, _BLOCK)
        # NaN fails every comparison, so that a cell off the grid counts for neither sign.
        store(g, PAD + j, where(counting(_BLOCK) < columns - j, values, math.nan))
        extremes[uint64(2 * j // _BLOCK)] = smallest(values)
        extremes[uint64(2 * j // _BLOCK + 1)] = largest(values)
    result = filled(0.0, _BLOCK)
    for i in range(0, rows, _BLOCK):
        f = load(x, PAD + i, _BLOCK) - 1.0
        low, high = smallest(f), largest(f)
        above, above_end, below, below_end = columns, 0, columns, 0
        for j in range(
            greater(0, i + first) // _BLOCK * _BLOCK, lesser(columns, i + first + count + _BLOCK), _BLOCK
        ):
            if high + extremes[uint64(2 * j // _BLOCK + 1)] > 0:
                above, above_end = lesser(above, j), j + _BLOCK
            if low + extremes[uint64(2 * j // _BLOCK)] < 0:
                below, below_end = lesser(below, j), j + _BLOCK
        sign, start, end = 1.0, above, above_end
        if below_end - below < above_end - above:
            sign, start, end = -1.0, below, below_end
        inside = counting(_BLOCK) < rows - i
        part = filled(0.0, _BLOCK)
        if start < end:
            signed = sign * f
            for k in range(greater(0, start - i - first - _BLOCK + 1), lesser(count, end - i - first)):
                part += taps[uint64(k)] * at_least(signed + sign * load(g, PAD + i + first + k, _BLOCK), 0.0)
        row_sums = f * load(mass, PAD + i, _BLOCK) + load(sums, PAD + i, _BLOCK)
        result += where(inside, 2.0 * part - sign * row_sums, 0.0)
    distance: float = total(result)
    return distance if distance > 0 else 0.0
