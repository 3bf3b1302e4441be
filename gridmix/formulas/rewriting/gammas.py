"""Rules for gamma functions and logarithms whose arguments share a term that can be large."""

import ast
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import product

from gridmix.formulas.rewriting.algebra import (
    ONE,
    Term,
    add_nodes,
    build_call,
    build_sum,
    collect_terms,
    divide_nodes,
    expand_sum,
    expand_term,
    find_increment,
    match_call,
    negate_node,
    remove_terms,
    uses_names,
)

LOG_GAMMA_FUNCTIONS = {"lgamma": "gamma", "lbeta": "beta", "lchoose": "binom"}  # each with its exponential

type _SignedNode = tuple[int, ast.expr]  # (+1 or −1, node)


@dataclass(frozen=True, eq=False)
class _GammaFactor:
    """A factor Γ(argument)^sign of the function call with index `call_index`."""

    call_index: int
    sign: int
    argument: ast.expr

    @cached_property
    def terms(self) -> dict[str, Term]:
        return collect_terms(expand_sum(self.argument))


def _list_gammas(name: str, arguments: Sequence[ast.expr]) -> list[_SignedNode]:
    """Return the (sign, x) for which the call is the product of Γ(x)^sign; empty for other functions."""
    one = ast.Constant(1.0)
    match name, arguments:
        case "gamma", [x]:
            return [(1, x)]
        case "factorial", [n]:
            return [(1, add_nodes([n, one]))]
        case "beta", [a, b]:
            return [(1, a), (1, b), (-1, add_nodes([a, b]))]
        case "binom", [n, k]:
            return [
                (1, add_nodes([n, one])),
                (-1, add_nodes([k, one])),
                (-1, add_nodes([n, negate_node(k), one])),
            ]
    return []


def _pair_gammas(
    gammas: list[_GammaFactor], variables: Collection[str]
) -> list[tuple[_GammaFactor, _GammaFactor, ast.expr]]:
    """Return tuples (numerator, denominator, difference of their arguments), constant differences first.

    A beta function or a binomial coefficient is accurate as a whole, so it is split only if all of its
    factors that depend on `variables` are paired.
    """

    def count_variable_terms(terms: Collection[Term]) -> int:
        return sum(any(uses_names(x, variables) for x in (*term.factors, *term.divisors)) for term in terms)

    is_variable = {gamma: uses_names(gamma.argument, variables) for gamma in gammas}
    candidates = []
    for upper, lower in product(
        (gamma for gamma in gammas if gamma.sign > 0), (gamma for gamma in gammas if gamma.sign < 0)
    ):
        shared = [
            term
            for key, term in upper.terms.items()
            if key and key in lower.terms and lower.terms[key].coefficient == term.coefficient
        ]
        if upper.call_index == lower.call_index or not shared:
            continue
        if count_variable_terms(shared) or not (is_variable[upper] or is_variable[lower]):
            negated_lower = [term.scale(-1) for term in lower.terms.values()]
            difference = collect_terms([*upper.terms.values(), *negated_lower]).values()
            rank = count_variable_terms(difference), -len(shared), len(difference)
            candidates.append((rank, upper, lower, difference))
    candidates.sort(key=lambda candidate: candidate[0])
    excluded: set[int] = set()
    while True:
        pairs, unpaired = [], {gamma for gamma in gammas if gamma.call_index not in excluded}
        for _, upper, lower, difference in candidates:
            if upper in unpaired and lower in unpaired:
                unpaired -= {upper, lower}
                pairs.append((upper, lower, build_sum(difference)))
        paired_calls = {gamma.call_index for pair in pairs for gamma in pair[:2]}
        if not (
            partly_paired_calls := paired_calls
            & {gamma.call_index for gamma in unpaired if is_variable[gamma]}
        ):
            return pairs
        excluded.add(min(partly_paired_calls))


def _regroup_gammas(
    calls: Sequence[tuple[int, list[_SignedNode]]], variables: Collection[str], *, in_logs: bool
) -> tuple[set[int], list[_SignedNode]]:
    """Return the indices of the `calls` that form ratios, and the signed calls that replace them."""
    gammas = [
        _GammaFactor(index, sign * inner, x)
        for index, (sign, parts) in enumerate(calls)
        for inner, x in parts
    ]
    pairs = _pair_gammas(gammas, variables) if len({gamma.call_index for gamma in gammas}) > 1 else []
    paired = {gamma for pair in pairs for gamma in pair[:2]}
    replaced = {gamma.call_index for gamma in paired}
    ratio, single = ("log_gamma_ratio", "lgamma") if in_logs else ("gamma_ratio", "gamma")
    nodes: list[_SignedNode] = [
        (1, build_call(ratio, upper.argument, lower.argument, difference))
        for upper, lower, difference in pairs
    ]
    nodes += [
        (gamma.sign, build_call(single, gamma.argument))
        for gamma in gammas
        if gamma.call_index in replaced and gamma not in paired
    ]
    return replaced, nodes


