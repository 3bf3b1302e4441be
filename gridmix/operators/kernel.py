"""The public base class of kernels. A subclass defines one transition, and the rest is derived from it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from scipy.sparse import csr_array, vstack

from gridmix import progress
from gridmix.arrays import Floats
from gridmix.costs import Work
from gridmix.errors import InputError
from gridmix.grids.cell_function import BLOCK, blocks
from gridmix.grids.request import GridRequest
from gridmix.linalg.operator import LogMoves
from gridmix.sampler_properties import SamplerProperties
from gridmix.targets.target import Target, describe

# A matrix that comes with a `push` may omit less likely transitions, and error bounds allow for that. A
# kernel that defines `log_moves` guarantees that its matrix omits only what underflows.
MATRIX_CUT = 1e-150

_CANCELLATION_ERROR = 1e-14  # a `push` that subtracts can leave an entry this far below 0


@dataclass(frozen=True, eq=False)
class Kernel:
    """A Markov transition P on the cells of `target.grid`. `gm.chain_of(kernel)` makes it a chain.

    A subclass is a frozen dataclass that adds its parameters as fields, and defines `push` or `matrix`.
    Distributions and functions are flat arrays over the cells, in row-major order. gridmix tests whether the
    transition preserves the target, is reversible and is irreducible. The other members are optional, and
    save time or add to the summary. Threads share a kernel, so no method may modify it or its argument; keep
    tables in a `functools.cached_property`.

    Parameters
    ----------
    target
        The distribution that the transition is meant to preserve, and its grid.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class Refresh(gm.Kernel):
    ...     p: float
    ...
    ...     def push(self, law):
    ...         return (1 - self.p) * law + self.p * law.sum() * self.target.law.ravel()
    >>> kernel = Refresh(gm.Target(weights=[1, 3]), p=0.5)
    >>> kernel.push(np.array([1.0, 0.0])).round(3).tolist()
    [0.625, 0.375]
    >>> round(gm.spectrum(gm.chain_of(kernel)).gap, 6)
    0.5
    """

    target: Target

    def push(self, law: Floats) -> Floats:
        """Return the distribution after one transition.

        Parameters
        ----------
        law
            The mass of each cell. It may have any sum and either sign, so the method must be linear.

        Returns
        -------
        numpy.ndarray
            law·P, as a new array.
        """
        return np.asarray(law @ self.sparse_matrix)

    def pull(self, values: Floats) -> Floats | None:
        """Return the expectation of a function after one transition from each cell.

        Parameters
        ----------
        values
            The function's value in each cell.

        Returns
        -------
        numpy.ndarray or None
            P·values. The default, None, lets gridmix derive it from reversibility or from the matrix.
        """
        return None

    def matrix(self) -> csr_array | Floats | None:
        """Return the transition matrix.

        Returns
        -------
        scipy.sparse.csr_array, numpy.ndarray or None
            P, with a row per source cell. The default, None, lets gridmix build it from `push`.
        """
        return None

    def log_moves(self) -> LogMoves:
        """Return every possible transition. Override this if a probability can be too small for a float.

        Returns
        -------
        LogMoves
            The source cell, destination cell and log probability of each; by default those of the matrix.
        """
        return LogMoves.of(self.sparse_matrix)

    @property
    def axes(self) -> tuple[int, ...]:
        """The indices of the axes that the transition can change. A coupling links the copies along these."""
        return tuple(range(len(self.target.grid.axes)))

    @property
    def reversible(self) -> bool | None:
        """True declares detailed balance with the target, which is verified once. None means unknown."""
        return None

    @property
    def irreducible(self) -> bool:
        """True declares that all cells of the support communicate, and that the chain is aperiodic."""
        return False

    @property
    def leaving(self) -> Floats | None:
        """Each cell's probability of a transition to another. It speeds up chains with long holding times."""
        return None

    @property
    def overshoots(self) -> bool:
        """True if from far enough out in a tail a step lands farther out still, so that there is no gap."""
        return False

    @property
    def sticks(self) -> bool:
        """True if the stationary mean of the holding time is infinite, so that the ESS is 0."""
        return False

    @property
    def work(self) -> Work:
        """The operations in one `push`. The default is that of a few NumPy expressions."""
        return Work(calls=10, streamed=10 * self.target.grid.size)

    @property
    def entries(self) -> float:
        """The approximate number of nonzero entries of P."""
        return float(self.target.grid.size) ** 2

    @property
    def acceptance(self) -> float | None:
        """The stationary acceptance rate; None if there is no accept step."""
        return None

    @property
    def evaluations(self) -> float | None:
        """The real sampler's evaluations of the density and its gradient per step; None if unknown."""
        return None

    @property
    def settings(self) -> dict[str, Any]:
        """The sampler's name and parameters, for the summary. By default, the class's name and its fields."""
        values = {field.name: getattr(self, field.name) for field in fields(self)[1:] if field.repr}
        parameters = {name: format_setting(value) for name, value in values.items() if value is not None}
        return {"sampler": type(self).__name__.lower(), **parameters}

    @property
    def request(self) -> GridRequest:
        """The transition's requirements for an adaptive grid."""
        return self.target.request

    @property
    def properties(self) -> SamplerProperties:
        """The declared properties of the continuous chain."""
        return SamplerProperties(is_reversible=bool(self.reversible))

    def on(self, target: Target) -> Self:
        """Return the same kernel on the grid of `target`, which has the same density."""
        return replace(self, target=target)

    @cached_property
    def sparse_matrix(self) -> csr_array:
        """P, from `matrix`, or else from one `push` per row."""
        size = self.target.grid.size
        if (matrix := self.matrix()) is not None:
            return csr_array(matrix, dtype=np.float64)
        if type(self).push is Kernel.push:
            raise InputError(f"the kernel {type(self).__name__} defines no transition; define push or matrix")
        parts = []
        for block in blocks(size, BLOCK // size + 1):
            progress.report(f"building the matrix: {block.start:,} of {size:,} rows")
            unit_vectors = np.eye(block.stop - block.start, size, block.start)
            rows = np.array([self.push(unit_vector) for unit_vector in unit_vectors])
            parts.append(csr_array(np.where((rows < 0) & (rows > -_CANCELLATION_ERROR), 0.0, rows)))
        return vstack(parts, format="csr")


def format_setting(value: object) -> object:
    """Return `value` as results record it. A function or an array is replaced by its description."""
    return value if isinstance(value, int | float | str | tuple | list) else describe(value)
