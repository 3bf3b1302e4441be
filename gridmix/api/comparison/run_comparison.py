"""Comparison of several samplers on one target, from a common start."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from gridmix import checks
from gridmix.analyses.evolution.evolve import evolve_on_grid
from gridmix.analyses.evolution.measures import checked_distances
from gridmix.api.arguments import checked_chain
from gridmix.api.comparison.compare import Comparison
from gridmix.api.comparison.tabulation import (
    MixingOptions,
    RowOutput,
    build_row,
    build_table_fields,
    compute_table,
    validate_options,
)
from gridmix.api.evolve import evolve
from gridmix.api.mixing_time import mixing_time
from gridmix.chain import Chain
from gridmix.errors import InputError, LimitError, quiet
from gridmix.grids.density import BULK
from gridmix.grids.grid import Axis
from gridmix.results.base import Lazy
from gridmix.results.mixing import Mixing
from gridmix.results.run import Run
from gridmix.solver_selection import forcing
from gridmix.targets.start import SEARCHES, Name, Point, start_of, start_point
from gridmix.targets.target import Target

MAX_SAMPLERS = 50

_MAX_DEFAULT_OBSERVABLES = 3  # the ESS columns of more axes would not fit the printed table
_MIN_CURVE_STEPS = 10  # so that a sampler that mixes at once still has snapshots in common with slow ones
_SNAPSHOT_COUNT = 3
# The first 40 terms of 1, 2, 5, 10, … Each run keeps these snapshots until the common steps are known.
_CANDIDATE_SNAPSHOT_STEPS = [digit * 10**power for power in range(14) for digit in (1, 2, 5)][:40]
_CURVE_KEYS = ("steps", "tv", "tv_target", "chi2", "kl", "marginal_tv", "w1")

type ChainSource = Chain | Callable[[], Chain]


class ComparisonOptions(MixingOptions, total=False):
    """The options of `compare`."""

    distance: Iterable[str] | str


def compare(
    chains: Mapping[str, ChainSource],
    start: object = None,
    *,
    executor: Executor | None = None,
    jobs: int = 1,
    **options: Unpack[ComparisonOptions],
) -> Comparison:
    """Compare the mixing times and effective sample sizes of several chains from one start.

    Each chain also gets its TV curve and its distribution at a few common steps. A chain that fails is
    reported in its row, and does not affect the others.

    Parameters
    ----------
    chains : dict
        Maps a label to a chain, or to a function without arguments that builds one. At most 50 entries.
    start : optional
        Any start that `mixing_time` accepts. The default is one point on the boundary of the central 99%
        of the first chain's target. With `"worst"` or `"bulk"`, the worst start is found for each chain.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Computes the rows, in which case `jobs` is ignored.
    jobs : int, default 1
        The number of local processes. With 1, the rows are computed in the calling process.
    **options
        `eps`, `observe`, `refine` and `method` are passed to `mixing_time`. `observe` defaults to the
        model's first statistic if it has one, and otherwise to the first three axes. `distance` is passed
        to `evolve`, and adds those curves to each row.

    Returns
    -------
    Comparison
        One row and one run for each entry of `chains`, in the same order.

    Raises
    ------
    Interrupted
        On Ctrl-C. Its `result` holds the completed rows.

    Examples
    --------
    >>> slow = gm.from_matrix([[0.99, 0.01], [0.01, 0.99]])
    >>> fast = gm.from_matrix([[0.9, 0.1], [0.1, 0.9]])
    >>> comparison = gm.compare({"slow": slow, "fast": fast}, start=0)
    >>> [(row["sampler"], row["t_mix"]) for row in comparison.rows]
    [('slow', 35), ('fast', 4)]
    """
    sources = _validate_chains(chains)
    validate_options(options, ComparisonOptions.__optional_keys__, "a comparison")
    extra_distances = sorted(checked_distances(options.pop("distance", ())) - {"tv"})
    first_label, first_chain = _build_first_chain(sources)
    sources[first_label] = first_chain  # so that it is not built twice
    if options.get("observe") is None:
        options["observe"] = _select_default_observables(first_chain.target)
    compute_row = partial(_compute_row, _resolve_start(first_chain.target, start), extra_distances, options)
    labels = list(sources)
    build_table = partial(_build_comparison, labels, start is None)
    return compute_table(compute_row, list(sources.values()), build_table, executor, jobs, labels)


def _validate_chains(chains: object) -> dict[str, ChainSource]:
    if not isinstance(chains, Mapping) or not chains:
        raise InputError(
            f"chains is {checks.shown(chains)}; give a dict such as {{'gibbs': gm.gibbs(target)}}"
        )
    if len(chains) > MAX_SAMPLERS:
        raise LimitError(f"{len(chains)} samplers exceed the limit of {MAX_SAMPLERS}; use a sweep")
    sources: dict[str, ChainSource] = {}
    for key, source in chains.items():
        if (label := str(key)) in sources:
            raise InputError(f"chains has the label {checks.shown(label)} twice; give distinct labels")
        sources[label] = source if callable(source) else checked_chain(source)
    return sources


def _build_chain(source: ChainSource) -> Chain:
    with quiet():
        return checked_chain(source() if callable(source) else source)


def _build_first_chain(sources: Mapping[str, ChainSource]) -> tuple[str, Chain]:
    """Return the label and chain of the first source that builds. If none does, raise the first error."""
    errors = []
    for label, source in sources.items():
        try:
            return label, _build_chain(source)
        except Exception as error:  # its row reports the error later
            errors.append(error)
    raise errors[0]


def _select_default_observables(target: Target) -> str | list[str]:
    """Return the model's first statistic, such as the magnetisation, or else the first axes."""
    names = list(target.statistics)[:1] or list(target.grid.names[:_MAX_DEFAULT_OBSERVABLES])
    return names if len(names) > 1 else names[0]


