"""Kinks and jumps of a density that lie across an axis, where the midpoint rule needs narrow cells."""

import numpy as np

from gridmix.arrays import Floats
from gridmix.grids import logs
from gridmix.grids.search.mesh import TYPICAL_QUANTILES, Mesh
from gridmix.grids.thresholds import MAX_ZOOMS, ROUNDING_TOLERANCE

_ZOOM_FACTOR = 4
# Over one zoom a fourth difference falls 256-fold where the density is smooth, and about 4-fold at a kink.
_MIN_KINK_RATIO = 1 / 40


@np.errstate(all="ignore")
def find_kinks(mesh: Mesh, k: int, tolerance: float) -> tuple[Floats, Floats]:
    """Return the kinks and jumps along axis `k` that two typical conditionals share, and their cell widths.

    Each gap between nodes is searched by zooming in on its largest fourth difference. That difference, times
    the spacing over 12, estimates the error of cells of that width, which must be below `tolerance`.
    """
    nodes, domain = mesh.nodes[k], mesh.domains[k]
    others = [
        mesh.compute_quantiles(j, np.roll(TYPICAL_QUANTILES[1:3], j))[:, None, None]
        for j in range(len(mesh.nodes))
    ]

    def evaluate_lines(values: Floats) -> Floats:
        return mesh.field.in_support(*others[:k], values[None], *others[k + 1 :])

    log_totals = logs.compute_logsumexp(evaluate_lines(nodes[None]) + np.log(mesh.widths[k]), 2)
    masses = mesh.compute_marginal(k)
    is_searched = masses[1:] + masses[:-1] > tolerance
    locations, steps = (nodes[1:] + nodes[:-1])[is_searched] / 2, np.diff(nodes)[is_searched] / 8
    widths, previous = np.full(len(locations), np.nan), np.zeros(len(locations))
    for zoom in range(MAX_ZOOMS):
        values = locations[:, None] + steps[:, None] * np.arange(-6, 7)
        densities = np.exp(evaluate_lines(domain.project(values)) - log_totals)
        differences = np.abs(np.diff(densities, 4)).min(axis=0)
        differences[(values[:, :-4] <= domain.low) | (values[:, 4:] >= domain.high)] = 0.0
        largest = differences.max(axis=1, initial=0.0)
        locations = locations + steps * (differences.argmax(axis=1) - 4)
        widths = np.where(np.isnan(widths) & (largest * steps / 12 < tolerance), steps, widths)
        is_kept = np.ones(len(locations), dtype=bool)
        if zoom in (2, 3):
            is_kept = largest > np.maximum(
                _MIN_KINK_RATIO * previous, ROUNDING_TOLERANCE * densities.max(axis=(0, 2), initial=0.0)
            )
        locations, steps, widths, previous = (
            part[is_kept] for part in (locations, steps / _ZOOM_FACTOR, widths, largest)
        )
        if zoom >= 3 and not np.isnan(widths).any():
            break
    return locations, np.where(np.isnan(widths), steps, widths)
