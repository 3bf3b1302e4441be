"""One heat-bath pass on any number of axes, for a law held as one mass per line along each axis."""

import math

import numpy as np
from numba import uint64

from gridmix.arrays import Floats, Ints
from gridmix.compiled.compiler import compiled, inlined
from gridmix.compiled.functions import exp
from gridmix.compiled.tiles import LANES, Tile, counting, filled, load_where, store_where, total

_WIDTH = LANES


@inlined
def _next_line(position: Ints, places: Ints, shape: tuple[int, ...], strides: Ints) -> None:
    """Move to the next line along the last axis, and update the state's index of each axis's line."""
    axis = len(shape) - 2
    while axis >= 0:
        position[uint64(axis)] += 1
        wraps = position[uint64(axis)] == shape[axis]
        moved = 1 - shape[axis] if wraps else 1
        for k in range(len(shape)):
            places[k] += moved * strides[uint64(axis), k]
        if not wraps:
            return
        position[uint64(axis)] = 0
        axis -= 1


@inlined
def _visit(
    arrays: tuple[Floats, Floats, Floats, Ints, tuple[int, ...]],
    log_lines: Floats | None,
    law: Floats | None,
    line: int,
    j: int,
    inside: Tile,
) -> tuple[Tile, Tile]:
    """The law and the target on a tile of one line. Adds the law to the sums of the lines that cross it."""
    weights, x, sums, places, shape = arrays
    last = len(shape) - 1  # known when compiling, so the loops over axes unroll
    own = uint64(places[last])
    if log_lines is None:
        target, ratio = load_where(weights, line + j, inside, 0.0), filled(x[own], _WIDTH)
        for k in range(last):
            ratio += load_where(x, places[k] + j, inside, 0.0)
        mass = target * ratio
    else:
        log = load_where(weights, line + j, inside, -math.inf)
        target, mass = exp(log), x[own] * exp(log - log_lines[own])
        for k in range(last):
            conditional = exp(log - load_where(log_lines, places[k] + j, inside, 0.0))
            mass += conditional * load_where(x, places[k] + j, inside, 0.0)
    for k in range(last):
        store_where(sums, places[k] + j, inside, load_where(sums, places[k] + j, inside, 0.0) + mass)
    if law is not None:
        store_where(law, line + j, inside, mass)
    return mass, target


@compiled
def heat_bath_pass(
    weights: Floats,
    log_lines: Floats | None,
    x: Floats,
    sums: Floats,
    law: Floats | None,
    layout: tuple[tuple[int, ...], Ints, Ints],
    level: float,
    start: int,
    stop: int,
) -> float:
    """Add the law's mass on each line to `sums`, and return its L1 distance to `level` times the target.

    Only cells whose first coordinate is in start:stop are visited. With `log_lines` (each line's log mass
    under the target) the weights are logs and x is the state; without, x is the state divided by the lines'
    masses. Moving one cell along axis j changes the state's index of the line along axis k by strides[j, k].
    """
    shape, strides, origins = layout
    last = len(shape) - 1
    length = shape[last]
    lines = len(weights) // length // shape[0] if last else 1
    position = np.zeros_like(origins)
    position[0] = start
    places = origins + start * strides[0]
    arrays, whole = (weights, x, sums, places, shape), length - length % _WIDTH
    everywhere, rest = counting(_WIDTH) < _WIDTH, counting(_WIDTH) < length - whole
    distance = filled(0.0, _WIDTH)
    for line in range(start * lines, stop * lines if last else 1):
        line_sum = filled(0.0, _WIDTH)
        # Whole tiles are handled apart from the remainder, because a masked store is slow to read back.
        for j in range(0, whole, _WIDTH):
            mass, target = _visit(arrays, log_lines, law, line * length, j, everywhere)
            line_sum, distance = line_sum + mass, distance + abs(mass - level * target)
        if whole < length:
            mass, target = _visit(arrays, log_lines, law, line * length, whole, rest)
            line_sum, distance = line_sum + mass, distance + abs(mass - level * target)
        sums[uint64(places[last])] += total(line_sum)
        _next_line(position, places, shape, strides)
    return float(total(distance))
