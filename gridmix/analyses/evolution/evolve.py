"""The evolution of the distribution from one start."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gridmix import costs
from gridmix.analyses import singular_component
from gridmix.analyses.evolution.measures import Measures
from gridmix.analyses.evolution.snapshots import Snapshots
from gridmix.analyses.header import build_header
from gridmix.analyses.long_run import ergodicity
from gridmix.analyses.long_run.gap import gap_of
from gridmix.arrays import Floats
from gridmix.errors import Interrupted
from gridmix.grids.cell_function import Definition
from gridmix.operators.grid_operator import GridOperator
from gridmix.results import observables
from gridmix.results.base import Lazy
from gridmix.results.run import Run
from gridmix.solvers.crossing import Crossing
from gridmix.solvers.curve import Curve, Times
from gridmix.targets.start import start_of

_SINGULAR_NOTE = (
    "from a point, χ² and KL are infinite at every step, since some coordinate may not have moved yet; "
    "start from a law that has a density"
)


def evolve_on_grid(
    operator: GridOperator,
    start: object,
    eps: float,
    steps: int | None,
    snapshot_steps: set[int] | None,
    distance: Iterable[str] | str,
    functions: Sequence[Definition] = (),
) -> Run:
    """Return the result of `evolve` on the grid of `operator`, from validated arguments."""
    initial, measures = start_of(operator.equilibrium, start), Measures(operator, distance, functions)
    state, snapshots = operator.begin(initial), Snapshots(operator, initial, snapshot_steps)
    limit = ergodicity.compute_limiting_distance(operator, state)
    can_mix = ergodicity.can_mix(operator, limit, eps)
    curve = Curve(operator, state, measures.measure_start(initial), measures.state_measure, snapshots)
    curve.require(snapshot_steps or ())
    last_snapshot_step = max(snapshot_steps or (), default=0)
    max_step = math.inf if steps is None else steps
    corrected_distances = singular_component.compute_corrected_distances(
        operator,
        initial,
        eps,
        max(steps or 0, last_snapshot_step),
        include_marginals=measures.has_marginal_tv,
    )

    def find_crossing() -> Crossing | None:
        if not curve.crossing:
            return None
        crossing = singular_component.correct_crossing(curve.crossing, corrected_distances[:, 0], eps)
        return crossing if crossing.low <= max_step else None

    def find_default_end() -> int:
        if not (crossing := find_crossing()):
            return last_snapshot_step
        # If t_mix is only bounded, the curve ends at the last plain step.
        return max(curve.stepper.t if crossing.time is None else crossing.time, last_snapshot_step)

    def build_result() -> Run:
        times, values = curve.rows()
        reached_snapshot_steps, pictures = snapshots.collect()
        crossing, selector, is_complete = find_crossing(), curve.chooser, curve.end is not None
        eigenpairs = selector.modes  # read now, since later queries of the run may compute more
        curves = measures.build_fields(values)
        singular_steps = singular_component.count_singular_steps(operator, initial)
        note = _correct_curves(curves, times, corrected_distances, singular_steps)
        return Run(
            **build_header(operator, note, eps=eps, observe=observables.setting(functions)),
            start=initial.name,
            status="never" if not can_mix else crossing.status if crossing else "not-yet",
            t_mix=crossing.time if crossing else None,
            t_mix_bounds=crossing.bounds if crossing else None,
            crossings={"t_mix": crossing.interpolated} if crossing else {},
            eps=eps,
            limit=limit,
            reason=None if can_mix else ergodicity.describe_nonergodicity(operator),
            steps=times,
            **curves,
            bias=operator.bias,
            at=reached_snapshot_steps,
            period=operator.period,
            pictures=pictures,
            gap=Lazy(lambda: gap_of(operator, eigenpairs, costs.EXTRA) if is_complete else None),
            source=(operator, initial, selector),
        )

    try:
        curve.follow(steps, eps if can_mix else None, find_default_end, until=max_step)
    except KeyboardInterrupt:
        snapshots.end_at(curve.stepper.t)
        raise Interrupted(build_result()) from None
    return build_result()


def _correct_curves(
    curves: dict[str, Any], times: Times, corrected_distances: Floats, singular_steps: float
) -> str | None:
    """Add the singular component to `curves` in place, and return a note if a divergence is never finite."""
    is_corrected = times < len(corrected_distances)
    tv_curves = [curves["tv"], *curves.get("marginal_tv", {}).values()]
    for curve, corrected in zip(tv_curves, corrected_distances.T, strict=True):
        curve[is_corrected] = np.fmax(curve[is_corrected], corrected[times[is_corrected].astype(int)])
    divergences = [curves[key] for key in ("chi2", "kl") if key in curves]
    for curve in divergences:
        curve[times < singular_steps] = math.inf
    return _SINGULAR_NOTE if divergences and singular_steps == math.inf else None
