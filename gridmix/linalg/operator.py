"""Steps as explicit matrices on states."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import matmul
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import block_array, csr_array

from gridmix.arrays import Floats, Ints

# For fields: a dataclass evaluates its annotations, which would import SciPy, but not the value of an alias.
type SparseMatrix = csr_array


class LogMoves(NamedTuple):
    """Every possible transition with its log probability, which cannot underflow."""

    sources: Ints
    sinks: Ints
    logs: Floats

    @classmethod
    def of(cls, matrix: csr_array) -> LogMoves:
        """Return the transitions of the positive entries of `matrix`."""
        entries = matrix.tocoo()
        is_positive = entries.data > 0
        return cls(entries.row[is_positive], entries.col[is_positive], np.log(entries.data[is_positive]))

    def matrix(self, size: int, values: Floats | None = None) -> csr_array:
        """Return the sparse matrix of the transition probabilities, or of `values` at the same entries."""
        matrix = csr_array((np.exp(self.logs) if values is None else values, self[:2]), shape=(size, size))
        matrix.eliminate_zeros()
        return matrix


@dataclass(frozen=True)
class Operator:
    """The transition matrix of one step, in which state i is killed with probability `lost[i]`.

    `lost` is summed from the killing transitions and never subtracted from 1, so it is accurate when it is
    tiny. `leak` bounds the probability per step of a transition that `matrix` omits.
    """

    matrix: SparseMatrix
    lost: Floats
    leak: float = 0.0


def in_turn(matrices: Sequence[csr_array]) -> csr_array:
    """Return the matrix of the steps `matrices`, applied in order."""
    return reduce(matmul, matrices)


def build_cyclic_matrix(matrices: Sequence[csr_array]) -> csr_array:
    """Return the block-cyclic matrix on (phase, state) of the steps `matrices`, applied in order."""
    if (count := len(matrices)) == 1:
        return matrices[0]
    rows = [
        [matrix if j == (i + 1) % count else None for j in range(count)] for i, matrix in enumerate(matrices)
    ]
    return block_array(rows, format="csr")
