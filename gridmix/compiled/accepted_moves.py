"""The accepted moves of a Metropolis-Hastings chain whose proposal factorises over up to three axes.

By detailed balance a move determines its reverse, so only moves to a cell of greater mass are stored. They
are stored in tiles of LANES consecutive destinations along the last axis, each with the index of its first
cell. Arrays over cells are padded by a tile.
"""

from numba import uint64

from gridmix.arrays import Floats, Ints, Mask
from gridmix.compiled.compiler import compiled, inlined
from gridmix.compiled.functions import at_most, exp, scaled
from gridmix.compiled.tiles import LANES, Tile, counting, filled, largest, load, store, total, where

Tiles = tuple[Ints, Ints, Floats]  # where each cell's tiles begin, each tile's first cell, and the chances


@inlined
def _column(table: Floats, cell: int, out: Floats) -> float:
    top = -1e308
    for place in range(len(table)):
        out[place] = table[place, cell]
        top = max(top, out[place])
    return top


@inlined
def _keep(firsts: Ints, chances: Floats, start: int, stop: int, cut: float) -> int:
    """Exponentiate tiles start:stop, drop those whose logs are all below `cut`, and return the new end."""
    end = start
    for tile in range(start, stop):
        logs = load(chances, tile * LANES, LANES)
        if largest(logs) > cut:
            firsts[end] = firsts[tile]
            store(chances, end * LANES, where(logs > cut, exp(logs), 0.0))
            end += 1
    return end


@compiled
def accept_moves(
    tables: tuple[Floats, Floats, Floats],
    masses: tuple[Floats, Floats],
    cuts: tuple[float, float],
    cells: tuple[int, int],
    scratch: Floats,
    tiles: Tiles,
) -> int:
    """Fill `tiles` with min(Q(x, y), Q(y, x)·π(y)/π(x)) for x in `cells`; return how many cells fitted.

    tables[k][p, x] is the log chance of proposing the place p on axis k from the cell x. `masses` holds the
    cells' log masses and their ranks by mass. A move is left out if its log chance is below the first of the
    `cuts`, or falls short of its cell's likeliest move by more than the second.
    """
    (outer, middle, inner), (levels, ranks), (begins, firsts, chances) = tables, masses, tiles
    rows, size, (cut, shortfall) = len(middle), len(inner), cuts
    count = 0
    most = len(outer) * rows * (size // LANES + 1)
    for cell in range(cells[0], cells[1]):
        begins[cell - cells[0]] = count
        if count + most > len(firsts):
            return cell - cells[0]
        level, rank = levels[cell], ranks[cell]
        if level < -1e308:
            continue
        best = _column(inner, cell, scratch)
        low, high = 0, size
        while low < high and scratch[low] < cut:
            low += 1
        while low < high and scratch[high - 1] < cut:
            high -= 1
        back_outer, back_middle = outer[cell // size // rows], middle[cell // size % rows]
        back_inner, begun = inner[cell % size], count
        likeliest = -1e308
        for a in range(len(outer)):
            for b in range(rows):
                across = outer[a, cell] + middle[b, cell]
                if across + best < max(cut, likeliest - shortfall):
                    continue
                for place in range(low, high, LANES):
                    there = (a * rows + b) * size + place
                    back = load(back_outer, there, LANES) + load(back_middle, there, LANES)
                    back += load(back_inner, there, LANES)
                    chance = at_most(
                        back + (load(levels, there, LANES) - level), load(scratch, place, LANES) + across
                    )
                    chance = where(load(ranks, there, LANES) > rank, chance, -1e308)
                    chance = where(counting(LANES) < high - place, chance, -1e308)
                    top = largest(chance)
                    if top > cut:
                        firsts[count] = there
                        likeliest = max(likeliest, top)
                        store(chances, count * LANES, chance)
                        count += 1
        count = _keep(firsts, chances, begun, count, max(cut, likeliest - shortfall))
    begins[cells[1] - cells[0]] = count
    return cells[1] - cells[0]


@inlined
def _lighter_by(value: Tile, exponents: Floats, cell: int, there: int) -> Tile:
    return scaled(value, at_most(exponents[cell] - load(exponents, there, LANES), 0.0))


@compiled
def push_moves(
    tiles: Tiles, start: int, masses: tuple[Floats, Floats], law: tuple[Floats, Floats, Mask], out: Floats
) -> None:
    """Add the mass that the moves and their reverses bring to each cell.

    A cell's mass under the target is its weight times 2^exponent, so that no ratio overflows. `law` holds the
    law, its ratio to the weights, and whether each cell's flows to and from cells of greater mass can matter.
    """
    (begins, firsts, chances), (weights, exponents), (state, ratios, matters) = tiles, masses, law
    for row in range(len(begins) - 1):
        cell, arriving = start + row, filled(0.0, LANES)
        if not matters[cell]:
            continue
        own = state[cell]
        for tile in range(uint64(begins[row]), uint64(begins[row + 1])):
            there, chance = firsts[tile], load(chances, tile * uint64(LANES), LANES)
            store(out, there, load(out, there, LANES) + chance * own)
            arriving += chance * _lighter_by(load(ratios, there, LANES), exponents, cell, there)
        out[cell] += weights[cell] * total(arriving)


@compiled
def pull_moves(
    tiles: Tiles, start: int, masses: tuple[Floats, Floats], function: tuple[Floats, Floats], out: Floats
) -> None:
    """Add Σ P(x, y)·f(y) to each cell x, over the stored moves and their reverses.

    `function` holds f and 1/weights.
    """
    (begins, firsts, chances), (weights, exponents), (values, inverses) = tiles, masses, function
    for row in range(len(begins) - 1):
        cell, mean = start + row, filled(0.0, LANES)
        own = values[cell] * weights[cell]
        for tile in range(uint64(begins[row]), uint64(begins[row + 1])):
            there, chance = firsts[tile], load(chances, tile * uint64(LANES), LANES)
            back = _lighter_by(load(inverses, there, LANES) * own, exponents, cell, there)
            store(out, there, load(out, there, LANES) + chance * back)
            mean += chance * load(values, there, LANES)
        out[cell] += total(mean)
