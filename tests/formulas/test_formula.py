"""Parsing and evaluation of formulas, in plain and in scaled arithmetic."""

import math
import pickle
import subprocess
import sys
import weakref

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridmix.errors import GridmixError, InputError, LimitError
from gridmix.formulas.formula import CONSTANTS, Formula, free_names, number
from gridmix.formulas.functions import CDF_LOGS, FUNCTIONS, INTERNAL_FUNCTIONS, LOG_DENSITIES, OVER_ROWS
from gridmix.formulas.syntax import MAX_DEPTH, MAX_LENGTH, MAX_TERMS

U, V = np.array([[-1.5], [0.0], [2.0]]), np.array([[0.25, 3.0]])


def evaluate_plain_and_scaled(text, **values):
    formula = Formula(text, list(values))
    sign, log = formula.signed_log(**values)
    return formula(**values), sign * np.exp(log)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-u^2", -(U**2)),
        ("2^3^2 + 2**-1", 512.5),
        ("u - v - 1 + u/v/2", U - V - 1 + U / V / 2),
        ("u % 2", U % 2),
        ("2u + 3(v - 1) + 2e-3 + 2e + 007", 2 * U + 3 * (V - 1) + 7.002 + 2 * math.e),
        ("−2πv·u² × v⁻¹ ÷ 4", -math.pi * U**2 / 2 * V**0),
        ("exp(−v²(u−v)²)", np.exp(-(V**2) * (U - V) ** 2)),
        ("-1 < u ≤ v", 1.0 * ((U > -1) & (U <= V))),
        ("(u > 0) + (v > 1) - (u == 0)", 1.0 * (U > 0) + (V > 1) - (U == 0)),
        ("not u or v > 1 and u != 2", 1.0 * ((U == 0) | (V > 1) & (U != 2))),
        ("(u > 0) & (v > 1)", 1.0 * ((U > 0) & (V > 1))),
        ("max(u, v, 1) - min(u, v)", np.maximum(np.maximum(U, V), 1) - np.minimum(U, V)),
        ("where(u > 0, sqrt(u), -v)", np.where(U > 0, 2**0.5, -V)),
        ("u^3 + u^0", U**3 + 1),
        ("(u > 0)*sqrt(u)", (U > 0) * 2**0.5),
        ("log(u)*(u > 0)", (U > 0) * math.log(2)),
        ("-(u > 0)*2*v/sqrt(u)", (U > 0) * -V * 2**0.5),
        ("(u - v)^0.5*(3*(u > v))", 3 * np.maximum(U - V, 0) ** 0.5),
    ],
)
def test_operators_and_notation_match_numpy(text, expected):
    for values in evaluate_plain_and_scaled(text, u=U, v=V):
        assert values.shape == np.shape(expected)
        np.testing.assert_allclose(values, expected, rtol=1e-13)


