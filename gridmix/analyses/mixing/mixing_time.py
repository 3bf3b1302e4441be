"""The mixing time from the worst start or from a specified one, with the gap and the efficiency."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gridmix import costs
from gridmix.analyses import singular_component
from gridmix.analyses.header import build_header
from gridmix.analyses.long_run import barrier, ergodicity, stuck_cells
from gridmix.analyses.long_run.efficiency import compute_efficiency
from gridmix.analyses.long_run.gap import convert_gap_to_sweeps, gap_of
from gridmix.analyses.mixing.worst_start import Outcome, get_search_keyword, outcome_of
from gridmix.grids.cell_function import Definition
from gridmix.grids.density import BULK
from gridmix.operators.grid_operator import GridOperator
from gridmix.results import observables
from gridmix.results.base import Lazy
from gridmix.results.mixing import Mixing
from gridmix.solvers.choice import Chooser
from gridmix.targets.start import Point, Start, start_of

WITHHELD_SUFFIX = "cannot be had to six digits here"


def mixing_on_grid(
    operator: GridOperator,
    start: object,
    eps: float,
    functions: Sequence[Definition] = (),
    find_outcome: Callable[[Chooser, object], Outcome] | None = None,
    *,
    has_gap: bool = True,
) -> Mixing:
    """Return the result of `mixing_time` on the grid of `operator`, from validated arguments.

    `find_outcome(selector, start)`, if specified, replaces `outcome_of`.
    """
    keyword = get_search_keyword(start)
    start = keyword or start_of(operator.equilibrium, start)
    efficiencies = [compute_efficiency(operator, function) for function in functions]
    selector = Chooser(operator, needs_gap=has_gap and not stuck_cells.is_sticky(operator))

    def solve_start(start: object) -> Outcome:
        if find_outcome:
            return _correct_outcome(find_outcome(selector, start), operator, eps)
        return _correct_outcome(outcome_of(selector, operator, start, eps), operator, eps)

    outcome = solve_start(start)
    bulk = solve_start("bulk") if keyword == "worst" and _is_in_tail(operator, outcome.start) else None
    crossings = {"t_mix": outcome.crossing, "bulk": bulk.crossing if bulk else None}
    gap_budget = costs.LONGEST if operator.mode_search else 2 * costs.SEARCH
    gap = gap_of(operator, selector.modes, gap_budget) if has_gap else None
    notes: list[str | None] = []
    if gap is None:
        notes.append(f"the gap {WITHHELD_SUFFIX}")
    if any(efficiency["asymptotic_variance"] is None for efficiency in efficiencies):
        notes.append(f"the asymptotic variance {WITHHELD_SUFFIX}")
    notes.append(stuck_cells.describe_stuck_cell(operator))
    if has_gap and operator.classes.mixes and (gap or 0.0) < barrier.MAX_BARRIER_RATE:
        notes.append(barrier.describe_barrier(operator))
    return Mixing(
        **build_header(operator, *notes, eps=eps, observe=observables.setting(functions)),
        **outcome.build_fields(),
        crossings={key: crossing.interpolated for key, crossing in crossings.items() if crossing},
        eps=eps,
        search=keyword,
        limit=outcome.limit,
        reason=None if outcome.crossing else ergodicity.describe_nonergodicity(operator),
        gap=gap,
        gap_per_sweep=None if gap is None else convert_gap_to_sweeps(operator, gap),
        relaxation_time=None if gap is None else 1 / gap if gap else math.inf,
        bulk=bulk.build_fields() if bulk else None,
        acceptance=operator.acceptance,
        bias=operator.bias,
        evaluations_per_step=operator.evaluations_per_step,
        **observables.fields(functions, efficiencies),
        period=operator.period,
        slow=Lazy.of(None),
        source=(operator, outcome.start, selector),
    )


def _correct_outcome(outcome: Outcome, operator: GridOperator, eps: float) -> Outcome:
    """Return `outcome` with the singular component of a point start counted in full."""
    crossing = outcome.crossing
    if not crossing or crossing.low >= singular_component.MAX_CORRECTED_STEPS:
        return outcome
    tv = singular_component.compute_corrected_distances(operator, outcome.start, eps, last_step=0)[:, 0]
    return replace(outcome, crossing=singular_component.correct_crossing(crossing, tv, eps))


def _is_in_tail(operator: GridOperator, start: Start) -> bool:
    """Return whether `start` is a cell outside the bulk, with under 1/e of the maximum density."""
    density = operator.target.density
    if not isinstance(start, Point) or operator.worst_cells or operator.target.is_stationary_law:
        return False
    log_density = density.log_density_at(np.array([start.cell]))[0]
    return bool(log_density < density.log_densities.max() - 1 and log_density < density.bulk_level(BULK))
