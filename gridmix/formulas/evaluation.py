"""Evaluation of a formula's syntax tree, in plain float64 or in scaled arithmetic."""

import ast
import math
from collections.abc import Callable, Mapping
from functools import cache, partial, reduce
from itertools import pairwise
from typing import Any, cast

import numpy as np

from gridmix.arrays import Floats, Mask
from gridmix.formulas import logarithmic, syntax
from gridmix.formulas.data import RowGroups
from gridmix.formulas.distributions import LOG_DENSITIES
from gridmix.formulas.functions import FUNCTIONS, OVER_ROWS

# The value of a node: `Floats` in plain arithmetic, `logarithmic.Scaled` in scaled arithmetic, and a graph
# `Node` during tracing. It is untyped because the `scaled` argument selects the type at run time.
type Value = Any

_CANCELLATION_THRESHOLD = 1e12  # a float this large has a rounding error near 1e-4, which sums amplify
_BLOCK_SIZE = 1 << 14  # rows × points per block of a sum, so that temporaries stay in the cache


def _compute_power(x: Floats, exponent: Floats) -> Floats:
    return np.square(x) if np.ndim(exponent) == 0 and exponent == 2 else np.power(x, exponent)


# Each operator in plain and in scaled arithmetic.
_OPERATORS: dict[type[ast.AST], tuple[Callable[..., Value], Callable[..., Value]]] = {
    ast.Add: (np.add, logarithmic.add),
    ast.Sub: (np.subtract, logarithmic.subtract),
    ast.Mult: (np.multiply, logarithmic.multiply),
    ast.Div: (np.divide, logarithmic.divide),
    ast.Pow: (_compute_power, logarithmic.power),
    ast.USub: (np.negative, logarithmic.negative),
    ast.UAdd: (np.positive, lambda x: x),
}
_COMPARISONS: dict[type[ast.AST], Callable[..., Mask]] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}


def is_condition(node: ast.expr) -> bool:
    """Return whether `node` is a comparison or a Boolean operation."""
    is_negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    return is_negation or isinstance(node, ast.Compare | ast.BoolOp)


