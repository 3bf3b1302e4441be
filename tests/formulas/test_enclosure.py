"""A formula's interval bounds and its concavity, against its values at sampled points."""

import numpy as np
import pytest

from gridmix.formulas.concavity import is_concave
from gridmix.formulas.distributions import LOG_DENSITIES
from gridmix.formulas.enclosure import Encloser
from gridmix.formulas.formula import Formula
from gridmix.formulas.functions import FUNCTIONS, INTERNAL_FUNCTIONS, OVER_ROWS
from gridmix.formulas.graph import create_variable

DATA = {"t": [0.5, 1.0, 4.0], "k": [0.0, 1.0, 3.0]}
ARGUMENTS = ("x", "y", "(x*y + 0.5)", "0.7")
CALLS = [
    f"{name}({', '.join((('2', 'y', '0.7', '1') if 'pmf' in name else ARGUMENTS)[: function.arity or 2])})"
    for name, function in FUNCTIONS.items()
    if name not in {*OVER_ROWS, *INTERNAL_FUNCTIONS} and "_lup" not in name
]
COMPOSITES = [
    "x^3 - x^-2 + y^0.5 + 2^x + x^y + x % y",
    "1/(x - y) + x/y",
    "(x < y)*log(y - x) + (x > 1 or not y > 0)",
    "log(exp(-x^2)*y + 3*exp(x)) + log(1 - Phi(x))",
    "sum(normal_lpdf(k, x*sin(2*pi*t/y), 0.3)) + mean(t*x)",
    "sum(x^k * (1 - x)^(3 - k))",
    "sum(where(t < x, y, -y^2))",
]


def trace_formula(text):
    formula = Formula(text, ("x", "y"), data=DATA if "sum(" in text else None)
    return formula, formula.trace(x=create_variable(0), y=create_variable(1))


@pytest.mark.parametrize("text", CALLS + COMPOSITES)
@np.errstate(all="ignore")
def test_bounds_contain_sampled_values_and_slopes(text):
    (formula, graph), random = trace_formula(text), np.random.default_rng(0)
    low = random.uniform(-3, 3, (300, 2)) * random.choice([0.3, 1], (300, 1))
    high = low + 10 ** random.uniform(-3, 0.5, low.shape)
    bounds = Encloser(graph).compute_bounds(low, high)
    first = low + (high - low) * random.random((10, *low.shape))
    values = np.broadcast_to(formula(x=first[..., 0], y=first[..., 1]), first.shape[:2])
    is_finite = np.isfinite(values)
    assert is_finite.any() or any(word in text for word in ("pmf", "discrete", "binomial"))
    assert (values <= bounds.upper + 1e-6 * (1 + np.abs(values)))[is_finite].all()
    for axis in (0, 1):
        second = first.copy()
        second[..., axis] = low[:, axis]
        differences = values - formula(x=second[..., 0], y=second[..., 1])
        slopes, rounding = differences / (first - second)[..., axis], 1e-4 * (1 + np.abs(values))
        is_outside = (slopes < bounds.gradient_low[:, axis] - rounding) | (
            slopes > bounds.gradient_high[:, axis] + rounding
        )
        assert not (is_outside & np.isfinite(slopes) & ~bounds.may_jump.any(axis=1)).any()


@pytest.mark.parametrize("name", [name for name in LOG_DENSITIES if name.endswith("_lpdf")])
def test_common_densities_have_bounds(name):
    arguments = ", ".join(ARGUMENTS[: FUNCTIONS[name].arity])
    is_special = name in {"exp_mod_normal_lpdf", "von_mises_lpdf"}
    assert Encloser(trace_formula(f"{name}({arguments})")[1]).is_complete != is_special


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sum(bernoulli_logit_lpmf(k > 0, x + y*t)) + normal_lpdf(x, 0, 10)", True),
        ("sum(poisson_log_lpmf(k, x + y*t)) - abs(y)", True),
        ("gamma_lpdf(x, 2, 1) + log(1 - Phi(y)) + log(x < y)", True),
        ("-(x^2 - 1.9*x*y + y^2)", True),
        ("-(x^2 - 2.1*x*y + y^2)", False),
        ("gamma_lpdf(x, 0.5, 1) - y^2", False),
        ("-(x^2 - 1)^2 - y^2", False),
        ("log_mix(0.5, -x^2, -(x - 9)^2) - y^2", False),
        ("-x^2 - y^2 + log(abs(x) > 1)", False),
        ("sum((t - 1)*x^2) - y^4", False),
        ("cauchy_lpdf(x, 0, 1) - y^2", False),
    ],
)
def test_concavity(text, expected):
    assert is_concave(trace_formula(text)[1]) == expected
