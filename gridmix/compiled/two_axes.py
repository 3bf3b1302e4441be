"""Many heat-bath steps on two axes in one call.

The law is a(u)·π(v|u) + b(v)·π(u|v). The loop holds x = (a, b)·scale in one padded vector: the first axis
from PAD, the second from `v`, zeros between and after.
"""

from gridmix.arrays import Floats
from gridmix.compiled.band import Rows, band_pass
from gridmix.compiled.compiler import compiled, inlined
from gridmix.compiled.convolution import PAD, Ridge, convolve, ridge_distance
from gridmix.compiled.functions import flushed
from gridmix.compiled.tiles import LANES, counting, load, load_where, store, store_where

_WIDTH = 4 * LANES

# x and sums (both scratch), scale, 1/scale, and the target's x when it is written with b = 0
Vectors = tuple[Floats, Floats, Floats, Floats, Floats]


@inlined
def _update(vectors: Vectors, stay: Floats | None, start: int, count: int, chance: float) -> None:
    """Replace one half of x by `chance` times its axis's marginal."""
    x, sums, scale, _, _ = vectors
    for i in range(start, start + count, _WIDTH):
        kept = load(x, i, _WIDTH)
        if stay is not None:
            kept = kept * load(stay, i, _WIDTH)
        store(x, i, flushed(chance * (kept + load(scale, i, _WIDTH) * load(sums, i, _WIDTH))))


@inlined
def _multiply(values: Floats, at: int, factors: Floats, start: int, count: int, out: Floats, to: int) -> None:
    """out[to + i] = values[at + i]·factors[start + i] for i < count. Only `factors` need be padded."""
    for i in range(0, count, LANES):
        inside = counting(LANES) < count - i
        store_where(
            out, to + i, inside, load_where(values, at + i, inside, 0.0) * load(factors, start + i, LANES)
        )


@inlined
def _unscale(x: Floats, mass: Floats, shape: tuple[int, int, int], state: Floats) -> None:
    rows, v, columns = shape
    _multiply(x, PAD, mass, PAD, rows, state, 0)
    _multiply(x, v, mass, v, columns, state, rows)


@compiled
def advance(
    state: Floats,
    chances: Floats,
    phase: int,
    distances: Floats,
    stop: float,
    history: Floats | None,
    shape: tuple[int, int, int],
    vectors: Vectors,
    ridge: Ridge | None,
    band: Rows | None,
    by_column: Floats | None,
    stay: Floats | None,
) -> int:
    """`Process.advance` on a ridge or a band (the other is None).

    chances[phase] holds the probability that the first step updates each axis. For a killed chain, `stay` is
    the share of each conditional that survives, and the distance is the surviving mass.
    """
    rows, v, columns = shape
    x, sums, scale, mass, level = vectors
    _multiply(state, 0, scale, PAD, rows, x, PAD)
    _multiply(state, rows, scale, v, columns, x, v)
    live = (True, True)  # whether each half of x may have mass
    done = 0
    while done < len(distances):
        if history is not None:
            _unscale(x, mass, shape, history[done])
        distance = 0.0
        if ridge is not None:
            taps, reversed_taps, first, count, _, _ = ridge
            convolve(taps, first, count if live[1] else 0, x, v, columns, sums, PAD, rows)
            convolve(
                reversed_taps, 1 - first - count, count if live[0] else 0, x, PAD, rows, sums, v, columns
            )
            distance = ridge_distance(ridge, x, sums, mass, rows, v, columns)
        if band is not None:
            distance = band_pass(band, by_column, x, sums, level, rows, v, done % 2 == 1)
        distances[done] = distance / 2 if stay is None else distance
        if distances[done] <= stop:
            break
        of_u, of_v = chances[phase, 0], chances[phase, 1]
        phase = phase + 1 if phase + 1 < len(chances) else 0
        _update(vectors, stay, PAD, rows, of_v)
        _update(vectors, stay, v, columns, of_u)
        live = of_v > 0, of_u > 0
        done += 1
    if done:
        _unscale(x, mass, shape, state)
    return done
