"""The requirements that samplers and analyses can put on an adaptive grid."""

import math

import numpy as np
import pytest
from refusals import refused
from scipy import stats

import gridmix as gm
from gridmix.targets.start import Point, start_of, start_point

NORMAL = gm.models.normal(0.9)
BOXED = gm.models.normal(0.9, box=6)


def compute_variance(target, name):
    values, masses = target.grid.values(name), target.marginal(name)
    return masses @ (values - masses @ values) ** 2


@pytest.mark.parametrize("target", [NORMAL, gm.models.funnel(), gm.models.beta_binomial(5, 0.1, 0.1)])
def test_a_graded_axis_is_one_smooth_map(target):
    name, axis = target.grid.names[-1], target.grid.axes[-1]
    edges, indices = target.grid.edges(name), np.linspace(0, axis.size * 0.7, 57)
    assert (edges[0], edges[-1]) == (axis.low, axis.high)
    assert (np.diff(edges) > 0).all()
    assert axis.positions(axis.values(indices)) == pytest.approx(indices, abs=1e-6)
    slopes = (axis.values(indices + 1e-3) - axis.values(indices - 1e-3)) / 2e-3
    assert axis.widths(indices) == pytest.approx(slopes, rel=1e-3)
    assert [axis.index(x) for x in target.grid.values(name)[::7]] == list(range(0, axis.size, 7))


@pytest.mark.parametrize("target", [NORMAL, BOXED])
def test_fineness_multiplies_the_cells(target):
    finer = target.regridded(gm.GridRequest(fineness=1.5))
    assert finer.grid.shape == pytest.approx([1.5 * n for n in target.grid.shape], abs=1)


def test_depth_widens_the_range_and_keeps_the_cells():
    deeper = NORMAL.regridded(gm.GridRequest(depth=2))
    assert deeper.grid.axes[0].high > 1.3 * NORMAL.grid.axes[0].high
    assert np.median(deeper.grid.widths("u")) == pytest.approx(np.median(NORMAL.grid.widths("u")), rel=0.15)


def test_depth_exposes_an_infinite_variance_and_converges_on_a_finite_one():
    def compute_variances(formula):
        target = gm.Target(log_density=formula)
        return [
            compute_variance(target.regridded(gm.GridRequest(depth=d, functions=("x",))), "x")
            for d in (1, 1.5, 2.25)
        ]

    first, second, third = compute_variances("-1.5*log(1 + x^2)")
    assert third > 1.4 * second > 1.4**2 * first
    assert compute_variances("-2*log(1 + x^2/3)") == pytest.approx([3, 3, 3], rel=1e-6)


def test_the_grid_covers_the_tail_of_an_observed_function():
    target = gm.Target(log_density="-x^2/2").regridded(gm.GridRequest(functions=("exp(2*x)",)))
    assert target.law @ np.exp(4 * target.grid.values("x")) == pytest.approx(math.exp(8), rel=1e-6)


@pytest.mark.parametrize("target", [NORMAL, BOXED])
def test_a_crude_request_gives_few_cells_within_the_width_limit(target):
    crude = target.regridded(gm.GridRequest(1e-3, widest=(0.2, 0.25)))
    assert crude.grid.size < 4500
    width_ratios = [
        crude.grid.widths(name).max() / max_width for name, max_width in (("u", 0.2), ("v", 0.25))
    ]
    assert math.prod(width_ratios) <= 1
    assert max(width_ratios) <= 1.18
    assert compute_variance(crude, "u") == pytest.approx(1, rel=1e-3)


def test_a_heavy_tail_is_graded_to_respect_the_cell_limit():
    crude = gm.Target(density="1/(1 + x^2)").regridded(gm.GridRequest(1e-3, widest=(0.2,)))
    assert crude.grid.size <= 4000
    assert crude.grid.widths("x")[np.abs(crude.grid.values("x")) < 25].max() <= 0.2
    assert crude.log_z == pytest.approx(math.log(math.pi), abs=1e-4)


