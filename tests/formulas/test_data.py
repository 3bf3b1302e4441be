"""Sums over data columns, and the validation of those columns."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

from gridmix.errors import InputError
from gridmix.formulas.formula import Formula, free_names
from gridmix.formulas.graph import create_variable, iterate_nodes

RANDOM = np.random.default_rng(3)
X, Y = RANDOM.integers(5, size=700) * 1.0, RANDOM.normal(size=700).round(1)
DATA = {"x": X, "y": list(Y), "label": ["a"] * 700}
A, B = np.linspace(-1, 1, 30)[:, None], np.linspace(0.5, 2, 40)
ROWS_X, ROWS_Y = X[:, None, None], Y[:, None, None]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sum(normal_lpdf(y | a*x, b))", stats.norm.logpdf(ROWS_Y, A * ROWS_X, B).sum(0)),
        ("sum(1) + sum(a)", 700 + 700 * A),
        ("mean(x) + mean(2)", X.mean() + 2),
        ("sum((y - sum(y)/sum(1))^2)", 700 * Y.var()),
        ("sum((y - a - b*(x - mean(x*b)))^2)", ((ROWS_Y - A - B * (ROWS_X - X.mean() * B)) ** 2).sum(0)),
        ("sum((x > 0)*log(x)*b) - sum(y < a)", np.log(X[X > 0]).sum() * B - (ROWS_Y < A).sum(0)),
        ("sum(where(x == 2, a, -y))", np.where(ROWS_X == 2, A, -ROWS_Y).sum(0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sums_match_numpy(text, expected):
    formula = pickle.loads(pickle.dumps(Formula(text, "ab", data=DATA)))
    sign, log = formula.signed_log(a=A, b=B)
    for values in (formula(a=A, b=B), sign * np.exp(log)):
        assert values.shape == np.shape(expected)
        np.testing.assert_allclose(values, expected, rtol=1e-11)


def test_sum_keeps_terms_that_would_underflow():
    actual = Formula("log(sum((y > 0)*exp(-(a - y)^2)))", "a", data=DATA)(a=100)
    assert actual == pytest.approx(special.logsumexp(-((100 - Y[Y > 0]) ** 2)), rel=1e-13)


def test_repeated_rows_are_merged():
    formula = Formula("sum(poisson_lpmf(x, b))", "b", data=DATA)
    np.testing.assert_allclose(formula(b=B), stats.poisson.logpmf(X[:, None], B).sum(0))
    row_counts = [node.row_count for node in iterate_nodes(formula.trace(b=create_variable(0)))]
    assert max(row_counts) == len(set(X))


def test_memory_does_not_grow_with_the_rows():
    formula = Formula("sum(normal_lpdf(y, a, b))", "ab", data={"y": RANDOM.normal(size=1000)})
    a, b = np.ix_(np.linspace(-1, 1, 150), np.linspace(1, 2, 150))
    tracemalloc.start()
    values = formula(a=a, b=b)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * values.nbytes


def test_columns_are_not_free_names():
    assert free_names("sum(normal_lpdf(y | a + b*x, s))", DATA) == ["a", "b", "s"]
    assert Formula("sum(y*a)", "ab", data=DATA).names == {"a"}


@pytest.mark.parametrize(
    ("text", "data", "message"),
    [
        ("normal_lpdf(y, a, 1)", DATA, r"column 'y' is outside any sum at column 13 .* put sum\(…\)"),
        ("sum(y) + x", DATA, "'x' is outside any sum"),
        ("sum(y*a)", None, "no data to sum over .* --data"),
        ("sum(lable)", DATA, "did you mean label"),
        ("sum(label)", DATA, "'label' is not numeric"),
        ("sum(a)", {"a": [1]}, "both a column of the data and a variable"),
        ("sum(e*a)", {"e": [1]}, "both a column of the data and a constant"),
        ("sum(y)", {"y": [1, None, 2]}, "'y' has no finite value in row 2"),
        ("sum(y)", {"y": np.ma.array([1, 2], mask=[0, 1])}, "'y' has no finite value in row 2"),
        ("sum(x*y)", {"x": [1], "y": [1, 2]}, "x has 1, y has 2"),
        ("sum(y)", {"y": []}, "one number per row"),
        ("sum(x, y)", DATA, "give it 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_data_raises_input_error(text, data, message):
    with pytest.raises(InputError, match=message):
        Formula(text, "a", data=data)
