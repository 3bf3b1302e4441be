"""On unequal cells a picture shows density, and not mass per cell."""

import math

import numpy as np
import pytest
from scipy import stats

import gridmix as gm


@pytest.mark.parametrize(
    ("axis", "formula", "distribution", "max_width"),
    [
        (gm.Interval(), "-log(1 + x^2)", stats.cauchy(), 40),
        (gm.Interval(0, math.inf), "-0.7*log(x) - x", stats.gamma(0.3), 4),
        (gm.Interval(), "-((x - 1e6) / 1e-3)^2 / 2", stats.norm(1e6, 1e-3), 1e-2),
    ],
)
def test_a_curve_is_the_density_and_fills_its_panel(axis, formula, distribution, max_width):
    (ax,) = gm.plot.density(gm.Target(gm.Grid(x=axis), log_density=formula)).axes
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y[10:], distribution.pdf(x[10:]), rtol=0.05, atol=0.002 * ax.get_ylim()[1])
    assert np.ptp(ax.get_xlim()) < max_width
    assert np.diff(distribution.cdf(ax.get_xlim())) > 0.9
    assert np.mean(y > 0.1 * ax.get_ylim()[1]) > 0.1


def test_contours_of_a_heavy_tailed_target_enclose_their_masses():
    target = gm.Target(gm.Grid(x=gm.Interval(), y=gm.Interval()), log_density="-2.5 * log(1 + x^2 + y^2)")
    x, y = gm.plot.density(target).axes[0].lines[0].get_data()
    enclosed_masses = 1 - (1 + x**2 + y**2) ** -1.5
    np.testing.assert_allclose(
        enclosed_masses[enclosed_masses < 0.7], 0.5, atol=0.03
    )  # the peak is a few cells wide
    np.testing.assert_allclose(enclosed_masses[enclosed_masses > 0.7], 0.95, atol=0.01)
    assert np.nanmin(enclosed_masses) < 0.7 < np.nanmax(enclosed_masses)


def test_the_funnel_is_visible_at_both_high_and_low_density():
    (image,) = gm.plot.density(gm.models.funnel()).axes[0].images
    shades, (left, right, low, high) = image.get_array(), image.get_extent()
    neck, mouth = (
        shades[
            int(len(shades) * (v - low) / (high - low)), int(shades.shape[1] * (u - left) / (right - left))
        ]
        for u, v in ((0, -3), (2, 2))
    )
    assert neck > 0.8
    assert 0.05 < mouth < 0.4
