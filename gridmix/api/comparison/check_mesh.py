"""The blocks of cells on which draws are counted. Every refinement of a grid has the same blocks."""

import math
from dataclasses import dataclass

import numpy as np

from gridmix.arrays import Floats, Ints
from gridmix.grids.grid import Axis, Grid, Interval

_STENCIL_SIZE = 4  # cells that interpolate a start; a cubic's error is of higher order than Richardson's
_MAX_BLOCKS = 2**18  # roughly, over the interval axes
_MIDPOINT_TOLERANCE = 1e-6  # of a cell


@dataclass(frozen=True)
class Mesh:
    """Blocks of a grid's cells. Along axis k, block i holds cells `cuts[k][i]` up to `cuts[k][i + 1]`."""

    grid: Grid
    cuts: tuple[Ints, ...]
    start: tuple[int, ...] | None  # the block that holds a start at a point

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(cuts) - 1 for cuts in self.cuts)

    def edges(self, k: int) -> Floats:
        """Return the edges of the blocks along axis `k`."""
        return self.grid.axes[k].values(self.cuts[k] - 0.5)

    def pool(self, masses: Floats) -> Floats:
        """Return the mass of each block, given `masses` on this grid or on a refinement of it."""
        for k, cuts in enumerate(self.cuts):
            if masses.shape[k] >= len(cuts):
                masses = np.add.reduceat(masses, cuts[:-1] * (masses.shape[k] // cuts[-1]), axis=k)
        return masses

    def blocks(self, columns: list[Floats]) -> Ints:
        """Return the flat index of the block of each point. The outermost blocks extend to infinity."""
        indices = [np.searchsorted(self.edges(k)[1:-1], x, side="right") for k, x in enumerate(columns)]
        return np.asarray(np.ravel_multi_index(tuple(indices), self.shape))


def build_mesh(grid: Grid, point: tuple[float, ...] | None, *, is_shared: bool) -> Mesh:
    """Return the cells of `grid` in blocks, with one around `point`, which covers its stencil if `is_shared`.

    Rejections leave an atom at the start, and Gibbs updates leave mass on the lines through it. Inside one
    block, it does not matter how each grid spreads these.
    """
    max_per_axis = round(_MAX_BLOCKS ** (1 / max(len(grid.intervals), 1)))
    all_cuts, block = [], []
    for k, axis in enumerate(grid.axes):
        stride = math.ceil(axis.size / max_per_axis) if k in grid.intervals else 1
        cuts = np.append(np.arange(0, axis.size, stride), axis.size)
        if point is not None:
            cells = compute_stencil(axis, point[k])[0] if is_shared else np.array([axis.index(point[k])])
            cuts = np.union1d(cuts[(cuts < cells[0]) | (cuts > cells[-1])], [cells[0], cells[-1] + 1])
            block.append(int(cuts.searchsorted(cells[0])))
        all_cuts.append(cuts)
    return Mesh(grid, tuple(all_cuts), tuple(block) or None)


def compute_stencil(axis: Axis, x: float) -> tuple[Ints, Floats]:
    """Return the cells around `x`, and the Lagrange weights that interpolate from their midpoints to it."""
    if not isinstance(axis, Interval):
        return np.array([axis.index(x)]), np.ones(1)
    position, count = float(axis.positions(np.array(x))), min(_STENCIL_SIZE, axis.size)
    if abs(position - round(position)) < _MIDPOINT_TOLERANCE and 0 < round(position) < axis.size - 1:
        return round(position) + np.arange(-1, 2), np.array([0.0, 1.0, 0.0])
    cells = min(max(math.floor(position) - 1, 0), axis.size - count) + np.arange(count)
    return cells, np.array([math.prod((position - j) / (i - j) for j in cells if j != i) for i in cells])
