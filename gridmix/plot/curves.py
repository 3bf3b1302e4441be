"""Plots of means, autocorrelations and stopping times against the step."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridmix.errors import InputError
from gridmix.plot import titles
from gridmix.plot.style import (
    GUIDE_STYLE,
    LAG_LABEL,
    PROBABILITY_Y_MAX,
    STEP_LABEL,
    TV_LABEL,
    create_subplots,
    curve_axes,
    draw_curve,
    finish_axes,
    format_label,
    get_root_figure,
    line_style,
    merge_line_options,
)
from gridmix.results.base import held
from gridmix.results.observables import entries
lazy from gridmix.results.coupling import Coupling
lazy from gridmix.results.hitting import Hitting
lazy from gridmix.results.mixing import Mixing
lazy from gridmix.results.run import Run

_MIN_AUTOCORRELATION = 0.02  # curves end at twice the lag after which all of them stay below this


def select_observables(result: Run | Mixing, key: str) -> list[dict[str, Any]]:
    """Return the observables of `result` that have the curve `key`, each with a `name` that fits a label."""
    observables, selected = entries(result), []
    for number, observable in enumerate(observables, start=1):
        if observable.get(key) is not None:
            fallback = f"function {number}" if len(observables) > 1 else "the observed function"
            selected.append(observable | {"name": titles.replace_if_long(observable["name"], fallback)})
    return selected


def observed(run: Run, *, ax: Axes | None = None, **line_options: object) -> Figure:
    """Plot the mean of each observed function against the step, with its stationary mean.

    Parameters
    ----------
    run : Run
        A result of `gm.evolve` with `observe=`.
    ax : matplotlib.axes.Axes, optional
        Axes to draw all functions on. The default is a new figure with one panel per function, since their
        units may differ.
    **line_options
        Matplotlib line keywords for the curves.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> run = gm.evolve(gm.gibbs(gm.models.diagonal(3, res=20)), observe=["u", "u*v"])
    >>> [ax.get_ylabel() for ax in gm.plot.observed(run).axes]
    ['mean of u', 'mean of u*v']
    """
    if not (observables := select_observables(run, "observed")):
        raise InputError("run has no observed function; pass observe= to gm.evolve")
    if ax is None:
        fig, axes = create_subplots(len(observables), titles.format_common_title([run]))
    else:
        fig, axes = get_root_figure(ax), [ax] * len(observables)
    is_shared = ax is not None and len(observables) > 1
    limit_label = "under the chain's own law" if run.bias else "under the target"
    for panel, observable in zip(axes, observables, strict=True):
        name, stationary_mean = observable["name"], observable["observed_stationary"]
        curve_axes(panel, STEP_LABEL, "mean" if is_shared else format_label(f"mean of {name}"))
        label = name if is_shared else "at step t"
        curve = draw_curve(panel, run.steps, observable["observed"], label, **line_options)
        if stationary_mean is not None and is_shared:
            panel.axhline(stationary_mean, **merge_line_options(GUIDE_STYLE, {"color": curve.get_color()}))
        elif stationary_mean is not None:
            panel.axhline(stationary_mean, label=limit_label, **line_style(1))
        finish_axes(panel)
    return fig


def autocorrelation(mixing: Mixing, *, ax: Axes | None = None, **line_options: object) -> Figure:
    """Plot the stationary autocorrelation of each observed function against the lag.

    Parameters
    ----------
    mixing : Mixing
        A result of `gm.mixing_time` with `observe=`.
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
    >>> mixing = gm.mixing_time(gm.gibbs(gm.models.diagonal(3, res=20)), observe="u")
    >>> gm.plot.autocorrelation(mixing).axes[0].get_xlabel()
    'lag in steps'
    """
    if not (observables := select_observables(mixing, "autocorrelation")):
        raise InputError("mixing has no autocorrelation; pass a function with finite variance as observe=")
    fig, ax = curve_axes(ax, LAG_LABEL, "stationary autocorrelation", titles.format_result(mixing))
    last_correlated_lag = max(
        np.flatnonzero(~(np.abs(observable["autocorrelation"]) < _MIN_AUTOCORRELATION)).max()
        for observable in observables
    )
    for observable in observables:
        values = observable["autocorrelation"][: 2 * last_correlated_lag + 3]
        draw_curve(ax, np.arange(len(values)), values, observable["name"], **line_options)
    ax.axhline(0, **GUIDE_STYLE)
    finish_axes(ax)
    return fig


def survival(hitting: Hitting, *, ax: Axes | None = None, **line_options: object) -> Figure:
    """Plot the survival function P(T > t) of a hitting time T, with its median and mean.

    Parameters
    ----------
    hitting : Hitting
        A result of `gm.hitting_time`.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. The default is a new figure.
    **line_options
        Matplotlib line keywords for the curve.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> hitting = gm.hitting_time(gm.models.hypercube_weight(10), "weight >= 5", start=0)
    >>> figure = gm.plot.survival(hitting)
    >>> np.array_equal(figure.axes[0].lines[0].get_ydata(), hitting.survival)
    True
    """
    fig, ax = curve_axes(ax, STEP_LABEL, "chance of not yet being in the set", titles.format_result(hitting))
    draw_curve(ax, hitting.steps, hitting.survival, titles.format_start(hitting.start), **line_options)
    for k, (name, step) in enumerate((("median", hitting.median), ("mean", hitting.mean)), start=1):
        if step is not None and step <= hitting.steps[-1]:
            label = f"{name} {held(float(step), hitting.errors.get(name))}"
            ax.axvline(float(step), label=label, **line_style(k) | {"linewidth": 1.1})
    finish_axes(ax, PROBABILITY_Y_MAX)
    return fig


def coupling(result: Coupling, *, ax: Axes | None = None, **line_options: object) -> Figure:
    """Plot the probability that two coupled chains have not met, with the exact TV and any lag bound.

    Parameters
    ----------
    result : Coupling
        A result of `gm.couple`.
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
    >>> result = gm.couple(gm.gibbs(gm.models.hypercube(3)), "low", "high")
    >>> len(gm.plot.coupling(result).axes[0].lines)
    2
    """
    fig, ax = curve_axes(ax, STEP_LABEL, "probability", titles.format_result(result))
    curves = {"TV between the two laws": result.tv}
    if result.lag_bound is not None:
        curves = {TV_LABEL: result.tv, f"bound from lag {result.settings['lag']}": result.lag_bound}
    for label, values in (curves | {"chance that the copies are apart": result.apart}).items():
        draw_curve(ax, result.steps, values, label, **line_options)
    finish_axes(ax, PROBABILITY_Y_MAX if result.lag_bound is None else 1.5)
    return fig