def _resolve_start(target: Target, start: object) -> object:
    """Return the common start. A keyword for a cell becomes coordinates, since the grids may differ."""
    if start is None:
        density = target.density
        is_in_bulk = density.log_densities >= density.bulk_level(BULK)
        return _round_cell_coordinates(target, density.ends(is_in_bulk)[0])
    keyword = start.strip() if isinstance(start, str) else None
    if keyword in SEARCHES or (target.is_chosen and start_point(target, start) is not None):
        return start
    start_name = start_of(target, start).name  # an invalid start raises here, instead of failing every row
    return start_name if keyword in ("low", "high", "mode") else start


def _round_cell_coordinates(target: Target, cell: int) -> Name:
    """Return the label of `cell`, or the point with the fewest digits in its middle half."""
    if isinstance(cell_name := Point(target, cell).name, str):
        return cell_name
    return tuple(
        midpoint if isinstance(midpoint, int) else _round_midpoint(axis, midpoint)
        for axis, midpoint in zip(target.grid.axes, cell_name, strict=True)
    )


def _round_midpoint(axis: Axis, midpoint: float) -> float:
    """Round `midpoint` to the fewest significant digits that move it by less than a quarter of a cell."""
    candidates = np.array([*(float(f"{midpoint:.{digits}g}") for digits in range(1, 16)), midpoint])
    with np.errstate(all="ignore"):  # a candidate may lie outside the axis
        positions = axis.positions(candidates)
    is_close = abs(positions - positions[-1]) < 0.25
    return float(candidates[is_close.argmax()])


def _compute_row(
    start: object, extra_distances: list[str], options: MixingOptions, source: ChainSource
) -> RowOutput[Run]:
    """Return the row and the run of one chain. With `extra_distances`, the row includes the curves."""
    chain = _build_chain(source)
    mixing = mixing_time(chain, start, **options)
    row = build_row(mixing)
    try:
        with forcing(options.get("method")):
            run = _compute_run(chain, mixing.start if mixing.search else start, mixing, extra_distances)
            # Evaluate the lazy fields now, so that the run does not keep the chain in memory.
            run = replace(
                run,
                gap=Lazy.of(mixing.gap),
                relaxation_error=None,
                pictures=Lazy.of(run.snapshots),
                source=None,
            )
    except LimitError as error:
        return row | {"notes": [*row["notes"], f"its curve is omitted: {error}"]}, None
    if extra_distances:
        run_json = run.to_json()
        curves = {key: run_json[key] for key in _CURVE_KEYS if key in run_json}
        curve_errors = {
            key: error for key, error in run_json["errors"].items() if key.partition("[")[0] in _CURVE_KEYS
        }
        row |= curves | {"errors": row["errors"] | curve_errors}
    return row, run


def _compute_run(chain: Chain, start: object, mixing: Mixing, extra_distances: list[str]) -> Run:
    """Evolve `chain` to twice t_mix, or twice its lower bound, with a snapshot at each candidate step."""
    t_mix = mixing.t_mix or (mixing.t_mix_bounds[0] if mixing.t_mix_bounds else 0)
    step_count = max(2 * t_mix, _MIN_CURVE_STEPS)
    snapshot_steps = [step for step in _CANDIDATE_SNAPSHOT_STEPS if step <= step_count]
    if extra_distances or mixing.source is None:  # curves in the row need the error estimates of `evolve`
        return evolve(
            chain, start, eps=mixing.eps, steps=step_count, at=snapshot_steps, distance=extra_distances
        )
    operator, grid_start, _ = mixing.source
    return evolve_on_grid(operator, grid_start, mixing.eps, step_count, set(snapshot_steps), ())


def _build_comparison(labels: list[str], is_default_start: bool, outputs: list[RowOutput[Run]]) -> Comparison:
    rows = [{"sampler": label} | row for label, (row, _) in zip(labels, outputs, strict=True)]
    runs = [run for _, run in outputs]
    snapshot_steps = _select_snapshot_steps([run for run in runs if run is not None])
    return Comparison(
        **build_table_fields(rows, lambda row: row["sampler"]),
        at=snapshot_steps,
        runs=tuple(None if run is None else _filter_snapshots(run, snapshot_steps) for run in runs),
        start_is_chosen=is_default_start,
    )


def _select_snapshot_steps(runs: list[Run]) -> tuple[int, ...]:
    """Return steps that all `runs` have, evenly spaced in log t, up to about the smallest t_mix."""
    common_steps = [step for run in runs[:1] for step in run.at if all(step in other.at for other in runs)]
    if not (last_steps := common_steps[-2 * _SNAPSHOT_COUNT :]):
        return ()
    indices = np.linspace(0, len(last_steps) - 1, _SNAPSHOT_COUNT).round().astype(int)
    return tuple(last_steps[index] for index in np.unique(indices))


def _filter_snapshots(run: Run, steps: tuple[int, ...]) -> Run:
    """Return a copy of `run` with only the snapshots at `steps` and that of the target."""
    *step_snapshots, target_snapshot = run.snapshots.laws
    selected = (*(step_snapshots[run.at.index(step)] for step in steps), target_snapshot)
    return replace(run, at=steps, pictures=Lazy.of(replace(run.snapshots, laws=selected)))
