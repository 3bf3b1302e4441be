"""The kernel of a sparse transition matrix."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack

import numpy as np
lazy from scipy.sparse import csr_array

from gridmix.arrays import Floats, Ints
from gridmix.compiled import threads
from gridmix.compiled.sparse import sparse_step
from gridmix.costs import Work
from gridmix.errors import InputError
from gridmix.grids.grid import Grid
from gridmix.linalg.operator import LogMoves
from gridmix.operators.kernel import Kernel
from gridmix.targets.target import Target, TargetChanges

# `dataclass` evaluates a field's annotation, but not an alias within it, so SciPy's import stays deferred.
type _SparseMatrix = csr_array


def unknown_target(grid: Grid, settings: dict[str, Any], /, **changes: Unpack[TargetChanges]) -> Target:
    """Return a placeholder for the stationary distribution of a chain that has no target."""
    changes["is_stationary_law"] = True
    return Target.of_logs(grid, np.zeros(grid.size), settings).replace(**changes)


@dataclass(frozen=True, eq=False)
class MatrixKernel(Kernel):
    """A kernel that is defined by its matrix.

    Attributes
    ----------
    transition_matrix
        A row-stochastic matrix.
    name
        The matrix's name in summaries, unless the target's settings give it.
    """

    transition_matrix: _SparseMatrix = field(repr=False)
    name: str | None = None

    def __post_init__(self) -> None:
        vars(self)["sparse_matrix"] = self.transition_matrix

    @cached_property
    def _columns(self) -> tuple[tuple[Floats, Ints, Ints], list[tuple[int, int]]]:
        """The matrix in compressed sparse column form, and each thread's range of columns."""
        columns = self.transition_matrix.tocsc()
        thread_ranges = threads.ranges(columns.shape[1], self.work.seconds)
        return (columns.data, columns.indices, columns.indptr), thread_ranges

    def push(self, law: Floats) -> Floats:
        (columns, thread_ranges), out = self._columns, np.empty(len(law))
        threads.each(lambda column_range: sparse_step(law, out, columns, *column_range), thread_ranges)
        return out

    def matrix(self) -> csr_array:
        return self.transition_matrix

    def log_moves(self) -> LogMoves:
        return LogMoves.of(self.transition_matrix)

    def pull(self, values: Floats) -> Floats:
        return np.asarray(self.transition_matrix @ values)

    @property
    def work(self) -> Work:
        return Work(calls=2, streamed=self.transition_matrix.nnz, scattered=2 * self.target.grid.size)

    @property
    def entries(self) -> float:
        return float(self.transition_matrix.nnz)

    @property
    def settings(self) -> dict[str, Any]:
        return {} if self.name is None else {"matrix": self.name}

    def on(self, target: Target) -> MatrixKernel:
        if target.grid.size != self.target.grid.size:
            raise InputError(
                f"a matrix belongs to one grid: it has {self.target.grid.size:,} rows, and cannot be "
                f"refined to {target.grid.size:,} cells; give the target's cell counts"
            )
        return MatrixKernel(target, self.transition_matrix, self.name)
