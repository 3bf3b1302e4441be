"""The maximum filter of an array."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def highest_nearby[T: np.generic](values: NDArray[T], axes: Iterable[int] | None = None) -> NDArray[T]:
    """Return the maximum of each entry and its neighbours along `axes` (default all), with diagonals."""
    maxima = values.copy()
    for k in range(maxima.ndim) if axes is None else axes:
        lines = np.moveaxis(maxima, k, 0)
        pairs = np.maximum(lines[1:], lines[:-1])
        lines[1:] = pairs
        np.maximum(lines[:-1], pairs, out=lines[:-1])
    return maxima
