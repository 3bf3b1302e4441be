"""Rules for functions that approach a limit: 1 − F(x), and F(a) − F(b)."""

import ast
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from gridmix.formulas.cumulative import OPPOSITE_TAILS
from gridmix.formulas.rewriting.algebra import (
    ONE,
    Term,
    add_nodes,
    build_call,
    build_product,
    build_sum,
    compute_key,
    expand_sum,
    expand_term,
    find_increment,
    match_call,
    negate_node,
    remove_terms,
)

_OPPOSITE_LOGS = OPPOSITE_TAILS | {"log_inv_logit": "log1m_inv_logit", "log1m_inv_logit": "log_inv_logit"}


class Sigmoid(NamedTuple):
    """A function that equals offset + height·base(rate·x), where base(x) + base(−x) = 1."""

    base: str
    rate: float = 1.0
    offset: int = 0
    height: int = 1

    def scale_argument(self, x: ast.expr) -> ast.expr:
        return x if self.rate == 1 else ast.BinOp(ast.Constant(self.rate), ast.Mult(), x)


_SIGMOIDS = {
    "normcdf": Sigmoid("normcdf"),
    "erf": Sigmoid("normcdf", math.sqrt(2), -1, 2),
    "erfc": Sigmoid("normcdf", -math.sqrt(2), 0, 2),
    "expit": Sigmoid("expit"),
    "tanh": Sigmoid("expit", 2.0, -1, 2),
}
_DIFFERENCES = {"normcdf": "normal_cdf_difference", "expit": "expit_difference", "exp": "exp_difference"}


class LimitExpansion(NamedTuple):
    """A term written as `limit` + `remainder`, where `remainder` stays accurate as it tends to 0."""

    limit: Term
    remainder: Term


def build_opposite_log(node: ast.expr) -> ast.expr | None:
    """Return log(1 − exp(`node`)) if `node` is the log of a distribution's tail, or else None."""
    name, arguments = match_call(node)
    return build_call(_OPPOSITE_LOGS[name], *arguments) if name in _OPPOSITE_LOGS else None


def match_one_plus(node: ast.expr) -> ast.expr | None:
    """Return the x for which `node` is 1 + x or 1 − (−x)."""
    match node:
        case ast.BinOp(ast.Constant(1.0), ast.Add(), x) | ast.BinOp(x, ast.Add(), ast.Constant(1.0)):
            return x
        case ast.BinOp(ast.Constant(1.0), ast.Sub(), x):
            return negate_node(x)
    return None


def match_fraction(node: ast.expr) -> tuple[ast.expr, ast.expr] | None:
    """Return the (a, b) for which `node` is a/(a + b)."""
    match node:
        case ast.Call(ast.Name("evaluate_scaled"), [operand]):
            return match_fraction(operand)
        case ast.BinOp(numerator, ast.Div(), total) if increment := find_increment(total, numerator):
            return numerator, increment
    return None


def _list_function_limits(node: ast.expr) -> Iterator[tuple[int, int, ast.expr]]:
    """Yield each (limit, multiplier, remainder) for which `node` is limit + multiplier·remainder."""
    name, arguments = match_call(node)
    if sigmoid := _SIGMOIDS.get(name):
        x = sigmoid.scale_argument(arguments[0])
        yield sigmoid.offset + sigmoid.height, -sigmoid.height, build_call(sigmoid.base, negate_node(x))
        if sigmoid.offset:
            yield sigmoid.offset, sigmoid.height, build_call(sigmoid.base, x)
    elif name == "exp" and (opposite := build_opposite_log(arguments[0])):
        yield 1, -1, build_call("exp", opposite)
    elif name in ("exp", "pow1p"):
        yield 1, 1, build_call("expm1" if name == "exp" else "pow1pm1", *arguments)
    elif name in ("expm1", "pow1pm1"):
        yield -1, 1, build_call("exp" if name == "expm1" else "pow1p", *arguments)
    elif name in ("gamma_p", "gamma_q"):
        yield 1, -1, build_call("gamma_q" if name == "gamma_p" else "gamma_p", *arguments)
    elif name == "inc_beta":
        a, b, x = arguments
        yield 1, -1, build_call(name, b, a, build_complement(x) or ast.BinOp(ast.Constant(1.0), ast.Sub(), x))
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        if increment := match_one_plus(node.left):
            yield 1, 1, build_call("pow1pm1", increment, node.right)
        elif match_call(node.left)[0] and (rest := build_complement(node.left)):
            yield 1, 1, build_call("pow1pm1", negate_node(rest), node.right)


