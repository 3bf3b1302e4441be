"""The fields and summaries of results on adaptive grids, and their absence on fixed grids."""

import math
import pickle

import numpy as np
import pytest
from scipy import stats

import gridmix as gm

NORMAL = gm.models.normal(0.6)


def test_fixed_grid_has_no_errors():
    result = gm.mixing_time(gm.gibbs(NORMAL.fixed()), (1, 1))
    assert (result.shape, result.errors, result.unsettled) == (NORMAL.grid.shape, {}, {})


def test_worst_start_in_bulk_lies_on_99_percent_contour():
    result = gm.mixing_time(gm.gibbs(NORMAL))
    u, v = result.start
    assert result.search == "bulk"
    assert (u * u - 1.2 * u * v + v * v) / 0.64 == pytest.approx(stats.chi2.ppf(0.99, 2), rel=2e-3)
    assert u == pytest.approx(v, rel=0.1)


def test_worst_start_time_diverges_on_unbounded_target():
    result = gm.mixing_time(gm.gibbs(NORMAL), "worst")
    assert (result.status, result.t_mix, result.t_mix_bounds) == ("unsettled", None, None)
    assert "keeps growing as the range widens" in repr(result)
    assert result.bulk["t_mix"] == gm.mixing_time(gm.gibbs(NORMAL)).t_mix
    assert result.gap == pytest.approx(0.2, abs=result.errors["gap"])


def test_time_diverges_if_bulk_reaches_pole():
    grid = gm.Grid(x=gm.Interval(), t=gm.Interval(0, math.inf))
    target = gm.Target(grid, log_density="normal_lpdf(x, 0, t) + normal_lpdf(1, x, 1) - t")
    result = gm.mixing_time(gm.gibbs(target))
    assert list(result.unsettled) == ["t_mix"]


def test_cauchy_mean_is_withheld_on_symmetric_grid():
    result = gm.mixing_time(gm.gibbs(gm.Target(density="1/(1 + x^2)")), 0, observe=["x", "atan(x)"])
    x, angle = result.observables
    assert x["observed_stationary"] is result.observed_stationary is None
    assert "mean absolute deviation" in x["unsettled"]["observed_stationary"]
    assert angle["variance"] == pytest.approx(math.pi**2 / 12, abs=angle["errors"]["variance"])


def test_observed_condition_weights_cut_cells_by_volume_fraction():
    result = gm.mixing_time(gm.gibbs(NORMAL), (0, 0), observe="u > 1.12")
    assert (
        abs(result.observed_stationary - stats.norm.sf(1.12)) <= result.errors["observed_stationary"] < 1e-4
    )


def test_fixed_cell_count_on_adaptive_range_is_kept_with_its_error():
    target = gm.Target(log_density="-(x^2 - x*y + y^2)", res=20)
    result = gm.mixing_time(gm.gibbs(target), (0, 0))
    assert result.shape == (20, 20)
    assert abs(result.gap - 0.25) <= result.errors["gap"] < 0.01


def test_distribution_is_rebinned_to_chain_grid_conserving_mass():
    run, u = gm.evolve(gm.gibbs(NORMAL), (12, 12), steps=10), NORMAL.grid.values("u")
    with pytest.warns(gm.GridmixWarning, match="beyond the chain's grid"):
        first, last = run.law(0), run.marginal("u", 10)
    assert first.shape == NORMAL.grid.shape
    assert (first[-1, -1], last.sum()) == pytest.approx((1, 1))
    assert last @ u == pytest.approx(12 * 0.8**10, rel=0.01)


def test_array_start_disables_error_check():
    run = gm.evolve(gm.gibbs(NORMAL), np.ones(NORMAL.grid.shape), steps=2)
    assert (run.shape, run.errors) == (NORMAL.grid.shape, {})
    assert "unchecked" in run.notes[-1]


def test_transition_density_on_adaptive_grid_has_errors():
    result = gm.spectrum(gm.from_kernel(gm.Interval(-8, 8), "exp(-(y - 0.7*x)^2)"), modes=2)
    assert abs(result.gap - 0.3) <= result.errors["gap"] < 1e-5


def test_refine_widens_bounds_that_cut_mass_off():
    result = gm.refine(gm.gibbs(gm.models.normal(0.9, box=2, res=40)), (0, 0))
    assert result.refined[-1]["gap"] == pytest.approx(0.05, rel=1e-3)
    assert "not settled: wider bounds moved" in repr(result)


def test_errors_survive_saving_and_pickling(tmp_path):
    chain = gm.gibbs(NORMAL)
    results = gm.evolve(chain, (2, 2), observe=["u", "v"], distance="kl"), gm.mixing_time(chain, "worst")
    for k, result in enumerate(results):
        gm.save(result, tmp_path / str(k), pictures=False)
        for loaded in (gm.load(tmp_path / str(k)), pickle.loads(pickle.dumps(result))):
            assert loaded.to_json() == result.to_json()
            assert repr(loaded) == repr(result)


def test_narrow_mode_at_computed_constant_is_found():
    target = gm.Target(log_density="log(exp(-x^2/2) + 10000*exp(-(x - sqrt(1900))^2/2e-8))")
    assert gm.mixing_time(gm.gibbs(target), 0, observe="x").observed_stationary == pytest.approx(
        1900**0.5 / 2
    )
