"""The one set of options under which every loop is compiled."""

from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.core.registry import CPUDispatcher

from gridmix.compiled.cache import LoopCache

# Full fastmath would assume that nothing is NaN or infinite, and the loops rely on both.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "nogil": True, "nopython": True}
_OPTIONS |= {"no_cfunc_wrapper": True}  # no loop is passed as a C pointer

# Masses below this become zero: arithmetic on subnormal numbers stalls many processors.
TINY = 1e-280


class _Loop(CPUDispatcher):  # type: ignore[misc]
    """Numba compiles a function again for each constant that a caller passes. This compiles it once."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """A loop that Python calls, compiled at its first use and cached on disk."""
    loop = _Loop(function, targetoptions=_OPTIONS)
    loop._cache = LoopCache(function)
    return cast(Function, loop)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a loop, compiled into each loop that calls it. A tile's width cannot be its argument."""
    options = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, _Loop(function, targetoptions=options))
