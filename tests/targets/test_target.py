import inspect
import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from refusals import refused

import gridmix as gm
from gridmix import limits

pytestmark = pytest.mark.filterwarnings("ignore::gridmix.GridmixWarning")

GRID = gm.Grid(u=gm.Interval(0, 3, 3), v=gm.Integers(1, 5))
U, V = np.ix_([0.5, 1.5, 2.5], [1, 2, 3, 4, 5])
WEIGHTS = U * np.exp(-V * U)


def assert_masses_proportional(target, weights, rtol=1e-13):
    expected = np.broadcast_to(weights, (3, 5))
    assert_allclose(target.law, expected / expected.sum(), rtol)


@pytest.mark.parametrize(
    "definition",
    [
        {"density": "u * exp(-u*v)"},
        {"density": "c * u * exp(-u*v)", "parameters": {"c": 1e300}},
        {"density": "1e-300 * 1e-300 * u * exp(-u*v)"},
        {"log_density": "log(u) - u*v"},
        {"density": lambda u, v: u * np.exp(-u * v)},
        {"density": lambda v, u: u * np.exp(-u * v)},
        {"density": lambda a, b, c=1: a * np.exp(-a * b * c)},
        {"density": lambda u, v: u * math.exp(-u * v) if u > 0 else 0},
        {"log_density": lambda v, u: math.log(u) - u * v},
        {"log_density": lambda u, v: np.sum([np.log(u), -u * v])},
        {"density": lambda u, v: WEIGHTS[int(u), v - 1]},
        {"density": lambda u, v: math.comb(v, v) * u * np.exp(-u * v)},
        {"weights": WEIGHTS.tolist()},
        {"weights": WEIGHTS * 1e300},
        {"weights": np.asfortranarray(WEIGHTS * 1e-300)},
        {"log_density": np.log(WEIGHTS)},
    ],
)
def test_equivalent_definitions_give_the_same_masses(definition):
    assert_masses_proportional(gm.Target(GRID, **definition), WEIGHTS, 1e-12)


@pytest.mark.parametrize("shift", [1e5, -1e5])
def test_additive_log_constant_changes_masses_only_by_rounding(shift):
    assert_masses_proportional(gm.Target(GRID, log_density=f"{shift} + log(u) - u*v"), WEIGHTS, 1e5 * 2**-51)


@pytest.mark.parametrize("form", [{"log_density": "1.7e308 * (1 - 2*u)"}, {"log_ridge": "-1.7e308 * d"}])
def test_log_differences_may_overflow(form, monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 0)
    target = gm.Target(gm.Grid(u=gm.Interval(0, 1, 3), v=gm.Interval(0, 1, 3)), **form)
    assert target.law[0].sum() == pytest.approx(1)
    assert "too coarse" in target.notes[0]


def test_constants_conditions_and_univariate_functions_broadcast():
    assert_masses_proportional(gm.Target(GRID, density="2"), 1)
    assert_masses_proportional(gm.Target(GRID, density=lambda u, v: 2), 1)
    assert_masses_proportional(gm.Target(GRID, density=lambda u, v: v), V)
    assert_masses_proportional(gm.Target(GRID, density=lambda u, v: u < v), U < V)


def test_underflowing_formula_keeps_its_support():
    grid = gm.Grid(x=gm.Interval(0, 5000, 50))
    log_masses = gm.Target(grid, density="exp(-x)").density.log_masses
    assert_allclose(log_masses, -100.0 * np.arange(50), atol=1e-12)


def test_table_file_keeps_its_labels(tmp_path):
    (path := tmp_path / "weights.csv").write_text(",a,b,c\nlo,1,2,3\nhi,4,0,10\n")
    target = gm.Target(weights=path)
    assert_allclose(target.law, np.array([[1, 2, 3], [4, 0, 10]]) / 20)
    assert gm.evolve(gm.gibbs(target), "lo,c", steps=0).law(0)[0, 2] == 1


