"""The kernels of each step. A random scan, a systematic scan, `mix` and `cycle` are all schedules."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from gridmix.arrays import Floats
from gridmix.grids.request import GridRequest
from gridmix.linalg.operator import LogMoves
from gridmix.operators.kernel import Kernel
from gridmix.targets.target import Target
lazy from gridmix.operators.grid_operator import GridOperator

# `dataclass` evaluates a field's annotation, but not an alias within it, so the import above stays deferred.
type OperatorBuilder = Callable[[Schedule], GridOperator]


@dataclass(frozen=True, eq=False)
class Schedule:
    """A periodic sequence of mixtures of kernels.

    Attributes
    ----------
    kernels
        The kernels, all on one grid.
    chances
        Entry [t % period, k] is the probability that the step from time t applies kernel k.
    settings
        The sampler's name and parameters, for summaries.
    build
        The function that returns the operator of a schedule like this one.
    """

    kernels: tuple[Kernel, ...]
    chances: Floats
    settings: dict[str, Any]
    build: OperatorBuilder

    @property
    def period(self) -> int:
        return len(self.chances)

    def at(self, t: int) -> Floats:
        """Return the probability of each kernel in the step from time `t`."""
        return np.asarray(self.chances[t % self.period])

    def iterate_kernels(self, t: int) -> Iterator[tuple[float, Kernel]]:
        """Yield (probability, kernel) for each kernel that the step from time `t` can apply."""
        for probability, kernel in zip(self.at(t).tolist(), self.kernels, strict=True):
            if probability:
                yield probability, kernel

    def compute_mixture[Value: (Floats, csr_array)](
        self, t: int, get_value: Callable[[Kernel], Value]
    ) -> Value:
        """Return the mean of `get_value` over the kernels of the step from time `t`."""
        first, *others = (
            get_value(kernel) if probability == 1 else get_value(kernel) * probability
            for probability, kernel in self.iterate_kernels(t)
        )
        return sum(others, first)

    def push(self, distribution: Floats, t: int) -> Floats:
        """Return `distribution` after the step from time `t`."""
        return np.asarray(self.compute_mixture(t, lambda kernel: kernel.push(distribution)), dtype=np.float64)

    def build_matrices(self) -> list[csr_array]:
        """Return the transition matrix on cells of each step of a period."""
        return [self.compute_mixture(t, lambda kernel: kernel.sparse_matrix) for t in range(self.period)]

    def list_log_transitions(self, t: int) -> LogMoves:
        """Return the transitions of the step from time `t`, each once for every kernel that can make it."""
        parts = []
        for probability, kernel in self.iterate_kernels(t):
            transitions = kernel.log_moves()
            parts.append((transitions.sources, transitions.sinks, np.log(probability) + transitions.logs))
        return LogMoves(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def acceptance(self) -> float | None:
        """The stationary acceptance rate of the kernels that have an accept step; None if none has."""
        return self._compute_time_average([kernel.acceptance for kernel in self.kernels])

    @property
    def evaluations(self) -> float | None:
        """The mean evaluations of the density and its gradient per step; None if a kernel's are unknown."""
        counts = [kernel.evaluations for kernel in self.kernels]
        return None if None in counts else self._compute_time_average(counts)

    @property
    def request(self) -> GridRequest:
        """The joint requirements of the kernels for an adaptive grid."""
        requests = [kernel.request for kernel in self.kernels]
        return replace(reduce(GridRequest.merged, requests), functions=requests[0].functions)

    def _compute_time_average(self, kernel_values: list[float | None]) -> float | None:
        """Return the mean of the values that are not None, weighted by their kernels' frequencies."""
        values = [value for value in kernel_values if value is not None]
        frequencies = self.chances.sum(axis=0)[[value is not None for value in kernel_values]]
        return float(np.average(values, weights=frequencies)) if values else None

    def append_reversal(self) -> Schedule:
        """Return the schedule of one period followed by its steps in reverse order."""
        return replace(self, chances=np.concatenate([self.chances, self.chances[::-1]]))

    def on(self, target: Target) -> Schedule:
        """Return the same schedule on the grid of `target`."""
        return replace(self, kernels=tuple(kernel.on(target) for kernel in self.kernels))
