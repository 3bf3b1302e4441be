"""The residuals of a goodness-of-fit test, and descriptions of the regions where they are largest."""

import math
from dataclasses import asdict, dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from gridmix.api.comparison.check_bins import DENSITY, JOINT, Box, Partition, get_box_slices
from gridmix.api.comparison.check_mesh import Mesh
from gridmix.api.comparison.check_statistic import Fit, PartitionCounts
from gridmix.arrays import Floats
from gridmix.grids.grid import Integers
from gridmix.results.base import UNLISTED, Result, text

_MIN_REPORTED_P_VALUE = 1e-12  # a smaller p-value depends entirely on the normal approximation
_RESIDUAL_THRESHOLD = 3.0  # in standard deviations; a larger residual is reported as a departure
_MAX_DEPARTURES = 3


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Check(Result):
    """The result of a goodness-of-fit test, as `check` returns it. Its truth value is `passed`.

    Attributes
    ----------
    passed : bool
        False if `p_value` is below `level`.
    p_value : float
        The p-value of the draws under the reference distribution; 0 if any draw is outside the support.
    level : float
        The significance level.
    draws : int
        The number of draws.
    start, steps
        The start and the step count of the chain. Both are None if the reference is the target.
    outside : int
        The number of draws outside the support.
    departures : tuple of str
        If the test failed, the regions whose counts deviate most from the reference.
    bins : tuple of dict
        For each bin, its `view` (an axis name, `"by density"` or `"all axes"`), its `region`, the `observed`
        and `expected` counts, and the `residual` in standard deviations.

    Examples
    --------
    >>> target = gm.Target(weights=[1, 2, 1])
    >>> result = gm.check(target, np.repeat([0, 1, 2], [400, 400, 200]))
    >>> result.passed, result.draws
    (False, 1000)
    >>> result.departures[0]
    'too many draws with u = 0: 400, where 250 are expected (+11.0 sd)'
    """

    passed: bool
    p_value: float
    level: float
    draws: int
    steps: int | None
    outside: int = 0
    departures: tuple[str, ...] = ()
    bins: tuple[dict[str, Any], ...] = field(default=(), metadata=UNLISTED)

    def __bool__(self) -> bool:
        """Return `passed`, so that `assert gm.check(…)` fails when the test does."""
        return self.passed

    @property
    def verdict(self) -> str:
        """The outcome and the p-value as text, such as `passed: p = 0.42`."""
        is_tiny = self.p_value < _MIN_REPORTED_P_VALUE
        p_value_text = f"p < {_MIN_REPORTED_P_VALUE:g}" if is_tiny else f"p = {self.p_value:.2g}"
        return f"{'passed' if self.passed else 'FAILED'}: {p_value_text}"

    def table(self) -> dict[str, Any]:
        """Return the columns of the CSV file, with one row per bin."""
        columns = ("view", "region", "observed", "expected", "residual")
        return {column: [row[column] for row in self.bins] for column in columns if self.bins}

    def findings(self) -> list[str]:
        """Return the summary lines: the outcome, then the departures."""
        reference = "the target"
        if self.steps is not None:
            start = self.format_start(self.start)
            reference = f"the law after {self.steps:,} step{'s' * (self.steps != 1)} from {start}"
        relation = "are consistent with" if self.passed else "do not follow"
        outcome = f"{self.verdict}; the {self.draws:,} draws {relation} {reference}  (level {self.level:g})"
        return [outcome, *(f"  {departure}" for departure in self.departures)]


@dataclass(frozen=True)
class _RegionCount:
    """The observed and expected number of draws in `region`, and the residual in standard deviations."""

    region: str
    observed: int
    expected: float
    residual: float

    def format_departure(self, subject: str = "draws") -> str:
        return (
            f"too {'many' if self.residual > 0 else 'few'} {subject} with {self.region}: {self.observed:,}, "
            f"where {self.expected:,.0f} are expected ({self.residual:+.1f} sd)"
        )


