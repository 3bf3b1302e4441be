"""Distances between marginals, which decrease even while the joint TV is still 1."""

from collections.abc import Callable, Collection, Iterable

import numpy as np

from gridmix.arrays import Floats
from gridmix.grids.grid import Grid
from gridmix.targets.start import Start

MARGINAL_FIELDS = {"marginal": "marginal_tv", "w1": "w1"}  # from a name in `distance` to its field in `Run`


class MarginalDistances:
    """The TV and the Wasserstein-1 distance between each axis's marginal and its stationary marginal.

    A cell's mass is located at the cell's value. W1 is then ∫|F − G|, where both distribution functions are
    constant between adjacent values, so the cells need not have equal widths.
    """

    def __init__(
        self, grid: Grid, distances: Collection[str], get_stationary_marginal: Callable[[int], Floats]
    ) -> None:
        self.fields = [field for name, field in MARGINAL_FIELDS.items() if name in distances]
        self._axis_names = grid.names
        self._axes = range(len(grid.axes) if self.fields else 0)
        self._stationary = [get_stationary_marginal(axis) for axis in self._axes]
        self._spacings = [np.diff(grid.values(grid.names[axis])) for axis in self._axes]

    def compute_distances(self, get_marginal: Callable[[int], Floats]) -> list[float]:
        """Return each field's distance for each axis's marginal, in the order of `build_fields`."""
        differences = [get_marginal(axis) - self._stationary[axis] for axis in self._axes]
        distances = []
        if "marginal_tv" in self.fields:
            distances += [float(np.abs(difference).sum() / 2) for difference in differences]
        if "w1" in self.fields:
            distances += map(_compute_wasserstein, differences, self._spacings, self._stationary, strict=True)
        return distances

    def build_fields(self, curves: Iterable[Floats]) -> dict[str, dict[str, Floats]]:
        """Return `curves` by field and then by axis name."""
        rows = iter(curves)
        return {field: {name: next(rows) for name in self._axis_names} for field in self.fields}


def _compute_wasserstein(difference: Floats, spacings: Floats, stationary: Floats) -> float:
    """Return W1, summing F − G from the nearer end so that wide tail cells do not amplify rounding errors."""
    mode = int(stationary.argmax())
    below, above = difference[:mode].cumsum(), difference[:mode:-1].cumsum()[::-1]
    return float(np.abs(below) @ spacings[:mode] + np.abs(above) @ spacings[mode:])


def compute_start_marginal(start: Start, axis: int) -> Floats:
    """Return the marginal distribution of `start` on `axis`."""
    shape = start.target.grid.shape
    if len(shape) == 2:  # a ridge then needs no array of all its cells
        return start.line_masses(1 - axis)
    other_axes = tuple(other for other in range(len(shape)) if other != axis)
    return np.asarray(start.make().reshape(shape).sum(axis=other_axes))
