"""The error for a rejected formula names its root cause."""

import re

import pytest

import gridmix as gm
from gridmix import cli

COUNTS = {"y": [16, 18, 22, 25, 27]}
DOSES = {"log.dose": [0.0, 0.5, 1.0], "count": [2, 3, 7]}
REALS = {"y": [1.0, 0.4, -2.9]}
TRIALS = "sum(binomial_lpmf(y | N, p)) + poisson_lpmf(N | 50)"


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        (TRIALS, COUNTS, "give --axis N=0..inf --axis p,"),
        ("sum(binomial_lpmf(y | N + 30, 0.4)) - N/7.3", COUNTS, "N seems to be an integer"),
        ("sum(poisson_lpmf(Y | rate*t))", COUNTS | {"t": [1] * 5}, "did you mean the column y?"),
        ("sum(poisson_log_lpmf(count | a + b*log.dose))", DOSES, "is called log_dose in formulas"),
        (
            "sum(poisson_lpmf(y | lambda))",
            REALS,
            "0.4 in row 2 of the data, but poisson_lpmf takes only whole",
        ),
        ("sum(gamma_lpdf(y | 2, rate))", REALS, "-2.9 in row 3"),
        ("sum(bernoulli_logit_lpmf(y | a))", COUNTS, "takes only 0 or 1"),
        ("log(0*x)", None, "the density is zero at every point that was tried"),
    ],
)
def test_error_names_the_mistake_in_a_log_density(formula, data, message):
    with pytest.raises(gm.InputError, match=re.escape(message)):
        gm.Target(log_density=formula, data=data)


def test_error_suggests_an_axis_for_an_unknown_name():
    with pytest.raises(gm.InputError, match=r"unknown name 'p' .*; add --axis p "):
        gm.Target(gm.Grid(N=gm.Integers(0, 100)), log_density=TRIALS, data=COUNTS)


@pytest.mark.parametrize(("formula", "data"), [("sum(normal_lpdf(y | mu, 1))", REALS), ("-1 - x^2", None)])
def test_error_suggests_log_density_for_a_negative_density(formula, data):
    with pytest.raises(gm.InputError, match="give it with --log-density"):
        gm.Target(density=formula, data=data)


def test_a_variable_may_differ_by_case_from_a_column_that_is_used():
    assert gm.Target(log_density="sum(normal_lpdf(y | Y, 1))", data=REALS).grid.names == ("Y",)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([-2, -1, 1, 2], [0, 0, 1, 1], "as a → ±inf and as b → +inf;"),
        ([1, 2, 3, 4], [0, 0, 1, 1], "as a → -inf and as b → +inf;"),
        ([1, 2, 3, 4], [1, 1, 0, 0], "as a → +inf and as b → -inf;"),
    ],
)
def test_separated_data_diverge_along_their_cone(x, y, message):
    with pytest.raises(gm.InputError, match=re.escape(message)):
        gm.Target(log_density="sum(bernoulli_logit_lpmf(y | a + b*x))", data={"x": x, "y": y})


def test_command_line_error_gives_the_identifier_of_a_column(tmp_path, capsys):
    (path := tmp_path / "data.csv").write_text("log.dose\n1\n2\n")
    assert cli.run(["mixing", "--data", str(path), "--log-density", "-sum((a - log.dose)^2)"]) == 2
    assert "is called log_dose in formulas" in capsys.readouterr().err