def bin_rows(fit: Fit) -> tuple[dict[str, object], ...]:
    """Return a row for each bin of the finest partition of each view.

    On two axes, the row of a joint bin also has a `centre`: the medians of the reference within the bin.
    """
    mesh = fit.reference.mesh
    edges = [mesh.edges(axis) for axis in range(len(mesh.shape))]
    rows = []
    for counts in _select_finest_partitions(fit):
        partition = counts.partition
        for index in range(partition.regular_bin_count):
            row: dict[str, object] = {"view": partition.view}
            row |= asdict(_count_bin_range(mesh, counts, index, index + 1))
            if partition.view == JOINT and len(edges) == 2:
                row["centre"] = _compute_box_medians(fit.reference.law, edges, partition.boxes[index])
            rows.append(row)
    return tuple(rows)


def _compute_box_medians(masses: Floats, edges: list[Floats], box: Box) -> list[float]:
    """Return the median of each marginal of the two-dimensional `masses`, restricted to `box`."""
    box_masses = masses[get_box_slices(box)].clip(min=0)
    medians = []
    for axis, (low, high) in enumerate(box):
        cumulative = np.append(0.0, box_masses.sum(axis=1 - axis).cumsum())
        medians.append(float(np.interp(cumulative[-1] / 2, cumulative, edges[axis][low : high + 1])))
    return medians


def departures(fit: Fit, level: float) -> tuple[str, ...]:
    """Describe the largest residuals, at most one per view, of a `fit` that is rejected at `level`."""
    mesh, tail_test = fit.reference.mesh, fit.tail_test
    has_tail_failure = tail_test.p_value < level
    candidates = [_find_largest_residual(mesh, counts) for counts in _select_finest_partitions(fit)]
    candidates.sort(key=lambda count: -abs(count.residual))
    messages, threshold = [], _RESIDUAL_THRESHOLD
    if (start_count := _count_start_block(fit)) and abs(start_count.residual) > threshold:
        subject = (
            "chains are still at or near the start," if mesh.grid.intervals else "chains are at the start,"
        )
        messages.append(start_count.format_departure(subject))
        # A wrong count at the start distorts all other counts, so report only clearly larger residuals.
        threshold += abs(start_count.residual)
    messages += [
        count.format_departure() for count in candidates[:_MAX_DEPARTURES] if abs(count.residual) > threshold
    ]
    if has_tail_failure:
        messages.append(
            f"too many draws in the regions where the law has least mass: {tail_test.observed:,}, "
            f"where {tail_test.expected:.2g} are expected"
        )
    # If no residual exceeds the threshold, report the largest.
    return tuple(messages or (count.format_departure() for count in candidates[:1]))


def _find_largest_residual(mesh: Mesh, counts: PartitionCounts) -> _RegionCount:
    """Return the range of consecutive bins, or the single joint bin, with the largest absolute residual."""
    bin_count = counts.partition.regular_bin_count
    if counts.partition.view == JOINT or bin_count == 1:
        bin_ranges = [(index, index + 1) for index in range(bin_count)]
    else:
        bin_ranges = [pair for pair in combinations(range(bin_count + 1), 2) if pair != (0, bin_count)]

    def rank_range(bin_range: tuple[int, int]) -> tuple[float, float]:
        # A range and its complement have equal absolute residuals. The smaller one is more informative.
        expected = float(counts.expected[slice(*bin_range)].sum())
        return round(abs(_compute_residual(counts, *bin_range)), 6), -expected

    return _count_bin_range(mesh, counts, *max(bin_ranges, key=rank_range))


def _count_start_block(fit: Fit) -> _RegionCount | None:
    """Return the count of the block around a point start, which holds the chains that never moved."""
    reference, mesh = fit.reference, fit.reference.mesh
    if mesh.start is None or not fit.tallies:
        return None
    draw_count, observed = float(fit.block_counts.sum()), int(fit.block_counts[mesh.start])
    probability = max(float(reference.law[mesh.start]), 0.0)
    expected = draw_count * probability
    grid_error = 0.0 if reference.error is None else draw_count * reference.error[mesh.start]
    variance = fit.tallies[0].dispersion * max(expected * (1 - probability), 1.0) + grid_error**2
    region = _format_box(mesh, tuple((index, index + 1) for index in mesh.start))
    return _RegionCount(region, observed, expected, (observed - expected) / math.sqrt(variance))


