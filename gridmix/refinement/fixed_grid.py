"""`refine=True` on a fixed grid: the same question with finer cells, and with wider bounds."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from gridmix import progress
from gridmix.chain import Chain
from gridmix.errors import LimitError, quiet
from gridmix.refinement.loop import Estimate, Refinement, Status
from gridmix.refinement.operation_counts import count_step_operations
from gridmix.refinement.richardson import estimate_cell_error
from gridmix.results.mixing import Mixing
from gridmix.results.refinement_rows import COMPARED_FIELDS, Row, build_row, has_changed

_MAX_STEP_OPERATIONS = 4e5  # a third grid is solved only if a step on it is expected to take no more


class _NestedGrids(Refinement[Chain, str, Estimate]):
    """The rows of `Mixing.refined` on up to `max_count` grids, each made by `enlarge` from the one before."""

    def __init__(
        self,
        solve: Callable[[Chain], Mixing],
        first: Chain | None,
        enlarge: Callable[[Chain], Chain | None],
        max_count: int,
    ) -> None:
        self._solve, self._chain, self._enlarge, self._max_count = solve, first, enlarge, max_count
        self.rows: list[Row] = []

    def solve(self, discretization: Chain) -> None:
        with progress.collecting():
            self.rows.append(build_row(self._solve(discretization)))
        self._chain = discretization

    def estimate(self) -> dict[str, Estimate]:
        if len(self.rows) < 2:
            return {}
        before, after = self.rows[-2:]
        estimates = {}
        for name in (name for name in COMPARED_FIELDS if name in after):
            previous, value = (np.array(row[name], dtype=np.float64) for row in (before, after))
            # A time is refined until it stays the same, although a summary accepts a change of one step.
            is_changed = before[name] != after[name] if name == "t_mix" else has_changed(name, before, after)
            status = Status.NOT_CONVERGED if is_changed else Status.ESTIMATED
            with np.errstate(invalid="ignore"):
                estimates[name] = Estimate(value, estimate_cell_error([value - previous], ratio=2), status)
        return estimates

    def refine(self, estimates: Mapping[str, Estimate]) -> Chain | None:
        if self._chain is None or not self.rows:
            return self._chain
        is_converged = all(estimate.has_value for estimate in estimates.values())
        growth = 4 ** (len(self._chain.grid.intervals) - 1)
        is_too_large = growth * count_step_operations(self._chain) > _MAX_STEP_OPERATIONS
        if len(self.rows) == self._max_count or (estimates and (is_converged or is_too_large)):
            return None
        return self._enlarge(self._chain)


def refine_fixed_grid(chain: Chain, solve: Callable[[Chain], Mixing], level_count: int) -> Mixing:
    """Return the result on `chain`, with rows for its grid and up to `level_count` finer and wider ones."""
    finer = _halve_cells(chain)  # first, since it refuses a target that has no finer grid
    result = solve(chain)
    rows, notes = [build_row(result)], result.notes
    for first, enlarge in ((finer, _halve_cells), (_widen_bounds(chain), _widen_bounds)):
        grids = _NestedGrids(solve, first, enlarge, level_count)
        try:
            grids.run()
        except LimitError as error:
            notes += (f"refinement stopped early: {error}",)
        rows += [row | {"is_wider": enlarge is _widen_bounds} for row in grids.rows]
    return replace(result, refined=tuple(rows), notes=notes)


def _halve_cells(chain: Chain) -> Chain:
    return chain.refined(2)


def _widen_bounds(chain: Chain) -> Chain | None:
    """Return `chain` with its bounds moved outwards; None if they cut off no mass."""
    with quiet():
        return None if (target := chain.target.widened()) is None else chain.on(target)