@pytest.mark.parametrize(
    ("definition", "match"),
    [
        ({"density": "2 - u"}, "negative at u = 2.5, v = 1"),
        ({"density": lambda u, v: 3.5 - v}, "negative at u = 0.5, v = 4"),
        ({"weights": np.where(U * V == 3, -1, 1)}, "negative at u = 1.5, v = 2"),
        ({"density": "sqrt(4 - v)"}, r"NaN\) at u = 0.5, v = 5"),
        ({"density": "1 / abs(v - 2)"}, "infinite at u = 0.5, v = 2"),
        ({"log_density": "1 / abs(v - 2)"}, "infinite at u = 0.5, v = 2"),
        ({"density": "u > 9"}, "zero in every cell, for instance at u ="),
        ({"ridge": "d"}, "negative at u ="),
        ({"ridge": "0 * d"}, "zero in every cell"),
        ({"ridge": WEIGHTS}, "ridge is an array"),
        ({"density": lambda u, v: math.log(3 - v)}, "ValueError.* at u = 0.5, v = 3"),
        ({"density": lambda u, v: 1 / math.floor(u)}, "ZeroDivisionError.* at u = 0.5"),
        ({"density": lambda u, v: u * np.max([u, v])}, "other points"),
        ({"density": lambda u: u}, "wrong arguments"),
        ({"density": lambda u, v: None}, "NaN|one real number"),
        ({"density": lambda u, v: (u, v)}, "one real number"),
        ({"density": lambda u, v: 1j * u}, "one real number"),
        ({"density": lambda u, v: "1"}, "one real number"),
        ({"density": "uu"}, "uu"),
        ({"density": "u", "parameters": {"u": 1}}, "both an axis and a parameter"),
        ({"ridge": "1", "parameters": {"u": 1}}, "both an axis and a parameter"),
        ({"density": "u", "parameters": [1]}, "dict"),
        ({"weights": WEIGHTS.T}, "shape 5×3"),
        ({"weights": [[1, 2], [3]]}, "not an array"),
        ({"weights": [10**400]}, "not an array"),
        ({"weights": np.ma.masked_less(WEIGHTS, 0.1)}, "masked"),
        ({"weights": []}, "one number per cell"),
        ({}, "exactly one"),
        ({"density": "1", "log_density": "1"}, "exactly one"),
    ],
)
def test_invalid_density_is_rejected(definition, match):
    with refused(match):
        gm.Target(GRID, **definition)


@pytest.mark.parametrize(("axes", "res"), [(1, 10**12), (2, 10**6), (3, 5000), (2, 10**30), (3, 10**200)])
def test_memory_error_suggests_a_resolution_that_fits(axes, res, monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 4e9)
    with refused(r"needs \S+ GB.*use res", gm.LimitError) as error_info:
        gm.Target(gm.Grid(dict.fromkeys("xyz"[:axes], gm.Interval(0, 1, res))), density="x")
    assert 2e9 < 32 * int(re.search(r"use res (\d+)", str(error_info.value))[1]) ** axes <= 4e9


def test_oversized_ridge_integer_grid_and_dense_arrays_are_rejected(monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 4e9)
    with refused("ridge.*use res 3,?[12]", gm.LimitError):
        gm.models.diagonal(1e9)
    with refused("states fit", gm.LimitError):
        gm.Target(gm.Grid(k=gm.Integers(0, 10**12)), density="1")
    chain = gm.gibbs(gm.models.diagonal(1e4, res=100_000))
    for job in (lambda: chain.target.law, chain.matrix, lambda: gm.metropolis(chain.target)):
        with refused("GB", gm.LimitError):
            job()


def test_target_is_immutable_and_has_a_short_signature():
    target = gm.models.diagonal(5)
    with pytest.raises(AttributeError, match="replace"):
        target.parameters = {}
    assert (target.replace(parameters={}).parameters, target.parameters) == ({}, {"A": 5})
    assert len(str(inspect.signature(gm.Target))) < 400


def test_replace_rejects_an_unknown_attribute():
    with refused("unknown attribute of a target 'parameter'; did you mean parameters"):
        gm.Target(weights=[1, 2]).replace(parameter={})


def test_fixed_target_has_the_support_of_its_grid():
    target = gm.Target(log_density="-x^2/2")
    assert target.log_density(100) == -5000
    assert target.fixed().log_density([1, 100]).tolist() == [-0.5, -math.inf]