MPMATH_REFERENCES = {
    "abs": abs,
    "round": mp.nint,
    "min": min,
    "max": max,
    "log2": lambda x: mp.log(x, 2),
    "lgamma": mp.loggamma,
    "lbeta": lambda a, b: mp.log(mp.beta(a, b)),
    "binom": mp.binomial,
    "choose": mp.binomial,
    "normcdf": mp.ncdf,
    "expit": mp.sigmoid,
    "logit": lambda p: mp.log(p / (1 - p)),
    "where": lambda condition, a, b: a if condition else b,
    "inv_logit": mp.sigmoid,
    "Phi": mp.ncdf,
    "lchoose": lambda n, k: mp.log(mp.binomial(n, k)),
    "square": lambda x: x * x,
    "log1m": lambda x: mp.log(1 - x),
    "log1p_exp": lambda x: mp.log(1 + mp.exp(x)),
    "log1m_exp": lambda x: mp.log(1 - mp.exp(x)),
    "log_inv_logit": lambda x: mp.log(mp.sigmoid(x)),
    "log1m_inv_logit": lambda x: mp.log(1 - mp.sigmoid(x)),
    "log_sum_exp": lambda *xs: mp.log(sum(map(mp.exp, xs))),
    "log_mix": lambda w, a, b: mp.log(w * mp.exp(a) + (1 - w) * mp.exp(b)),
    "trunc": mp.floor,
    "fabs": abs,
    "fmin": min,
    "fmax": max,
    "pow": mp.power,
    "tgamma": mp.gamma,
    "log_diff_exp": lambda a, b: mp.log(mp.exp(a) - mp.exp(b)),
    "log_inv_logit_diff": lambda a, b: mp.log(mp.sigmoid(a) - mp.sigmoid(b)),
    **dict.fromkeys(["inv_Phi", "std_normal_qf"], lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1)),
    "std_normal_log_qf": lambda x: mp.sqrt(2) * mp.erfinv(2 * mp.exp(x) - 1),
    "inv_erfc": lambda x: mp.erfinv(1 - x),
    "Phi_approx": lambda x: mp.sigmoid(0.07056 * x**3 + 1.5976 * x),
    "inv_cloglog": lambda x: 1 - mp.exp(-mp.exp(x)),
    "inv": lambda x: 1 / x,
    "inv_sqrt": lambda x: 1 / mp.sqrt(x),
    "inv_square": lambda x: 1 / (x * x),
    "exp2": lambda x: mp.power(2, x),
    "fdim": lambda x, y: max(x - y, 0),
    "fma": lambda x, y, z: x * y + z,
    "step": lambda x: x >= 0,
    "int_step": lambda x: x > 0,
    "trigamma": lambda x: mp.psi(1, x),
    **dict.fromkeys(["lmultiply", "multiply_log"], lambda x, y: x * mp.log(y)),
    "rising_factorial": mp.rf,
    "falling_factorial": mp.ff,
    "log_rising_factorial": lambda x, n: mp.log(mp.rf(x, n)),
    "log_falling_factorial": lambda x, n: mp.log(mp.ff(x, n)),
    "gamma_p": lambda a, x: mp.gammainc(a, 0, x, regularized=True),
    "gamma_q": lambda a, x: mp.gammainc(a, x, regularized=True),
    "inc_beta": lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True),
    "inv_inc_beta": lambda a, b, p: mp.findroot(lambda x: mp.betainc(a, b, 0, x, regularized=True) - p, 0.4),
    "owens_t": lambda h, a: (
        mp.quad(lambda x: mp.exp(-h * h * (1 + x * x) / 2) / (1 + x * x), [0, a]) / (2 * mp.pi)
    ),
    "lambert_w0": mp.lambertw,
    "lambert_wm1": lambda x: mp.lambertw(x, -1).real,
    "bessel_first_kind": mp.besselj,
    "bessel_second_kind": mp.bessely,
    "modified_bessel_first_kind": mp.besseli,
    "modified_bessel_second_kind": mp.besselk,
    "log_modified_bessel_first_kind": lambda v, x: mp.log(mp.besseli(v, x)),
}
SPECIAL_ARGUMENTS = {"acosh": [1.7], "step": [0], "int_step": [0], "lambert_wm1": [-0.2]}
SPECIAL_ARGUMENTS |= dict.fromkeys(["log1m_exp", "std_normal_log_qf"], (-0.9,))
SPECIAL_ARGUMENTS |= dict.fromkeys(["inc_beta", "inv_inc_beta"], (2, 3, 0.4))


@pytest.mark.parametrize(
    "name",
    [name for name in FUNCTIONS if name not in (*LOG_DENSITIES, *CDF_LOGS, *INTERNAL_FUNCTIONS, *OVER_ROWS)],
)
def test_function_matches_mpmath(name):
    arguments = SPECIAL_ARGUMENTS.get(name, [0.7, 0.3, 2.0][: FUNCTIONS[name].arity])
    expected = (MPMATH_REFERENCES.get(name) or getattr(mp, name.replace("arc", "a")))(*arguments)
    for value in evaluate_plain_and_scaled(f"{name}({', '.join(map(str, arguments))})"):
        assert value == pytest.approx(float(expected), rel=1e-13)


