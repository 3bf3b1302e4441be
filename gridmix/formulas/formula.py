"""User-supplied formulas, evaluated on NumPy arrays without executing their text as code."""

import ast
import math
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.formulas import logarithmic, syntax
from gridmix.formulas.columns import bind_columns
from gridmix.formulas.data import Data, find_sums, group_rows, load_columns, require_inside_sums
from gridmix.formulas.evaluation import Evaluator, Value
from gridmix.formulas.functions import CONSTANT_VALUES, FUNCTIONS
from gridmix.formulas.graph import Operand
from gridmix.formulas.rewriting import rewrite_tree
lazy from gridmix.formulas.tracing import Tracer

CONSTANTS = frozenset(CONSTANT_VALUES)


class Formula:
    """A formula in `variables` and `parameters`, parsed and validated on construction.

    All arithmetic is in float64, and undefined values are NaN. A condition is 1 or 0, and a product with a
    false condition among its factors is 0 regardless of the others. A name refers to a function only where it
    is called. `names` holds the variables and parameters that the formula uses.

    `data` maps names to columns, over whose rows `sum(…)` and `mean(…)` run. Only the columns that the
    formula uses are read, and `columns` holds them. A comparison with text, `sex == 'male'`, adds an
    indicator column of that name, so the evaluated tree holds only numbers and exact names.
    """

    def __init__(
        self,
        text: str,
        variables: Sequence[str],
        parameters: Mapping[str, float] = MappingProxyType({}),
        data: Data | None = None,
    ) -> None:
        self.text = text
        self.variables = tuple(variables)
        self.parameters = dict(parameters)
        declared_names = [*self.variables, *self.parameters]
        for name in declared_names:
            if name in CONSTANTS or declared_names.count(name) > 1:
                raise InputError(f"the name {name!r} is already defined in the formula; choose another")
        self._tree = syntax.parse(text) if data is None else syntax.build_tree(text)
        name_nodes, sums = syntax.bare_names(self._tree), find_sums(self._tree)
        if sums and data is None:
            cause = "there are no data to sum over"
            raise syntax.fault(text, sums[0].func.col_offset, cause, "give --data FILE, or data= in Python")
        indicators = bind_columns(text, self._tree, declared_names, data or {})
        headers = [name for name in (*(data or ()), *indicators) if isinstance(name, str)]
        for node in name_nodes:
            _check_name(text, node, declared_names, headers)
        self.names = frozenset(node.id for node in name_nodes if node.id in declared_names)
        columns = list(dict.fromkeys(node.id for node in name_nodes if node.id in headers))
        require_inside_sums(text, self._tree, columns)
        self.columns = load_columns(data, columns, indicators) if sums and data is not None else {}
        self._original_tree = self._tree
        self._tree = rewrite_tree(self._tree, self.variables, self.parameters, self.columns)
        self._sums = {call: group_rows(call, self.columns) for call in find_sums(self._tree)}

    def __call__(self, /, **arrays: ArrayLike) -> Floats:
        """Return the values as a new array, whose shape is the broadcast shape of the variables used."""
        values = self._evaluate(arrays, scaled=False)
        return np.array(values, dtype=np.float64, copy=isinstance(self._tree, ast.Name) or None)

    def signed_log(self, /, **arrays: ArrayLike) -> tuple[Floats, Floats]:
        """Return (sign, log|value|), which stays accurate far outside float64's range. Zero is (0, −inf)."""
        with np.errstate(all="ignore"):
            return logarithmic.to_signed_log(self._evaluate(arrays, scaled=True))

    def trace(self, /, **variables: Operand) -> Operand:
        """Return the graph of the formula before rewriting, given a symbolic value for each variable used."""
        constants = {name: np.float64(value) for name, value in self.parameters.items()}
        sums = {
            call: self._sums.get(call) or group_rows(call, self.columns)
            for call in find_sums(self._original_tree)
        }
        tracer = Tracer({**CONSTANT_VALUES, **constants, **variables}, sums)
        with np.errstate(all="ignore"):
            graph: Operand = tracer.evaluate_node(self._original_tree)
        return graph

    def __reduce__(self) -> tuple[object, ...]:
        # Pickle the text, since the tree of a long sum exceeds pickle's recursion limit.
        return Formula, (self.text, self.variables, self.parameters, self.columns)

    def __repr__(self) -> str:
        return f"Formula({self.text!r}, {self.variables!r}, {self.parameters!r})"

    def _evaluate(self, arrays: Mapping[str, ArrayLike], *, scaled: bool) -> Value:
        inputs = {**self.parameters, **arrays}
        if missing_names := self.names - inputs.keys():
            raise InputError(f"the formula has no value for {', '.join(sorted(missing_names))}; give one")
        values = {name: np.asarray(inputs[name], dtype=np.float64) for name in self.names}
        with np.errstate(all="ignore"):
            return Evaluator({**CONSTANT_VALUES, **values}, self._sums).evaluate_node(self._tree, scaled)


def free_names(text: str, data: Collection[str] | None = None) -> list[str]:
    """Return the names in `text` that are not functions, constants or columns of `data`, in text order."""
    bound_names = CONSTANTS.union(() if data is None else data)
    names = syntax.bare_names(syntax.parse(text))
    return list(dict.fromkeys(name.id for name in names if name.id not in bound_names))


def number(text: str, description: str) -> float:
    """Return the finite value of a constant formula such as 1/(2e). `description` names it in errors."""
    try:
        value = float(Formula(text, ())())
    except InputError as error:
        raise InputError(f"{description} is not a number: {error}") from None
    if not math.isfinite(value):
        raise InputError(f"{description} comes to {value}; give a finite number")
    return value


def _check_name(text: str, name: ast.Name, declared_names: list[str], headers: list[str]) -> None:
    """Raise InputError unless `name` is exactly one of: a declared name, a constant, a column."""
    is_known = name.id in declared_names or name.id in CONSTANTS
    if is_known and name.id in headers:
        kind = "a constant" if name.id in CONSTANTS else "a variable or parameter"
        cause = f"{name.id!r} is both a column of the data and {kind}"
        raise syntax.fault(text, name.col_offset, cause, "rename the column")
    if is_known or name.id in headers:
        return
    names = [*declared_names, *headers, "pi", "e"]
    hint = f"{syntax.suggestion(name.id, names)}the known names are {', '.join(names)}"
    if name.id in FUNCTIONS:
        hint = f"give it a value, or call the function as {name.id}(…)"
    raise syntax.fault(text, name.col_offset, f"unknown name {name.id!r}", hint)
