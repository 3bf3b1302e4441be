"""Loops over a band: row i holds columns low[i] to high[i], and column j of it is at offset[i] + j.

`by_row` times a scale per row is π(v|u), and `by_column` times a scale per column is π(u|v). They are one
array unless the marginals span too many orders of magnitude.
"""

import math

from numba import uint64

from gridmix.arrays import Floats, Ints
from gridmix.compiled.compiler import compiled, inlined
from gridmix.compiled.convolution import PAD
from gridmix.compiled.functions import exp, sum_of
from gridmix.compiled.tiles import (
    LANES,
    Tile,
    counting,
    filled,
    greater,
    lesser,
    load,
    load_where,
    store,
    store_where,
    total,
    where,
)

# For stepping, the rows come in groups of GROUP that share their columns. These begin and end on a cache
# line, which holds LINE floats.
GROUP = 4
LINE = 8

Rows = tuple[Floats, Floats, Ints, Ints, Ints]  # by_row, by_column, offset, low, high


@inlined
def _cells(
    by_row: Floats, by_column: Floats | None, at: int, excess: float, g: Tile
) -> tuple[Tile, Tile, Tile]:
    """A tile of `by_row` and of `by_column`, and those cells' terms of the L1 distance to the target."""
    row = load(by_row, at, LANES)
    if by_column is None:
        return row, row, row * abs(excess + g)
    column = load(by_column, at, LANES)
    return row, column, abs(excess * row + column * g)


@inlined
def band_pass(
    band: Rows,
    by_column: Floats | None,
    x: Floats,
    sums: Floats,
    level: Floats,
    rows: int,
    v: int,
    upwards: bool,
) -> float:
    """Put the band's product with each half of x in `sums`, and return the L1 distance to the target.

    Each cell is read once. `by_column` is the band's second array, or None if the two are one. Alternating
    `upwards` makes each pass begin with the rows that the last one left in the cache.
    """
    by_row, _, offset, low, high = band
    sums[v:] = 0.0
    t0 = t1 = t2 = t3 = filled(0.0, LANES)
    for group in range(0, rows, GROUP):
        i = len(offset) - GROUP - group if upwards else group
        f0, f1, f2, f3 = x[PAD + i], x[PAD + i + 1], x[PAD + i + 2], x[PAD + i + 3]
        e0, e1 = f0 - level[PAD + i], f1 - level[PAD + i + 1]
        e2, e3 = f2 - level[PAD + i + 2], f3 - level[PAD + i + 3]
        s0 = s1 = s2 = s3 = filled(0.0, LANES)
        at, width = offset[i], high[i] - low[i]
        for j in range(low[i], high[i], LANES):
            g = load(x, v + j, LANES)
            r0, c0, d0 = _cells(by_row, by_column, at + j, e0, g)
            r1, c1, d1 = _cells(by_row, by_column, at + width + j, e1, g)
            r2, c2, d2 = _cells(by_row, by_column, at + 2 * width + j, e2, g)
            r3, c3, d3 = _cells(by_row, by_column, at + 3 * width + j, e3, g)
            s0, s1, s2, s3 = s0 + c0 * g, s1 + c1 * g, s2 + c2 * g, s3 + c3 * g
            t0, t1, t2, t3 = t0 + d0, t1 + d1, t2 + d2, t3 + d3
            store(sums, v + j, load(sums, v + j, LANES) + f0 * r0 + f1 * r1 + f2 * r2 + f3 * r3)
        sums[PAD + i], sums[PAD + i + 1] = total(s0), total(s1)
        sums[PAD + i + 2], sums[PAD + i + 3] = total(s2), total(s3)
    return float(total(t0 + t1 + t2 + t3))


@compiled
def find_extents(logs: Floats, row_floor: Floats, column_floor: Floats, low: Ints, high: Ints) -> None:
    """For each row, the span of columns whose log mass exceeds their row's or their column's threshold."""
    for i in range(logs.shape[0]):
        start, end = 0, logs.shape[1]
        while start < end and not logs[i, start] > min(row_floor[i], column_floor[start]):
            start += 1
        while start < end and not logs[i, end - 1] > min(row_floor[i], column_floor[end - 1]):
            end -= 1
        low[i], high[i] = start, end


