"""The mixing time, from the worst start or a given one, with the spectral gap."""

from dataclasses import replace
from functools import partial

from gridmix import checks
from gridmix.analyses.mixing.mixing_time import WITHHELD_SUFFIX, mixing_on_grid
from gridmix.api.arguments import Observe, checked_chain, checked_eps, list_observed_functions
from gridmix.api.spectrum import spectrum
from gridmix.chain import Chain
from gridmix.errors import InputError, LimitError
from gridmix.refinement.analysis import Analysis, is_far_start, resolve_start
from gridmix.refinement.bulk_search import WorstStartSearch
from gridmix.refinement.existence import describe_heavy_tail
from gridmix.refinement.monitored import (
    ObservedFunctions,
    list_mixing_quantities,
    list_mixing_time_quantities,
)
from gridmix.results.base import Lazy
from gridmix.results.mixing import Mixing
from gridmix.results.refinement_rows import build_row
from gridmix.results.spectrum import Spectrum
from gridmix.solver_selection import forcing
lazy from gridmix.refinement.fixed_grid import refine_fixed_grid

_DEFAULT_LEVELS = 3
_START_DEPENDENT_FIELDS = (
    *("start", "status", "t_mix", "t_mix_bounds", "crossings", "limit", "reason"),
    *("shape", "axes", "refined", "source"),
)
_TRUNCATED_NOTE = (
    "the search for the worst start reached its budget: t_mix holds for this start, and others may be slower"
)


def mixing_time(
    chain: Chain,
    start: object = None,
    *,
    eps: float | str = 0.25,
    observe: Observe = None,
    refine: bool = False,
    method: str | None = None,
) -> Mixing:
    """Compute the first step with TV ≤ `eps`, which from the worst start is the mixing time.

    Parameters
    ----------
    chain : Chain
        The chain to analyse.
    start : optional
        `worst`; `bulk`, the worst start within 99% of the mass; or any start of `evolve`. The default is
        `bulk` on an unbounded target, and otherwise `worst`.
    eps : float or str, default 0.25
        The TV distance to reach.
    observe : formula, function, array or a list of them, optional
        Functions whose stationary autocorrelations, asymptotic variance and effective sample size are added.
    refine : bool, default False
        Whether to add the answer on finer and wider grids, as `refine` does.
    method : str, optional
        Forces a solver: `steps`, `modes`, `squaring`, `arnoldi`, `sketch`, `bisection`, `elimination` or
        `iteration`. By default the cheapest that meets its tolerance is used.

    Returns
    -------
    Mixing
        `t_mix` and the spectral gap; on an adaptive grid, with their errors.

    Examples
    --------
    >>> result = gm.mixing_time(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]))
    >>> result.t_mix, round(result.gap, 6)
    (3, 0.4)
    """
    with forcing(method):
        return _compute_mixing(chain, start, eps, observe, _DEFAULT_LEVELS if refine else 0)


def refine(
    chain: Chain,
    start: object = None,
    *,
    eps: float | str = 0.25,
    observe: Observe = None,
    levels: int = _DEFAULT_LEVELS,
) -> Mixing:
    """Compute `mixing_time` on several grids.

    Parameters
    ----------
    chain, start, eps, observe
        As in `mixing_time`.
    levels : int, default 3
        A fixed grid has its cells halved up to this many times, and its bounds moved out as often if they
        cut mass off. On an adaptive grid, the error check goes one grid further in each direction.

    Returns
    -------
    Mixing
        Its `refined` holds the answer on each grid.

    Examples
    --------
    >>> result = gm.refine(gm.gibbs(gm.models.normal(0.5, box=8, res=20)), (0, 0), levels=1)
    >>> [row["shape"] for row in result.refined]
    [(20, 20), (40, 40)]
    """
    return _compute_mixing(chain, start, eps, observe, checks.whole(levels, "levels", least=1))


def _compute_mixing(
    chain: Chain, start: object, raw_eps: float | str, observe: Observe, levels: int
) -> Mixing:
    """Return the result of `refine`, or with `levels=0` that of `mixing_time`."""
    chain, eps = checked_chain(chain), checked_eps(raw_eps)
    functions = list_observed_functions(chain, observe)
    default_start = "bulk" if chain.target.is_unbounded else "worst"
    start = resolve_start(chain, default_start if start is None else start)
    if is_far_start(chain, start, functions):

        def solve_time(chain: Chain) -> Mixing:
            return mixing_on_grid(chain.operator, start, eps, has_gap=False)

        timing = _run_study(Analysis(solve_time, list_mixing_time_quantities, [start]), chain, levels)
        return _merge_results(timing, _compute_mixing(chain, "stationary", eps, observe, 0))
    search = WorstStartSearch(chain, start, eps)

    def solve(chain: Chain) -> Mixing:
        result = mixing_on_grid(
            chain.operator,
            start,
            eps,
            functions,
            lambda chooser, start: search.find_outcome(chooser, chain, start),
        )
        return replace(result, slow=Lazy(partial(_compute_spectrum, chain))) if result.gap else result

    monitor = partial(list_mixing_quantities, functions=ObservedFunctions(functions))
    analysis = Analysis(solve, monitor, [search.find_start_to_cover()], functions)
    if levels and analysis.is_grid_specific(chain):
        raise InputError("an array has no finer grid; give a point, a keyword, a formula or a function")
    if levels and not chain.is_chosen:
        return refine_fixed_grid(chain, solve, levels)
    result = _run_study(analysis, chain, levels)
    is_lower_bound = search.is_truncated and result.status == "mixed"
    return replace(result, notes=(*result.notes, _TRUNCATED_NOTE)) if is_lower_bound else result


def _merge_results(timing: Mixing, stationary: Mixing) -> Mixing:
    """Return the fields of `timing` that depend on the start, and all others of `stationary`."""

    def merge[Value](first: dict[str, Value], second: dict[str, Value]) -> dict[str, Value]:
        return first | {name: value for name, value in second.items() if name not in _START_DEPENDENT_FIELDS}

    return replace(
        stationary,
        **{name: getattr(timing, name) for name in _START_DEPENDENT_FIELDS},
        errors=merge(timing.errors, stationary.errors),
        unsettled=merge(timing.unsettled, stationary.unsettled),
        settings=stationary.settings | timing.settings,
        notes=tuple(dict.fromkeys(timing.notes + stationary.notes)),
    )


def _run_study(analysis: Analysis[Mixing], chain: Chain, levels: int) -> Mixing:
    """Return the result of `analysis`, with a row for each grid if `levels`, and a note on a heavy tail."""
    result, study = analysis.run_study(chain, is_thorough=levels > 0)
    if study is None:
        return result
    rows = tuple(build_row(solution.result) for solution in study.solutions) if levels else None
    notes = tuple(note for note in result.notes if not note.endswith(WITHHELD_SUFFIX))
    is_gap_studied = result.gap or "gap" in result.unsettled
    if is_gap_studied and (note := describe_heavy_tail(study.best.chain, has_gap=bool(result.gap))):
        notes += (note,)
    return replace(result, refined=rows, notes=notes)


def _compute_spectrum(chain: Chain) -> Spectrum | None:
    try:
        return spectrum(chain)
    except LimitError:
        return None
