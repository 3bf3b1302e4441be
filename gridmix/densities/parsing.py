"""Building a `LogDensity` from a formula with its parameters and data, or from a callable."""

import ast
import inspect
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gridmix import checks
from gridmix.arrays import Floats
from gridmix.densities import formula_diagnostics
from gridmix.densities.log_density import LogDensity
from gridmix.densities.point_functions import RidgePointFunction, build_point_function
from gridmix.densities.support import VariableRange
from gridmix.errors import InputError
from gridmix.formulas import syntax
from gridmix.formulas.columns import match_columns
from gridmix.formulas.data import find_variables
from gridmix.formulas.formula import CONSTANTS, free_names, number
lazy from gridmix.tables.data import Data, read_data

type DensityForm = Literal["density", "log_density", "ridge", "log_ridge"]

_MAX_HINTS = 8  # from a formula's constants, and again from its columns
_UNIT_SQUARE = dict.fromkeys("uv", VariableRange(0.0, 1.0))


@dataclass(frozen=True, eq=False)
class ParsedDensity:
    """A `density` with the `definition` and `form` in which the user gave it.

    `parameters` holds the parameters that were given or that the formula takes from the scalars of `data`.
    `columns` maps each name that the formula reads as a numeric column to its header.
    """

    density: LogDensity
    definition: str | Callable[..., ArrayLike]
    form: DensityForm
    parameters: dict[str, float]
    data: Data | None
    columns: Mapping[str, str]

    @property
    def is_ridge(self) -> bool:
        return self.form.endswith("ridge")

    @property
    def is_formula(self) -> bool:
        return isinstance(self.definition, str)

    @property
    def available_parameters(self) -> dict[str, float]:
        """`parameters` and the other scalars of `data`, which observed functions and sets may use."""
        scalars = {} if self.data is None else self.data.scalars
        reserved_names = {*self.density.names, *CONSTANTS}
        return {name: x for name, x in scalars.items() if name not in reserved_names} | self.parameters

    def compute_hints(self) -> Floats:
        """Return numbers from the formula and data, near which a narrow mode or small support may lie."""
        if not isinstance(self.definition, str):
            return np.empty(0)
        constants = np.array([*_list_constants(self.definition), *self.parameters.values()], dtype=float)
        magnitudes = np.unique(np.abs(constants))[-_MAX_HINTS:]
        headers = list(self.columns.values())[:_MAX_HINTS]
        columns = [self.data[header] for header in headers] if self.data else []
        midranges = [(column.min() + column.max()) / 2 for column in columns]
        return np.concatenate([magnitudes, -magnitudes, midranges])

    def diagnose_error(self, error: InputError) -> InputError:
        """Return an error that names the mistake in the formula behind `error`, or else `error` itself."""
        if not isinstance(text := self.definition, str):
            return error
        names, support = self.density.names, self.density.support
        real_names = [name for name, bounds in zip(names, support, strict=True) if not bounds.is_integer]
        message = formula_diagnostics.diagnose_data(text, self.data, self.columns) if self.data else None
        message = message or formula_diagnostics.diagnose_real_count(text, names, real_names)
        if not message and self.form == "density":
            message = formula_diagnostics.diagnose_log_as_density(text, str(error))
        return InputError(message) if message else error


