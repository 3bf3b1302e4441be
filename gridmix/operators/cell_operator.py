"""Operators whose state is the distribution itself, with one mass per cell."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from gridmix.arrays import Floats, Ints, aligned
from gridmix.compiled.compiler import TINY
from gridmix.compiled.divergences import l1_distance
from gridmix.errors import InputError
from gridmix.grids import logs
from gridmix.grids.cell_function import CellFunction, blocks
from gridmix.linalg.classes import Classes, classes_of
from gridmix.linalg.operator import LogMoves, Operator
from gridmix.operators.grid_operator import GridOperator, require_matrix_memory
from gridmix.operators.kernel import MATRIX_CUT, Kernel
from gridmix.operators.stepping import build_reversible_eigensolver
from gridmix.operators.transition_operator import (
    CellMasses,
    ModeSearch,
    StepMatrices,
    TransitionOperator,
    estimate_matrix_cost,
)
from gridmix.targets.start import Start


class CellOperator(GridOperator):
    """A grid operator whose components are the cells."""

    def begin(self, start: Start) -> Floats:
        state = aligned(self.size)
        state[:] = start.make()
        if self.equilibrium.density.has_holes:
            is_invalid = (state > 0) & ~self.can_start(self.log_components)
            if is_invalid.any():
                raise InputError(
                    f"the density is zero at the start {self.grid.describe(int(is_invalid.argmax()))}, so "
                    "the acceptance ratio is undefined; start in the support, for instance at mode"
                )
        return state

    def distance(self, state: Floats, t: int) -> float:
        return l1_distance(state, self._stationary_states[t % len(self._stationary_states)]) / 2

    @cached_property
    def _stationary_states(self) -> list[Floats]:
        """The stationary state at each step of a period, or a single one if they are equal."""
        return [np.exp(self.log_components)]

    def target_pictures(self) -> tuple[Floats, ...]:
        return super().target_pictures() if self.bias else self.pictures(self._stationary_states[0])

    def law(self, state: Floats) -> Floats:
        return state.reshape(self.grid.shape)

    def average(self, function: CellFunction) -> Floats:
        values = np.zeros(self.size)
        for block in blocks(self.size):
            cells = block.start + np.flatnonzero(self.can_start(self.log_components[block]))
            values[cells] = function.at(cells)
        return values

    def components(self, cells: Ints) -> tuple[Ints, Floats]:
        return cells[:, None], np.ones(1)

    def cells_of(self, components: Ints) -> Ints:
        return components

    @property
    def log_components(self) -> Floats:
        return self.equilibrium.density.log_masses.ravel()

    @cached_property
    def _step_matrices(self) -> list[Operator]:
        leak = TINY if self._has_all_transitions else self.size * MATRIX_CUT
        return [Operator(matrix, np.zeros(self.size), leak) for matrix in self.schedule.build_matrices()]

    @property
    def _has_all_transitions(self) -> bool:
        """Whether the kernels' matrices omit only what underflows, and their `log_moves` nothing."""
        return all(
            # A kernel with no `push` is defined by its matrix.
            type(kernel).log_moves is not Kernel.log_moves or type(kernel).push is Kernel.push
            for kernel in self.schedule.kernels
        )

    def _find_classes_from_log_transitions(self) -> Classes:
        """Return the closed classes of the graph of all possible transitions, however improbable."""
        require_matrix_memory(self._entry_count)
        steps = map(self.schedule.list_log_transitions, range(self.period))
        graphs = [transitions.matrix(self.size, np.ones(len(transitions.logs))) for transitions in steps]
        return replace(classes_of(graphs, self.target.density.log_masses.ravel() > -math.inf), steps=())

    def killed(self, survival: CellFunction) -> TransitionOperator:
        return KilledCellOperator(self, self.average(survival))


class KilledCellOperator(TransitionOperator):
    """A step of `operator`, after which the mass of each cell is multiplied by `survival`."""

    is_killed = True

    def __init__(self, operator: CellOperator, survival: Floats) -> None:
        self._operator, self._survival = operator, survival
        self.size, self.period, self.leak = operator.size, operator.period, operator.leak
        self.step_cost = operator.step_cost
        self.leaving = None if operator.leaving is None else 1 - survival + survival * operator.leaving

    def _step(self, state: Floats, out: Floats, t: int) -> float:
        self._operator._step(state, out, t)
        out *= self._survival
        return self.distance(state, t)

    def distance(self, state: Floats, t: int) -> float:
        return float(state.sum())

    @property
    def matrices(self) -> StepMatrices:
        entry_count = self._operator._entry_count
        build_logs = self._build_log_steps if self._operator._has_all_transitions else None
        return StepMatrices(
            lambda: self._step_matrices, entry_count, estimate_matrix_cost(entry_count), build_logs
        )

    @cached_property
    def _step_matrices(self) -> list[Operator]:
        return [
            Operator((step.matrix * self._survival).tocsr(), step.matrix @ (1 - self._survival), step.leak)
            for step in self._operator.matrices.build()
        ]

    def _build_log_steps(self) -> list[tuple[LogMoves, Floats]]:
        steps = []
        for t in range(self.period):
            transitions = self._operator.schedule.list_log_transitions(t)
            survival, log_killing = self._survival[transitions.sinks], np.full(self.size, -math.inf)
            np.logaddexp.at(log_killing, transitions.sources, transitions.logs + logs.log(1 - survival))
            steps.append((transitions._replace(logs=transitions.logs + logs.log(survival)), log_killing))
        return steps

    @cached_property
    def mode_search(self) -> ModeSearch | None:
        if not self._operator.is_reversible or len(self._operator.classes.periods) > 1:
            return None
        log_weights = self._operator.log_components + logs.log(self._survival)
        return build_reversible_eigensolver(self, log_weights, np.full(self.size, -1))

    @property
    def cell_masses(self) -> CellMasses | None:
        return self._operator.cell_masses
