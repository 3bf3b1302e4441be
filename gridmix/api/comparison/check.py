"""A goodness-of-fit test of the draws of the user's sampler against the exact distribution."""

import math
from itertools import product

import numpy as np

from gridmix import checks
from gridmix.api.comparison.check_bins import LEAST_EXPECTED
from gridmix.api.comparison.check_law import Experiment, compute_references
from gridmix.api.comparison.check_result import Check, bin_rows, departures
from gridmix.api.comparison.check_statistic import Fit, goodness_of_fit
from gridmix.arrays import Floats, Mask
from gridmix.chain import Chain
from gridmix.checks import checked_step
from gridmix.errors import InputError, quiet
from gridmix.grids.grid import Axis, Integers
from gridmix.tables.draws import Draws, read_draws
from gridmix.targets.start import Name, start_of
from gridmix.targets.target import Target, describe

MIN_DRAWS = 5 * LEAST_EXPECTED  # fewer leave too few bins

_MAX_DECIMALS = 6  # draws with more are not rounded enough to matter
_FLOAT32_ERROR = 1e-6  # the relative error of a draw that was computed in float32 or printed with %g
_MIN_NOTED_DISPERSION = 2.0  # the factor on the counts' variance from which a note is added
_MIN_SERIAL_Z_SCORE = 5.0  # standard errors of the correlation between consecutive rows


def check(
    subject: Chain | Target,
    draws: object,
    *,
    start: object = None,
    steps: int | None = None,
    level: float = 0.001,
) -> Check:
    """Test draws from your own sampler against the exact distribution.

    Parameters
    ----------
    subject : Chain or Target
        The sampler that the draws should come from, or only its target.
    draws : path, array, data frame or dict of columns
        One row for each independent chain, with its last state.
    start, steps : optional
        The draws are tested against the distribution of `subject` after `steps` steps from `start`. Without
        both, they are tested against the target: start your chains from `target.draw(n)`, and they must
        preserve it.
    level : float, default 0.001
        The probability that a correct sampler fails.

    Returns
    -------
    Check
        The p-value, and where the draws depart from the distribution. It is true if the draws passed.

    Examples
    --------
    >>> target = gm.Target(log_density="-x^2/2")
    >>> draws = np.random.default_rng(0).standard_normal(5000)
    >>> gm.check(target, draws).passed, gm.check(target, 1.2 * draws).passed
    (True, False)
    """
    level = checks.positive(level, "level")
    if level >= 1:
        raise InputError(f"level is {level:g}; give the probability of a false alarm, such as 0.001")
    experiment = _build_experiment(subject, start, steps)
    target = subject.target if isinstance(subject, Chain) else subject
    table = read_draws(
        draws, dict(zip(target.grid.names, map(_get_label_values, target.grid.axes), strict=True))
    )
    if (count := len(table.columns[0])) < MIN_DRAWS:
        raise InputError(
            f"{count} draw{'s are' if count > 1 else ' is'} too few to test; "
            f"give at least {MIN_DRAWS}, one from each chain, and 20,000 to find most faults"
        )
    with quiet():
        references = compute_references(
            target if target.is_function and not experiment else subject, experiment, count
        )
    mesh = references[0].mesh
    units = list(map(_detect_rounding_unit, table.columns, target.grid.axes, strict=True))
    counts = np.bincount(mesh.blocks(_dither(table.columns, units)), minlength=math.prod(mesh.shape))
    fits = (goodness_of_fit(reference, counts.reshape(mesh.shape).astype(float)) for reference in references)
    fit = max(fits, key=lambda fit: fit.p_value)
    outside = _find_impossible_draws(subject, experiment, table.columns, units)
    p_value = 0.0 if outside.any() else fit.p_value
    outside_lines = (_describe_outside_draws(target, table, outside),) if outside.any() else ()
    axes = {name: str(axis) for name, axis in zip(target.grid.names, target.given.axes, strict=True)}
    return Check(
        settings=(subject if experiment else target).settings | {"axes": axes},
        shape=mesh.grid.shape,
        start=_get_start_name(target, start, experiment) if experiment else None,
        notes=(target.data.notes if target.data else ())
        + (
            _list_failure_hints(subject, experiment, table)
            if fit.p_value < level
            else _list_power_notes(fit, count)
        ),
        row_count=target.row_count,
        mode_search=target.mode_search,
        passed=p_value >= level,
        p_value=p_value,
        level=level,
        draws=count,
        steps=experiment.steps if experiment else None,
        outside=int(outside.sum()),
        departures=outside_lines + (departures(fit, level) if fit.p_value < level else ()),
        bins=bin_rows(fit),
    )


def _build_experiment(subject: object, start: object, steps: int | None) -> Experiment | None:
    if not isinstance(subject, Chain | Target):
        raise InputError(f"the first argument is of type {type(subject).__name__}; give a chain or a target")
    if start is None and steps is None:
        return None
    if start is None or steps is None:
        raise InputError(
            f"{'steps' if start is None else 'start'} is given alone; "
            "give both start and steps, or neither to test against the target"
        )
    if not isinstance(subject, Chain):
        raise InputError("a target takes no steps; give a sampler's chain, such as gm.rwm(target, sd=1)")
    return Experiment.from_start(subject, start, checked_step(steps, "steps"))


def _get_start_name(target: Target, start: object, experiment: Experiment) -> Name:
    if experiment.point is None:
        return describe(start)
    return experiment.point if target.grid.intervals else start_of(target, experiment.point).name


def _get_label_values(axis: Axis) -> dict[str, float]:
    labels = axis.labels if isinstance(axis, Integers) else None
    return {label: float(axis.values(np.array(k))) for k, label in enumerate(labels or ())}


