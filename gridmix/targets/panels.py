"""The panels that show a distribution: itself, its pairwise marginals, or a statistic's distribution."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from gridmix.arrays import Floats, Ints
from gridmix.grids.cell_function import blocks
from gridmix.grids.density import Ridge
from gridmix.grids.grid import Axis, Integers
from gridmix.targets.target import Target

_MAX_PIXELS = {1: 4096, 2: 512}  # per side, by the number of sides
_MAX_PANELS = 6
_INVISIBLE_TAIL_MASS = 1e-6  # a tail of the target with less mass does not show in a picture


@dataclass(frozen=True)
class Panel:
    """The axes of one picture, whose cells are pooled into pixels if there are many.

    Along a side, `cuts` lists the first cell of each pixel. If it is empty, the pixels are of equal size.
    """

    names: tuple[str, ...]
    axes: tuple[Axis, ...]
    cuts: tuple[tuple[int, ...], ...] = ((), ())

    def get_first_cells(self, k: int) -> Ints:
        """Return the first cell of each pixel along side `k`."""
        size = self.axes[k].size
        return (
            np.array(self.cuts[k]) if self.cuts[k] else _subsample_range(0, size, _MAX_PIXELS[len(self.axes)])
        )

    def pixels(self, k: int) -> Ints:
        """Return the pixel of each cell along side `k`."""
        counts = np.diff(self.get_first_cells(k), append=self.axes[k].size)
        return np.arange(len(counts)).repeat(counts)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.get_first_cells(k)) for k in range(len(self.axes)))

    def edges(self, k: int) -> Floats:
        """Return the boundaries of the pixels along side `k`, in the axis's units."""
        return self.axes[k].values(np.append(self.get_first_cells(k), self.axes[k].size) - 0.5)

    def place_of(self, start: object, names: Sequence[str]) -> tuple[float, ...] | None:
        """Return the panel coordinates of `start`, a label or values of the axes `names`; else None."""
        if isinstance(start, tuple | list):
            point = dict(zip(names, start, strict=True))
            return tuple(point.get(name, sum(start)) for name in self.names)  # a statistic is their sum
        axis = self.axes[0]
        if len(names) == 1 and isinstance(axis, Integers) and axis.labels and start in axis.labels:
            return (axis.low + axis.step * axis.labels.index(start),)
        return None


def panels(target: Target) -> tuple[Panel, ...]:
    """Return the panels of `target`: one for its first statistic, or one for each selected set of axes."""
    grid = target.grid
    if target.statistics:
        name = next(iter(target.statistics))
        low, high = target.field(name, name).at(np.array([0, grid.size - 1]))
        return (Panel((name,), (Integers(int(low), int(high), int(high - low) // len(grid.axes)),)),)
    return tuple(
        Panel(
            tuple(grid.names[k] for k in axis_indices),
            tuple(grid.axes[k] for k in axis_indices),
            tuple(_compute_pixel_starts(target, k) for k in axis_indices),
        )
        for axis_indices in _select_panel_axes(target)
    )


def _subsample_range(start: int, stop: int, max_count: int) -> Ints:
    return np.arange(start, stop, max(1, math.ceil((stop - start) / max_count)))


def _compute_pixel_starts(target: Target, k: int) -> tuple[int, ...]:
    """Return `Panel.cuts` for axis `k`. If the mass lies on a small part of it, that gets half the pixels."""
    density, shape = target.density, target.grid.shape
    if len(shape) > 2 or shape[k] <= (max_count := _MAX_PIXELS[len(shape)]) or isinstance(density, Ridge):
        return ()
    masses = np.exp(density.log_masses if len(shape) == 1 else density.lines(1 - k)[0])
    first, last = np.searchsorted(masses.cumsum(), [_INVISIBLE_TAIL_MASS, 1 - _INVISIBLE_TAIL_MASS])
    if last - first > shape[k] / 2:
        return ()
    return tuple(
        np.union1d(
            _subsample_range(0, shape[k], max_count // 2), _subsample_range(first, last + 1, max_count // 2)
        ).tolist()
    )


def _select_panel_axes(target: Target) -> list[tuple[int, ...]]:
    axes = range(len(target.grid.axes))
    pairs = list(itertools.combinations(axes, 2) if len(axes) <= 4 else itertools.pairwise(axes))
    return [*pairs[:_MAX_PANELS]] or [(0,)]


def pictures(target: Target, masses: Floats) -> tuple[Floats, ...]:
    """Return the mass in each pixel of each panel, from the `masses` of all cells."""
    if target.statistics:
        return accumulate_pixel_masses(
            target, ((np.r_[block], masses.ravel()[block]) for block in blocks(masses.size))
        )
    masses, images = masses.reshape(target.grid.shape), []
    for axis_indices, panel in zip(_select_panel_axes(target), panels(target), strict=True):
        image = masses.sum(axis=tuple(k for k in range(masses.ndim) if k not in axis_indices))
        for k in range(image.ndim):
            image = np.add.reduceat(image, panel.get_first_cells(k), axis=k)
        images.append(image)
    return tuple(images)


def accumulate_pixel_masses(target: Target, parts: Iterable[tuple[Ints, Floats]]) -> tuple[Floats, ...]:
    """Return the mass in each pixel of each panel, from `parts` that each hold cells and their masses."""
    target_panels = panels(target)
    images = tuple(np.zeros(panel.shape) for panel in target_panels)
    for cells, masses in parts:
        for panel, image in zip(target_panels, images, strict=True):
            np.add.at(image.ravel(), _find_pixels(target, panel, cells), masses)
    return images


def _find_pixels(target: Target, panel: Panel, cells: Ints) -> Ints:
    if target.statistics:
        (axis,), (name,) = panel.axes, panel.names
        return ((target.field(name, name).at(cells) - axis.low) / axis.step).astype(np.intp)
    grid, pixels = target.grid, np.zeros_like(cells)
    for side, k in enumerate(map(grid.position, panel.names)):
        first_cells, indices = panel.get_first_cells(side), cells // grid.stride(k) % grid.shape[k]
        pixels = pixels * len(first_cells) + np.searchsorted(first_cells, indices, side="right") - 1
    return pixels
