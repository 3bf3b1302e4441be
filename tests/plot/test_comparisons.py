import numpy as np
import pytest

import gridmix as gm
from gridmix.plot.style import format_label

NORMAL = gm.Target(gm.Grid(x=gm.Interval(-7, 7, 140)), log_density="-x^2/2")


@pytest.fixture(scope="module")
def sd_sweep():
    sds = [0.5, 1, 2.4, 6, 15]
    return gm.sweep(lambda sd: gm.metropolis(NORMAL, proposal_sd=sd), {"sd": sds}, start=3, observe="x")


def find_lines(ax, gid):
    return [line for line in ax.lines if line.get_gid() == gid]


def test_efficiency_is_drawn_against_the_acceptance_rate(sd_sweep):
    (ax,) = gm.plot.efficiency(sd_sweep).axes
    rates = 2 / np.pi * np.arctan(2 / np.array([row["sd"] for row in sd_sweep.rows]))
    np.testing.assert_allclose(find_lines(ax, "curve")[0].get_xdata(), rates, atol=0.003)
    np.testing.assert_allclose(find_lines(ax, "ring")[0].get_xydata(), [[0.4423, 0.2274]], atol=0.001)
    assert ax.get_title() == "log-density -x^2/2; Metropolis"


def test_a_power_law_is_drawn_only_if_it_fits(sd_sweep):
    assert not find_lines(gm.plot.sweep(sd_sweep).axes[0], "fit")
    quadratic_sweep = gm.sweep(
        lambda A: gm.gibbs(gm.models.diagonal(A, 200)), {"A": [20, 30, 40]}, start="low"
    )
    x, y = np.log(find_lines(gm.plot.sweep(quadratic_sweep).axes[0], "fit")[0].get_data())
    np.testing.assert_allclose(np.diff(y) / np.diff(x), 2, atol=0.05)


def test_a_comparison_has_a_curve_and_a_column_for_each_sampler_that_ran(tmp_path):
    chains = {name: gm.metropolis(NORMAL, proposal_sd=sd) for name, sd in (("wide", 2.4), ("narrow", 0.2))}
    comparison = gm.compare(chains | {"broken": lambda: 1 / 0}, start=3)
    assert {"tv.png", "laws.png"} < {path.name for path in gm.save(comparison, tmp_path)}
    curves = gm.plot.distances(gm.load(tmp_path))
    assert [text.get_text() for text in curves.legends[0].get_texts()] == ["wide", "narrow"]
    assert [ring.get_xdata()[0] for ring in find_lines(curves.axes[0], "ring")] == [
        row["t_mix"] for row in comparison.rows[:2]
    ]
    assert curves.axes[0].get_xscale() == "log"
    distributions = gm.plot.side_by_side(comparison)
    assert len(distributions.axes) == 2 * len(comparison.at)
    assert [ax.get_title().split("\n")[0] for ax in distributions.axes[:2]] == ["wide", "narrow"]
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in distributions.axes}) == 1


def test_a_long_legend_does_not_shrink_the_panels():
    run = gm.evolve(gm.metropolis(NORMAL, proposal_sd=2), 3, steps=5)
    labels = [f"hastings(proposal='exp(normal_lpdf(x_new,0.5*x,{k}.5))')" for k in range(12)]
    figure = gm.plot.distances(*[run] * 12, labels=labels)
    figure.draw_without_rendering()
    assert figure.axes[0].get_window_extent().height / figure.dpi > 2.5


@pytest.mark.parametrize("width", range(16, 30))
def test_a_label_is_never_broken_within_a_number(width):
    lines = format_label("f(proposal=g(x,0.125,1.5e-3,12,000))", width).split("\n")
    assert all(any(number in line for line in lines) for number in ("0.125", "1.5e-3", "12,000"))
