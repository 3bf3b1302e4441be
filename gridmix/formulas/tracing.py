"""Construction of a formula's operation graph, by evaluating its syntax tree on symbolic variables."""

import ast
from collections.abc import Callable

import numpy as np

from gridmix.formulas.evaluation import Evaluator, Value, is_condition
from gridmix.formulas.functions import FUNCTIONS
from gridmix.formulas.graph import UNKNOWN, Node, apply, select

_SYMBOLIC_FORMS: dict[str, Callable[..., Value]] = {
    "where": select,
    "log": np.log,
    "ln": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
}


class Tracer(Evaluator):
    """An evaluator whose variables are bound to `Node` objects, so that evaluation returns a graph."""

    select_values = staticmethod(select)

    def evaluate_node(self, node: ast.expr, scaled: bool = False) -> Value:
        if not is_condition(node):
            return super().evaluate_node(node)
        condition = self._evaluate_condition(node)
        return condition if isinstance(condition, Node) else np.asarray(condition, dtype=float)

    def _evaluate_call(self, name: str, nodes: list[ast.expr], scaled: bool) -> Value:
        operands = [
            self._evaluate_condition(node) if (name, index) == ("where", 0) else self.evaluate_node(node)
            for index, node in enumerate(nodes)
        ]
        if not any(isinstance(operand, Node) for operand in operands):
            return Evaluator(self.bindings, self.sums)._evaluate_call(name, nodes, scaled=False)
        try:
            return (_SYMBOLIC_FORMS.get(name) or FUNCTIONS[name].plain)(*operands)  # type: ignore[misc]
        except TypeError:  # the function does not support symbolic arguments
            return apply(UNKNOWN, *operands)

    def _reduce_rows(self, call: ast.Call, scaled: bool, *, is_mean: bool) -> Value:
        rows = self.sums[call]
        weights = (rows.counts / rows.counts.sum() if is_mean else rows.counts)[:, None]
        columns = {name: column[:, None] for name, column in rows.columns.items()}
        terms = Tracer({**self.bindings, **columns}, self.sums).evaluate_node(call.args[0])
        return apply("sum", weights, terms) if isinstance(terms, Node) else np.sum(weights * terms)
