"""The rule by which every solver is selected: cheapest first, until one meets its tolerance.

| Question                   | Methods                         | Offered by                           |
|----------------------------|---------------------------------|--------------------------------------|
| the state at step t        | steps, modes, squaring, arnoldi | `solvers.propagator_selection`       |
| the states from all starts | those, or sketch                | `solvers.all_starts`                 |
| a sum over all steps       | elimination, iteration          | `solvers.sums`                       |
| the slowest eigenpairs     | elimination, iteration          | `linalg.reversible`, `.nonsymmetric` |
| the gap, if reversible     | those, or bisection             | `analyses.long_run.gap`              |
| a stationary distribution  | elimination, iteration          | `linalg.stationary`                  |

Each of those modules states what its methods cost, in the estimated seconds of `costs`, and checks their
errors.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial

from gridmix import checks, costs
from gridmix.costs import BudgetExceededError

# Forcing a method excludes the others of its family.
FAMILIES = (
    ("steps", "modes", "squaring", "arnoldi", "sketch"),
    ("elimination", "iteration"),
    ("bisection",),
)
METHOD_NAMES = tuple(method for family in FAMILIES for method in family)

# Cost estimates are trusted to within this factor. A method may overrun its estimate, or the next
# candidate's, by this much, and a method that can fail must be estimated to be this much faster.
COST_MARGIN = 2


@dataclass(frozen=True)
class SolverOptions:
    """The constraints on solver selection.

    Attributes
    ----------
    forced_methods
        Names from `METHOD_NAMES`. Where a forced way to reach step t does not apply, plain steps are used.
    budget
        The estimated seconds above which no method is set up.
    """

    forced_methods: frozenset[str] = frozenset()
    budget: float = costs.LONGEST

    def is_forced(self, method: str) -> bool:
        return method in self.forced_methods

    def is_allowed(self, method: str | None) -> bool:
        """Return False if other methods of the family of `method` are forced, and it is not."""
        if not self.forced_methods or method in self.forced_methods:
            return True
        return all(self.forced_methods.isdisjoint(family) for family in FAMILIES if method in family)

    def restrict_cost(self, method: str, cost: float) -> float:
        """Return `cost`, or infinity if `method` is not allowed."""
        return cost if self.is_allowed(method) else math.inf


_DEFAULT_OPTIONS = SolverOptions()
_options = ContextVar("solver_options", default=_DEFAULT_OPTIONS)


def get_options() -> SolverOptions:
    """Return the options of the innermost `using_options` block."""
    return _options.get()


@contextmanager
def using_options(options: SolverOptions) -> Iterator[None]:
    """Select every solver within the block according to `options`."""
    token = _options.set(options)
    try:
        yield
    finally:
        _options.reset(token)


def forcing(method: object) -> AbstractContextManager[None]:
    """Return a context that forces `method`: a name, several names, or None to keep the current options."""
    names = [] if method is None else checks.listed(method)
    methods = frozenset(checks.choice(name, "method", METHOD_NAMES) for name in names)
    return using_options(replace(get_options(), forced_methods=methods) if methods else get_options())


@dataclass(frozen=True)
class SolverCandidate[Answer]:
    """One way to answer a question.

    Attributes
    ----------
    method
        Its name in `METHOD_NAMES`, or None if no option excludes it.
    cost
        Its estimated seconds.
    run
        Called with the seconds that it may spend, beyond which it raises `BudgetExceededError`. It returns
        the answer, or None if that misses the tolerance. A method whose cost is known only after some
        preparation states the preparation's cost, and returns a second candidate.
    max_cost
        The seconds after which it has failed, and is not tried again.
    """

    method: str | None
    cost: float
    run: Callable[[float], Answer | SolverCandidate[Answer] | None]
    max_cost: float = math.inf


def run_within_budget[Answer](solve: Callable[[], Answer]) -> Answer | BudgetExceededError:
    """Return the result of `solve`, or the `BudgetExceededError` that it raised."""
    try:
        return solve()
    except BudgetExceededError as error:
        return error.with_traceback(None)  # the frames would keep the solver's arrays alive


def solve_cheapest[Answer](*candidates: SolverCandidate[Answer], budget: float = math.inf) -> Answer | None:
    """Return the answer of the cheapest candidate that succeeds, or None if none can within the options.

    If every remaining candidate would exceed a `budget` below that of the options, raise
    `BudgetExceededError`, so that the caller can ask again with more.
    """
    options, queue = get_options(), list(candidates)
    budget = min(budget, options.budget)
    while queue := [
        entry for entry in queue if options.is_allowed(entry.method) and entry.cost <= options.budget
    ]:
        queue.sort(key=lambda entry: entry.cost)
        candidate = queue.pop(0)
        if candidate.cost > budget:
            raise BudgetExceededError
        allowance = min(budget, candidate.max_cost, COST_MARGIN * queue[0].cost if queue else math.inf)
        result = run_within_budget(partial(candidate.run, allowance))
        if isinstance(result, BudgetExceededError):
            if allowance < candidate.max_cost:  # it is tried again if the others prove more expensive still
                queue.append(replace(candidate, cost=estimate_retry_cost(result, allowance)))
        elif isinstance(result, SolverCandidate):
            queue.append(result)
        elif result is not None:
            return result
    return None


def try_cheapest[Answer](*candidates: SolverCandidate[Answer], budget: float) -> Answer | None:
    """Return the result of `solve_cheapest`, or None if that exceeds `budget`."""
    result = run_within_budget(lambda: solve_cheapest(*candidates, budget=budget))
    return None if isinstance(result, BudgetExceededError) else result


def estimate_retry_cost(error: BudgetExceededError, allowance: float) -> float:
    """Return the seconds to expect of a method that raised `error` when it was given `allowance`."""
    return max(error.required_cost, COST_MARGIN * allowance, costs.MIN_ALLOWANCE)
