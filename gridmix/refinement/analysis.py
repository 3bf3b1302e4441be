"""The entry to the error check: an analysis goes in, and its result comes out with its errors."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridmix.analyses.long_run import ergodicity
from gridmix.chain import Chain
from gridmix.errors import Interrupted
from gridmix.grids.cell_function import Definition, is_array
from gridmix.refinement.annotation import apply_estimates
from gridmix.refinement.bulk_edge import round_point
from gridmix.refinement.operation_counts import count_analysis_operations
from gridmix.refinement.quantity import Key, Quantities, Quantity
from gridmix.refinement.study import GridStudy, has_step_size
from gridmix.results.base import Result
from gridmix.targets.start import KEYWORDS, SEARCHES, cell_named, points_to_hold, start_point
lazy from gridmix.refinement.existence import require_proper_conditionals

# A proposal's transitions between cells come from a quadrature, whose error need not shrink with the cells.
_QUADRATURE_ERROR = 1e-3
_MAX_STRETCH = 1.25  # of an axis's length or cells, which is about what the next depth adds to a normal's

_GAP_FIELDS = ("gap", "gaps", "gap_per_sweep", "relaxation_time")
_ESS_FIELDS = ("asymptotic_variance", "ess_per_step")
_OVERSHOOT = "far enough out in a light tail, or next to a bound, every step overshoots"
_NO_GAP = f"the gap is 0, because {_OVERSHOOT} (Roberts and Tweedie, 1996)"
_NO_ESS = f"the asymptotic variance is infinite and the ESS of an endless run is 0, because {_OVERSHOOT}"
_GRID_SPECIFIC_NOTE = (
    "an array or a list of cells fits one grid only, so this answer is that grid's, and unchecked"
)
_INTERRUPTED_NOTE = "interrupted before the check on other grids had ended, so the digits shown may not hold"


@dataclass
class Analysis[R: Result]:
    """A question about a chain, which can be answered on any grid.

    Attributes
    ----------
    solve
        Returns the answer on the grid of a chain.
    monitor
        Returns the quantities of an answer whose errors are estimated.
    starts, functions
        What the grid must cover. Starts come from `resolve_start`.
    count_operations
        Returns the expected operations of `solve`.
    """

    solve: Callable[[Chain], R]
    monitor: Callable[[R], Quantities]
    starts: Sequence[object] = ()
    functions: Sequence[Definition] = ()
    count_operations: Callable[[Chain], float] = count_analysis_operations

    def run(self, chain: Chain) -> R:
        """Return the exact answer on a fixed grid; on an adaptive one, the continuous chain's with errors."""
        return self.run_study(chain)[0]

    def run_study(self, chain: Chain, *, is_thorough: bool = False) -> tuple[R, GridStudy[R] | None]:
        """Return the answer of `run` and its study, if any. `is_thorough` adds a finer and a wider grid."""
        if not chain.is_chosen:
            return self.solve(chain), None
        if self.is_grid_specific(chain):
            return _add_note(self.solve(chain), _GRID_SPECIFIC_NOTE), None
        try:
            study = GridStudy[R](self, regrid_to_cover(chain, self.starts, self.functions))
        except Interrupted as interrupt:
            raise Interrupted(_add_note(interrupt.result, _INTERRUPTED_NOTE)) from None
        try:
            estimates = study.run(is_thorough=is_thorough)
        except KeyboardInterrupt:
            raise Interrupted(_add_note(study.best.result, _INTERRUPTED_NOTE)) from None
        return apply_estimates(study.best.result, estimates), study

    def is_grid_specific(self, chain: Chain) -> bool:
        """Return whether a start or a function is given cell by cell, and so fits no other grid."""
        return any(map(is_array, self.functions)) or any(_is_table(chain, start) for start in self.starts)

    def list_quantities(self, result: R, chain: Chain) -> Quantities:
        """Return the monitored quantities and `log_z`, with what the sampler's properties imply for them."""
        order = min(properties.convergence_order for properties in chain.properties)
        # A sampler that is biased by design follows a gradient with no accept step, so nothing has a kink.
        is_smooth = math.isinf(order) and any(properties.is_biased for properties in chain.properties)
        can_extrapolate = math.isfinite(order) and chain.period == 1
        nonexistence: dict[str, str] = {}
        if ergodicity.overshoots(chain.operator):
            nonexistence |= dict.fromkeys(_GAP_FIELDS, _NO_GAP)
        if ergodicity.has_infinite_holding_time(chain.operator):
            nonexistence |= dict.fromkeys(_ESS_FIELDS, _NO_ESS)
        quadrature_fields: Collection[str] = () if chain.acceptance is None else _GAP_FIELDS + _ESS_FIELDS
        quantities = {
            key: replace(
                quantity,
                order=order,
                is_smooth=is_smooth and quantity.steps is None,
                is_extrapolated=quantity.is_extrapolated and can_extrapolate,
                nonexistence=nonexistence.get(key.field, quantity.nonexistence),
                error_floor=_QUADRATURE_ERROR if key.field in quadrature_fields else quantity.error_floor,
            )
            for key, quantity in self.monitor(result).items()
        }
        if result.log_z is not None:  # a midpoint sum, whatever the sampler
            quantities[Key("log_z")] = Quantity("log_z", result.log_z, scale=1.0, order=math.inf)
        return quantities


def regrid_to_cover(chain: Chain, starts: Sequence[object], functions: Sequence[Definition] = ()) -> Chain:
    """Return `chain` on an adaptive grid that also covers `starts` and `functions`."""
    request = chain.request
    for start in starts:
        require_proper_conditionals(chain, start)
    new_functions = [f for f in functions if not any(f is covered for covered in request.functions)]
    new_points = (point for start in starts for point in points_to_hold(chain.target, start))
    needs_corners = has_step_size(chain) and any(_is_keyword(start, ["worst"]) for start in starts)
    return chain.regridded(
        replace(
            request,
            points=tuple(dict.fromkeys((*new_points, *request.points))),
            functions=(*request.functions, *new_functions),
            corners=request.corners or needs_corners,
        )
    )


def is_far_start(chain: Chain, start: object, functions: Sequence[Definition] = ()) -> bool:
    """Return whether `start` needs a much larger adaptive grid than the target does.

    The range would then depend on the start and not on the depth, so the gap needs a study of its own.
    """
    if not chain.is_chosen or _is_keyword(start) or any(map(is_array, functions)) or _is_table(chain, start):
        return False
    axes = zip(regrid_to_cover(chain, [start]).grid.axes, chain.grid.axes, strict=True)
    return any(
        stretched.high - stretched.low > _MAX_STRETCH * (axis.high - axis.low)
        or stretched.size > _MAX_STRETCH * axis.size
        for stretched, axis in axes
    )


def resolve_start(chain: Chain, start: object) -> object:
    """Return a start that is the same on every grid: a keyword that depends on the cells becomes a point."""
    keywords = ("low", "high", "mode") if chain.target.is_unbounded else ("mode",)
    if not chain.is_chosen or not _is_keyword(start, keywords):
        return start
    cell = cell_named(chain.equilibrium, str(start).strip())
    return round_point(chain.grid, map(int, np.unravel_index(cell, chain.grid.shape)), 0.5)


def _is_keyword(start: object, keywords: Collection[str] = (*KEYWORDS, *SEARCHES)) -> bool:
    return isinstance(start, str) and start.strip() in keywords


def _is_table(chain: Chain, start: object) -> bool:
    return not (_is_keyword(start) or callable(start) or start_point(chain.target, start) is not None)


def _add_note[R: Result](result: R, note: str) -> R:
    return replace(result, notes=(*result.notes, note))