def _list_log_gammas(node: ast.expr, variables: Collection[str]) -> list[_SignedNode]:
    name, arguments = match_call(node)
    if name == "log_gamma_ratio" and uses_names(arguments[2], variables):  # may pair better with other terms
        return [(1, arguments[0]), (-1, arguments[1])]
    if name == "log":
        return _list_gammas(*match_call(arguments[0]))
    return _list_gammas(LOG_GAMMA_FUNCTIONS.get(name, ""), arguments)


def subtract_log_gammas(terms: list[Term], variables: Collection[str]) -> list[Term]:
    """Rewrite lgamma(a + y) − lgamma(a), also inside lbeta and lchoose, as the log of one ratio."""
    groups: dict[tuple[str, Fraction], list[tuple[Term, Term, list[_SignedNode]]]] = {}
    for term in terms:
        for index, factor in enumerate(term.factors):
            if parts := _list_log_gammas(factor, variables):
                cofactor = term.drop_factor(index).scale(-1 if term.coefficient < 0 else 1)
                groups.setdefault((cofactor.key, cofactor.coefficient), []).append((term, cofactor, parts))
                break
    for group in groups.values():
        calls = [(-1 if term.coefficient < 0 else 1, parts) for term, _, parts in group]
        replaced, nodes = _regroup_gammas(calls, variables, in_logs=True)
        removed = {group[index][0] for index in replaced}
        terms = [term for term in terms if term not in removed]
        terms += [group[0][1].scale(sign).multiply(node) for sign, node in nodes]
    return terms


def divide_gammas(term: Term, variables: Collection[str]) -> Term:
    """Rewrite gamma(a + y)/gamma(a), also inside beta, binom and factorial, as one ratio."""
    operands = [*((1, node) for node in term.factors), *((-1, node) for node in term.divisors)]
    calls = [(sign, _list_gammas(*match_call(node))) for sign, node in operands]
    replaced, nodes = _regroup_gammas(calls, variables, in_logs=False)
    if not replaced:
        return term
    operands = [operand for index, operand in enumerate(operands) if index not in replaced] + nodes
    factors, divisors = (tuple(node for sign, node in operands if sign == side) for side in (1, -1))
    return Term(term.coefficient, factors, divisors)


def _list_logs(terms: list[Term]) -> Iterator[tuple[Term, Term, ast.expr]]:
    """Yield (term, weight, x) for each of `terms` that equals weight·log(x)."""
    for term in terms:
        for index, factor in enumerate(term.factors):
            name, arguments = match_call(factor)
            if name in ("log", "log1p"):
                x = arguments[0] if name == "log" else add_nodes([ast.Constant(1.0), arguments[0]])
                yield term, term.drop_factor(index), x
                break


def subtract_logs(terms: list[Term]) -> list[Term]:
    """Rewrite w·log(a) − (w + v)·log(a + b) as −w·log1p(b/a) − v·log(a + b)."""
    logs = list(_list_logs(terms))
    keys = {term: {(part.key, part.coefficient) for part in expand_sum(x)} for term, _, x in logs}
    for (base_term, weight, base), (total_term, total_weight, total) in product(logs, repeat=2):
        if not keys[base_term] <= keys[total_term] or base_term.coefficient * total_term.coefficient > 0:
            continue
        if base_term not in terms or total_term not in terms:
            continue
        rest = remove_terms(expand_term(total_weight), expand_term(weight.scale(-1)))
        if rest is not None and (increment := find_increment(total, base)):
            # log(a) is undefined for a negative a, and an unbounded axis ends there.
            ratio = build_call("log1p", divide_nodes(increment, build_call("nonnegative", base)))
            terms = [term for term in terms if term not in (base_term, total_term)]
            terms.append(weight.scale(-1).multiply(ratio))
            if rest:
                terms.append(ONE.multiply(build_sum(rest)).multiply(build_call("log", total)))
    return terms
