"""Plots of distributions as densities in the user's variables, cropped to the mass, darker for denser."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.plot import titles
from gridmix.plot.convergence import Runs, collect_runs, interpolate_target_tv
from gridmix.plot.layout import SceneRow, draw_scene_rows, wrap_row
from gridmix.plot.raster import Histogram, compute_view
from gridmix.plot.scene import TARGET_STYLE, Scene, SceneRenderer, assign_views, draw_contours, set_view
from gridmix.plot.style import (
    GUIDE_STYLE,
    LABEL_WIDTH,
    TV_LABEL,
    add_legend,
    curve_axes,
    draw_curve,
    figure,
    format_label,
    get_root_figure,
    merge_line_options,
)
from gridmix.results.base import held
from gridmix.targets import panels
lazy from gridmix.chain import Chain
lazy from gridmix.results.base import Pictures
lazy from gridmix.results.run import Run
lazy from gridmix.results.spectrum import Spectrum
lazy from gridmix.targets.target import Target

_DENSITY_PIXELS = 320  # per axis of a single-panel figure
_START_MAP_CONTOUR_COLOUR = "#35b5ac"  # absent from the magma colormap
_MIN_EIGENFUNCTION_NORM = 1e-6  # relative to the largest; one that cancels in a marginal leaves less


def build_scenes(run: Run, steps: Sequence[int], pictures: Pictures, panel_index: int) -> list[Scene]:
    """Build one panel's scene for each of `steps`, and then for the target, which is last in `pictures`."""
    panel = pictures.panels[panel_index]
    *histograms, target = (Histogram(panel, masses[panel_index]) for masses in pictures.laws)
    start = panel.place_of(run.start, list(run.settings["axes"]))
    scenes = []
    for step, histogram in zip(steps, histograms, strict=True):
        title = f"{titles.format_step(step)}\n{titles.format_tv(*interpolate_target_tv(run, step))}"
        scenes.append(Scene(histogram, target, start, title))
    return [*scenes, Scene(target, target, title="target")]


def _build_histogram(target: Target, masses: Floats) -> Histogram:
    """Bin `masses`, which are on the grid of `target`, into the target's first panel."""
    return Histogram(panels.panels(target)[0], panels.pictures(target, masses)[0])


def snapshots(*runs: Runs, labels: Sequence[str] | None = None) -> Figure:
    """Plot each run's distribution at its snapshot steps, followed by the target.

    A row shows the joint distribution on one or two axes, a pairwise marginal on more, or the distribution
    of the model's statistic, such as the magnetisation.

    Parameters
    ----------
    *runs : Run, list of Run or Comparison
        Results of `gm.evolve`, separately or in one list, or one result of `gm.compare`. The steps are those
        of `Run.at`.
    labels : sequence of str, optional
        One row label per run. The default names the settings in which the runs differ.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure with one or more rows per run.

    Examples
    --------
    >>> run = gm.evolve(gm.gibbs(gm.models.diagonal(3, res=20)), at=[1, 5])
    >>> [ax.get_title().splitlines()[0] for ax in gm.plot.snapshots(run).axes]
    ['t = 1', 't = 5', 'target']
    """
    run_list, labels = collect_runs(runs, labels)
    if any(run.snapshots is None for run in run_list):
        raise InputError("a run was interrupted and has no snapshots; plot its curve with gm.plot.tv")
    target_titles = [titles.format_target(run.settings) for run in run_list]
    # Panels with the same target and variables form a group with one view, so that they can be compared.
    groups: dict[tuple[str, tuple[str, ...]], list[Scene]] = {}
    for run, target_title in zip(run_list, target_titles, strict=True):
        for panel_index, panel in enumerate(run.snapshots.panels):
            scenes = build_scenes(run, run.at, run.snapshots, panel_index)
            groups.setdefault((target_title, panel.names), []).extend(scenes)
    group_iterators = {key: iter(assign_views(scenes)) for key, scenes in groups.items()}
    rows: list[SceneRow] = []
    first_row_indices = []
    for run, target_title in zip(run_list, target_titles, strict=True):
        first_row_indices.append(len(rows))
        for panel in run.snapshots.panels:
            rows += wrap_row(
                list(itertools.islice(group_iterators[target_title, panel.names], len(run.at) + 1))
            )
    if len(run_list) == 1 and labels is None:
        return draw_scene_rows(rows, titles.format_result(run_list[0]))
    row_labels = dict(zip(first_row_indices, titles.resolve_labels(run_list, labels), strict=True))
    return draw_scene_rows(rows, target_titles[0] if len(set(target_titles)) == 1 else "", row_labels)


