"""Functions of a grid's cells, evaluated in blocks, with errors that name the cell."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np

from gridmix import checks
from gridmix.arrays import Floats, Ints, Mask
from gridmix.densities.definitions import Definition as Definition
from gridmix.densities.definitions import Kind as Kind
from gridmix.densities.definitions import as_array as as_array
from gridmix.densities.definitions import broadcast_result
from gridmix.densities.definitions import is_array as is_array
from gridmix.densities.point_functions import LARGEST_INT as LARGEST_INT
from gridmix.densities.point_functions import (
    FormulaPointFunction,
    NegativeDensityError,
    PointBatch,
    PointEvaluationError,
    PointFunction,
    build_point_function,
    mask_negative_density,
)
from gridmix.errors import InputError
from gridmix.formulas.data import Data
from gridmix.formulas.graph import Node, Operand, apply, create_variable, iterate_nodes
from gridmix.grids.grid import Grid
from gridmix.grids.labelled_arrays import order_dimensions
from gridmix.limits import require_memory
lazy from gridmix.formulas.enclosure import Encloser

BLOCK = 1 << 18  # cells evaluated at a time, so that temporaries stay in the cache


@dataclass(frozen=True)
class Cells:
    """The cells of `grid` with the indices `flat`. If they form a box, `mesh` is its `np.ix_` index."""

    grid: Grid
    flat: Ints
    mesh: Sequence[Ints] | None = None

    is_strict: ClassVar[bool] = True  # as in `PointBatch`

    def values(self, axis_index: int) -> Floats:
        """Return the coordinates along one axis, in an array that broadcasts with `flat`."""
        axis = self.grid.axes[axis_index]
        if self.mesh:
            return axis.values(self.mesh[axis_index])
        return axis.values(self.flat // self.grid.stride(axis_index) % axis.size)


@dataclass(frozen=True)
class Points(Cells):
    """Points with any `coordinates`, at which a function that fails is NaN. `flat` gives only their shape."""

    coordinates: Sequence[Floats] = ()

    is_strict = False

    def values(self, axis_index: int) -> Floats:
        return self.coordinates[axis_index]


Function = Callable[[Cells], Any]  # returns floats, integers or booleans that broadcast to the cells' shape
type Switches = Mapping[frozenset[int], Encloser]


def blocks(size: int, length: int = BLOCK) -> Iterator[slice]:
    """Yield consecutive slices of at most `length` items that cover range(`size`)."""
    return (slice(start, min(start + length, size)) for start in range(0, size, max(1, length)))


def _iterate_boxes(grid: Grid) -> Iterator[tuple[slice, Cells]]:
    """Yield all cells in order, as boxes if possible: there a term in one variable is evaluated once."""
    row_size = grid.stride(0)
    if row_size > BLOCK or len(grid.axes) > 4:
        for block in blocks(grid.size):
            yield block, Cells(grid, np.arange(block.start, block.stop))
        return
    for rows in blocks(grid.shape[0], BLOCK // row_size):
        block = slice(rows.start * row_size, rows.stop * row_size)
        mesh = np.ix_(np.arange(rows.start, rows.stop), *map(np.arange, grid.shape[1:]))
        yield block, Cells(grid, np.arange(block.start, block.stop).reshape(-1, *grid.shape[1:]), mesh)


@dataclass(frozen=True, eq=False)
class FormulaFunction:
    """Adapts `function`, a formula or callable of points, to cells. `arguments` computes its variables."""

    function: PointFunction
    arguments: Mapping[str, Function]

    def __call__(self, cells: Cells) -> Floats:
        batch = PointBatch(
            self._compute_arguments(cells), cells.flat.shape, cells.grid.support, cells.is_strict
        )
        return self.function.evaluate(batch)

    def compute_log_magnitudes(self, cells: Cells) -> Floats:
        if isinstance(self.function, FormulaPointFunction):
            return self.function.formula.signed_log(**self._compute_arguments(cells))[1]
        return np.log(np.abs(self(cells)))

    def _compute_arguments(self, cells: Cells) -> dict[str, Floats]:
        return {name: self.arguments[name](cells) for name in self.function.names}

    @cached_property
    @np.errstate(all="ignore")
    def graph(self) -> Operand | None:
        if not isinstance(self.function, FormulaPointFunction):
            return None
        return self.function.trace(self._compute_arguments(cast(Cells, _SymbolicPoints())))

    @cached_property
    def encloser(self) -> Encloser | None:
        return Encloser(self.graph) if isinstance(self.graph, Node) else None

    @cached_property
    def switches(self) -> Switches:
        return _group_by_axes(self.encloser.switches if self.encloser else [])

    @cached_property
    def kinks(self) -> Switches:
        nodes = iterate_nodes(self.graph) if self.graph is not None else ()
        kinks = [node for node in nodes if node.operation in ("absolute", "maximum")]
        return _group_by_axes([apply("less", *(*node.operands, 0.0)[:2]) for node in kinks])


class _SymbolicPoints:
    """Stands for `Points` while a graph is traced: each coordinate is a variable of the graph."""

    is_strict = False

    def __init__(self) -> None:
        self._variables: dict[int, Node] = {}

    def values(self, axis_index: int) -> Node:
        return self._variables.setdefault(axis_index, create_variable(axis_index))


def _group_by_axes(nodes: list[Node]) -> Switches:
    return {axes: Encloser(*(x for x in nodes if x.axes == axes)) for axes in {x.axes for x in nodes}}


@dataclass(frozen=True)
class CellFunction:
    """A `function` of the cells of `grid`, which errors call `what`.

    Its values at cells must be finite; if `is_log`, they may also be −inf. If `is_partial`, it is a
    log-density whose support is wherever it is defined. Along `continuous_axes` a cell stands for all of its
    points, and not for its midpoint alone.
    """

    grid: Grid
    function: Function
    what: str
    is_log: bool = False
    is_partial: bool = False
    continuous_axes: tuple[int, ...] = ()

    @property
    def graph(self) -> Operand | None:
        """The graph of the function's values, if it is a formula."""
        return self.function.graph if isinstance(self.function, FormulaFunction) else None

    @property
    def encloser(self) -> Encloser | None:
        """The interval evaluator of `graph`, if that depends on a variable."""
        return self.function.encloser if isinstance(self.function, FormulaFunction) else None

    @property
    def switches(self) -> Switches:
        """The comparisons and roundings in the formula, grouped by the axes on which they depend."""
        return self.function.switches if isinstance(self.function, FormulaFunction) else {}

    @property
    def kinks(self) -> Switches:
        """The comparisons that `abs`, `min` and `max` make in the formula, grouped as `switches` is."""
        return self.function.kinks if isinstance(self.function, FormulaFunction) else {}

    @property
    def unlogged(self) -> str:
        """The description for a message about the density's sign, even if its log was given."""
        return self.what.replace("the log-", "the ")

    def on(self, cells: Cells) -> Floats:
        """Return the values at one batch of `cells`, and raise `InputError` at the first invalid one."""
        if self.is_partial:
            return self.in_support(*map(cells.values, range(len(self.grid.axes))))
        try:
            with np.errstate(all="ignore"):
                values = broadcast_result(self.function(cells), self.what, cells.flat.shape)
        except NegativeDensityError as error:
            raise self._build_negative_error(cells, error.mask) from None
        except PointEvaluationError as failure:
            location = cells.grid.describe(int(cells.flat.flat[failure.index]))
            raise InputError(
                f"{self.what} raised {checks.shown(failure.error)} at {location}; fix it or move the axes"
            ) from failure.error
        if not (is_valid := values < np.inf if self.is_log else np.isfinite(values)).all():
            problem = "undefined (NaN)" if np.isnan(values.flat[is_valid.argmin()]) else "infinite"
            raise InputError(
                f"{self.what} is {problem} at {_describe_first_cell(cells, ~is_valid)}; "
                "fix it, or change the axes' bounds or cell count so that no cell's midpoint lies there"
            )
        return values

    def at(self, cells: Ints) -> Floats:
        """Return the checked values at the cells with these indices, in the shape of `cells`."""
        values = np.empty(cells.size)
        for block in blocks(cells.size):
            values[block] = self.on(Cells(self.grid, cells.ravel()[block]))
        return values.reshape(cells.shape)

    def by_blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Yield the checked values of all cells in order, each block with its slice of the cell indices."""
        return ((block, self.on(cells).ravel()) for block, cells in _iterate_boxes(self.grid))

    def everywhere(self) -> Floats:
        """Return the checked values of all cells, in a new flat array."""
        require_memory(8 * self.grid.size, f"{self.what} on {self.grid} cells", "use fewer cells")
        values = np.empty(self.grid.size)
        for block, block_values in self.by_blocks():
            values[block] = block_values
        return values

    def at_points(self, *coordinates: Floats) -> Floats:
        """Return the values at `coordinates`, one array per axis. They are not checked, and may be NaN."""
        shape = np.broadcast_shapes(*map(np.shape, coordinates))
        points = Points(self.grid, np.broadcast_to(0, shape), None, coordinates)
        with np.errstate(all="ignore"):
            return broadcast_result(self.function(points), self.what, shape)

    def in_support(self, *coordinates: Floats) -> Floats:
        """Return a log-density at `coordinates`, with −inf where it is undefined or infinite."""
        values = self.at_points(*coordinates)
        return np.where(values < np.inf, values, -np.inf)

    def on_mesh(self, nodes: Sequence[Floats]) -> Floats:
        """Return `in_support` on the Cartesian product of `nodes`, one vector per axis."""
        values = np.empty([len(axis_nodes) for axis_nodes in nodes])
        for rows in blocks(len(values), max(1, BLOCK * len(values) // max(1, values.size))):
            values[rows] = self.in_support(*np.ix_(nodes[0][rows], *nodes[1:]))
        return values

    def compute_log_magnitudes(self, *coordinates: Floats) -> Floats:
        """Return log|value| at `coordinates`. For a formula it is finite also where the value overflows."""
        if isinstance(self.function, FormulaFunction):
            return replace(self, function=self.function.compute_log_magnitudes).at_points(*coordinates)
        with np.errstate(divide="ignore"):
            return np.log(np.abs(self.at_points(*coordinates)))

    def require_nonnegative(self, indices: Ints) -> None:
        """Raise `InputError` if a density is negative at any of these cells, ignoring other failures."""
        cells = Cells(self.grid, indices)
        try:
            with np.errstate(all="ignore"), suppress(InputError, PointEvaluationError):
                self.function(cells)
        except NegativeDensityError as error:
            raise self._build_negative_error(cells, error.mask) from None

    def build_zero_mass_error(self) -> InputError:
        """Return the error for a density that is zero in every cell."""
        return InputError(
            f"{self.unlogged} is zero in every cell, for instance at "
            f"{self.grid.describe(self.grid.size // 2)}; "
            "fix it, move the axes onto its mass, or use more cells"
        )

    def _build_negative_error(self, cells: Cells, mask: Mask) -> InputError:
        return InputError(
            f"{self.what} is negative at {_describe_first_cell(cells, mask)}; "
            "a density is at least 0: fix it or mask that part"
        )


def _describe_first_cell(cells: Cells, mask: Mask) -> str:
    return cells.grid.describe(int(cells.flat.flat[np.broadcast_to(mask, cells.flat.shape).argmax()]))


def function_of(
    definition: Definition,
    arguments: Mapping[str, Function],
    description: str,
    *,
    kind: Kind = "value",
    parameters: Mapping[str, float] | None = None,
    statistics: Mapping[str, Function] | None = None,
    data: Data | None = None,
) -> Function:
    """Return a formula, callable or array as a function of cells; if `kind` is "density", as its log.

    A callable takes `arguments`. A formula may also use `parameters`, `statistics` and `data`.
    """
    if isinstance(definition, str):
        arguments = {**(statistics or {}), **arguments}
    elif not callable(definition):
        array = as_array(order_dimensions(definition, list(arguments), description), description)
        return _build_lookup(array, description, takes_log=kind == "density")
    function = build_point_function(
        definition, list(arguments), description, kind=kind, parameters=parameters, data=data
    )
    return FormulaFunction(function, arguments)


def coordinates(grid: Grid) -> dict[str, Function]:
    """Return, by the name of each axis of `grid`, the function that gives a cell's coordinate on it."""
    return {name: _build_coordinate_function(axis_index) for axis_index, name in enumerate(grid.names)}


def _build_coordinate_function(axis_index: int) -> Function:
    return lambda cells: cells.values(axis_index)


def _build_lookup(array: Floats, description: str, *, takes_log: bool) -> Function:
    flat_array = array.ravel()

    def look_up_cells(cells: Cells) -> Floats:
        if array.shape != cells.grid.shape:
            raise InputError(
                f"{description} has shape {array.shape}; give the grid's shape, {cells.grid.shape}"
            )
        values = flat_array[cells.flat]
        if takes_log:
            return mask_negative_density(values, np.log(np.abs(values)), is_strict=cells.is_strict)
        return values

    return look_up_cells
