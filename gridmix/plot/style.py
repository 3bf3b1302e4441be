"""The shared plot style. Lines differ in both lightness and dash pattern, to be legible in greyscale."""

import contextlib
import io
import math
import re
import sys
import textwrap
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cbook import normalize_kwargs
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray
lazy from matplotlib import pyplot

from gridmix.arrays import Floats

type ArtistOptions = dict[str, Any]  # keyword arguments for a Matplotlib artist

NAVY, RED, BLUE, AMBER = "#10243e", "#d1495b", "#2a7fb8", "#e09f1f"
GUIDE_STYLE: ArtistOptions = {"color": "0.55", "linewidth": 0.8, "zorder": 1}
STEP_LABEL, LAG_LABEL, TV_LABEL = "step t", "lag in steps", "TV distance to the target"
LABEL_WIDTH = 44  # characters per line of a legend entry or a panel title
PROBABILITY_Y_MAX = 1.02  # keeps a curve at 1 clear of the frame

_COLOURS = (NAVY, RED, BLUE, AMBER, "#3d8b5a", "#8d6cab", "#8a8a8a")
_DASHES = ("-", (0, (5, 2)), (0, (1, 1.2)), (0, (6, 1.5, 1, 1.5)), (0, (3, 1, 1, 1, 1, 1)))
_SAVED_DPI = 160
_MAX_MARKERS = 30  # per curve; more would overlap

_is_file_output = ContextVar("is_file_output", default=False)


class _Figure(Figure):
    def savefig(self, fname: Any, **options: Any) -> None:
        options.setdefault("dpi", _SAVED_DPI)
        super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        """Render as PNG, for a notebook that has not imported pyplot."""
        self.savefig(buffer := io.BytesIO(), format="png", dpi=100)
        return buffer.getvalue()

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        """Close the figure in pyplot, or the inline backend would display it again after the cell's value."""
        if self.canvas.manager and "inline" in matplotlib.get_backend():
            pyplot.close(self)
        return {}


def figure(width: float = 5.6, height: float = 3.7) -> Figure:
    """Create an empty figure with constrained layout.

    If pyplot has been imported, the figure is registered with it, so that `plt.show()` displays it.

    Parameters
    ----------
    width, height : float
        Size in inches.

    Returns
    -------
    matplotlib.figure.Figure
        A figure without axes, which `savefig` writes at 160 dpi by default.

    Examples
    --------
    >>> figure = gm.plot.figure(9, 3.5)
    >>> left, right = figure.subplots(1, 2)
    >>> figure.get_size_inches().tolist()
    [9.0, 3.5]
    """
    options: ArtistOptions = {"figsize": (width, height), "layout": "constrained"}
    if "matplotlib.pyplot" in sys.modules and not _is_file_output.get():
        return pyplot.figure(FigureClass=_Figure, **options)
    return _Figure(dpi=_SAVED_DPI, **options)


@contextlib.contextmanager
def configure_file_output() -> Iterator[None]:
    """Draw with the default rcParams and without pyplot, so that no window, backend or LaTeX is needed."""
    defaults: Any = {key: value for key, value in dict.items(matplotlib.rcParamsDefault) if key != "backend"}
    token = _is_file_output.set(True)
    try:
        with matplotlib.rc_context(defaults):
            yield
    finally:
        _is_file_output.reset(token)


def get_root_figure(ax: Axes) -> Figure:
    """Return the top-level figure of `ax`, which may lie in a subfigure."""
    fig = ax.get_figure(root=True)
    assert fig is not None
    return fig


def line_style(k: int) -> ArtistOptions:
    """Return the Matplotlib keywords for line number `k` of a plot.

    Parameters
    ----------
    k : int
        Zero-based index of the line. Colours repeat every 7 lines, and dash patterns every 5.

    Returns
    -------
    dict
        The keywords `color`, `linestyle` and `linewidth`.

    Examples
    --------
    >>> gm.plot.line_style(0)
    {'color': '#10243e', 'linestyle': '-', 'linewidth': 1.6}
    """
    return {"color": _COLOURS[k % len(_COLOURS)], "linestyle": _DASHES[k % len(_DASHES)], "linewidth": 1.6}


class _FormulaWrapper(textwrap.TextWrapper):
    """A wrapper that also breaks after a comma, bracket or operator, but not within 1,000 or 1e-3."""

    wordsep_re = re.compile(r"(\s+|(?<=,)(?!\d{3}\b)|(?<=[(=*/|])(?![*=])|(?<=[\w)][-+])(?<![\d.][eE][-+]))")


def format_label(text: object, width: int = 70) -> str:
    """Wrap `text` to at most three lines of `width` characters, and escape `$` to disable mathtext."""
    return _FormulaWrapper(width, max_lines=3, placeholder=" …").fill(str(text)).replace("$", r"\$")