@pytest.mark.parametrize(
    ("text", "compute_reference"),
    [
        ("1e300*exp(-x)*1e300", lambda x: mp.mpf(10) ** 600 * mp.exp(-x)),
        ("binom(2000,x)*0.3^x*0.7^(2000-x)", lambda x: mp.binomial(2000, x) * mp.mpf(0.3) ** x * 0.7**1100),
        ("exp(-x) + exp(-x-1) + 0", lambda x: mp.exp(-x) + mp.exp(-x - 1)),
        ("exp(-x-1) - exp(-x)", lambda x: mp.exp(-x - 1) - mp.exp(-x)),
        ("sqrt(abs(-e^(-2x)))/x^x", lambda x: mp.exp(-x) / x**x),
        ("(-x)^301", lambda x: (-x) ** 301),
        ("min(exp(-x), 1)*max(0, exp(-x), -1)", lambda x: mp.exp(-2 * x)),
        ("where(x > 0, exp(-x), 1)", lambda x: mp.exp(-x)),
        ("gamma(x)*factorial(x)*beta(x, x)", lambda x: mp.gamma(x) * mp.factorial(x) * mp.beta(x, x)),
        ("gamma(0.5 - x)", lambda x: mp.gamma(0.5 - x)),
        ("cosh(x)*sinh(-x)*expm1(x)", lambda x: mp.cosh(x) * mp.sinh(-x) * mp.expm1(x)),
        ("erfc(x)*normcdf(-x)*expit(-x)", lambda x: mp.erfc(x) * mp.ncdf(-x) * mp.sigmoid(-x)),
    ],
)
def test_signed_log_beyond_float64(text, compute_reference):
    expected = compute_reference(mp.mpf(900))
    sign, log = Formula(text, ["x"]).signed_log(x=900)
    assert sign == mp.sign(expected)
    assert log == pytest.approx(float(mp.log(abs(expected))), rel=1e-13)


def test_log_of_exp_is_exact():
    assert Formula("exp(-x)", ["x"]).signed_log(x=1e4) == (1, -1e4)
    sign, log = Formula("exp(-A^2*(u-v)^2)", "uv", {"A": 250.1}).signed_log(u=U, v=V)
    assert np.array_equal(log, -(250.1**2) * (U - V) ** 2)
    assert np.array_equal(sign, np.ones((3, 2)))


@pytest.mark.parametrize(
    "text", ["0", "1 - 0.25 - 0.75", "3*5 - 15", "binom(5, 7)", "binom(5, -1)", "0^3", "1/factorial(-2)"]
)
def test_zeros_are_exact(text):
    assert Formula(text, []).signed_log() == (0, -math.inf)


@pytest.mark.parametrize("text", ["sqrt(-1)", "0/0", "inf - inf", "0*inf", "max(log(-1), 1)", "(-8)^0.5"])
def test_undefined_is_nan(text):
    assert np.isnan([Formula(text, [])(), *Formula(text, []).signed_log()]).all()


def test_logarithms_avoid_underflow_and_cancellation():
    assert number("log(exp(-1000) + exp(-1001))", "x") == pytest.approx(-1000 + math.log1p(1 / math.e))
    assert number("log1p(exp(1000))", "x") == 1000
    assert number("log(1 + 1e-9)", "x") == pytest.approx(math.log1p(1e-9), rel=1e-15, abs=0)


def test_name_resolution():
    formula = Formula("lambda*beta*beta(u, 1) + pi", ["u", "v"], {"lambda": 2, "beta": 3, "unused": 1})
    assert formula.names == {"lambda", "beta", "u"}
    assert pickle.loads(pickle.dumps(formula))(u=4, v=0) == pytest.approx(1.5 + math.pi)
    assert free_names("exp(-b*σ) + pi*gamma + gamma(a) + b") == ["b", "σ", "gamma", "a"]
    assert {"pi", "e", "inf"} == CONSTANTS
    with pytest.raises(InputError, match="'e' is already defined"):
        Formula("e", ["e"])


