"""Plots of the distance to the target against the step, for one run or several."""

import itertools
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.plot import titles
from gridmix.plot.style import (
    GUIDE_STYLE,
    LABEL_WIDTH,
    PROBABILITY_Y_MAX,
    STEP_LABEL,
    TV_LABEL,
    ArtistOptions,
    create_subplots,
    curve_axes,
    draw_curve,
    finish_axes,
    format_label,
    line_style,
    mark_point,
    move_legend_below,
    set_log_ticks,
)
from gridmix.results.base import LEAST_SHOWN
lazy from gridmix.api.comparison.compare import Comparison
lazy from gridmix.results.run import Run

type Runs = Run | Sequence[Run] | Comparison

_MARGINAL_DISTANCE_LABELS = {"marginal_tv": "marginal TV", "w1": "Wasserstein distance"}
_MAX_VARIABLE_PANELS = 3
_MAX_LINEAR_STEP_RATIO = 12  # of the longest run to the shortest; above it the step axis is logarithmic
_MAX_PLOTTED_DISTANCE = 1e12  # χ² can start hundreds of orders of magnitude higher, and flatten the rest


def collect_runs(
    arguments: Sequence[Runs], labels: Sequence[str] | None
) -> tuple[list[Run], Sequence[str] | None]:
    """Return the runs in `arguments` (separate runs, one list or one comparison) and their labels."""
    is_one_list = len(arguments) == 1 and isinstance(arguments[0], list | tuple)
    items: Sequence[object] = arguments[0] if is_one_list else arguments  # type: ignore[assignment]
    if len(items) == 1 and not isinstance(items[0], Run) and isinstance(comparison := items[0], Comparison):
        row_labels = labels or [comparison.label(row) for row in comparison.rows]
        labels = [label for label, run in zip(row_labels, comparison.runs, strict=False) if run]
        items = [run for run in comparison.runs if run]
    runs = [item for item in items if isinstance(item, Run)]
    if not runs or len(runs) < len(items):
        content = next((f"a {type(item).__name__}" for item in items if not isinstance(item, Run)), "no run")
        raise InputError(f"runs contains {content}; give results of gm.evolve, or one result of gm.compare")
    return runs, labels


def interpolate_curve(run: Run, values: Floats, step: float) -> float:
    """Interpolate `values`, which are given at `run.steps`, linearly at `step`."""
    return float(np.interp(float(step), run.steps.astype(float), values))


def interpolate_target_tv(run: Run, step: float) -> tuple[float, float | None]:
    """Return the TV to the target at `step`, even for a biased chain, and its error on an adaptive grid."""
    key = "tv" if run.tv_target is None else "tv_target"
    errors = run.curve_errors.get(key)
    error = None if errors is None else interpolate_curve(run, errors, step)
    return interpolate_curve(run, getattr(run, key), step), error


def tv(
    *runs: Runs,
    labels: Sequence[str] | None = None,
    per: Sequence[float] | None = None,
    unit: str = "unit",
    log: bool = False,
    ax: Axes | None = None,
    **line_options: object,
) -> Figure:
    """Plot the total variation distance against the step, with a marker at each run's `t_mix`.

    A biased chain has two curves: the distance to its stationary distribution, and that to the target.

    Parameters
    ----------
    *runs : Run, list of Run or Comparison
        Results of `gm.evolve`, separately or in one list, or one result of `gm.compare`.
    labels : sequence of str, optional
        One legend entry per run. The default names the settings in which the runs differ.
    per : sequence of float, optional
        One time scale per run, such as A², by which its steps are divided.
    unit : str
        Name of that time scale in the axis label.
    log : bool
        Whether the distance is on a logarithmic scale.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. The default is a new figure.
    **line_options
        Matplotlib line keywords for the curves.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> runs = [gm.evolve(gm.gibbs(gm.models.diagonal(A, res=40))) for A in (3, 6)]
    >>> figure = gm.plot.tv(runs, labels=["A = 3", "A = 6"], per=[9, 36], unit="A²")
    >>> figure.axes[0].get_xlabel()
    't / A²'
    """
    run_list, labels = collect_runs(runs, labels)
    if "label" in line_options:
        label = line_options.pop("label")
        labels = [str(label) if label else ""] * len(run_list)
    first_run, is_single_unlabelled = run_list[0], len(run_list) == 1 and labels is None
    x_label = STEP_LABEL if per is None else format_label(f"t / {unit}")
    fig, ax = curve_axes(ax, x_label, TV_LABEL, titles.format_common_title(run_list))
    labels = [""] if is_single_unlabelled else titles.resolve_labels(run_list, labels)
    time_scales = [1.0] * len(run_list) if per is None else per
    for run, label, time_scale in zip(run_list, labels, time_scales, strict=True):
        _draw_tv(ax, run, label, time_scale, _get_marker_options(run_list) | line_options)
    ax.axhline(first_run.eps, **GUIDE_STYLE)
    if is_single_unlabelled and first_run.status == "never":
        ax.axhline(first_run.limit, label=f"never mixes: TV tends to {first_run.limit:.3g}", **line_style(1))
    if per is None:
        _set_step_scale(ax, run_list)
    finish_axes(ax, None if log else PROBABILITY_Y_MAX)
    if log:
        _set_log_y_scale(ax)
    return fig


