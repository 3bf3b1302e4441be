"""The global search for mass that a pilot mesh has missed, in stages of increasing budget.

A concave formula needs none. Any other formula is searched by branch and bound, over the whole domain and
along each axis through the mode. A Python function is scanned densely along those lines.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridmix.arrays import Floats, Mask
from gridmix.formulas.concavity import is_concave
from gridmix.grids.cell_function import CellFunction
from gridmix.grids.search.branch_and_bound import BranchAndBound, Samples, build_split_points
from gridmix.grids.search.domain import MAX_COORDINATE, Domain
from gridmix.grids.search.mesh import Mesh
from gridmix.grids.thresholds import MAX_MAGNITUDE, ROUNDING_TOLERANCE, SIGNIFICANT_MASS

_STAGE_GROWTH = 4  # the ratio of consecutive stages' budgets
# The first stage's budget in seconds, and its minimum number of boxes, or of points per spacing of a scan.
_INITIAL_BUDGET, _INITIAL_SAMPLES = 0.1, 2048
_SCAN_RANGE = 1e3  # a scan covers this multiple of a scale, and its reciprocal
_MIN_RUGGED_MAXIMA = 30  # local maxima along one line
_EXCESS_PER_AXIS = 2.0  # a normal's mode exceeds the nodes around it by 1.1 per axis at a spacing of 3 sds
# Within this many scales of a bound, the scale may be that of a power of the distance, up to its square.
_MIN_BOUND_SCALES = 10.0
_MAX_TESTED_SAMPLES = 20_000  # the heaviest are tested


@dataclass(frozen=True)
class Features:
    """Samples that a mesh does not resolve, the heaviest first, with the scale of each along each axis.

    `is_too_wide` marks the axes on which the mesh's gap is too wide for a sample. `is_new_mode` marks the
    samples that lie outside the support that the mesh knows, and the heavy ones far above its values.
    """

    points: Floats
    scales: Floats
    is_too_wide: Mask
    is_new_mode: Mask


class Exploration:
    """The state of a global search.

    `is_proved` is set once the samples cover all the mass, `is_converging` once branch and bound nears a
    proof, and `is_rugged` once a line has shown many local maxima.
    """

    def __init__(self, field: CellFunction, tail: float) -> None:
        self._field, self._tail = field, tail
        self.is_proved = field.graph is not None and is_concave(field.graph)
        self.is_rugged = self.is_converging = False
        self._search: BranchAndBound | None = None

    def run_stage(self, stage: int, mesh: Mesh) -> Iterator[Samples]:
        """Yield samples of the whole domain and, without a proof, of the lines through the heaviest node."""
        heaviest = np.unravel_index(mesh.log_masses.argmax(), mesh.values.shape)
        centre, scales = (
            np.array([x[i] for x, i in zip(rows, heaviest, strict=True)])
            for rows in (mesh.nodes, mesh.widths)
        )
        budget_factor, encloser = _STAGE_GROWTH**stage, self._field.encloser
        if encloser is None or not encloser.is_complete:
            scans = [
                self._scan_line(k, mesh, centre, scales, budget_factor * _INITIAL_SAMPLES)
                for k in range(len(centre))
            ]
            yield self._update_ruggedness(Samples.concatenate(scans), centre)
            return
        segments = list(map(self._list_segments, range(len(centre)), mesh.domains, strict=True))
        ladders = list(map(build_split_points, mesh.domains, centre, scales, strict=True))

        def start_search(*products: Sequence[Sequence[tuple[float, float]]]) -> BranchAndBound:
            boxes = np.array([box for product in products for box in itertools.product(*product)])
            search = BranchAndBound(self._field, mesh.domains, ladders, scales)
            search.add_boxes(boxes[..., 0], boxes[..., 1])
            return search

        self._search = self._search or start_search(segments)
        budget = budget_factor * max(_INITIAL_BUDGET, self._search.estimate_cost(_INITIAL_SAMPLES))
        self.is_proved = self._search.run(budget, mesh.log_z, self._tail)
        self.is_converging = self._search.is_converging(mesh.log_z)
        samples = self._search.pop_samples()
        yield self._update_ruggedness(samples, centre) if len(centre) == 1 else samples
        if len(centre) > 1 and not self.is_proved:
            fixed = [[(x, x)] for x in centre]
            lines = start_search(*([*fixed[:k], segments[k], *fixed[k + 1 :]] for k in range(len(centre))))
            lines.run(budget, mesh.log_z, self._tail)
            yield self._update_ruggedness(lines.pop_samples(), centre)

    def _list_segments(self, axis: int, support: Domain) -> list[tuple[float, float]]:
        """Return `axis` as segments that end just short of the bounds of `support`, which may be poles."""
        axis_domain = Domain.of(self._field.grid.axes[axis])
        pieces = ((axis_domain.low, support.low), support.bounds, (support.high, axis_domain.high))
        farthest = np.array([-MAX_COORDINATE, MAX_COORDINATE])
        domains = (replace(support, low=a, high=b) for a, b in pieces if a < b or (a, b) == support.bounds)
        return [tuple(domain.project(farthest)) for domain in domains]

    def _scan_line(self, axis: int, mesh: Mesh, centre: Floats, scales: Floats, count: int) -> Samples:
        """Sample one axis, with `count` points each at even spacing and at geometric spacings.

        The geometric sequences recede from `centre` and from 0.
        """
        domain, nodes, fractions = mesh.domains[axis], mesh.nodes[axis], np.linspace(-1, 1, count)
        low, high = (
            bound if math.isfinite(bound) else 2 * nodes[-side] - nodes[side - 1]
            for side, bound in enumerate(domain.bounds)
        )
        origin, distances = min(max(0.0, domain.low), domain.high), _SCAN_RANGE**fractions
        values = [
            (low + high + (high - low) * fractions) / 2,
            centre[axis] + scales[axis] * np.sinh(math.asinh(_SCAN_RANGE) * fractions),
            origin - distances,
            origin + distances,
        ]
        coordinates = domain.among(np.concatenate(values))
        points, radii = np.tile(centre, (len(coordinates), 1)), np.tile(scales, (len(coordinates), 1))
        gaps = np.diff(coordinates, prepend=coordinates[0], append=coordinates[-1])
        points[:, axis], radii[:, axis] = (
            coordinates,
            np.maximum(np.maximum(gaps[1:], gaps[:-1]), domain.step) / 2,
        )
        return Samples(
            points, radii, self._field.in_support(*points.T), np.zeros(len(coordinates), dtype=bool)
        )

    @np.errstate(invalid="ignore")
    def _update_ruggedness(self, samples: Samples, centre: Floats) -> Samples:
        """Update `is_rugged` from the local maxima on the lines through `centre`, and return `samples`."""
        for k in range(len(centre)):
            line = samples[(np.delete(samples.points, k, axis=1) == np.delete(centre, k)).all(axis=1)]
            values = line.values[np.argsort(line.points[:, k])]
            differences = np.diff(values)
            noise = 1e-3 + ROUNDING_TOLERANCE * np.abs(values[1:])
            signs = np.sign(differences[np.abs(differences) > noise])
            self.is_rugged |= bool(np.count_nonzero(np.diff(signs) < 0) >= _MIN_RUGGED_MAXIMA)
        return samples


@np.errstate(all="ignore")
def find_features(mesh: Mesh, samples: Samples, tail: float, max_gap: float) -> Features:
    """Return the samples with over `tail` of the mass that `mesh` misses or spans by `max_gap` scales."""
    min_log_mass = mesh.log_z + math.log(tail)
    samples = samples[samples.log_masses > min_log_mass]
    samples = samples[np.argsort(-samples.log_masses)[:_MAX_TESTED_SAMPLES]]
    points, radii = samples.points, samples.radii
    scales, gaps, corners = np.empty_like(points), np.empty_like(points), []
    for k, (nodes, domain) in enumerate(zip(mesh.nodes, mesh.domains, strict=True)):
        scales[:, k] = _measure_scales(mesh.field, domain, k, samples)
        edges = np.concatenate([[domain.low], nodes, [domain.high]])
        index = np.searchsorted(edges, points[:, k]).clip(1, len(nodes) + 1)
        is_outside = (points[:, k] < domain.low) | (points[:, k] > domain.high)
        gaps[:, k] = np.where(is_outside, np.inf, edges[index] - edges[index - 1])
        is_evaluated = np.isin(points[:, k], nodes) & bool(domain.step)
        gaps[is_evaluated | (gaps[:, k] <= 1.5 * domain.step), k] = 0.0
        corners.append([(index - 2).clip(min=0), (index - 1).clip(max=len(nodes) - 1)])
    highest = np.max([mesh.values[corner] for corner in itertools.product(*corners)], axis=0)
    is_new_mode = (samples.values > highest + _EXCESS_PER_AXIS * points.shape[1]) | np.isinf(gaps).any(axis=1)
    # A power of the distance to a bound has ever smaller scales there, and the error check covers those.
    bound_distances = np.column_stack(
        [
            np.minimum(x - domain.low, domain.high - x)
            for x, domain in zip(points.T, mesh.domains, strict=True)
        ]
    )
    is_too_wide = (
        (gaps > max_gap * scales)
        & (bound_distances > _MIN_BOUND_SCALES * scales)
        & ~samples.may_jump[:, None]
    )
    is_too_wide |= is_new_mode[:, None] & (gaps > radii)
    scales = np.minimum(scales, radii)
    log_masses = samples.values + np.log(2 * scales).sum(axis=1)
    order = np.argsort(-log_masses)
    kept = order[(is_too_wide.any(axis=1) & (log_masses > min_log_mass))[order]]
    # A lighter feature needs only more nodes, and no mode finding.
    is_new_mode &= (log_masses > mesh.log_z + math.log(SIGNIFICANT_MASS)) | (bound_distances < 0).any(axis=1)
    return Features(points[kept], scales[kept], is_too_wide[kept], is_new_mode[kept])


def _measure_scales(field: CellFunction, domain: Domain, axis: int, samples: Samples) -> Floats:
    """Return 1/√|f″| along `axis`, from a second difference across each sample's box, or inf if that is 0.

    Where the log-density f overflows at the box's ends, the step is shortened until it does not.
    """
    steps, scales = samples.radii[:, axis].copy(), np.full(len(samples), np.inf)
    rows = np.arange(len(samples))
    while len(rows):
        step = domain.step * np.ceil(steps[rows] / domain.step) if domain.step else steps[rows]
        columns, values = list(samples.points[rows].T), samples.values[rows]
        ends = columns[axis] + np.outer([-1, 1], step)
        columns[axis] = np.where((ends[0] >= domain.low) & (ends[1] <= domain.high), ends, columns[axis])
        second_differences = np.abs(field.in_support(*columns).sum(axis=0) - 2 * values)
        is_measured = np.isfinite(second_differences) & (second_differences > 1e-10 * np.abs(values))
        scales[rows[is_measured]] = (step / np.sqrt(second_differences))[is_measured]
        rows = rows[~np.isfinite(second_differences) & (step > max(domain.step, 1 / MAX_MAGNITUDE))]
        steps[rows] *= 1e-12
    return scales
