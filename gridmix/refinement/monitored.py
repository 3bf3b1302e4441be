"""The quantities of each kind of result whose errors are estimated, with their scales and tolerances."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gridmix.analyses.cut_cells import observed_on
from gridmix.arrays import Floats
from gridmix.grids.cell_function import Definition
from gridmix.operators.grid_operator import GridOperator
from gridmix.refinement.quantity import THREE_DIGITS, TWO_DIGITS, Key, Quantity
from gridmix.results.observables import column_name
from gridmix.solvers.curve import Times
lazy from gridmix.refinement.existence import has_bounded_steps
lazy from gridmix.results.coupling import Coupling
lazy from gridmix.results.hitting import Hitting
lazy from gridmix.results.mixing import Mixing
lazy from gridmix.results.run import Run
lazy from gridmix.results.spectrum import Spectrum
lazy from gridmix.targets.moments import Divergence, find_infinite_moment

type _Monitored = dict[Key, Quantity]

_NO_TOLERANCE = 1.0  # for a quantity that gets an error estimate, but is not worth a larger grid
_PROBABILITY_SCALE = 0.25  # of a TV distance or a probability: the default eps
_BIAS_ERROR_FLOOR = 1e-4  # relative; the erratic error from where two distributions cross within a cell
_MIN_TIME_SCALE = 4.0  # in steps; a shorter time is still worth reporting if it may be off by one

_GAP, _RELAXATION_TIME = Key("gap"), Key("relaxation_time")


class ObservedFunctions:
    """The observed functions of a study. Whether their moments exist is tested once, on its first grid."""

    def __init__(self, functions: Sequence[Definition]) -> None:
        self._functions = functions
        self._divergences: dict[tuple[int, int], Divergence | None] = {}

    def find_divergence(self, result: Mixing | Run, index: int, power: int) -> Divergence | None:
        """Return where the absolute moment `power` of function `index` diverges, if it does."""
        if (index, power) not in self._divergences:
            target, function = _get_operator(result).target, self._functions[index]
            # A biased sampler's stationary distribution may have other tails than the target.
            divergence = None if result.bias else find_infinite_moment(target, function, power)
            self._divergences[index, power] = divergence
        return self._divergences[index, power]

    def build_moment(
        self, label: str, value: float, result: Mixing | Run, index: int, power: int
    ) -> Quantity:
        """Return a central moment of function `index`, marked as nonexistent if its integral diverges."""
        divergence = self.find_divergence(result, index, power)
        nonexistence = f"{label} {divergence.reason}" if divergence else None
        return Quantity(label, value, nonexistence=nonexistence, degenerate_limit="infinite")

    def list_mean(self, result: Mixing | Run, index: int) -> _Monitored:
        """Return the stationary mean of function `index`, and its mean absolute deviation.

        The mean exists only if the deviation converges, whatever value a symmetric grid gives it.
        """
        entry, deviation_key = (result.observables or ())[index], Key("deviation", observable=index)
        name, mean = entry["name"], entry["observed_stationary"]
        deviation = _compute_mean_deviation(_get_operator(result), self._functions[index], mean)
        deviation = max(deviation, 1e-6 * abs(mean))
        moment = self.build_moment(f"the mean absolute deviation of {name}", deviation, result, index, 1)
        return {
            deviation_key: replace(moment, tolerance=10 * TWO_DIGITS),
            Key("observed_stationary", observable=index): Quantity(
                f"the mean of {name}", mean, scale=deviation, prerequisites=(deviation_key,)
            ),
        }


def list_mixing_quantities(result: Mixing, functions: ObservedFunctions) -> _Monitored:
    """Return the times, gaps, acceptance rate and moments of `result`."""
    quantities = list_mixing_time_quantities(result) | _list_gaps(result)
    quantities[_GAP] = replace(quantities[_GAP], is_extrapolated=True, reciprocal=_RELAXATION_TIME)
    if result.bulk:
        time, crossing = result.bulk["t_mix"], result.crossings.get("bulk")
        quantities |= _list_time(Key("bulk", "t_mix"), "t_mix within the bulk", time, crossing, True)
    if result.acceptance is not None:
        quantities[Key("acceptance")] = Quantity(
            "the acceptance rate", result.acceptance, is_extrapolated=True
        )
    for index in range(len(result.observables or ())):
        quantities |= functions.list_mean(result, index) | _list_efficiency(result, functions, index)
    return quantities


def list_mixing_time_quantities(result: Mixing) -> _Monitored:
    """Return the quantities of `result` that depend on the start, and the bias."""
    # From a tail the time grows towards the bound, which the last midpoint misses by half a cell. That
    # error is of first order, so it is not extrapolated.
    return _list_convergence(result, is_extrapolated=not result.bulk)


def list_spectrum_quantities(result: Spectrum) -> _Monitored:
    """Return the gaps of `result`."""
    quantities = _list_gaps(result)
    if len(result.gaps):
        modes = np.arange(1, len(result.gaps) + 1)
        quantities[Key("gaps")] = Quantity("gaps", result.gaps, _NO_TOLERANCE, steps=modes, step_name="mode")
    return quantities


def list_run_quantities(run: Run, functions: ObservedFunctions) -> _Monitored:
    """Return the time and the curves of `run`. Its time is not extrapolated, since it must match `tv`."""
    operator, steps = _get_operator(run), run.steps
    quantities = _list_convergence(run, is_extrapolated=False)
    quantities |= _list_probability_curves(steps, {"tv": run.tv, "tv_target": run.tv_target})
    quantities |= _list_unbounded_curves(steps, {"chi2": run.chi2, "kl": run.kl})
    for axis, curve in (run.marginal_tv or {}).items():
        quantities[Key("marginal_tv", axis)] = _build_probability_curve(f"marginal_tv[{axis}]", steps, curve)
    for axis, curve in (run.w1 or {}).items():
        scale = np.maximum(curve, operator.target.sd(axis))
        quantities[Key("w1", axis)] = _build_curve(f"w1[{axis}]", steps, curve, scale)
    entries = run.observables or ()
    for index, entry in enumerate(entries):
        quantities |= functions.list_mean(run, index)
        deviation, curve = quantities[Key("deviation", observable=index)], entry["observed"]
        label = column_name("observed", entry["name"], len(entries))
        observed = _build_curve(label, steps, curve, np.maximum(np.abs(curve), deviation.value))
        # The distribution at a step inherits the target's poles and, unless steps are bounded, its tails.
        divergence = functions.find_divergence(run, index, 1)
        if divergence and not (divergence.is_at_infinity and has_bounded_steps(operator.schedule.kernels)):
            observed = replace(observed, nonexistence=deviation.nonexistence)
        quantities[Key("observed", observable=index)] = observed
    return quantities


def list_relaxation_quantities(run: Run) -> _Monitored:
    """Return the relaxation time of `run`, which this call computes."""
    value = _replace_none(run.relaxation_time)
    return {_RELAXATION_TIME: Quantity("the relaxation time", value, degenerate_limit="infinite")}


def list_hitting_quantities(result: Hitting) -> _Monitored:
    """Return the mean, median and survival curve of `result`."""
    median = _list_time(Key("median"), "the median", result.median, result.crossings.get("median"), False)
    return (
        _list_mean_time(result)
        | median
        | _list_probability_curves(result.steps, {"survival": result.survival})
    )


def list_coupling_quantities(result: Coupling) -> _Monitored:
    """Return the mean meeting time and the curves of `result`."""
    curves = _list_probability_curves(result.steps, {"apart": result.apart, "tv": result.tv})
    return (
        _list_mean_time(result)
        | curves
        | _list_unbounded_curves(result.steps, {"lag_bound": result.lag_bound})
    )


def _list_convergence(result: Mixing | Run, *, is_extrapolated: bool) -> _Monitored:
    crossing = result.crossings.get("t_mix")
    quantities = _list_time(Key("t_mix"), "t_mix", result.t_mix, crossing, is_extrapolated)
    if result.limit:
        quantities[Key("limit")] = Quantity("the limit of TV", result.limit, THREE_DIGITS, _PROBABILITY_SCALE)
    if result.bias:
        quantities[Key("bias")] = Quantity(
            "the bias", result.bias, THREE_DIGITS, error_floor=_BIAS_ERROR_FLOOR
        )
    return quantities


def _list_efficiency(result: Mixing, functions: ObservedFunctions, index: int) -> _Monitored:
    """Return the variance of function `index`, and the quantities that depend on it."""
    entry = (result.observables or ())[index]
    name, autocorrelation = entry["name"], entry["autocorrelation"]
    deviation, variance, asymptotic_variance = (
        Key(field, observable=index) for field in ("deviation", "variance", "asymptotic_variance")
    )
    moment = functions.build_moment(f"the variance of {name}", entry["variance"], result, index, 2)
    return {
        variance: replace(moment, prerequisites=(deviation,)),
        asymptotic_variance: Quantity(
            f"the asymptotic variance of {name}",
            _replace_none(entry["asymptotic_variance"]),
            prerequisites=(variance, deviation),
            degenerate_limit="infinite",
        ),
        Key("ess_per_step", observable=index): Quantity(
            f"the ESS of {name}",
            _replace_none(entry["ess_per_step"]),
            prerequisites=(variance, deviation, asymptotic_variance),
            reciprocal=asymptotic_variance,
            product=variance,
            is_extrapolated=True,
            degenerate_limit="0",
        ),
        Key("autocorrelation", observable=index): Quantity(
            "autocorrelation",
            autocorrelation,
            _NO_TOLERANCE,
            scale=np.ones(len(autocorrelation)),
            steps=np.arange(len(autocorrelation)),
            step_name="lag",
            prerequisites=(variance, deviation),
        ),
    }


def _list_time(
    key: Key, label: str, time: int | None, crossing: float | None, is_extrapolated: bool
) -> _Monitored:
    if time is None or crossing is None:
        return {}
    quantity = Quantity(label, crossing, THREE_DIGITS, max(crossing, _MIN_TIME_SCALE), is_time=True)
    return {key: replace(quantity, is_extrapolated=is_extrapolated, degenerate_limit="infinite")}


def _list_mean_time(result: Hitting | Coupling) -> _Monitored:
    if result.mean is None or result.probability is None:
        return {}
    return {
        Key("mean"): Quantity("the mean", result.mean, THREE_DIGITS, degenerate_limit="infinite"),
        Key("probability"): Quantity("the probability", result.probability, THREE_DIGITS, _PROBABILITY_SCALE),
    }


def _list_gaps(result: Mixing | Spectrum) -> _Monitored:
    relaxation_time = _replace_none(result.relaxation_time)
    quantities = {
        _GAP: Quantity("the gap", _replace_none(result.gap), degenerate_limit="0"),
        _RELAXATION_TIME: Quantity("the relaxation time", relaxation_time, prerequisites=(_GAP,)),
    }
    if (gap_per_sweep := result.gap_per_sweep) is not None:
        quantities[Key("gap_per_sweep")] = Quantity("the gap per sweep", gap_per_sweep, prerequisites=(_GAP,))
    return quantities


def _list_probability_curves(steps: Times, curves: Mapping[str, Floats | None]) -> _Monitored:
    return {
        Key(name): _build_probability_curve(name, steps, curve)
        for name, curve in curves.items()
        if curve is not None
    }


def _list_unbounded_curves(steps: Times, curves: Mapping[str, Floats | None]) -> _Monitored:
    return {
        Key(name): _build_curve(name, steps, curve, np.maximum(curve, _PROBABILITY_SCALE), _NO_TOLERANCE)
        for name, curve in curves.items()
        if curve is not None
    }


def _build_probability_curve(label: str, steps: Times, curve: Floats) -> Quantity:
    scale = np.full(len(curve), _PROBABILITY_SCALE)
    return replace(_build_curve(label, steps, curve, scale), is_probability=True)


def _build_curve(
    label: str, steps: Times, curve: Floats, scale: Floats, tolerance: float = THREE_DIGITS
) -> Quantity:
    """Return a curve with `tolerance` at its last step. Early on, the start leaves a first-order error."""
    tolerances = np.append(np.full(len(curve) - 1, _NO_TOLERANCE), tolerance)
    return Quantity(label, curve, tolerances, scale, steps)


def _compute_mean_deviation(operator: GridOperator, definition: Definition, mean: float) -> float:
    function = observed_on(operator, definition).mean
    deviation = replace(function, function=lambda cells: np.abs(function.on(cells) - mean))
    return float(operator.stationary(operator.origin) @ operator.average(deviation))


def _get_operator(result: Mixing | Run) -> GridOperator:
    assert result.source is not None
    return result.source[0]


def _replace_none(value: float | None) -> float:
    return math.nan if value is None else value
