"""Conversion between syntax trees and lists of terms. No function here modifies a node."""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, lru_cache

from gridmix.formulas import syntax
from gridmix.formulas.functions import ALIASES

# A constant above this or below its reciprocal stays a factor, so that coefficients fit in a float.
_MAX_COEFFICIENT = 1e100


@dataclass(frozen=True, eq=False)
class Term:
    """The product coefficient·Π factors/Π divisors. The coefficient is exact, so that 1 − 0.3 − 0.7 is 0."""

    coefficient: Fraction
    factors: tuple[ast.expr, ...] = ()
    divisors: tuple[ast.expr, ...] = ()

    @cached_property
    def key(self) -> str:
        """A string shared by terms that differ only in their coefficients; empty for a constant."""
        return "".join(
            sorted(
                [f"*{compute_key(x)}" for x in self.factors] + [f"/{compute_key(x)}" for x in self.divisors]
            )
        )

    def scale(self, multiplier: Fraction | int) -> Term:
        return replace(self, coefficient=self.coefficient * multiplier)

    def drop_factor(self, index: int) -> Term:
        return replace(self, factors=self.factors[:index] + self.factors[index + 1 :])

    def multiply(self, node: ast.expr) -> Term:
        return replace(self, factors=(*self.factors, node))


ONE = Term(Fraction(1))


def build_call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, col_offset=0), list(arguments))


def match_call(node: ast.expr) -> tuple[str, list[ast.expr]]:
    """Return the canonical name and arguments of a call, or ("", []). e^x is treated as exp(x)."""
    match node:
        case ast.Call(ast.Name(name), arguments):
            return ALIASES.get(name, name), arguments
        case ast.BinOp(ast.Name("e"), ast.Pow(), exponent):
            return "exp", [exponent]
    return "", []


def negate_node(node: ast.expr) -> ast.expr:
    match node:
        case ast.UnaryOp(ast.USub(), operand):
            return operand
    return ast.UnaryOp(ast.USub(), node)


def divide_nodes(numerator: ast.expr, denominator: ast.expr) -> ast.expr:
    return ast.BinOp(numerator, ast.Div(), denominator)


@lru_cache(maxsize=4096)
def compute_key(node: ast.expr) -> str:
    """Return a canonical string for `node`, which ignores the order of terms and factors."""
    name, arguments = match_call(node)
    if name:
        return f"{name}({','.join(map(compute_key, arguments))})"
    if syntax.level(node) or (isinstance(node, ast.UnaryOp) and not isinstance(node.op, ast.Not)):
        return f"({'+'.join(sorted(f'{term.coefficient}{term.key}' for term in expand_sum(node)))})"
    if isinstance(node, ast.Name | ast.Constant):
        return node.id if isinstance(node, ast.Name) else repr(node.value)
    children = (
        compute_key(x) if isinstance(x, ast.expr) else type(x).__name__ for x in ast.iter_child_nodes(node)
    )
    return f"[{' '.join(children)}]"


def split_product(node: ast.expr) -> Term:
    """Return `node` as one term, with its numeric constants collected in the coefficient."""
    coefficient = Fraction(1)
    factors: list[ast.expr] = []
    divisors: list[ast.expr] = []
    pending = [(node, False)]
    while pending:
        part, is_divisor = pending.pop()
        match part:
            case ast.UnaryOp(ast.USub() | ast.UAdd() as operator, operand):
                coefficient *= -1 if isinstance(operator, ast.USub) else 1
                pending.append((operand, is_divisor))
            case ast.Call(ast.Name("evaluate_scaled"), [operand]):
                pending.append((operand, is_divisor))
            case ast.BinOp(left, ast.Mult(), right):
                pending += [(right, is_divisor), (left, is_divisor)]
            case ast.BinOp(left, ast.Div(), right) if not is_divisor:
                pending += [(right, True), (left, False)]
            case ast.Constant(float(value)) if _is_moderate(value) and _is_moderate(coefficient):
                coefficient *= Fraction(repr(value)) ** (-1 if is_divisor else 1)
            case _:
                (divisors if is_divisor else factors).append(part)
    return Term(coefficient, tuple(factors), tuple(divisors))


