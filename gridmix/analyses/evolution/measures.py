"""The curves that a run records in addition to TV."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gridmix import checks
from gridmix.analyses.cut_cells import observed_on
from gridmix.analyses.evolution.marginals import MARGINAL_FIELDS, MarginalDistances, compute_start_marginal
from gridmix.arrays import Floats
from gridmix.compiled.divergences import divergences, l1_distance
from gridmix.grids.cell_function import Definition
from gridmix.operators.grid_operator import GridOperator
from gridmix.results import observables
from gridmix.solvers.curve import Measure
from gridmix.targets.start import Start

_DISTANCE_NAMES = ("tv", "chi2", "kl", *MARGINAL_FIELDS)


def checked_distances(distance: Iterable[str] | str) -> set[str]:
    """Return the names in `distance`, or raise `InputError` if one is unknown."""
    return {checks.choice(name, "distance", _DISTANCE_NAMES) for name in checks.listed(distance)}


class _Quantity(NamedTuple):
    """The functions that compute one quantity: for a block of consecutive states, and at t = 0."""

    measure_states: Measure
    measure_start: Callable[[Start], float | list[float]]


class Measures:
    """The requested distances and the means of the observed `functions`, as the columns of a `Curve`."""

    def __init__(
        self, operator: GridOperator, distance: Iterable[str] | str, functions: Sequence[Definition]
    ) -> None:
        distances = checked_distances(distance)
        needs_stationary = functions or distances - {"tv"}
        self._operator, self._functions = operator, functions
        self._stationary = operator.stationary(operator.origin) if needs_stationary else np.empty(0)
        self._quantities: dict[str, _Quantity] = {}
        if "chi2" in distances:
            self._quantities["chi2"] = _Quantity(
                operator.chi_squares, lambda start: divergences(*start.beside_target())[0]
            )
        if "kl" in distances:
            self._quantities["kl"] = _Quantity(
                _vectorize_measure(lambda state, t: operator.divergences(state, t)[1]),
                lambda start: divergences(*start.beside_target())[1],
            )
        if operator.bias:
            target = operator.target.law.ravel()
            self._quantities["tv_target"] = _Quantity(
                _vectorize_measure(lambda state, _: l1_distance(state, target) / 2),
                lambda start: l1_distance(start.make(), target) / 2,
            )
        self._stationary_means = [
            self._add_observable(f"observed {index}", function) for index, function in enumerate(functions)
        ]
        self._marginals = MarginalDistances(
            operator.grid, distances, lambda axis: operator.marginal(self._stationary, axis)
        )
        if self._marginals.fields:
            compute = self._marginals.compute_distances
            self._quantities["marginals"] = _Quantity(
                _vectorize_measure(lambda state, _: compute(lambda axis: operator.marginal(state, axis))),
                lambda start: compute(lambda axis: compute_start_marginal(start, axis)),
            )

    def _add_observable(self, key: str, definition: Definition) -> float:
        """Record the mean of `definition` under `key`, and return its stationary mean."""
        function = observed_on(self._operator, definition).mean
        averages = self._operator.average(function)
        self._quantities[key] = _Quantity(
            lambda states, _: states @ averages, lambda start: start.mean(function)
        )
        return float(self._stationary @ averages)

    @property
    def has_marginal_tv(self) -> bool:
        return "marginal_tv" in self._marginals.fields

    @property
    def state_measure(self) -> Measure | None:
        """The function that computes all the columns, or None if only TV is recorded."""
        return self._measure_states if self._quantities else None

    def _measure_states(self, states: Floats, t: int) -> Floats:
        return np.column_stack([quantity.measure_states(states, t) for quantity in self._quantities.values()])

    def measure_start(self, start: Start) -> list[float]:
        """Return the row at t = 0: TV, and then the other columns."""
        if not start.is_stationary:
            values = [quantity.measure_start(start) for quantity in self._quantities.values()]
            return list(np.hstack([start.tv, *values]))
        if not self._quantities:
            return [0.0]
        origin = self._operator.origin
        return [0.0, *self._measure_states(self._operator.stationary(origin)[None], origin)[0]]

    def build_fields(self, columns: Floats) -> dict[str, Any]:
        """Return the keyword arguments of `Run` that hold the recorded `columns`."""
        names = ["tv", *(name for name in self._quantities if name != "marginals")]
        curves = dict(zip(names, columns, strict=False))
        observed = [
            {"observed": curves.pop(f"observed {index}"), "observed_stationary": mean}
            for index, mean in enumerate(self._stationary_means)
        ]
        marginal_fields = self._marginals.build_fields(columns[len(names) :])
        return curves | observables.fields(self._functions, observed) | marginal_fields


def _vectorize_measure(measure_state: Callable[[Floats, int], float | list[float]]) -> Measure:
    """Return the `Measure` that applies `measure_state` to each state of a block, with its step."""
    return lambda states, first: np.array([measure_state(state, t) for t, state in enumerate(states, first)])
