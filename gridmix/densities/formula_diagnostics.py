"""Diagnoses of common mistakes in a density's formula."""

import ast
import inspect
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from gridmix.formulas import syntax
from gridmix.formulas.data import find_variables
from gridmix.formulas.distributions import LOG_DENSITIES
from gridmix.formulas.formula import CONSTANTS
from gridmix.formulas.functions import FUNCTIONS
lazy from gridmix.tables.data import Data

# The support of the variate, where it does not depend on the parameters. Other `_lpmf`s take counts.
_SUPPORTS = {
    **dict.fromkeys(["bernoulli_lpmf", "bernoulli_logit_lpmf"], "0 or 1"),
    **dict.fromkeys(["lognormal_lpdf", "inv_gamma_lpdf"], "positive numbers"),
    **dict.fromkeys(
        ["exponential_lpdf", "gamma_lpdf", "chi_square_lpdf", "weibull_lpdf"], "numbers from 0 up"
    ),
    "beta_lpdf": "numbers from 0 to 1",
}


def require_column_case(text: str, bound_names: Collection[str], columns: Collection[str]) -> None:
    """Reject a free name that occurs only in sums and is an unused column's name in another letter case."""
    tree = syntax.parse(text)
    headers = {column.casefold(): column for column in columns}
    known_names = {*bound_names, *CONSTANTS, *find_variables(tree, columns)}
    for node in syntax.bare_names(tree):
        if node.id not in known_names and (column := headers.get(node.id.casefold())):
            hint = f"did you mean the column {column}? If not, give each variable an --axis"
            raise syntax.fault(text, node.col_offset, f"unknown name {node.id!r}", hint)


def require_known_names(text: str, known_names: Collection[str]) -> None:
    """Reject a name in `text` that is neither a constant nor in `known_names`."""
    for node in syntax.bare_names(syntax.parse(text)):
        if (name := node.id) not in known_names and name not in CONSTANTS:
            call_hint = f", or call the function as {name}(…)" if name in FUNCTIONS else ""
            hint = (
                f"{syntax.suggestion(name, known_names)}add --axis {name} if it is a variable "
                f"(once one axis is given, every variable needs one), or give it a value{call_hint}; "
                f"the known names are {', '.join([*known_names, 'pi', 'e'])}"
            )
            raise syntax.fault(text, node.col_offset, f"unknown name {name!r}", hint)


def diagnose_real_count(text: str, names: Collection[str], real_names: Collection[str]) -> str | None:
    """Return a message if a distribution takes one of `real_names`, a subset of `names`, as a count."""
    for function, argument in _iterate_variates(text):
        for name in _list_summands(argument) if function.endswith("_lpmf") else ():
            if name in real_names:
                other_axes = "".join(f" --axis {other}" for other in names if other != name)
                return (
                    f"{name} seems to be an integer, since {function} takes it as a count; give --axis "
                    f"{name}=0..{1 if function in _SUPPORTS else 'inf'}{other_axes}, or Integers in Python"
                )
    return None


def diagnose_data(text: str, data: Data, columns: Mapping[str, str]) -> str | None:
    """Return a message if a column is outside its distribution's support. `columns` gives the headers."""
    for function, argument in _iterate_variates(text):
        if not isinstance(argument, ast.Name) or argument.id not in columns:
            continue
        if function in _SUPPORTS or function.endswith("_lpmf"):
            log_density = LOG_DENSITIES[function if function in _SUPPORTS else "poisson_lpmf"]
            parameters = [np.array(0.5)] * (len(inspect.signature(log_density).parameters) - 1)
            with np.errstate(all="ignore"):
                is_outside = log_density(column := data[columns[argument.id]], *parameters) == -np.inf
            if is_outside.any():
                row, support = int(is_outside.argmax()), _SUPPORTS.get(function, "whole numbers from 0 up")
                row_number = data.get_row_indices(columns[argument.id])[row] + 1
                return (
                    f"the column {argument.id} has {column[row]:.15g} in row {row_number} of the data, but "
                    f"{function} takes only {support}; correct the data, or use another distribution"
                )
    return None


def diagnose_log_as_density(text: str, error_message: str) -> str | None:
    """Return a message if `text`, rejected as a negative density with `error_message`, looks like a log."""
    cause, tree = error_message.rpartition("; ")[0], syntax.parse(text)
    exponentiated = {node for name, call in _iterate_calls(tree) if name == "exp" for node in ast.walk(call)}
    has_logs = any(name in LOG_DENSITIES and call not in exponentiated for name, call in _iterate_calls(tree))
    if "is negative" in cause and (has_logs or "positive nowhere" in cause):
        return f"{cause}; if it is a log-density, give it with --log-density, or log_density= in Python"
    return None


def _iterate_calls(tree: ast.expr) -> Iterator[tuple[str, ast.Call]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            yield node.func.id.replace("_lup", "_lp"), node


def _iterate_variates(text: str) -> Iterator[tuple[str, ast.expr]]:
    """Yield each distribution's name with its first argument, and a binomial's also with its trial count."""
    for name, call in _iterate_calls(syntax.parse(text)):
        if name in LOG_DENSITIES:
            yield from ((name, argument) for argument in call.args[: 1 + name.startswith("binomial")])


def _list_summands(node: ast.expr) -> list[str]:
    """Return the bare names that `node` adds or subtracts."""
    if isinstance(node, ast.BinOp) and syntax.level(node) == "sum":
        first, rest = syntax.flatten(node)
        return [name for term in (first, *(term for _, term in rest)) for name in _list_summands(term)]
    return [node.id] if isinstance(node, ast.Name) else []