def _is_moderate(value: float | Fraction) -> bool:
    return 1 / _MAX_COEFFICIENT < max(value, -value) < _MAX_COEFFICIENT


def list_summands(node: ast.expr) -> list[ast.expr]:
    """Return the operands of a sum, with those that it subtracts negated."""
    if syntax.level(node) != "sum":
        return [node]
    first, rest = syntax.flatten(node)
    return [first, *(negate_node(part) if operator is ast.Sub else part for operator, part in rest)]


def expand_sum(node: ast.expr) -> list[Term]:
    """Return the terms of `node`, with constants distributed over the sums that they multiply."""
    return [term for part in list_summands(node) for term in expand_term(split_product(part))]


def expand_term(term: Term) -> list[Term]:
    is_scaled_sum = len(term.factors) == 1 and not term.divisors and syntax.level(term.factors[0]) == "sum"
    if is_scaled_sum and _is_moderate(term.coefficient):
        return [inner.scale(term.coefficient) for inner in expand_sum(term.factors[0])]
    return [term]


def collect_terms(terms: Iterable[Term]) -> dict[str, Term]:
    """Return the terms by key, with like terms added and zeros dropped."""
    groups = defaultdict(list)
    for term in terms:
        groups[term.key].append(term)
    totals = {key: sum((term.coefficient for term in group), Fraction(0)) for key, group in groups.items()}
    return {key: replace(groups[key][0], coefficient=total) for key, total in totals.items() if total}


def remove_terms(terms: Sequence[Term], removed: Iterable[Term]) -> list[Term] | None:
    """Return `terms` without a subset whose sum is that of `removed`, or None if none is found."""
    remaining = list(terms)
    for key, expected in collect_terms(removed).items():
        like_terms = [term for term in remaining if term.key == key]
        if sum(term.coefficient for term in like_terms) != expected.coefficient:
            like_terms = [term for term in like_terms if term.coefficient == expected.coefficient][:1]
        if not like_terms:
            return None
        remaining = [term for term in remaining if term not in like_terms]
    return remaining


def find_increment(total: ast.expr, base: ast.expr) -> ast.expr | None:
    """Return b if `total` is written as `base` + b and all coefficients of b are positive, or else None."""
    rest = remove_terms(expand_sum(total), expand_sum(base))
    return build_sum(rest) if rest and all(term.coefficient > 0 for term in rest) else None


@lru_cache(maxsize=4096)
def _find_names(node: ast.expr) -> frozenset[str]:
    return frozenset(name.id for name in syntax.bare_names(node))


def uses_names(node: ast.expr, names: Collection[str]) -> bool:
    return not _find_names(node).isdisjoint(names)


def build_product(term: Term) -> ast.expr:
    magnitude = float(abs(term.coefficient))
    factors = [*([] if magnitude == 1 and term.factors else [ast.Constant(magnitude)]), *term.factors]
    node = factors[0]
    for factor in factors[1:]:
        node = ast.BinOp(node, ast.Mult(), factor)
    for divisor in term.divisors:
        node = divide_nodes(node, divisor)
    return negate_node(node) if term.coefficient < 0 else node


def add_nodes(nodes: Sequence[ast.expr]) -> ast.expr:
    total = nodes[0] if nodes else ast.Constant(0.0)
    for node in nodes[1:]:
        match node:
            case ast.UnaryOp(ast.USub(), operand):
                total = ast.BinOp(total, ast.Sub(), operand)
            case _:
                total = ast.BinOp(total, ast.Add(), node)
    return total


def build_sum(terms: Iterable[Term]) -> ast.expr:
    return add_nodes([build_product(term) for term in terms])
