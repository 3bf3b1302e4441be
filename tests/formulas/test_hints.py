"""Hints in the error for an unknown function name."""

import pytest

from gridmix.errors import InputError
from gridmix.formulas.formula import Formula


def get_error_message(name):
    with pytest.raises(InputError, match="unknown function") as error_info:
        Formula(f"{name}(1)", [])
    return str(error_info.value)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("weibul_lccdf", "weibull_lccdf"),
        ("Normal_lpdf", "normal_lpdf"),
        ("negbinomial_lpmf", "neg_binomial_lpmf"),
        ("log_normal_lcdf", "lognormal_lcdf"),
        ("poisson_lupdf", "poisson_lupmf"),
        ("invlogit", "inv_logit"),
        ("sqtr", "sqrt"),
        ("gammaln", "lgamma"),
    ],
)
def test_misspelling_gets_one_suggestion(name, expected):
    assert f"did you mean {expected}?" in get_error_message(name)


@pytest.mark.parametrize(
    "name",
    [
        "hypergeometric_lccdf",
        "poisson_log_lcdf",
        "neg_binomial_1_lpmf",
        "half_normal_lpdf",
        "normal_pdf",
        "normal",
        "normpdf",
        "inv_gaussian_lpdf",
        "geometric_lpmf",
        "multi_normal_lpdf",
        "erfi",
        "erfinv",
        "sinc",
        "phi",
        "cloglog",
        "log1",
        "pow1p",
        "inv_erf",
        "log_sub_exp",
    ],
)
def test_function_with_another_meaning_is_not_suggested(name):
    assert "did you mean" not in get_error_message(name)
