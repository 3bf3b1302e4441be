"""Plots of a parameter sweep."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridmix.api.comparison.rows import Row, label
from gridmix.api.comparison.sweep import Sweep, series
from gridmix.errors import InputError
from gridmix.plot import titles
from gridmix.plot.style import (
    GUIDE_STYLE,
    LABEL_WIDTH,
    PROBABILITY_Y_MAX,
    TV_LABEL,
    ArtistOptions,
    add_legend,
    create_subplots,
    curve_axes,
    draw_curve,
    format_label,
    mark_point,
    set_log_ticks,
)

_MAX_LABELLED_POINTS = 12  # sweep points that get an annotation or a curve each
_MAX_TICKS = 7  # swept values that get a tick each
_ANNOTATION_STYLE: ArtistOptions = {
    "textcoords": "offset points",
    "fontsize": 8,
    "color": "0.35",
    "ha": "center",
}


def sweep(result: Sweep) -> Figure:
    """Plot `t_mix` against the swept parameter on log-log axes, with its local slopes and any power-law fit.

    Parameters
    ----------
    result : Sweep
        A result of `gm.sweep` in which a numeric parameter varies.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure with two panels.

    Examples
    --------
    >>> result = gm.sweep(gm.models.hypercube_weight, {"n": [10, 20, 40]})
    >>> [ax.get_ylabel() for ax in gm.plot.sweep(result).axes]
    ['mixing time in steps', 'local slope on log scales']
    """
    groups, parameter = series(result.rows, result.over, result.along), result.along
    if parameter is None or not groups:
        raise InputError("no numeric parameter varies among the sweep points that mixed; see the table")
    fig, (time_ax, slope_ax) = create_subplots(2, titles.format_result(result))
    time_label = "mixing time in steps" if result.start == "worst" else "steps to mix"
    curve_axes(time_ax, format_label(parameter), time_label)
    curve_axes(slope_ax, format_label(parameter), "local slope on log scales")
    exponent = result.exponent if result.is_power_law else None
    for group_label, rows in groups.items():
        x, y = (np.array([float(row[key]) for row in rows]) for key in (parameter, "t_mix"))
        draw_curve(time_ax, x, y, group_label or None)
        indices = [j for j, row in enumerate(rows) if row.get("slope") is not None]
        geometric_midpoints = [np.sqrt(x[j - 1] * x[j]) for j in indices]
        draw_curve(slope_ax, geometric_midpoints, [rows[j]["slope"] for j in indices])
        if exponent is not None and x.min() > 0:
            intercept = np.mean(np.log(y) - exponent * np.log(x))
            time_ax.plot(x, np.exp(intercept + exponent * np.log(x)), gid="fit", **GUIDE_STYLE)
    if exponent is not None:
        slope_ax.axhline(exponent, label=f"fitted exponent {exponent:.3f}", **GUIDE_STYLE)
        slope_ax.set_ylim(exponent - 0.25, exponent + 0.25)
    time_ax.set_yscale("log")
    set_log_ticks(time_ax.yaxis)
    for ax in (time_ax, slope_ax):
        _format_parameter_axis(ax, (row[parameter] for rows in groups.values() for row in rows))
        add_legend(ax)
    slope_ax.set_xlim(time_ax.get_xlim())
    slope_ax.ticklabel_format(axis="y", useOffset=False)
    return fig


def _format_parameter_axis(ax: Axes, values: Iterable[float]) -> None:
    """Make the x-axis logarithmic if all `values` are positive, and put a tick at each if they are few."""
    distinct_values = sorted(set(values))
    if distinct_values[0] > 0:
        ax.set_xscale("log")
        set_log_ticks(ax.xaxis)
    if len(distinct_values) <= _MAX_TICKS:
        ax.set_xticks(distinct_values, [f"{value:.4g}" for value in distinct_values])


def efficiency(result: Sweep, *, ax: Axes | None = None, **line_options: object) -> Figure:
    """Plot effective samples per step against the acceptance rate, with a marker at the best point.

    In a small sweep, each point is annotated with its parameter value. If the acceptance rate is constant,
    as for a sampler that never rejects, the swept parameter replaces it on the horizontal axis.

    Parameters
    ----------
    result : Sweep
        A result of `gm.sweep` over a numeric parameter, with `observe=`.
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
    >>> target = gm.Target(gm.Grid(x=gm.Interval(-6, 6, 60)), log_density="-x^2/2")
    >>> result = gm.sweep(lambda sd: gm.rwm(target, sd=sd), {"sd": [1, 2.4, 6]}, start=0, observe="x")
    >>> gm.plot.efficiency(result).axes[0].get_xlabel()
    'acceptance rate'
    """
    if (best := result.best) is None or (parameter := result.along) is None:
        raise InputError("result has no effective sample sizes to plot; sweep a number, and pass observe=")
    rows = [row for row in result.rows if row.get("ess_per_step") is not None]
    rows.sort(key=lambda row: row[parameter])
    has_rates = len({row.get("acceptance") for row in rows}) > 1 and all("acceptance" in row for row in rows)
    has_user_label = "label" in line_options
    x_key = "acceptance" if has_rates else parameter
    observable = titles.replace_if_long(result.observed(best), "the observed function")
    x_label = format_label("acceptance rate" if has_rates else parameter)
    y_label = format_label(f"effective samples of {observable} per step", 40)
    fig, ax = curve_axes(ax, x_label, y_label, titles.format_result(result))
    for group_label, group in _group_rows(rows, [name for name in result.over if name != parameter]).items():
        x, y = ([row[key] for row in group] for key in (x_key, "ess_per_step"))
        curve = draw_curve(ax, x, y, group_label or None, **line_options)
        if has_rates and len(rows) <= _MAX_LABELLED_POINTS and not has_user_label:
            for row in group:
                point = row[x_key], row["ess_per_step"]
                ax.annotate(f"{row[parameter]:.3g}", point, (0, 6), **_ANNOTATION_STYLE)
        if any(row == best for row in group):
            best_label = None if has_user_label else format_label(f"best: {result.label(best)}", LABEL_WIDTH)
            mark_point(ax, best[x_key], best["ess_per_step"], curve, best_label)
    if has_rates:
        ax.set_xlim(0, 1)
    else:
        _format_parameter_axis(ax, (row[parameter] for row in rows))
    ax.set_ylim(0, 1.25 * ax.dataLim.y1)
    add_legend(ax)
    return fig


def _group_rows(rows: Iterable[Row], names: Sequence[str]) -> dict[str, list[Row]]:
    """Group `rows` by the label of their values of the parameters `names`."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(label(row, names), []).append(row)
    return groups


def cutoff(result: Sweep, *, ax: Axes | None = None, **line_options: object) -> Figure:
    """Plot the TV curves of a sweep against t / `t_mix`. Under a cutoff they converge to a step function.

    Parameters
    ----------
    result : Sweep
        A result of `gm.sweep`. At most 12 evenly spaced points of it are drawn.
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
    >>> result = gm.sweep(gm.models.hypercube_weight, {"n": [10, 100]})
    >>> gm.plot.cutoff(result).axes[0].get_xlabel()
    't / t_mix'
    """
    curves = [(row, curve) for row, curve in zip(result.rows, result.curves, strict=True) if curve.size]
    fig, ax = curve_axes(ax, "t / t_mix", TV_LABEL, titles.format_result(result))
    indices = np.linspace(0, len(curves) - 1, min(len(curves), _MAX_LABELLED_POINTS)).astype(int)
    for index in np.unique(indices):
        row, (scaled_times, distances) = curves[index]
        draw_curve(ax, scaled_times, distances, result.label(row), **{"marker": ""} | line_options)
    ax.axvline(1, **GUIDE_STYLE)
    add_legend(ax)
    ax.set(xlim=(0, 2), ylim=(0, PROBABILITY_Y_MAX))
    return fig
