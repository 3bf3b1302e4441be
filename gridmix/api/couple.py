"""The meeting time of two coupled copies of a chain."""

from dataclasses import replace

from gridmix import checks
from gridmix.analyses.stopping_times.coupling import DEFAULT_CURVE_STEPS, couple_on_grid, get_coupling_notes
from gridmix.api.arguments import checked_chain
from gridmix.chain import Chain
from gridmix.checks import checked_step
from gridmix.costs import Work
from gridmix.errors import InputError, LimitError
from gridmix.operators.pair import COUPLINGS
from gridmix.refinement.analysis import Analysis, regrid_to_cover, resolve_start
from gridmix.refinement.monitored import list_coupling_quantities
from gridmix.refinement.operation_counts import count_analysis_operations, count_operations
from gridmix.results.coupling import Coupling
from gridmix.solver_selection import forcing
from gridmix.solvers.curve import EVERY_STEP

_MAX_FIRST_CELLS = 200  # on a single adaptive axis, so that the pairs of cells fit on finer grids too


def couple(
    chain: Chain,
    start: object = "low",
    other: object = None,
    *,
    coupling: str = "maximal",
    lag: int | None = None,
    steps: int | None = None,
    method: str | None = None,
) -> Coupling:
    """Compute the meeting time of two copies of a chain, which stay together once they meet.

    Parameters
    ----------
    chain : Chain
        The chain to couple with itself.
    start : default "low"
        The first copy's start, as in `evolve`.
    other : optional
        The second copy's start, drawn independently; `stationary` by default.
    coupling : {"maximal", "monotone", "independent"}
        Under `maximal` and `monotone` both copies use the same kernel at each step, so under Gibbs they
        update the same coordinate. `maximal` makes the updates agree as often as possible, and otherwise
        draws them independently. `monotone` gives both the same uniform number. Under `independent` the
        copies are independent until they meet.
    lag : int, optional
        Both copies begin at `start`, one of them this many steps earlier. It excludes `other`.
    steps : int, optional
        The length of the curves. By default they end when 99% of the copies that will meet have met.
    method : str, optional
        Forces a solver: `steps`, `modes`, `squaring`, `arnoldi`, `sketch`, `bisection`, `elimination` or
        `iteration`. By default the cheapest that meets its tolerance is used.

    Returns
    -------
    Coupling
        The mean meeting time, the probability of not having met by each step, and the TV that it bounds.

    Examples
    --------
    >>> result = gm.couple(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]), 0, 1)
    >>> round(result.mean, 6)
    2.5
    """
    chain, coupling = checked_chain(chain), checks.choice(coupling, "coupling", COUPLINGS)
    steps = None if steps is None else checked_step(steps, "steps")
    lag = None if lag is None else _validate_lag(chain, lag, steps, other)
    with forcing(method):
        starts = [resolve_start(chain, start), resolve_start(chain, "stationary" if other is None else other)]

        def solve(chain: Chain) -> Coupling:
            return couple_on_grid(chain.operator, starts[0], starts[1], coupling, lag, steps)

        analysis = Analysis(solve, list_coupling_quantities, starts, count_operations=_count_pair_operations)
        if not chain.is_chosen or analysis.is_grid_specific(chain):
            return analysis.run(chain)
        chain = _limit_cell_count(regrid_to_cover(chain, starts))
        return solve(chain) if get_coupling_notes(chain.operator, coupling) else analysis.run(chain)


def _limit_cell_count(chain: Chain) -> Chain:
    if len(chain.grid.axes) > 1 or chain.grid.size <= _MAX_FIRST_CELLS:
        return chain
    request = chain.request
    return chain.regridded(replace(request, fineness=request.fineness * _MAX_FIRST_CELLS / chain.grid.size))


def _count_pair_operations(chain: Chain) -> float:
    size = chain.grid.size
    step = Work(dense=size**3 if len(chain.grid.axes) == 1 else 0, streamed=20 * size**2)
    return count_analysis_operations(chain) + DEFAULT_CURVE_STEPS * count_operations(step)


def _validate_lag(chain: Chain, lag: object, steps: int | None, other: object) -> int:
    if other is not None:
        raise InputError("with a lag both copies begin at the start; leave the other start out")
    if (value := checks.whole(lag, "the lag", least=1)) % chain.period:
        raise InputError(
            f"lag is {value}, but the copies must update the same coordinate; "
            f"give a lag that is a multiple of {chain.period}"
        )
    if max(value, steps or 0) > EVERY_STEP:
        raise LimitError(
            f"the lag bound needs every step, so lag and steps go up to {EVERY_STEP:,}; "
            f"give fewer than {max(value, steps or 0):,}"
        )
    return value
