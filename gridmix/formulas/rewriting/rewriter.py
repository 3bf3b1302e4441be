"""The bottom-up traversal that applies the rewriting rules to each node."""

import ast
from collections.abc import Collection, Mapping, Sized
from copy import copy
from dataclasses import dataclass
from fractions import Fraction

from gridmix.formulas import syntax
from gridmix.formulas.distributions import LOG_DENSITIES
from gridmix.formulas.rewriting.algebra import (
    Term,
    add_nodes,
    build_call,
    build_product,
    build_sum,
    compute_key,
    expand_sum,
    list_summands,
    match_call,
    split_product,
    uses_names,
)
from gridmix.formulas.rewriting.calls import rewrite_call, rewrite_power
from gridmix.formulas.rewriting.gammas import (
    LOG_GAMMA_FUNCTIONS,
    divide_gammas,
    subtract_log_gammas,
    subtract_logs,
)
from gridmix.formulas.rewriting.probabilities import cancel_limits, recognize_expits, subtract_pairs

# Some rules repeat an argument, so nesting them doubles the tree at each level. They stop at this key length.
_MAX_KEY_LENGTH = 4 * syntax.MAX_LENGTH
_LOGARITHMS = ("log", "log1p", "log_gamma_ratio", *LOG_GAMMA_FUNCTIONS)


def rewrite_tree(
    tree: ast.expr, variables: Collection[str], parameters: Mapping[str, float], columns: Mapping[str, Sized]
) -> ast.expr:
    """Return an equivalent of `tree`, possibly sharing nodes, without the cancellations that rules match."""
    row_count = len(next(iter(columns.values()), ()))
    return _Rewriter(frozenset(variables), parameters, row_count).rewrite(tree)


@dataclass(frozen=True)
class _Rewriter:
    variables: frozenset[str]
    parameters: Mapping[str, float]
    row_count: int

    def rewrite(self, node: ast.expr) -> ast.expr:
        result = node = self._rewrite_children(node)
        if syntax.level(node) == "sum":
            result = self._rewrite_sum(node)
        elif syntax.level(node) == "product":
            result = self._rewrite_product(node)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            result = rewrite_power(node)
        elif isinstance(node, ast.Call):
            result = rewrite_call(node)
        return result if result is node or len(compute_key(result)) < _MAX_KEY_LENGTH else node

    def _rewrite_children(self, node: ast.expr) -> ast.expr:
        if syntax.level(node):
            first, rest = syntax.flatten(node)
            result = self.rewrite(first)
            for operator, operand in rest:
                result = ast.BinOp(result, operator(), self.rewrite(operand))
            return result
        if isinstance(node, ast.Name | ast.Constant):
            return node
        result = copy(node)
        for field, value in ast.iter_fields(node):
            if isinstance(value, ast.expr):
                setattr(result, field, self.rewrite(value))
            elif isinstance(value, list):
                setattr(result, field, [self.rewrite(x) if isinstance(x, ast.expr) else x for x in value])
        return result

    def _rewrite_sum(self, node: ast.expr) -> ast.expr:
        summands = [(summand, expand_sum(summand)) for summand in list_summands(node)]
        original = [term for _, terms in summands for term in terms]
        rewritten = self._merge_row_sums(self._subtract_logarithms(subtract_pairs(cancel_limits(original))))
        if (remaining := set(rewritten)) == set(original):
            return node
        # A summand that no rule changed stays as written: expanding (x − 1e8)/2 would lose precision.
        unchanged = [(summand, terms) for summand, terms in summands if remaining.issuperset(terms)]
        remaining.difference_update(term for _, terms in unchanged for term in terms)
        new_summands = [_guard_overflow(build_product(term), term) for term in rewritten if term in remaining]
        return add_nodes([*(summand for summand, _ in unchanged), *new_summands])

    def _subtract_logarithms(self, terms: list[Term]) -> list[Term]:
        return subtract_logs(subtract_log_gammas(terms, self.variables))

    def _merge_row_sums(self, terms: list[Term]) -> list[Term]:
        """Move terms under one sum(…) if they cancel there, as in sum(lgamma(a + y)) − N·lgamma(a)."""
        if not self.row_count:
            return terms
        per_row = {term: parts for term in terms if (parts := self._list_row_terms(term))}
        if len(per_row) < 2 or not any(map(_match_row_sum, per_row)):
            return terms
        merged = self._subtract_logarithms([part for parts in per_row.values() for part in parts])
        moved = {term for term, parts in per_row.items() if not set(merged).issuperset(parts)}
        if not any(map(_match_row_sum, moved)):
            return terms
        unmoved = {part for term, parts in per_row.items() if term not in moved for part in parts}
        body = build_sum(part for part in merged if part not in unmoved)
        return [*(term for term in terms if term not in moved), Term(Fraction(1), (build_call("sum", body),))]

    def _list_row_terms(self, term: Term) -> list[Term]:
        """Return terms whose sum over the rows is `term`; empty unless its logarithms could cancel."""
        if body := _match_row_sum(term):
            return [part.scale(term.coefficient) for part in expand_sum(body)]
        counts = [index for index, factor in enumerate(term.factors) if self._is_row_count(factor)]
        per_row = term.drop_factor(counts[0]) if counts else term.scale(Fraction(1, self.row_count))
        parts = expand_sum(build_product(per_row))
        has_logarithm = any(match_call(x)[0] in _LOGARITHMS for part in parts for x in part.factors)
        return parts if has_logarithm else []

    def _is_row_count(self, node: ast.expr) -> bool:
        match node:
            case ast.Call(ast.Name("sum"), [ast.Constant(1.0)]):
                return True
        return isinstance(node, ast.Name) and self.parameters.get(node.id) == self.row_count

    def _rewrite_product(self, node: ast.expr) -> ast.expr:
        term = split_product(node)
        if (rewritten := divide_gammas(recognize_expits(term), self.variables)) is not term:
            node = build_product(rewritten)
        if any(match_call(factor)[0] in LOG_DENSITIES for factor in term.factors):
            # A weight of 0 from the data, such as 1 − event, removes a log-probability even if that is −inf.
            for factor in term.factors:
                is_weight = not match_call(factor)[0] and not isinstance(factor, ast.Compare | ast.BoolOp)
                if is_weight and not uses_names(factor, self.variables):
                    node = ast.BinOp(
                        node, ast.Mult(), ast.Compare(factor, [ast.NotEq()], [ast.Constant(0.0)])
                    )
        return _guard_overflow(node, rewritten)


def _match_row_sum(term: Term) -> ast.expr | None:
    """Return x if `term` is a constant times sum(x), or else None."""
    if len(term.factors) != 1 or term.divisors:
        return None
    name, arguments = match_call(term.factors[0])
    return arguments[0] if name == "sum" else None


def _guard_overflow(node: ast.expr, term: Term) -> ast.expr:
    """Return `node`, the tree of `term`, marked for scaled arithmetic if its factors may overflow.

    That applies to gamma ratios, and to quotients such as exp(a)/(exp(a) + b).
    """
    names = [match_call(factor)[0] for factor in term.factors]
    compound = (part for divisor in term.divisors if not match_call(divisor)[0] for part in ast.walk(divisor))
    exponentials = (part for part in compound if isinstance(part, ast.expr) and match_call(part)[0] == "exp")
    may_overflow = "gamma_ratio" in names or ("exp" in names and any(exponentials))
    return build_call("evaluate_scaled", node) if may_overflow else node
