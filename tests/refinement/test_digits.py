"""Summaries print only the digits that an error leaves certain."""

import pytest

from gridmix.results.base import distance_text, held, known_digits


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (0.0787515, 1e-9, "0.0787515"),
        (0.0787515, 4e-6, "0.07875"),
        (0.0500002, 4e-5, "0.0500"),
        (0.99996, 4e-4, "1.000"),
        (918.43, 0.4, "918"),
        (918.43, 4, "~920"),
        (-3e-11, 1e-7, "0"),
        (None, None, "–"),
    ],
)
def test_only_significant_digits_are_printed(value, error, expected):
    assert held(value, error) == expected


def test_distance_below_its_error_is_printed_as_bound():
    assert distance_text(3e-6, error=2e-4) == "< 0.001"


def test_time_with_wide_bounds_is_printed_with_error():
    assert known_digits(1746, (1738, 1754)) == "1746 ± 8"
    assert known_digits(1746, (1715, 1777)) == "1750 ± 40"


def test_number_known_to_be_nonzero_is_not_printed_as_zero():
    assert (held(0.33, 0.1), held(0.045, 0.02), held(3700, 1500)) == ("~0.3", "~0.04", "~4000")
