"""Elementary functions of a tile. The C library's take one number at a time."""

import math

from gridmix.arrays import Floats
from gridmix.compiled.compiler import TINY, inlined
from gridmix.compiled.tiles import Tile, exponent, floor, power_of_two, where

# ln 2 in two parts, the first short enough that a whole multiple of it is exact.
_LN2_HIGH = 726817 / 2**20
_LN2_LOW = 4.7493250390316726e-07
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(19, 0, -2))


@inlined
def sum_of(values: Floats) -> float:
    """Numba's own `values.sum()` is slow to compile, and makes each later run import scipy.linalg."""
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@inlined
def at_least(x: Tile, bound: Tile) -> Tile:
    """NaN becomes the bound."""
    return where(x > bound, x, bound)


@inlined
def at_most(x: Tile, bound: Tile) -> Tile:
    return where(x < bound, x, bound)


@inlined
def flushed(x: Tile) -> Tile:
    return where(abs(x) > TINY, x, 0.0)


@inlined
def scaled(x: Tile, n: Tile) -> Tile:
    """x·2ⁿ for whole n and x near 1; 0 where that underflows, and finite where it would overflow."""
    return x * power_of_two(at_most(at_least(n, -1023.0), 1000.0))


@inlined
def exp(x: Tile) -> Tile:
    """Accurate to rounding; 0 below −708 and for NaN, infinite above 709."""
    clipped = at_most(at_least(x, -708.0), 710.0)
    n = floor(clipped * (1 / math.log(2)) + 0.5)
    rest = clipped - n * _LN2_HIGH - n * _LN2_LOW
    series = rest * (1 / 6227020800)
    for coefficient in _EXP_SERIES[:-1]:
        series = (series + coefficient) * rest
    return where(x > -708.0, (series + 1.0) * power_of_two(n), 0.0)


@inlined
def log(x: Tile) -> Tile:
    """For positive finite x, from log m = 2·atanh((m − 1)/(m + 1)) with m scaled close to 1."""
    n = exponent(x * math.sqrt(2))
    m = x * power_of_two(0.0 - n)
    ratio = (m - 1.0) / (m + 1.0)
    square = ratio * ratio
    series = square * (2 / 21)
    for coefficient in _ATANH_SERIES[:-1]:
        series = (series + coefficient) * square
    return n * _LN2_HIGH + (n * _LN2_LOW + (series + 2.0) * ratio)
