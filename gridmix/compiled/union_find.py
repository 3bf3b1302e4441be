"""Union–find, for the connected components of a support."""

from gridmix.arrays import Ints
from gridmix.compiled.compiler import compiled, inlined


@inlined
def _root(parent: Ints, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@compiled
def unite(parent: Ints, first: Ints, second: Ints) -> None:
    """Put first[k] and second[k] in one set, for every k. A parent is never above its child."""
    for k in range(len(first)):
        one, other = _root(parent, first[k]), _root(parent, second[k])
        parent[max(one, other)] = min(one, other)


@compiled
def compress(parent: Ints) -> None:
    """Point every node at the lowest node of its set."""
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]
