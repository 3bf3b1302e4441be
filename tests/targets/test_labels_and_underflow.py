"""An array's labels, and a callable's underflowing tail, are used or rejected, and never dropped."""

import math

import numpy as np
import pytest
import xarray
from refusals import refused

import gridmix as gm
from gridmix.targets.start import start_of

GRID = gm.Grid(a=gm.Integers(0, 2), b=gm.Integers(0, 2))
VALUES = np.arange(1.0, 10).reshape(3, 3)
TRANSPOSED = xarray.DataArray(VALUES.T, dims=("b", "a"))
HAS_LONG_DOUBLE = np.finfo(np.longdouble).minexp < -2000


def test_dimension_names_determine_axis_order():
    for form in ("weights", "density"):
        assert gm.Target(GRID, **{form: TRANSPOSED}).law == pytest.approx(VALUES / 45)
    target = gm.Target(GRID, weights=np.ones((3, 3)))
    assert start_of(target, TRANSPOSED).make() == pytest.approx(VALUES.ravel() / 45)
    assert target.field(TRANSPOSED, "the set").everywhere() == pytest.approx(VALUES.ravel())
    assert gm.Target(weights=TRANSPOSED).grid.names == ("b", "a")
    descending = xarray.DataArray(VALUES[::-1], dims=("a", "b"), coords={"a": [2, 1, 0]})
    assert gm.Target(GRID, weights=descending).law == pytest.approx(VALUES / 45)


def test_unknown_dimension_names_are_rejected():
    with refused("dimensions x, a, and the axes are a, b"):
        gm.Target(GRID, weights=TRANSPOSED.rename(b="x"))
    assert gm.Target(GRID, weights=xarray.DataArray(VALUES)).law == pytest.approx(VALUES / 45)


@pytest.mark.skipif(not HAS_LONG_DOUBLE, reason="long double is float64 here")
def test_underflowing_tail_is_recomputed_in_long_double():
    grid = gm.Grid(dict.fromkeys("uv", gm.Interval(-40, 40, 200)))
    target = gm.Target(grid, density=lambda u, v: np.exp(-(u**2 + v**2) / 2))
    assert target.density.levels == pytest.approx(
        gm.Target(grid, log_density="-(u^2 + v^2)/2").density.levels
    )


def test_underflow_is_rejected_if_it_changes_a_conditional():
    grid = gm.Grid(dict.fromkeys("uv", gm.Interval(-40, 40, 100)))
    with refused("underflows to zero beyond u = .*give its log"):
        gm.Target(grid, density=lambda u, v: math.exp(-(u**2 + v**2) / 2))
    with refused("underflows even at its mode"):
        gm.Target(density=lambda x: 1e-315 * math.exp(-x * x / 2))
    ridge = gm.Target(ridge=lambda d: math.exp(-((50 * d) ** 2)))
    assert "underflows to zero" in ridge.notes[0]


def test_text_labels_determine_state_order():
    grid = gm.Grid(sky=gm.Integers(0, 1, labels=("dry", "wet")))
    weights = xarray.DataArray([3.0, 1.0], coords={"sky": ["wet", "dry"]})
    target = gm.Target(grid, weights=weights)
    assert target.law == pytest.approx([0.25, 0.75])
    for start in (weights, weights.to_series()):
        assert start_of(target, start).make() == pytest.approx([0.25, 0.75])
    assert gm.Target(weights=weights).grid.axes[0].labels == ("wet", "dry")


def test_text_labels_name_the_coordinates_of_a_start():
    start = xarray.DataArray([2, 1], coords={"variable": ["b", "a"]})
    assert start_of(gm.Target(GRID, weights=VALUES), start).name == (1, 2)
