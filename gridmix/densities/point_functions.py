"""Functions of named variables, evaluated on batches of points. Callers set NumPy's error state."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from gridmix.arrays import Floats, Mask
from gridmix.densities.definitions import Kind, broadcast_result
from gridmix.densities.support import VariableRange
from gridmix.errors import InputError
from gridmix.formulas.data import Data
from gridmix.formulas.formula import Formula
from gridmix.formulas.graph import Operand

# On an unbounded range a callable gets any larger integer as a float, since 3**k for a huge Python int would
# never finish.
LARGEST_INT = 10_000
_UNDERFLOW_THRESHOLD = 1e-290  # a smaller value may have lost digits, or be zero by underflow alone
# The exceptions of a user's callable that strict evaluation reports in one line.
_REPORTED_ERRORS = (TypeError, ValueError, LookupError, ArithmeticError)


@dataclass(slots=True)
class PointBatch:
    """The `coordinates` of some points, by variable. They broadcast to `shape`.

    `support` tells which variables are integers. If `is_strict`, a negative density raises
    `NegativeDensityError` and a failing callable raises `PointEvaluationError`; otherwise both give NaN.
    """

    coordinates: Mapping[str, Floats]
    shape: tuple[int, ...]
    support: Mapping[str, VariableRange]
    is_strict: bool = False


class NegativeDensityError(Exception):
    """A density is negative at the points that `mask` selects."""

    def __init__(self, mask: Mask) -> None:
        self.mask = mask


class PointEvaluationError(Exception):
    """A callable raised `error` at the point with the flat index `index`."""

    def __init__(self, index: int, error: Exception) -> None:
        self.index, self.error = index, error


class PointFunction(Protocol):
    """A real function of the variables `names`."""

    @property
    def names(self) -> Sequence[str]: ...

    def evaluate(self, batch: PointBatch) -> Floats:
        """Return the values, in an array that broadcasts to `batch.shape`."""

    def trace(self, variables: Mapping[str, Operand]) -> Operand | None:
        """Return the function's graph in terms of `variables`, or None if it has none."""


@dataclass(frozen=True, eq=False)
class FormulaPointFunction:
    """A formula or, if `takes_log`, its log, which is accurate also where the value underflows."""

    formula: Formula
    takes_log: bool

    @property
    def names(self) -> Sequence[str]:
        return [name for name in self.formula.variables if name in self.formula.names]

    def evaluate(self, batch: PointBatch) -> Floats:
        if self.takes_log:
            sign, logs = self.formula.signed_log(**batch.coordinates)
            return mask_negative_density(sign, logs, is_strict=batch.is_strict)
        return self.formula(**batch.coordinates)

    def trace(self, variables: Mapping[str, Operand]) -> Operand:
        graph = self.formula.trace(**variables)
        return np.log(graph) if self.takes_log else graph


