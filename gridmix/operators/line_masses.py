"""The base of the Gibbs operators, whose components are the target's conditional distributions.

A *line* along axis k is a set of cells that differ only in that coordinate. An update of axis k leaves the
conditional on each such line, times the line's mass before the update. So from t = 1 on, from any start, a
distribution is determined by one mass per line.
"""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np

from gridmix.arrays import Floats, Ints, Mask, reciprocal
from gridmix.compiled.divergences import centred_products
from gridmix.errors import InputError
from gridmix.grids import logs
from gridmix.grids.cell_function import CellFunction, blocks
from gridmix.grids.density import Density
from gridmix.linalg.classes import Classes, UnionFind
from gridmix.operators.grid_operator import MIN_INVERTIBLE_LOG_MASS, GridOperator
from gridmix.operators.schedule import Schedule
from gridmix.operators.stepping import build_reversible_eigensolver, push_state
from gridmix.operators.transition_operator import ModeSearch
from gridmix.targets.start import Start

_MAX_SEARCHED_LINE_COUNT = 4096  # with more lines, a product target's worst start is not searched for


class GibbsOperator(GridOperator):
    """The operator of a schedule whose kernel k redraws axis k from its conditional.

    With `survival` the operator is killed, and its conditionals are multiplied by that function.

    Attributes
    ----------
    axis_slices
        For each axis, the entries of a state that hold the masses of the lines along it.
    """

    origin = 1

    def __init__(self, schedule: Schedule, survival: CellFunction | None = None) -> None:
        super().__init__(schedule)
        self.target = self.equilibrium = schedule.kernels[0].target
        self._survival, self.is_killed = survival, survival is not None
        # The last axis's lines come first, so that on two axes the state is (a(u), b(v)).
        ends = list(itertools.accumulate(self.grid.size // length for length in reversed(self.grid.shape)))
        self.axis_slices = [slice(start, end) for start, end in itertools.pairwise([0, *ends])][::-1]
        self.size = ends[-1]

    @cached_property
    def worst_cells(self) -> tuple[int, ...]:  # type: ignore[override]
        """On two independent axes, TV decreases in either coordinate's mass, so the least mass is worst.

        No bound distinguishes such starts, so a search would have to evaluate them all.
        """
        if self.target.symmetric:
            return (0,)
        density = self.target.density
        is_large_bivariate = len(self.grid.axes) == 2 and self.size > _MAX_SEARCHED_LINE_COUNT
        if is_large_bivariate and not self.discretization_error and density.is_product:
            return (density.cell_of(int(density.levels.argmin())),)
        return ()

    def _expand_to_components(self, axis_values: Floats) -> Floats:
        """Return a state in which every line along axis k has `axis_values[k]`."""
        line_counts = [axis_slice.stop - axis_slice.start for axis_slice in self.axis_slices]
        return np.repeat(axis_values[::-1], line_counts[::-1])

    def begin(self, start: Start) -> Floats:
        if start.is_stationary:
            return self.stationary(1)
        state, probabilities = np.zeros(self.size), self.schedule.at(0)
        for k in np.flatnonzero(probabilities).tolist():
            masses = start.line_masses(k)
            is_invalid = (masses > 0) & (self.log_components[self.axis_slices[k]] == -math.inf)
            if is_invalid.any():
                cell = start.heaviest(self.grid.cells_on(is_invalid.argmax(keepdims=True), k)[0])
                raise InputError(
                    f"the start {self.grid.describe(cell)} has no conditional for {self.grid.names[k]}: "
                    "the density is zero all along that line; start in the support, for instance at mode"
                )
            state[self.axis_slices[k]] = probabilities[k] * masses
        return state

    def log_stationary(self, t: int) -> Floats:
        return self.log_components + self._expand_to_components(logs.log(self.schedule.at(t - 1)))

    def chi_squares(self, states: Floats, t: int) -> Floats:
        """Return χ² of consecutive states, without visiting the cells.

        The distribution divided by the target is a sum of one function per axis, so under a random scan
        χ² = Σ (xₜ − π)(xₜ₊₁ − π)/π over the components. Under a systematic scan the distribution is a mixture
        of one axis's conditionals, and χ² is that of the state itself.
        """
        if self._chi_square_weights is None:
            return super().chi_squares(states, t)
        values = np.empty(len(states))
        if self.period == 1:
            centre, weights = self._chi_square_weights[0]
            centred_products(states, states[1:], centre, weights, values[:-1])
            centred_products(states[-1:], push_state(self, states[-1], t)[None], centre, weights, values[-1:])
            return values
        for phase in range(self.period):
            centre, weights = self._chi_square_weights[(t + phase) % self.period]
            rows = slice(phase, None, self.period)
            centred_products(states[rows], states[rows], centre, weights, values[rows])
        return values

    @cached_property
    def _chi_square_weights(self) -> list[tuple[Floats, Floats]] | None:
        """For each phase, the stationary state and its reciprocal; None if that could overflow."""
        log_masses = self.log_components
        if log_masses.min(where=log_masses > -math.inf, initial=0.0) < MIN_INVERTIBLE_LOG_MASS:
            return None
        return [(state, reciprocal(state)) for state in map(self.stationary, range(self.period))]

    def components(self, cells: Ints) -> tuple[Ints, Floats]:
        probabilities = self.schedule.at(0)
        axes = np.flatnonzero(probabilities)
        return np.stack([self._find_components(cells, k) for k in axes.tolist()], axis=1), probabilities[axes]

    def first_components(self) -> Mask:
        return self._expand_to_components(self.schedule.at(0)) > 0

    def _find_components(self, cells: Ints, k: int) -> Ints:
        """Return the index in a state of each cell's line along axis `k`."""
        return np.asarray(self.axis_slices[k].start + self.grid.line(cells, k))

    def cells_of(self, components: Ints) -> Ints:
        cells = []
        for k, axis_slice in enumerate(self.axis_slices):
            is_on_axis = (axis_slice.start <= components) & (components < axis_slice.stop)
            cells.append(self.grid.cells_on(components[is_on_axis] - axis_slice.start, k).ravel())
        return np.concatenate(cells)

    @cached_property
    def classes(self) -> Classes:
        """Lines that intersect in the support are in one class."""
        if not self.target.density.has_holes:
            return Classes()
        sets = UnionFind(self.size)
        for cells in self._iterate_linking_cells():
            for k in range(1, len(self.axis_slices)):
                sets.join(self._find_components(cells, 0), self._find_components(cells, k))
        return sets.classes(self.log_components > -math.inf)

    def _iterate_linking_cells(self) -> Iterator[Ints]:
        """Yield, in blocks, enough cells of the support to link the lines into their classes."""
        levels = self.target.density.levels
        return (block.start + np.flatnonzero(levels[block] > -math.inf) for block in blocks(len(levels)))

    @property
    def is_reversible(self) -> bool:
        return self.period == 1

    @cached_property
    def mode_search(self) -> ModeSearch | None:
        if not self.is_killed:
            return super().mode_search
        if not self.is_reversible or len(self.classes.periods) > 1:
            return None
        return build_reversible_eigensolver(self, self.log_stationary(self.origin), np.full(self.size, -1))

    def killed(self, survival: CellFunction) -> Self:
        return type(self)(self.schedule, survival)

    def there_and_back(self) -> Self:
        return type(self)(self.schedule.append_reversal())


def log_conditional(density: Density, axes: tuple[int, ...]) -> Floats:
    """Return the log probability of each cell given its coordinates outside `axes`, in the grid's shape."""
    log_masses = density.log_masses
    maxima = log_masses.max(axis=axes, keepdims=True)
    with np.errstate(over="ignore"):
        shifted = log_masses - np.where(maxima > -math.inf, maxima, 0.0)
    return np.asarray(shifted - np.log(np.maximum(np.exp(shifted).sum(axis=axes, keepdims=True), 1.0)))
