import math
from fractions import Fraction

import numpy as np
import pytest
from refusals import refused

import gridmix as gm

UNIT = gm.Interval(0, 1, 4)


def test_cells_are_sampled_at_their_midpoints():
    grid = gm.Grid(u=gm.Interval(-1, 3, 4), k=gm.Integers(-1, 5, step=3))
    assert grid.values("u").tolist() == [-0.5, 0.5, 1.5, 2.5]
    assert grid.values("k").tolist() == [-1, 2, 5]
    assert [grid.cell(grid.point(cell)) for cell in range(12)] == list(range(12))


@pytest.mark.parametrize(
    ("low", "high", "cells"), [(0, 1, 100), (0, 1, 1000), (-8, 8, 200), (1000, 1001, 100), (-3, 0, 30)]
)
def test_boundary_belongs_to_the_upper_cell(low, high, cells):
    axis = gm.Interval(low, high, cells)
    boundaries = [float(low + Fraction(k * (high - low), cells)) for k in range(cells + 1)]
    assert [axis.index(boundary) for boundary in boundaries] == [*range(cells), cells - 1]
    assert [axis.index(boundary - 1e-9) for boundary in boundaries] == [None, *range(cells)]


@pytest.mark.parametrize(
    ("construct", "match"),
    [
        (lambda: gm.Interval(1, 0), "empty"),
        (lambda: gm.Interval(0, math.nan), "finite"),
        (lambda: gm.Interval(0, 1e-200), "out of scale"),
        (lambda: gm.Interval(1e16, 1e16 + 2), "out of scale"),
        (lambda: gm.Integers(0, 1, labels=5), "labels"),
        (lambda: gm.Interval(0, 1, 0), "at least 1"),
        (lambda: gm.Interval(0, 1, 2.5), "whole"),
        (lambda: gm.Interval(np.eye(3), 1), "give a number"),
        (lambda: gm.Interval(np.complex128(1j), 1), "give a number"),
        (lambda: gm.Integers(3, 2), "empty"),
        (lambda: gm.Integers(0, 1e30), "too far"),
        (lambda: gm.Integers(0, 1, labels=("a", "a")), "labels"),
        (lambda: gm.Grid(), "no axes"),
        (lambda: gm.Grid(UNIT), "no names"),
        (lambda: gm.Grid({1: UNIT}), "cannot name"),
        (lambda: gm.Grid(pi=UNIT), "cannot name"),
        (lambda: gm.Grid(u=np.eye(3)), "Interval or Integers"),
        (lambda: gm.Grid(u=UNIT).values("v"), "unknown axis"),
    ],
)
def test_invalid_axis_is_rejected(construct, match):
    with refused(match):
        construct()
