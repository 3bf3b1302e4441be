"""The operator of any schedule of kernels. Its stationary distribution and closed classes are computed."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array

from gridmix import costs
from gridmix.arrays import Floats, Mask
from gridmix.compiled.divergences import divergences
from gridmix.compiled.sparse import copy_flushed
from gridmix.grids import logs
from gridmix.grids.density import require_cells
from gridmix.limits import fits
from gridmix.linalg import stationary
from gridmix.linalg.classes import Classes, classes_of
from gridmix.linalg.operator import in_turn
from gridmix.operators.cell_operator import CellOperator
from gridmix.operators.grid_operator import MAX_STEP_LEAK, GridOperator, require_matrix_memory
from gridmix.operators.kernel import Kernel
from gridmix.operators.kernel_checks import KernelProperties, check_kernel
from gridmix.operators.matrix import MatrixKernel
from gridmix.operators.schedule import Schedule
from gridmix.operators.transition_operator import Adjoint, estimate_matrix_cost
from gridmix.solver_selection import SolverOptions, using_options
from gridmix.targets.target import Target

_MAX_ROUNDING_BIAS = 1e-12  # a stationary distribution within this TV of the target is the target


def build_kernel_operator(kernel: Kernel) -> GridOperator:
    """Return the operator that applies `kernel` at every step."""
    return KernelChain(Schedule((kernel,), np.ones((1, 1)), kernel.settings, KernelChain))


class KernelChain(CellOperator):
    """The operator that steps by calling the kernels' `push`.

    If the kernels' target `is_stationary_law`, it is a placeholder, and `target` is `equilibrium`.
    """

    leak = MAX_STEP_LEAK

    def __init__(self, schedule: Schedule) -> None:
        super().__init__(schedule)
        require_cells(self.grid, bytes_per_cell=48)
        self._kernel_target, self.size = schedule.kernels[0].target, self.grid.size
        self._entry_count = self.period * sum(kernel.entries for kernel in schedule.kernels)
        overhead = costs.Work(calls=3, streamed=2 * self.size)
        calls_per_step = zip(schedule.kernels, (schedule.chances > 0).mean(axis=0).tolist(), strict=True)
        self.work = sum(((kernel.work + overhead) * calls for kernel, calls in calls_per_step), costs.Work())

    def _step(self, state: Floats, out: Floats, t: int) -> float:
        distance = self.distance(state, t)
        copy_flushed(self.schedule.push(state, t), out)
        return distance

    @property
    def adjoint(self) -> Adjoint:
        if all(type(kernel).pull is not Kernel.pull for kernel in self.schedule.kernels):
            return Adjoint(self._pull_by_kernels, 0.0)
        return super().adjoint

    def _pull_by_kernels(self, values: Floats, t: int) -> Floats:
        def pull_row(row: Floats) -> Floats:
            return np.asarray(self.schedule.compute_mixture(t, lambda kernel: np.asarray(kernel.pull(row))))

        return np.array([pull_row(row) for row in values])

    @cached_property
    def leaving(self) -> Floats | None:  # type: ignore[override]
        if self.period > 1 or any(kernel.leaving is None for kernel in self.schedule.kernels):
            return None
        probabilities = self.schedule.compute_mixture(0, lambda kernel: np.asarray(kernel.leaving))
        return np.where(self.log_components > -math.inf, probabilities, 1.0)

    @cached_property
    def _matrix_cost(self) -> float:
        """The seconds to build the matrices that `check_kernel` does not build."""
        checked = zip(self.schedule.kernels, self._kernel_properties, strict=True)
        unbuilt = [kernel for kernel, properties in checked if not properties.has_matrix]
        return self._estimate_matrix_cost(unbuilt)

    def _estimate_matrix_cost(self, kernels: Sequence[Kernel]) -> float:
        """Return the seconds to build the matrices, with a push per row for `kernels` that define none."""
        row_cost = sum(kernel.work.seconds for kernel in kernels if type(kernel).matrix is Kernel.matrix)
        return estimate_matrix_cost(self._entry_count) + self.size * row_cost

    # The results of checking the kernels

    @cached_property
    def _kernel_properties(self) -> list[KernelProperties]:
        kernels = self.schedule.kernels
        matrix_cost = self._estimate_matrix_cost(kernels)
        return [check_kernel(kernel, matrix_cost, self.discretization_error) for kernel in kernels]

    @property
    def _has_cheap_matrix(self) -> bool:
        is_built = all(properties.has_matrix for properties in self._kernel_properties)
        return is_built or self._matrix_cost <= costs.EXTRA

    @property
    def _has_reversible_kernels(self) -> bool:
        return all(properties.is_reversible for properties in self._kernel_properties)

    @property
    def _has_invariant_kernels(self) -> bool:
        """Whether one step of each kernel preserves the target, to rounding."""
        return all(properties.is_invariant for properties in self._kernel_properties)

    @property
    def _is_target_stationary(self) -> bool:
        """Whether the target is accepted as stationary without solving for the stationary distribution.

        The rounding of one step can hide a small bias. So unless the checks are conclusive, the target is
        accepted only if the matrix is too expensive.
        """
        checks = self._kernel_properties
        is_conclusive = all(properties.is_conclusive for properties in checks)
        # The check of a kernel that is declared reversible is conclusive without its matrix.
        is_checked = all(properties.has_matrix or properties.is_conclusive for properties in checks)
        is_solvable = self._has_cheap_matrix or (is_checked and self._matrix_cost <= costs.SEARCH)
        return self._has_invariant_kernels and (is_conclusive or not is_solvable)

    # Closed classes

    @property
    def _support(self) -> Mask:
        return self._kernel_target.density.log_masses.ravel() > -math.inf

    @cached_property
    def classes(self) -> Classes:
        kernels, is_placeholder = self.schedule.kernels, self._kernel_target.is_stationary_law
        has_common_distribution = self._has_invariant_kernels or len(kernels) == 1
        if has_common_distribution and any(kernel.irreducible for kernel in kernels):
            return Classes()
        has_starts_outside_support = is_placeholder and self._kernel_target.density.has_holes
        if self._is_target_stationary and not has_starts_outside_support and self._is_support_reached():
            return Classes()
        if self._has_reversible_kernels and not is_placeholder:
            return self._find_classes_from_log_transitions()
        require_matrix_memory(self._entry_count)
        return classes_of(self.schedule.build_matrices(), None if is_placeholder else self._support)

    def _is_support_reached(self) -> bool:
        """Return whether some number of periods leads from one cell to every cell of the support."""
        support = self._support
        reached = np.arange(self.size) == support.argmax()
        for t in range(int(min(self._matrix_cost / 2, costs.SEARCH) / self.step_cost)):
            previous, reached = reached, self.schedule.push(reached.astype(np.float64), t) > 0
            is_complete = (t + 1) % self.period == 0 and np.array_equal(reached, support)
            if is_complete or (self.period == 1 and np.array_equal(reached, previous)):
                break
        return np.array_equal(reached, support)

    # The stationary distribution

    @cached_property
    def equilibrium(self) -> Target:  # type: ignore[override]
        target, has_one_class = self._kernel_target, len(self.classes.periods) == 1
        may_be_target = self._has_invariant_kernels and (has_one_class or not target.is_stationary_law)
        if may_be_target and self._is_target_stationary:
            return target
        # The result is cached, so it must not depend on the options of the call that reads it first.
        with using_options(SolverOptions()):
            log_masses = self._solve_log_class_distributions()
        if may_be_target and self._compute_class_bias(log_masses) < _MAX_ROUNDING_BIAS:
            return target
        logs.normalise(log_masses)
        density = Target.of_logs(self.grid, log_masses, {}).density
        return target.replace(density=density, is_stationary_law=True)

    def _solve_log_class_distributions(self) -> Floats:
        """Return the log of each closed class's stationary distribution, and −inf in transient cells."""

        def push_period(distribution: Floats) -> Floats:
            for t in range(self.period):
                distribution = self.schedule.push(distribution, t)
            return distribution

        if self.classes.subclasses is not None:
            return stationary.log_stationary(self._build_period_matrix(), self.classes)
        return stationary.log_stationary_of_step(
            push_period,
            self.period * self.step_cost,
            self.size,
            self._build_period_matrix,
            self._matrix_cost,
            tolerance=self.discretization_error,
        )

    def _build_period_matrix(self) -> csr_array:
        return in_turn(self.schedule.build_matrices())

    def _compute_class_bias(self, log_class_distributions: Floats) -> float:
        """Return the TV from the target to the classes' distributions, weighted by their target masses."""
        target_masses, labels = self._kernel_target.law.ravel(), self.classes.labels(self.size) + 1
        mixture = np.bincount(labels, target_masses)[labels] * np.exp(log_class_distributions)
        return float(np.abs(mixture - target_masses).sum() / 2)

    @property
    def target(self) -> Target:  # type: ignore[override]
        return self.equilibrium if self._kernel_target.is_stationary_law else self._kernel_target

    @property
    def has_one_target(self) -> bool:  # type: ignore[override]
        return not self.equilibrium.is_stationary_law or len(self.classes.periods) == 1

    @property
    def _is_unbiased(self) -> bool:
        return self.equilibrium is self._kernel_target

    @cached_property
    def _stationary_states(self) -> list[Floats]:
        """They differ between the steps of a cycle whose kernels preserve no common distribution."""
        states = [np.exp(self.log_components)]
        for t in range(0 if self._is_unbiased else self.period - 1):
            states.append(self.schedule.push(states[-1], t))
        return states

    def log_stationary(self, t: int) -> Floats:
        phase = t % len(self._stationary_states)
        return logs.log(self._stationary_states[phase]) if phase else self.log_components

    def divergences(self, state: Floats, t: int) -> tuple[float, float]:
        return divergences(state, self.log_stationary(t))

    # Time reversal

    @cached_property
    def is_reversible(self) -> bool:
        if self.period > 1 or (self.equilibrium.is_stationary_law and self.equilibrium.density.has_holes):
            return False
        # A mixture of non-reversible kernels can be reversible, which only its matrix shows.
        if self._is_unbiased and (self._has_reversible_kernels or len(self.schedule.kernels) == 1):
            return self._has_reversible_kernels
        return self._has_cheap_matrix and stationary.is_reversible(
            self._step_matrices[0].matrix, self.log_components
        )

    def there_and_back(self) -> GridOperator | None:
        if self._is_unbiased and self._has_reversible_kernels:
            return KernelChain(self.schedule.append_reversal())
        if self.equilibrium.density.has_holes or self._matrix_cost > costs.SEARCH:
            return None
        forward = self._build_period_matrix()
        product_entry_count = float((np.bincount(forward.indices) ** 2.0).sum())
        if not fits(40 * product_entry_count):
            return None
        entries, log_masses = forward.tocoo(), self.log_components
        probabilities = np.exp(logs.log(entries.data) + log_masses[entries.row] - log_masses[entries.col])
        backward = csr_array((probabilities, (entries.col, entries.row)), shape=forward.shape)
        return build_kernel_operator(MatrixKernel(self.equilibrium, forward @ backward))
