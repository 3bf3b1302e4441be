"""Parameter sweeps of the mixing time and the effective sample size."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, Unpack

import numpy as np

from gridmix import checks
from gridmix.api.comparison.rows import RESERVED_KEYS, Row, label
from gridmix.api.comparison.sweep import Sweep, fit_power_law
from gridmix.api.comparison.tabulation import (
    MixingOptions,
    RowOutput,
    build_row,
    build_table_fields,
    compute_table,
    validate_options,
)
from gridmix.api.mixing_time import mixing_time
from gridmix.arrays import Floats
from gridmix.chain import Chain
from gridmix.errors import InputError, LimitError
from gridmix.results.mixing import Mixing
from gridmix.solvers.curve import Curve

MAX_POINTS = 10_000

_DENSE_CURVE_STEPS = 200  # a longer TV curve is recorded at a sample of its steps

type SweepPoint = dict[str, Any]  # one value for each swept parameter


class SweepOptions(MixingOptions, total=False):
    """The options of `sweep`."""

    start: object


def sweep(
    build: Callable[..., Chain],
    over: Mapping[str, Iterable[object]],
    *,
    executor: Executor | None = None,
    jobs: int = 1,
    **options: Unpack[SweepOptions],
) -> Sweep:
    """Compute `mixing_time(build(**point), **options)` at each point of a parameter grid.

    A point that fails is reported in its row, and does not affect the others.

    Parameters
    ----------
    build : callable
        Takes the swept parameters as keyword arguments, and returns a chain.
    over : dict
        Maps each parameter name to its values. The points are their Cartesian product, at most 10,000.
        A swept `eps` is passed to `mixing_time` instead of `build`.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Computes the rows, in which case `jobs` is ignored.
    jobs : int, default 1
        The number of local processes. With 1, the rows are computed in the calling process.
    **options
        `start`, `eps`, `observe`, `refine` and `method` are passed to `mixing_time`.

    Returns
    -------
    Sweep
        One row for each point, with the last parameter varying fastest, and the fitted exponent of t_mix.

    Raises
    ------
    Interrupted
        On Ctrl-C. Its `result` holds the completed rows.

    Examples
    --------
    >>> result = gm.sweep(lambda A: gm.gibbs(gm.models.diagonal(A)), over={"A": [10, 50]})
    >>> [(row["A"], row["t_mix"]) for row in result.rows]
    [(10, 71), (50, 1858)]
    """
    points = _enumerate_points(over)
    if not callable(build):
        raise InputError(
            f"build is {checks.shown(build)}; give a function from the swept parameters to a chain"
        )
    validate_options(options, SweepOptions.__optional_keys__, "a sweep")
    compute_row = partial(_compute_row, build, options)
    return compute_table(compute_row, points, partial(_build_sweep, points), executor, jobs)


def _enumerate_points(over: object) -> list[SweepPoint]:
    """Validate `over`, and return the Cartesian product of its values."""
    if not isinstance(over, Mapping) or not over or not all(isinstance(name, str) for name in over):
        raise InputError(
            f"over is {checks.shown(over)}; map each parameter name to its values, as in {{'A': [10, 50]}}"
        )
    if reserved_names := set(over) & RESERVED_KEYS:
        raise InputError(f"{min(reserved_names)} names a column of the result; sweep it under another name")
    value_lists = []
    for name, values in over.items():
        if not (value_list := checks.listed(values)):
            raise InputError(f"the swept parameter {name} has no values; give at least one")
        value_lists.append([value.item() if isinstance(value, np.generic) else value for value in value_list])
    if (point_count := math.prod(map(len, value_lists))) > MAX_POINTS:
        raise LimitError(f"{point_count:,} points exceed the limit of {MAX_POINTS:,}; sweep fewer values")
    return [dict(zip(over, values, strict=True)) for values in itertools.product(*value_lists)]


def _compute_row(build: Callable[..., Chain], options: SweepOptions, point: SweepPoint) -> RowOutput[Floats]:
    build_arguments, mixing_options = point.copy(), options.copy()
    if "eps" in point:
        mixing_options["eps"] = build_arguments.pop("eps")
    mixing = mixing_time(build(**build_arguments), **mixing_options)
    return build_row(mixing), _compute_scaled_curve(mixing)


def _compute_scaled_curve(mixing: Mixing) -> Floats | None:
    """Return t/t_mix and the TV distance up to twice t_mix, or None if that cannot be computed."""
    if not mixing.t_mix or mixing.source is None:
        return None
    operator, start, selector = mixing.source
    curve = Curve(
        operator, operator.begin(start), [start.tv], chooser=selector, every_step=_DENSE_CURVE_STEPS
    )
    try:
        curve.follow(2 * mixing.t_mix, seconds=0.1)
    except LimitError:
        return None
    steps, (tv,) = curve.rows()
    return np.array([steps / float(mixing.t_mix), tv])


def _build_sweep(points: list[SweepPoint], outputs: list[RowOutput[Floats]]) -> Sweep:
    over = tuple(points[0])
    # The swept parameters come first in a row, and their values override equal keys of the JSON.
    rows = tuple(point | row | point for point, (row, _) in zip(points, outputs, strict=True))
    along = _find_varying_parameter(rows, over)
    exponent = None if along is None else fit_power_law(rows, over, along)
    return Sweep(
        **build_table_fields(rows, lambda row: f"at {label(row, over)}"),
        over=over,
        along=along,
        exponent=exponent,
        curves=tuple(np.empty((2, 0)) if curve is None else curve for _, curve in outputs),
    )


def _find_varying_parameter(rows: Sequence[Row], over: Sequence[str]) -> str | None:
    """Return the first parameter in `over` that is numeric and has more than one value."""
    numeric_names = (name for name in over if all(isinstance(row[name], int | float) for row in rows))
    return next((name for name in numeric_names if len({row[name] for row in rows}) > 1), None)
