"""The unconstrained scale, against closed forms, quadrature and differences."""

import math

import numpy as np
import pytest
from scipy import integrate, special

from gridmix.densities.parsing import parse_density
from gridmix.densities.support import VariableRange
from gridmix.densities.transform import Transform

RANGES = [
    VariableRange(),
    VariableRange(2),
    VariableRange(high=-1),
    VariableRange(0, 1),
    VariableRange(-3, 5),
]


def test_transform_is_that_of_stan():
    transform = Transform.from_support([*RANGES, VariableRange(0, 9, is_integer=True)])
    point = np.array([0.3, 2.5, -4, 0.2, 3, 7])
    expected = [0.3, math.log(0.5), math.log(3), special.logit(0.2), special.logit(0.75), 7]
    assert transform.unconstrain(*point) == pytest.approx(expected, rel=1e-14)
    assert transform.constrain(*np.array(expected)) == pytest.approx(point, rel=1e-14)


@pytest.mark.parametrize("bounds", RANGES)
def test_log_jacobian_matches_differences(bounds):
    transform, z = Transform.from_support([bounds]), np.linspace(-4, 4, 9)
    derivative = (transform.constrain(z + 1e-5)[0] - transform.constrain(z - 1e-5)[0]) / 2e-5
    assert transform.compute_log_jacobian(z) == pytest.approx(np.log(np.abs(derivative)), abs=1e-8)


def test_constrained_values_stay_within_the_bounds():
    transform = Transform.from_support([VariableRange(-0.1, 0.2)])
    assert transform.constrain(np.array([-800.0, 800.0]))[0].tolist() == [-0.1, 0.2]
    assert transform.compute_log_jacobian(np.array(800.0)) == pytest.approx(math.log(0.3) - 800)


@pytest.mark.parametrize(
    ("definition", "bounds"),
    [
        ("normal_lpdf(x | 1, 2)", VariableRange()),
        ("gamma_lpdf(x | 0.5, 3)", VariableRange(0)),
        ("pareto_lpdf(x | 2, 1.5)", VariableRange(2)),
        ("exponential_lpdf(-1 - x | 2)", VariableRange(high=-1)),
        ("beta_lpdf(x | 0.7, 3)", VariableRange(0, 1)),
        ("-log(8)", VariableRange(-3, 5)),
        (lambda x: math.log(x) - x, VariableRange(0)),
    ],
)
def test_unconstrained_density_integrates_to_one(definition, bounds):
    density = parse_density(definition, support={"x": bounds}).density.to_unconstrained()
    assert density.support == (VariableRange(),)
    z = np.linspace(-60, 60, 1201)
    assert integrate.trapezoid(np.exp(density.compute_values(z)), z) == pytest.approx(1, rel=1e-10)


@pytest.mark.parametrize(
    "definition",
    [
        "gamma_lpdf(s | 3, 2) + beta_lpdf(p | 2, 5) + k*log(s)",
        lambda s, p, k: (2 + k) * np.log(s) - 2 * s + np.log(p) + 4 * np.log1p(-p),
    ],
)
def test_unconstrained_gradient_matches_closed_form(definition):
    support = {"s": VariableRange(0), "p": VariableRange(0, 1), "k": VariableRange(0, 3, is_integer=True)}
    density = parse_density(definition, support=support).density.to_unconstrained()
    assert density.support[2] == support["k"]
    assert density.has_exact_gradient == isinstance(definition, str)
    z = np.array([-30.0, -1, 0, 2, 5])
    gradient = density.compute_gradient([z, z, 2], [2e-5] * 3)
    assert gradient[0] == pytest.approx(5 - 2 * np.exp(z), rel=1e-8)
    assert gradient[1] == pytest.approx(2 - 7 * special.expit(z), rel=1e-8)
