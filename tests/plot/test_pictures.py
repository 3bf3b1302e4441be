import io
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from PIL import Image

import gridmix as gm

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "files" / "format-1"


def measure_darkness(figure, ax, points):
    """Return the darkness, from 0 to 1, of the pixels at `points`, in the data coordinates of `ax`."""
    (canvas := FigureCanvasAgg(figure)).draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, :3].mean(axis=2)
    x, y = ax.transData.transform(points).astype(int).T
    return 1 - pixels[y, x] / 255


def find_lines(ax, gid):
    return [line for line in ax.lines if line.get_gid() == gid]


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def build_square_target(log_density, box, cells):
    side = gm.Interval(-box, box, cells)
    return gm.Target(gm.Grid(a=side, b=side), log_density=log_density)


def test_the_first_axis_is_horizontal_and_denser_is_darker():
    weights = np.random.default_rng(0).permutation(np.arange(5.0, 20)).reshape(3, 5)
    figure = gm.plot.snapshots(gm.evolve(gm.gibbs(gm.Target(weights=weights)), steps=1))
    target = figure.axes[-1]
    assert (target.get_xlabel(), figure.axes[0].get_ylabel()) == ("u", "v")
    assert (target.get_xlim(), target.get_ylim()) == ((-0.5, 2.5), (-0.5, 4.5))
    assert (
        np.argsort(measure_darkness(figure, target, list(np.ndindex(3, 5)))).tolist()
        == np.argsort(weights, axis=None).tolist()
    )


@pytest.mark.parametrize("res", [500, 1777])
def test_a_thin_ridge_is_an_unbroken_line(res):
    figure = gm.plot.snapshots(gm.evolve(gm.gibbs(gm.models.diagonal(res / 2, res)), steps=50))
    positions = np.linspace(0.03, 0.97, 400)
    transects = [
        measure_darkness(figure, figure.axes[-1], np.c_[positions, positions + shift])
        for shift in np.linspace(-0.012, 0.012, 15)
    ]
    assert np.max(transects, axis=0).min() > 0.6


def test_the_spike_at_the_start_does_not_hide_the_rest():
    figure = gm.plot.snapshots(gm.evolve(gm.gibbs(gm.models.normal(0, box=4)), (0, 0), steps=2, at=2))
    assert measure_darkness(figure, figure.axes[0], [(0.5, 0.5)]) > 0.25


def test_runs_on_one_plot_are_labelled_by_what_differs():
    target = gm.models.diagonal(3, 20)
    runs = [gm.evolve(gm.gibbs(target, scan=scan)) for scan in ("random", "systematic")]
    (ax,) = gm.plot.tv(*runs).axes
    assert get_legend_labels(ax) == ["random-scan Gibbs", "systematic-scan Gibbs"]
    for line, run in zip(find_lines(ax, "curve"), runs, strict=True):
        np.testing.assert_array_equal(line.get_ydata(), run.tv)


def test_dollar_signs_in_labels_are_not_parsed_as_mathtext():
    labels = ["$1_$", r"$\nothing$", "_hidden"]
    run = gm.evolve(gm.from_matrix(np.full((3, 3), 1 / 3), labels=labels), labels[1])
    for figure in (gm.plot.snapshots(run), gm.plot.distances(run), gm.plot.tv(run, run, run, labels=labels)):
        figure.savefig(io.BytesIO())  # as mathtext, each label would raise here
        assert any("nothing" in text.get_text() for text in figure.findobj(Text))
    assert len(figure.axes[0].get_legend().get_texts()) == 3


def test_the_start_map_is_not_transposed():
    chain = gm.gibbs(gm.Target(weights=np.random.default_rng(2).random((3, 5)) ** 4))
    tv = gm.start_map(chain, 2)
    figure = gm.plot.start_map(chain, tv)
    shades = measure_darkness(figure, figure.axes[0], list(np.ndindex(3, 5)))
    assert (shades.argmax(), shades.argmin()) == (tv.argmax(), tv.argmin())


def test_results_and_figures_show_in_a_notebook():
    run = gm.evolve(gm.gibbs(gm.models.diagonal(10)), observe="u<0.5")
    assert "t_mix = 71" in run._repr_html_()
    assert "u&lt;0.5" in run._repr_html_()
    assert gm.plot.tv(run)._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("count", [1, 3, 8])