def side_by_side(*runs: Runs, labels: Sequence[str] | None = None) -> Figure:
    """Plot the distributions of runs on one target, with a column per run and a row per common snapshot.

    On more than two axes, the rows are the pairwise marginals at the last common snapshot.

    Parameters
    ----------
    *runs : Run, list of Run or Comparison
        Results of `gm.evolve` with common steps in `at`, separately or in one list, or one result of
        `gm.compare`.
    labels : sequence of str, optional
        One column label per run. The default names the settings in which the runs differ.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure.

    Examples
    --------
    >>> target = gm.models.diagonal(3, res=20)
    >>> runs = [gm.evolve(gm.gibbs(target, scan=scan), at=[2, 4, 6]) for scan in ("random", "systematic")]
    >>> len(gm.plot.side_by_side(runs).axes)
    6
    """
    run_list, labels = collect_runs(runs, labels)
    steps = [step for step in run_list[0].at if all(step in run.at and run.snapshots for run in run_list)]
    if not steps:
        raise InputError("runs have no snapshot step in common; pass the same at= to each gm.evolve")
    panel_count = len(run_list[0].snapshots.panels)
    if panel_count > 1:
        steps = steps[-1:]
    column_labels = [titles.format_column_label(label) for label in titles.resolve_labels(run_list, labels)]
    rows: list[SceneRow] = []
    for panel_index in range(panel_count):
        columns = [
            dict(zip(run.at, build_scenes(run, run.at, run.snapshots, panel_index), strict=False))
            for run in run_list
        ]
        scenes = assign_views([column[step] for step in steps for column in columns])
        for step_scenes in itertools.batched(scenes, len(run_list), strict=True):
            row = [replace(scene, title=scene.title.replace("\n", ", ")) for scene in step_scenes]
            if not rows or len(wrap_row(row)) > 1:  # a wrapped row is not aligned with the first row's labels
                row = [
                    replace(scene, title=f"{label}\n{scene.title}")
                    for scene, label in zip(row, column_labels, strict=True)
                ]
            rows += wrap_row(row)
    return draw_scene_rows(rows, titles.format_common_title(run_list))


def density(
    target: Target, law: Floats | None = None, *, ax: Axes | None = None, **line_options: object
) -> Figure:
    """Plot the density of a target, or of another distribution under the target's contours.

    On more than two axes, the first pairwise marginal or the model's statistic is shown.

    Parameters
    ----------
    target : Target
        The target, whose 50% and 95% contours are drawn.
    law : ndarray, optional
        Cell probabilities on the grid of `target`, such as `run.law(t)`. The default is the target's.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. The default is a new figure.
    **line_options
        Matplotlib line keywords for the target's contours or, on one axis, its curve.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> target = gm.models.normal(0.5, box=4, res=40)
    >>> run = gm.evolve(gm.gibbs(target), start=(2, 2), steps=3)
    >>> gm.plot.density(target, run.law(3), linestyle="--").axes[0].get_title()
    'normal, rho = 0.5, box = 4'
    """
    if law is not None and np.size(law) != target.grid.size:
        raise InputError(
            f"law has {np.size(law):,} entries but target has {target.grid} cells; pass its chain's target"
        )
    target_histogram = _build_histogram(target, target.law)
    histogram = target_histogram if law is None else _build_histogram(target, np.asarray(law))
    if ax is None:
        ax = figure(4.2, 4.2).subplots()
        ax.set_title(format_label(titles.format_target(target.settings), LABEL_WIDTH), fontsize=10)
        ax.set_box_aspect(1)
    (scene,) = assign_views([Scene(histogram, target_histogram)])
    SceneRenderer(ax, scene, _DENSITY_PIXELS, **line_options)
    add_legend(ax)
    return get_root_figure(ax)