@pytest.mark.parametrize("point", [(3.0, 3.0), (0.0, 0.0), (-40.0, 25.0)])
def test_the_first_start_is_a_midpoint_and_its_path_is_resolved(point):
    target = NORMAL.regridded(gm.GridRequest(points=(point,)))
    start = start_of(target, point)
    assert isinstance(start, Point)
    assert start.name == point
    line = target.density.log_masses[:, start.cell % target.grid.shape[1]]
    probabilities, values = np.exp(line - line.max()), target.grid.values("u")
    assert np.average((values - 0.9 * point[1]) ** 2, weights=probabilities) == pytest.approx(0.19, rel=1e-5)


def test_level_sets_cover_the_opposite_tail():
    target = gm.Target(log_density="-x^2/2").regridded(
        gm.GridRequest(1e-3, points=((20.0,),), level_sets=True)
    )
    assert target.grid.axes[0].low < -20


@pytest.mark.parametrize("target", [NORMAL, BOXED, gm.Target(ridge="exp(-(9*d)^2)")])
def test_a_start_between_midpoints_keeps_its_mean(target):
    start = start_of(target, "v=0.25, u=0.123")
    assert start.name == (0.123, 0.25)
    assert [start.mean(target.field(name, name)) for name in "uv"] == pytest.approx([0.123, 0.25])
    assert start.line_masses(0) == pytest.approx(start.make().reshape(target.grid.shape).sum(axis=0))


def test_starts_by_name_and_off_the_grid():
    assert start_point(NORMAL, {"v": 1e6, "u": "1/2"}) == (0.5, 1e6)
    assert [start_point(NORMAL, start) for start in ("bulk", "low", np.hypot, np.ones((2, 2)))] == [None] * 4
    for start, message in [
        ("u=1", "no value for v"),
        ("u=1,w=2", "unknown axis"),
        ("u=1,u=2,v=0", "more than one"),
        ("uniform", "no uniform law"),
    ]:
        with refused(message):
            start_of(NORMAL, start)


def test_the_bulk_and_mode_are_defined_by_density():
    target = gm.Target(log_density="-log(x) - log(x)^2/2")
    assert start_of(target, "mode").name[0] == pytest.approx(math.exp(-1), rel=0.02)
    (low,), (high,) = (start_of(target, end).name for end in ("low", "high"))
    assert np.diff(stats.lognorm(1).cdf([low, high]))[0] == pytest.approx(0.99, abs=1e-3)
    assert math.log(low * high) == pytest.approx(-2, abs=0.05)  # the density is the same at both ends


def test_a_graded_run_saves_and_loads(tmp_path):
    run = gm.evolve(gm.gibbs(NORMAL), (1, 1), steps=3)
    gm.save(run, tmp_path / "run")
    assert gm.load(tmp_path / "run").snapshots.panels == run.snapshots.panels


def test_a_start_beyond_the_cell_limit_is_rejected():
    with pytest.raises(gm.LimitError, match="start nearer the mode"):
        gm.Target(density="(1 + x^2 + y^2)^-2").regridded(
            gm.GridRequest(1e-3, points=((1e6, 1e6),), widest=(0.2, 0.2))
        )


def test_the_grid_covers_an_initial_distribution():
    run = gm.evolve(
        gm.gibbs(gm.models.normal(0)), lambda u, v: np.exp(-((u - 20) ** 2) - v**2), steps=2, observe="u"
    )
    assert run.observed == pytest.approx([20, 10, 5], rel=1e-5)


def test_the_corners_of_a_mostly_empty_box_are_still_starts():
    box = gm.Interval(-3000, 3000)
    target = gm.Target(gm.Grid(x=box, y=box), log_density="-(x^2 + y^2)/2")
    assert target.grid.axes[0].low > -10
    assert gm.evolve(gm.gibbs(target), "low", steps=1).start == pytest.approx((-3000, -3000), rel=0.1)
