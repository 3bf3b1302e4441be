"""One panel: a distribution, the target's contours and the start. The first variable is horizontal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from contourpy import contour_generator
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import StepPatch
from matplotlib.ticker import MaxNLocator

from gridmix.arrays import Floats
from gridmix.grids.grid import Integers
from gridmix.plot.raster import Histogram, Raster, View, compute_shades, compute_view, find_contour_level
from gridmix.plot.style import (
    AMBER,
    BLUE,
    GUIDE_STYLE,
    NAVY,
    RED,
    ArtistOptions,
    format_label,
    merge_line_options,
)
from gridmix.targets.panels import Panel

TARGET_STYLE: ArtistOptions = {"color": RED, "linewidth": 1.0}
START_STYLE: ArtistOptions = {
    "marker": "o",
    "markersize": 5,
    "mfc": AMBER,
    "mec": "black",
    "mew": 0.7,
    "ls": "",
}
FILL_COLOUR = "#8797ab"
SIGNED_COLORMAP = LinearSegmentedColormap.from_list(
    "signed", [BLUE, "#9cc6e4", "white", RED, "#5e0f1d"], N=255
)
POSITIVE_COLOUR, NEGATIVE_COLOUR = SIGNED_COLORMAP(0.9), SIGNED_COLORMAP(0.1)

_GREY_COLORMAP = LinearSegmentedColormap.from_list("greys", ["white", "black"])
_CURVE_PIXELS = 400
_CONTOUR_MASSES = (0.5, 0.95)  # the fractions of the target's mass that the contours enclose
_CONTOUR_PIXELS = 120
_CONTOUR_BLUR = 2.5  # contour pixels
_MIN_CONTOUR_WIDTH = 3.5  # contour pixels; a narrower contour would hide the distribution under it
_MIN_TARGET_FRACTION = 1 / 8  # of each axis of a shared view; below it, each panel gets a separate view
_MAX_RELATIVE_HEIGHT = 4  # the limit of a shared density axis, relative to the target's peak
_MIN_ANNOTATED_ATOM = 0.05  # probability
_MAX_TICK_LABELS = 12


@dataclass(frozen=True, eq=False)
class Scene:
    """The contents of one panel. `assign_views` sets `view` and, for one variable, `max_density`."""

    histogram: Histogram
    target: Histogram | None = None
    start: tuple[float, ...] | None = None
    title: str = ""
    is_signed: bool = False
    view: View = ()
    max_density: float = 1.0

    @property
    def histograms(self) -> list[Histogram]:
        """The distribution and, if there is one, the target."""
        return [self.histogram] if self.target is None else [self.histogram, self.target]


def assign_views(scenes: Sequence[Scene]) -> list[Scene]:
    """Return `scenes` with one shared view and scale, or with separate ones if the target would be tiny."""
    histograms = [histogram for scene in scenes for histogram in scene.histograms]
    view = compute_view(histograms, [scene.start for scene in scenes if scene.start])
    if (target := scenes[0].target) is not None and len(scenes) > 1:
        target_widths, shared_widths = np.diff(compute_view([target])), np.diff(view)
        if (target_widths < _MIN_TARGET_FRACTION * shared_widths).any():
            scenes = [replace(scene, view=compute_view(scene.histograms)) for scene in scenes]
            return [_assign_max_density([scene])[0] for scene in scenes]
    return _assign_max_density([replace(scene, view=view) for scene in scenes])


def _assign_max_density(scenes: list[Scene]) -> list[Scene]:
    if len(scenes[0].view) > 1:
        return scenes
    peaks = [_compute_peak_density(scene.histogram, scene.view) for scene in scenes]
    if scenes[0].is_signed:  # the normalisation of an eigenfunction is arbitrary
        return [replace(scene, max_density=peak) for scene, peak in zip(scenes, peaks, strict=True)]
    max_density = max(peaks)
    if (target := scenes[0].target) is not None:
        target_peak = _compute_peak_density(target, scenes[0].view)
        max_density = max(target_peak, min(max_density, _MAX_RELATIVE_HEIGHT * target_peak))
    return [replace(scene, max_density=max_density) for scene in scenes]


def _compute_peak_density(histogram: Histogram, view: View) -> float:
    """Return the maximum density in `view`, capped so that a pole or an atom does not flatten the rest."""
    density = np.sort(np.abs(Raster(histogram.panel, view, _CURVE_PIXELS).compute_density(histogram.masses)))
    peak = density[-1]
    if not isinstance(histogram.panel.axes[0], Integers) and len(density) == _CURVE_PIXELS:
        percentile_96 = density[-_CURVE_PIXELS // 25]
        peak = min(peak, max(2 * percentile_96, 4 * density.mean()))
    return float(peak) or 1.0


class SceneRenderer:
    """The artists that draw `scene` on `ax`. `line_options` style the target's contours or curve."""

    def __init__(self, ax: Axes, scene: Scene, pixel_count: int, /, **line_options: object) -> None:
        self._ax, self._scene, self._is_univariate = ax, scene, len(scene.view) == 1
        panel = scene.histogram.panel
        self._raster = Raster(panel, scene.view, _CURVE_PIXELS if self._is_univariate else pixel_count)
        self.artists: list[Artist] = []  # in drawing order
        style = TARGET_STYLE | {"linewidth": 1.3 if self._is_univariate else 0.8, "gid": "target"}
        if scene.is_signed:
            style["color"] = GUIDE_STYLE["color"]
        style = merge_line_options(style, line_options)
        self._density_artist = self._draw_curves(style) if self._is_univariate else self._draw_image(style)
        self._note = ax.text(0.5, 0.97, "", transform=ax.transAxes, ha="center", va="top", size=8, color=NAVY)
        self.artists.append(self._note)
        self.update(scene.histogram)
        self._mark_start()
        _format_axes(ax, panel, scene.view)

    def update(self, histogram: Histogram) -> None:
        """Replace the displayed distribution by `histogram`, which must be on the same panel."""
        density, scene, note = self._raster.compute_density(histogram.masses), self._scene, ""
        if self._is_univariate:
            self._density_artist.set_data(np.maximum(density, 0))
            note = "peak cut off" if density.max() > 1.1 * scene.max_density and not scene.is_signed else ""
        else:
            self._density_artist.set_data((np.sign(density) * compute_shades(np.abs(density))).T)
        if scene.start and scene.target:  # the start marker would hide an atom there
            atom = histogram.estimate_atom(scene.start)
            if atom > _MIN_ANNOTATED_ATOM > abs(scene.target.estimate_atom(scene.start)):
                note = f"≈ {atom:.0%} at the start"
        self._note.set_text(note)

    def _draw_curves(self, target_style: ArtistOptions) -> StepPatch:
        ax, scene, (edges,) = self._ax, self._scene, self._raster.edges
        y_max = 1.1 * scene.max_density
        ax.set_ylim(-y_max if scene.is_signed else 0, y_max)
        density = self._raster.compute_density(scene.histogram.masses)
        bars = ax.stairs(
            density, edges, fill=True, color=POSITIVE_COLOUR if scene.is_signed else FILL_COLOUR, lw=0
        )
        self.artists.append(bars)
        if scene.is_signed:
            ax.stairs(np.minimum(density, 0), edges, fill=True, color=NEGATIVE_COLOUR, lw=0)
            ax.set_yticks([0])
        elif scene.target is not None:
            density = self._raster.compute_density(scene.target.masses)
            if len(density) < _CURVE_PIXELS:  # one pixel per cell: draw a step function
                self.artists += ax.plot(edges.repeat(2)[1:-1], density.repeat(2), **target_style)
            else:
                self.artists += ax.plot(*self._raster.centres, density, **target_style)
        quantity = "probability" if isinstance(scene.histogram.panel.axes[0], Integers) else "density"
        ax.set_ylabel(f"excess {quantity}" if scene.is_signed else quantity, fontsize=9)
        return bars

    def _draw_image(self, target_style: ArtistOptions) -> AxesImage:
        ax, scene, (x_edges, y_edges) = self._ax, self._scene, self._raster.edges
        image = ax.imshow(
            np.zeros((len(y_edges) - 1, len(x_edges) - 1)),
            cmap=SIGNED_COLORMAP if scene.is_signed else _GREY_COLORMAP,
            vmin=-1 if scene.is_signed else 0,
            vmax=1,
            extent=(x_edges[0], x_edges[-1], y_edges[0], y_edges[-1]),
            origin="lower",
            aspect="auto",
            interpolation="nearest",
        )
        self.artists.append(image)
        if scene.target is not None:
            self.artists += draw_contours(ax, scene.target, scene.view, target_style)
        return image

    def _mark_start(self) -> None:
        """Draw a dot at the start or, if it is outside the view, an arrowhead on the frame pointing to it."""
        if (start := self._scene.start) is None:
            return
        position, style = np.clip(start, *np.transpose(self._scene.view)), START_STYLE
        if (overshoot := (start - position) / np.ptp(self._scene.view, axis=1)).any():
            k = int(np.abs(overshoot).argmax())
            style = START_STYLE | {"marker": ("<>", "v^")[k][int(overshoot[k] > 0)], "markersize": 6}
        x, y = (*position, 0.0)[:2]
        self.artists += self._ax.plot(x, y, clip_on=False, zorder=5, gid="start", **style)


