"""Select how to reach step t: plain steps, eigenpairs, repeated squaring or Arnoldi's method.

The mixing time is not known in advance, so the rule of `solver_selection` is applied in rounds. Each round
takes twice as many plain steps as the last, and estimates from their convergence rate how many remain. A
method is then set up if it costs less than half of those, and at most `_MAX_SETUP_RATIO` times the steps so
far. `_step_in_rounds` and `_iterate_propagators` implement the selection; each query uses the first
propagator whose error bound is within its tolerance.
"""

import math
from collections.abc import Iterator

import numpy as np

from gridmix import costs, progress
from gridmix.arrays import Floats
from gridmix.errors import LimitError
from gridmix.limits import count, fits
from gridmix.linalg.constants import MIN_BASIS_SIZE, NEGLIGIBLE_FRACTION
from gridmix.linalg.constants import TOLERANCE as TOLERANCE
from gridmix.solver_selection import COST_MARGIN, get_options
from gridmix.solvers.crossing import TIE, Crossing, find_crossing, stepped
from gridmix.solvers.krylov import (
    KrylovPropagator,
    build_forced_krylov,
    compute_crossing_tolerance,
    estimate_krylov_cost,
    find_affordable_basis_size,
)
from gridmix.solvers.propagators import EigenpairPropagator, Propagator, Stepping, Trajectory
from gridmix.solvers.setups import PropagatorCache
from gridmix.solvers.stepper import Stepper, stepping_error

# A set-up may cost this multiple of the steps so far, and a speculative trial this fraction of the rest.
_MAX_SETUP_RATIO = 32
_SMALL_EPS = 5e-7  # below this, the rounding error of plain steps soon widens the bounds on the crossing


def tolerance_at(t: int) -> float:
    """Return the TV tolerance at step `t`. At a very late step it grows with the error of plain steps."""
    return min(max(TOLERANCE, stepping_error(t)), 100 * TOLERANCE)


