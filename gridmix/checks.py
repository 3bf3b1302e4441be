"""Validation of single arguments, shared by the public functions. `name` is the argument's name in errors."""

import math
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any
lazy import difflib

lazy import numpy as np

from gridmix.errors import InputError, LimitError
lazy from gridmix.formulas.formula import number

MAX_STEPS = 10**150


def shown(value: object) -> str:
    """Return `repr(value)` on one line, truncated for an error message."""
    return " ".join(repr(value.item() if isinstance(value, np.generic) else value).split())[:60]


def real(value: Any, name: str, *, least: float = -math.inf) -> float:
    """Return `value`, a number or a constant formula, as a finite float that is at least `least`."""
    try:
        if np.iscomplexobj(value) or np.ndim(value):
            raise TypeError
        result = number(value, name) if isinstance(value, str) else float(value)
    except InputError:
        raise
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name} is {shown(value)}; give a number") from None
    if not math.isfinite(result):
        raise InputError(f"{name} is {result}; give a finite number")
    if result < least:
        raise InputError(f"{name} is {result:g}; give a number that is at least {least:g}")
    return result


def positive(value: object, name: str) -> float:
    """Return `value` as a finite float greater than 0."""
    if (result := real(value, name)) <= 0:
        raise InputError(f"{name} is {result:g}; give a number above 0")
    return result


def whole(value: object, name: str, *, least: float = -math.inf) -> int:
    """Return `value` as an integer that is at least `least`. Integral floats such as 1e6 are accepted."""
    result = real(value, name, least=least)
    if isinstance(value, Integral) or (isinstance(value, str) and value.isascii() and value.isdigit()):
        return int(value)  # exact beyond the 53 bits of a float
    if not result.is_integer():
        raise InputError(f"{name} is {result:g}; give a whole number")
    return int(result)


def parameters(values: object, axes: Collection[str]) -> dict[str, float]:
    """Return a formula's parameter `values` as floats by name. No name may shadow one of `axes`."""
    if values is None:
        return {}
    if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
        raise InputError(f"the parameters are {shown(values)}; give a dict of names and numbers")
    if conflicts := [name for name in values if name in axes]:
        raise InputError(f"{conflicts[0]} names both an axis and a parameter; rename one of them")
    return {name: real(value, name) for name, value in values.items()}


def choice(value: object, name: str, choices: Collection[str], hint: str | None = None) -> str:
    """Return `value` if it is one of `choices`. `hint` replaces the error's closest-match suggestion."""
    if isinstance(value, str) and value in choices:
        return value
    if hint is None:
        matches = difflib.get_close_matches(str(value), choices, 1)
        hint = f"did you mean {matches[0]}? " if matches else ""
    raise InputError(f"unknown {name} {shown(value)}; {hint}choose from {', '.join(choices)}")


def listed(value: Any) -> list[Any]:
    """Return the items of an iterable or of comma-separated text. Any other `value` is a single item."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    try:
        return list(value)
    except TypeError:
        return [value]


def checked_step(value: object, name: str) -> int:
    """Return `value` as an integer step count in [0, MAX_STEPS]."""
    if (step := whole(value, name, least=0)) > MAX_STEPS:
        raise LimitError(f"{name} is past the limit of {MAX_STEPS:.0e}; give a smaller one")
    return step