def modes(spectrum: Spectrum) -> Figure:
    """Plot the leading eigenfunctions as signed densities: red for excess mass, and blue for a deficit.

    An eigenfunction is omitted from any marginal in which it cancels, as many do in the distribution of the
    magnetisation.

    Parameters
    ----------
    spectrum : Spectrum
        A result of `gm.spectrum`.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure with one panel per eigenfunction and marginal.

    Examples
    --------
    >>> spectrum = gm.spectrum(gm.gibbs(gm.models.diagonal(5, res=30)), modes=2)
    >>> [ax.get_title().splitlines()[0] for ax in gm.plot.modes(spectrum).axes]
    ['slow mode 1', 'slow mode 2']
    """
    if not (rows := build_eigenfunction_rows(spectrum)):
        raise InputError("spectrum has no eigenfunction that is nonzero in a plotted marginal; see its gaps")
    wrapped_rows = [part for row in rows for part in wrap_row(assign_views(row))]
    return draw_scene_rows(wrapped_rows, titles.format_result(spectrum))


def build_eigenfunction_rows(spectrum: Spectrum) -> list[list[Scene]]:
    """Build one row per panel, of the eigenfunctions that are nonzero in it. Empty rows are omitted."""
    if not len(spectrum.gaps) or (pictures := spectrum.modes) is None:
        return []
    errors = [spectrum.errors.get("gaps" if k else "gap") for k in range(len(spectrum.gaps))]
    scene_titles = [
        f"slow mode {k + 1}\ngap = {held(spectrum.gaps[k], error, 4)}" for k, error in enumerate(errors)
    ]
    rows = []
    for panel_index, panel in enumerate(pictures.panels):
        target = Histogram(panel, pictures.target[panel_index]) if pictures.target else None
        row = [
            Scene(Histogram(panel, masses[panel_index]), target, title=title, is_signed=True)
            for title, masses in zip(scene_titles, pictures.laws, strict=True)
            if np.abs(masses[panel_index]).sum() > _MIN_EIGENFUNCTION_NORM
        ]
        if row:
            rows.append(row)
    return rows


def start_map(chain: Chain, tv: Floats, *, ax: Axes | None = None, **line_options: object) -> Figure:
    """Plot the TV distance to the target as a function of the start, darker for larger distances.

    Parameters
    ----------
    chain : Chain
        A chain on one or two axes.
    tv : ndarray
        The result of `gm.start_map` for `chain`, with any `stride`.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. The default is a new figure.
    **line_options
        Matplotlib line keywords for the curve or, on two axes, the target's contours.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> chain = gm.gibbs(gm.models.diagonal(3, res=20))
    >>> gm.plot.start_map(chain, gm.start_map(chain, 5)).axes[0].get_xlabel()
    'u at the start'
    """
    grid, target = chain.grid, chain.target
    if len(grid.axes) > 2:
        raise InputError(f"chain has {len(grid.axes)} axes, and a start map at most 2; plot a slice of tv")
    strides = [math.ceil(size / count) for size, count in zip(grid.shape, tv.shape, strict=True)]
    starts = [grid.values(name)[::stride] for name, stride in zip(grid.names, strides, strict=True)]
    axis_labels = [format_label(f"{name} at the start") for name in grid.names]
    x_label, y_label = [*axis_labels, TV_LABEL][:2]
    fig, ax = curve_axes(ax or figure(4.9, 3.9).subplots(), x_label, y_label)
    if tv.ndim == 1:
        draw_curve(ax, starts[0], tv, **line_options)
        ax.axhline(0, **GUIDE_STYLE)
        add_legend(ax)
    else:
        ax.grid(False)
        ax.set_box_aspect(1)
        bounds = (grid.edges(name)[[0, -1]] for name in grid.names)
        edges = (
            np.r_[low, (x[1:] + x[:-1]) / 2, high] for x, (low, high) in zip(starts, bounds, strict=True)
        )
        fig.colorbar(ax.pcolormesh(*edges, tv.T, cmap="magma_r", rasterized=True), ax=ax, label=TV_LABEL)
    if not target.statistics:
        histogram = _build_histogram(target, target.law)
        view = compute_view([histogram])
        if tv.ndim == 2:
            style = merge_line_options(TARGET_STYLE | {"color": _START_MAP_CONTOUR_COLOUR}, line_options)
            draw_contours(ax, histogram, view, style)
        if target.is_unbounded:
            set_view(ax, view)
    return fig
