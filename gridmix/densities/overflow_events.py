"""Counting the floating-point overflows during a call: in NumPy, in scipy.special and in Python's floats."""

import ctypes
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

_ALL_FLAGS = 0x3F  # covers C's floating-point exception flags on x86 and ARM, whose positions differ
_UNRESERVED_TOOL_IDS = (3, 4)  # of sys.monitoring; the others are for debuggers, coverage and profilers
_LOCK = threading.Lock()  # sys.monitoring and the warning filters belong to the whole process


def count_overflows(call: Callable[[], object]) -> int:
    """Return a count that rises with each overflow in `call`. One overflow may be counted more than once."""
    events: list[str] = []
    with (
        _LOCK,
        np.errstate(all="ignore", over="call", call=lambda kind, _flags: events.append(kind)),
        _record_scipy_overflows(events),
        _record_silent_overflows(events),
    ):
        call()
    return len(events)


@contextmanager
def _record_scipy_overflows(events: list[str]) -> Iterator[None]:
    """Record overflows in scipy.special, which has a separate error state, if it has been imported."""
    if (special := sys.modules.get("scipy.special")) is None:
        yield
        return
    with warnings.catch_warnings(record=True, action="always") as caught, special.errstate(overflow="warn"):
        yield
    events += [str(entry.message) for entry in caught if entry.category is special.SpecialFunctionWarning]


@contextmanager
def _record_silent_overflows(events: list[str]) -> Iterator[None]:
    """Record the overflows that raise no error, by monitoring this thread's calls and returns.

    A product of Python floats only sets the processor's status flag, which NumPy's next call clears.
    scipy.special.gamma only returns infinity.
    """
    library, thread_id = _load_c_library(), threading.get_ident()
    flag = _read_flags(library, sys.float_info.max) & ~_read_flags(library, 0.1) if library else 0

    def poll_flag(*_event: object) -> None:
        if library and threading.get_ident() == thread_id and library.fetestexcept(flag):
            events.append("status flag")
            library.feclearexcept(flag)

    def inspect_call(_code: object, _offset: int, function: object, argument: object) -> None:
        poll_flag()
        if threading.get_ident() == thread_id and _is_result_infinite(function, argument):
            events.append("infinite result")

    monitoring = sys.monitoring
    tool_id = next((i for i in _UNRESERVED_TOOL_IDS if monitoring.get_tool(i) is None), None)
    if tool_id is None:
        yield
        return
    monitoring.use_tool_id(tool_id, "gridmix")
    try:
        monitoring.register_callback(tool_id, monitoring.events.CALL, inspect_call)
        monitoring.register_callback(tool_id, monitoring.events.PY_RETURN, poll_flag)
        monitoring.set_events(tool_id, monitoring.events.CALL | monitoring.events.PY_RETURN)
        yield
    finally:
        monitoring.free_tool_id(tool_id)


def _is_result_infinite(function: object, argument: object) -> bool:
    """Return True if a unary ufunc is +inf at a finite `argument` above 1, where none has a pole."""
    if not isinstance(function, np.ufunc) or (function.nin, function.nout) != (1, 1):
        return False
    values = np.asarray(argument)
    return values.dtype.kind in "fi" and bool(
        np.any((values > 1) & (values < np.inf) & (function(values) == np.inf))
    )


def _read_flags(library: ctypes.CDLL, factor: float) -> int:
    """Return the status flags that squaring `factor` sets. For 0.1 that is only the inexact flag."""
    library.feclearexcept(_ALL_FLAGS)
    factor *= factor
    return int(library.fetestexcept(_ALL_FLAGS))


@cache
def _load_c_library() -> ctypes.CDLL | None:
    """Return the library that has the functions of <fenv.h>, if there is one."""
    try:
        library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    except OSError:
        return None
    return library if hasattr(library, "fetestexcept") else None
