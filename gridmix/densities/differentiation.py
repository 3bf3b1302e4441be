"""Exact gradients of a formula, by reverse-mode differentiation of its graph (Griewank and Walther, 2008).

Points run along the last axis of every array, and rows of data along the first. Callers silence NumPy's
floating-point warnings.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gridmix.arrays import Floats
from gridmix.formulas.elementary import ELEMENTARY
from gridmix.formulas.graph import CONDITIONS, ROUNDINGS, Node, iterate_nodes
from gridmix.formulas.special import from_scipy

# Rows times points in one block. The backward pass needs every node's values, 64 kB each at this size.
_BLOCK_SIZE = 1 << 13
_MIN_BLOCK_ROWS = 16  # so that accumulating a block's totals costs little beside computing its terms
_PIECEWISE_CONSTANT = CONDITIONS | ROUNDINGS
# Functions that underflow, overflow or round to a constant in their tails, and the operations that magnify
# that loss. The evaluator avoids it by rewriting the formula; the graph does so only in common cases.
_SATURATING = frozenset({"exp", "expm1", "ndtr", "expit", "erf", "tanh", "cosh", "sinh", "arctan"})
_MAGNIFYING = frozenset({"log", "log1p", "logit", "arctanh", "reciprocal", "sqrt", "ndtri"})

type Values = Floats | float
type _Table = dict[_TapeEntry, Values]


@dataclass(frozen=True, eq=False)
class _TapeEntry:
    """A graph node in hashable form: a `Node` overloads `==` to record a comparison."""

    operation: str
    operands: tuple[_TapeEntry | Floats, ...]
    axes: frozenset[int]


@dataclass(frozen=True)
class _Rule:
    """An operation, and its partial derivative by each operand as a function of (result, *operands)."""

    function: Callable[..., Values]
    partials: tuple[Callable[..., Values], ...] = ()


def _build_unary_rule(function: Callable[..., Values], derivative: Callable[..., Values]) -> _Rule:
    return _Rule(function, (lambda _, x: derivative(x),))


def _build_condition_rule(predicate: Callable[..., object]) -> _Rule:
    return _Rule(lambda *operands: np.asarray(predicate(*operands), dtype=np.float64))


def _compute_indicator(condition: Values) -> Values:
    """Return `condition` as 0 or 1; as a float if it is constant, which saves a product."""
    if np.all(condition):
        return 1.0
    return np.where(condition, 1.0, 0.0) if np.any(condition) else 0.0


def _select(condition: Values, first: Values, second: Values) -> Values:
    return first if np.all(condition) else np.where(condition, first, second)


def _compute_logistic(x: Values) -> Values:
    return np.asarray(1 / (1 + np.exp(-x)))


_ROOT_2PI = math.sqrt(2 * math.pi)
_zeta, _scaled_bessel_i1 = from_scipy("zeta"), from_scipy("i1e")

_RULES: dict[str, _Rule] = {
    **{name: _build_unary_rule(entry.function, entry.derivative) for name, entry in ELEMENTARY.items()},
    **{name: _Rule(getattr(np, name)) for name in ROUNDINGS},
    **{name: _build_condition_rule(getattr(np, name)) for name in CONDITIONS - {"is_count"}},
    "is_count": _build_condition_rule(lambda n: (n >= 0) & (n == np.floor(n))),
    "add": _Rule(np.add, (lambda *_: 1.0, lambda *_: 1.0)),
    "multiply": _Rule(np.multiply, (lambda _, _x, y: y, lambda _, x, _y: x)),
    "reciprocal": _Rule(np.reciprocal, (lambda result, _: -np.square(result),)),
    "exp": _Rule(np.exp, (lambda result, _: result,)),
    "cbrt": _Rule(np.cbrt, (lambda result, _: 1 / (3 * np.square(result)),)),
    "sin": _build_unary_rule(np.sin, np.cos),
    "arccosh": _build_unary_rule(np.acosh, lambda x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1))),
    "arctan2": _Rule(np.atan2, (lambda _, y, x: x / (x * x + y * y), lambda _, y, x: -y / (x * x + y * y))),
    # At a tie each operand gets half, as in a central difference.
    "maximum": _Rule(
        np.maximum, (lambda _, x, y: np.heaviside(x - y, 0.5), lambda _, x, y: np.heaviside(y - x, 0.5))
    ),
    "logaddexp": _Rule(
        np.logaddexp, (lambda _, x, y: _compute_logistic(x - y), lambda _, x, y: _compute_logistic(y - x))
    ),
    "where": _Rule(
        _select,
        (
            lambda *_: 0.0,
            lambda _, condition, *_branches: _compute_indicator(condition),
            lambda _, condition, *_branches: 1.0 - _compute_indicator(condition),
        ),
    ),
    "digamma": _build_unary_rule(from_scipy("digamma"), lambda x: _zeta(np.float64(2), x)),
    "ndtri": _Rule(from_scipy("ndtri"), (lambda z, _: _ROOT_2PI * np.exp(z * z / 2),)),
    "i0e": _Rule(from_scipy("i0e"), (lambda result, x: _scaled_bessel_i1(x) - np.sign(x) * result,)),
}


class Differentiator:
    """Evaluates a graph and its gradient at many points, in blocks that bound the memory.

    `is_complete` is False if an operation has no derivative rule; `differentiate` must then not be called.
    `may_lose_precision` is True if the graph's values can be wrong in a tail, through underflow or
    cancellation, so that the caller must verify them.
    """

    def __init__(self, root: Node) -> None:
        nodes = _record_tape(root)
        self.is_complete = all(
            node.operation in _RULES or node.operation in {"variable", "sum"} for node in nodes
        )
        per_row: set[_TapeEntry] = set()
        saturating: set[_TapeEntry] = set()
        for node in nodes:
            if node.operation != "sum" and any(
                operand in per_row if isinstance(operand, _TapeEntry) else operand.ndim
                for operand in node.operands
            ):
                per_row.add(node)
            if node.operation in _SATURATING or not saturating.isdisjoint(_list_inputs(node)):
                saturating.add(node)
        self.may_lose_precision = any(node.operation in _MAGNIFYING for node in saturating)
        self._root = nodes[-1]
        self._nodes = [node for node in nodes if node not in per_row]
        self._row_nodes = {
            node: _list_row_nodes(node, nodes, per_row) for node in nodes if node.operation == "sum"
        }
        row_count = max(node.row_count for node in iterate_nodes(root))
        self._block_length = _BLOCK_SIZE // min(row_count, _MIN_BLOCK_ROWS)

    def differentiate(self, points: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Return the values at `points` (a vector per variable), and the gradient with a row per variable."""
        values, gradient = self._differentiate_blocks(points, masks_zeros=False)
        # A branch that `where` did not select may have a NaN derivative. Masking it is slower, so it is done
        # only for the points that need it.
        if (is_masked := np.isfinite(values) & np.isnan(gradient).any(axis=0)).any():
            subset = [coordinates[is_masked] for coordinates in points]
            gradient[:, is_masked] = self._differentiate_blocks(subset, masks_zeros=True)[1]
        return values, gradient

    def _differentiate_blocks(self, points: Sequence[Floats], *, masks_zeros: bool) -> tuple[Floats, Floats]:
        values, gradient = np.empty(len(points[0])), np.zeros((len(points), len(points[0])))
        for start in range(0, len(values), self._block_length):
            block = slice(start, start + self._block_length)
            sweep = _Sweep({}, masks_zeros)
            for node in self._nodes:
                if node.operation == "variable":
                    sweep.values[node] = points[min(node.axes)][block]
                elif node.operation == "sum":
                    sweep.evaluate_sum(node, self._row_nodes[node], len(values[block]))
                else:
                    sweep.evaluate(node)
            values[block] = sweep.values[self._root]
            for variable, adjoint in sweep.backpropagate(self._nodes, {self._root: 1.0}).items():
                gradient[min(variable.axes), block] += adjoint
        return values, gradient


