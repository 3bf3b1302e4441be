"""The layout of a figure with a title, rows of square panels and a legend."""

import math
from collections.abc import Mapping, Sequence

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gridmix.plot.scene import (
    FILL_COLOUR,
    NEGATIVE_COLOUR,
    POSITIVE_COLOUR,
    START_STYLE,
    TARGET_STYLE,
    Scene,
    SceneRenderer,
)
from gridmix.plot.style import GUIDE_STYLE, figure, format_label

_MAX_COLUMNS = 7
_PANEL_INCHES = {1: 3.0, 2: 2.4, 3: 2.0}  # by the larger of the row and column counts
_MIN_PANEL_INCHES = 1.65
_PIXELS_PER_INCH = 110  # below the saved dpi, so that resampling drops no pixel

type SceneRow = Sequence[Scene]


def wrap_row(row: SceneRow) -> list[SceneRow]:
    """Split `row` into rows of about equal length, each with at most `_MAX_COLUMNS` scenes."""
    length = math.ceil(len(row) / math.ceil(len(row) / _MAX_COLUMNS))
    return [row[k : k + length] for k in range(0, len(row), length)]


def draw_scene_rows(
    rows: Sequence[SceneRow], title: str, row_labels: Mapping[int, str] | None = None
) -> Figure:
    """Draw `rows` of scenes whose views are assigned. `row_labels` maps a row's index to its label.

    Positions are computed in inches, because Matplotlib's layout engine is slow and lets titles overlap
    panels of fixed aspect.
    """
    row_labels, column_count = row_labels or {}, max(map(len, rows))
    panel_size = _PANEL_INCHES.get(max(column_count, len(rows)), _MIN_PANEL_INCHES)
    tick_label_margin = 0.5 * any(getattr(axis, "labels", None) for axis in rows[0][0].histogram.panel.axes)
    left_margin = 0.85 + tick_label_margin + 0.5 * bool(row_labels)
    column_gap = 0.28 if all(map(_has_shared_scale, rows)) else 0.62
    content_width = left_margin + column_count * (panel_size + column_gap) - column_gap + 0.3
    width = max(content_width, 5.0)
    content_left = (width - content_width) / 2
    title = format_label(title, int(12 * width))
    title_heights = [0.1 + 0.17 * max(scene.title.count("\n") + 1 for scene in row) for row in rows]
    top_margin, row_gap = 0.15 + 0.2 * len(title.splitlines()), 0.5 + tick_label_margin
    height = top_margin + sum(title_heights) + len(rows) * (panel_size + row_gap) + 0.32
    fig = figure(width, height)
    fig.set_layout_engine("none")
    fig.suptitle(title, fontsize=10, y=1 - 0.1 / height)
    for i, row in enumerate(rows):
        bottom = height - top_margin - sum(title_heights[: i + 1]) - panel_size - i * (panel_size + row_gap)
        if i in row_labels:
            position = (content_left + 0.32) / width, (bottom + panel_size / 2) / height
            label = format_label(row_labels[i], 24)
            fig.text(*position, label, rotation=90, fontsize=10, ha="center", va="center")
        for k, scene in enumerate(row):
            left = content_left + left_margin + k * (panel_size + column_gap)
            ax = fig.add_axes((left / width, bottom / height, panel_size / width, panel_size / height))
            SceneRenderer(ax, scene, round(_PIXELS_PER_INCH * panel_size))
            ax.set_title(scene.title, fontsize=9, y=1)
            if k:
                ax.set_ylabel("")
                ax.tick_params(labelleft=not _has_shared_scale(row))
                ax.yaxis.get_offset_text().set_visible(not _has_shared_scale(row))
    add_scene_legend(fig, [scene for row in rows for scene in row])
    return fig


def _has_shared_scale(row: SceneRow) -> bool:
    return row[0].is_signed or len({(scene.view, scene.max_density) for scene in row}) == 1


def add_scene_legend(fig: Figure, scenes: Sequence[Scene]) -> None:
    """Add a legend to `fig` for the shading, the target's lines and the start marker of `scenes`."""
    is_signed, is_univariate = scenes[0].is_signed, len(scenes[0].view) == 1
    handles: list[Artist] = []
    if is_signed:
        handles.append(Patch(color=POSITIVE_COLOUR, label="too much mass"))
        handles.append(Patch(color=NEGATIVE_COLOUR, label="too little"))
    else:
        handles.append(Patch(color=FILL_COLOUR if is_univariate else "0.3", label="law at step t"))
    if any(line.get_gid() == "target" for ax in fig.axes for line in ax.lines):
        label = "target" if is_univariate else "contours of the target"
        handles.append(Line2D([], [], label=label, **GUIDE_STYLE if is_signed else TARGET_STYLE))
    if any(scene.start for scene in scenes):
        handles.append(Line2D([], [], label="start", **START_STYLE))
    fig.legend(handles=handles, loc="lower center", ncols=3, frameon=False, fontsize=8, handlelength=1.4)
