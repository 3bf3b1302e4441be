"""Partitions of the mesh into bins for the goodness-of-fit test.

A partition depends on the reference distribution and the number of draws, and never on the draws' values.
"""

from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from gridmix.api.comparison.check_law import Reference
from gridmix.api.comparison.check_mesh import Mesh
from gridmix.arrays import Floats, Ints

LEAST_EXPECTED = 20  # the minimum expected count of a bin, so that its count is approximately normal
DENSITY, JOINT = "by density", "all axes"  # the views that are not marginals; neither is a valid axis name

_SUFFICIENT_BIN_MASS = 0.05  # missing mass never raises the minimum size of a bin above this probability
# Bin edges are the quantiles at these normal scores. Coarse bins have the most power against a change of
# location or scale, and fine bins against errors in the tails.
_COARSE_SCORES, _FINE_SCORES = (-1.0, 0.0, 1.0), tuple(np.arange(-4.5, 4.6, 0.5))
_TREE_DEPTHS = (4, 7)  # of the joint partitions: up to 16 and 128 boxes

type Box = tuple[tuple[int, int], ...]  # a half-open range of block indices on each axis


@dataclass(frozen=True)
class Partition:
    """An assignment of the mesh's blocks to bins.

    `view` is an axis name, `DENSITY` or `JOINT`. `bin_indices` holds the bin of each block,
    and broadcasts to the mesh's shape. The bins of `DENSITY` have no `boxes`: they are separated by the
    increasing log-densities `levels`, and may be followed by one bin for the start's block.
    """

    view: str
    bin_indices: Ints
    bin_count: int
    boxes: tuple[Box, ...] = ()
    levels: tuple[float, ...] = ()

    @property
    def regular_bin_count(self) -> int:
        """The number of bins, excluding the start's bin in a partition by density."""
        return len(self.boxes) or len(self.levels) + 1

    def sum_by_bin(self, values: Floats) -> Floats:
        """Return the sum in each bin of `values`, which has one entry per block."""
        broadcast_axes = tuple(axis for axis, size in enumerate(self.bin_indices.shape) if size == 1)
        values = values.sum(axis=broadcast_axes, keepdims=True)
        return np.asarray(np.bincount(self.bin_indices.ravel(), values.ravel(), self.bin_count), dtype=float)


def build_partitions(reference: Reference, draw_count: int) -> list[Partition]:
    """Return a coarse and a fine partition for each axis, for the target's density, and for all axes jointly.

    Level sets of the density follow a thin ridge, which boxes cannot. Duplicates and partitions with a single
    bin are omitted.
    """
    # The draws that the reference may be missing must not exceed a bin's standard deviation, √count.
    missing_count = draw_count * reference.lost
    min_count = max(LEAST_EXPECTED, min(missing_count**2, draw_count * _SUFFICIENT_BIN_MASS))
    # Expected counts in units of `min_count`, so every bin needs a weight of at least 1.
    weights = draw_count / min_count * reference.law
    partitions = [
        _partition_axis(reference.mesh, axis, weights, is_fine=is_fine)
        for axis in range(weights.ndim)
        for is_fine in (False, True)
    ]
    partitions += _partition_by_density(reference, weights)
    partitions += [_partition_jointly(weights, depth) for depth in _TREE_DEPTHS]
    distinct = {(partition.view, partition.bin_count): partition for partition in partitions}
    return [partition for partition in distinct.values() if partition.bin_count > 1]


def _partition_by_density(reference: Reference, weights: Floats) -> list[Partition]:
    """Return the coarse and the fine partition by the target's log-density.

    The start's block spans many levels and holds the chains that rejected every proposal, so it is a separate
    bin if its weight and that of the other blocks are both at least 1.
    """
    mesh, regular_weights = reference.mesh, weights.copy()
    levels, ranks = np.unique(_compute_block_log_densities(reference).round(9), return_inverse=True)
    has_start_bin = mesh.start is not None and bool(1 <= weights[mesh.start] <= weights.sum() - 1)
    if has_start_bin:
        regular_weights[mesh.start] = 0.0
    level_weights = Partition(DENSITY, ranks.reshape(mesh.shape), len(levels)).sum_by_bin(regular_weights)
    # Midway between consecutive levels, but finite if the lower one is −∞.
    thresholds = np.maximum((levels[1:] + levels[:-1]) / 2, levels[1:] - 1) + (reference.target.log_z or 0.0)
    partitions = []
    for scores in (_COARSE_SCORES, _FINE_SCORES):
        cuts = _find_quantile_cuts(level_weights, scores)
        bin_indices, bin_count = _assign_bins(cuts)[ranks].reshape(mesh.shape), len(cuts) - 1
        if has_start_bin:
            bin_indices[mesh.start] = bin_count
            bin_count += 1
        edges = tuple(float(thresholds[cut - 1]) for cut in cuts[1:-1])
        partitions.append(Partition(DENSITY, bin_indices, bin_count, levels=edges))
    return partitions