def curve_axes(ax: Axes | None, x: str, y: str, title: str | None = None) -> tuple[Figure, Axes]:
    """Label and style axes for line plots.

    Parameters
    ----------
    ax : matplotlib.axes.Axes or None
        Axes to style. If None, a new figure is created.
    x, y : str
        Labels of the horizontal and vertical axis.
    title : str, optional
        Title of the new axes. Ignored if `ax` is given.

    Returns
    -------
    figure : matplotlib.figure.Figure
        The figure that contains the axes.
    ax : matplotlib.axes.Axes
        The styled axes.

    Examples
    --------
    >>> figure, ax = gm.plot.curve_axes(None, "A", "mixing time")
    >>> lines = ax.plot([10, 50], [71, 1858], **gm.plot.line_style(0))
    >>> ax.get_ylabel()
    'mixing time'
    """
    if ax is None:
        ax = figure().subplots()
        ax.set_title(format_label(title or ""), fontsize=10)
    ax.set(xlabel=x, ylabel=y)
    if x in (STEP_LABEL, LAG_LABEL) and ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 2.5, 5, 10]))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)
    return get_root_figure(ax), ax


def create_subplots(count: int, title: str) -> tuple[Figure, list[Axes]]:
    """Create a figure with `count` axes: one row for up to three, and otherwise two columns."""
    column_count = count if count <= 3 else 2
    row_count = math.ceil(count / column_count)
    fig = figure(max(5.6, 4.8 * column_count), 0.3 + 3.4 * row_count)
    fig.suptitle(format_label(title, 64 * column_count), fontsize=10)
    return fig, [fig.add_subplot(row_count, column_count, k + 1) for k in range(count)]


def finish_axes(ax: Axes, y_max: float | None = None) -> None:
    """Add the legend and start a linear x-axis at 0. If `y_max` is given, limit a linear y to [0, y_max]."""
    add_legend(ax)
    if ax.get_xscale() == "linear":
        ax.set_xlim(0, 1.03 * ax.dataLim.x1 if ax.dataLim.x1 > 0 else 1)
    if y_max is not None and ax.get_yscale() == "linear":
        ax.set_ylim(0, y_max)


def shorten_exponent(number: str) -> str:
    """Drop the plus sign and the leading zero from the exponent of a formatted `number`: 1e+06 gives 1e6."""
    return number.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def set_log_ticks(axis: Axis) -> None:
    """Label a logarithmic `axis` in plain notation (0.2, 1e-6), which needs no mathtext."""
    low, high = axis.get_view_interval()
    mantissas = (1, 2, 3, 4, 6, 8) if high < 8 * low else (1, 2, 5) if high < 300 * low else (1,)
    axis.set_major_locator(LogLocator(subs=mantissas))
    axis.set_major_formatter(lambda value, _: shorten_exponent(f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def merge_line_options(defaults: ArtistOptions, overrides: Mapping[str, object]) -> ArtistOptions:
    """Return `defaults` updated by `overrides`, which may use Matplotlib's aliases (`lw` for `linewidth`)."""
    return defaults | normalize_kwargs(dict(overrides), Line2D)


def draw_curve(
    ax: Axes,
    x: NDArray[np.generic] | list[float],
    y: Floats | list[float],
    label: str | None = None,
    /,
    **line_options: object,
) -> Line2D:
    """Plot `y` against `x` in the next unused line style of `ax`, with `label` as its legend entry."""
    style = line_style(sum(line.get_gid() == "curve" for line in ax.lines)) | {"gid": "curve"}
    is_missing = np.isnan(np.r_[np.nan, y, np.nan])
    if len(x) <= _MAX_MARKERS:
        style |= {"marker": "o", "markersize": 3.5, "clip_on": len(x) > 1}
    elif is_missing[1:-1].any():  # a point between two NaNs is on no segment, so it needs a marker
        style |= {"marker": "o", "markersize": 3.5, "markevery": is_missing[:-2] & is_missing[2:]}
    if label is not None:
        style["label"] = format_label(label, LABEL_WIDTH)
    return ax.plot(np.asarray(x, dtype=float), y, **merge_line_options(style, line_options))[0]


def mark_point(ax: Axes, x: float, y: float, curve: Line2D, label: str | None = None) -> None:
    """Draw a hollow marker at (`x`, `y`) in the colour of `curve`."""
    style: ArtistOptions = {"mfc": "white", "mew": 1.5, "zorder": 4, "clip_on": False, "gid": "ring"}
    ax.plot(x, y, "o", color=curve.get_color(), label=label, **style)


def move_legend_below(fig: Figure) -> None:
    """Replace the legends of all axes, which could cover a curve, by the first of them below the axes.

    The figure grows by the height of the legend, so that the axes keep their size.
    """
    legends = [legend for ax in fig.axes if (legend := ax.get_legend())]
    lines, labels = legends[0].get_lines(), [entry.get_text() for entry in legends[0].get_texts()]
    label_width = max(len(line) for label in labels for line in label.split("\n"))
    column_count = max(1, int(12 * fig.get_figwidth()) // (7 + label_width))
    shared_legend = fig.legend(
        lines, labels, loc="outside lower center", ncols=column_count, frameon=False, fontsize=9
    )
    fig.set_figheight(fig.get_figheight() + shared_legend.get_window_extent().height / fig.dpi)
    for legend in legends:
        legend.remove()


def add_legend(ax: Axes) -> None:
    """Add a legend of the labelled lines of `ax`, if there are any."""
    # Matplotlib's automatic selection would also skip a user's label that begins with an underscore.
    handles = [line for line in ax.lines if not str(line.get_label()).startswith(("_child", "_nolegend_"))]
    if handles:
        ax.legend(handles=handles, frameon=False, fontsize=9 if len(handles) < 8 else 7)