@dataclass(frozen=True, eq=False)
class CallablePointFunction:
    """A Python callable of `names`, in that order, or its log if `takes_log`.

    It is called with arrays, or point by point if it cannot take them. Errors call it `description`.
    """

    function: Callable[..., ArrayLike]
    names: tuple[str, ...]
    takes_log: bool
    description: str

    def evaluate(self, batch: PointBatch) -> Floats:
        arguments = [np.broadcast_to(batch.coordinates[name], batch.shape) for name in self.names]
        if (values := self._call_with_arrays(arguments, is_strict=batch.is_strict)) is None:
            values = self._call_point_by_point(arguments, batch)
        if not self.takes_log:
            return values
        logs = np.array(np.log(np.abs(values)))
        if (is_tiny := np.abs(values) < _UNDERFLOW_THRESHOLD).any():
            logs[is_tiny] = self._recompute_tiny_logs([x[is_tiny] for x in arguments], logs[is_tiny])
        return mask_negative_density(values, logs, is_strict=batch.is_strict)

    def trace(self, variables: Mapping[str, Operand]) -> None:
        return None

    def _call_with_arrays(self, arguments: list[Floats], *, is_strict: bool) -> Floats | None:
        """Return the values from one vectorised call, or None if the callable takes one point at a time.

        The first and last points are also evaluated alone, to verify that values do not depend on the batch.
        """
        shape = arguments[0].shape
        ends = [(slice(1),) * len(shape), (slice(-1, None),) * len(shape)]
        caught_errors = _REPORTED_ERRORS if is_strict else (Exception,)
        try:
            result, *end_results = (
                self.function(*(x[part].copy() for x in arguments)) for part in [(), *ends]
            )
        except caught_errors:  # it uses `if` or `math`, or checks its domain
            return None
        # One number for many points is a constant, or else a sum or norm over all the points by mistake.
        if getattr(result, "ndim", 0) == 0:
            return None
        values = broadcast_result(result, self.description, shape)
        for end, end_result in zip(ends, end_results, strict=True):
            end_value = broadcast_result(end_result, self.description, values[end].shape)
            if not np.allclose(values[end], end_value, atol=1e-12, equal_nan=True):
                if self._is_size_dependent(arguments):
                    return None
                raise InputError(
                    f"{self.description} changes with the other points that it is given; "
                    "compute each value from its own point alone, and leave it unnormalised"
                )
        return values

    def _is_size_dependent(self, arguments: list[Floats]) -> bool:
        """Return True if the callable took `arguments` only because they are as long as its rows of data."""
        try:
            self.function(*(np.resize(x, x.size + 1) for x in arguments))
        except ValueError:
            return True
        return False

    def _call_point_by_point(self, arguments: list[Floats], batch: PointBatch) -> Floats:
        columns = [
            _list_scalars(x, batch.support.get(name)) for name, x in zip(self.names, arguments, strict=True)
        ]
        caught_errors = _REPORTED_ERRORS if batch.is_strict else (Exception,)
        values = []
        for index, point in enumerate(zip(*columns, strict=True)):
            try:
                value = self.function(*point)
            except caught_errors as error:
                if batch.is_strict:
                    raise PointEvaluationError(index, error) from error
                # NaN either way; but an overflow is repeated in NumPy, whose error state can then report it.
                value = 0 * np.exp(1000.0) if isinstance(error, OverflowError) else np.nan
            # A negative float to a fractional power is complex.
            values.append(np.nan if isinstance(value, complex) and not batch.is_strict else value)
        return broadcast_result(values, self.description, (len(values),)).reshape(batch.shape)

    def _recompute_tiny_logs(self, arguments: list[Floats], logs: Floats) -> Floats:
        """Return `logs` computed again in long double, which on x86 reaches down to 1e-4931."""
        try:
            values = np.asarray(self.function(*(x.astype(np.longdouble) for x in arguments)))
            extended_logs = np.log(values).astype(np.float64)
        except Exception:  # the callable is not written for arrays of that type
            return logs
        if extended_logs.shape != logs.shape:
            return logs
        return np.where(extended_logs < math.log(_UNDERFLOW_THRESHOLD), extended_logs, logs)


@dataclass(frozen=True, eq=False)
class RidgePointFunction:
    """The function `profile` of d = u − v, where u and v are the two `names`."""

    profile: PointFunction
    names: tuple[str, ...]

    def evaluate(self, batch: PointBatch) -> Floats:
        u, v = (batch.coordinates[name] for name in self.names)
        return self.profile.evaluate(PointBatch({"d": u - v}, batch.shape, {}, batch.is_strict))

    def trace(self, variables: Mapping[str, Operand]) -> Operand | None:
        u, v = (variables[name] for name in self.names)
        return self.profile.trace({"d": u - v})


def build_point_function(
    definition: str | Callable[..., ArrayLike],
    names: Sequence[str],
    description: str,
    *,
    kind: Kind = "value",
    parameters: Mapping[str, float] | None = None,
    data: Data | None = None,
) -> PointFunction:
    """Return a formula or callable as a function of `names`. Only a formula uses `parameters` and `data`."""
    takes_log = kind == "density"
    if isinstance(definition, str):
        return FormulaPointFunction(Formula(definition, names, parameters or {}, data), takes_log)
    return CallablePointFunction(
        definition, _order_arguments(definition, names, description), takes_log, description
    )


def mask_negative_density(sign: Floats, logs: Floats, *, is_strict: bool) -> Floats:
    """Return `logs` with NaN where `sign` is negative or, if `is_strict`, raise `NegativeDensityError`."""
    if not (is_negative := sign < 0).any():
        return logs
    if is_strict:
        raise NegativeDensityError(is_negative)
    return np.where(is_negative, np.nan, logs)


def _order_arguments(
    function: Callable[..., ArrayLike], names: Sequence[str], description: str
) -> tuple[str, ...]:
    """Return `names` in the order of the parameters of `function` if they are the same, else unchanged."""
    try:
        signature = inspect.signature(function)
        signature.bind(*names)
    except TypeError:
        raise InputError(
            f"{description} has the wrong arguments; give a function of {', '.join(names)}"
        ) from None
    except ValueError:  # a built-in function with no signature
        return tuple(names)
    parameter_names = tuple(signature.parameters)[: len(names)]
    return parameter_names if set(parameter_names) == set(names) else tuple(names)


def _list_scalars(coordinates: Floats, bounds: VariableRange | None) -> list[float]:
    """Return `coordinates` as Python floats or, for an integer variable, as ints."""
    scalars: list[float] = coordinates.astype(float).ravel().tolist()
    if bounds is None or not bounds.is_integer:
        return scalars
    limit = LARGEST_INT + 1 if bounds.is_unbounded else math.inf
    return [int(x) if abs(x) < limit else x for x in scalars]