@pytest.mark.parametrize("shape", [(4,), (3, 5), (3, 3, 3)])
def test_no_title_overlaps_another_or_leaves_the_figure(count, shape):
    run = gm.evolve(gm.gibbs(gm.Target(weights=np.ones(shape))), at=range(count), observe="1 + " * 30 + "1")
    figure = gm.plot.snapshots(run)
    FigureCanvasAgg(figure).draw()
    boxes = [
        *(ax.get_tightbbox() for ax in figure.axes),
        *(text.get_window_extent() for text in figure.texts + figure.legends),
    ]
    for k, box in enumerate(boxes):
        assert not box.count_overlaps(boxes[:k])
        assert figure.bbox.count_contains(box.corners()) == 4


def test_a_log_scale_ends_above_rounding_error():
    run = gm.evolve(gm.gibbs(gm.models.diagonal(3, 21)), steps=2000)
    assert run.tv[-1] < 1e-14
    assert gm.plot.tv(run, log=True).axes[0].get_ylim()[0] == 1e-12


def test_a_panel_is_cropped_to_the_mass_and_shows_the_contours_and_the_start():
    target = build_square_target("-((a - 20)^2 + (b + 10)^2 / 4) / 2", 50, 400)
    figure = gm.plot.snapshots(gm.evolve(gm.gibbs(target), (25.125, -9.875), at=[1, 9]))
    for ax in figure.axes:
        np.testing.assert_allclose([*ax.get_xlim(), *ax.get_ylim()], [16.2, 25.8, -17.4, -2.6], atol=0.6)
        a, b = find_lines(ax, "target")[0].get_data()
        # A normal has the mass 1 − exp(−r²/2) within r standard deviations.
        enclosed_masses = 1 - np.exp(-((a - 20) ** 2 + (b + 10) ** 2 / 4) / 2)
        np.testing.assert_allclose(enclosed_masses[enclosed_masses < 0.7], 0.5, atol=0.02)
        np.testing.assert_allclose(enclosed_masses[enclosed_masses > 0.7], 0.95, atol=0.01)
        assert (enclosed_masses < 0.7).any() and (enclosed_masses > 0.7).any()  # noqa: PT018
    assert find_lines(figure.axes[0], "start")[0].get_xydata().tolist() == [[25.125, -9.875]]


def test_a_far_start_gets_a_separate_view():
    figure = gm.plot.snapshots(
        gm.evolve(gm.gibbs(build_square_target("-(a^2 + b^2)/2", 100, 500)), (90, 0), at=[1, 30])
    )
    early, late, _ = figure.axes
    assert early.get_xlim()[1] > 90
    assert late.get_xlim()[1] < 5
    (arrow,) = find_lines(late, "start")
    assert (arrow.get_marker(), arrow.get_xdata()[0]) == (">", late.get_xlim()[1])


def test_a_small_distant_mode_stays_in_view():
    target = gm.Target(gm.Grid(x=gm.Interval(-100, 100, 2000)), density="exp(-x^2/2) + 0.02*exp(-(x-30)^2/2)")
    low, high = gm.plot.density(target).axes[0].get_xlim()
    assert -8 < low < -3
    assert 31 < high < 36


def test_spin_panels_have_the_same_scale_with_the_target():
    run = gm.evolve(gm.gibbs(gm.models.ising("cycle:4", beta=0)), "high", at=[1, 4])
    figure = gm.plot.snapshots(run)
    assert len({ax.get_ylim() for ax in figure.axes}) == 1
    for ax in figure.axes:
        np.testing.assert_allclose(
            find_lines(ax, "target")[0].get_ydata()[::2], np.array([1, 4, 6, 4, 1]) / 16
        )
    np.testing.assert_allclose(figure.axes[0].patches[0].get_data().values, [0, 0, 0, 0.5, 0.5], atol=1e-15)
    assert find_lines(figure.axes[0], "start")[0].get_xdata() == [4]


def test_a_title_is_short_however_long_the_formula():
    run = gm.evolve(gm.gibbs(build_square_target("-a^2 - b^2" + " + 0*a*b" * 30, 4, 20)), (0, 0))
    assert gm.plot.snapshots(run).get_suptitle() == "target on a, b; random-scan Gibbs"


