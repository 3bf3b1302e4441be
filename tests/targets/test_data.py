"""Targets from data, against conjugate posteriors."""

import json
import pickle

import pytest
from refusals import refused

import gridmix as gm
from gridmix import cli
from gridmix.formulas.formula import Formula
from gridmix.tables.data import read_data

TRIALS = {"sex": ["male", "female", "male"], "count": [6, 3, 1], "n": [10, 10, 8]}
STAN_DATA = {
    "N": 5,
    "y": [1, 0, 0, 1, 0],
    "a": 3,
    "e": 1,
    "z": [1, 2],
    "X": [[1, 2], [3, 4]],
    "title": "coin",
}
BERNOULLI_FORMULA = "sum(bernoulli_lpmf(y | p)) + beta_lpdf(p | a, 1)"
CSV_WITH_MISSING_VALUES = "y,x,unused\n1,1,\nNA,2,\n3,,\n5,4,\n"


def build_target(formula, data, **options):
    return gm.Target(gm.Grid(p=gm.Interval(0, 1, 2000)), log_density=formula, data=data, **options)


def compute_mean(target):
    return target.marginal("p") @ target.grid.values("p")


@pytest.mark.parametrize(
    "condition", ["sex == 'male'", '"male" == sex', "sex != ‘female’", "“female” ≠ sex", "SEX == 'male'"]
)
def test_text_comparison_selects_rows(condition):
    formula = f"sum(({condition})*binomial_lpmf(count | n, p))"
    assert compute_mean(build_target(formula, TRIALS)) == pytest.approx(8 / 20, rel=1e-6)
    # A false condition times an undefined value is 0.
    original = Formula(f"sum(({condition})*sqrt((Count - 3)^2 - 1)^2)", (), data=read_data(TRIALS))
    assert pickle.loads(pickle.dumps(original))() == original() == pytest.approx(8 + 3)


def test_level_is_taken_literally():
    data = {"age": ["18–24", "a | b, (c)", "O’Hara"], "y": [1, 10, 100]}
    formula = """sum((age == '18–24' or age == "O’Hara")*y + 2*(age == 'a | b, (c)')*y)"""
    assert Formula(formula, (), data=data)() == 121


def test_observed_function_compares_text():
    target = build_target("sum(binomial_lpmf(Count | n, p))", TRIALS)
    values = target.field("p*sum(Sex == 'male')", "the observed function").everywhere()
    assert values == pytest.approx(2 * target.grid.values("p"))


@pytest.mark.parametrize(
    ("term", "data", "message"),
    [
        ("sex == 'Male'", TRIALS, "'Male' does not occur in sex.*its levels are 'female', 'male'"),
        ("sx == 'male'", TRIALS, "'sx' is compared with text.*did you mean sex"),
        ("sex < 'male'", TRIALS, "the text 'male' is not allowed"),
        ("n + sex == 'male'", TRIALS, "the text 'male' is not allowed"),
        ("sex == 'male", TRIALS, "between two quotes"),
        ("sex == 'male'", {"sex": ["male", "Male"]}, "both 'male' and 'Male'"),
        ("sex == 'male'", {"sex": ["male", "male."]}, "both 'male' and 'male.'"),
        ("sex == 'male'", {"sex": ["male", "NA"]}, "--drop-missing"),
        ("COUNT", TRIALS | {"Count": [1, 2, 3]}, "uses no column"),
        ("X", STAN_DATA, "X is not a list of numbers"),
        ("y*z", STAN_DATA, "y has 5, z has 2"),
        ("y*e", STAN_DATA, "both a constant and a column"),
    ],
)
def test_invalid_column_use_is_rejected(term, data, message):
    with refused(message):
        build_target(f"p*sum({term})", data)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("sum(normal_lpdf(Count | m, 1))", "m"),
        ("sum(normal_lpdf(n | Count*count, 1))", "Count"),
        ("sum(normal_lpdf(n | Count, 1)) - Count^2", "Count"),
    ],
)
def test_inferred_axis_is_no_column_in_another_case(formula, expected):
    assert gm.Target(log_density=formula, data=TRIALS).grid.names == (expected,)


def test_scalars_become_parameters():
    target = build_target(BERNOULLI_FORMULA, STAN_DATA)
    assert (compute_mean(target), target.row_count) == (pytest.approx(5 / 9, rel=1e-6), 5)
    assert target.field("N + sum(1)", "the observed function").everywhere()[0] == 10
    assert compute_mean(build_target(BERNOULLI_FORMULA, STAN_DATA, parameters={"a": 1})) == pytest.approx(
        3 / 7, rel=1e-6
    )
    scalars_only = build_target("binomial_lpmf(k | N, p)", {"k": 2, "N": 5, "p": 0.5})
    assert (compute_mean(scalars_only), scalars_only.row_count) == (pytest.approx(3 / 7, rel=1e-6), None)


def test_only_rows_that_the_formula_needs_are_dropped(tmp_path):
    (path := tmp_path / "gaps.csv").write_text(CSV_WITH_MISSING_VALUES)
    with refused("'NA' in row 3, column 1.*--drop-missing"):
        build_target("sum(binomial_lpmf(y | 10, p))", path)
    target = build_target("sum(binomial_lpmf(y | 10, p))", path, drop_missing=True)
    assert (compute_mean(target), target.row_count) == (pytest.approx(10 / 32, rel=1e-6), 3)
    assert target.notes == ("dropped 1 of 4 rows of the data, for a missing value of y",)
    with refused("row 4, column 2 .x. is empty"):
        target.field("p*sum(x)", "the observed function")
    with refused("every row of the data lacks a value of unused"):
        build_target("p*sum(unused)", path, drop_missing=True)


def test_typo_is_not_dropped_as_missing():
    with refused("'1O' at position 2"):
        build_target("p*sum(y)", {"y": [None, "1", "1O"]}, drop_missing=True)


def test_row_count_is_on_every_result(tmp_path, capsys):
    (path := tmp_path / "gaps.csv").write_text(CSV_WITH_MISSING_VALUES)
    options = ["--data", str(path), "--drop-missing", "--log-density", "sum(binomial_lpmf(y | 10, p))"]
    options += ["--axis", "p=0:1", "--no-save"]
    assert cli.run(["mixing", *options, "--res", "200"]) == 0
    assert "; 3 rows of data; 200 cells" in capsys.readouterr().out
    assert cli.run(["sweep", *options, "--over", "res=200,300", "--json"]) == 0
    sweep = json.loads(capsys.readouterr().out)
    assert [entry["row_count"] for entry in (sweep, *sweep["rows"])] == [3, 3, 3]
    target = build_target(BERNOULLI_FORMULA, STAN_DATA)
    assert gm.check(target, target.draw(200, seed=0)).row_count == 5
    assert gm.mixing_time(gm.gibbs(gm.models.diagonal(A=1, res=10))).to_json()["row_count"] is None
