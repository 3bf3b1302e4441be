"""The distribution from one start, propagated step by step."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from gridmix import checks
from gridmix.analyses.evolution.evolve import evolve_on_grid
from gridmix.analyses.evolution.snapshots import Snapshots, frame_times
from gridmix.analyses.long_run import ergodicity
from gridmix.api.arguments import Observe, checked_chain, checked_eps, list_observed_functions
from gridmix.chain import Chain
from gridmix.checks import checked_step
from gridmix.errors import InputError, Interrupted, LimitError
from gridmix.refinement.analysis import Analysis, is_far_start, resolve_start
from gridmix.refinement.monitored import ObservedFunctions, list_relaxation_quantities, list_run_quantities
from gridmix.refinement.operation_counts import count_analysis_operations
from gridmix.refinement.quantity import Key
from gridmix.refinement.study import GridStudy
from gridmix.results.base import Lazy
from gridmix.results.rebinning import get_changed_edges
from gridmix.results.run import Run
from gridmix.solver_selection import forcing
from gridmix.solvers.curve import Curve
lazy from gridmix.api.mixing_time import mixing_time

MAX_SNAPSHOTS = 100
_BASE_STEP_COUNT = 400  # a longer run soon switches to the slow eigenpairs, which cost about as much


def evolve(
    chain: Chain,
    start: object = "low",
    *,
    eps: float | str = 0.25,
    steps: int | None = None,
    at: Iterable[int] | int | None = None,
    distance: Iterable[str] | str = (),
    observe: Observe = None,
    animate: bool = False,
    method: str | None = None,
) -> Run:
    """Propagate the distribution from `start`, and record its distance to the target.

    Every step is recorded, up to 100,000 steps.

    Parameters
    ----------
    chain : Chain
        The chain to run.
    start : default "low"
        A point, a state's label, a distribution (an array, a function or a file), or one of `low`, `high`,
        `mode`, `uniform` and `stationary`.
    eps : float or str, default 0.25
        The TV distance that defines `t_mix`.
    steps : int, optional
        The exact number of steps. By default the run ends at `t_mix`, or at the last of `at`.
    at : int or iterable of int, optional
        The steps at which snapshots of the distribution are kept.
    distance : str or iterable of str, optional
        Any of `chi2`, `kl`, `marginal` and `w1`, to record beside TV.
    observe : formula, function, array or a list of them, optional
        Functions whose means are recorded at each step.
    animate : bool, default False
        Whether to keep the frames for `plot.animation`.
    method : str, optional
        Forces a solver: `steps`, `modes`, `squaring`, `arnoldi`, `sketch`, `bisection`, `elimination` or
        `iteration`. By default the cheapest that meets its tolerance is used.

    Returns
    -------
    Run
        The curves, `t_mix` and the snapshots; on an adaptive grid, with their errors.

    Raises
    ------
    Interrupted
        On Ctrl-C. Its `result` holds the run so far.

    Examples
    --------
    >>> run = gm.evolve(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]), start=1)
    >>> run.t_mix, run.tv.round(6).tolist()
    (3, [0.75, 0.45, 0.27, 0.162])
    """
    chain, eps = checked_chain(chain), checked_eps(eps)
    steps = None if steps is None else checked_step(steps, "steps")
    times = None if at is None else {checked_step(t, "a time in at") for t in checks.listed(at)} or None
    if times and steps is not None and max(times) > steps:
        raise InputError(f"a snapshot at {max(times)} is after the last step, {steps}; run more steps")
    if times and len(times) > MAX_SNAPSHOTS:
        raise LimitError(f"{len(times)} snapshots are past the limit of {MAX_SNAPSHOTS}; ask for fewer")
    start, functions = resolve_start(chain, start), list_observed_functions(chain, observe)
    distances = checks.listed(distance)

    def solve(chain: Chain) -> Run:
        return evolve_on_grid(chain.operator, start, eps, steps, times, distances, functions)

    requested_steps = max([steps or 0, *(times or ())])
    analysis = Analysis(
        solve,
        partial(list_run_quantities, functions=ObservedFunctions(functions)),
        [start],
        functions,
        partial(count_analysis_operations, requested_steps=requested_steps, base_steps=_BASE_STEP_COUNT),
    )
    with forcing(method):
        run, study = analysis.run_study(chain)
        run = run if study is None else _attach_study(run, study, chain, start)
        return _add_frames(run) if animate else run


def _attach_study(run: Run, study: GridStudy[Run], chain: Chain, start: object) -> Run:
    """Return `run` with distributions on the grid of `chain`, and a gap that is estimated when first read."""

    def estimate_gap() -> tuple[float | None, float | None]:
        """Return the gap, and the error of the relaxation time."""
        if ergodicity.overshoots(chain.operator) or run.gap.value is None:
            return None, None
        if is_far_start(chain, start):
            stationary = mixing_time(chain, "stationary")
            return stationary.gap, stationary.errors.get("relaxation_time")
        estimate = study.estimate(list_relaxation_quantities)[Key("relaxation_time")]
        return (run.gap.value, float(estimate.error)) if estimate.has_value else (None, None)

    gap_and_error = Lazy(estimate_gap)
    gap = Lazy(lambda: gap_and_error.value[0])
    error = Lazy(lambda: gap_and_error.value[1] if gap.value else None)
    edges = get_changed_edges(study.best.chain.grid, chain.grid)
    return replace(run, edges=edges, gap=gap, relaxation_error=error)


def _add_frames(run: Run) -> Run:
    assert run.source is not None
    (operator, start, chooser), last_step = run.source, int(run.steps[-1])
    snapshots = Snapshots(operator, start, frame_times(last_step))
    try:
        Curve(operator, operator.begin(start), [start.tv], watcher=snapshots, chooser=chooser).follow(
            last_step
        )
    except KeyboardInterrupt:
        raise Interrupted(run) from None
    frame_steps, frames = snapshots.collect()
    return replace(run, frame_steps=frame_steps, frames=frames)