def test_the_mixing_time_marker_lies_on_its_curve():
    run = gm.evolve(gm.gibbs(gm.models.normal(0, box=4, res=40)), (1, 1), steps=6)
    (marker,) = find_lines(gm.plot.tv(run).axes[0], "ring")
    assert run.tv[run.t_mix] < 0.95 * run.eps
    assert marker.get_xydata().tolist() == [[run.t_mix, run.tv[run.t_mix]]]


def test_eigenfunctions_have_a_legend_and_no_blank_panel():
    figure = gm.plot.modes(gm.spectrum(gm.gibbs(gm.models.ising("cycle:6")), modes=4))
    # The second and third are Fourier modes of the cycle, which cancel in the magnetisation.
    assert [ax.get_title().split("\n")[0] for ax in figure.axes] == ["slow mode 1", "slow mode 4"]
    assert [text.get_text() for text in figure.legends[0].get_texts()][:2] == ["too much mass", "too little"]
    (ax,) = gm.plot.modes(gm.spectrum(gm.gibbs(gm.models.mixture(res=60)), modes=1)).axes
    assert ax.get_position().width > 0.55


def test_one_panel_pictures_take_axes_and_line_keywords():
    chain = gm.metropolis(gm.Target(gm.Grid(x=gm.Interval(-4, 4, 40)), log_density="-x^2/2"), proposal_sd=1)
    run = gm.evolve(chain, observe="x")
    calls = {
        gm.plot.tv: [run],
        gm.plot.observed: [run],
        gm.plot.autocorrelation: [gm.mixing_time(chain, observe="x")],
        gm.plot.survival: [gm.hitting_time(chain, "x > 0")],
        gm.plot.coupling: [gm.couple(chain)],
        gm.plot.cutoff: [gm.sweep(gm.models.hypercube_weight, {"n": [5]})],
        gm.plot.density: [chain.target],
        gm.plot.start_map: [chain, gm.start_map(chain, 2)],
    }
    for draw, arguments in calls.items():
        ax = (figure := gm.plot.figure()).subplots()
        assert draw(*arguments, ax=ax, c="green", lw=5, label="mine") is figure
        assert (ax.lines[0].get_color(), ax.lines[0].get_linewidth(), ax.get_title()) == ("green", 5, "")
        assert "mine" in get_legend_labels(ax)


def test_curves_added_to_the_same_axes_differ_and_share_the_legend():
    run, ax = gm.evolve(gm.gibbs(gm.models.diagonal(3, 20))), gm.plot.figure().subplots()
    for label in "ab":
        gm.plot.tv(run, ax=ax, label=label)
    assert get_legend_labels(ax) == ["a", "b"]
    assert len({line.get_color() for line in find_lines(ax, "curve")}) == 2


def test_the_animation_is_large_and_finely_shaded():
    run = gm.evolve(gm.gibbs(gm.models.normal(0.5, box=4, res=100)), (2, 2), steps=5, animate=True)
    gm.plot.animation(run, file := io.BytesIO())
    with Image.open(file) as gif:
        assert (gif.width, gif.n_frames) == (1200, 5)
        gif.seek(4)
        panel = np.asarray(gif.convert("RGB"))[100:480, 110:510].reshape(-1, 3)
    assert len(np.unique(panel[panel[:, 0] == panel[:, 2], 0])) > 120


