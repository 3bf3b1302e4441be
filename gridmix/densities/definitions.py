"""The forms in which a user defines a function: a formula, a callable or an array."""

import os
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gridmix.arrays import Floats
from gridmix.errors import InputError

Definition = str | Callable[..., ArrayLike] | ArrayLike
# A "value" is used as it is. A "density" must be non-negative, and its log is taken.
Kind = Literal["value", "density"]


def is_array(definition: object) -> bool:
    """Return True if `definition` is neither a formula nor a callable."""
    return not isinstance(definition, str) and not callable(definition)


def as_array(values: object, description: str) -> Floats:
    """Return the user's `values` as float64. Error messages call them `description`."""
    if np.ma.is_masked(values):
        raise InputError(f"{description} has masked entries; give them a value, as in array.filled(0)")
    try:
        if np.iscomplexobj(array := np.asarray(values)):
            raise ValueError
        return array.astype(np.float64, copy=False)
    except TypeError, ValueError, OverflowError:
        kind = "a file" if isinstance(values, os.PathLike) else "not an array of real numbers"
        raise InputError(f"{description} is {kind}; give an array of real numbers") from None


def broadcast_result(values: object, description: str, shape: tuple[int, ...]) -> Floats:
    """Return the result of the function `description` as a read-only float64 array of `shape`."""
    try:
        if np.asarray(values).dtype.kind not in "biufO" or np.ma.is_masked(values):
            raise ValueError
        return np.broadcast_to(np.asarray(values, dtype=np.float64), shape)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{description} did not give one real number per point; return that") from None


def describe(definition: object) -> str:
    """Return the text under which a result's settings record `definition`."""
    if isinstance(definition, str | os.PathLike):
        return str(definition)
    name = getattr(definition, "__name__", "function").strip("<>") if callable(definition) else "array"
    return f"<{name}>"
