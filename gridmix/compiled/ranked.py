"""Sums over all the cells that rank before each cell, which make a Metropolis step without its matrix.

With the cells in order of density, min(π(x), π(y)) is known from the order alone. All arrays here are in that
order. Each term is multiplied by the ratio of the two densities, which is at most 1 and so never overflows.
"""

from numba import uint64

from gridmix.arrays import Floats, Ints
from gridmix.compiled.compiler import TINY, compiled, inlined
from gridmix.compiled.functions import flushed
from gridmix.compiled.tiles import LANES, counting, filled, load, store, total, where

# Log-densities are grouped into tiers of this height, each with its own scale factor. Terms from two tiers
# back are smaller by e^−230 = 1e-100, and are dropped.
TIER = 230.0
_TIER_RATIO = 2.718281828459045**-TIER


@compiled
def damped_sums(values: Floats, ratios: Floats, out: Floats) -> None:
    """out[r] = Σ over s < r of values[s]·ratios[s + 1]·…·ratios[r]."""
    running = 0.0
    for rank in range(len(values)):
        running *= ratios[rank]
        out[rank] = running = running if abs(running) > TINY else 0.0
        running += values[rank]


@inlined
def _add(sums: Floats, across: Floats, cells: tuple[Ints, Ints, Floats], start: int, stop: int) -> None:
    lines, places, values = cells
    for rank in range(uint64(start), uint64(stop)):
        at = places[rank] * LANES
        store(sums, at, load(sums, at, LANES) + load(across, lines[rank] * LANES, LANES) * values[rank])


@inlined
def _read(sums: Floats, chances: Floats, start: int, stop: int, lane: int) -> float:
    """Σ chances[p]·sums[p] in one lane. Four running sums keep the multiply-add units busy."""
    a = b = c = d = filled(0.0, LANES)
    for p in range(uint64(start), uint64(stop), uint64(4)):
        a += load(sums, p * uint64(LANES), LANES) * chances[p]
        b += load(sums, (p + uint64(1)) * uint64(LANES), LANES) * chances[p + uint64(1)]
        c += load(sums, (p + uint64(2)) * uint64(LANES), LANES) * chances[p + uint64(2)]
        d += load(sums, (p + uint64(3)) * uint64(LANES), LANES) * chances[p + uint64(3)]
    return float(total(where(abs(counting(LANES) - lane) < 0.5, (a + b) + (c + d), 0.0)))


@compiled
def separable_sums(
    cells: tuple[Ints, Ints, Floats],
    tiers: tuple[Ints, Ints],
    strips: tuple[Ints, Ints, Floats],
    along: tuple[Floats, Ints],
    first: int,
    last: int,
    sums: Floats,
    out: Floats,
) -> None:
    """out[r] = Σ over s < r of K(s, r)·values[s], for a kernel K that is a product over the axes.

    `cells` gives each cell's line along the last axis, its place on that line, and its value on its tier's
    scale. `tiers` gives the ranks at which each cell's own tier and the tier below it begin. A strip is LANES
    lines; `strips` lists the ranks in each, where each list begins, and K's factor from every line to the
    strip's lines. `along` holds the last axis's factor and the range of places in which each row matters.

    For one strip, `sums` holds the running sum at each place, already multiplied by the factors to the
    strip's lines. Adding a cell is then one vector operation, and reading off a cell's sum is one pass along
    its line.
    """
    (lines, places, _), (own_tier, lower_tier), (ranks, begins, across) = cells, tiers, strips
    chances, spans = along
    for strip in range(first, last):
        factors, added, tier = across[strip], 0, -1
        for rank in ranks[begins[strip] : begins[strip + 1]]:
            if own_tier[rank] != tier:
                if lower_tier[rank] != tier:
                    sums[:], added = 0.0, lower_tier[rank]
                tier = own_tier[rank]
                _add(sums, factors, cells, added, tier)
                added = tier
                for at in range(0, len(sums), LANES):
                    store(sums, at, flushed(load(sums, at, LANES) * _TIER_RATIO))
            _add(sums, factors, cells, added, rank)
            added, place = rank, places[rank]
            out[rank] = _read(sums, chances[place], spans[place, 0], spans[place, 1], lines[rank] % LANES)