def _detect_rounding_unit(column: Floats, axis: Axis) -> float:
    """Return the unit of the last decimal, if the draws were written with only a few, and otherwise 0.

    A unit that is large relative to the spread of the draws indicates a fault, such as a stuck chain, and
    does not count as rounding.
    """
    if not isinstance(axis, Integers) and abs(column).max() < 1e9:
        low, high = np.quantile(column, [0.02, 0.98])
        for decimals in range(_MAX_DECIMALS + 1):
            if 10.0**-decimals < (high - low) / 10 and (column == column.round(decimals)).all():
                return float(10.0**-decimals)
    return 0.0


def _dither(columns: list[Floats], units: list[float]) -> list[Floats]:
    """Return rounded draws spread uniformly over their rounding intervals, which bin edges may cut."""
    generator = np.random.default_rng(0)
    return [
        column + unit * generator.uniform(-0.5, 0.5, len(column)) if unit else column
        for column, unit in zip(columns, units, strict=True)
    ]


def _compute_rounding_error(column: Floats, unit: float) -> Floats:
    """Return the largest rounding error of each draw."""
    return np.asarray(unit / 2 + _FLOAT32_ERROR * abs(column) + np.finfo(float).tiny)


def _find_impossible_draws(
    subject: Chain | Target, experiment: Experiment | None, columns: list[Floats], units: list[float]
) -> Mask:
    """Return a mask of the draws that a correct sampler cannot produce."""
    target = subject.target if isinstance(subject, Chain) else subject
    outside = _find_draws_off_axes(target, columns, units)
    if not target.is_function:
        return outside  # a table's empty cells are left to the test of regions with little mass
    if isinstance(subject, Chain) and experiment:
        # A chain can be where the density is zero if it began there, or if it has no accept step.
        began_inside = experiment.point is not None and target.log_density(*experiment.point) > -math.inf
        if not began_inside or subject.equilibrium is not subject.target:
            return outside
    return outside | _find_draws_off_support(target, columns, units)


def _find_draws_off_axes(target: Target, columns: list[Floats], units: list[float]) -> Mask:
    """Return a mask of the draws beyond the user's bounds, or between the values of an integer axis."""
    outside = np.zeros(len(columns[0]), dtype=bool)
    for given, axis, column, unit in zip(target.given.axes, target.grid.axes, columns, units, strict=True):
        if isinstance(axis, Integers):
            outside |= (column < given.low) | (column > given.high) | ((column - axis.low) % axis.step != 0)
        else:
            error = _compute_rounding_error(column, unit)
            outside |= (column + error < given.low) | (column - error > given.high)
    return outside


def _find_draws_off_support(target: Target, columns: list[Floats], units: list[float]) -> Mask:
    """Return a mask of the draws at which the density is zero, even within their rounding errors."""
    outside = np.zeros(len(columns[0]), dtype=bool)
    candidates = np.flatnonzero(target.log_density(*columns) == -math.inf)
    points = [column[candidates] for column in columns]
    is_zero = np.ones(len(candidates), dtype=bool)
    for signs in product(*((-1, 1) if k in target.grid.intervals else (0,) for k in range(len(columns)))):
        perturbed = (
            x + sign * _compute_rounding_error(x, unit)
            for x, sign, unit in zip(points, signs, units, strict=True)
        )
        is_zero &= target.log_density(*perturbed) == -math.inf
    outside[candidates[is_zero]] = True
    return outside


def _describe_outside_draws(target: Target, table: Draws, outside: Mask) -> str:
    first, count = int(outside.argmax()), int(outside.sum())
    point = target.grid.describe_point(column[first] for column in table.columns)
    ranges = ", ".join(
        f"{name} in {axis}" for name, axis in list(zip(target.grid.names, target.given.axes, strict=True))[:3]
    )
    return (
        f"{count:,} draw{'s lie' if count > 1 else ' lies'} outside the target's support, such as "
        f"{table.place(first)}, at {point}  (the axes are {ranges}{', …' * (len(table.columns) > 3)})"
    )


def _list_failure_hints(
    subject: Chain | Target, experiment: Experiment | None, table: Draws
) -> tuple[str, ...]:
    """Return possible causes of a failure that lie outside the sampler's code."""
    hints = []
    if any(map(_is_serially_correlated, table.columns)):
        hints.append(
            "consecutive rows are correlated, as the steps of one chain are; "
            "the test needs one row from each of many independent chains"
        )
    if (
        isinstance(subject, Chain)
        and experiment
        and subject.settings.get("scan")
        and len(subject.grid.axes) > 1
    ):
        hints.append("one step of a scan is one update, so a sweep over all the axes counts as several steps")
    if experiment is None:
        hints.append("this test holds only for chains that began from the target, or have mixed")
    return tuple(hints)


def _list_power_notes(fit: Fit, count: int) -> tuple[str, ...]:
    """Return a note if the test has less power than `count` draws suggest."""
    if not fit.tallies:
        return (
            "nearly all the law's mass is in one place, so there is little to test; take more steps or draws",
        )
    if (dispersion := fit.tallies[0].dispersion) < _MIN_NOTED_DISPERSION:
        return ()
    effective_count = float(f"{count / dispersion:.1g}")
    return (
        f"the grid's own error leaves this test only as sharp as one of about {effective_count:,.0f} draws",
    )


def _is_serially_correlated(column: Floats) -> bool:
    """Return whether consecutive draws lie on the same side of the median significantly often."""
    above = column > np.median(column)
    sides = above - above.mean()
    return bool(sides[1:] @ sides[:-1] > _MIN_SERIAL_Z_SCORE * (sides @ sides) / math.sqrt(len(sides)))