def parse_density(
    definition: str | Callable[..., ArrayLike],
    form: DensityForm = "log_density",
    support: Mapping[str, VariableRange] | None = None,
    *,
    parameters: Mapping[str, float] | None = None,
    data: object = None,
    drop_missing: bool = False,
) -> ParsedDensity:
    """Parse and check a formula or callable, without evaluating it. The arguments are those of `Target`.

    Without `support`, each free name of a formula (in alphabetical order) or argument of a callable is a
    variable on the whole line; but u and v alone, and a ridge, lie on the unit square.
    """
    description, is_ridge = f"the {form.replace('_', '-')}", form.endswith("ridge")
    parameters = checks.parameters(parameters, ())
    require_formula_for_data(definition, data, drop_missing=drop_missing)
    table: Data | None = None
    headers: dict[ast.Name, str] = {}
    if data is not None and isinstance(definition, str):
        variables = ["d"] if is_ridge else support
        table, headers, parameters = _bind_data(definition, data, parameters, variables, drop_missing)
    bound_names = [*parameters, *(table or ()), *(node.id for node in headers)]
    if support is None:
        support = _UNIT_SQUARE if is_ridge else _infer_support(definition, bound_names, table, description)
    names = tuple(support)
    if is_ridge and len(names) != 2:
        raise InputError(f"a ridge lies on two axes, not {len(names)}; give two")
    parameters = checks.parameters(parameters, names)
    if isinstance(definition, str) and not is_ridge:
        formula_diagnostics.require_known_names(definition, [*names, *bound_names])
    function = build_point_function(
        definition,
        ["d"] if is_ridge else names,
        description,
        kind="value" if form.startswith("log") else "density",
        parameters=parameters,
        data=table,
    )
    if is_ridge:
        function = RidgePointFunction(function, names)
    columns = {}
    if headers and isinstance(definition, str):
        compared = syntax.find_text_comparisons(syntax.parse(definition))
        columns = {node.id: header for node, header in headers.items() if node not in compared}
    density = LogDensity(names, tuple(support.values()), function, description)
    return ParsedDensity(density, definition, form, parameters, table, columns)


def require_formula_for_data(definition: object, data: object, *, drop_missing: bool) -> None:
    """Raise `InputError` for `data` without a formula, and for `drop_missing` without `data`."""
    if data is not None and not isinstance(definition, str):
        raise InputError("only a formula can name columns of data; leave data out, or give a formula")
    if data is None and drop_missing:
        raise InputError("drop_missing applies only to data; give data, or leave it out")


def _list_constants(formula: str) -> list[float]:
    """Return the numbers in `formula`, and the value of each operation on numbers alone, such as 87/2."""
    constants = []
    for node in ast.walk(syntax.parse(formula)):
        match node:
            case ast.Constant(float(value)):
                constants.append(value)
            case ast.Call() | ast.BinOp():
                operands = node.args if isinstance(node, ast.Call) else [node.left, node.right]
                if operands and all(isinstance(operand, ast.Constant) for operand in operands):
                    with suppress(InputError):
                        constants.append(number(ast.unparse(node), "a constant"))
    return constants


def _infer_support(
    definition: str | Callable[..., ArrayLike],
    bound_names: Collection[str],
    table: Data | None,
    description: str,
) -> dict[str, VariableRange]:
    if isinstance(definition, str):
        if table is not None:
            formula_diagnostics.require_column_case(definition, bound_names, table)
        names = sorted(free_names(definition, bound_names))
        is_unit_square = set(names) <= _UNIT_SQUARE.keys()
    else:
        if not (names := _list_required_arguments(definition)):
            raise InputError(f"{description} does not name its arguments; give a grid")
        is_unit_square = set(names) == _UNIT_SQUARE.keys()
    return _UNIT_SQUARE if is_unit_square else dict.fromkeys(names, VariableRange())


def _list_required_arguments(function: Callable[..., ArrayLike]) -> list[str]:
    try:
        arguments = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in function with no signature
        return []
    return [x.name for x in arguments if x.default is x.empty and x.kind <= x.POSITIONAL_OR_KEYWORD]


def _bind_data(
    formula: str,
    data: object,
    parameters: dict[str, float],
    variables: Collection[str] | None,
    drop_missing: bool,
) -> tuple[Data, dict[ast.Name, str], dict[str, float]]:
    """Return the rows of `data` for `formula`, its names' headers, and `parameters` with the scalars it uses.

    `variables` is None if they are to be inferred.
    """
    table = read_data(data, formula)
    tree = table.parse_formula(formula)
    names = free_names(formula, variables)
    parameters = {name: table.scalars[name] for name in names if name in table.scalars} | parameters
    reserved_names = {*parameters, *(find_variables(tree, table) if variables is None else variables)}
    table = table.select_rows(formula, reserved_names, drop_missing=drop_missing)
    return table, match_columns(formula, tree, reserved_names, table), parameters