def _get_marker_options(runs: Sequence[Run]) -> ArtistOptions:
    """Disable markers for several runs, since they would hide the dashes that distinguish the curves."""
    return {"marker": ""} if len(runs) > 1 else {}


def _draw_tv(ax: Axes, run: Run, label: str, time_scale: float, line_options: ArtistOptions) -> None:
    times, prefix = run.steps / time_scale, f"{label}, " if label else ""
    if run.tv_target is None:
        curve = draw_curve(ax, times, run.tv, label or None, **line_options)
    else:
        curve = draw_curve(ax, times, run.tv, f"{prefix}to its own law", **line_options)
        target_label = format_label(f"{prefix}to the target", LABEL_WIDTH)
        ax.plot(times, run.tv_target, label=target_label, color=curve.get_color(), linewidth=3, alpha=0.35)
        ax.set_ylabel("TV distance")
    if run.t_mix is not None and run.t_mix <= run.steps[-1]:
        marker_label = None if label else titles.format_mixing_time(run)
        distance = interpolate_curve(run, run.tv, run.t_mix)
        mark_point(ax, float(run.t_mix) / time_scale, distance, curve, marker_label)


def _set_step_scale(ax: Axes, runs: Sequence[Run]) -> None:
    """Make the step axis logarithmic if the lengths of `runs` differ too much for a linear one."""
    last_steps = [float(run.steps[-1]) for run in runs]
    if max(last_steps) > _MAX_LINEAR_STEP_RATIO * max(1.0, min(last_steps)):
        ax.set_xscale("log", nonpositive="mask")
        ax.set(xlim=(1, 1.1 * max(last_steps)), xlabel=f"{STEP_LABEL} (log scale)")
        set_log_ticks(ax.xaxis)


def _set_log_y_scale(ax: Axes) -> None:
    """Make y logarithmic, spanning a factor of 2 or more above `LEAST_SHOWN`, to hide rounding error."""
    values = np.concatenate([np.asarray(line.get_ydata(), dtype=float) for line in ax.lines])
    if len(values := values[values > 0]):
        if values.max() < 2 * values.min():
            ax.set_ylim(values.min() / 1.5, values.max() * 1.5)
        ax.set_yscale("log", nonpositive="mask")
        if values.min() < LEAST_SHOWN < values.max():
            ax.set_ylim(LEAST_SHOWN, 3 * values.max())
        set_log_ticks(ax.yaxis)
        ax.set_ylabel(f"{ax.get_ylabel()} (log scale)")


def distances(*runs: Runs, labels: Sequence[str] | None = None) -> Figure:
    """Plot every recorded distance to the target against the step.

    The first panel shows TV. The second is logarithmic, and shows TV, χ² and KL for one run, or TV for
    several. Further panels show any marginal TV and Wasserstein distances.

    Parameters
    ----------
    *runs : Run, list of Run or Comparison
        Results of `gm.evolve`, separately or in one list, or one result of `gm.compare`.
    labels : sequence of str, optional
        One legend entry per run. The default names the settings in which the runs differ.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure with two or more panels.

    Examples
    --------
    >>> run = gm.evolve(gm.gibbs(gm.models.diagonal(3, res=20)), distance=["kl", "w1"])
    >>> len(gm.plot.distances(run).axes)
    3
    """
    run_list, labels = collect_runs(runs, labels)
    first_run, is_single = run_list[0], len(run_list) == 1
    recorded_keys = [key for key in _MARGINAL_DISTANCE_LABELS if getattr(first_run, key)]
    variables = list(getattr(first_run, recorded_keys[0])) if recorded_keys else []
    # One run has one panel with a curve per variable; several runs have a panel per variable.
    variable_groups = [variables] if is_single else [[name] for name in variables[:_MAX_VARIABLE_PANELS]]
    marginal_panels = list(itertools.product(variable_groups, recorded_keys))
    title = titles.format_common_title(run_list)
    fig, (linear_ax, log_ax, *marginal_axes) = create_subplots(2 + len(marginal_panels), title)
    tv(run_list, labels=labels, ax=linear_ax)
    if is_single:
        _draw_joint_distances(log_ax, first_run)
    else:
        tv(run_list, labels=labels, ax=log_ax, log=True)
        move_legend_below(fig)
    marker_options = _get_marker_options(run_list)
    for ax, (names, key) in zip(marginal_axes, marginal_panels, strict=True):
        y_label = f"{_MARGINAL_DISTANCE_LABELS[key]} of {'each variable' if is_single else names[0]}"
        curve_axes(ax, STEP_LABEL, format_label(y_label))
        for run, name in itertools.product(run_list, names):
            draw_curve(ax, run.steps, getattr(run, key)[name], name if is_single else None, **marker_options)
        _set_step_scale(ax, run_list)
        finish_axes(ax, PROBABILITY_Y_MAX if key == "marginal_tv" else 1.05 * ax.dataLim.y1 or 1.0)
    return fig


def _draw_joint_distances(ax: Axes, run: Run) -> None:
    curve_axes(ax, STEP_LABEL, "distance")
    curves = {"TV": run.tv, "TV to the target": run.tv_target, "χ²": run.chi2, "KL": run.kl}
    for label, values in curves.items():
        if values is not None and not np.isposinf(values).all():
            draw_curve(ax, run.steps, np.where(values < _MAX_PLOTTED_DISTANCE, values, np.nan), label)
    finish_axes(ax)
    _set_log_y_scale(ax)
