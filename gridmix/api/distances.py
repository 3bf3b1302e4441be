"""Distances at one step, over all starts in the support."""

from collections.abc import Callable, Iterable

import numpy as np

from gridmix import checks
from gridmix.analyses.mixing.distances import compute_pair_distance, compute_start_map, compute_worst_distance
from gridmix.api.arguments import checked_chain
from gridmix.arrays import Floats
from gridmix.chain import Chain
from gridmix.checks import checked_step
from gridmix.errors import warn
from gridmix.operators.grid_operator import GridOperator
from gridmix.solver_selection import forcing
from gridmix.solvers.choice import Chooser


def worst_distance(chain: Chain, t: int | Iterable[int], *, method: str | None = None) -> float | Floats:
    """Compute d(t), the largest TV distance to the target at step `t` over all starts.

    Parameters
    ----------
    chain : Chain
        The chain. The distance is that of its grid, so an adaptive grid gives a warning.
    t : int or iterable of int
        The step or steps.
    method : str, optional
        Forces a solver: `steps`, `modes`, `squaring`, `arnoldi`, `sketch`, `bisection`, `elimination` or
        `iteration`. By default the cheapest that meets its tolerance is used.

    Returns
    -------
    float or ndarray
        The distance, or one for each of several steps.

    Examples
    --------
    >>> gm.worst_distance(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]), [0, 1]).round(6).tolist()
    [0.75, 0.45]
    """
    return _compute_at_steps(chain, t, compute_worst_distance, method)


def pair_distance(chain: Chain, t: int | Iterable[int], *, method: str | None = None) -> float | Floats:
    """Compute d̄(t), the largest TV distance between the distributions at step `t` from two starts.

    Parameters
    ----------
    chain : Chain
        The chain. The distance is that of its grid, so an adaptive grid gives a warning.
    t : int or iterable of int
        The step or steps.
    method : str, optional
        Forces a solver: `steps`, `modes`, `squaring`, `arnoldi`, `sketch`, `bisection`, `elimination` or
        `iteration`. By default the cheapest that meets its tolerance is used.

    Returns
    -------
    float or ndarray
        The distance, or one for each of several steps.

    Examples
    --------
    >>> round(gm.pair_distance(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]), 2), 6)
    0.36
    """
    return _compute_at_steps(chain, t, compute_pair_distance, method)


def start_map(chain: Chain, t: int, *, stride: int = 1, method: str | None = None) -> Floats:
    """Compute the TV distance to the target at step `t` from each cell.

    Parameters
    ----------
    chain : Chain
        The chain. The distances are those of its grid, so an adaptive grid gives a warning.
    t : int
        The step.
    stride : int, default 1
        Only every `stride`-th cell along each axis is a start.
    method : str, optional
        Forces a solver: `steps`, `modes`, `squaring`, `arnoldi`, `sketch`, `bisection`, `elimination` or
        `iteration`. By default the cheapest that meets its tolerance is used.

    Returns
    -------
    ndarray
        One distance per start, with the grid's axes; NaN outside the support.

    Examples
    --------
    >>> gm.start_map(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]), 1).round(6).tolist()
    [0.15, 0.45]
    """
    chain, t, stride = checked_chain(chain), checked_step(t, "t"), checks.whole(stride, "stride", least=1)
    _warn_if_adaptive(chain, stacklevel=3)
    with forcing(method):
        return compute_start_map(chain.operator, t, stride)


def _warn_if_adaptive(chain: Chain, stacklevel: int) -> None:
    if chain.target.is_unbounded:
        warn(
            "this distance is over the starts of one grid, and farther starts may be worse; bound the axes",
            stacklevel,
        )
    elif chain.is_chosen:
        warn(
            f"this distance is that of the {chain.grid} cells, with no error estimate; give res",
            stacklevel,
        )


def _compute_at_steps(
    chain: Chain,
    t: int | Iterable[int],
    compute_distance: Callable[[GridOperator, Chooser, int], float],
    method: str | None,
) -> float | Floats:
    chooser = Chooser(checked_chain(chain).operator)
    steps = [checked_step(step, "t") for step in checks.listed(t)]
    _warn_if_adaptive(chain, stacklevel=4)
    with forcing(method):
        distances = [compute_distance(chain.operator, chooser, step) for step in steps]
    return distances[0] if np.isscalar(t) and len(distances) == 1 else np.array(distances)
