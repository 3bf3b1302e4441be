"""Mixtures and cycles of samplers (Tierney, 1994)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.linalg import block_diag

from gridmix import checks
from gridmix.api.chains.scans import parse_weights
from gridmix.arrays import Floats
from gridmix.chain import Chain
from gridmix.discretization.sweep import SweepKernel
from gridmix.errors import InputError
from gridmix.grids.request import GridRequest
from gridmix.operators.kernel import Kernel
from gridmix.operators.kernel_chain import KernelChain
from gridmix.operators.schedule import Schedule
from gridmix.targets.target import Target


def mix(*chains: Chain, weights: ArrayLike | None = None) -> Chain:
    """Return the mixture of `chains`, whose every step is that of one member, selected at random.

    A member that is a systematic scan or a cycle makes its whole sweep in that step.

    Parameters
    ----------
    *chains
        The members, which share one target.
    weights
        The members' probabilities, up to a factor. By default they are equal.

    Returns
    -------
    Chain
        The mixture, on a grid that resolves every member.

    Examples
    --------
    >>> target = gm.Target(weights=[1, 2, 3])
    >>> gm.mix(gm.gibbs(target), gm.metropolis(target), weights=[1, 3]).settings["sampler"]
    'mix(gibbs, metropolis, weights=[0.25, 0.75])'
    """
    members = _align_members("mix", chains)
    probabilities = parse_weights(
        weights, "weights", [f"member {index + 1}" for index in range(len(members))]
    )
    steps = [_collapse_period(member) for member in members]
    row = np.concatenate([p * step.chances[0] for p, step in zip(probabilities, steps, strict=True)])
    arguments = [_format_call(member) for member in members]
    if weights is not None:
        arguments.append(f"weights={_format_value(probabilities.tolist())}")
    return _combine_schedules("mix", steps, row[None], arguments)


def cycle(*chains: Chain) -> Chain:
    """Return the cycle of `chains`, whose members take steps in turn, as the axes do in a systematic scan.

    Parameters
    ----------
    *chains
        The members, which share one target.

    Returns
    -------
    Chain
        The cycle, whose `period` is the number of steps in one round of the members.

    Examples
    --------
    >>> target = gm.Target(weights=[1, 2, 3])
    >>> gm.cycle(gm.gibbs(target), gm.metropolis(target)).period
    2
    """
    members = _align_members("cycle", chains)
    probabilities = block_diag(*(member.chances for member in members))
    return _combine_schedules("cycle", members, probabilities, [_format_call(member) for member in members])


def _collapse_period(schedule: Schedule) -> Schedule:
    """Return a schedule whose one step is a whole period of `schedule`."""
    if schedule.period == 1:
        return schedule
    sweep = SweepKernel(schedule.kernels[0].target, schedule)
    return replace(schedule, kernels=(sweep,), chances=np.ones((1, 1)))


def _parse_members(function_name: str, arguments: Sequence[object]) -> list[Chain]:
    """Return the chains among `arguments`, which may also be one list of them."""
    if len(arguments) == 1 and isinstance(arguments[0], list | tuple):
        arguments = arguments[0]
    invalid = [argument for argument in arguments if not isinstance(argument, Chain)]
    if invalid and isinstance(invalid[0], Kernel):
        raise InputError(
            f"{function_name} combines chains, not kernels; make each a chain with gm.chain_of(kernel)"
        )
    if invalid or not arguments:
        raise InputError(
            f"{function_name} combines chains, not {checks.shown(invalid[0]) if invalid else 'nothing'}; "
            f"give some, as in {function_name}(gibbs(target), rwm(target))"
        )
    return [argument for argument in arguments if isinstance(argument, Chain)]


def _align_members(function_name: str, arguments: Sequence[object]) -> list[Schedule]:
    """Return the members' schedules on one grid that satisfies all of them."""
    chains = _parse_members(function_name, arguments)
    # A chain that is only a matrix takes the target of the others.
    with_target = [chain for chain in chains if not chain.target.is_stationary_law]
    if len(with_target) == len(chains) and any(chain.target.is_chosen for chain in chains):
        request = reduce(GridRequest.merged, (chain.request for chain in chains))
        target, *others = (chain.target.opened().regridded(request) for chain in chains)
    else:
        target, *others = [chain.target for chain in with_target] or [chains[0].kernels[0].target]
    if not all(_is_same_target(other, target) for other in others):
        raise InputError(
            f"the members of {function_name} have different targets or grids; make them all from one target"
        )
    if any(chain.grid.size != target.grid.size for chain in chains if chain not in with_target):
        raise InputError(
            f"the members of {function_name} have different numbers of states; give chains on the same states"
        )
    return [chain.operator.schedule.on(target) for chain in chains]


def _is_same_target(first: Target, second: Target) -> bool:
    return first.grid.axes == second.grid.axes and np.allclose(first.law, second.law, rtol=1e-9, atol=1e-250)


def _combine_schedules(
    function_name: str, members: list[Schedule], probabilities: Floats, arguments: list[str]
) -> Chain:
    kernels = tuple(kernel for member in members for kernel in member.kernels)
    settings = {"sampler": f"{function_name}({', '.join(arguments)})"}
    return Chain(KernelChain(Schedule(kernels, probabilities, settings, KernelChain)))


def _format_call(member: Schedule) -> str:
    """Return `member` as it would be typed after `--sampler`."""
    settings = dict(member.settings)
    implied_name = "metropolis" if "update" in settings else "gibbs" if "scan" in settings else "matrix"
    name = settings.pop("sampler", implied_name)
    defaults = (("scan", "random"), ("update", "metropolis"))
    arguments = [
        f"{key}={_format_value(value)}" for key, value in settings.items() if (key, value) not in defaults
    ]
    return f"{name}({', '.join(arguments)})" if arguments else str(name)


def _format_value(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_value, value))}]"
    return f"{value:.3g}" if isinstance(value, float) else str(value)
