"""The public `Target`: a density with its current discretisation."""

from __future__ import annotations  # so that help() shows the annotations as they are written

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import FrozenInstanceError, replace
from functools import cached_property
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from gridmix import checks
from gridmix.arrays import Floats
from gridmix.densities.definitions import Definition, Kind, as_array, is_array
from gridmix.densities.definitions import describe as describe
from gridmix.densities.log_density import LogDensity
from gridmix.densities.parsing import ParsedDensity
from gridmix.errors import InputError
from gridmix.grids.cell_function import CellFunction, Function, coordinates, function_of
from gridmix.grids.density import Density, lay
from gridmix.grids.grid import Grid
from gridmix.grids.request import GridRequest
from gridmix.grids.search.domain import Domain
from gridmix.grids.table_files import order_by_labels
from gridmix.limits import count, require_memory
from gridmix.targets.discretization import TargetDiscretization, build_initial_discretization
from gridmix.targets.source import read_source
lazy from gridmix.grids.draws import draw_points
lazy from gridmix.tables.data import Data

# A variance counts as infinite if the two tails of this mass hold more than this fraction of it.
_FAR_TAIL_MASS, _MAX_TAIL_VARIANCE_FRACTION = 1e-5, 0.05
_NORMAL_IQR = 1.349


class TargetChanges(TypedDict, total=False):
    """The attributes that `Target.replace` can change."""

    settings: dict[str, Any]
    parameters: dict[str, float]
    notes: tuple[str, ...]
    statistics: Mapping[str, Function]
    is_stationary_law: bool
    symmetric: bool
    has_usual_cells: bool
    density: Density
    request: GridRequest


