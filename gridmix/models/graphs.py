"""Interaction graphs of spin systems, from a name, a file or a collection of edges."""

import itertools
import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

from gridmix import checks
from gridmix.errors import InputError, LimitError, warn
from gridmix.grids.grid import MAX_AXES
from gridmix.limits import count
from gridmix.tables.edges import read_edges
from gridmix.tables.pairs import in_order

_GRAPH_FORMS = "path:N, cycle:N, complete:N, lattice:RxC, torus:RxC or a file of edges"
_DIMENSIONS_BY_FAMILY = {"path": 1, "cycle": 1, "complete": 1, "lattice": 2, "torus": 2}

type Couplings = dict[tuple[int, int], float]
type _WeightedEdge = tuple[Hashable, Hashable, object]


def parse_graph(graph: object, report_note: Callable[[str], None] = warn) -> tuple[int, Couplings]:
    """Return the number of sites of `graph`, and the weight of each edge (i, j) with i < j.

    Sites are indexed in numerical order if all are integers, and otherwise in order of first appearance.
    `report_note` is called with each warning about how a file was parsed.
    """
    if isinstance(graph, str) and (
        match := re.fullmatch(r"(\w+):(\d{1,9})(?:[x×](\d{1,9}))?", graph.strip())
    ):
        site_count, edges = _build_named_graph(match[1], [int(size) for size in match.groups()[1:] if size])
        return site_count, {(min(edge), max(edge)): 1.0 for edge in edges if edge[0] != edge[1]}
    if isinstance(graph, str | os.PathLike):
        if not os.path.exists(os.path.expanduser(graph)):  # noqa: PTH110, PTH111 (these accept any string)
            raise InputError(
                f"graph {str(graph)!r:.60} is neither a known form nor a file; give {_GRAPH_FORMS}"
            )
        sites, weights = _collect_edges(read_edges(graph, report_note))
    else:
        sites, weights = _collect_edges(_iter_weighted_edges(graph), getattr(graph, "nodes", ()))
    site_indices = {site: index for index, site in enumerate(in_order(sites))}
    couplings: Couplings = {}
    for edge, weight in weights.items():
        i, j = sorted(site_indices[site] for site in edge)
        if i != j:  # a self-loop only adds a constant to the log density
            couplings[i, j] = weight
    return validate_site_count(len(sites)), couplings


def _collect_edges(
    edges: Iterable[_WeightedEdge], nodes: Iterable[Hashable] = ()
) -> tuple[list[Hashable], dict[tuple[Hashable, Hashable], float]]:
    """Return the sites in order of first appearance, and the edge weights. A duplicate edge counts once."""
    sites: dict[Hashable, None] = dict.fromkeys(nodes)
    weights: dict[tuple[Hashable, Hashable], float] = {}
    try:
        for source, target, raw_weight in edges:
            edge_name = f"the edge from {checks.shown(source)} to {checks.shown(target)}"
            weight = checks.real(raw_weight, f"the weight of {edge_name}")
            first_weight = weights.get((target, source), weights.setdefault((source, target), weight))
            if first_weight != weight:
                raise InputError(
                    f"graph gives {edge_name} the weights {first_weight:g} and {weight:g}; give one weight"
                )
            sites |= {source: None, target: None}
            if len(sites) > MAX_AXES:
                raise LimitError(
                    f"graph has over {MAX_AXES} sites, and so too many states; use about 25 sites or fewer"
                )
    except InputError:
        raise
    except TypeError, ValueError:
        raise InputError(
            f"graph is not a list of pairs; give one, a dict from pairs to weights, or {_GRAPH_FORMS}"
        ) from None
    return list(sites), weights


def _iter_weighted_edges(graph: object) -> Iterator[_WeightedEdge]:
    """Yield (source, target, weight) for a networkx graph or edge view, a mapping or an iterable of pairs."""
    edges: Any = getattr(graph, "edges", graph)
    if callable(getattr(edges, "data", None)):  # networkx
        if any(len(edge) > 2 for edge in edges):
            raise InputError("graph is a multigraph; merge its parallel edges into weights")
        yield from edges.data("weight", default=1.0)
    elif isinstance(edges, Mapping):
        yield from ((source, target, weight) for (source, target), weight in edges.items())
    else:
        yield from ((source, target, 1.0) for source, target in edges)


def validate_site_count(site_count: int) -> int:
    """Return `site_count` if it is between 1 and `MAX_AXES`, and raise otherwise."""
    if site_count < 1:
        raise InputError("graph has no sites; give at least one")
    if site_count > MAX_AXES:
        state_count = count(2**site_count) if site_count < 1000 else f"2^{site_count}"
        raise LimitError(
            f"{site_count} sites give {state_count} states, too many for memory; use about 25 sites or fewer"
        )
    return site_count


def _build_named_graph(family: str, sizes: list[int]) -> tuple[int, set[tuple[int, int]]]:
    """Return the site count and the edges of `family:sizes`. Small cycles have self-loops and duplicates."""
    if _DIMENSIONS_BY_FAMILY.get(family) != len(sizes):
        raise InputError(f"unknown graph {family}:{'x'.join(map(str, sizes))}; give {_GRAPH_FORMS}")
    row_count, column_count = [1, *sizes][-2:]
    site_count = validate_site_count(row_count * column_count)
    if family == "complete":
        return site_count, set(itertools.combinations(range(site_count), 2))
    is_periodic = family in ("cycle", "torus")
    return site_count, {
        (row * column_count + column, next_row % row_count * column_count + next_column % column_count)
        for row, column in itertools.product(range(row_count), range(column_count))
        for next_row, next_column in ((row + 1, column), (row, column + 1))
        if is_periodic or (next_row < row_count and next_column < column_count)
    }
