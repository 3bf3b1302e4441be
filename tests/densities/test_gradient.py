"""Gradients of log-densities, against closed forms, mpmath and high-order differences."""

import tracemalloc

import mpmath
import numpy as np
import pytest

import gridmix as gm
from gridmix.densities.parsing import parse_density
from gridmix.densities.support import VariableRange
from gridmix.formulas.functions import FUNCTIONS, INTERNAL_FUNCTIONS, OVER_ROWS

USELESS_SPACING = np.nan  # any use of differences then gives NaN
EIGHTH_ORDER_WEIGHTS = np.array([1 / 280, -4 / 105, 1 / 5, -4 / 5, 0, 4 / 5, -1 / 5, 4 / 105, -1 / 280])


def build_density(text, names="x", data=None):
    return parse_density(text, support=dict.fromkeys(names, VariableRange()), data=data).density


def compute_reference(density, points, axis, spacing=2e-4):
    """Return an eighth-order central difference, which is not finite near the support's edge."""
    offsets = spacing * np.arange(-4, 5)[:, None]
    values = density.compute_values(*(x + offsets * (k == axis) for k, x in enumerate(points)))
    with np.errstate(invalid="ignore"):
        return EIGHTH_ORDER_WEIGHTS @ values / spacing


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - {*INTERNAL_FUNCTIONS, *OVER_ROWS}))
def test_gradient_of_every_function_matches_differences(name):
    names = "abcdf"[: FUNCTIONS[name].arity or 3]
    density = build_density(f"{name}({', '.join(names)})", names)
    candidates = [-1.7, -0.23, 0.0, 0.31, 0.58, 1.0, 1.37, 2.0, 2.83, 3.0, 6.0]
    points = np.random.default_rng(0).choice(candidates, (len(names), 600))
    points = points[:, np.isfinite(density.compute_values(*points))][:, :40]
    assert points.size
    gradient = density.compute_gradient(points, [1e-5] * len(names))
    for axis, partial in enumerate(gradient):
        expected, coarser = (compute_reference(density, points, axis, h) for h in (2e-4, 5e-4))
        is_smooth = np.isfinite(expected) & np.isclose(expected, coarser, rtol=1e-8, atol=1e-9)
        below, centre, above = (
            density.compute_values(*(x + h * (k == axis) for k, x in enumerate(points)))
            for h in (-1e-6, 0, 1e-6)
        )
        is_smooth &= np.abs(above + below - 2 * centre) < 1e-9  # not at a kink
        assert is_smooth.any() or name.endswith("pmf") or not np.isfinite(expected).any()
        assert partial[is_smooth] == pytest.approx(expected[is_smooth], rel=1e-7, abs=1e-8)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name.endswith(("_lpdf", "_lpmf"))])
def test_distributions_have_exact_gradients(name):
    names = "abcdf"[: FUNCTIONS[name].arity]
    density = build_density(f"{name}({', '.join(names)})", names)
    assert density.has_exact_gradient or name == "exp_mod_normal_lpdf"


@pytest.mark.parametrize(
    ("text", "function", "points"),
    [
        ("log(Phi(x))", lambda x: mpmath.log(mpmath.ncdf(x)), [-1e4, -40, 0, 8]),
        ("log(1 - Phi(x))", lambda x: mpmath.log(mpmath.ncdf(-x)), [-8, 40, 1e4]),
        ("-log(1 + exp(x))", lambda x: -mpmath.log1p(mpmath.exp(x)), [-50, 0, 800]),
        (
            "log(exp(-x^2) + 3*exp(-(x - 2)^2))",
            lambda x: mpmath.log(mpmath.exp(-(x**2)) + 3 * mpmath.exp(-((x - 2) ** 2))),
            [-1e3, 1, 1e6],
        ),
        ("student_t_lpdf(x, 3, 0, 1)", lambda x: -2 * mpmath.log(1 + x**2 / 3), [1e-9, 1e9]),
        ("gamma_lpdf(x, 2.5, 1)", lambda x: 1.5 * mpmath.log(x) - x, [1e-12, 1e12]),
        ("where(x > 0, sqrt(x), -x^2)", lambda x: mpmath.sqrt(x) if x > 0 else -(x**2), [-2, 3]),
        ("-abs(x)^1.5", lambda x: -(abs(x) ** 1.5), [-2, 0, 3]),
    ],
)
def test_exact_gradient_in_far_tails(text, function, points):
    (partial,) = build_density(text).compute_gradient([points], [USELESS_SPACING])
    with mpmath.workdps(60):
        expected = [float(mpmath.diff(function, x)) for x in points]
    assert partial == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("text", "function", "points"),
    [
        ("log(Phi(x + 1) - Phi(x))", lambda x: mpmath.log(mpmath.ncdf(-x) - mpmath.ncdf(-x - 1)), [1, 7, 30]),
        ("-log(cosh(x))", lambda x: -mpmath.log(mpmath.cosh(x)), [1, 900]),
    ],
)
def test_gradient_is_accurate_where_the_graph_cancels_or_overflows(text, function, points):
    (partial,) = build_density(text).compute_gradient([points], [4e-5])
    with mpmath.workdps(60):
        assert partial == pytest.approx([float(mpmath.diff(function, x)) for x in points], rel=1e-9)