@compiled
def fill(logs: Floats, by_row: Floats, by_column: Floats, floors: tuple[Floats, Floats], band: Rows) -> None:
    """Write exp(log − by_row[i] − by_column[j]) into the band's first array, and 0 below both floors."""
    values, _, offset, low, high = band
    columns = logs.shape[1]
    for i in range(logs.shape[0]):
        row = logs[i]
        for j in range(low[i], min(high[i], columns), LANES):
            inside = counting(LANES) < min(high[i], columns) - j
            log = load_where(row, j, inside, -math.inf)
            floor = load_where(floors[1], j, inside, 0.0)
            kept = log > where(floor < floors[0][i], floor, floors[0][i])
            value = exp(log - by_row[i] - load_where(by_column, j, inside, 0.0))
            store_where(values, offset[i] + j, inside, where(kept, value, 0.0))


@compiled
def line_sums(band: Rows, by_row: Floats, by_column: Floats) -> None:
    for i in range(len(by_row)):
        start, end = band[3][i], min(band[4][i], len(by_column))
        by_row[i] = sum_of(band[0][band[2][i] + start : band[2][i] + end])
        source, sums = band[1][band[2][i] + start : band[2][i] + end], by_column[start:end]
        for j in range(end - start):
            sums[j] += source[j]


@inlined
def _row_of_law(band: Rows, f: Floats, g: Floats, i: int, out: Floats) -> int:
    start, end = band[3][i], min(band[4][i], len(g))
    at = band[2][i] + start
    by_row, by_column, factors = band[0][at:], band[1][at:], g[start:]
    for j in range(end - start):
        out[j] = f[i] * by_row[j] + factors[j] * by_column[j]
    return int(max(0, end - start))


@compiled
def masses(band: Rows, f: Floats, g: Floats, out: Floats) -> None:
    """The law f(i)·by_row + g(j)·by_column on the band's cells, row after row."""
    done = 0
    for i in range(len(f)):
        done += _row_of_law(band, f, g, i, out[done:])


@compiled
def pool(band: Rows, f: Floats, g: Floats, row_pixels: Ints, column_pixels: Ints, out: Floats) -> None:
    """Sum the law of `masses` into pixels, given each row's and column's pixel, without storing it."""
    by_row, by_column, offset, low, high = band
    for i in range(len(f)):
        pixel_row, at, factor = uint64(row_pixels[i]), offset[i], f[i]
        for j in range(low[i], lesser(high[i], len(g))):
            cell, pixel = uint64(at + j), uint64(column_pixels[uint64(j)])
            out[pixel_row, pixel] += factor * by_row[cell] + g[uint64(j)] * by_column[cell]


@compiled
def fill_marginal_chain(
    band: Rows,
    scales: tuple[Floats, Floats],
    envelope: tuple[Floats, Ints, Ints, Ints],
    weights: Floats,
    start: int,
    stop: int,
) -> None:
    """Write rows start:stop of the marginal chain's matrix, Σ_j π(j|i)·π(k|j), in envelope storage.

    `weights` is scratch, with an entry for each column.
    """
    by_row, by_column, offset, low, high = band
    values, place, first, last = envelope
    columns = len(scales[1])
    for i in range(start, stop):
        left, right = low[i], lesser(high[i], columns)
        for j in range(left, right):
            weights[j] = by_row[offset[i] + j] * scales[0][i] * scales[1][j]
        for k in range(first[i], last[i]):
            sums = filled(0.0, LANES)
            end = lesser(right, high[k])
            for j in range(greater(left, low[k]), end, LANES):
                inside = counting(LANES) < end - j
                sums += load_where(weights, j, inside, 0.0) * load_where(
                    by_column, offset[k] + j, inside, 0.0
                )
            values[place[i] + k] = total(sums)
