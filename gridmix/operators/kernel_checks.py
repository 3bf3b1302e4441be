"""Numerical checks that a kernel is stochastic, preserves its target, and is reversible."""

import math
from typing import NamedTuple

import numpy as np

from gridmix import costs
from gridmix.arrays import Floats, reciprocal
from gridmix.errors import InputError
from gridmix.linalg import stationary
from gridmix.linalg.lanczos import ROUNDING
from gridmix.linalg.modes import root_of
from gridmix.operators.kernel import Kernel
from gridmix.operators.matrix import MatrixKernel

_MAX_TOTAL_MASS_ERROR = 1e-9  # the relative error in the total mass after a push that counts as rounding
_MAX_CELL_MASS_ERROR = 1e-11  # the same for one cell's mass after a push of the target
_MAX_ROUNDING_RESIDUAL = 2e-15  # ten machine epsilons; a larger L¹ residual of the target may be a bias
_FIXED_GRID_BUDGET = 10 * costs.EXTRA  # seconds for the matrix of a kernel whose one step shows no bias


class KernelProperties(NamedTuple):
    """The result of `check_kernel`.

    Attributes
    ----------
    is_invariant
        Whether one step preserves the target, to rounding.
    is_reversible
        Whether the kernel is in detailed balance with the target.
    is_conclusive
        Whether it is invariant, and that rounding cannot hide a bias which a slow chain would accumulate.
    has_matrix
        Whether the checks built the kernel's matrix.
    """

    is_invariant: bool
    is_reversible: bool
    is_conclusive: bool
    has_matrix: bool


def check_kernel(kernel: Kernel, matrix_cost: float, tolerance: float) -> KernelProperties:
    """Check the matrix of `kernel` if that is worth `matrix_cost` seconds, and its `push` on random vectors.

    `tolerance` is the kernel's relative discretisation error. Raise `InputError` if the kernel is not
    stochastic or not linear, or is wrongly declared reversible.
    """
    masses, log_masses = kernel.target.law.ravel(), kernel.target.density.log_masses.ravel()
    residuals = np.abs(_push_and_validate(kernel, masses) - masses)
    cell_error = float((residuals / (masses + 1e-250)).max())
    has_matrix = _should_check_matrix(kernel, matrix_cost, cell_error, float(residuals.sum()), tolerance)
    is_declared, is_reversible = bool(kernel.reversible), False
    if has_matrix:
        _validate_matrix(kernel, masses)
        is_reversible = stationary.is_reversible(kernel.sparse_matrix, log_masses, is_declared=is_declared)
    if not _is_defined_by_matrix(kernel):
        # Declared reversibility is tested where the mass is. Undeclared, it must hold in the far tails too.
        is_self_adjoint = _is_self_adjoint(kernel, masses if is_declared else root_of(log_masses))
        if is_declared or not has_matrix:
            is_reversible = is_self_adjoint
    if is_declared and not is_reversible:
        raise InputError(
            f"the kernel {type(kernel).__name__} is declared reversible, but is not in detailed balance "
            "with the target; fix its transition, or remove reversible=True"
        )
    if is_reversible:
        return KernelProperties(True, True, True, has_matrix)
    is_invariant = cell_error <= _MAX_CELL_MASS_ERROR
    # An imbalance this small relative to every flow is within the rounding of the probabilities themselves.
    is_conclusive = (
        is_invariant
        and has_matrix
        and cell_error + ROUNDING <= _MAX_CELL_MASS_ERROR * _bound_inflow_fraction(kernel, masses)
    )
    return KernelProperties(is_invariant, False, is_conclusive, has_matrix)


def _is_defined_by_matrix(kernel: Kernel) -> bool:
    return type(kernel).push is Kernel.push or isinstance(kernel, MatrixKernel)


