"""The eigenpairs and matrix powers of an operator that have been computed, and the cost of more."""

import math
from copy import copy
from functools import cached_property
from typing import Self

from gridmix import costs
from gridmix.costs import BudgetExceededError
from gridmix.limits import fits
from gridmix.linalg.constants import MAX_SETUP_BYTES
from gridmix.linalg.modes import Modes
from gridmix.operators.transition_operator import TransitionOperator
from gridmix.solver_selection import (
    COST_MARGIN,
    estimate_retry_cost,
    get_options,
    run_within_budget,
)
from gridmix.solvers.propagators import EigenpairPropagator, Squaring

MOST_SQUARED = 6000  # states; the powers that are kept then fill 1.5 GB

_EIGENPAIR_COUNTS = (5, 12, 40, 130, 430)  # each search costs about as much as all before it


class PropagatorCache:
    """A cache of propagators. A cost is infinite if the method does not apply, fit, or is not allowed.

    A caller that `needs_gap` computes the slowest eigenpair in any case, so its cost is subtracted from that
    of the first search.
    """

    def __init__(self, operator: TransitionOperator, *, needs_gap: bool = False) -> None:
        self.process, self._needs_gap = operator, needs_gap
        self.slow_modes: EigenpairPropagator | None = None
        self.squaring: Squaring | None = None
        self._pending_counts = [
            n for n in _EIGENPAIR_COUNTS if self._estimate_search_bytes(n) < MAX_SETUP_BYTES
        ]
        self._min_search_cost = 0.0  # raised when a search exceeds its allowance

    def _estimate_search_bytes(self, count: int) -> int:
        return 12 * (count + 1) * self.process.period * self.process.size

    def fork(self) -> Self:
        """Return a copy that shares what has been computed so far, and never changes this one."""
        forked = copy(self)
        forked.squaring = copy(self.squaring)
        return forked

    @property
    def modes(self) -> Modes | None:
        """The slowest eigenpairs, if they have been computed."""
        return self.slow_modes.modes if self.slow_modes else None

    @property
    def next_eigenpair_count(self) -> int:
        """The number of eigenpairs that the next search would find; 0 if there is no next search."""
        return self._pending_counts[0] if self._pending_counts else 0

    @property
    def has_only_initial_eigenpairs(self) -> bool:
        return self.next_eigenpair_count == _EIGENPAIR_COUNTS[1]

    def needs_eigenpairs(self, steps: float) -> bool:
        """Return True if there are no eigenpairs yet, or if more would reduce the error after `steps`."""
        return bool(self._pending_counts) and (not self.slow_modes or self.slow_modes.can_improve(int(steps)))

    def estimate_eigenpair_cost(self, budget: float = math.inf) -> float:
        """Return the estimated seconds of the next search. Computing the estimate takes at most `budget`."""
        if (
            not self._pending_counts
            or not get_options().is_allowed("modes")
            or not (search := self.process.mode_search)
        ):
            return math.inf
        cost = search.cost(self.next_eigenpair_count, budget)
        is_gap_shared = self._needs_gap and not self.slow_modes and cost < math.inf
        return max(cost - search.cost(1, budget) if is_gap_shared else cost, self._min_search_cost)

    def extend_eigenpairs(self, alternative_cost: float) -> EigenpairPropagator | None:
        """Search for more eigenpairs; return None once that overruns its estimate and `alternative_cost`."""
        if not (requested_count := self.next_eigenpair_count) or not (search := self.process.mode_search):
            return None
        allowance = min(
            get_options().budget,
            COST_MARGIN
            * max(alternative_cost, self._min_search_cost, search.cost(requested_count, math.inf)),
        )
        if not fits(COST_MARGIN * self._estimate_search_bytes(requested_count)):
            self.slow_modes = None  # release the current eigenvectors first
        is_first = requested_count == _EIGENPAIR_COUNTS[0]
        eigenpairs = run_within_budget(lambda: search.modes(requested_count, allowance, or_fewer=is_first))
        if isinstance(eigenpairs, BudgetExceededError):
            self._min_search_cost = estimate_retry_cost(eigenpairs, allowance)
            return None
        is_complete = eigenpairs is not None and (
            len(eigenpairs.gaps) - eigenpairs.lasting >= requested_count
            or (is_first and eigenpairs.is_isolated)
        )
        self._pending_counts = self._pending_counts[1:] if is_complete else []
        self.slow_modes = EigenpairPropagator(self.process, eigenpairs) if eigenpairs else self.slow_modes
        return self.slow_modes if eigenpairs else None

    def squaring_cost(self, steps: float, products: float = 0.0) -> float:
        """Return the seconds to form the matrix powers up to `steps`, and `products` further products."""
        if not self._can_square:
            return math.inf
        size, cached_levels = self.process.size, self.squaring.levels if self.squaring else 0
        products += max(0.0, math.log2(1 + steps) - cached_levels)
        product_cost = costs.seconds(calls=100, dense=size**3, streamed=8 * size**2)
        return get_options().restrict_cost(
            "squaring", (0.0 if self.squaring else self.process.matrices.cost) + products * product_cost
        )

    @cached_property
    def _can_square(self) -> bool:
        return self.process.size <= MOST_SQUARED and fits(100 * self.process.size**2)

    def get_squaring(self) -> Squaring:
        """Return the squaring propagator, building it on the first call."""
        self.squaring = self.squaring or Squaring(self.process)
        return self.squaring
