"""Formulas that cancel in float64 agree with the same text evaluated by mpmath at high precision."""

import ast
import math

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, stats

import gridmix as gm
from gridmix.formulas import syntax
from gridmix.formulas.evaluation import Evaluator
from gridmix.formulas.formula import Formula

REFERENCE_FUNCTIONS = {
    name: getattr(mp, name)
    for name in ["log", "exp", "erf", "erfc", "tanh", "sqrt", "gamma", "beta", "log1p", "e"]
} | {
    "Phi": mp.ncdf,
    "normcdf": mp.ncdf,
    "expit": mp.sigmoid,
    "inv_logit": mp.sigmoid,
    "Phi_approx": lambda x: mp.sigmoid(mp.mpf("0.07056") * x**3 + mp.mpf("1.5976") * x),
    "inv_cloglog": lambda x: 1 - mp.exp(-mp.exp(x)),
    "logit": lambda p: mp.log(p / (1 - p)),
    "log1m": lambda x: mp.log(1 - x),
    "log1m_exp": lambda x: mp.log(1 - mp.exp(x)),
    "log_diff_exp": lambda a, b: mp.log(mp.exp(a) - mp.exp(b)),
    "lgamma": mp.loggamma,
    "lbeta": lambda a, b: mp.log(mp.beta(a, b)),
    "factorial": mp.factorial,
    "gamma_p": lambda a, x: mp.gammainc(a, 0, x, regularized=True),
    "normal_cdf": mp.ncdf,
    "normal_lcdf": lambda *arguments: mp.log(mp.ncdf(*arguments)),
    "bernoulli_lpmf": lambda y, p: mp.log(p if y else 1 - p),
    "binomial_lpmf": lambda k, n, p: mp.log(mp.binomial(n, k) * p**k * (1 - p) ** (n - k)),
    "mpf": mp.mpf,
}


def evaluate_reference(text, **values):
    class ExactConstants(ast.NodeTransformer):
        def visit_Constant(self, node):
            return ast.parse(f"mpf('{node.value}')", mode="eval").body

    source = ast.unparse(ExactConstants().visit(ast.parse(text.replace("^", "**"))))
    return eval(source, REFERENCE_FUNCTIONS | {name: mp.mpf(value) for name, value in values.items()})


