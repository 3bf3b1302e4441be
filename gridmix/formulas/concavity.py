"""Concavity by composition rules, as in disciplined convex programming (Grant, Boyd and Ye, 2006)."""

import math
from typing import NamedTuple, cast

import numpy as np

from gridmix.formulas.elementary import ELEMENTARY
from gridmix.formulas.enclosure import Encloser
from gridmix.formulas.graph import Node, Operand, iterate_nodes


class _Curvature(NamedTuple):
    """The proven curvature of a node. A condition counts as concave if its feasible set is convex."""

    is_convex: bool = False
    is_concave: bool = False

    def scale(self, sign: int) -> _Curvature:
        """Return the curvature after a linear map: increasing (`sign` +1), decreasing (−1) or mixed (0)."""
        if not sign:
            return _AFFINE if self == _AFFINE else _Curvature()
        return self if sign > 0 else _Curvature(self.is_concave, self.is_convex)


_AFFINE = _Curvature(True, True)


def is_concave(root: Operand) -> bool:
    """Return whether `root` is provably concave on a convex support, and therefore unimodal."""
    curvatures: dict[int, _Curvature] = {}
    for node in iterate_nodes(root):
        curvatures[id(node)] = _compose_curvature(
            node, [curvatures.get(id(operand), _AFFINE) for operand in node.operands]
        )
    return curvatures.get(id(root), _AFFINE).is_concave or _is_concave_quadratic(cast(Node, root))


def _is_concave_quadratic(root: Node) -> bool:
    """Return whether `root` is a quadratic with a negative definite Hessian.

    The composition rules cannot classify a quadratic form that has a cross term.
    """
    degrees: dict[int, float] = {}
    for node in iterate_nodes(root):
        operand_degrees = [degrees.get(id(operand), 0) for operand in node.operands]
        degree_by_operation = {
            "variable": 1,
            "multiply": sum(operand_degrees),
            "square": 2 * sum(operand_degrees),
        }
        degree_by_operation |= dict.fromkeys(("add", "sum"), max(operand_degrees, default=0))
        degrees[id(node)] = degree_by_operation.get(node.operation, math.inf)
    if degrees[id(root)] > 2:
        return False
    axis_count = max(root.axes) + 1
    centres = np.eye(axis_count + 1, axis_count, -1)  # the origin, then each unit vector
    bounds = Encloser(root).compute_bounds(centres - 1, centres + 1)
    # The gradient is affine, so the midpoint of its bounds is its exact value at the centre of the box.
    gradients = (bounds.gradient_low + bounds.gradient_high) / 2
    hessian = gradients[1:] - gradients[0]
    scales = np.sqrt(np.abs(hessian.diagonal()))
    return bool(scales.all() and np.linalg.eigvalsh(hessian / np.outer(scales, scales)).max() < 0)


def _compose_curvature(node: Node, operand_curvatures: list[_Curvature]) -> _Curvature:
    """Return the curvature of `node`, given the curvature of each operand."""
    shared = _Curvature(
        all(operand.is_convex for operand in operand_curvatures),
        all(operand.is_concave for operand in operand_curvatures),
    )
    constants = [operand for operand in node.operands if not isinstance(operand, Node)]
    match node.operation:
        case "variable" | "add" | "sum":
            return shared
        case "multiply" if constants:
            sign = 1 if np.all(constants[0] >= 0) else -1 if np.all(constants[0] <= 0) else 0
            return shared.scale(sign)
        case "maximum" | "logaddexp":
            return _Curvature(is_convex=shared.is_convex)
        case "less" | "less_equal":
            return _Curvature(is_concave=operand_curvatures[0].is_convex and operand_curvatures[1].is_concave)
        case "logical_and" | "is_count":
            return _Curvature(is_concave=shared.is_concave)
        case "where" if not isinstance(node.operands[0], Node):
            return shared
        case "where" if not isinstance(otherwise := node.operands[2], Node) and np.all(otherwise == -np.inf):
            return _Curvature(is_concave=shared.is_concave)
    if (outer := ELEMENTARY.get(node.operation)) is None or outer.is_partial:
        return _Curvature()
    inner = shared.scale(outer.direction)
    return _Curvature(outer.curvature > 0 and inner.is_convex, outer.curvature < 0 and inner.is_concave)
