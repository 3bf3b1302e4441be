"""Progress messages and partial results of long jobs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

__all__ = ["collecting", "watching"]

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)
_partial_results: ContextVar[dict[str, str] | None] = ContextVar("partial_results", default=None)


def report(text: str) -> None:
    """Send `text`, which describes the job's current activity, to the listener."""
    if (listener := _listener.get()) is not None:
        listener(text)


def known(key: str, text: str) -> None:
    """Record a partial result, such as "t_mix is at least 1,200", replacing any with the same `key`."""
    if (results := _partial_results.get()) is not None:
        results[key] = text
    report(text)


@contextmanager
def watching(listener: Callable[[str], None]) -> Iterator[None]:
    """Pass each progress message to `listener` for the duration of a `with` block.

    Parameters
    ----------
    listener : callable
        Called with each message, a single line of text. `print` is suitable.

    Examples
    --------
    >>> messages = []
    >>> with gm.progress.watching(messages.append):
    ...     result = gm.mixing_time(gm.gibbs(gm.models.diagonal(A=10)))
    >>> len(messages) > 0
    True
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def part() -> Iterator[None]:
    """Scope a subtask: discard the partial results that it adds when it ends, except on KeyboardInterrupt."""
    results = _partial_results.get() or {}
    retained = results.copy()
    try:
        yield
    except KeyboardInterrupt:
        retained = results.copy()
        raise
    finally:
        for key in results.keys() - retained.keys():
            del results[key]


@contextmanager
def collecting() -> Iterator[dict[str, str]]:
    """Collect partial results, such as bounds on the mixing time, for the duration of a `with` block.

    An enclosing block does not receive them. A nested block therefore keeps an auxiliary calculation, on
    another grid or from another start, separate from the main one.

    Yields
    ------
    dict of str to str
        The latest statement about each quantity. It is updated in place, so it survives an interrupt.

    Examples
    --------
    >>> with gm.progress.collecting() as known:
    ...     result = gm.mixing_time(gm.gibbs(gm.models.diagonal(A=10)))
    >>> any("t_mix is at least" in statement for statement in known.values())
    True
    """
    results: dict[str, str] = {}
    token = _partial_results.set(results)
    try:
        yield results
    finally:
        _partial_results.reset(token)
