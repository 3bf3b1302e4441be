"""Running one compiled loop over several ranges at once.

The loops release the GIL, so Python's own threads serve; unlike OpenMP's, they survive a fork.
NUMBA_NUM_THREADS caps their number.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from numba import config

from gridmix import costs


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(config.NUMBA_NUM_THREADS)


def ranges(count: int, cost: float, multiple: int = 1) -> list[tuple[int, int]]:
    """Split 0:count at multiples of `multiple`, among as many threads as a job of `cost` seconds repays."""
    parts = max(1, min(config.NUMBA_NUM_THREADS, int(cost / costs.THREAD), count // multiple))
    cuts = [count * k // parts // multiple * multiple for k in range(parts)]
    return list(zip(cuts, [*cuts[1:], count], strict=True))


def each[Part, Value](loop: Callable[[Part], Value], parts: Sequence[Part]) -> list[Value]:
    """Run loop(part) for every part, each in its own thread."""
    others = [_pool(os.getpid()).submit(loop, part) for part in parts[1:]]
    try:
        own = loop(parts[0])
    finally:  # even after Ctrl-C, no thread may go on writing
        rest = [other.result() for other in others]
    return [own, *rest]


def total(loop: Callable[[int], float], parts: int) -> float:
    """The sum of loop(0), …, loop(parts − 1)."""
    if parts == 1:
        return loop(0)
    own, *rest = each(loop, range(parts))
    return own + sum(rest)
