"""Rasterisation of cell masses: the visible range, the density at each pixel, and its shade."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridmix.arrays import Floats
from gridmix.grids.grid import Integers
from gridmix.targets.panels import Panel

type Limits = tuple[float, float]
type View = tuple[Limits, ...]  # the visible range of each axis

_MAX_COARSE_CELLS = 32  # an axis of up to this many equal cells is shown uncropped and without interpolation
# Relative to a marginal's median density. A normal falls to it at 3.1 sd, and a Cauchy at 14 scales.
_MIN_VISIBLE_DENSITY = 0.01
_MAX_CROPPED_MASS = 0.05  # in either tail, however low its density
_MARGIN_FRACTION = 0.08  # of the visible range, at either end
_MAX_CROPPED_VIEW_FRACTION = 0.8  # a view that covers more of an axis is widened to all of it
_DEFAULT_BLUR = 1.5  # pixels; with less, the pixels of a thin ridge touch only at their corners


@dataclass(frozen=True, eq=False)
class Histogram:
    """The cell masses of a distribution on `panel`. For an eigenfunction they are signed."""

    panel: Panel
    masses: Floats

    @cached_property
    def extent(self) -> View:
        """The range of each axis that contains the marginal's central 90% and all its visible density."""
        magnitudes = np.abs(self.masses)
        marginals = [magnitudes] if magnitudes.ndim == 1 else [magnitudes.sum(axis=1), magnitudes.sum(axis=0)]
        return tuple(_compute_limits(self.panel.edges(k), marginal) for k, marginal in enumerate(marginals))

    def estimate_atom(self, point: tuple[float, ...]) -> float:
        """Estimate the point mass that rejections leave at `point`: its cell's excess over any neighbour."""
        if any(isinstance(axis, Integers) or axis.size <= _MAX_COARSE_CELLS for axis in self.panel.axes):
            return 0.0
        index = [
            int(np.searchsorted(self.panel.edges(k)[1:-1], x, side="right")) for k, x in enumerate(point)
        ]
        neighbourhood = np.sort(self.masses[tuple(slice(max(i - 1, 0), i + 2) for i in index)], axis=None)
        return float(self.masses[tuple(index)] - neighbourhood[-2])


def _compute_limits(edges: Floats, masses: Floats) -> Limits:
    density, total_mass = masses / _compute_widths(edges), masses.sum()
    order = np.argsort(density)
    median_density = density[order[np.searchsorted(masses[order].cumsum(), total_mass / 2)]]
    quantiles = np.array([_MAX_CROPPED_MASS, 1 - _MAX_CROPPED_MASS])
    quantile_cells = np.searchsorted(masses.cumsum(), total_mass * quantiles)
    visible_cells = np.r_[np.flatnonzero(density >= _MIN_VISIBLE_DENSITY * median_density), quantile_cells]
    return float(edges[visible_cells.min()]), float(edges[visible_cells.max() + 1])


def _compute_widths(edges: Floats) -> Floats:
    """Return positive cell widths, even near a pole, where adjacent `edges` can round to the same float."""
    return np.maximum(np.diff(edges), np.maximum(np.spacing(np.abs(edges[1:])), 1e-290))


def compute_view(histograms: Iterable[Histogram], points: Iterable[tuple[float, ...]] = ()) -> View:
    """Return the view that contains `histograms` and `points`, with a margin. The grids may differ."""
    histograms, points, view = list(histograms), list(points), []
    panel = histograms[0].panel
    for k, axis in enumerate(panel.axes):
        grid_bounds = np.concatenate([histogram.panel.edges(k)[[0, -1]] for histogram in histograms])
        grid_low, grid_high = float(grid_bounds.min()), float(grid_bounds.max())
        visible = [limit for histogram in histograms for limit in histogram.extent[k]]
        visible += [point[k] for point in points]
        margin = _MARGIN_FRACTION * (max(visible) - min(visible))
        low, high = max(grid_low, min(visible) - margin), min(grid_high, max(visible) + margin)
        if high - low > _MAX_CROPPED_VIEW_FRACTION * (grid_high - grid_low) or _is_coarse(panel, k):
            low, high = grid_low, grid_high
        elif isinstance(axis, Integers):  # round outwards to cell edges
            low = grid_low + axis.step * np.floor((low - grid_low) / axis.step)
            high = grid_high - axis.step * np.floor((grid_high - high) / axis.step)
        view.append((float(low), float(high)))
    return tuple(view)


