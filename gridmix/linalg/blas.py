"""Limit BLAS to one thread in iterations whose calls are short."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module

lazy from threadpoolctl import ThreadpoolController

_lock, _limit, _active_count = threading.Lock(), ExitStack(), 0


@cache
def _get_controller() -> ThreadpoolController:
    import_module("scipy.linalg")  # the controller detects only the libraries that are already loaded
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread within the block.

    NumPy and SciPy each bundle a BLAS. In an iteration that calls both, their idle threads busy-wait and
    starve each other and the compiled loops.

    The limit is process-wide, so the first thread to enter sets it and the last to exit removes it.
    """
    global _active_count
    with _lock:
        if not _active_count:
            _limit.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _active_count += 1
    try:
        yield
    finally:
        with _lock:
            _active_count -= 1
            if not _active_count:
                _limit.close()
