"""A formula as a graph of elementary operations, recorded by evaluating it on symbolic variables.

Whatever depends on no variable is folded to an array: a scalar, or a column with one entry per row of data.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce, wraps
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
lazy from scipy.special import gammaln

from gridmix.arrays import Floats

COMPARISONS = frozenset({"less", "less_equal", "equal"})
CONDITIONS = COMPARISONS | {"logical_and", "logical_or", "logical_not", "is_count"}
ROUNDINGS = frozenset({"floor", "ceil", "rint", "trunc", "sign"})
UNKNOWN = "unknown"  # the operation of a function that cannot be traced

type Operand = Node | Floats
# An `Operand` or a Python scalar in NumPy arithmetic. It is untyped because NumPy's stubs do not model ufuncs
# that dispatch to `Node.__array_ufunc__`.
type Traced = Any


@dataclass(frozen=True, eq=False, repr=False)
class Node(NDArrayOperatorsMixin):
    """A graph node, whose `operation` is the name of a ufunc or of a `primitive` function.

    `axes` holds the axis of every variable on which the node depends.
    """

    operation: str
    operands: tuple[Operand, ...]
    axes: frozenset[int]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Traced, **options: object) -> Traced:
        return apply(ufunc.__name__, *operands) if method == "__call__" and not options else NotImplemented

    def __array_function__(self, function: Callable[..., object], *_: object) -> Traced:
        """Support `np.ndim` and `np.zeros_like` only.

        `np.where` is unsupported on purpose: special functions use it to choose between equivalent
        expressions, and recording that choice would report a false discontinuity.
        """
        return {np.ndim: 1, np.zeros_like: 0.0}.get(function, NotImplemented)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a symbolic variable has no values")

    def __bool__(self) -> bool:
        raise TypeError("a symbolic variable has no truth value")

    @cached_property
    def row_count(self) -> int:
        """The number of values of the node at one point: the data's row count inside a sum, or else 1."""
        counts = (
            operand.row_count if isinstance(operand, Node) else np.size(operand) for operand in self.operands
        )
        return 1 if self.operation == "sum" else max(counts, default=1)

    @cached_property
    def is_nonnegative(self) -> bool:
        """Whether the node's operations prove that it is never negative."""
        if self.operation in {"exp", "square", "absolute", "sqrt", "ndtr", "expit", "cosh", *CONDITIONS}:
            return True
        if self.operation in {"add", "multiply", "reciprocal", "sum", "where"}:
            return all(map(is_nonnegative, self.operands))
        return False


def is_nonnegative(operand: Operand) -> bool:
    """Return whether `operand` is provably never negative."""
    return operand.is_nonnegative if isinstance(operand, Node) else bool(np.all(operand >= 0))


def create_variable(axis: int) -> Node:
    """Return the leaf node for the coordinate along `axis`."""
    return Node("variable", (), frozenset({axis}))


def primitive[Function: Callable[..., object]](function: Function) -> Function:
    """Decorate `function` so that a call with a `Node` argument is recorded as one operation."""

    @wraps(function)
    def call(*operands: Traced) -> Traced:
        is_symbolic = any(isinstance(operand, Node) for operand in operands)
        return apply(function.__name__, *operands) if is_symbolic else function(*operands)

    return call  # type: ignore[return-value]


def apply(operation: str, *operands: Traced) -> Traced:
    """Return the node for `operation`, or its expansion in simpler operations if `_EXPANSIONS` has one."""
    if (expand := _EXPANSIONS.get(operation)) and (expanded := expand(*operands)) is not None:
        return expanded
    converted = tuple(
        operand if isinstance(operand, Node) else np.asarray(operand, dtype=float) for operand in operands
    )
    return Node(operation, converted, frozenset().union(*(x.axes for x in converted if isinstance(x, Node))))


def select(condition: Traced, first: Traced, second: Traced) -> Traced:
    """Return `np.where(condition, first, second)`, recorded as a possible discontinuity if symbolic."""
    if not isinstance(condition, Node) and np.all(condition):
        return first
    operands = condition, first, second
    return apply("where", *operands) if any(isinstance(x, Node) for x in operands) else np.where(*operands)


def iterate_nodes(*roots: Operand) -> Iterator[Node]:
    """Yield each node under `roots` once, in topological order (operands first)."""
    visited: set[int] = set()
    stack = [(root, False) for root in roots]
    while stack:
        node, is_expanded = stack.pop()
        if isinstance(node, Node) and is_expanded:
            yield node
        elif isinstance(node, Node) and id(node) not in visited:
            visited.add(id(node))
            stack += [(node, True), *((operand, False) for operand in node.operands)]


