"""Transferring a distribution between two grids of the same variables, conserving its mass."""

from collections.abc import Mapping, Sequence

import numpy as np
lazy from scipy.sparse import csr_array

from gridmix.arrays import Floats
from gridmix.errors import warn
from gridmix.grids.grid import Grid

_MAX_SILENT_OVERFLOW = 1e-6  # the mass beyond the new range that the end cells take without a warning

type Edges = tuple[Floats, Floats]  # of one axis's cells, on the source grid and on the destination


def get_changed_edges(source: Grid, destination: Grid) -> dict[str, Edges]:
    """Return the edges of each axis whose cells differ between the two grids."""
    if source is destination:
        return {}
    pairs = {name: (source.edges(name), destination.edges(name)) for name in source.names}
    return {name: pair for name, pair in pairs.items() if not np.array_equal(*pair)}


def rebin_distribution(masses: Floats, names: Sequence[str], edges: Mapping[str, Edges]) -> Floats:
    """Return `masses`, whose axes are `names`, on the destination's cells.

    Each cell's mass is spread uniformly over it. The end cells also take all mass that lies beyond them.
    """
    for axis, name in enumerate(names):
        if name in edges:
            masses = np.moveaxis(_rebin_first_axis(np.moveaxis(masses, axis, 0), *edges[name], name), 0, axis)
    return masses


def _rebin_first_axis(masses: Floats, old: Floats, new: Floats, name: str) -> Floats:
    # Each piece between the merged edges lies in one old cell, and in one new cell or beyond the new ends.
    merged = np.union1d(old, new.clip(old[0], old[-1]))
    old_cells, new_indices = (np.searchsorted(edges, merged[:-1], side="right") - 1 for edges in (old, new))
    old_cells, new_cells = old_cells.clip(0, len(old) - 2), new_indices.clip(0, len(new) - 2)
    fractions, rows = np.diff(merged) / np.diff(old)[old_cells], masses.reshape(len(masses), -1)
    overflow = (fractions * rows.sum(axis=1)[old_cells])[new_cells != new_indices].sum()
    if overflow > _MAX_SILENT_OVERFLOW:
        warn(
            f"{overflow:.2g} of this law lies beyond the chain's grid in {name}, and is put in its end cells"
        )
    transfer = csr_array((fractions, (new_cells, old_cells)), shape=(len(new) - 1, len(old) - 1))
    return np.asarray(transfer @ rows).reshape(-1, *masses.shape[1:])
