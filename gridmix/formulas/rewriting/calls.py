"""Rules for single calls and powers: logarithms near 1, and probabilities passed to a distribution."""

import ast

from gridmix.formulas.functions import CDF_LOGS, PHI_APPROX_CUBIC, PHI_APPROX_LINEAR
from gridmix.formulas.logarithmic import MAX_DIRECT_EXPONENT
from gridmix.formulas.rewriting.algebra import add_nodes, build_call, divide_nodes, match_call, negate_node
from gridmix.formulas.rewriting.probabilities import (
    build_complement,
    build_difference,
    build_opposite_log,
    match_fraction,
    match_one_plus,
)

_LOG_FORMS = {"normcdf": "std_normal_lcdf", "expit": "log_inv_logit"}


def rewrite_call(node: ast.expr) -> ast.expr:
    """Return a form of the call `node` that avoids cancellation, or `node` if no rule applies."""
    name, arguments = match_call(node)
    match name.replace("_lupmf", "_lpmf"), arguments:
        case "log", [x]:
            return _rewrite_log(x) or node
        case "log1m", [x] if complement_node := build_complement(x):
            return (
                _build_log(complement_node)
                if _is_sigmoid_or_tail(complement_node)
                else _build_log_near_one(complement_node, negate_node(x))
            )
        case "log1p", [x] if complement_node := build_complement(negate_node(x)):
            return (
                _build_log(complement_node)
                if _is_sigmoid_or_tail(complement_node)
                else _build_log_near_one(complement_node, x)
            )
        case "log1m_exp", [x]:
            return build_opposite_log(x) or node
        case "log_diff_exp", [x, y] if build_opposite_log(x) and build_opposite_log(y):
            return build_call("log", build_difference("exp", x, y))
        case "log_diff_exp", [ast.Constant(0.0), y]:
            return build_opposite_log(y) or node
        case "logit", [p]:
            return _build_logit(p) or node
        case "bernoulli_lpmf", [y, p] if match_call(p)[0] == "normcdf":
            return build_call("bernoulli_probit_lpmf", y, *match_call(p)[1])
        case "bernoulli_lpmf" | "binomial_lpmf" as family, [*counts, p] if logit := _build_logit(p):
            return build_call(family.replace("_lpmf", "_logit_lpmf"), *counts, logit)
        # The remaining cases only convert a call to a form that the other rules match.
        case "pow", [base, exponent]:
            return rewrite_power(ast.BinOp(base, ast.Pow(), exponent))
        case "inv_cloglog", [x]:
            return negate_node(build_call("expm1", negate_node(build_call("exp", x))))
        case "Phi_approx", [x]:
            cubic = ast.BinOp(ast.Constant(PHI_APPROX_CUBIC), ast.Mult(), build_call("square", x))
            return build_call(
                "expit", ast.BinOp(x, ast.Mult(), add_nodes([ast.Constant(PHI_APPROX_LINEAR), cubic]))
            )
    return build_call("exp", build_call(CDF_LOGS[name], *arguments)) if name in CDF_LOGS else node


def rewrite_power(node: ast.BinOp) -> ast.expr:
    """Rewrite (1 + x)^n and (a/(a + b))^n with pow1p, unless n is too small to amplify rounding error."""
    names = (part for part in ast.walk(node.right) if isinstance(part, ast.Name))
    numbers = (part.value for part in ast.walk(node.right) if isinstance(part, ast.Constant))
    if not any(names) and not any(isinstance(x, float) and x > MAX_DIRECT_EXPONENT for x in numbers):
        return node
    if increment := match_one_plus(node.left):
        return build_call("pow1p", increment, node.right)
    if fraction := match_fraction(node.left):
        return build_call("pow1p", divide_nodes(fraction[1], fraction[0]), negate_node(node.right))
    return node


def _is_sigmoid_or_tail(node: ast.expr) -> bool:
    """Return whether log(`node`) has a form that is accurate where `node` is near either 0 or 1."""
    return match_call(node)[0] in (*_LOG_FORMS, "exp") or match_call(negate_node(node))[0] == "expm1"


def _build_log_near_one(value: ast.expr, increment: ast.expr) -> ast.expr:
    """Return log(`value`), where `value` = 1 + `increment`, using the one of smaller magnitude."""
    is_small = ast.Compare(increment, [ast.Lt()], [ast.Constant(-0.5)])
    return build_call("where", is_small, build_call("log", value), build_call("log1p", increment))


def _rewrite_log(x: ast.expr) -> ast.expr | None:
    name, arguments = match_call(x)
    if name in _LOG_FORMS:
        return build_call(_LOG_FORMS[name], *arguments)
    if match_call(negate_node(x))[0] == "expm1":
        exponent = match_call(negate_node(x))[1][0]
        return build_call("log_inv_cloglog", build_call("log", negate_node(exponent)))
    if increment := match_one_plus(x):
        return build_call("log1p", increment)
    if fraction := match_fraction(x):
        return negate_node(build_call("log1p", divide_nodes(fraction[1], fraction[0])))
    return None


def _build_log(x: ast.expr) -> ast.expr:
    return _rewrite_log(x) or build_call("log", x)


def _build_logit(probability: ast.expr) -> ast.expr | None:
    """Return logit(`probability`), or None if 1 − `probability` has no form without cancellation."""
    name, arguments = match_call(probability)
    if name == "expit":
        return arguments[0]
    complement_node = build_complement(probability)
    return complement_node and add_nodes([_build_log(probability), negate_node(_build_log(complement_node))])
