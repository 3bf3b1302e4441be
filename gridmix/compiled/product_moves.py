"""A step whose chances are a product of one factor for each of three axes.

Arrays that are read or written a tile at a time are padded by one.
"""

from numba import uint64

from gridmix.arrays import Floats, Ints
from gridmix.compiled.compiler import compiled
from gridmix.compiled.tiles import LANES, filled, load, store, total

# The chances of consecutive places along one axis, the index at which each cell's chances begin, and each
# cell's first place. Along the last axis, a cell's chances fill whole tiles.
Factor = tuple[Floats, Ints, Ints]


@compiled
def push_products(
    factors: tuple[Factor, Factor, Factor], shape: tuple[int, int], law: Floats, out: Floats
) -> None:
    """Add law·P to `out`. `shape` is that of the last two axes."""
    (outer, at_outer, first_outer), (middle, at_middle, first_middle), (inner, at_inner, first_inner) = (
        factors
    )
    rows, columns = shape
    for cell in range(len(law)):
        if law[cell] == 0:
            continue
        for a in range(at_outer[cell + 1] - at_outer[cell]):
            mass = law[cell] * outer[uint64(at_outer[cell] + a)]
            corner = ((first_outer[cell] + a) * rows + first_middle[cell]) * columns + first_inner[cell]
            for k in range(at_inner[cell], at_inner[cell + 1], LANES):
                masses, there = mass * load(inner, k, LANES), corner + k - at_inner[cell]
                for b in range(uint64(at_middle[cell]), uint64(at_middle[cell + 1])):
                    store(out, there, load(out, there, LANES) + middle[b] * masses)
                    there += columns


@compiled
def pull_products(
    factors: tuple[Factor, Factor, Factor], shape: tuple[int, int], values: Floats, out: Floats
) -> None:
    """Write P·values."""
    (outer, at_outer, first_outer), (middle, at_middle, first_middle), (inner, at_inner, first_inner) = (
        factors
    )
    rows, columns = shape
    for cell in range(len(out)):
        mean = filled(0.0, LANES)
        for a in range(at_outer[cell + 1] - at_outer[cell]):
            corner = ((first_outer[cell] + a) * rows + first_middle[cell]) * columns + first_inner[cell]
            for k in range(at_inner[cell], at_inner[cell + 1], LANES):
                sums, there = filled(0.0, LANES), corner + k - at_inner[cell]
                for b in range(uint64(at_middle[cell]), uint64(at_middle[cell + 1])):
                    sums += middle[b] * load(values, there, LANES)
                    there += columns
                mean += outer[uint64(at_outer[cell] + a)] * sums * load(inner, k, LANES)
        out[cell] = total(mean)