def draw_contours(ax: Axes, target: Histogram, view: View, style: ArtistOptions) -> list[Line2D]:
    """Draw the boundaries of the highest-density regions of `target` as one line, unless it has few cells.

    The density is blurred by `_CONTOUR_BLUR` pixels, so that the contour of a thin ridge lies beside it and
    not over it. Such a ridge gets only the outer contour, which is translucent.
    """
    raster = Raster(target.panel, view, _CONTOUR_PIXELS, blur=_CONTOUR_BLUR)
    density, visible_mass = raster.compute_density(target.masses), _compute_visible_mass(target, view)
    if min(density.shape) <= _MAX_TICK_LABELS:
        return []
    (x, y), segments = raster.centres, []
    generator = contour_generator(x, y, density.T, line_type="ChunkCombinedNan")
    for mass in _CONTOUR_MASSES:
        level = find_contour_level(density, min(mass / visible_mass, 0.999))
        if level > 0.99 * density.max():  # on a plateau, trace its edge and not the rounding noise on top
            level /= 2
        is_inside = density > level
        perimeter = sum(np.count_nonzero(np.diff(is_inside, axis=axis)) for axis in (0, 1))
        is_ridge = 2 * is_inside.sum() < _MIN_CONTOUR_WIDTH * perimeter and perimeter > _CONTOUR_PIXELS / 2
        points = cast(Floats | None, generator.lines(level)[0][0])
        if points is not None and not (is_ridge and mass < _CONTOUR_MASSES[-1]):
            segments += [points, np.full((1, 2), np.nan)]
    if is_ridge:
        style = {"alpha": 0.35} | style
    return ax.plot(*np.concatenate(segments).T, **style) if segments else []


