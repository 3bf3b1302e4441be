"""Functions of a `TransitionOperator` that need only its interface."""

from functools import cache, partial

import numpy as np

from gridmix.arrays import Floats, Ints
from gridmix.linalg.elimination import Plan
from gridmix.linalg.lanczos import Map
from gridmix.linalg.modes import USUAL_STEPS, Eliminable, Reversible
from gridmix.operators.transition_operator import Advance, TransitionOperator


def push_state(
    operator: TransitionOperator, state: Floats, t: int, step_count: int = 1, advance: Advance | None = None
) -> Floats:
    """Return a copy of `state`, whose entries may have either sign, `step_count` steps after time `t`.

    Passing the result of `operator.build_advance()` as `advance` reuses its workspace.
    """
    state = np.array(state, dtype=np.float64)
    (advance or operator.build_advance())(state, t, np.empty(step_count))
    return state


def build_period_map(operator: TransitionOperator, period_count: int = 1) -> Map:
    """Return the function that maps a state at the origin to the state `period_count` periods later."""
    advance, step_count = operator.build_advance(), period_count * operator.period
    return lambda state: push_state(operator, state, operator.origin, step_count, advance)


def find_period_start(operator: TransitionOperator, t: int) -> int:
    """Return the first time from `t` on at which a period begins."""
    return t + (operator.origin - t) % operator.period


def build_reversible_eigensolver(
    operator: TransitionOperator, log_weights: Floats, labels: Ints, expected_steps: int = USUAL_STEPS
) -> Reversible:
    """Return the eigensolver of an operator of period 1 that is in detailed balance with `log_weights`.

    `labels` gives each state's closed class, or −1. Lanczos's method is costed at `expected_steps` steps.
    """
    matrices = operator.matrices

    @cache
    def plan_elimination() -> Eliminable:
        (step,) = matrices.build()
        plan = Plan(step.matrix)
        return Eliminable(lambda lost: plan.factors(lost + step.lost), plan.cost, plan.entries, step.leak)

    return Reversible(
        log_law=log_weights,
        labels=labels,
        pusher=partial(build_period_map, operator),
        step_cost=operator.step_cost,
        eliminable=plan_elimination,
        preparation=2 * matrices.cost,  # the matrix, and as much again for the plan
        matrix=lambda: matrices.build()[0].matrix,
        usual_steps=expected_steps,
        tolerance=operator.discretization_error,
    )