def _list_limits(term: Term) -> Iterator[LimitExpansion]:
    for index, factor in enumerate(term.factors):
        for limit, multiplier, remainder in _list_function_limits(factor):
            cofactor = term.drop_factor(index)
            yield LimitExpansion(cofactor.scale(limit), cofactor.scale(multiplier).multiply(remainder))
    constant = Term(term.coefficient)
    if len(term.divisors) == 1:  # a/(a + b) = 1 − b/(a + b)
        numerator = build_product(Term(Fraction(1), term.factors))
        if increment := find_increment(term.divisors[0], numerator):
            yield LimitExpansion(constant, Term(-term.coefficient, (increment,), term.divisors))
    elif len(term.factors) == 2 and not term.divisors and all(match_call(x)[0] for x in term.factors):
        first, second = map(build_complement, term.factors)
        if first and second:  # p·q = 1 − ((1 − p) + p·(1 − q))
            rest = add_nodes([first, ast.BinOp(term.factors[0], ast.Mult(), second)])
            yield LimitExpansion(constant, constant.scale(-1).multiply(rest))


def cancel_limits(terms: list[Term]) -> list[Term]:
    """Replace functions by their remainders wherever other terms cancel their limits, as in 1 − Φ(x)."""
    if len(terms) < 2:
        return terms
    limits = {term: expansions for term in terms if (expansions := list(_list_limits(term)))}
    groups = [{term: expansion} for term, expansions in limits.items() for expansion in expansions]
    for sign in (-1, 1):  # the components of a mixture, whose weights cancel only together
        group = {term: expansions[0] for term, expansions in limits.items() if term.coefficient * sign > 0}
        if len(group) > 1:
            groups.append(group)
    for group in groups:
        if any(term not in terms for term in group):
            continue
        cancelling = [part.scale(-1) for expansion in group.values() for part in expand_term(expansion.limit)]
        rest = remove_terms([term for term in terms if term not in group], cancelling)
        if rest is not None:
            terms = [*rest, *(expansion.remainder for expansion in group.values())]
    return terms


def build_complement(node: ast.expr) -> ast.expr | None:
    """Return 1 − `node` in a form that does not subtract from 1, or None if there is no such form."""
    terms = [ONE, *(term.scale(-1) for term in expand_sum(node))]
    cancelled = cancel_limits(terms)
    return None if ONE in cancelled else build_sum(cancelled)


def subtract_pairs(terms: list[Term]) -> list[Term]:
    """Merge each c·F(a) − c·F(b) into one term that is accurate where both are near a limit."""
    unpaired: dict[tuple[str, str, Fraction], tuple[Term, ast.expr]] = {}
    merged: dict[Term, Term | None] = {}
    for term in terms:
        for index, factor in enumerate(term.factors):
            name, arguments = match_call(factor)
            if name not in _SIGMOIDS and name not in ("exp", "expm1"):
                continue
            sigmoid, cofactor = _SIGMOIDS.get(name, Sigmoid("exp")), term.drop_factor(index)
            x = sigmoid.scale_argument(arguments[0])
            partner, y = unpaired.pop((name, cofactor.key, -term.coefficient), (None, x))
            if partner is None or partner in merged:
                unpaired[name, cofactor.key, term.coefficient] = term, x
                continue
            merged[term] = cofactor.scale(sigmoid.height).multiply(build_difference(sigmoid.base, x, y))
            merged[partner] = None
            break
    return [result for term in terms if (result := merged.get(term, term))]


def build_difference(base: str, x: ast.expr, y: ast.expr) -> ast.expr:
    """Return base(x) − base(y) as one call that avoids cancellation."""
    if base == "exp" and (x_opposite := build_opposite_log(x)) and (y_opposite := build_opposite_log(y)):
        return build_call("tail_difference", x, y, x_opposite, y_opposite)
    return build_call(_DIFFERENCES[base], x, y)


def recognize_expits(term: Term) -> Term:
    """Rewrite 1/(1 + exp(x)) and exp(x)/(1 + exp(x)) with expit, which cannot overflow."""
    for divisor in term.divisors:
        name, arguments = match_call(match_one_plus(divisor) or divisor)
        if name != "exp" or not match_one_plus(divisor):
            continue
        x, key = arguments[0], compute_key(build_call("exp", *arguments))
        index = next((i for i, factor in enumerate(term.factors) if compute_key(factor) == key), None)
        term = Term(
            term.coefficient, term.factors, tuple(other for other in term.divisors if other is not divisor)
        )
        if index is None:
            term = term.multiply(build_call("expit", negate_node(x)))
        else:
            term = term.drop_factor(index).multiply(build_call("expit", x))
    return term