def test_result_does_not_alias_input():
    assert not np.shares_memory(Formula("u", ["u"])(u=U), U)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u² + sigm", "'sigm' at column 6 .* did you mean sigma"),
        ("2u + epx(u)", "'epx' at column 6 .* did you mean exp"),
        ("u(1 - u)", r"write u\*\("),
        ("exp + 1", "call the function"),
        ("exp(u, 2)", "given 2 arguments .* give it 1"),
        ("max(u)", "2 or more"),
        ("u = 1", "column 3 .* =="),
        ("exp((u)", "never closed at column 4"),
        ("u)", "is unmatched"),
        ("u +", "ends unexpectedly"),
        ("u sigma", "operator is missing"),
        ("0,5*u", "decimals with a point"),
        ("1 + not u", "unexpected at column 5"),
        ("u/2sigma", "ambiguous"),
        ("e^-2u", "ambiguous"),
        ("|u|", "abs"),
        (" ", "empty"),
        ("u.real", "not allowed"),
        ("u[0]", "round brackets"),
        ("open('f')", "not allowed"),
        ("(lambda: 1)()", "not allowed"),
        ("max(u, key=u)", "not allowed"),
        ("max(u for u in u)", "operator is missing"),
        ("max(*u)", "value is missing"),
    ],
)
def test_invalid_formula_raises_input_error(text, message):
    with pytest.raises(InputError, match=message):
        Formula(text, ["u"], {"sigma": 1})


def test_constant_formula_evaluation():
    assert number("1/(2e)", "eps") == 1 / (2 * math.e)
    assert [number(text, "x") for text in ("1e-6", "2pi", " -3", "1/4")] == [1e-6, 2 * math.pi, -3, 0.25]
    for text in ("9^9^9^9", "0/0", "1e999", "abc", ""):
        with pytest.raises(InputError, match=r"^--eps "):
            number(text, "--eps")


def test_long_formulas_within_the_limits():
    formula = pickle.loads(pickle.dumps(Formula("+".join(["u"] * MAX_TERMS), ["u"])))
    assert formula(u=1) == MAX_TERMS
    assert formula.signed_log(u=1)[1] == pytest.approx(math.log(MAX_TERMS))
    half = MAX_DEPTH // 2 - 1
    for opening in ("log(exp(", "abs(abs(", "(0<(1*"):
        assert evaluate_plain_and_scaled(opening * half + "u" + "))" * half, u=1) == pytest.approx((1, 1))


@pytest.mark.parametrize(
    "text",
    [
        "1" * (MAX_LENGTH + 1),
        "(" * 500 + "1" + ")" * 500,
        "-" * 9000 + "1",
        "2^" * 500 + "2",
        "1+" * 9000 + "1",
    ],
    ids=["length", "brackets", "signs", "powers", "terms"],
)
def test_oversized_formula_raises_limit_error(text):
    with pytest.raises(LimitError):
        Formula(text, [])


def test_scipy_is_imported_only_when_needed():
    code = (
        "import sys; from gridmix.formulas.formula import Formula; "
        "Formula('exp(1)', [])(); sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


TEXT_FRAGMENTS = [*"uv+-*/^%(),<=. 20²π!", "not ", " and ", "1e308", "inf", "exp(", "log(", "max(", "gamma("]
TEXT_FRAGMENTS += ["|", "sum(", "exponential_lpdf("]


@settings(max_examples=300)
@given(st.text(max_size=12) | st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=10).map("".join))
def test_arbitrary_text_evaluates_or_raises_one_line_error(text):
    try:
        formula = Formula(text, "uv")
    except GridmixError as error:
        lines = str(error).splitlines()
    else:
        lines = [(formula(u=U, v=V), formula.signed_log(u=U, v=V))]
    assert len(lines) == 1


def build_compound_strategy(parts):
    binary = st.builds("({} {} {})".format, parts, st.sampled_from([*"+*/<", "and"]), parts)
    unary = st.builds(str.format, st.sampled_from(["sqrt({})", "exp(-{})", "{}^0.5", "min({}, 2)"]), parts)
    return binary | unary


@settings(max_examples=150)
@given(st.recursive(st.sampled_from(["u", "v", "0", "0.5", "3"]), build_compound_strategy, max_leaves=6))
def test_plain_and_scaled_arithmetic_agree(text):
    np.testing.assert_allclose(*evaluate_plain_and_scaled(text, u=np.abs(U), v=V), rtol=1e-9)


@pytest.mark.parametrize("method", [Formula.__call__, Formula.signed_log])
def test_formula_keeps_no_reference_to_inputs(method):
    inputs = np.ones(3)
    reference = weakref.ref(inputs)
    method(Formula("exp(-u) + log(u)", ["u"]), u=inputs)
    del inputs
    assert reference() is None
