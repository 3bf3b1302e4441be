"""Log-densities that are built without a grid."""

import math

import numpy as np
import pytest
from refusals import refused
from scipy import stats

from gridmix.densities.parsing import parse_density
from gridmix.densities.support import VariableRange


def test_formula_with_parameters_and_data_matches_scipy():
    y, means = [0.5, 2.0, -1.0], np.array([[0.0], [1.0]])
    parsed = parse_density("sum(normal_lpdf(y | m, c*s))", parameters={"c": 2}, data={"y": y})
    assert parsed.density.names == ("m", "s")
    values = parsed.density.compute_values(means, [-1, 0.5])
    assert values[:, 1] == pytest.approx(stats.norm.logpdf(y, means).sum(axis=1))
    assert values[:, 0].tolist() == [-math.inf] * 2


def test_construction_evaluates_nothing():
    def fail_test(x):
        pytest.fail("the density was evaluated")

    assert parse_density(fail_test).density.support == (VariableRange(),)
    assert parse_density("x").density.compute_values(3) == 3  # improper


@pytest.mark.parametrize(
    ("definition", "form"),
    [
        ("exp(u - v)", "density"),
        (lambda v, u: math.exp(u - v), "density"),
        ("exp(d)", "ridge"),
        (lambda d: d, "log_ridge"),
    ],
)
def test_u_and_v_lie_on_the_closed_unit_square(definition, form):
    density = parse_density(definition, form).density
    assert density.compute_values([0, 1, 1.5], 0.25) == pytest.approx([-0.25, 0.75, -math.inf])


def test_callable_gets_integers_and_may_fail_outside_its_domain():
    support = {"k": VariableRange(is_integer=True)}
    density = parse_density(lambda k: 1 / math.factorial(k), "density", support).density
    assert density.compute_values([-1, 0, 3]) == pytest.approx([-math.inf, 0, -math.log(6)])


def test_unknown_name_is_rejected():
    with refused("unknown name 'y'"):
        parse_density("x*y", support={"x": VariableRange()})
