"""Hitting times, where the set's boundary may cut the cells anywhere."""

import pytest

import gridmix as gm


def compute_hitting_time(boundary, axis):
    target = gm.Target(gm.Grid(u=axis, v=axis), log_density="-8*(u^2 - 1.6*u*v + v^2)")
    return gm.hitting_time(gm.gibbs(target), f"u > {boundary}", (0, 0))


def build_aligned_axis(boundary, cells):
    """Return an axis on which 0 is a midpoint and `boundary` is an edge."""
    end = (7 * cells + 0.5) * boundary / (cells + 0.5)
    return gm.Interval(-end, end, 14 * cells + 1)


@pytest.mark.parametrize("boundary", [0.45, 0.6, 0.67])
def test_hitting_mean_is_within_error_for_any_boundary_position(boundary):
    coarse, fine = (
        compute_hitting_time(boundary, build_aligned_axis(boundary, cells)).mean for cells in (25, 50)
    )
    expected, result = (
        fine + (fine - coarse) / ((50.5 / 25.5) ** 2 - 1),
        compute_hitting_time(boundary, gm.Interval()),
    )
    assert abs(result.mean - expected) <= result.errors["mean"] < 5e-3 * expected
    assert result.mean == pytest.approx(expected, rel=5e-4)
