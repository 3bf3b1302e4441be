"""The distribution of the first time in a set."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from gridmix.analyses.cut_cells import entry_rules
from gridmix.analyses.stopping_times.hitting import hitting_on_grid
from gridmix.analyses.stopping_times.sets import indicator_of, is_condition
from gridmix.api.arguments import checked_chain
from gridmix.chain import Chain
from gridmix.checks import checked_step
from gridmix.refinement.analysis import Analysis, resolve_start
from gridmix.refinement.monitored import list_hitting_quantities
from gridmix.refinement.operation_counts import count_analysis_operations
from gridmix.results.base import text
from gridmix.results.hitting import Hitting
from gridmix.solver_selection import forcing
from gridmix.targets.start import start_point
from gridmix.targets.target import describe


def hitting_time(
    chain: Chain,
    into: Any,
    start: object = "low",
    *,
    steps: int | None = None,
    returning: bool = False,
    method: str | None = None,
) -> Hitting:
    """Compute the distribution of the first step t ≥ 0 at which the chain is in a set.

    Parameters
    ----------
    chain : Chain
        The chain to run.
    into : formula, function, mask or states
        The set: a condition, a Boolean array on the cells, or states given by their labels or numbers.
    start : default "low"
        Any start of `evolve`.
    steps : int, optional
        The length of the survival curve. By default it ends when 99% of the mass that will arrive has.
    returning : bool, default False
        Whether to count only t ≥ 1, which gives the return time from a start in the set.
    method : str, optional
        Forces a solver: `steps`, `modes`, `squaring`, `arnoldi`, `sketch`, `bisection`, `elimination` or
        `iteration`. By default the cheapest that meets its tolerance is used.

    Returns
    -------
    Hitting
        The mean, which comes from a linear solve, the median and the survival curve.

    Examples
    --------
    >>> result = gm.hitting_time(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]), into=1, start=0)
    >>> round(result.mean, 6), result.median
    (10.0, 7)
    """
    chain, steps = checked_chain(chain), None if steps is None else checked_step(steps, "steps")
    with forcing(method):
        name, start = _describe_set(into), resolve_start(chain, start)
        has_condition = is_condition(chain.grid, into)
        has_cut_cells = chain.is_chosen and has_condition

        def solve(chain: Chain) -> Hitting:
            operator, indicator = chain.operator, indicator_of(chain.target, into)
            if not has_cut_cells:
                return hitting_on_grid(operator, indicator, name, start, steps, returning)
            at_start = indicator
            if (point := start_point(chain.target, start)) is not None:
                value = indicator.at_points(*map(np.array, point))
                at_start = replace(indicator, function=lambda _: value)
            condition = chain.target.field(into, "the set's condition")
            probabilities, sharp = entry_rules(operator, indicator, condition)
            return hitting_on_grid(operator, probabilities, name, start, steps, returning, at_start, sharp)

        function = into if has_condition else np.empty(0)  # an array marks the set as specific to this grid
        count_operations = partial(count_analysis_operations, requested_steps=steps or 0)
        return Analysis(solve, list_hitting_quantities, [start], [function], count_operations).run(chain)


def _describe_set(into: object) -> str:
    if isinstance(into, set | frozenset):
        return text(sorted(into))
    return text(into) if isinstance(into, Real) else describe(into)
