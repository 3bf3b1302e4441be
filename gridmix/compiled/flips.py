"""One step of a chain on axes of two cells, where a flip changes one bit of the cell's index."""

from numba import uint64

from gridmix.arrays import Floats, Ints
from gridmix.compiled.compiler import compiled, inlined
from gridmix.compiled.functions import at_least, flushed, scaled
from gridmix.compiled.tiles import LANES, Tile, filled, load, prefetch, store, swapped, total, where

_WIDTH = 2 * LANES  # any wider, and the sums no longer fit in sixteen registers
_AHEAD = 64  # how many cells ahead to prefetch

FLIP_CELLS = _WIDTH  # the fewest cells that `flip_step` takes


@inlined
def _flipped(values: Floats, cell: int, stride: int, is_far: bool) -> Tile:
    if not is_far:
        return swapped(load(values, cell, _WIDTH), stride)
    # Each axis reads its own stream of memory, and the hardware prefetcher follows only a few.
    for line in range(0, _WIDTH, 8):
        prefetch(values, (cell ^ stride) + _AHEAD + line)
    return load(values, cell ^ stride, _WIDTH)


@inlined
def _updated(
    tile: tuple[Tile, Tile, Floats, Floats, Ints, int], exponents: Floats | None, axis: int, is_far: bool
) -> Tile:
    """A tile's masses after an update of one axis."""
    here, own, state, weights, axes, cell = tile
    stride, barker = axes[uint64(axis), 0], axes[uint64(axis), 4]
    there, other = _flipped(state, cell, stride, is_far), _flipped(weights, cell, stride, is_far)
    if exponents is not None:
        other = scaled(other, _flipped(exponents, cell, stride, is_far) - load(exponents, cell, _WIDTH))
    if barker:
        return own / (own + other) * (here + there)
    most = at_least(own, other)
    share = 1.0 / most
    return share * own * there + share * (most - other) * here


@compiled
def flip_step(
    state: Floats,
    out: Floats,
    weights: Floats,
    exponents: Floats | None,
    axes: Ints,
    chances: Floats,
    start: int,
    stop: int,
) -> float:
    """Arguments and result are as for `offset_step`; the strides must descend."""
    distance, far = filled(0.0, _WIDTH), 0
    while far < len(axes) and axes[far, 0] >= _WIDTH:
        far += 1
    for cell in range(start, stop, _WIDTH):
        here, target = load(state, cell, _WIDTH), load(weights, cell, _WIDTH)
        tile, mass = (here, at_least(target, 1e-300), state, weights, axes, cell), filled(0.0, _WIDTH)
        for axis in range(far):
            mass += chances[uint64(axis)] * _updated(tile, exponents, axis, True)
        for axis in range(far, len(axes)):
            mass += chances[uint64(axis)] * _updated(tile, exponents, axis, False)
        store(out, cell, where(target > 0, flushed(mass), 0.0))
        if exponents is not None:
            target = scaled(target, load(exponents, cell, _WIDTH))
        distance += abs(here - target)
    return float(total(distance))
