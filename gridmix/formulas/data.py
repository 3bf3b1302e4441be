"""Validation of a formula's data columns, and the rows over which each `sum(…)` or `mean(…)` runs."""

import ast
from collections.abc import Collection, Iterator, Mapping, Sized
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.formulas import syntax
from gridmix.formulas.columns import DataTable
from gridmix.formulas.functions import OVER_ROWS

type Data = Mapping[str, ArrayLike]


@dataclass(frozen=True)
class RowGroups:
    """The distinct rows of the `columns` that one sum uses, and the number of occurrences of each.

    `varying_nodes` holds the nodes under the sum that depend on the row. The others are evaluated once.
    """

    columns: Mapping[str, Floats]
    counts: Floats
    varying_nodes: frozenset[ast.AST]


def load_columns(data: Data, names: Collection[str], indicators: Data) -> dict[str, Floats]:
    """Return the columns `names`, from `indicators` or `data`, as finite vectors of equal length.

    If `names` is empty, return one unnamed column of zeros, which records the row count.
    """
    columns = {
        name: _convert_column(name, (indicators if name in indicators else data)[name]) for name in names
    }
    if not columns:
        return {"": np.zeros(_count_rows(data))}
    require_equal_lengths(columns)
    return columns


def require_equal_lengths(columns: Mapping[str, Sized]) -> None:
    """Raise InputError if `columns` differ in length."""
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise InputError(f"the data's columns differ in length ({lengths}); give each one value per row")


def find_sums(tree: ast.expr) -> list[ast.Call]:
    """Return every call of `sum` or `mean` in `tree`."""
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call) and _is_sum(node)]


def find_variables(tree: ast.expr, headers: Collection[str]) -> set[str]:
    """Return the names that cannot be a column in another letter case, for a formula with no declared axes.

    They occur outside every sum, or beside the column's exact name, as the coefficient in `Age*age` does.
    """
    compared = syntax.find_text_comparisons(tree)
    names = {node.id for node in syntax.bare_names(tree) if node not in compared}
    exact_names = {name.casefold() for name in names if name in headers}
    outside_names = {node.id for node in _walk_outside_sums(tree) if isinstance(node, ast.Name)}
    return outside_names | {name for name in names if name.casefold() in exact_names}


def group_rows(call: ast.Call, columns: Mapping[str, Floats]) -> RowGroups:
    """Return the distinct rows that the sum `call` uses, so that a repeated row is evaluated once."""
    nodes = list(_walk_outside_sums(call.args[0]))
    varying_nodes: set[ast.AST] = {
        node for node in nodes if isinstance(node, ast.Name) and node.id in columns
    }
    names = sorted({node.id for node in varying_nodes if isinstance(node, ast.Name)})
    if not names:
        return RowGroups({}, np.array([len(next(iter(columns.values())))], dtype=np.float64), frozenset())
    for node in reversed(nodes):
        if not varying_nodes.isdisjoint(ast.iter_child_nodes(node)):
            varying_nodes.add(node)
    rows, counts = np.unique(np.column_stack([columns[name] for name in names]), axis=0, return_counts=True)
    return RowGroups(
        dict(zip(names, rows.T.copy(), strict=True)), counts.astype(np.float64), frozenset(varying_nodes)
    )


def require_inside_sums(text: str, tree: ast.expr, columns: Collection[str]) -> None:
    """Raise InputError if `tree` uses one of `columns` outside every sum."""
    for node in _walk_outside_sums(tree):
        if isinstance(node, ast.Name) and node.id in columns:
            cause = f"the data's column {node.id!r} is outside any sum"
            raise syntax.fault(text, node.col_offset, cause, "put sum(…) around the term for one row")


def _is_sum(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in OVER_ROWS


def _walk_outside_sums(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes that no sum encloses, parents first, omitting the names of called functions."""
    pending = [tree]
    while pending:
        yield (node := pending.pop())
        if not _is_sum(node):
            pending += node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)


def _convert_column(name: str, values: ArrayLike) -> Floats:
    """Return `values` as a new float64 vector; raise InputError unless they are numeric and finite."""
    try:
        column = np.ma.filled(np.ma.array(values, dtype=np.float64, copy=True), np.nan)
    except TypeError, ValueError:
        raise InputError(f"the data's column {name!r} is not numeric; code its values as numbers") from None
    if column.ndim != 1 or not column.size:
        raise InputError(f"the data's column {name!r} has shape {column.shape}; give one number per row")
    if not (is_finite := np.isfinite(column)).all():
        row = int(is_finite.argmin()) + 1
        raise InputError(
            f"the data's column {name!r} has no finite value in row {row}; fill it in or drop the row"
        )
    return np.asarray(column)


def _count_rows(data: Data) -> int:
    """Return the length of the first readable column of `data`. A text column may raise InputError."""
    if isinstance(data, DataTable) and data.row_count:
        return data.row_count
    for name in data:
        try:
            return int(np.size(data[name]))
        except InputError:
            continue
    raise InputError("the data have no column of numbers; give one")
