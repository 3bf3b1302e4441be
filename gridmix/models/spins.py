"""Targets on many binary axes. The bits of a cell's flat index are the values of the sites."""

from collections import Counter

import numpy as np

from gridmix import checks
from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.grids.cell_function import Cells, blocks
from gridmix.grids.density import require_cells
from gridmix.grids.grid import Grid, Integers
from gridmix.models.graphs import Couplings, parse_graph, validate_site_count
from gridmix.models.targets import MAX_PARAMETER
from gridmix.targets.target import Target, describe


def _count_ones(cells: Cells) -> Floats:
    return np.asarray(np.bitwise_count(cells.flat), dtype=np.float64)


def _build_grid(prefix: str, site_count: int, axis: Integers) -> Grid:
    grid = Grid({f"{prefix}{k + 1}": axis for k in range(site_count)})
    require_cells(grid, bytes_per_cell=32)
    return grid


def ising(graph: object = "cycle:8", beta: float = 0.5, field: float = 0) -> Target:
    """Spins s1, s2, … = ±1 with weight exp(beta·Σ Jᵢⱼsᵢsⱼ + field·Σ sᵢ), over a graph's edges and sites.

    Parameters
    ----------
    graph : str, path-like, networkx graph, iterable or dict
        `path:N`, `cycle:N`, `complete:N`, `lattice:RxC`, `torus:RxC`, a file of edges, a networkx graph, an
        iterable of pairs, or a dict from pairs to weights. The coupling Jᵢⱼ is the edge's weight, or 1.
    beta : float
        Inverse temperature.
    field : float
        External field. It is not multiplied by `beta`.

    Returns
    -------
    Target
        A target with one axis per site. In formulas, `magnetisation` or `m` is the sum of the spins.

    Examples
    --------
    >>> target = gm.models.ising("cycle:8", beta=0.5)
    >>> gm.evolve(gm.gibbs(target), start="high").t_mix
    36
    """
    beta, field = checks.real(beta, "beta"), checks.real(field, "field")
    notes: list[str] = []
    site_count, weights = parse_graph(graph, notes.append)
    for name, value in (("beta", beta), ("field", field), *(("an edge weight", w) for w in weights.values())):
        if abs(value) > MAX_PARAMETER:
            raise InputError(f"{name} is {value:g}; give a magnitude of at most {MAX_PARAMETER:g}")
    grid = _build_grid("s", site_count, Integers(-1, 1, step=2))
    couplings = {edge: beta * weight for edge, weight in weights.items()}
    graph_name = describe(graph).replace("array", "edges")
    settings = {"model": "ising", "set": {"graph": graph_name, "beta": beta, "field": field}}
    target = Target.of_logs(grid, _compute_ising_log_weights(site_count, couplings, field), settings)
    statistics = dict.fromkeys(("magnetisation", "m"), lambda cells: 2 * _count_ones(cells) - site_count)
    return target.replace(
        statistics=statistics, parameters={"beta": beta, "field": field}, notes=tuple(notes)
    )


def _compute_ising_log_weights(site_count: int, couplings: Couplings, field: float) -> Floats:
    """Tabulate the log weights by adding one site at a time, from the last (bit 0), doubling the table."""
    log_weights = np.zeros(1 << site_count)
    for bit in range(site_count):
        neighbour_masks: Counter[float] = Counter()  # coupling -> bit mask of the later sites that have it
        for (site, later_site), coupling in couplings.items():
            if site == site_count - 1 - bit:
                neighbour_masks[coupling] += 1 << (site_count - 1 - later_site)
        for block in blocks(1 << bit):
            states = np.arange(block.start, block.stop)
            local_field = field + sum(
                coupling * (2.0 * np.bitwise_count(states & mask) - mask.bit_count())
                for coupling, mask in neighbour_masks.items()
            )
            log_weights[1 << bit :][block] = log_weights[block] + local_field
            log_weights[block] -= local_field
    return log_weights


def hypercube(n: int = 10) -> Target:
    """Uniform distribution on n bits x1, x2, …; its Gibbs sampler is the lazy random walk on the cube.

    Parameters
    ----------
    n : int
        Number of bits, at least 1. The grid has 2ⁿ cells; for large `n`, use `hypercube_weight`.

    Returns
    -------
    Target
        A target with one axis per bit. In formulas, `weight` is the sum of the bits.

    Examples
    --------
    >>> gm.evolve(gm.gibbs(gm.models.hypercube(n=10)), start="low").t_mix
    16
    """
    n = validate_site_count(checks.whole(n, "n", least=1))
    grid = _build_grid("x", n, Integers(0, 1))
    target = Target.of_logs(grid, np.zeros(grid.size), {"model": "hypercube", "set": {"n": n}})
    return target.replace(statistics={"weight": _count_ones}, symmetric=True, parameters={"n": n})