def test_regression_gradient_matches_closed_form_in_bounded_memory():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(2, 5000))
    a, b, s = rng.uniform(0.5, 2, (3, 700))
    density = build_density("sum(normal_lpdf(y, a + b*x, s)) - a^2", "abs", {"x": x, "y": y})
    assert density.has_exact_gradient
    tracemalloc.start()
    gradient = density.compute_gradient([a, b, s], [USELESS_SPACING] * 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    residuals = y[:, None] - a - b * x[:, None]
    expected = [
        residuals.sum(0) / s**2 - 2 * a,
        x @ residuals / s**2,
        (residuals**2).sum(0) / s**3 - len(x) / s,
    ]
    assert np.array(gradient) == pytest.approx(np.array(expected), rel=1e-10)
    assert peak < residuals.nbytes / 10


@pytest.mark.parametrize(
    "text",
    [
        "log(sum(exp(-(y - a)^2*b)))*mean(y*a)",
        "sum((y - mean(a*y))^2*b) + sum(a*b)",
        "sum(where(y > 1, log(y - 1)*a, b^2)) + sum((a > y) + (b > y))*a",
    ],
)
def test_gradient_of_nested_and_conditional_sums(text):
    density = build_density(text, "ab", {"y": [0.5, 0.5, 2.0, 3.0]})
    points = np.array([[0.7, 2.2, -1.0], [0.3, 1.1, 2.5]])
    for axis, partial in enumerate(density.compute_gradient(points, [USELESS_SPACING] * 2)):
        assert partial == pytest.approx(compute_reference(density, points, axis), rel=1e-9)


@pytest.mark.parametrize("definition", ["log(y) - x^2*y", lambda x, y: np.log(y) - x**2 * y])
def test_gradient_broadcasts_and_is_not_finite_outside_the_support(definition):
    grid = gm.Grid(x=gm.Interval(0, 1, 40), y=gm.Interval(0, 2, 40))
    density = gm.Target(grid, log_density=definition, boxed=False).continuous_density
    x, y = np.array([[0.0], [0.5], [1.0], [1.5]]), np.array([-1.0, 0.5, 2.0])
    gradient = np.array(density.compute_gradient([x, y], [1e-7, 1e-7]))
    expected = np.array([-2 * x * y, 1 / y - x**2])
    assert gradient[:, :3, 1:] == pytest.approx(expected[:, :3, 1:], abs=1e-6)
    assert not np.isfinite(gradient[:, 3]).any()
    assert not np.isfinite(gradient[:, :, 0]).any()
    assert np.isfinite(density.compute_values(x, y)).tolist() == [[False, True, True]] * 3 + [[False] * 3]


def test_ridge_has_an_exact_gradient_and_a_table_has_no_continuous_density():
    density = gm.Target(log_ridge="-(3*d)^2", res=40).continuous_density
    assert density.compute_gradient([0.75, 0.25], [USELESS_SPACING] * 2) == pytest.approx([-9, 9])
    assert gm.Target(weights=[1, 2]).continuous_density is None