def _expand_power(base: Traced, exponent: Traced) -> Traced:
    """Expand base^exponent into products for an integer constant `exponent`, or else into exp and log."""
    if isinstance(exponent, Node) or np.any(exponent != np.rint(exponent)):
        has_negative_base = not isinstance(base, Node) and not is_nonnegative(base)
        return apply(UNKNOWN, exponent) if has_negative_base else np.exp(exponent * np.log(base))
    if np.ndim(exponent):  # integer exponents from data, as in p^y·(1 − p)^(1 − y)
        magnitude = np.exp(exponent * np.log(np.abs(base)))
        return magnitude * select(exponent % 2, select(base < 0, -1.0, 1.0), 1.0)
    if exponent < 0:
        return np.reciprocal(base ** (-exponent))
    if exponent <= 1:
        return base if exponent else np.ones(())
    square = np.square(base ** (exponent // 2))
    return base * square if exponent % 2 else square


def _expand_difference(x: Traced, y: Traced) -> Traced:
    """Expand x − y. For a symmetric CDF F, 1 − F(z) becomes F(−z), whose bounds do not cancel."""
    if (
        isinstance(y, Node)
        and y.operation in {"ndtr", "expit"}
        and not isinstance(x, Node)
        and np.all(x == 1)
    ):
        return apply(y.operation, -y.operands[0])
    return x + -1.0 * y


def _expand_log(argument: Node) -> Traced:
    """Expand log(`argument`) into a form that cannot underflow; return None if no rule applies."""
    operands = argument.operands
    match argument.operation:
        case "exp":
            return operands[0]
        case "multiply" if any(map(is_nonnegative, operands)):
            return np.log(operands[0]) + np.log(operands[1])
        case "reciprocal":
            return -np.log(operands[0])
        case "add" if argument.is_nonnegative and any(map(_has_exponential_factor, operands)):
            return np.logaddexp(np.log(operands[0]), np.log(operands[1]))
        case "where":
            return select(operands[0], np.log(operands[1]), np.log(operands[2]))
        case "ndtr":
            return apply("log_ndtr", *operands)
        case "expit":
            return -apply("log1p_exp", -operands[0])
    return select(argument, 0.0, -np.inf) if argument.operation in CONDITIONS else None


def _has_exponential_factor(operand: Operand) -> bool:
    if not isinstance(operand, Node):
        return False
    is_composite = operand.operation in {"add", "multiply"}
    return operand.operation == "exp" or (
        is_composite and any(map(_has_exponential_factor, operand.operands))
    )


def _expand_logaddexp(first: Traced, second: Traced) -> Traced:
    """Expand logaddexp into log1p_exp if one operand is a finite constant; otherwise return None."""
    constant, other = (second, first) if isinstance(first, Node) else (first, second)
    if isinstance(constant, Node) or not np.isfinite(constant).all():
        return None
    return constant + apply("log1p_exp", other - constant)


def _restrict_to_positive(value: Node, *arguments: Traced) -> Traced:
    """Return `value` where all `arguments` are positive, and a NaN value and gradient elsewhere."""
    return select(reduce(np.logical_and, (argument > 0 for argument in arguments)), value, np.nan * value)


def _expand_binomial_coefficient(n: Traced, k: Traced) -> Traced:
    logarithm = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return _restrict_to_positive(np.exp(logarithm), n + 1, k + 1, n - k + 1)


_EXPANSIONS: dict[str, Callable[..., Traced]] = {
    "positive": lambda x: x,
    "negative": lambda x: -1.0 * x,
    "subtract": _expand_difference,
    "divide": lambda x, y: x * np.divide(1.0, y) if not isinstance(y, Node) else x * np.reciprocal(y),
    "power": _expand_power,
    "log": _expand_log,
    "log1p": lambda x: np.log(1.0 + x) if x.operation == "exp" else None,
    "log2": lambda x: np.log(x) / np.log(2),
    "log10": lambda x: np.log(x) / np.log(10),
    "logaddexp": _expand_logaddexp,
    "hypot": lambda x, y: np.sqrt(np.square(x) + np.square(y)),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "cos": lambda x: np.sin(x + np.pi / 2),
    "remainder": lambda x, y: x - y * np.floor(x / y),
    "minimum": lambda x, y: -np.maximum(-x, -y),
    "greater": lambda x, y: apply("less", y, x),
    "greater_equal": lambda x, y: apply("less_equal", y, x),
    "not_equal": lambda x, y: np.logical_not(np.equal(x, y)),
    "bitwise_and": np.logical_and,
    "bitwise_or": np.logical_or,
    "invert": np.logical_not,
    "betaln": lambda a, b: gammaln(a) + gammaln(b) - gammaln(a + b),
    "gamma": lambda x: _restrict_to_positive(np.exp(gammaln(x)), x),
    "beta": lambda a, b: _restrict_to_positive(np.exp(apply("betaln", a, b)), a, b),
    "binom": _expand_binomial_coefficient,
    "erfc": lambda x: 2 * apply("ndtr", -np.sqrt(2) * x),
    "log_gamma_ratio": lambda upper, lower, _: gammaln(upper) - gammaln(lower),
    "log_diff_exp": lambda x, y: x + apply("log1m_exp", y - x),
    "heaviside": lambda x, at_zero: x >= 0 if at_zero else x > 0,
    "fmod": lambda x, y: x - y * np.trunc(x / y),
    "fmax": np.maximum,
    "fmin": np.minimum,
    "exp2": lambda x: np.exp(np.log(2) * x),
    "apply_weight": np.multiply,
    "times_log": lambda a, x: a * np.log(x),
    "times_log1m": lambda a, x: a * np.log(1.0 - x),
}
