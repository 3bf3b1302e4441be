"""One step of a chain given by a sparse matrix."""

from numba import uint64

from gridmix.arrays import Floats, Ints
from gridmix.compiled.compiler import TINY, compiled


@compiled
def sparse_step(
    state: Floats, out: Floats, columns: tuple[Floats, Ints, Ints], start: int, stop: int
) -> None:
    """Write the next law of the states start:stop."""
    values, sources, begins = columns
    for j in range(uint64(start), uint64(stop)):
        mass = 0.0
        for k in range(uint64(begins[j]), uint64(begins[j + uint64(1)])):
            mass += values[k] * state[uint64(sources[k])]
        out[j] = mass


@compiled
def copy_flushed(masses: Floats, out: Floats) -> None:
    """Copy, with 0 for what is below TINY."""
    for j in range(len(out)):
        out[j] = masses[j] if abs(masses[j]) > TINY else 0.0
