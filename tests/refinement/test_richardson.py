"""The error formulas, on sequences whose limits are known."""

import numpy as np
import pytest

from gridmix.refinement.richardson import (
    REFINEMENT_RATIO,
    estimate_cell_error,
    estimate_range_error,
    extrapolate_cells,
    is_diverging,
)

SIZES = REFINEMENT_RATIO ** np.arange(4.0)


def list_differences(values):
    return list(np.diff(values, axis=0))


@pytest.mark.parametrize("declared_order", [2, np.inf])
@pytest.mark.parametrize("grid_count", [3, 4])
@pytest.mark.parametrize(
    "errors", [1 / SIZES, SIZES**-2, SIZES**-4, np.exp(-6 * SIZES), 1 / SIZES - SIZES**-2 / 4]
)
def test_cell_error_covers_true_error(errors, grid_count, declared_order):
    assert (
        estimate_cell_error(list_differences(errors[:grid_count]), declared_order) >= errors[grid_count - 1]
    )


@pytest.mark.parametrize(
    ("order", "declared_order"), [(0.5, 2), (1, 2), (2, 2), (2, np.inf), (4.001, np.inf)]
)
def test_cell_error_in_asymptotic_range_is_true_error_times_safety_factor(order, declared_order):
    errors = SIZES**-order
    assert estimate_cell_error(list_differences(errors), declared_order) == pytest.approx(
        1.5 * errors[-1], rel=1e-3
    )


def test_declared_order_caps_observed_order():
    differences = list_differences(SIZES**-5)
    assert estimate_cell_error(differences, 2) > 3 * estimate_cell_error(differences, np.inf)


def test_cell_error_covers_most_erratic_sequences():
    errors = np.random.default_rng(0).uniform(size=(4, 20_000)) / SIZES[:, None] ** 2
    assert np.mean(estimate_cell_error(list_differences(errors)) >= errors[-1]) > 0.97


@pytest.mark.parametrize("power", [0.5, 1, 2, 6])
def test_range_error_covers_remaining_differences(power):
    values = 1 + 0.05 * SIZES**-power
    assert values[-1] - 1 <= estimate_range_error(list_differences(values)) <= 11 * (values[-1] - 1)
    assert not is_diverging(list_differences(values), values[-1])


@pytest.mark.parametrize("values", [SIZES, 40 + np.log(SIZES), 1 / SIZES, SIZES**-0.5, np.exp(-9 * SIZES)])
def test_sequence_that_tends_to_infinity_or_zero_diverges(values):
    assert is_diverging(list_differences(values), values[-1])


@pytest.mark.parametrize("grid_count", [3, 4])
@pytest.mark.parametrize(
    "errors", [SIZES**-2, SIZES**-2 - SIZES**-3 / 4, SIZES**-2 + 0.3 / SIZES, SIZES**-2.7]
)
def test_extrapolated_value_is_nearer_and_within_its_error(errors, grid_count):
    correction, error = extrapolate_cells(list_differences(errors[:grid_count]), 2)
    assert abs(errors[grid_count - 1] + correction) < min(error, errors[grid_count - 1])


@pytest.mark.parametrize("errors", [1 / SIZES, SIZES**-4, [0, 3, 2, 1.6], [1, 1, 1], [1, 0.4]])
def test_only_declared_order_is_extrapolated(errors):
    assert extrapolate_cells(list_differences(errors), 2) is None