TAILS = [-40, -9, -0.3, 0.7, 9, 40]
LOGISTIC_TAILS = [-800, -40, 0.3, 40, 800]
SCALES = [1e-9, 0.7, 30, 3000, 1e7, 1e15, 1e30]
PROBABILITIES = [
    *(
        (text, TAILS)
        for text in [
            "1 - Phi(x)",
            "-normcdf(x) + 1",
            "1 - erf(x/2)",
            "1 + erf(x/2)",
            "0.5*(1 + erf(x/sqrt(2)))",
            "1 - 0.5*(1 + erf(x/sqrt(2)))",
            "0.5 - erf(x/2)/2",
            "2 - erfc(x/2)",
            "1 - erfc(-x/2)/2",
            "(1 - Phi(x))^7",
            "1 - (1 - Phi(x))",
            "Phi(x + 1) - Phi(x)",
            "erf(x/2 + 1) - erf(x/2)",
            "3*Phi(x + 0.5) - 3*Phi(x)",
            "1 - Phi(x + 1) + Phi(-x - 2)",
            "1 - Phi(x) - Phi(x/2 - 60) + Phi(x/2 - 60)",
            "1 - 0.3*Phi(x) - 0.7*Phi(x - 1)",
            "1 - (0.25 + 0.75*Phi(x))",
            "1 - (g + (1 - g)*Phi(x))",
            "1 - g*Phi(x) - (1 - g)*Phi(x - 1)",
            "1 - Phi(x)*Phi(x + 1)",
            "1 - normal_cdf(x, 0, 1)",
            "1 - exp(normal_lcdf(x, 0, 1))",
            "normal_cdf(x + 1, 0, 1) - normal_cdf(x, 0, 1)",
            "1 - Phi_approx(x/2)",
            "1 - tanh(x)",
            "1 + tanh(x)",
        ]
    ),
    *(
        (text, LOGISTIC_TAILS)
        for text in [
            "1 - expit(x)",
            "inv_logit(x + 1) - inv_logit(x)",
            "1 - 1/(1 + exp(-x))",
            "1 - exp(x)/(1 + exp(x))",
            "1 - e^x/(e^x + 1)",
            "exp(x)/(1 + exp(x))",
            "1/(1 + exp(-x - 1)) - 1/(1 + exp(-x))",
            "1 - exp(-exp(x/2))",
            "1 - exp(-3*exp(x))",
        ]
    ),
    *(
        (text, [-800, -40, 0.3, 4, 7])
        for text in ["inv_cloglog(x)", "1 - inv_cloglog(x)", "1 - (1 - exp(-exp(x)))"]
    ),
    *(
        (text, SCALES)
        for text in [
            "1 - exp(-1/x)",
            "exp(-1/x) - exp(-2/x)",
            "1 - x/(x + 3)",
            "(1 + 3/x)^x",
            "(x/(x + 3))^x",
            "1 - (1 - 1/(x + 2))^10",
            "gamma(x + 3.5)/gamma(x)",
            "beta(x + 4, 2*x + 10)/beta(x, 2*x)",
            "gamma(x + 3)/(gamma(x)*factorial(3))*(x/(x + 2))^x",
        ]
    ),
    ("Phi(2/x) - Phi(1/x)", SCALES[1:]),
    ("exp(x)/(1 + exp(x))^2", LOGISTIC_TAILS),
    ("1 - exp(x)/(exp(x) + exp(2*x))", LOGISTIC_TAILS),
    ("1 - Phi(x)^5", [-9, 0, 9, 30]),
    ("1 - gamma_p(3, x)", [0.1, 50, 900]),
]
LOGARITHMS = [
    *(
        (text, TAILS)
        for text in [
            "log1m(Phi(x))",
            "log1p(-Phi(x))",
            "log1p(erf(x/2))",
            "g*log(Phi(x)) + (1 - g)*log(1 - Phi(x))",
            "bernoulli_lpmf(0, Phi(x))",
            "bernoulli_lpmf(1, Phi(x))",
            "binomial_lpmf(3, 10, Phi(x))",
            "logit(Phi(x))",
            "bernoulli_lpmf(0, g + (1 - g)*Phi(x))",
            "log1m_exp(normal_lcdf(x, 0, 1))",
            "log_diff_exp(normal_lcdf(x + 1, 0, 1), normal_lcdf(x, 0, 1))",
            "1e15*log(Phi(x))",
        ]
    ),
    *(
        (text, LOGISTIC_TAILS)
        for text in [
            "binomial_lpmf(3, 10, inv_logit(x))",
            "bernoulli_lpmf(0, 1/(1 + exp(-x)))",
            "log1m(inv_logit(x))",
            "binomial_lpmf(0, 10, exp(x)/(1 + exp(x)))",
            "x - log(1 + exp(x))",
        ]
    ),
    ("binomial_lpmf(3, 10, 1 - exp(-exp(x)))", [-800, -40, 0.3, 4, 7]),
    *(
        (text, SCALES)
        for text in [
            "x*log(1 + 2/x)",
            "x*log(1 - 1/(x + 2))",
            "x*log(x/(x + 2))",
            "x*(log(x) - log(x + 2))",
            "x*log(x) - (x + 3)*log(x + 2)",
            "lbeta(x + 4, 2*x + 14 - 4) - lbeta(x, 2*x)",
            "lbeta(x + 4, 12) - lbeta(x, 2)",
            "lgamma(x + 4) + lgamma(2*x + 10) - lgamma(3*x + 14) + lgamma(3*x) - lgamma(x) - lgamma(2*x)",
            "log(beta(x + 4, g*x + 10)) - log(beta(x, g*x))",
            "lgamma((x + 1)/2) - lgamma(x/2)",
            "lgamma(3 + x) - lgamma(x) - lgamma(4) + x*log(x/(x + 2)) + 3*log(2/(x + 2))",
            "7*lgamma(x + g) - 7*lgamma(x)",
        ]
    ),
]