def _should_check_matrix(
    kernel: Kernel, matrix_cost: float, cell_error: float, residual: float, tolerance: float
) -> bool:
    """Decide from the kernel's definition, never from what is cached, so that call order has no effect.

    One push changes the target by a relative `cell_error` at most in each cell, and by `residual` in L¹.
    """
    if _is_defined_by_matrix(kernel):
        return True
    if kernel.reversible:
        return False
    if cell_error <= _MAX_CELL_MASS_ERROR and residual > _MAX_ROUNDING_RESIDUAL:
        return matrix_cost <= costs.SEARCH
    may_hide_bias = max(cell_error, tolerance) <= _MAX_CELL_MASS_ERROR
    return matrix_cost <= (_FIXED_GRID_BUDGET if may_hide_bias else costs.EXTRA)


def _bound_inflow_fraction(kernel: Kernel, masses: Floats) -> float:
    """Return a lower bound on the fraction of a cell's mass that any one transition brings to it."""
    return float(kernel.sparse_matrix.data.min() * masses.min() / masses.max())


def _validate_matrix(kernel: Kernel, masses: Floats) -> None:
    """Raise `InputError` if the matrix has a negative entry, or a row in the support does not sum to 1."""
    matrix = kernel.sparse_matrix
    row_sums = matrix.sum(axis=1)
    row_errors = np.where(masses > 0, np.abs(row_sums - 1), 0.0)
    if (min_entry := matrix.data.min(initial=0.0)) < -_MAX_TOTAL_MASS_ERROR:
        cause = f"it has the entry {min_entry:.6g}"
    elif not row_errors[row := row_errors.argmax()] < _MAX_TOTAL_MASS_ERROR:
        cause = f"row {row} sums to {row_sums[row]:.12g}"
    else:
        return
    raise InputError(
        f"the matrix of the kernel {type(kernel).__name__} is not row-stochastic: {cause}; "
        "make each row sum to 1, with no negative entry"
    )


def _push_and_validate(kernel: Kernel, masses: Floats) -> Floats:
    """Return `kernel.push(masses)`, which must preserve the shape, the sum and its argument."""
    argument, name = masses.copy(), type(kernel).__name__
    pushed = np.asarray(kernel.push(argument))
    if pushed.shape != masses.shape or not np.array_equal(argument, masses):
        raise InputError(
            f"the push of {name} changes its argument or its shape; "
            f"return a new array of {len(masses)} masses"
        )
    if not abs(pushed.sum() - masses.sum()) <= _MAX_TOTAL_MASS_ERROR * np.abs(masses).sum():
        raise InputError(
            f"the push of {name} turns a total mass of {masses.sum():.6g} into {pushed.sum():.6g}; "
            "make it linear in law, and keep the mass that is rejected"
        )
    return pushed


def _is_self_adjoint(kernel: Kernel, scales: Floats) -> bool:
    """Return whether ⟨xP, y⟩ = ⟨x, yP⟩ in L²(1/π), for normal x and y with standard deviations `scales`."""
    x, y = np.random.default_rng(0).standard_normal((2, len(scales))) * scales
    pushed_x, pushed_y = _push_and_validate(kernel, x), _push_and_validate(kernel, y)
    nonlinearity = np.abs(_push_and_validate(kernel, x - y) - (pushed_x - pushed_y)).sum()
    if not nonlinearity <= _MAX_TOTAL_MASS_ERROR * np.abs(x).sum():
        raise InputError(f"the push of {type(kernel).__name__} is not linear; do not clip or renormalise law")
    inverse_root = reciprocal(root_of(kernel.target.density.log_masses.ravel()))
    x, y, pushed_x, pushed_y = (vector * inverse_root for vector in (x, y, pushed_x, pushed_y))
    tolerance = _MAX_TOTAL_MASS_ERROR if kernel.reversible else _MAX_CELL_MASS_ERROR / math.sqrt(len(scales))
    return bool(abs(pushed_x @ y - x @ pushed_y) <= tolerance * max(x @ x, y @ y))
