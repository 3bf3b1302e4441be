"""The requirements that samplers and analyses put on an adaptive grid."""

from dataclasses import dataclass, replace

from gridmix.grids.cell_function import Definition

CRUDE_TOLERANCE = 1e-3  # for diagnostics, and the minimum on three axes, where cells cost far more
# The tail mass divided by the tolerance. A tail's fraction of a variance is about 30 times its mass.
_TAIL_FRACTION = 1e-3


@dataclass(frozen=True)
class GridRequest:
    """The region that an adaptive grid must cover, and the accuracy with which it must resolve it.

    Samplers and analyses pass a request to `Target.regridded`. It affects only the ranges and cell counts
    that the user left unspecified.

    Parameters
    ----------
    tolerance : float, default 1e-6
        The relative discretization error allowed in gaps, means and distances. It is clipped to
        [1e-10, 0.01], and is at least 1e-3 on three axes.
    fineness : float, default 1
        A factor on the number of cells per unit length.
    depth : float, default 1
        A factor on −log of the tail mass that the grid omits.
    points : tuple of tuple of float, optional
        Starts. The grid covers each of them and the path from it to the bulk.
    functions : tuple of str or callable, optional
        Observed functions. The grid covers the tails that contribute to their variances.
    widest : tuple of float, optional
        For each axis, the maximum cell width that the sampler's step size allows at `fineness` 1. Cells are
        made oblong, so one side may be 18% over its limit while another is as much under.
    level_sets : bool, default False
        Whether the grid also covers every point that is denser than a start, for a sampler that can jump
        there.
    corners : bool, default False
        Whether the grid extends to finite bounds if the cell limit allows, since the worst start may lie
        there.

    Examples
    --------
    >>> target = gm.Target(log_density="-x^2/2")
    >>> finer = target.regridded(gm.GridRequest(fineness=2))
    >>> round(finer.grid.size / target.grid.size)
    2
    """

    tolerance: float = 1e-6
    fineness: float = 1.0
    depth: float = 1.0
    points: tuple[tuple[float, ...], ...] = ()
    functions: tuple[Definition, ...] = ()
    widest: tuple[float, ...] | None = None
    level_sets: bool = False
    corners: bool = False

    @property
    def is_crude(self) -> bool:
        """True for a sampler whose cost grows fast with the cells, and which therefore asks for few."""
        return self.tolerance >= 1e-4

    def is_like(self, other: GridRequest) -> bool:
        """Return True if `other` is equal, with functions and arrays compared by identity."""
        keys, other_keys = (
            [f if isinstance(f, str) else id(f) for f in request.functions] for request in (self, other)
        )
        return keys == other_keys and replace(self, functions=()) == replace(other, functions=())

    def merged(self, other: GridRequest) -> GridRequest:
        """Return the request of a chain that combines two samplers, at the larger of their tolerances."""
        max_widths = [request.widest for request in (self, other) if request.widest is not None]
        return GridRequest(
            max(self.tolerance, other.tolerance),
            max(self.fineness, other.fineness),
            max(self.depth, other.depth),
            tuple(dict.fromkeys(self.points + other.points)),
            self.functions + other.functions,
            tuple(map(min, zip(*max_widths, strict=True))) if max_widths else None,
            self.level_sets or other.level_sets,
            self.corners or other.corners,
        )


def clip_tolerance(request: GridRequest, axis_count: int) -> float:
    """Return `request.tolerance`, clipped to the range that is supported on `axis_count` axes."""
    return min(max(request.tolerance, CRUDE_TOLERANCE if axis_count > 2 else 1e-10), 0.01)


def tail_of(request: GridRequest, axis_count: int) -> float:
    """Return the mass that a grid may omit beyond each end of an axis."""
    return float(max((_TAIL_FRACTION * clip_tolerance(request, axis_count)) ** request.depth, 1e-80))