def _compute_block_log_densities(reference: Reference) -> Floats:
    """Return the target's log-density in the middle cell of each block."""
    grid = reference.mesh.grid
    middle_cells = [(cuts[:-1] + cuts[1:] - 1) // 2 for cuts in reference.mesh.cuts]
    log_widths = [
        np.log(grid.widths(name)[cells]) for name, cells in zip(grid.names, middle_cells, strict=True)
    ]
    return np.asarray(reference.target.density.log_masses[np.ix_(*middle_cells)] - sum(np.ix_(*log_widths)))


def _partition_axis(mesh: Mesh, axis: int, weights: Floats, *, is_fine: bool) -> Partition:
    """Partition the marginal of `axis`. With `is_fine`, a separate bin for the start counts rejections."""
    other_axes = _get_other_axes(weights, axis)
    start_cuts = (mesh.start[axis], mesh.start[axis] + 1) if mesh.start and is_fine else ()
    scores = _FINE_SCORES if is_fine else _COARSE_SCORES
    cuts = _find_quantile_cuts(weights.sum(axis=other_axes), scores, start_cuts)
    boxes = _split_box(tuple((0, size) for size in mesh.shape), axis, cuts)
    bin_indices = np.expand_dims(_assign_bins(cuts), other_axes)
    return Partition(mesh.grid.names[axis], bin_indices, len(boxes), tuple(boxes))


def _partition_jointly(weights: Floats, depth: int) -> Partition:
    """Partition all axes by a k-d tree of `depth` levels, which splits at the median of each axis in turn."""
    boxes: list[Box] = [tuple((0, size) for size in weights.shape)]
    for level in range(depth):
        boxes = [half for box in boxes for half in _bisect_box(weights, box, first_axis=level)]
    bin_indices = np.empty(weights.shape, dtype=np.intp)
    for index, box in enumerate(boxes):
        bin_indices[get_box_slices(box)] = index
    return Partition(JOINT, bin_indices, len(boxes), tuple(boxes))


def _bisect_box(weights: Floats, box: Box, first_axis: int) -> list[Box]:
    """Split `box` on the first axis, cyclically from `first_axis`, on which both halves weigh at least 1."""
    for offset in range(len(box)):
        axis = (first_axis + offset) % len(box)
        marginal = weights[get_box_slices(box)].sum(axis=_get_other_axes(weights, axis))
        if len(cuts := _find_quantile_cuts(marginal, (0.0,))) > 2:
            return _split_box(box, axis, cuts)
    return [box]


def _split_box(box: Box, axis: int, cuts: list[int]) -> list[Box]:
    """Split `box` along `axis` at `cuts`, which are relative to its first block."""
    origin = box[axis][0]
    return [(*box[:axis], (origin + low, origin + high), *box[axis + 1 :]) for low, high in pairwise(cuts)]


def _find_quantile_cuts(
    weights: Floats, scores: tuple[float, ...], preferred_cuts: tuple[int, ...] = ()
) -> list[int]:
    """Return sorted bin edges: both ends, `preferred_cuts`, and the quantiles at the normal `scores`.

    An edge is skipped if it would leave a bin with a weight below 1.
    """
    cumulative = np.append(0.0, weights.cumsum())
    quantile_cuts = [int(abs(cumulative - cumulative[-1] * NormalDist().cdf(z)).argmin()) for z in scores]
    cuts = [0, len(weights)]
    for cut in (*preferred_cuts, *quantile_cuts):
        weights_between = np.sign(np.subtract(cuts, cut)) * (cumulative[cuts] - cumulative[cut])
        if weights_between.min() >= 1:
            cuts.append(cut)
    return sorted(cuts)


def _assign_bins(cuts: list[int]) -> Ints:
    """Return the bin index of each position from 0 up to `cuts[-1]`."""
    return np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))


def _get_other_axes(array: Floats, axis: int) -> tuple[int, ...]:
    return tuple(other for other in range(array.ndim) if other != axis)


def get_box_slices(box: Box) -> tuple[slice, ...]:
    """Return the index that selects the blocks of `box` from an array of the mesh's shape."""
    return tuple(slice(*block_range) for block_range in box)