class _Sweep:
    """One forward and one backward pass over a block of points and, under a sum, the block `rows` of data.

    With `masks_zeros`, zero times any derivative is zero, even if that derivative is NaN or infinite.
    """

    def __init__(self, values: _Table, masks_zeros: bool, rows: slice = slice(None)) -> None:
        self.values, self._masks_zeros, self._rows = values, masks_zeros, rows
        self._sum_partials: dict[_TapeEntry, _Table] = {}

    def evaluate(self, node: _TapeEntry) -> None:
        self.values[node] = _RULES[node.operation].function(*map(self._get_value, node.operands))

    def evaluate_sum(self, node: _TapeEntry, row_nodes: list[_TapeEntry], point_count: int) -> None:
        """Evaluate a sum with its partial derivatives by the nodes that are the same in every row.

        Each block of rows is differentiated at once, so that no term has to be stored or computed twice.
        """
        weights, terms = node.operands
        assert isinstance(terms, _TapeEntry)
        assert not isinstance(weights, _TapeEntry)
        total: Values = 0.0
        partials: _Table = {}
        length = max(1, _BLOCK_SIZE // point_count)
        for start in range(0, len(weights), length):
            rows = slice(start, start + length)
            sweep = _Sweep(self.values, self._masks_zeros, rows)
            for row_node in row_nodes:
                sweep.evaluate(row_node)
            total = total + (weights[rows] * self.values[terms]).sum(axis=0)
            for source, adjoint in sweep.backpropagate(row_nodes, {terms: weights[rows]}).items():
                partials[source] = partials.get(source, 0.0) + np.sum(adjoint, axis=0)
        self.values[node], self._sum_partials[node] = total, partials

    def backpropagate(self, nodes: list[_TapeEntry], adjoints: _Table) -> _Table:
        """Propagate `adjoints` through `nodes`, and return those of the variables and of other inputs."""
        for node in reversed(nodes):
            if node.operation == "variable" or (adjoint := adjoints.pop(node, None)) is None:
                continue
            for source, partial in self._compute_partials(node):
                if isinstance(partial, float) and partial == 0:
                    continue
                product = adjoint if isinstance(partial, float) and partial == 1 else adjoint * partial
                if self._masks_zeros:
                    product = np.where(np.equal(adjoint, 0), 0.0, product)
                adjoints[source] = adjoints[source] + product if source in adjoints else product
        return adjoints

    def _compute_partials(self, node: _TapeEntry) -> list[tuple[_TapeEntry, Values]]:
        if node.operation == "sum":
            return list(self._sum_partials[node].items())
        arguments = [self.values[node], *map(self._get_value, node.operands)]
        return [
            (operand, partial(*arguments))
            for operand, partial in zip(node.operands, _RULES[node.operation].partials, strict=False)
            if isinstance(operand, _TapeEntry) and operand.operation not in _PIECEWISE_CONSTANT
        ]

    def _get_value(self, operand: _TapeEntry | Floats) -> Values:
        if isinstance(operand, _TapeEntry):
            return self.values[operand]
        return operand[self._rows] if operand.ndim else operand


def _record_tape(root: Node) -> list[_TapeEntry]:
    """Return an entry for each node under `root`, operands first."""
    entries: dict[int, _TapeEntry] = {}
    for node in iterate_nodes(root):
        operands = tuple(entries[id(x)] if isinstance(x, Node) else x for x in node.operands)
        entries[id(node)] = _TapeEntry(node.operation, operands, node.axes)
    return list(entries.values())


def _list_inputs(node: _TapeEntry) -> list[_TapeEntry]:
    return [operand for operand in node.operands if isinstance(operand, _TapeEntry)]


def _list_row_nodes(
    sum_node: _TapeEntry, nodes: list[_TapeEntry], per_row: set[_TapeEntry]
) -> list[_TapeEntry]:
    """Return the nodes that vary with the rows of `sum_node`, operands first, leaving out inner sums'."""
    reached = set(_list_inputs(sum_node))
    for node in reversed(nodes):
        if node in reached and node in per_row:
            reached.update(_list_inputs(node))
    return [node for node in nodes if node in reached and node in per_row]
