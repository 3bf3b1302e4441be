"""The Gibbs operator on any number of axes, which steps in one pass over the cells."""

import math
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array, diags_array, hstack, vstack

from gridmix.arrays import Floats, reciprocal
from gridmix.compiled import threads
from gridmix.compiled.compiler import TINY
from gridmix.compiled.lines import heat_bath_pass
from gridmix.compiled.sparse import copy_flushed
from gridmix.costs import Work
from gridmix.grids import logs
from gridmix.grids.cell_function import CellFunction, blocks
from gridmix.grids.density import Density
from gridmix.limits import require_memory
from gridmix.linalg.operator import Operator
from gridmix.operators.grid_operator import MIN_INVERTIBLE_LOG_MASS
from gridmix.operators.line_masses import GibbsOperator, log_conditional
from gridmix.operators.schedule import Schedule


class MultivariateGibbsOperator(GibbsOperator):
    """It stores a weight per cell: the mass or, if a line's mass is too small to divide by, the log mass."""

    def __init__(self, schedule: Schedule, survival: CellFunction | None = None) -> None:
        super().__init__(schedule, survival)
        grid, density, axis_count = self.grid, self.target.density, len(self.axis_slices)
        require_memory(8 * (2 * grid.size + 12 * self.size), f"the chain on {grid} cells", "use fewer cells")
        axes = range(axis_count)
        self._log_line_masses = np.concatenate([density.lines(k)[0] for k in reversed(axes)])
        finite_log_masses = np.where(self._log_line_masses > -math.inf, self._log_line_masses, 0.0)
        uses_logs = finite_log_masses.min() < MIN_INVERTIBLE_LOG_MASS
        self._log_divisors = finite_log_masses if uses_logs else None
        weights = density.levels if uses_logs else np.exp(density.levels)

        strides = [[0 if j == k else grid.line(grid.stride(j), k) for k in axes] for j in axes]
        slice_starts = [axis_slice.start for axis_slice in self.axis_slices]
        self._layout = (grid.shape, np.array(strides), np.array(slice_starts))
        self._update_probabilities = [self._expand_to_components(row) for row in schedule.chances]
        axis_work = Work(
            scattered=3 * (grid.size // grid.shape[-1]), vector=grid.size * (6 if uses_logs else 1.2)
        )
        self.work = Work(calls=8) + axis_work * axis_count
        self._entry_count = axis_count**2 * grid.size
        self._thread_ranges = threads.ranges(grid.shape[0], self.step_cost if axis_count > 1 else 0.0)

        # Normalising by the pass's own sums makes each conditional sum to 1 to the last digit, even where a
        # line's log mass is so large that adding the log of its length changes nothing.
        self._scales = np.empty(self.size)
        for axis_slice, indicator in zip(self.axis_slices, np.eye(axis_count), strict=True):
            line_sums, _ = self._run_pass(weights, self._expand_to_components(indicator))
            self._scales[axis_slice] = reciprocal(line_sums[axis_slice])
        if survival is not None:
            fractions = survival.everywhere()
            weights = weights + logs.log(fractions) if uses_logs else weights * fractions
        self._weights = weights

    def _run_pass(
        self, weights: Floats, scaled_state: Floats, out: Floats | None = None
    ) -> tuple[Floats, float]:
        """Return the mass on each line, and the L¹ distance to the target or, if killed, to 0.

        The mass of each cell is written to `out`.
        """
        thread_count, target_scale = len(self._thread_ranges), float(not self.is_killed)
        sums, inputs = np.zeros((thread_count, self.size)), (weights, self._log_divisors, scaled_state)

        def run_thread(k: int) -> float:
            return heat_bath_pass(*inputs, sums[k], out, self._layout, target_scale, *self._thread_ranges[k])

        distance = threads.total(run_thread, thread_count)
        for thread_sums in sums[1:]:
            sums[0] += thread_sums
        return sums[0], distance

    def _step(self, state: Floats, out: Floats, t: int) -> float:
        masses, distance = self._run_pass(self._weights, state * self._scales)
        copy_flushed(masses * self._update_probabilities[t % self.period], out)
        return distance if self.is_killed else distance / 2

    @property
    def log_components(self) -> Floats:
        return self._log_line_masses

    def law(self, state: Floats) -> Floats:
        masses = np.empty(self.grid.size)
        self._run_pass(self._weights, state * self._scales, masses)
        return masses.reshape(self.grid.shape)

    def average(self, function: CellFunction) -> Floats:
        means, log_masses = np.zeros(self.size), self.target.density.levels
        for block in blocks(len(log_masses)):
            cells = block.start + np.flatnonzero(log_masses[block] > -math.inf)
            values = function.at(cells)
            for k in range(len(self.axis_slices)):
                components = self._find_components(cells, k)
                conditionals = np.exp(log_masses[cells] - self._log_line_masses[components])
                np.add.at(means, components, values * conditionals)
        return means if self._log_divisors is None else means * self._scales

    @cached_property
    def _step_matrices(self) -> list[Operator]:
        survival = np.ones(self.grid.size) if self._survival is None else self._survival.everywhere()
        factors = [_build_line_matrices(self.target.density, k) for k in reversed(range(len(self.grid.axes)))]
        to_cells = vstack([conditionals for _, conditionals in factors], format="csr")
        to_lines = hstack([summation for summation, _ in factors], format="csr")
        marginals, killing = to_cells @ diags_array(survival) @ to_lines, to_cells @ (1 - survival)
        phases = (self._update_probabilities[t % self.period] for t in range(1, self.period + 1))
        return [Operator((marginals @ diags_array(phase)).tocsr(), killing, TINY) for phase in phases]


def _build_line_matrices(density: Density, k: int) -> tuple[csr_array, csr_array]:
    """Return the matrix that sums the cells of each line along axis `k`, and that of their conditionals."""
    grid, cells = density.grid, np.arange(density.grid.size)
    lines, shape = grid.line(cells, k), (grid.size, grid.size // grid.shape[k])
    probabilities = np.exp(log_conditional(density, (k,))).ravel()
    conditionals = csr_array((probabilities, (lines, cells)), shape=shape[::-1])
    conditionals.eliminate_zeros()
    return csr_array((np.ones(grid.size), (cells, lines)), shape=shape), conditionals
