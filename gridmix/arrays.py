"""Array type aliases, aligned allocation and a masked reciprocal."""

import ctypes

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Mask = NDArray[np.bool_]


def aligned(size: int) -> Floats:
    """Return `size` zeros that start on a 64-byte cache line, where vector loads are fastest."""
    buffer = np.zeros(size + 8)
    offset = -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) // 8 % 8
    return buffer[offset : offset + size]


def reciprocal(values: Floats) -> Floats:
    """Return 1/x for each positive entry x of `values`, and 0 for the others."""
    return np.asarray(np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values > 0))
