"""Exceptions and warnings. Each message is one line: the cause, then the fix."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_is_suppressed = ContextVar("is_quiet", default=False)


class GridmixError(Exception):
    """Base class of `InputError` and `LimitError`.

    Attributes
    ----------
    exit_status : int
        The exit status of a command that fails with this error.

    Examples
    --------
    >>> try:
    ...     gm.models.diagonal(A=-1)
    ... except gm.GridmixError as error:
    ...     print(type(error).__name__, error.exit_status)
    InputError 2
    """

    exit_status = 2


class InputError(GridmixError, ValueError):
    """An argument or a file is invalid or ambiguous.

    It is also a `ValueError`. The exit status is 2.

    Examples
    --------
    >>> try:
    ...     gm.models.diagonal(A=-1)
    ... except gm.InputError as error:
    ...     print(error)
    A is -1; give a number that is at least 0
    """


class LimitError(GridmixError):
    """A job exceeds a documented limit on size, memory or precision.

    The exit status is 3.

    Examples
    --------
    >>> try:
    ...     gm.models.hypercube(n=60)
    ... except gm.LimitError as error:
    ...     print(error.exit_status)
    3
    """

    exit_status = 3


class GridmixWarning(UserWarning):
    """The result is valid, but its grid may be too coarse for the target, or `save` omitted a picture.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     target = gm.models.diagonal(A=250, res=20)
    >>> caught[0].category is gm.GridmixWarning
    True
    """


def warn(message: str, stacklevel: int = 2) -> None:
    """Issue a `GridmixWarning`, unless the caller is inside `quiet`."""
    if not _is_suppressed.get():
        warnings.warn(message, GridmixWarning, stacklevel=stacklevel + 1)


@contextmanager
def quiet() -> Iterator[None]:
    """Suppress `warn` in this thread only. `warnings.catch_warnings` would affect every thread."""
    token = _is_suppressed.set(True)
    try:
        yield
    finally:
        _is_suppressed.reset(token)


class Interrupted(KeyboardInterrupt):
    """A `KeyboardInterrupt` during an analysis, with the partial result.

    Parameters
    ----------
    result : object
        The curve or the rows computed before the interrupt, in the analysis's usual result type. It is
        available as the attribute `result`.

    Examples
    --------
    >>> chain = gm.gibbs(gm.models.diagonal(A=2, res=10))
    >>> try:
    ...     run = gm.evolve(chain, steps=5)
    ... except gm.Interrupted as interrupt:
    ...     run = interrupt.result
    >>> len(run.tv)
    6
    """

    def __init__(self, result: Any) -> None:
        super().__init__("interrupted; the result so far is this exception's `result`")
        self.result = result
