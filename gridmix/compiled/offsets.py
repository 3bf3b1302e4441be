"""One step of Metropolis-within-Gibbs on equal cells, where a proposal is an offset along one axis."""

import math

from numba import uint64

from gridmix.arrays import Floats, Ints
from gridmix.compiled.compiler import compiled, inlined
from gridmix.compiled.functions import at_least, at_most, flushed, scaled
from gridmix.compiled.tiles import (
    LANES,
    Tile,
    counting,
    filled,
    floor,
    load,
    load_where,
    store_where,
    total,
    where,
)

_WIDTH = 4 * LANES
_CACHED = 2**14  # cells whose weights and ratios fit in a core's own cache


@compiled
def divide(state: Floats, weights: Floats, ratios: Floats) -> None:
    for cell in range(len(state)):
        ratios[cell] = state[cell] / max(weights[cell], 1e-300)


# Floats divide faster than integers. Adding ½ keeps a quotient off whole numbers, so its floor is exact.


@inlined
def _positions(cell: int, stride: int, cells: int) -> Tile:
    """Where along an axis a tile's cells are."""
    along = floor((counting(_WIDTH) + (cell + 0.5)) * (1 / stride))
    return along - cells * floor((along + 0.5) * (1 / cells))


@inlined
def _extent(cell: int, stride: int, cells: int) -> tuple[int, int]:
    """The least and greatest of those positions."""
    origin = cells * int((cell + 0.5) / (stride * cells))
    least, greatest = int((cell + 0.5) / stride) - origin, int((cell + _WIDTH - 0.5) / stride) - origin
    return (least, greatest) if greatest < cells else (0, cells - 1)


@inlined
def _load(values: Floats, cell: int, valid: Tile | None) -> Tile:
    if valid is None:
        return load(values, cell, _WIDTH)
    return load_where(values, cell, valid, 0.0)


@inlined
def _flow(own: Tile, other: Tile, barker: int) -> Tile:
    """The stationary flow w·α(w → w′) for the acceptance probability α. It is symmetric in w and w′."""
    less = at_most(own, other)
    return less / (1.0 + less / at_least(at_least(own, other), 1e-300)) if barker else less


@inlined
def _exchange(
    sums: tuple[Tile, Tile],
    tile: tuple[Tile, Tile, Floats, Floats],
    exponents: Floats | None,
    there: int,
    valid: Tile | None,
    chance: float,
    barker: int,
    backwards: bool | None,
) -> tuple[Tile, Tile]:
    """Add the mass that arrives from the proposed cells, and the flow that leaves for them."""
    own, level, weights, ratios = tile
    other = _load(weights, there, valid)
    if exponents is None:
        back = forth = chance * _flow(own, other, barker)
    else:
        rise = _load(exponents, there, valid) - level
        back = chance * _flow(scaled(own, 0.0 - rise), other, barker)
        forth = chance * _flow(own, scaled(other, rise), barker)
    if backwards is not None:
        back = forth
    return sums[0] + back * _load(ratios, there, valid), sums[1] + forth


@inlined
def _move_tile(
    arrays: tuple[Floats, Floats, Floats, Floats, Ints, Floats, Floats],
    exponents: Floats | None,
    cell: int,
    count: int,
    backwards: bool | None,
) -> float:
    state, out, weights, ratios, axes, chances, steps = arrays
    inside, zero = counting(_WIDTH) < count, filled(0.0, _WIDTH)
    own, level = _load(weights, cell, inside), zero
    if exponents is not None:
        level = _load(exponents, cell, inside)
    tile, arriving, leaving, chosen = (own, level, weights, ratios), zero, zero, 0.0
    for axis in range(len(axes)):
        stride, cells, longest = axes[axis, 0], axes[axis, 1], axes[axis, 2]
        table, barker = axes[axis, 3], axes[axis, 4]
        (least, greatest), sums = _extent(cell, stride, cells), (zero, zero)
        # Offsets that stay on the grid from every cell of the tile need no mask.
        down, up = min(longest, least), min(longest, cells - 1 - greatest)
        if count < _WIDTH or barker:
            down = up = 0
        for k in range(1, down + 1):
            sums = _exchange(
                sums, tile, exponents, cell - k * stride, None, steps[uint64(table + k)], 0, backwards
            )
        for k in range(1, up + 1):
            sums = _exchange(
                sums, tile, exponents, cell + k * stride, None, steps[uint64(table + k)], 0, backwards
            )
        below, above = min(longest, greatest) - down, min(longest, cells - 1 - least) - up
        if below + above > 0:
            centred = where(inside, _positions(cell, stride, cells) - (cells - 1) / 2, math.nan)
            for k in range(-below, above):
                offset = k - down if k < 0 else k + up + 1
                there, chance = cell + offset * stride, steps[uint64(table + abs(offset))]
                sums = _exchange(
                    sums, tile, exponents, there, abs(centred + offset) < cells / 2, chance, barker, backwards
                )
        arriving, leaving = arriving + chances[axis] * sums[0], leaving + chances[axis] * sums[1]
        chosen += chances[axis]
    if backwards is not None:
        arriving = arriving / at_least(own, 1e-300)
    here, staying = _load(state, cell, inside), at_least(chosen - leaving / at_least(own, 1e-300), 0.0)
    store_where(out, cell, inside, flushed(arriving + here * staying))
    return float(total(abs(here - (own if exponents is None else scaled(own, level)))))


@compiled
def offset_step(
    state: Floats,
    out: Floats,
    weights: Floats,
    exponents: Floats | None,
    axes: Ints,
    chances: Floats,
    start: int,
    stop: int,
    steps: Floats,
    ratios: Floats,
    backwards: bool | None,
) -> float:
    """Write the next law of the cells start:stop, and return their L1 distance to the target before the step.

    The target is `weights`, times 2^`exponents` where its range is too wide for floats. Each row of `axes`
    comes with the probability that its axis is updated. It holds the axis's stride, its number of cells, its
    longest offset, the index in `steps` of the probabilities of the offsets 0, 1, 2, …, and 1 for Barker's
    acceptance rule.

    `ratios` is the state divided by the weights, with which a Metropolis proposal needs no division. To
    compute P·f instead, set `backwards` and give f as both the state and the ratios.
    """
    arrays, distance = (state, out, weights, ratios, axes, chances, steps), 0.0
    # Going down the first axis in strips keeps the rows that its proposals visit in the cache.
    row, longest = (axes[0, 0], axes[0, 2]) if len(axes) else (1, 0)
    strip = max(1, _CACHED // _WIDTH // (2 * longest + 1)) * _WIDTH
    if row <= strip:
        row = strip = stop - start
    for left in range(0, row, strip):
        for line in range(start + left, stop, row):
            end = min(line + strip, line - left + row, stop)
            for cell in range(line, end, _WIDTH):
                distance += _move_tile(arrays, exponents, cell, end - cell, backwards)
    return distance
