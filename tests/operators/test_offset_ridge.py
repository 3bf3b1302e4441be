"""A narrow ridge that misses the corners leaves some lines with almost no mass."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import logsumexp

import gridmix as gm


def build_offset_ridge(row_count, column_count, sharpness):
    grid = gm.Grid(u=gm.Interval(0, 1, row_count), v=gm.Interval(0, column_count / row_count, column_count))
    return gm.Target(grid, log_ridge=f"-({sharpness}*(d - 0.1))^2")


@pytest.mark.parametrize("shape", [(600, 600), (600, 700), (700, 233)])
def test_line_masses_are_sums_over_cells(shape):
    density = build_offset_ridge(*shape, sharpness=250).density
    for k in (0, 1):
        np.testing.assert_allclose(density.lines(k)[0], logsumexp(density.log_masses, axis=k), rtol=1e-13)


def test_memory_is_less_than_one_array_of_cells():
    gm.evolve(gm.gibbs(build_offset_ridge(600, 600, 250)), steps=2)  # compiles
    tracemalloc.start()
    run = gm.evolve(gm.gibbs(build_offset_ridge(8000, 8000, 2000)), "mode", steps=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert run.tv[2] < run.tv[0]
    assert peak < 8000**2  # an eighth of one array of all its cells
