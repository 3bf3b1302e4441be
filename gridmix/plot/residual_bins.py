"""The plot of the standardised residuals between a user's draws and the exact distribution."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridmix.api.comparison.check_bins import DENSITY, JOINT
from gridmix.api.comparison.check_result import Check
from gridmix.errors import InputError
from gridmix.plot import titles
from gridmix.plot.style import BLUE, RED, create_subplots, curve_axes, format_label

type _Bin = dict[str, Any]  # an entry of `Check.bins`

_BAND_HALF_WIDTH = 2.0  # standard deviations; contains 95% of a correct sampler's residuals
_MIN_RESIDUAL_LIMIT = 4.0  # standard deviations; keeps sampling noise small on the scale
_MAX_MARGINAL_PANELS = 3  # the variables with the largest residuals are shown
_MAX_TICKS = 6
_RESIDUAL_LABEL = "draws − expected, in sd"


def residuals(check: Check) -> Figure:
    """Plot the standardised residual of each bin of a goodness-of-fit check.

    The panels bin the draws along each of up to three axes, by the target's density and, on two axes,
    jointly. A grey band marks ±2 standard deviations.

    Parameters
    ----------
    check : Check
        A result of `gm.check`.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure with one panel per binning.

    Examples
    --------
    >>> target = gm.Target(gm.Grid(x=gm.Interval(-6, 6, 200)), log_density="-x^2/2")
    >>> check = gm.check(target, np.random.default_rng(0).normal(size=2000))
    >>> gm.plot.residuals(check).axes[0].get_xlabel()
    'x'
    """
    bins_by_view: dict[str, list[_Bin]] = {}
    for row in check.bins:
        bins_by_view.setdefault(row["view"], []).append(row)
    if not bins_by_view:
        raise InputError("check has no bins, since nearly all the mass is at one point; print it instead")
    names = list(check.settings["axes"])
    ranked_names = sorted(
        set(names) & set(bins_by_view), key=lambda name: (-_find_max_residual(bins_by_view[name]), name)
    )
    selected_views = (*ranked_names[:_MAX_MARGINAL_PANELS], DENSITY)
    views = [view for view in (*names, DENSITY) if view in bins_by_view and view in selected_views]
    has_joint_panel = len(names) == 2 and JOINT in bins_by_view
    title = "; ".join(filter(None, [titles.format_result(check), f"{check.draws:,} draws", check.verdict]))
    fig, axes = create_subplots(max(len(views) + has_joint_panel, 1), title)
    y_max = max(_MIN_RESIDUAL_LIMIT, 1.08 * _find_max_residual(check.bins))
    for ax, view in zip(axes, views, strict=False):
        _draw_bars(ax, bins_by_view[view], y_max)
        if view == DENSITY:
            _set_quantile_ticks(ax, bins_by_view[view])
        else:
            _set_region_ticks(ax, bins_by_view[view])
    if has_joint_panel:
        _draw_joint_residuals(axes[-1], bins_by_view[JOINT], names)
    return fig


def _find_max_residual(bins: Sequence[_Bin]) -> float:
    return float(max(abs(row["residual"]) for row in bins))


def _draw_bars(ax: Axes, bins: Sequence[_Bin], y_max: float) -> None:
    """Draw one bar per bin. All bars are equally wide, whatever the widths of `bins`."""
    values = [row["residual"] for row in bins]
    curve_axes(ax, format_label(bins[0]["view"]), _RESIDUAL_LABEL)
    ax.axhspan(-_BAND_HALF_WIDTH, _BAND_HALF_WIDTH, color="0.9", zorder=0, linewidth=0)
    ax.bar(np.arange(len(bins)) + 0.5, values, 0.9, color=[RED if value > 0 else BLUE for value in values])
    ax.axhline(0, color="0.3", linewidth=0.8)
    ax.set(xlim=(0, len(bins)), ylim=(-y_max, y_max))
    ax.grid(False)


def _select_tick_indices(first: int, bin_count: int) -> range:
    """Return at most `_MAX_TICKS` evenly spaced indices from `first` up to `bin_count`."""
    return range(first, bin_count, math.ceil(bin_count / _MAX_TICKS))


def _set_region_ticks(ax: Axes, bins: Sequence[_Bin]) -> None:
    """Label the edges between `bins` of a continuous variable, or the centres of bins of discrete states."""
    name, regions = bins[0]["view"], [row["region"] for row in bins]
    if regions[0].startswith(f"{name} < "):
        indices = _select_tick_indices(1, len(bins))
        ax.set_xticks(indices, [regions[i - 1].rpartition(" ")[2] for i in indices])
    else:
        indices = _select_tick_indices(0, len(bins))
        states = (regions[i][len(name) :].removeprefix(" = ").removeprefix(" from ") for i in indices)
        ax.set_xticks([i + 0.5 for i in indices], [format_label(state, 10) for state in states])


def _set_quantile_ticks(ax: Axes, bins: Sequence[_Bin]) -> None:
    cumulative_counts = np.cumsum([row["expected"] for row in bins])
    indices = _select_tick_indices(1, len(bins))
    ax.set_xticks(
        indices, [f"{100 * cumulative_counts[i - 1] / cumulative_counts[-1]:.3g}%" for i in indices]
    )
    ax.set_xlabel("share of expected draws at a lower density")


def _draw_joint_residuals(ax: Axes, bins: Sequence[_Bin], names: Sequence[str]) -> None:
    """Draw a disc at the median of each bin. Its area also encodes the residual, for greyscale printing."""
    values = np.array([row["residual"] for row in bins])
    limit = max(_MIN_RESIDUAL_LIMIT, _find_max_residual(bins))
    curve_axes(ax, format_label(names[0]), format_label(names[1]))
    x, y = np.transpose([row["centre"] for row in bins])
    areas = 10 + 110 * abs(values) / limit
    discs = ax.scatter(
        x, y, areas, values, cmap="RdBu_r", vmin=-limit, vmax=limit, edgecolors="0.4", linewidths=0.4
    )
    ax.figure.colorbar(discs, ax=ax, label=_RESIDUAL_LABEL)
