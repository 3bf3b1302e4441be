"""Transition probabilities that are a product of one table per axis, so that a cell reaches a small box."""

import math

import numpy as np

from gridmix.arrays import Floats
from gridmix.compiled.product_moves import Factor, pull_products, push_products
from gridmix.compiled.tiles import LANES
from gridmix.costs import Work


class ProductTransitions:
    """The matrix M whose entry from cell c to the indices (i, j, …) is tables[0][i, c]·tables[1][j, c]·…

    An entry may be omitted if one of its factors is at most `cutoffs[c]`.
    """

    def __init__(self, tables: list[Floats], cutoffs: Floats) -> None:
        outer, middle, inner = [np.ones((1, len(cutoffs)))] * (3 - len(tables)) + tables
        self._shape = len(middle), len(inner)
        self._factors = (
            _compress(outer, cutoffs, 1),
            _compress(middle, cutoffs, 1),
            _compress(inner, cutoffs, LANES),
        )

    def push(self, law: Floats) -> Floats:
        """Return law·M."""
        out = np.zeros(len(law) + LANES)
        push_products(self._factors, self._shape, law, out)
        return out[:-LANES]

    def pull(self, values: Floats) -> Floats:
        """Return M·values."""
        out = np.empty(len(values))
        pull_products(self._factors, self._shape, np.concatenate([values, np.zeros(LANES)]), out)
        return out


def _compress(table: Floats, cutoffs: Floats, multiple: int) -> Factor:
    """Return each column's range of rows above its cutoff, padded to a length that `multiple` divides."""
    is_above = table > cutoffs
    first_rows = is_above.argmax(axis=0)
    counts = (len(table) - is_above[::-1].argmax(axis=0) - first_rows) * is_above.any(axis=0)
    counts += -counts % multiple
    pointers, cells = np.append(0, counts.cumsum()), np.repeat(np.arange(len(cutoffs)), counts)
    rows = np.arange(pointers[-1]) + (first_rows - pointers[:-1])[cells]
    entries = np.where(rows < len(table), table[np.minimum(rows, len(table) - 1), cells], 0.0)
    return entries, pointers, first_rows


def estimate_product_work(cell_count: int, bandwidths: list[float]) -> Work:
    """Return the work of one push, if each cell reaches `bandwidths` indices along the axes."""
    vector_operations = 0.7 * cell_count * math.prod(bandwidths[:-1]) * (bandwidths[-1] + 8)
    return Work(calls=3, vector=vector_operations, streamed=cell_count * sum(bandwidths))
