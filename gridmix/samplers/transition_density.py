"""A chain on one axis, given by the density of its next point."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.sparse import csr_array, vstack

from gridmix import checks, progress
from gridmix.chain import Chain
from gridmix.compiled.compiler import TINY
from gridmix.errors import InputError, LimitError, warn
from gridmix.grids import resolution
from gridmix.grids.cell_function import CellFunction, Kind, coordinates, function_of, is_array
from gridmix.grids.grid import Axis, Grid
from gridmix.grids.request import GridRequest
from gridmix.limits import require_memory
from gridmix.operators.kernel_chain import build_kernel_operator
from gridmix.operators.matrix import MatrixKernel, unknown_target
from gridmix.sampler_properties import Expression
from gridmix.targets.target import describe, require_refinable

MAX_CELLS = 50_000  # the density is evaluated at every pair of cells
_PROBED_ROW_COUNT = 150  # rows whose widths decide the number of cells


def from_kernel(
    axis: Axis | Grid,
    kernel: Expression | None = None,
    *,
    log_kernel: Expression | None = None,
    parameters: Mapping[str, float] | None = None,
) -> Chain:
    """Return the chain whose next point y has the density kernel(x, y), normalised on the axis for each x.

    Parameters
    ----------
    axis
        The state space: an `Interval`, `Integers`, or a grid with one axis.
    kernel, log_kernel
        The transition density or its log, as a formula in `x` and `y` or a function of them. Give one.
    parameters
        The values of the formula's other names.

    Returns
    -------
    Chain
        A chain whose target is its stationary distribution.

    Examples
    --------
    >>> chain = gm.from_kernel(gm.Interval(-8, 8, 80), log_kernel="-(y - 0.6*x)^2/2")
    >>> round(chain.target.sd("x"), 3)
    1.25
    """
    grid = axis if isinstance(axis, Grid) else Grid(x=axis)
    definition = kernel if log_kernel is None else log_kernel
    has_both = kernel is not None and log_kernel is not None
    if len(grid.axes) != 1 or definition is None or is_array(definition) or has_both:
        raise InputError("a kernel chain needs one axis and one formula or function of x and y; give those")
    values = checks.parameters(parameters, ("x", "y", *grid.names))
    settings = {"kernel" if log_kernel is None else "log_kernel": describe(definition)}
    density = TransitionDensity(definition, "density" if log_kernel is None else "value", values, settings)
    return density.on(grid)


@dataclass(frozen=True)
class TransitionDensity:
    """The density of the next point y given the current point x, or its log if `kind` is "value"."""

    definition: Expression
    kind: Kind
    parameters: dict[str, float]
    settings: Mapping[str, object]

    def on(self, grid: Grid, request: GridRequest | None = None) -> Chain:
        """Return the chain on `grid`. If that has no cell count, it is adaptive and gets a `request`."""
        if grid.unset:
            grid, request = grid.with_cells({0: resolution.USUAL_RES}), GridRequest()
            cell_count = self._estimate_required_cells(grid) or resolution.USUAL_RES
            grid = grid.with_cells({0: min(cell_count, MAX_CELLS // 5)})
        if grid.size > MAX_CELLS:
            raise LimitError(f"a kernel on {grid.size:,} cells is past the limit of {MAX_CELLS:,}; use fewer")
        matrix, notes = self._build_matrix(grid), []
        if required_count := self._estimate_required_cells(grid):
            notes.append(
                resolution.too_coarse(grid, "of the next point", required_count, chosen=request is not None)
            )
            warn(notes[0], stacklevel=3)
        settings = dict(self.settings) | ({"set": self.parameters} if self.parameters else {})
        target = unknown_target(grid, settings, parameters=self.parameters, notes=tuple(notes))
        return _DensityChain(build_kernel_operator(MatrixKernel(target, matrix)), self, request)

    def _build_log_density(self, grid: Grid) -> CellFunction:
        pairs = Grid(x=grid.axes[0], y=grid.axes[0])
        function = function_of(
            self.definition, coordinates(pairs), "the kernel", kind=self.kind, parameters=self.parameters
        )
        return CellFunction(pairs, function, "the kernel", is_log=True)

    def _estimate_required_cells(self, grid: Grid) -> int | None:
        """Return the cell count that resolves the density, or None if `grid` does."""
        if not grid.intervals:
            return None
        rows = np.linspace(0, grid.size - 1, _PROBED_ROW_COUNT).astype(np.int64)
        # The axis's ends truncate the rows next to them, so the narrowest tenth of the rows is ignored.
        return resolution.probe(self._build_log_density(grid), 1, rows, ignored=_PROBED_ROW_COUNT // 10)

    def _build_matrix(self, grid: Grid) -> csr_array:
        parts = []
        for block, values in self._build_log_density(grid).by_blocks():
            first_row, log_rows = block.start // grid.size, values.reshape(-1, grid.size)
            progress.report(f"evaluating the kernel: {first_row:,} of {grid.size:,} rows")
            if (maxima := log_rows.max(axis=1, keepdims=True)).min() == -math.inf:
                (x,) = grid.point(first_row + int(maxima.argmin()))
                raise InputError(
                    f"the kernel is zero for every y at x = {x:.8g}; make it positive at some y for each x"
                )
            with np.errstate(over="ignore"):
                probabilities = np.exp(log_rows - maxima)
            probabilities /= probabilities.sum(axis=1, keepdims=True)
            parts.append(csr_array(np.where(probabilities > TINY, probabilities, 0.0)))
            if len(parts) == 1:
                entry_count = parts[0].nnz / len(log_rows) * grid.size
                require_memory(100 * entry_count, "this kernel's matrix", "use fewer cells")
        return vstack(parts, format="csr")


@dataclass(frozen=True, eq=False, repr=False)
class _DensityChain(Chain):
    """A chain with no target, which is rebuilt on other grids from its transition density."""

    _density: TransitionDensity
    _request: GridRequest | None

    @property
    def is_chosen(self) -> bool:
        return self._request is not None

    @property
    def request(self) -> GridRequest:
        return self._request or GridRequest()

    def regridded(self, request: GridRequest) -> Chain:
        if self._request is None or request.fineness == self._request.fineness:
            return self
        cell_count = round(self.grid.size * request.fineness / self._request.fineness)
        return self._density.on(self.grid.with_cells({0: cell_count}), request)

    def refined(self, factor: int) -> Chain:
        require_refinable(self.grid, is_function=True)
        return self._density.on(self.grid.refined(factor))

    def with_parameters(self, parameters: Mapping[str, float]) -> Chain:
        density = replace(self._density, parameters=dict(parameters))
        return _DensityChain(super().with_parameters(parameters).operator, density, self._request)
