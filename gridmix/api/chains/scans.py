"""The samplers that update one coordinate, or one block, per step, in the order of a scan."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridmix import checks
from gridmix.api.chains.validation import broadcast_to_axes, require_target
from gridmix.arrays import Floats
from gridmix.chain import Chain
from gridmix.discretization.scan_operator import build_scan_operator
from gridmix.discretization.schemes import discretize
from gridmix.errors import InputError
from gridmix.grids.grid import Grid
from gridmix.operators.schedule import Schedule
from gridmix.samplers.gibbs import Gibbs
from gridmix.samplers.specification import Sampler
from gridmix.targets.target import Target
lazy from gridmix import tuning
lazy from gridmix.samplers.metropolis import CoordinateMetropolis

_MIN_RELATIVE_WEIGHT = 1e-9  # a rarer update would be lost in the rounding of the others


class _Scan(NamedTuple):
    """The probability of each update (columns) at each step of a period (rows), and the recorded settings."""

    probabilities: Floats
    settings: dict[str, object]


def gibbs(
    target: Target,
    *,
    scan: str = "random",
    scan_weights: ArrayLike | None = None,
    order: Sequence[str] | None = None,
    blocks: Sequence[Sequence[str]] | None = None,
) -> Chain:
    """Return the chain of the Gibbs sampler, whose step draws one coordinate from its conditional.

    Parameters
    ----------
    target
        The distribution to sample, on any number of axes.
    scan
        "random" selects the coordinate at random at each step, and "systematic" cycles through them.
    scan_weights
        The random scan's probabilities, up to a factor. By default they are equal.
    order
        The axes' names in the systematic scan's order. By default it is that of the target.
    blocks
        Groups of axes that a step draws jointly, such as ["x", "y,z"]. A systematic scan takes them in the
        listed order.

    Returns
    -------
    Chain
        A chain in which one step is one update.

    Examples
    --------
    >>> target = gm.Target(weights=[[1, 2], [3, 4]])
    >>> gm.gibbs(target).period, gm.gibbs(target, scan="systematic").period
    (1, 2)
    """
    grid = require_target(target).grid
    if blocks is None:
        updates = [Gibbs((axis,)) for axis in range(len(grid.axes))]
        return _build_scan_chain(target, updates, _parse_scan(grid.names, scan, scan_weights, order))
    groups = _parse_blocks(grid, blocks)
    if order is not None:
        raise InputError("order is given with blocks, which are taken in the listed order; omit order")
    block_scan = _parse_scan([f"block {index + 1}" for index in range(len(groups))], scan, scan_weights, None)
    block_scan.settings.pop("order", None)
    block_scan.settings["blocks"] = [f"[{','.join(grid.names[axis] for axis in group)}]" for group in groups]
    return _build_scan_chain(target, [Gibbs(group) for group in groups], block_scan)


def metropolis(
    target: Target,
    *,
    proposal_sd: ArrayLike | None = None,
    update: str | Sequence[str] = "metropolis",
    scan: str = "random",
    scan_weights: ArrayLike | None = None,
    order: Sequence[str] | None = None,
) -> Chain:
    """Return the chain of Metropolis-within-Gibbs, whose step proposes a new value for one coordinate.

    The proposal is a normal increment on an interval, ±1 on integers, and the flip on two values. A proposal
    beyond the grid is rejected.

    Parameters
    ----------
    target
        The distribution to sample, on any number of axes.
    proposal_sd
        The standard deviation of the normal increment: one number, or one per axis. By default it is 2.4
        conditional standard deviations.
    update
        "metropolis", or "heat-bath" for a Gibbs update: one value, or one per axis.
    scan, scan_weights, order
        The order of the updates, as for `gibbs`.

    Returns
    -------
    Chain
        A chain in which one step is one update.

    Examples
    --------
    >>> gm.metropolis(gm.Target(weights=[1, 2])).matrix().toarray().round(2).tolist()
    [[0.0, 1.0], [0.5, 0.5]]
    """
    grid = require_target(target).grid
    axis_scan = _parse_scan(grid.names, scan, scan_weights, order)
    kinds = [
        checks.choice(kind, "update", ("heat-bath", "metropolis"))
        for kind in broadcast_to_axes(target, update, "update")
    ]
    normal_axes = [axis for axis in grid.intervals if kinds[axis] == "metropolis"]
    if proposal_sd is not None and not normal_axes:
        raise InputError(
            "proposal_sd needs a Metropolis update on an interval; choose one, or omit proposal_sd"
        )
    given_sds = broadcast_to_axes(target, proposal_sd, "proposal_sd")
    sds: list[float | None] = [None] * len(kinds)
    for axis in normal_axes:
        if given_sds[axis] is None:
            sds[axis] = tuning.select_coordinate_step_size(target, axis)
        else:
            sds[axis] = checks.positive(given_sds[axis], "proposal_sd")
    if "metropolis" in kinds:
        axis_scan.settings["update"] = kinds if len(set(kinds)) > 1 else kinds[0]
    if normal_axes:
        axis_scan.settings["proposal_sd"] = sds
    updates = [
        CoordinateMetropolis(axis, sd) if kinds[axis] == "metropolis" else Gibbs((axis,))
        for axis, sd in enumerate(sds)
    ]
    return _build_scan_chain(target, updates, axis_scan)


def parse_weights(weights: object, parameter: str, names: Sequence[str]) -> Floats:
    """Return one probability for each of `names`, proportional to `weights`; equal ones if that is None."""
    items = [1] * len(names) if weights is None else checks.listed(weights)
    if len(items) != len(names):
        raise InputError(f"{parameter} has {len(items)} values; give one for each of {', '.join(names)}")
    ratios = np.array([checks.positive(item, f"a value of {parameter}") for item in items])
    ratios /= ratios.max()
    if ratios.min() < _MIN_RELATIVE_WEIGHT:
        raise InputError(
            f"the values of {parameter} differ by a factor above {1 / _MIN_RELATIVE_WEIGHT:.0e}; "
            "increase the smallest"
        )
    return np.asarray(ratios / ratios.sum())


def _build_scan_chain(target: Target, updates: Sequence[Sampler], scan: _Scan) -> Chain:
    kernels = tuple(discretize(target, update) for update in updates)
    return Chain(
        build_scan_operator(Schedule(kernels, scan.probabilities, scan.settings, build_scan_operator))
    )


def _parse_scan(names: Sequence[str], scan: str, weights: object, order: object) -> _Scan:
    """Return the scan over the updates `names`."""
    if checks.choice(scan, "scan", ("random", "systematic")) == "random":
        if order is not None:
            raise InputError("a random scan has no order; omit order, or choose the systematic scan")
        probabilities = parse_weights(weights, "scan_weights", names)
        recorded_weights = {} if weights is None else {"scan_weights": probabilities.tolist()}
        return _Scan(probabilities[None], {"scan": scan, **recorded_weights})
    if weights is not None:
        raise InputError("a systematic scan has no weights; omit scan_weights, or choose the random scan")
    ordered_names = list(names) if order is None else checks.listed(order)
    indices = [names.index(checks.choice(name, "axis", names)) for name in ordered_names]
    if sorted(indices) != list(range(len(names))):
        raise InputError(
            f"order={','.join(ordered_names)} does not name every axis once; "
            f"give a permutation of {','.join(names)}"
        )
    return _Scan(np.eye(len(names))[indices], {"scan": scan, "order": [names[index] for index in indices]})


def _parse_blocks(grid: Grid, blocks: object) -> list[tuple[int, ...]]:
    """Return the sorted axis indices of each block."""
    items = [blocks] if isinstance(blocks, str) else checks.listed(blocks)
    groups = [tuple(sorted({grid.position(name) for name in checks.listed(item)})) for item in items]
    if not all(groups):
        raise InputError(f"block {groups.index(()) + 1} of blocks is empty; name its axes")
    if missing := [
        name for axis, name in enumerate(grid.names) if not any(axis in group for group in groups)
    ]:
        raise InputError(f"no block contains the axis {missing[0]}; put every axis in one of blocks")
    return groups