def _is_coarse(panel: Panel, axis_index: int) -> bool:
    """Return whether the axis has at most `_MAX_COARSE_CELLS` cells, all of equal width."""
    widths = _compute_widths(panel.edges(axis_index))
    return len(widths) <= _MAX_COARSE_CELLS and bool(widths.max() < 1.01 * widths.min())


class Raster:
    """A linear map from cell masses on `panel` to densities on up to `pixel_count` pixels per axis of `view`.

    Each pixel gets the mean density over a window as wide as the larger of a cell and `blur` pixels. This
    averages small cells and interpolates linearly between large ones. On an integer axis, the density is the
    probability of one value.
    """

    def __init__(self, panel: Panel, view: View, pixel_count: int, blur: float = _DEFAULT_BLUR) -> None:
        resamplers = [_build_resampler(panel, k, limits, pixel_count, blur) for k, limits in enumerate(view)]
        self.edges = [edges for edges, _ in resamplers]
        self._matrices = [matrix for _, matrix in resamplers]

    @property
    def centres(self) -> list[Floats]:
        """The pixel centres along each axis."""
        return [(edges[1:] + edges[:-1]) / 2 for edges in self.edges]

    def compute_density(self, masses: Floats) -> Floats:
        """Return the density at each pixel for the cell `masses`."""
        rows = self._matrices[0] @ masses
        return rows if masses.ndim == 1 else rows @ self._matrices[1].T


def _build_resampler(
    panel: Panel, axis_index: int, limits: Limits, pixel_count: int, blur: float
) -> tuple[Floats, Floats]:
    """Return the pixel edges along one axis, and the matrix from cell masses to pixel densities."""
    axis, cell_edges = panel.axes[axis_index], panel.edges(axis_index)
    widths, unit = _compute_widths(cell_edges), axis.step if isinstance(axis, Integers) else 1
    visible_cells = np.flatnonzero((cell_edges[1:] > limits[0]) & (cell_edges[:-1] < limits[1]))
    has_one_integer_per_cell = isinstance(axis, Integers) and bool((widths[visible_cells] == unit).all())
    if 0 < len(visible_cells) < pixel_count and (has_one_integer_per_cell or _is_coarse(panel, axis_index)):
        selection = visible_cells[:, None] == np.arange(len(widths))  # one pixel per cell
        return cell_edges[visible_cells[0] : visible_cells[-1] + 2], selection * (unit / widths)
    pixel_edges = np.linspace(*limits, pixel_count + 1)
    centres = (pixel_edges[1:] + pixel_edges[:-1]) / 2
    local_widths = np.interp(centres, cell_edges[:-1] + widths / 2, widths)
    window = np.maximum(local_widths, blur * (pixel_edges[1] - pixel_edges[0]))
    low, high = (np.clip(centres + sign * window / 2, cell_edges[0], cell_edges[-1]) for sign in (-1, 1))

    def compute_fractions_below(x: Floats) -> Floats:
        return np.asarray(np.clip(x[:, None] - cell_edges[:-1], 0, widths) / widths)

    overlaps = compute_fractions_below(high) - compute_fractions_below(low)
    overlaps[np.ix_(high == cell_edges[-1], cell_edges[:-1] == cell_edges[-1])] = 1.0  # zero-width last cells
    is_inside = (cell_edges[0] < centres) & (centres < cell_edges[-1])
    scale = np.divide(unit, high - low, out=np.zeros(pixel_count), where=is_inside)
    return pixel_edges, overlaps * scale[:, None]


def compute_shades(density: Floats) -> Floats:
    """Map `density` to darkness in [0, 1], equalised so that no spike, pole or funnel dominates the scale.

    A density d is ranked by the fraction ∫min(f, d) / ∫f of the mass that lies below the height d. For a
    bivariate normal that fraction is s·(1 − log s), where s is d divided by the peak density. The darkness is
    s^¾, where s is obtained from the fraction by inverting that formula.
    """
    sorted_density = np.sort(density, axis=None)
    mass_below = sorted_density.cumsum() + sorted_density * np.arange(len(sorted_density))[::-1]
    if not mass_below[-1] > 0:
        return np.zeros_like(density)
    s = np.geomspace(1e-6, 1, 400)
    sorted_shades = np.interp(mass_below / mass_below[-1], s * (1 - np.log(s)), s**0.75)
    return np.asarray(np.interp(density, sorted_density, sorted_shades))


def find_contour_level(density: Floats, mass_fraction: float) -> float:
    """Return the level whose superlevel set contains `mass_fraction` of the sum of `density`."""
    sorted_density = np.sort(density, axis=None)
    index = np.searchsorted(sorted_density.cumsum(), (1 - mass_fraction) * sorted_density.sum())
    return float(sorted_density[index])