class Chooser(PropagatorCache):
    """Reach late steps of one operator by the cheapest propagator, and cache those that are set up."""

    _single_start_cost = 0.0  # of the crossings that served one start only; as much again may follow

    def _step_in_rounds(self, stepper: Stepper, until: float, stop: float) -> Iterator[tuple[float, float]]:
        """Step in doubling rounds. After each, yield the budget for a set-up and the estimated steps left."""
        is_forced = any(map(get_options().is_forced, ("modes", "squaring", "arnoldi")))
        step_cost = self.process.step_cost
        seconds = step_cost if is_forced else costs.MIN_ALLOWANCE
        while True:
            round_end = int(min(until, stepper.t + math.ceil(seconds / step_cost)))
            if stepper.advance(round_end, stop) or stepper.t >= until:
                return
            remaining_steps = min(until - stepper.t, stepper.estimate_steps_to(stop))
            budget = min(
                _MAX_SETUP_RATIO * seconds,
                max(seconds, remaining_steps * step_cost / COST_MARGIN),
                (until - stepper.t) * step_cost,
            )
            yield get_options().budget if is_forced else budget, remaining_steps
            seconds *= 2

    def _iterate_propagators(
        self, budget: float, steps: float, squaring_cost: float, alternative_cost: float = math.inf
    ) -> Iterator[Propagator]:
        """Yield the propagators for `steps` that can be set up within `budget`, cheapest first."""
        if get_options().is_forced("arnoldi") and (
            krylov := build_forced_krylov(self.process, steps, budget)
        ):
            yield krylov
        if self.slow_modes and get_options().is_allowed("modes"):
            yield self.slow_modes
        max_cost = min(budget, squaring_cost)
        while self.needs_eigenpairs(steps) and self.estimate_eigenpair_cost(budget) <= max_cost:
            if alternative_cost < math.inf and self._is_spectrum_clustered(steps):
                break
            stepping_cost = get_options().restrict_cost("steps", steps * self.process.step_cost)
            if propagator := self.extend_eigenpairs(min(alternative_cost, squaring_cost, stepping_cost)):
                yield propagator
        if squaring_cost <= budget:
            yield self.get_squaring()

    def _is_spectrum_clustered(self, steps: float) -> bool:
        """Return True if far more eigenpairs outlast `steps` than the next search would find.

        Each state with a small exit probability contributes a slow eigenpair.
        """
        if self.modes and self.modes.rest * steps < 1:
            return True
        if (exit_probabilities := self.process.leaving) is None:
            return False
        slow_count = np.count_nonzero(exit_probabilities * steps < -math.log(NEGLIGIBLE_FRACTION))
        return int(slow_count) > 2 * self.next_eigenpair_count

    # The first time at which the distance is at most eps

    def crossing(
        self, stepper: Stepper, eps: float, until: float = math.inf, patience: float = costs.WEEK
    ) -> Crossing:
        """Return the first t with distance ≤ `eps`.

        The result has only bounds if that is after `until`, or more than `patience` seconds of steps away.
        """
        level, step_cost = eps * (1 + TIE), self.process.step_cost
        best, best_error, has_squared = Crossing(stepper.t, stepper.t, None), math.inf, False
        failed_krylov_steps = 0.0  # the number of steps for which Arnoldi's method has failed
        for budget, remaining_steps in self._step_in_rounds(stepper, until + 1, level):
            if not self.process.is_killed:
                progress.known(
                    "start", f"from one start, t_mix is at least {count(max(best.low, stepper.t))}"
                )
            remaining_steps = max(remaining_steps, best.estimate - stepper.t)
            budget = max(budget, min(self._single_start_cost, _MAX_SETUP_RATIO * remaining_steps * step_cost))
            budget = max(budget, costs.CHEAP) if level < _SMALL_EPS else budget
            is_krylov_untried = remaining_steps > failed_krylov_steps
            krylov_seconds = self._estimate_krylov_cost(remaining_steps) if is_krylov_untried else math.inf
            is_affordable = COST_MARGIN * krylov_seconds <= budget
            # A set-up serves every start, so it may cost as much as Arnoldi's method has for earlier ones.
            budget = min(budget, self._single_start_cost + COST_MARGIN * krylov_seconds)
            squaring_cost = math.inf if has_squared else self.squaring_cost(remaining_steps)
            propagators = self._iterate_propagators(budget, remaining_steps, squaring_cost, krylov_seconds)
            for propagator in propagators:
                crossing, error = find_crossing(propagator, stepper, level, until)
                has_squared = has_squared or propagator is self.squaring
                is_accurate = (
                    error <= 10 * TOLERANCE * level and (crossing.low - stepper.t) * step_cost > costs.CHEAP
                )
                if (
                    self._is_accurate_enough(crossing)
                    or crossing.low > until
                    or (is_accurate and self._is_final(crossing, has_squared))
                ):
                    return crossing
                if (crossing.width, -crossing.low) < (best.width, -best.low):
                    best, best_error = crossing, error
            if krylov_seconds < math.inf and not has_squared:
                max_basis_size = (
                    math.inf if is_affordable else self._get_trial_basis_size(stepper.t, remaining_steps)
                )
                if max_basis_size >= MIN_BASIS_SIZE:
                    tolerance = compute_crossing_tolerance(self.process, remaining_steps)
                    krylov = KrylovPropagator(self.process, remaining_steps, max_basis_size, tolerance)
                    crossing, _ = find_crossing(krylov, stepper, level, until)
                    self._single_start_cost += krylov.total_cost
                    failed_krylov_steps = 2 * remaining_steps if is_affordable else 0.0
                    if self._is_accurate_enough(crossing):
                        return crossing
            if self._has_untried_method(remaining_steps, has_squared):
                continue
            # From here on only plain steps can narrow the range.
            are_steps_inaccurate = has_squared and stepping_error(best.low) > best_error
            stepping_budget = costs.CHEAP if best.time else costs.RETRY
            if are_steps_inaccurate or (best.low - stepper.t) * step_cost > stepping_budget:
                return best
            if stepper.t * step_cost > min(costs.RETRY, patience) and remaining_steps * step_cost > patience:
                return best if best.low > stepper.t else Crossing(stepper.t, stepper.t, best.high)
        if stepper.t > until:
            return Crossing(stepper.t, stepper.t, None)
        self._single_start_cost += stepper.t * step_cost
        crossing = stepped(stepper.t, stepper.before, stepper.stopping_distance, level, stepper.error)
        return best if best.width < crossing.width else crossing

    def _estimate_krylov_cost(self, steps: float) -> float:
        """Return the cost of Arnoldi's method, or infinity where eigenpairs exist and cannot be clustered."""
        operator = self.process
        is_applicable = operator.leaving is not None or not operator.mode_search
        options = get_options()  # if it is forced, `_iterate_propagators` yields it instead
        is_optional = options.is_allowed("arnoldi") and not options.is_forced("arnoldi")
        return estimate_krylov_cost(operator, steps) if is_applicable and is_optional else math.inf

    def _get_trial_basis_size(self, completed_steps: int, remaining_steps: float) -> int:
        """Return the basis size of a cheap Arnoldi trial, which succeeds if few eigenpairs are slow."""
        return find_affordable_basis_size(
            self.process,
            min(COST_MARGIN * completed_steps, remaining_steps / _MAX_SETUP_RATIO) * self.process.step_cost,
        )

    def _is_accurate_enough(self, crossing: Crossing) -> bool:
        return (
            crossing.time is not None and crossing.width <= self.process.discretization_error * crossing.low
        )

    def _is_final(self, crossing: Crossing, has_squared: bool) -> bool:
        """Return True if `crossing` gives a single time, unless cheap squaring may narrow its bounds."""
        is_narrowest = crossing.width <= TIE * crossing.low
        return bool(crossing.time) and (
            is_narrowest or has_squared or self.squaring_cost(crossing.low) > costs.EXTRA
        )

    def _has_untried_method(self, steps: float, has_squared: bool) -> bool:
        """Return True if a later round could afford another method; after squaring, only a cheap one."""
        eigenpair_cost = self.estimate_eigenpair_cost() if self.needs_eigenpairs(steps) else math.inf
        if has_squared:
            return eigenpair_cost <= costs.CHEAP
        return min(eigenpair_cost, self.squaring_cost(steps)) <= get_options().budget

    # The state at given times

    def towards(self, stepper: Stepper, t: int) -> tuple[Propagator, Trajectory]:
        """Return a propagator that meets the tolerance at time `t`, and its trajectory from `stepper`."""
        for budget, remaining_steps in self._step_in_rounds(stepper, t, -math.inf):
            squaring_cost = self.squaring_cost(remaining_steps)
            for propagator in self._iterate_propagators(budget, remaining_steps, squaring_cost):
                if (trajectory := propagator.trajectory(stepper))(t)[1] <= tolerance_at(t):
                    return propagator, trajectory
            if (
                budget >= min(squaring_cost, get_options().budget)
                and remaining_steps * self.process.step_cost > costs.WEEK
            ):
                raise LimitError(
                    f"no solver meets tolerance={tolerance_at(t):g} at step {count(t)}; "
                    "request an earlier step"
                )
        return (stepping := Stepping(self.process)), stepping.trajectory(stepper)

    def state_at(self, stepper: Stepper, t: int) -> Floats:
        """Return the state at time `t`, starting from `stepper`."""
        propagator, trajectory = self.towards(stepper, t)
        return propagator.state(trajectory(t)[0])

    def select_for_curve(self, stepper: Stepper, end: int, seconds: float) -> tuple[Propagator, Trajectory]:
        """Return the result of `towards`, made accurate from as early a time as `seconds` more allow."""
        if (end - stepper.t) * (step_cost := self.process.step_cost) <= seconds:
            return (stepping := Stepping(self.process)), stepping.trajectory(stepper)
        propagator, _ = self.towards(stepper, end)
        while (
            propagator is self.slow_modes
            and self.needs_eigenpairs(end / 200)
            and self.estimate_eigenpair_cost(seconds) <= seconds
        ):
            propagator = self.extend_eigenpairs(seconds) or propagator
        if (
            not isinstance(propagator, Stepping)
            and propagator.trajectory(stepper)(stepper.t + 1)[1] > TOLERANCE
        ):
            stepper.advance(int(min(end, stepper.t + min(seconds, costs.CHEAP) / 4 / step_cost)))
        return propagator, propagator.trajectory(stepper)

    def select_for_dense_curve(
        self, stepper: Stepper, end: int
    ) -> tuple[EigenpairPropagator, Trajectory] | None:
        """Step until the eigenpairs give every later distance up to `end`; None if stepping is cheaper."""
        for _, remaining_steps in self._step_in_rounds(stepper, end, -math.inf):
            lead_steps = self.slow_modes.estimate_lead_steps(stepper) if self.slow_modes else remaining_steps
            while True:
                saving = self._estimate_saving(min(lead_steps, remaining_steps), self.next_eigenpair_count)
                if saving <= 0 or self.estimate_eigenpair_cost(saving) > saving:
                    break
                extended = self.extend_eigenpairs(saving)
                lead_steps = extended.estimate_lead_steps(stepper) if extended else remaining_steps
            if not (propagator := self.slow_modes):
                return None
            if self._estimate_saving(remaining_steps - lead_steps, len(propagator.modes.gaps)) <= 0:
                return None
            trajectory, switch_time = propagator.trajectory(stepper), stepper.t + int(lead_steps)
            is_precise = True
            if self.process.is_killed:  # the surviving mass needs relative accuracy, however small it is
                check_time = min(end, switch_time + 30 * propagator.estimate_initial_steps())
                point, error = trajectory(check_time)
                is_precise = error <= TOLERANCE * propagator.distance(point, check_time)
            if is_precise and trajectory(switch_time)[1] <= TOLERANCE:
                stepper.advance(switch_time)
                return propagator, trajectory
        return None

    def _estimate_saving(self, steps: float, eigenpair_count: int) -> float:
        """Return the budget for eigenpairs: half the cost of `steps`, less that of evaluating them."""
        masses = self.process.cell_masses
        if not steps > 0 or masses is None or not fits(32 * eigenpair_count * self.process.size):
            return -math.inf
        evaluation_cost = costs.seconds(calls=500, streamed=4 * masses.cell_count * (eigenpair_count + 4))
        return (
            get_options().budget
            if get_options().is_forced("modes")
            else steps * self.process.step_cost / COST_MARGIN - evaluation_cost
        )
