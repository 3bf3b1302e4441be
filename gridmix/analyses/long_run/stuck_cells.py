"""Cells whose exit probability is tiny, as under MALA in a light tail, and their effect on the budgets."""

import numpy as np

from gridmix import costs
from gridmix.arrays import Mask
from gridmix.linalg.eigenvalues import DIGITS
from gridmix.operators.grid_operator import GridOperator

_MIN_EXIT_PROBABILITY = 1e-6  # per step; iterative solvers cannot resolve a smaller one
# A cell's width over the largest that the step size allows. In a wider cell, as in a heavy tail, the
# continuous chain moves without leaving the cell.
_MAX_WIDTH_RATIO = 100
_MAX_ITERATIONS = 1000  # for one quantity on a sampler's adaptive grid; a few hundred are typical


def find_stuck_cells(operator: GridOperator) -> Mask | None:
    """Return the mask of the cells with an exit probability under `_MIN_EXIT_PROBABILITY`, if any."""
    if operator.leaving is None:
        return None
    is_stuck = operator.leaving < _MIN_EXIT_PROBABILITY
    return is_stuck if is_stuck.any() else None


def has_grid_dependent_gap(operator: GridOperator) -> bool:
    """Return whether the gap is that of a rarely left cell, which another discretisation would not have."""
    exit_probabilities = operator.leaving
    return (
        exit_probabilities is not None
        and float(exit_probabilities.min()) < operator.continuum.min_exit_probability
    )


def is_sticky(operator: GridOperator) -> bool:
    """Return whether a rarely left cell determines the gap."""
    return has_grid_dependent_gap(operator) or find_stuck_cells(operator) is not None


def select_budget(operator: GridOperator) -> float:
    """Return the estimated seconds that may be spent on the gap or on an asymptotic variance.

    A stuck cell determines both, and only elimination can resolve it. On an adaptive grid that gets a small
    budget, since a grid with wider bounds has cells with smaller exit probabilities still.
    """
    if find_stuck_cells(operator) is not None:
        return costs.EXTRA if has_grid_dependent_gap(operator) else costs.SEARCH
    if operator.discretization_error <= DIGITS:
        return costs.LONGEST
    # Arnoldi's method is slower than Lanczos's, and runs twice.
    iterations = _MAX_ITERATIONS * (1 if operator.is_reversible else 4)
    return max(2 * costs.CHEAP, iterations * operator.step_cost)


def describe_stuck_cell(operator: GridOperator) -> str | None:
    """Return a note on the stuck cell with the smallest exit probability, or None if there is none."""
    if operator.leaving is None or find_stuck_cells(operator) is None:
        return None
    grid, probabilities = operator.grid, operator.leaving.reshape(operator.grid.shape).copy()
    for axis, max_width in enumerate(operator.continuum.max_cell_widths):
        np.moveaxis(probabilities, axis, 0)[grid.widths(grid.names[axis]) > _MAX_WIDTH_RATIO * max_width] = 1
    probability, location = float(probabilities.min()), grid.describe(int(probabilities.argmin()))
    if probability >= _MIN_EXIT_PROBABILITY:
        return None
    qualifier = "about" if probability > operator.leak else "less than"
    frequency = f"{qualifier} once in {1 / max(probability, operator.leak):.0e} steps"
    return f"the sampler sticks: at {location} it moves {frequency}, which leaves next to no gap"
