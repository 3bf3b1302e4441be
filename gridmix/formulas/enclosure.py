"""Bounds on a graph and its gradient over boxes, by interval arithmetic (Moore, 1966).

Boxes run along the last axis of every array. Rounding is not directed, since the bounds are used only with
margins that are many orders of magnitude larger. Callers silence NumPy's floating-point warnings.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np

from gridmix.arrays import Floats, Mask
from gridmix.formulas.elementary import ELEMENTARY, Elementary
from gridmix.formulas.graph import COMPARISONS, ROUNDINGS, Node, Operand, iterate_nodes

_MAX_FLOAT = float(np.finfo(float).max)
_BLOCK_SIZE = 1 << 13  # rows × boxes per block, so that temporaries stay in the cache

# A Python scalar, or an array that broadcasts to (row count, box count). Constants stay scalars for speed.
type Endpoint = Any
type BoxMask = bool | Mask
type Interval = tuple[Endpoint, Endpoint]
type Gradient = dict[int, Interval]


@dataclass(slots=True)
class Enclosure:
    """Bounds on a node's value, and on its partial derivatives away from discontinuities.

    `gradient` maps each axis to an interval, in which NaN means unknown. `is_undefined` marks the boxes in
    which the node is undefined at every point.
    """

    bounds: Interval
    gradient: Gradient = field(default_factory=dict)
    is_undefined: BoxMask = False
    may_jump: BoxMask = False  # because of this node's operation, ignoring its operands' jumps


@dataclass(frozen=True)
class BoxBounds:
    """For each box, the root's `upper` bound, its gradient's bounds, and the axes on which it `may_jump`.

    `upper` has shape (box count,), and the other fields have shape (box count, axis count).
    """

    upper: Floats
    gradient_low: Floats
    gradient_high: Floats
    may_jump: Mask


class Encloser:
    """An interval evaluator for the graphs under `roots`.

    Boxes are given by their corners `low` and `high`, each of shape (box count, axis count). `switches` lists
    the comparison and rounding nodes. `is_complete` is true if every operation has an interval rule.
    `value_count` is the number of intervals computed per box.
    """

    def __init__(self, *roots: Node) -> None:
        self._nodes = list(iterate_nodes(*roots))
        self.switches = [node for node in self._nodes if node.operation in COMPARISONS | ROUNDINGS]
        self.is_complete = all(node.operation in _RULES or not node.operands for node in self._nodes)
        self.node_count, self.value_count = len(self._nodes), sum(node.row_count for node in self._nodes)
        self._block_length = max(1, _BLOCK_SIZE // max((node.row_count for node in self._nodes), default=1))

    def compute_bounds(self, low: Floats, high: Floats) -> BoxBounds:
        """Return the bounds of the last node in topological order, which is the root if there is only one."""
        upper, (gradient_low, gradient_high) = np.empty(len(low)), np.zeros((2, *low.shape))
        may_jump = np.zeros(low.shape, dtype=bool)
        for start in range(0, len(low), self._block_length):
            block = slice(start, start + self._block_length)
            enclosures = self._evaluate(low[block], high[block], with_gradient=True)
            root = enclosures[id(self._nodes[-1])]
            upper[block] = np.where(root.is_undefined, -np.inf, root.bounds[1])
            for axis, derivative in root.gradient.items():
                gradient_low[block, axis], gradient_high[block, axis] = derivative
            self._mark_jumps(enclosures, may_jump[block])
        is_fixed = low == high
        gradient_low[is_fixed] = gradient_high[is_fixed] = may_jump[is_fixed] = 0
        return BoxBounds(upper, gradient_low, gradient_high, may_jump)

    def detect_jumps(self, low: Floats, high: Floats) -> Mask:
        """Return, for each box, whether a comparison or a rounding may change its value inside the box."""
        may_jump = np.zeros(low.shape, dtype=bool)
        for start in range(0, len(low), self._block_length):
            block = slice(start, start + self._block_length)
            self._mark_jumps(self._evaluate(low[block], high[block], with_gradient=False), may_jump[block])
        return np.asarray(may_jump.any(axis=1))

    def _mark_jumps(self, enclosures: dict[int, Enclosure], may_jump: Mask) -> None:
        for node in self.switches:
            may_jump[:, list(node.axes)] |= np.atleast_2d(enclosures[id(node)].may_jump).any(axis=0)[:, None]

    def _evaluate(self, low: Floats, high: Floats, *, with_gradient: bool) -> dict[int, Enclosure]:
        enclosures: dict[int, Enclosure] = {}

        def get_enclosure(operand: Operand) -> Enclosure:
            return enclosures[id(operand)] if isinstance(operand, Node) else Enclosure((operand, operand))

        for node in self._nodes:
            if node.operation == "variable":
                (axis,) = node.axes
                has_gradient = with_gradient and (low[:, axis] < high[:, axis]).any()
                result = Enclosure((low[:, axis], high[:, axis]), {axis: (1.0, 1.0)} if has_gradient else {})
            else:
                operands = list(map(get_enclosure, node.operands))
                result = _RULES.get(node.operation, _enclose_unknown)(*operands)
                if node.operation not in _NON_STRICT_OPERATIONS:
                    masks = [operand.is_undefined for operand in (result, *operands)]
                    result.is_undefined = reduce(_combine_masks, masks)
            enclosures[id(node)] = result
        return enclosures


def _combine_masks(first: BoxMask, second: BoxMask) -> BoxMask:
    """Return first | second, without an array operation if either is the scalar False."""
    if first is False:
        return second
    return first if second is False else first | second


def _sanitise_bounds(low: Endpoint, high: Endpoint) -> Interval:
    """Return bounds in which NaN is unbounded, `low` < +inf and `high` > −inf, so that sums are never NaN."""
    return np.fmax(np.minimum(low, _MAX_FLOAT), -np.inf), np.fmin(np.maximum(high, -_MAX_FLOAT), np.inf)


def _multiply_intervals(
    x: Interval, y: Interval, minimum: np.ufunc = np.minimum, maximum: np.ufunc = np.maximum
) -> Interval:
    """Return the interval product. An interval whose two ends are the same object is a constant."""
    if y[0] is y[1]:
        x, y = y, x
    if x[0] is x[1] and np.ndim(x[0]) == 0 and x[0] != 0:
        if x[0] == 1:
            return y
        low, high = x[0] * y[0], x[0] * y[1]
        return (low, high) if x[0] > 0 else (high, low)
    x_ends = x[:1] if x[0] is x[1] else x
    products = [x_end * y_end for x_end in x_ends for y_end in y]
    return reduce(minimum, products), reduce(maximum, products)


def _scale_gradient(gradient: Gradient, factor: Interval) -> Gradient:
    return {axis: _multiply_intervals(derivative, factor) for axis, derivative in gradient.items()}


def _add_gradients(first: Gradient, second: Gradient) -> Gradient:
    shared = {
        k: (first[k][0] + second[k][0], first[k][1] + second[k][1]) for k in first.keys() & second.keys()
    }
    return first | second | shared


def _compute_range(
    function: Callable[[Floats], Floats], x: Interval, turning_point: float | None
) -> Interval:
    """Return the range over `x` of a `function` that is monotone on each side of `turning_point`."""
    values = [function(x[0]), function(x[1])]
    if turning_point is not None:
        values.append(function(np.minimum(np.maximum(x[0], turning_point), x[1])))
    return reduce(np.minimum, values), reduce(np.maximum, values)


def _enclose_unknown(*operands: Enclosure) -> Enclosure:
    gradient = dict.fromkeys({axis for operand in operands for axis in operand.gradient}, (np.nan, np.nan))
    return Enclosure((-np.inf, np.inf), gradient)


def _enclose_elementary(outer: Elementary, x: Enclosure) -> Enclosure:
    inner, is_undefined = x.bounds, False
    if outer.domain != (-math.inf, math.inf):
        inner = np.clip(inner[0], *outer.domain), np.clip(inner[1], *outer.domain)
        if outer.is_partial:
            inner = np.where(x.bounds[0] < outer.domain[0], np.nan, inner[0]), inner[1]
        else:
            is_undefined = (x.bounds[1] < min(outer.domain[0], 0.0)) | (x.bounds[0] > outer.domain[1])
    bounds = _sanitise_bounds(*_compute_range(outer.function, inner, outer.extremum))
    gradient = x.gradient and _scale_gradient(
        x.gradient, _compute_range(outer.derivative, inner, outer.inflection)
    )
    return Enclosure(bounds, gradient, is_undefined)


def _compute_sine_range(low: Endpoint, high: Endpoint, dtype: type[np.floating]) -> Interval:
    """Return the range of sin(2πt) for t in [low, high], where both ends are at most a few periods."""
    ends = [np.sin(2 * np.pi * end, dtype=dtype) for end in (low, high)]
    has_minimum, has_maximum = (np.ceil(low - phase) <= high - phase for phase in (0.75, 0.25))
    rounding = 16 * np.finfo(dtype).eps
    return (
        np.fmax(np.minimum(*ends) - 2.0 * has_minimum - rounding, -1.0),
        np.fmin(np.maximum(*ends) + 2.0 * has_maximum + rounding, 1.0),
    )


def _enclose_sine(x: Enclosure) -> Enclosure:
    low, high = (end / (2 * np.pi) for end in x.bounds)
    period_count = np.floor(low)  # removed first, since the sine of a large argument is slow
    low, high = low - period_count, np.minimum(high - period_count, 2.0)
    if not x.gradient:
        return Enclosure(_compute_sine_range(low, high, np.float64))
    # Single precision is several times as fast, and only locating a jump needs double precision.
    gradient = _scale_gradient(x.gradient, _compute_sine_range(low + 0.25, high + 0.25, np.float32))
    return Enclosure(_compute_sine_range(low, high, np.float32), gradient)


def _enclose_sum(weights: Enclosure, terms: Enclosure) -> Enclosure:
    def add_rows(ends: Interval) -> Interval:
        return (weights.bounds[0] * ends[0]).sum(axis=0), (weights.bounds[0] * ends[1]).sum(axis=0)

    gradient = {axis: add_rows(derivative) for axis, derivative in terms.gradient.items()}
    is_undefined = terms.is_undefined is not False and np.atleast_2d(terms.is_undefined).any(axis=0)
    return Enclosure(_sanitise_bounds(*add_rows(terms.bounds)), gradient, is_undefined)


def _enclose_addition(x: Enclosure, y: Enclosure) -> Enclosure:
    bounds = x.bounds[0] + y.bounds[0], x.bounds[1] + y.bounds[1]
    return Enclosure(_sanitise_bounds(*bounds), _add_gradients(x.gradient, y.gradient))


def _enclose_product(x: Enclosure, y: Enclosure) -> Enclosure:
    # fmin and fmax drop the NaN of 0·∞, whose limit lies between the other products.
    bounds = _sanitise_bounds(*_multiply_intervals(x.bounds, y.bounds, np.fmin, np.fmax))
    return Enclosure(
        bounds, _add_gradients(_scale_gradient(x.gradient, y.bounds), _scale_gradient(y.gradient, x.bounds))
    )


def _enclose_reciprocal(x: Enclosure) -> Enclosure:
    low, high = x.bounds
    has_pole = (low < 0) & (high > 0)
    bounds = np.where(has_pole | (high == 0), -np.inf, 1 / high), np.where(has_pole, np.inf, 1 / (low + 0.0))
    min_slope, max_slope = _compute_range(lambda y: -y * y, bounds, 0.0)
    derivative = min_slope, np.where(has_pole, np.inf, max_slope)  # 1/x increases across its pole
    return Enclosure(_sanitise_bounds(*bounds), _scale_gradient(x.gradient, derivative))


def _enclose_logaddexp(x: Enclosure, y: Enclosure) -> Enclosure:
    def weight_gradient(operand: Enclosure, other: Enclosure) -> Gradient:
        weights = [1 / (1 + np.exp(other.bounds[1 - side] - operand.bounds[side])) for side in (0, 1)]
        return _scale_gradient(operand.gradient, (weights[0], weights[1]))

    bounds = np.logaddexp(x.bounds[0], y.bounds[0]), np.logaddexp(x.bounds[1], y.bounds[1])
    return Enclosure(bounds, _add_gradients(weight_gradient(x, y), weight_gradient(y, x)))


def _enclose_where(condition: Enclosure, x: Enclosure, y: Enclosure) -> Enclosure:
    is_first, is_second = condition.bounds[0] > 0, condition.bounds[1] == 0

    def select_interval(first: Interval, second: Interval) -> Interval:
        low, high = (
            np.where(is_first, a, np.where(is_second, b, join(a, b)))
            for a, b, join in zip(first, second, (np.minimum, np.maximum), strict=True)
        )
        return low, high

    zero = (0.0, 0.0)
    gradient = {
        k: select_interval(x.gradient.get(k, zero), y.gradient.get(k, zero)) for k in x.gradient | y.gradient
    }
    is_undefined = (is_second | x.is_undefined) & (is_first | y.is_undefined)
    return Enclosure(_sanitise_bounds(*select_interval(x.bounds, y.bounds)), gradient, is_undefined)


def _enclose_maximum(x: Enclosure, y: Enclosure) -> Enclosure:
    gradient = _enclose_where(_enclose_comparison(np.less_equal, y, x), x, y).gradient
    return Enclosure((np.maximum(x.bounds[0], y.bounds[0]), np.maximum(x.bounds[1], y.bounds[1])), gradient)


def _enclose_step(low: Endpoint, high: Endpoint) -> Enclosure:
    """Return the enclosure of a piecewise constant function, which may jump where `low` != `high`."""
    return Enclosure((low * 1.0, high * 1.0), may_jump=low != high)


def _enclose_comparison(compare: np.ufunc, x: Enclosure, y: Enclosure) -> Enclosure:
    """Enclose `compare(x, y)`, which is false where either operand is undefined."""
    is_defined = np.logical_not(_combine_masks(x.is_undefined, y.is_undefined))
    return _enclose_step(
        compare(x.bounds[1], y.bounds[0]) & is_defined, compare(x.bounds[0], y.bounds[1]) & is_defined
    )


def _enclose_equality(x: Enclosure, y: Enclosure) -> Enclosure:
    shared = _combine_conditions(
        np.minimum, *(_enclose_comparison(np.less_equal, *pair) for pair in ((x, y), (y, x)))
    )
    return _enclose_step(*shared.bounds)


def _combine_conditions(combine: np.ufunc, *conditions: Enclosure) -> Enclosure:
    low, high = (combine(*(condition.bounds[side] for condition in conditions)) for side in (0, 1))
    return Enclosure((low, high))


def _enclose_rounding(function: np.ufunc, x: Enclosure) -> Enclosure:
    return _enclose_step(function(x.bounds[0]), function(x.bounds[1]))


_RULES: dict[str, Callable[..., Enclosure]] = {
    **{name: partial(_enclose_elementary, outer) for name, outer in ELEMENTARY.items()},
    **{name: partial(_enclose_rounding, getattr(np, name)) for name in ROUNDINGS},
    "add": _enclose_addition,
    "multiply": _enclose_product,
    "reciprocal": _enclose_reciprocal,
    "sum": _enclose_sum,
    "sin": _enclose_sine,
    "logaddexp": _enclose_logaddexp,
    "maximum": _enclose_maximum,
    "where": _enclose_where,
    "less": partial(_enclose_comparison, np.less),
    "less_equal": partial(_enclose_comparison, np.less_equal),
    "equal": _enclose_equality,
    "logical_and": partial(_combine_conditions, np.minimum),
    "logical_or": partial(_combine_conditions, np.maximum),
    "logical_not": lambda x: Enclosure((1 - x.bounds[1], 1 - x.bounds[0])),
    "is_count": lambda x: Enclosure((1.0 * (x.bounds[0] >= 0), 1.0 * (x.bounds[1] >= 0))),
}
# Operations whose rules compute `is_undefined` themselves. The others inherit it from any undefined operand.
_NON_STRICT_OPERATIONS = frozenset({"where", "sum", *COMPARISONS})