def _compute_visible_mass(histogram: Histogram, view: View) -> float:
    """Return the fraction of the mass of `histogram` in the cells that intersect `view`."""
    axis_edges = (histogram.panel.edges(k) for k in range(len(view)))
    masks = (
        (edges[1:] > low) & (edges[:-1] < high) for edges, (low, high) in zip(axis_edges, view, strict=True)
    )
    return float(histogram.masses[np.ix_(*masks)].sum() / histogram.masses.sum())


def set_view(ax: Axes, view: View) -> None:
    """Set the x limits of `ax` and, for two variables, the y limits to `view`."""
    ax.set(**dict(zip(("xlim", "ylim"), view, strict=False)))


def _format_axes(ax: Axes, panel: Panel, view: View) -> None:
    """Crop `ax` to `view`, and give each axis the name of its variable and a few ticks."""
    for plot_axis, name, axis in zip((ax.xaxis, ax.yaxis), panel.names, panel.axes, strict=False):
        is_horizontal, is_integer = plot_axis is ax.xaxis, isinstance(axis, Integers)
        plot_axis.set_label_text(format_label(name, 24), fontsize=9)
        plot_axis.get_offset_text().set_fontsize(7)
        if isinstance(axis, Integers) and axis.labels and axis.size <= _MAX_TICK_LABELS:
            text_options: ArtistOptions = {"rotation": 45, "ha": "right"} if is_horizontal else {}
            tick_labels = [format_label(label, 14) for label in axis.labels]
            plot_axis.set_ticks(axis.values(np.arange(axis.size)), tick_labels, **text_options)
        else:
            max_intervals, min_ticks = 4 if is_horizontal else 6, 1 if is_integer else 2
            plot_axis.set_major_locator(
                MaxNLocator(max_intervals, integer=is_integer, steps=[1, 2, 5, 10], min_n_ticks=min_ticks)
            )
    set_view(ax, view)
    ax.tick_params(labelsize=8, length=2, color="0.45")
    # The spines are drawn behind the distribution, so that they hide no mass on the boundary.
    ax.spines[:].set(color="0.6", linewidth=1.2 if len(view) > 1 else 0.6, zorder=-1)