def test_pyplot_registers_requested_figures_but_not_saved_ones(tmp_path):
    script = f"""
import matplotlib.pyplot as plt, gridmix as gm
plt.switch_backend("svg")
run = gm.load({str(FORMAT_1_DIRECTORY / "run.npz")!r})
gm.save(run, {str(tmp_path)!r})
assert not plt.get_fignums()
assert gm.plot.snapshots(run) is plt.gcf() and len(plt.get_fignums()) == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("kind", ["run", "mixing", "sweep", "hitting", "coupling"])
def test_format_1_results_are_drawn_regardless_of_rcparams(kind, tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "text.latex.preamble": r"\undefined"}):
        pictures = [
            path
            for path in gm.save(gm.load(FORMAT_1_DIRECTORY / f"{kind}.npz"), tmp_path)
            if path.suffix == ".png"
        ]
        assert matplotlib.rcParams["text.usetex"]
    assert pictures
    for path in pictures:
        with Image.open(path) as picture:
            assert np.asarray(picture.convert("L")).mean() < 254


@pytest.mark.parametrize("sampler", [gm.gibbs, lambda target: gm.metropolis(target, proposal_sd=1)])
def test_pooling_a_long_axis_keeps_the_cells_that_hold_the_mass(sampler, tmp_path):
    grid = gm.Grid(a=gm.Interval(-150, 150, 1500), b=gm.Interval(-3, 3, 12))
    run = gm.evolve(sampler(gm.Target(grid, log_density="-(a - b)^2/2 - b^2/2")), (99, 0), at=[0, 3], steps=3)
    gm.save(run, tmp_path, pictures=False)
    pictures = gm.load(tmp_path).snapshots
    edges = pictures.panels[0].edges(0)
    assert len(edges) <= 513
    np.testing.assert_allclose(np.diff(edges)[np.abs(edges[:-1]) < 5], 0.2)
    for t, (picture,) in zip(run.at, pictures.laws, strict=False):
        pooled = [np.histogram(grid.values("a"), edges, weights=line)[0] for line in run.law(t).T]
        np.testing.assert_allclose(picture.T, pooled, atol=1e-15)


def test_a_run_has_a_panel_for_each_kind_of_distance():
    chain = gm.gibbs(gm.models.normal(0.8, box=5, res=30))
    run = gm.evolve(chain, (2, 2), distance=["marginal", "w1", "kl"])
    _, joint, marginal, w1 = gm.plot.distances(run).axes
    assert (get_legend_labels(joint), get_legend_labels(marginal)) == (["TV", "KL"], ["u", "v"])
    np.testing.assert_array_equal(marginal.lines[1].get_ydata(), run.marginal_tv["v"])
    np.testing.assert_array_equal(w1.lines[0].get_ydata(), run.w1["u"])


def test_a_biased_chain_is_drawn_beside_the_true_target():
    chain = gm.from_matrix(np.full((2, 2), 0.5), target=gm.Target(weights=[1, 3]))
    run = gm.evolve(chain, steps=2)
    (ax,) = gm.plot.tv(run).axes
    assert get_legend_labels(ax)[:2] == ["to its own law", "to the target"]
    assert [line.get_ydata()[-1] for line in ax.lines[:2]] == pytest.approx([0, 0.25])
    last = gm.plot.snapshots(run).axes[-2]
    assert last.get_title() == "t = 2\nTV = 0.25"
    np.testing.assert_allclose(find_lines(last, "target")[0].get_ydata()[::2], [0.25, 0.75])


def test_each_observed_function_gets_a_separate_curve():
    chain, functions = gm.gibbs(gm.models.normal(0.5, box=6, res=60)), ["u", "v^2" + " + 0*u" * 9]
    first, second = gm.plot.observed(gm.evolve(chain, (2.1, 2.1), steps=60, observe=functions)).axes
    assert (first.get_ylabel(), second.get_ylabel()) == ("mean of u", "mean of function 2")
    np.testing.assert_allclose(second.lines[0].get_ydata()[[0, -1]], [2.1**2, 1], atol=1e-4)
    (ax,) = gm.plot.autocorrelation(gm.mixing_time(chain, (0, 0), observe=functions)).axes
    assert get_legend_labels(ax) == ["u", "function 2"]
    # Half the steps keep u, and the rest redraw it with correlation ρ².
    assert ax.lines[0].get_ydata()[1] == pytest.approx((1 + 0.5**2) / 2, abs=1e-6)
    assert ax.get_xlim()[1] < 40


def test_a_panel_annotates_the_atom_at_the_start():
    run = gm.evolve(gm.rwm(build_square_target("-(a^2 + b^2)/2", 5, 75), sd=2), (0, 0), at=[1, 2, 30])
    # From the mode a step is accepted with probability 1/(1 + sd²).
    notes = [ax.texts[0].get_text() for ax in gm.plot.snapshots(run).axes]
    assert notes == ["≈ 80% at the start", "≈ 64% at the start", "", ""]


def test_bad_arguments_are_named():
    target = gm.models.diagonal(3, 20)
    run = gm.evolve(gm.gibbs(target), steps=2)
    with pytest.raises(gm.InputError, match="runs contains a Target"):
        gm.plot.tv(run, target)
    with pytest.raises(gm.InputError, match="runs contains no run"):
        gm.plot.snapshots([])
    with pytest.raises(gm.InputError, match="labels has length 1 for 2 runs"):
        gm.plot.tv(run, run, labels=["a"])
    with pytest.raises(gm.InputError, match="law has 9 entries"):
        gm.plot.density(target, np.ones((3, 3)) / 9)
