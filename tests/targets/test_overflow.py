"""A Python function's overflow is not mistaken for the edge of its support."""

import math

import numpy as np
import pytest
from scipy import special

import gridmix as gm

COVARIATES = np.array([100.0, 120.0])


@pytest.fixture(autouse=True, params=["native", "float64"])
def select_long_double(request, monkeypatch):
    """Windows and Apple silicon have no float wider than float64."""
    if request.param == "float64":
        monkeypatch.setattr(np, "longdouble", np.float64)


def compute_logistic_log_density(b):
    return float(np.sum(b * COVARIATES - np.log(1 + np.exp(b * COVARIATES))) - b**2 / 200)


def compute_log_prior(x):
    return -(((x - 700) / 20) ** 2) / 2


@pytest.mark.parametrize(
    "arguments",
    [
        {"log_density": lambda x: np.log(np.exp(x) / (1 + np.exp(x))) + compute_log_prior(x)},
        {"log_density": lambda x: math.log(math.exp(x) / (1 + math.exp(x))) + compute_log_prior(x)},
        {"log_density": lambda x: x - np.log1p(np.exp(x)) + compute_log_prior(x)},
        {"log_density": lambda x: -x - np.log1p(np.exp(-x)) + compute_log_prior(-x)},
        {
            "log_density": lambda x: x - np.log1p(np.exp(x)) + compute_log_prior(x),
            "grid": gm.Grid(x=gm.Interval(600, 800, 400)),
        },
        {"log_density": lambda x, y: x + y - np.log1p(np.exp(x + y)) + compute_log_prior(x) - y**2 / 800},
        {"density": lambda x: np.exp(x) / (1 + np.exp(x)) * np.exp(compute_log_prior(x))},
        {"log_density": compute_logistic_log_density},
        {
            "log_density": lambda x: x * math.log(165) - math.log(special.factorial(x)),
            "grid": gm.Grid(x=gm.Interval(0, math.inf)),
        },
        {"log_density": compute_logistic_log_density, "grid": gm.Grid(b=gm.Interval(-50, 50))},
        {"log_density": compute_logistic_log_density, "grid": gm.Grid(b=gm.Interval(-50, 50, 500))},
        {"log_density": compute_logistic_log_density, "grid": gm.Grid(b=gm.Interval(0, math.inf))},
        {"log_density": lambda x: x - math.log(1 + math.exp(x / 2) * math.exp(x / 2)) + compute_log_prior(x)},
        {
            "log_density": lambda x: x * math.log(165) - np.log(special.gamma(x + 1)),
            "grid": gm.Grid(x=gm.Interval(0, math.inf)),
        },
        {
            "log_density": lambda k: k - np.log1p(np.exp(k)) + compute_log_prior(k),
            "grid": gm.Grid(k=gm.Integers(0, math.inf)),
        },
    ],
)
def test_overflow_that_truncates_mass_is_rejected(arguments):
    with pytest.raises(gm.InputError, match=r"overflows at .* work in logs"):
        gm.Target(**arguments)


@pytest.mark.parametrize(
    ("log_density", "grid", "mean"),
    [
        (lambda x: x - np.logaddexp(0, x) + compute_log_prior(x), None, 700),
        (
            lambda x: x - 2 * np.log1p(np.exp(x)),
            None,
            0,
        ),  # the logistic density, which overflows far from its mass
        (lambda x: -np.exp(1e6 * x), gm.Grid(x=gm.Interval(-1, 1, 100)), -0.5),  # a step function
        (lambda x: np.log(x) - x, None, 2),
        (lambda x: float(-np.exp(1e6 * x)), gm.Grid(x=gm.Interval(-1, 1, 100)), -0.5),
        (lambda x: x - math.exp(x), None, -np.euler_gamma),
        (lambda x: x - 2 * math.log(1 + math.exp(x)), None, 0),
        (lambda x: np.log(x > 0) - x + 1 / (1 + np.exp(x + 1000)), None, 1),  # overflows on both sides of 0
    ],
)
def test_overflow_that_truncates_no_mass_is_accepted(log_density, grid, mean):
    target = gm.Target(grid, log_density=log_density)
    assert target.law @ target.grid.values("x") == pytest.approx(mean, abs=1e-4)


@pytest.mark.parametrize("scale", [1.0, 1e-250, 1e-300, 1e-306])
@pytest.mark.parametrize("exp", [math.exp, np.exp])
def test_underflow_does_not_change_the_moments(scale, exp):
    target = gm.Target(density=lambda x: scale * exp(-abs(x - 1)))
    values = target.grid.values("x")
    assert target.law @ values == pytest.approx(1, abs=1e-4)
    assert target.law @ (values - 1) ** 2 == pytest.approx(2, rel=1e-3)


def test_underflow_between_two_modes_is_recomputed_or_noted():
    def compute_density(x):
        return np.exp(-((x - 40) ** 2) / 2) + np.exp(-((x + 40) ** 2) / 2)

    target = gm.Target(gm.Grid(x=gm.Interval(-50, 50, 1000)), density=compute_density)
    assert target.density.has_holes == any("underflows to zero" in note for note in target.notes)
