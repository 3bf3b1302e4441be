"""Arrays with named dimensions or labelled entries, as those of xarray and pandas have.

Neither library is a dependency, so their objects are recognised by their attributes.
"""

from collections.abc import Sequence
from typing import Any

from gridmix.errors import InputError

type Labels = tuple[tuple[str, ...] | None, ...]  # for each dimension, its text labels or None


def get_dimension_names(array: object) -> tuple[str, ...]:
    """Return the names of the dimensions; none if `array` has none, or only xarray's defaults."""
    names = tuple(map(str, getattr(array, "dims", ())))
    return () if all(name == f"dim_{index}" for index, name in enumerate(names)) else names


def get_labels(array: Any) -> Labels:
    """Return the text labels of each dimension of an xarray or pandas object."""
    if hasattr(array, "coords"):
        indexes = [array.indexes.get(name, ()) for name in array.dims]
    else:
        indexes = getattr(array, "axes", [])
    return tuple(
        tuple(index) if len(index) and all(isinstance(label, str) for label in index) else None
        for index in indexes
    )


def order_dimensions(array: Any, axis_names: Sequence[str], description: str) -> Any:
    """Return `array` with its dimensions in the order of `axis_names`, and numeric coordinates increasing."""
    if not (dimension_names := get_dimension_names(array)):
        return array
    if sorted(dimension_names) != sorted(axis_names):
        raise InputError(
            f"{description} has the dimensions {', '.join(dimension_names)}, and the axes are "
            f"{', '.join(axis_names)}; rename them to match, or give its .values to take them in order"
        )
    numeric_names = [name for name in axis_names if name in array.coords and array[name].dtype.kind in "iuf"]
    return (array.sortby(numeric_names) if numeric_names else array).transpose(*axis_names)
