"""The named columns of in-memory tables. Their libraries are recognised by attribute, and never imported."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

type NamedColumns = list[tuple[str, object]]


def get_named_columns(source: Any, expected_names: Collection[str] = ()) -> NamedColumns | None:
    """Return the columns of a mapping, data frame, Arrow table, structured array or labelled xarray.

    The result is None if `source` has no column names. Where both dimensions of an xarray have labels, the
    one with the most `expected_names` names the columns.
    """
    if hasattr(source, "data_vars"):  # xarray.Dataset
        arrays = ((str(name), source[name]) for name in source.variables)
        return [
            column
            for name, array in arrays
            for column in _split_by_label(array, expected_names) or [(name, array)]
            if name in source.data_vars or name in expected_names
        ]
    if hasattr(source, "dims"):
        return _split_by_label(source, expected_names)
    if hasattr(source, "column_names"):  # Arrow, whose `columns` are the arrays
        return [(name, source.column(k)) for k, name in enumerate(source.column_names)]
    if hasattr(type(source), "collect"):  # polars.LazyFrame
        source = source.collect()
    if isinstance(source, np.ndarray):
        keys = source.dtype.names
    else:
        keys = source if isinstance(source, Mapping) else getattr(source, "columns", None)
    return None if keys is None else [(str(key), source[key]) for key in keys]


def _split_by_label(array: Any, expected_names: Collection[str]) -> NamedColumns | None:
    """Split a two-dimensional DataArray along the dimension that has text labels."""
    coordinates = [c for c in array.coords.values() if c.ndim == 1 and c.dtype.kind in "OSUT"]
    if array.ndim != 2 or not coordinates:
        return None

    def get_labels(coordinate: Any) -> list[str]:
        return [str(label) for label in np.asarray(coordinate.values, dtype=object).astype(str)]

    def rank_coordinate(coordinate: Any) -> tuple[int, int]:
        return len({*get_labels(coordinate)} & {*expected_names}), array.get_axis_num(coordinate.dims[0])

    coordinate = max(coordinates, key=rank_coordinate)
    if rank_coordinate(coordinate) == (0, 0):  # the labels are those of the rows
        return None
    return list(zip(get_labels(coordinate), array.transpose(*coordinate.dims, ...).values, strict=True))