@pytest.mark.parametrize(("text", "points"), PROBABILITIES)
def test_value_and_log_match_high_precision(text, points):
    with mp.workdps(600):
        reference_values = [evaluate_reference(text, x=x, g=0.2) for x in points]
        values, logs = (
            [float(value) for value in reference_values],
            [float(mp.log(value)) for value in reference_values],
        )
    formula, x = Formula(text, ["x"], {"g": 0.2}), np.array(points)
    np.testing.assert_allclose(formula(x=x), values, rtol=1e-10, atol=1e-300)
    np.testing.assert_allclose(formula.signed_log(x=x)[1], logs, rtol=1e-11, atol=1e-11)
    np.testing.assert_allclose(Formula(f"log({text})", ["x"], {"g": 0.2})(x=x), logs, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize(("text", "points"), LOGARITHMS)
def test_log_density_matches_high_precision(text, points):
    with mp.workdps(600):
        expected = [float(evaluate_reference(text, x=x, g=0.2)) for x in points]
    np.testing.assert_allclose(Formula(text, ["x"], {"g": 0.2})(x=points), expected, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize(
    "text",
    [
        "sum(lbeta(a + y, b + n - y) - lbeta(a, b))",
        "sum(lbeta(a + y, b + n - y)) - 3*lbeta(a, b)",
        "sum(lbeta(a + y, b + n - y)) - N*lbeta(a, b)",
        "sum(lbeta(a + y, b + n - y)) - sum(1)*lbeta(a, b)",
        "sum(log(beta(a + y, b + n - y)/beta(a, b)))",
        "N*(lgamma(a + b) - lgamma(a) - lgamma(b))"
        " + sum(lgamma(a + y) + lgamma(b + n - y)) - sum(lgamma(a + b + n))",
        "sum(beta_binomial_lpmf(y | n, a, b) - lchoose(n, y))",
    ],
)
def test_equivalent_beta_binomial_marginals_match_high_precision(text):
    data = {"y": [0, 4, 9], "n": [20, 14, 24]}
    with mp.workdps(80):
        term = "lbeta(a + y, b + n - y) - lbeta(a, b)"
        rows = list(zip(data["y"], data["n"], strict=True))
        expected = [
            [float(sum(evaluate_reference(term, a=a, b=b, y=y, n=n) for y, n in rows)) for b in SCALES]
            for a in SCALES
        ]
    a, b = np.ix_(SCALES, SCALES)
    np.testing.assert_allclose(Formula(text, "ab", {"N": 3}, data)(a=a, b=b), expected, rtol=1e-7)


@pytest.mark.parametrize(
    "text", ["log(x) - log(x + 1)", "log(1 + x)", "(1 + x)^g", "bernoulli_lpmf(0, exp(-x))"]
)
def test_rewriting_keeps_undefined_values(text):
    assert np.isnan(Formula(text, ["x"], {"g": 0.5})(x=-3.0))


def test_rewriting_keeps_conditions_and_negative_bases():
    assert Formula("(x > 0)*sqrt(x)/(1 + exp(x))", ["x"])(x=-1.0) == 0
    assert Formula("(1 + x)^n", ["x"], {"n": 3})(x=-3.0) == -8
    assert Formula("1 - (1 - x)^3", ["x"])(x=3.0) == 9


def test_rewriting_leaves_the_parsed_tree_unchanged():
    text = "log(1 - Phi(x)) + lgamma(x + 1) - lgamma(x)"
    before = ast.dump(syntax.parse(text))
    Formula(text, ["x"])
    assert ast.dump(syntax.parse(text)) == before


def test_nested_rules_do_not_grow_exponentially():
    assert Formula("logit(Phi(" * 40 + "x" + "))" * 40, ["x"])(x=0.0) == 0


def test_posterior_mean_with_a_censored_observation_far_in_the_tail():
    def compute_density(m):
        return math.exp(stats.norm.logpdf(0, m, 0.1) + stats.norm.logsf(9 - m) + 43)

    expected = (
        integrate.quad(lambda m: m * compute_density(m), -1, 1)[0] / integrate.quad(compute_density, -1, 1)[0]
    )
    target = gm.Target(log_density="normal_lpdf(0, m, 0.1) + log(1 - Phi(9 - m))")
    assert target.law @ target.grid.values("m") == pytest.approx(expected, rel=1e-5)


def generate_formula(random, depth):
    if not depth:
        return str(random.choice(["x", "y", "g", "1", "1", "2", "0.5", "(x + 1)", "(x + y)"]))
    template = random.choice(TEMPLATES)
    return template.format(*(generate_formula(random, random.integers(depth)) for _ in range(3)))


TEMPLATES = [
    *(f"({{0}} {operator} {{1}})" for operator in "+-*/"),
    *(
        f"{name}({{0}})"
        for name in ["Phi", "expit", "erf", "erfc", "tanh", "exp", "log", "log1p", "log1m", "lgamma"]
    ),
    *(f"({{2}}*{name}({{0}}) - {{2}}*{name}({{1}}))" for name in ["Phi", "erfc", "tanh", "exp", "expm1"]),
    "(1 - {0})",
    "(1 + {0})",
    "(1 - {0} - {1})",
    "({0} - {0}*Phi({1}))",
    "(1 - {0}*expit({1}) - (1 - {0})*Phi({2}))",
    "({0}/({0} + {1}))",
    "(1 + {0})^g",
    "(1 - Phi({0})^2)",
    "({1}*exp({0})/(1 + exp({0})))",
    "logit(expit({0})*Phi({1}))",
    "(lgamma({0} + {1}) - lgamma({0}) + {2})",
    "(lbeta({0} + 1, {1} + {2}) - lbeta({0}, {1}))",
    "(gamma({0} + {1})/gamma({0})/{2})",
    "({0}*log({1}) - ({0} + 2)*log({1} + {2}))",
    "binomial_lpmf(1, 3, {0})",
]


def test_rewriting_preserves_values_where_nothing_cancels():
    random = np.random.default_rng(0)
    values = {"x": random.uniform(-1.5, 1.5, 30), "y": random.uniform(0.1, 1.5, 30)}
    for _ in range(400):
        text = generate_formula(random, 3)
        with np.errstate(all="ignore"):
            original = Evaluator(values | {"g": np.float64(0.37)}, {}).evaluate_node(syntax.parse(text))
        original, rewritten = np.broadcast_arrays(original, Formula(text, "xy", {"g": 0.37})(**values))
        is_moderate = np.abs(original) < 10
        np.testing.assert_allclose(rewritten[is_moderate], original[is_moderate], atol=1e-6, err_msg=text)