class Target:
    """A probability density, known up to a constant, and its masses on a grid.

    Give exactly one of `density`, `log_density`, `weights`, `ridge` and `log_ridge`. A target is immutable.

    Parameters
    ----------
    grid : Grid, optional
        The axes. gridmix chooses each cell count that is left out, and finds the mass on each unbounded
        axis. Without `grid`, each free name of a formula, or argument of a function, is an axis over the
        range on which the density is defined; u and v alone, and a ridge, lie on the unit square; and the
        axes of an array count from 0.
    density, log_density : str, callable or array_like, optional
        The density or its log: a formula in the axes' names, a function of them, or its value at each cell.
    weights : array_like or path-like, optional
        The mass of each cell, or the path of a table whose rows are the first axis.
    ridge, log_ridge : str or callable, optional
        The density φ(u − v) or its log, as a formula in ``d`` or a function of it.
    parameters : mapping of str to float, optional
        The values of other names in formulas.
    data : path-like, mapping or data frame, optional
        The columns that a formula uses inside ``sum(…)``.
    drop_missing : bool, default False
        Whether to drop the rows of `data` that lack a value which the formula uses.
    res : int, optional
        The cell count of each interval that has none.
    boxed : bool, default True
        Whether the axes' bounds may cut mass off. If False, they are the bounds of the support.

    Attributes
    ----------
    settings : dict
        The arguments that define the target, as results record them.
    parameters : dict of str to float
        The values of the parameters that formulas may use.

    Examples
    --------
    >>> target = gm.Target(log_density="6*log(rate) - 2*rate")  # Gamma(7, 2)
    >>> round(float(target.marginal("rate") @ target.grid.values("rate")), 4)
    3.5
    >>> gm.Target(weights=[1, 3]).law
    array([0.25, 0.75])
    """

    settings: dict[str, Any]
    parameters: dict[str, float]
    # Functions of the cell that formulas may use by name. Snapshots show the distribution of the first.
    statistics: Mapping[str, Function] = {}
    is_stationary_law = False  # True for that of a given chain, which can start in a cell that has no mass
    symmetric = False  # True if a symmetry of every sampler maps any cell to any other
    has_usual_cells = False  # True for a model's default cell count, which suits updates of one coordinate
    _parsed: ParsedDensity | None  # None for a table
    _discretization: TargetDiscretization
    _replaced_notes: tuple[str, ...] | None = None

    def __init__(
        self,
        grid: Grid | None = None,
        *,
        density: Definition | None = None,
        log_density: Definition | None = None,
        weights: object = None,
        ridge: Definition | None = None,
        log_ridge: Definition | None = None,
        parameters: Mapping[str, float] | None = None,
        data: object = None,
        drop_missing: bool = False,
        res: int | None = None,
        boxed: bool = True,
    ) -> None:
        definitions = {"density": density, "log_density": log_density, "weights": weights}
        definitions |= {"ridge": ridge, "log_ridge": log_ridge}
        source = read_source(grid, definitions, parameters, data, res, drop_missing=drop_missing)
        if source.parsed is None:
            discretization = TargetDiscretization(Density(source.cell_function))
        else:
            discretization = build_initial_discretization(
                source.parsed, source.cell_function, has_inferred_axes=grid is None, may_truncate=boxed
            )
        self._initialize(source.parsed, discretization, source.settings, source.parameters)

    @classmethod
    def of_logs(cls, grid: Grid, log_masses: Floats, settings: dict[str, Any]) -> Target:
        """Return a target that takes ownership of `log_masses`, a flat array with neither NaN nor +inf."""
        cell_function = CellFunction(grid, lambda cells: log_masses[cells.flat], "the target", is_log=True)
        target = cls.__new__(cls)
        target._initialize(None, TargetDiscretization(Density(cell_function, log_masses)), settings, {})
        return target

    def _initialize(
        self,
        parsed: ParsedDensity | None,
        discretization: TargetDiscretization,
        settings: dict[str, Any],
        parameters: dict[str, float],
    ) -> None:
        vars(self).update(
            _parsed=parsed, _discretization=discretization, settings=settings, parameters=parameters
        )

    def __setattr__(self, name: str, value: object) -> None:
        """Raise `FrozenInstanceError`."""
        raise FrozenInstanceError(f"a target is immutable; make another with replace({name}=…)")

    def __delattr__(self, name: str) -> None:
        """Raise `FrozenInstanceError`."""
        raise FrozenInstanceError("a target is immutable; make another with replace")

    def __repr__(self) -> str:
        """Return the grid and the settings."""
        settings = ", ".join(f"{key}={value!r}" for key, value in self.settings.items())
        return f"Target({self.grid!r}, {settings})"

    # The continuous problem.

    @property
    def is_function(self) -> bool:
        """True for a formula or callable, which has values between the cells' midpoints."""
        return self._parsed is not None

    @cached_property
    def continuous_density(self) -> LogDensity | None:
        """The density as a function of any point within the bounds of `given`; None for a table."""
        if self._parsed is None:
            return None
        density, support = self._parsed.density, tuple(self.given.support.values())
        return density if density.support == support else replace(density, support=support)

    @property
    def data(self) -> Data | None:
        """The data whose columns formulas may use, or None."""
        return None if self._parsed is None else self._parsed.data

    @property
    def row_count(self) -> int | None:
        """The number of rows of data that the formula sums over, or None."""
        return self.data.row_count if self.data else None

    @property
    def given(self) -> Grid:
        """The axes as the user gave them, which may be unbounded or lack a cell count."""
        return self._discretization.specified_grid

    @property
    def is_unbounded(self) -> bool:
        """True if an axis of `given` has an infinite end."""
        return self.given.is_unbounded

    @property
    def _is_ridge(self) -> bool:
        return self._parsed is not None and self._parsed.is_ridge

    def log_density(self, *coordinates: ArrayLike) -> Floats:
        """Return the log of the density as it was given, unnormalised, at any points.

        Parameters
        ----------
        *coordinates : array_like
            One array per axis. They broadcast together.

        Returns
        -------
        numpy.ndarray
            The log-density, which is −inf outside the support.

        Examples
        --------
        >>> gm.Target(gm.Grid(x=gm.Interval(0, np.inf)), log_density="-2*x").log_density([-1, 0.5, 3])
        array([-inf,  -1.,  -6.])
        """
        if self.continuous_density is None:
            raise InputError("the target is a table, which has no values between cells; give a formula")
        if len(coordinates) != len(self.grid.axes):
            raise InputError(f"there are {len(coordinates)} coordinates; give {', '.join(self.grid.names)}")
        return self.continuous_density.compute_values(*(as_array(x, "a coordinate") for x in coordinates))

    # The current discretisation.

    @property
    def density(self) -> Density:
        """The normalised log masses on `grid`."""
        return self._discretization.density

    @property
    def grid(self) -> Grid:
        """The current grid, with finite ranges and a cell count on every axis."""
        return self._discretization.density.grid

    @property
    def request(self) -> GridRequest:
        """The request for which `grid` was chosen."""
        return self._discretization.request

    @property
    def is_chosen(self) -> bool:
        """True if gridmix chose a range or a cell count, so that answers stand for the continuous chain."""
        return self._discretization.selector is not None

    @property
    def mode_search(self) -> str | None:
        """``"proved"`` if the search can have missed no mass, else ``"heuristic"``; None on a fixed grid."""
        if (selector := self._discretization.selector) is None:
            return None
        return "proved" if selector.is_proved else "heuristic"

    @property
    def domains(self) -> Sequence[Domain]:
        """The range of each variable, which an adaptive grid may cover only in part."""
        selector = self._discretization.selector
        return list(map(Domain.of, self.grid.axes)) if selector is None else selector.domains

    @property
    def law(self) -> Floats:
        """The mass of every cell, in an array of the grid's shape."""
        return np.exp(self.density.log_masses)

    @property
    def log_z(self) -> float | None:
        """The log of the integral of a formula or callable; None for a table."""
        return self.density.log_z if self.is_function else None

    @property
    def cut_off(self) -> float | None:
        """The fraction of the mass outside the given bounds; None if the density ends at them."""
        truncation = self._discretization.truncation
        return truncation.cut_off if truncation else None

    @property
    def notes(self) -> tuple[str, ...]:
        """Warnings about the data and the grid, such as coarse cells or bounds that cut mass off."""
        if self._replaced_notes is not None:
            return self._replaced_notes
        return (*(self.data.notes if self.data else ()), *self._discretization.list_notes())

    def marginal(self, name: str) -> Floats:
        """Return the marginal distribution of one variable.

        Parameters
        ----------
        name : str
            The name of an axis.

        Returns
        -------
        numpy.ndarray
            The mass at each of ``grid.values(name)``. Divided by ``grid.widths(name)``, it is a density.

        Examples
        --------
        >>> gm.Target(weights=[[1, 1], [2, 4]]).marginal("u")
        array([0.25, 0.75])
        """
        return self.density.compute_marginal(self.grid.position(name))

    def sd(self, name: str) -> float:
        """Return the standard deviation of one variable.

        Parameters
        ----------
        name : str
            The name of an axis.

        Returns
        -------
        float
            The standard deviation or, if that is infinite, that of a normal with the same quartiles.

        Examples
        --------
        >>> round(gm.Target(log_density="normal_lpdf(x | 1, 3)").sd("x"), 4)
        3.0
        """
        values, masses = self.grid.values(name), self.marginal(name)
        variance_terms = masses * (values - masses @ values) ** 2
        variance = variance_terms.sum()
        cdf = masses.cumsum() - masses / 2
        is_far = (cdf < _FAR_TAIL_MASS) | (cdf > 1 - _FAR_TAIL_MASS)
        if self.is_unbounded and variance_terms[is_far].sum() > _MAX_TAIL_VARIANCE_FRACTION * variance:
            lower_quartile, upper_quartile = np.interp([0.25, 0.75], cdf, values)
            return float(upper_quartile - lower_quartile) / _NORMAL_IQR
        return float(np.sqrt(variance))

    def draw(self, n: int, *, seed: int | np.random.Generator | None = None) -> Floats:
        """Return independent draws from the continuous density, and not only from its cells' midpoints.

        Parameters
        ----------
        n : int
            The number of draws.
        seed : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        numpy.ndarray
            A row for each draw and a column for each axis. A table is uniform within each cell.

        Examples
        --------
        >>> gm.models.normal(0.5).draw(1000, seed=0).shape
        (1000, 2)
        """
        n = checks.whole(n, "the number of draws", least=1)
        require_memory(32 * n * len(self.grid.axes), f"a sample of {count(n)} draws", "ask for fewer")
        if seed is not None and not isinstance(seed, np.random.Generator):
            seed = checks.whole(seed, "the seed", least=0)
        return draw_points(self.density, n, np.random.default_rng(seed), is_function=self.is_function)

    def field(self, definition: Definition, description: str, kind: Kind = "value") -> CellFunction:
        """Return a formula, callable or array as a function of the cells, which errors call `description`."""
        function = function_of(
            order_by_labels(definition, self.grid, description),
            coordinates(self.grid),
            description,
            kind=kind,
            parameters=self.parameters,
            statistics=self.statistics,
            data=self.data,
        )
        return CellFunction(self.grid, function, description, is_log=kind == "density")

    # Modified copies.

    def replace(self, **changes: Unpack[TargetChanges]) -> Target:
        """Return a copy with other attributes. The density is not evaluated again.

        Parameters
        ----------
        **changes
            New values of attributes such as `settings`, `parameters` (which formulas that are given later
            use) and `notes`.

        Returns
        -------
        Target
            The copy.

        Examples
        --------
        >>> gm.Target(weights=[1, 3]).replace(parameters={"threshold": 0.5}).parameters
        {'threshold': 0.5}
        """
        attributes: dict[str, Any] = dict(changes)
        for name in attributes:
            checks.choice(name, "attribute of a target", list(TargetChanges.__annotations__))
        grid_changes = {name: attributes.pop(name) for name in ("density", "request") if name in attributes}
        target = self._with_discretization(replace(self._discretization, **grid_changes))
        vars(target).update(_replaced_notes=attributes.pop("notes", self._replaced_notes), **attributes)
        return target

    def fixed(self) -> Target:
        """Return this target with its current grid fixed, so that answers are exact for that grid.

        Returns
        -------
        Target
            A target whose grid no sampler or analysis changes.

        Examples
        --------
        >>> target = gm.Target(log_density="-x^2/2").fixed()
        >>> gm.rwm(target).grid.shape == target.grid.shape
        True
        """
        if not self.is_chosen:
            return self
        return self._with_discretization(replace(self._discretization, selector=None))

    def opened(self) -> Target:
        """Return this target with adaptive cell counts if it `has_usual_cells`, and otherwise unchanged."""
        if not self.has_usual_cells:
            return self
        discretization = self._discretization.make_adaptive(is_ridge=self._is_ridge)
        return self._with_discretization(discretization).replace(has_usual_cells=False)

    def regridded(self, request: GridRequest) -> Target:
        """Return this target on a grid that meets `request`. Ranges and cell counts that were given stay."""
        if (selector := self._discretization.selector) is None or request.is_like(self.request):
            return self
        functions = [
            self.field(definition, "the observed function")
            for definition in request.functions
            if not is_array(definition)
        ]
        return self.replace(request=request, density=selector.density(request, functions))

    def refined(self, factor: int) -> Target:
        """Return this target with `factor` times as many cells on each interval."""
        require_refinable(self.grid, self.is_function)
        density = lay(self.density.field, self.grid.refined(factor), ridge=self._is_ridge)
        discretization = replace(self._discretization, density=density).check_resolution()
        return self._with_discretization(discretization, resets_notes=True)

    def widened(self) -> Target | None:
        """Return this target with more cells beyond each bound that cuts mass off, or None if none does."""
        if (discretization := self._discretization.widen_bounds()) is None:
            return None
        return self._with_discretization(discretization, resets_notes=True)

    def _with_discretization(
        self, discretization: TargetDiscretization, *, resets_notes: bool = False
    ) -> Target:
        target = copy(self)
        vars(target).pop("continuous_density", None)
        vars(target).update(
            _discretization=discretization, _replaced_notes=None if resets_notes else self._replaced_notes
        )
        return target


def require_refinable(grid: Grid, is_function: bool) -> None:
    """Raise `InputError` unless a density on `grid` can be evaluated on finer cells."""
    if not is_function or not grid.intervals:
        raise InputError("only a formula or function on an interval has a finer grid; leave out refine")
