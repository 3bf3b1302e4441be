"""The limit of TV as t → ∞, and the reasons why it may not be 0."""

import numpy as np

from gridmix.arrays import Floats
from gridmix.operators.grid_operator import GridOperator
from gridmix.solvers.crossing import TIE

_MAX_LISTED_CLASSES = 5


def compute_subclass_masses(operator: GridOperator) -> Floats:
    """Return the stationary mass of each cyclic subclass of each closed class."""
    return operator.classes.limiting_masses(operator.stationary(operator.origin))


def compute_limiting_distance(operator: GridOperator, state: Floats) -> float:
    """Return the limit of TV as t → ∞, from `state` at step `operator.origin`."""
    if operator.classes.mixes:
        return 0.0
    difference = operator.classes.limiting_masses(state) - compute_subclass_masses(operator)
    return float(np.abs(difference).sum() / 2)


def can_mix(operator: GridOperator, limit: float, eps: float) -> bool:
    """Return whether a start whose TV tends to `limit` has a mixing time for `eps`."""
    return limit <= eps * (1 + TIE) and operator.has_one_target


def describe_nonergodicity(operator: GridOperator) -> str | None:
    """Return a note on the chain's reducibility and periodicity, or None if it is ergodic."""
    periods, reasons = operator.classes.periods, []
    if not operator.has_one_target:
        reasons.append(
            f"the chain is reducible: it has {len(periods)} closed classes and no single stationary law "
            "(TV is measured from their equal mixture)"
        )
    elif len(periods) > 1:
        class_masses = np.bincount(operator.classes.class_of_subclasses, compute_subclass_masses(operator))
        largest, others = np.split(np.sort(class_masses)[::-1], [_MAX_LISTED_CLASSES])
        masses_text = ", ".join(f"{mass:.4g}" for mass in largest)
        if len(others):
            masses_text += f" and {others.sum():.4g} in the others"
        reasons.append(
            f"the support falls into {len(class_masses)} pieces that the chain cannot cross, "
            f"with masses {masses_text}"
        )
    if max(periods) > 1:
        unit = " sweeps" if operator.period > 1 else ""
        reasons.append(f"the chain is periodic, with period {max(periods)}{unit}")
    return "; ".join(reasons) or None


def overshoots(operator: GridOperator) -> bool:
    """Return whether the continuous chain has no gap, because every kernel overshoots in a tail."""
    return operator.continuum.overshoots


def has_infinite_holding_time(operator: GridOperator) -> bool:
    """Return whether no average of the continuous chain has a finite asymptotic variance."""
    return operator.continuum.sticks
