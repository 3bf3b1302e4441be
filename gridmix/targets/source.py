"""Reading the arguments of `Target`: a continuous density or a table, on the axes as they were given."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

from gridmix import checks
from gridmix.arrays import Floats
from gridmix.densities import formula_diagnostics
from gridmix.densities.definitions import Kind, as_array, describe
from gridmix.densities.log_density import LogDensity
from gridmix.densities.parsing import DensityForm, ParsedDensity, parse_density, require_formula_for_data
from gridmix.densities.point_functions import RidgePointFunction
from gridmix.errors import InputError
from gridmix.grids import labelled_arrays
from gridmix.grids.cell_function import CellFunction, FormulaFunction, coordinates, function_of
from gridmix.grids.density import compute_ridge_argument
from gridmix.grids.grid import Grid, Interval
from gridmix.grids.table_files import build_index_grid, order_by_labels, read_weights


@dataclass(frozen=True)
class TargetSource:
    """The log-density as a `cell_function` on the given axes. `parsed` is None for a table."""

    cell_function: CellFunction
    parsed: ParsedDensity | None
    parameters: dict[str, float]
    settings: dict[str, object]


def read_source(
    grid: object,
    definitions: Mapping[str, object],
    parameters: Mapping[str, float] | None,
    data: object,
    res: int | None,
    *,
    drop_missing: bool,
) -> TargetSource:
    """Check the arguments of `Target`. `definitions` holds, by name, each one that could define it."""
    if len(forms := [form for form, definition in definitions.items() if definition is not None]) != 1:
        raise InputError(
            f"a target has {len(forms)} definitions; give exactly one of {', '.join(definitions)}"
        )
    form, definition = forms[0], definitions[forms[0]]
    description = "the table of weights" if form == "weights" else f"the {form.replace('_', '-')}"
    if not isinstance(grid, Grid | None):
        raise InputError(
            f"{description} has no grid; give one first, as in Target(Grid(u=Interval(0, 1)), …)"
        )
    settings: dict[str, object] = {form: describe(definition)}
    if form == "weights" or not (isinstance(definition, str) or callable(definition)):
        if form.endswith("ridge"):
            raise InputError("a ridge is an array; give a formula in d or a function of d")
        grid, values = _read_table(grid, definition, description)
        require_formula_for_data(values, data, drop_missing=drop_missing)
        parameters = checks.parameters(parameters, grid.names)
        if parameters:
            settings["set"] = parameters
        kind: Kind = "value" if form == "log_density" else "density"
        function = function_of(values, coordinates(grid), description, kind=kind)
        return TargetSource(
            CellFunction(grid, function, description, is_log=True), None, parameters, settings
        )
    parsed = parse_density(
        definition,
        cast(DensityForm, form),
        None if grid is None else grid.support,
        parameters=parameters,
        data=data,
        drop_missing=drop_missing,
    )
    grid = _build_default_grid(parsed.density) if grid is None else grid
    if res is not None:
        grid = grid.with_cells(dict.fromkeys(grid.unset, res))
    if isinstance(definition, str) and not parsed.is_ridge:
        # Only cells whose count the user gave can have integers as their midpoints.
        real_names = [grid.names[k] for k in grid.unset]
        if message := formula_diagnostics.diagnose_real_count(definition, grid.names, real_names):
            raise InputError(message)
    if parsed.parameters:
        settings["set"] = parsed.parameters
    if data is not None:
        settings["data"] = str(data) if isinstance(data, str | os.PathLike) else "<table>"
    return TargetSource(adapt_to_cells(parsed.density, grid), parsed, parsed.available_parameters, settings)


def adapt_to_cells(density: LogDensity, grid: Grid) -> CellFunction:
    """Return `density` as a function of the cells of `grid`, whose axes are its variables in order."""
    if isinstance(density.function, RidgePointFunction):
        function = FormulaFunction(density.function.profile, {"d": compute_ridge_argument})
    else:
        function = FormulaFunction(density.function, coordinates(grid))
    return CellFunction(grid, function, density.description, is_log=True)


def _build_default_grid(density: LogDensity) -> Grid:
    axes = (Interval(bounds.low, bounds.high) for bounds in density.support)
    return Grid(dict(zip(density.names, axes, strict=True)))


def _read_table(grid: Grid | None, table: object, description: str) -> tuple[Grid, Floats]:
    """Return the grid and the values of `table`, which is an array or the path of a file."""
    if grid is not None and grid.is_unbounded:
        raise InputError(f"{description} has finitely many cells; give its axes finite ends")
    if isinstance(table, str | os.PathLike):
        grid, table = read_weights(table, grid)
    values = as_array(table if grid is None else order_by_labels(table, grid, description), description)
    if not values.size or not values.ndim:
        raise InputError(f"{description} has shape {values.shape}; give one number per cell")
    if grid is None:
        grid = build_index_grid(values.shape, labelled_arrays.get_labels(table))
        names = labelled_arrays.get_dimension_names(table) or grid.names
        return Grid(dict(zip(names, grid.axes, strict=True))), values
    if len(grid.axes) == 1 and values.size == max(values.shape):
        values = values.ravel()
    if values.ndim == len(grid.axes):
        grid = grid.with_cells({k: values.shape[k] for k in grid.unset})
        if values.shape == grid.shape:
            return grid, values
    raise InputError(
        f"{description} has shape {'×'.join(map(str, values.shape))}, which the axes {', '.join(grid.names)} "
        "do not; give an axis for each dimension, rows first, with as many cells or with no count"
    )
