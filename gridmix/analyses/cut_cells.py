"""Cell averages of observed functions and of sets, on the cells that their discontinuities cut."""

import itertools
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gridmix.arrays import Floats, Ints
from gridmix.grids.cell_function import CellFunction, Cells, Definition, is_array
from gridmix.operators.continuum import MAX_OBSERVED_VALUE
from gridmix.operators.grid_operator import GridOperator
from gridmix.operators.stepping import push_state
lazy from gridmix.grids.jumps import find_cut_cells
lazy from gridmix.grids.subcells import NEGLIGIBLE, iterate_samples

_MAX_CELLS = 3e7  # a larger grid is a ridge, which has no array of all its cells
_MAX_LEVEL_SETS = 9  # each costs a linear solve; this many cover the sides and corners of a rectangle

type WeightedSet = tuple[float, CellFunction]


class CellMoments(NamedTuple):
    """A function's mean in each cell and, if a discontinuity cuts some cells, its variance within each."""

    mean: CellFunction
    variance: CellFunction | None = None


def observed_on(operator: GridOperator, definition: Definition) -> CellMoments:
    """Return the moments of the observed function `definition` in the cells of `operator`."""
    function = operator.target.field(definition, "the observed function")
    if is_array(definition):
        return CellMoments(function)
    if operator.continuum.is_divergent(function, definition):
        # Its moments will be withheld, so its values in the tails need only be finite.
        def evaluate_clipped(cells: Cells) -> Floats:
            return np.asarray(function.function(cells).clip(-MAX_OBSERVED_VALUE, MAX_OBSERVED_VALUE))

        return CellMoments(replace(function, function=evaluate_clipped))
    return _compute_cell_moments(operator, function)


@np.errstate(all="ignore")
def _compute_cell_moments(operator: GridOperator, function: CellFunction) -> CellMoments:
    """Return the moments of `function`: by subcell quadrature in cut cells, and at the midpoint elsewhere."""
    grid, density, axes = operator.grid, operator.target.density, operator.continuum.axes
    if not axes or grid.size > _MAX_CELLS:
        return CellMoments(function)
    is_formula = function.graph is not None
    if is_formula and not function.switches:
        return CellMoments(function)
    if not is_formula and not np.isin(function.on_mesh(list(map(grid.values, grid.names))), (0, 1)).all():
        return CellMoments(function)  # a Python function's cut cells are detectable only if it is Boolean
    cut_cells = np.flatnonzero(find_cut_cells(function, axes, lambda values: values == 1))
    log_masses = density.at(cut_cells)
    cut_cells = cut_cells[log_masses > log_masses.max(initial=-np.inf) - NEGLIGIBLE]
    if not len(cut_cells):
        return CellMoments(function)
    means, variances = [], []
    sampled_functions = [function, density.field] if density.has_cut_cells else [function]
    for _, _, (values, *density_samples) in iterate_samples(grid, axes, cut_cells, sampled_functions):
        weights = np.isfinite(values).astype(np.float64)
        for log_densities in density_samples:
            relative = np.exp(log_densities - np.nanmax(log_densities, axis=1, keepdims=True))
            weights *= np.nan_to_num(relative) + 1e-300
        values = np.where(weights > 0, values, 0.0)
        means.append(np.average(values, axis=1, weights=weights))
        variances.append(np.average(np.square(values - means[-1][:, None]), axis=1, weights=weights))
    zero = replace(function, function=lambda _: 0.0)
    return CellMoments(_replace_cells(function, cut_cells, means), _replace_cells(zero, cut_cells, variances))


def _replace_cells(function: CellFunction, cells: Ints, value_blocks: list[Floats]) -> CellFunction:
    """Return `function` with the concatenated `value_blocks` as its values in the sorted `cells`."""
    replacements = np.concatenate(value_blocks)

    def evaluate(requested: Cells) -> Floats:
        index = np.searchsorted(cells, requested.flat).clip(max=len(cells) - 1)
        originals: Floats = function.function(requested)
        return np.where(cells[index] == requested.flat, replacements[index], originals)

    return replace(function, function=evaluate)


def entry_rules(
    operator: GridOperator, indicator: CellFunction, condition: CellFunction
) -> tuple[CellFunction, list[WeightedSet]]:
    """Return a set's entry probabilities, for the survival curve, and its level sets, for the mean.

    `indicator` is the set's `condition` with its values validated.
    """
    moments = _compute_cell_moments(operator, condition)
    if moments.variance is None:
        return indicator, []
    indicator.everywhere()  # raises for values other than 0 and 1
    fractions = moments.mean.everywhere().clip(0, 1)
    return _build_entry_probabilities(operator, indicator, fractions), _build_level_sets(indicator, fractions)


def _build_entry_probabilities(
    operator: GridOperator, indicator: CellFunction, fractions: Floats
) -> CellFunction:
    """Return for each cell the probability that a step which ends there counts as entering the set.

    A cell that the boundary cuts has a fraction θ inside. A chain that stays there, with probability s at
    each step, is tested again although the continuous chain has not crossed the boundary. With the
    probability θ(1 − s)/(1 − θs) per step, the total over the stay is θ.
    """
    probabilities, is_cut = fractions.copy(), (fractions > 0) & (fractions < 1)
    if is_cut.any():
        cut_indicator = replace(indicator, function=lambda cells: is_cut[cells.flat])
        holding = _compute_holding_probability(operator, cut_indicator)
        probabilities[is_cut] *= (1 - holding) / (1 - fractions[is_cut] * holding)
    return replace(indicator, function=lambda cells: probabilities[cells.flat])


def _build_level_sets(indicator: CellFunction, fractions: Floats) -> list[WeightedSet]:
    """Return sets of whole cells whose weighted average is `fractions`, or none if too many are needed.

    A boundary parallel to an axis cuts all its cells equally. Interpolating a result between the sets on
    either side of it has a second-order error, whereas entry probabilities have a first-order error.
    """
    levels = np.unique([0.0, *fractions[(fractions > 0) & (fractions < 1)], 1.0])
    if len(levels) > _MAX_LEVEL_SETS + 1 or fractions.max() < 1:
        return []
    return [
        (high - low, replace(indicator, function=partial(_evaluate_level_set, fractions, low)))
        for low, high in itertools.pairwise(levels.tolist())
    ]


def _evaluate_level_set(fractions: Floats, level: float, cells: Cells) -> Floats:
    return np.asarray(fractions[cells.flat] > level, dtype=np.float64)


def _compute_holding_probability(operator: GridOperator, indicator: CellFunction) -> float:
    """Return the probability that the stationary chain is in a set at step t + 1, given that it is at t."""
    fractions, probabilities = operator.average(indicator), []
    for t in range(operator.origin, operator.origin + operator.period):
        state = operator.stationary(t) * fractions
        if not state.any():
            return 0.0
        # A Gibbs state at the origin already represents the distribution after one step.
        next_state = state if operator.origin else push_state(operator, state, t)
        probabilities.append(next_state @ fractions / state.sum())
    return float(np.mean(probabilities))