class Evaluator:
    """An evaluator of syntax trees, given each name's value in `bindings` and each sum's rows in `sums`.

    Exponents, comparisons and the arguments of most functions always use plain arithmetic, so that they lose
    no precision. The argument of a logarithm always uses scaled arithmetic. Each node is evaluated once.
    """

    select_values: Callable[..., Value] = staticmethod(np.where)

    def __init__(self, bindings: Mapping[str, Value], sums: Mapping[ast.Call, RowGroups]) -> None:
        self.bindings, self.sums = bindings, sums

    def evaluate_node(self, node: ast.expr, scaled: bool = False) -> Value:
        """Return the value of `node` as floats or, if `scaled`, as `logarithmic.Scaled`."""
        if is_condition(node):
            return _convert_plain(np.asarray(self._evaluate_condition(node), dtype=np.float64), scaled)
        match node:
            case ast.Constant(number):
                return _convert_plain(np.float64(cast(float, number)), scaled)
            case ast.Name(name):
                return _convert_plain(self.bindings[name], scaled)
            case ast.UnaryOp(operator, operand):
                return _OPERATORS[type(operator)][scaled](self.evaluate_node(operand, scaled))
            case ast.BinOp():
                return self._evaluate_binary(node, scaled)
            case ast.Call(ast.Name(name)) if name in OVER_ROWS:
                return self._reduce_rows(node, scaled, is_mean=name == "mean")
            case ast.Call(ast.Name(name), arguments):
                return self._evaluate_call(name, arguments, scaled)
        raise AssertionError(node)

    def _evaluate_condition(self, node: ast.expr) -> Value:
        match node:
            case ast.Compare(left, operators, rest):
                pairs = pairwise(map(self.evaluate_node, (left, *rest)))
                results = (
                    _COMPARISONS[type(operator)](*pair)
                    for operator, pair in zip(operators, pairs, strict=True)
                )
                return reduce(np.logical_and, results)
            case ast.BoolOp(operator, operands):
                combine = np.logical_and if isinstance(operator, ast.And) else np.logical_or
                return reduce(combine, map(self._evaluate_condition, operands))
            case ast.UnaryOp(ast.Not(), operand):
                return np.logical_not(self._evaluate_condition(operand))
        return np.not_equal(self.evaluate_node(node), 0)

    def _evaluate_binary(self, node: ast.BinOp, scaled: bool) -> Value:
        if syntax.level(node) == "product":
            return self._evaluate_product(node, scaled)
        if syntax.level(node) == "sum":
            return self._evaluate_sum(node, scaled)
        right = self.evaluate_node(node.right)
        if isinstance(node.op, ast.Mod):
            return _convert_plain(np.mod(self.evaluate_node(node.left), right), scaled)
        return _OPERATORS[ast.Pow][scaled](self.evaluate_node(node.left, scaled), right)

    def _evaluate_sum(self, node: ast.BinOp, scaled: bool) -> Value:
        first, rest = syntax.flatten(node)
        total = self.evaluate_node(first, scaled)
        for operator, term in rest:
            operand = self.evaluate_node(term, scaled)
            total = _OPERATORS[operator][scaled](total, operand)
            is_plain_subtraction = operator is ast.Sub and isinstance(operand, np.ndarray)
            if is_plain_subtraction and operand.min(initial=0.0) < -_CANCELLATION_THRESHOLD:
                total = _mask_cancelled(total, operand, term)
        return total

    def _evaluate_product(self, node: ast.BinOp, scaled: bool) -> Value:
        conditions: list[Mask] = []
        product = self._evaluate_factor(node, conditions, scaled)
        if not conditions:
            return product
        select: Callable[..., Value] = logarithmic.select if scaled else self.select_values
        return select(reduce(np.logical_and, conditions), product, _convert_plain(0.0, scaled))

    def _evaluate_factor(self, node: ast.expr, conditions: list[Mask], scaled: bool) -> Value:
        """Return the product of the numeric factors of `node`; append its conditions to `conditions`.

        The caller applies the conditions with `where`, since multiplying NaN by 0 would not give 0.
        """
        if is_condition(node):
            conditions.append(self._evaluate_condition(node))
            return _convert_plain(1.0, scaled)
        if isinstance(node, ast.UnaryOp):
            return _OPERATORS[type(node.op)][scaled](self._evaluate_factor(node.operand, conditions, scaled))
        if syntax.level(node) != "product":
            return self.evaluate_node(node, scaled)
        first, rest = syntax.flatten(node)
        product = self._evaluate_factor(first, conditions, scaled)
        for operator, factor in rest:
            if operator is ast.Mult:
                operand = self._evaluate_factor(factor, conditions, scaled)
            else:
                operand = self.evaluate_node(factor, scaled)
            product = _OPERATORS[operator][scaled](product, operand)
        return product

    def _evaluate_call(self, name: str, nodes: list[ast.expr], scaled: bool) -> Value:
        function = FUNCTIONS[name]
        takes_scaled = scaled and function.scaled is not None
        if function.from_scaled and not takes_scaled:
            return _convert_plain(function.from_scaled(self.evaluate_node(nodes[0], scaled=True)), scaled)
        arguments = [
            self._evaluate_condition(node)
            if (name, i) == ("where", 0)
            else self.evaluate_node(node, takes_scaled)
            for i, node in enumerate(nodes)
        ]
        if scaled and (scaled_form := function.scaled or function.to_scaled):
            return scaled_form(*arguments)
        assert function.plain
        return _convert_plain(function.plain(*arguments), scaled)

    def _reduce_rows(self, call: ast.Call, scaled: bool, *, is_mean: bool) -> Value:
        """Return the sum or mean of the argument of `call`, with blocks of rows along a new first axis."""
        rows = self.sums[call]
        weights = rows.counts / rows.counts.sum() if is_mean else rows.counts
        if not rows.columns:
            return _OPERATORS[ast.Mult][scaled](
                _convert_plain(weights[0], scaled), self.evaluate_node(call.args[0], scaled)
            )
        shape = np.broadcast_shapes(*map(np.shape, self.bindings.values()))
        block_length = max(1, _BLOCK_SIZE // max(1, math.prod(shape)))
        sum_weighted: Callable[..., Value] = (
            logarithmic.sum_weighted if scaled else partial(np.einsum, "i,i...")
        )
        block, total = _RowBlockEvaluator(self, rows), _convert_plain(0.0, scaled)
        column_shape = (-1,) + (1,) * len(shape)
        for start in range(0, len(weights), block_length):
            row_slice = slice(start, start + block_length)
            block.bindings |= {name: x[row_slice].reshape(column_shape) for name, x in rows.columns.items()}
            terms = block.evaluate_node(call.args[0], scaled)
            total = _OPERATORS[ast.Add][scaled](total, sum_weighted(weights[row_slice], terms))
        return total


class _RowBlockEvaluator(Evaluator):
    """An evaluator for the argument of a sum, which caches row-independent subtrees between blocks."""

    bindings: dict[str, Value]

    def __init__(self, outer: Evaluator, rows: RowGroups) -> None:
        super().__init__(dict(outer.bindings), outer.sums)
        self._varying_nodes, self._evaluate_invariant = rows.varying_nodes, cache(outer.evaluate_node)

    def evaluate_node(self, node: ast.expr, scaled: bool = False) -> Value:
        return (
            super().evaluate_node(node, scaled)
            if node in self._varying_nodes
            else self._evaluate_invariant(node, scaled)
        )


def _mask_cancelled(difference: Value, subtracted: Floats, term: ast.expr) -> Value:
    """Return `difference`, with NaN where subtracting a huge log-probability left only rounding error.

    This occurs in the far tail of a truncated distribution, where the error would be mistaken for mass.
    `subtracted` is the value of the tree `term`.
    """
    called_names = (
        node.func.id
        for node in ast.walk(term)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    )
    has_logarithm = any(name.startswith("log") or name in LOG_DENSITIES for name in called_names)
    if not isinstance(difference, np.ndarray) or not has_logarithm:
        return difference
    is_huge = subtracted < -_CANCELLATION_THRESHOLD
    is_cancelled = np.abs(difference) * _CANCELLATION_THRESHOLD < -subtracted
    return np.where(is_huge & is_cancelled, np.nan, difference)


def _convert_plain(plain: Value, scaled: bool) -> Value:
    """Return `plain` as `logarithmic.Scaled` if `scaled`, and unchanged otherwise."""
    return logarithmic.normalize_factor(np.asarray(plain)) if scaled else plain