def _select_finest_partitions(fit: Fit) -> list[PartitionCounts]:
    """Return the counts of each view's finest partition. On one axis the joint view is a duplicate."""
    mesh = fit.reference.mesh
    coarse_to_fine = sorted(fit.tallies, key=lambda counts: counts.partition.bin_count)
    counts_by_view = {counts.partition.view: counts for counts in coarse_to_fine}
    views = [*mesh.grid.names, DENSITY, *([JOINT] if len(mesh.shape) > 1 else [])]
    return [counts_by_view[view] for view in views if view in counts_by_view]


def _compute_residual(counts: PartitionCounts, first: int, stop: int) -> float:
    """Return the standardised residual of the total count of the bins `first:stop`."""
    observed, expected = counts.observed[first:stop].sum(), counts.expected[first:stop].sum()
    sampling_variance = counts.dispersion * expected * (1 - expected / counts.expected.sum())
    variance = sampling_variance + counts.grid_error[first:stop].sum() ** 2
    return float((observed - expected) / math.sqrt(variance))


def _count_bin_range(mesh: Mesh, counts: PartitionCounts, first: int, stop: int) -> _RegionCount:
    """Return the total count of the bins `first:stop`."""
    if boxes := counts.partition.boxes:
        union = tuple((low, high) for (low, _), (_, high) in zip(boxes[first], boxes[stop - 1], strict=True))
        region = _format_box(mesh, union)
    else:
        region = _format_density_range(counts.partition, first, stop)
    return _RegionCount(
        region,
        observed=int(counts.observed[first:stop].sum()),
        expected=float(counts.expected[first:stop].sum()),
        residual=_compute_residual(counts, first, stop),
    )


def _format_density_range(partition: Partition, first: int, stop: int) -> str:
    """Describe the density bins `first:stop`. A draw is binned by the log-density at its cell's midpoint."""
    edges = np.array([-np.inf, *partition.levels, np.inf])
    low, high = (_format_edge(edges, index) if np.isfinite(edges[index]) else "" for index in (first, stop))
    if low and high:
        condition = f"between about {low} and {high}"
    elif low or high:
        condition = f"above about {low}" if low else f"below about {high}"
    else:
        condition = "at any level"
    if partition.regular_bin_count < partition.bin_count:
        condition += ", away from the start"
    return f"their cell's log-density {condition}"


def _format_box(mesh: Mesh, box: Box) -> str:
    """Describe `box` by a condition on each axis that it restricts."""
    return " and ".join(
        _format_block_range(mesh, axis_index, *block_range)
        for axis_index, block_range in enumerate(box)
        if block_range != (0, mesh.shape[axis_index])
    )


def _format_block_range(mesh: Mesh, axis_index: int, first: int, stop: int) -> str:
    """Describe the blocks `first:stop` of one axis."""
    name, axis = mesh.grid.names[axis_index], mesh.grid.axes[axis_index]
    if isinstance(axis, Integers):
        low, high = (
            axis.labels[cell] if axis.labels else text(int(axis.values(np.array(cell))))
            for cell in (first, stop - 1)
        )
        return f"{name} = {low}" if low == high else f"{name} from {low} to {high}"
    edges = mesh.edges(axis_index)
    low, high = _format_edge(edges, first), _format_edge(edges, stop)
    if first == 0:
        return f"{name} < {high}"
    if stop == mesh.shape[axis_index]:
        return f"{name} > {low}"
    return f"{name} between {low} and {high}"


def _format_edge(edges: Floats, index: int) -> str:
    """Format `edges[index]`, rounded to about a tenth of the narrower adjacent interval."""
    width = np.nan_to_num(np.diff(edges[max(index - 1, 0) : index + 2]).min(), posinf=1.0)
    decimals = 1 - math.floor(math.log10(width)) if width > 0 else 17
    return f"{round(float(edges[index]), decimals) + 0.0:.15g}"  # adding 0.0 turns −0.0 into 0.0
