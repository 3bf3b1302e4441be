"""Several observed functions in one result. Each has an entry; the result's own fields repeat the first."""

from collections.abc import Sequence

from gridmix.grids.cell_function import Definition
from gridmix.results.base import Record
from gridmix.targets.target import describe
lazy from gridmix.results.mixing import Mixing
lazy from gridmix.results.run import Run

LAGS = 200  # the largest lag of an autocorrelation


def setting(functions: Sequence[Definition]) -> str | list[str] | None:
    """Return the `observe` setting: the description of one function, a list for several, or None."""
    names = [describe(function) for function in functions]
    return names[0] if len(names) == 1 else names or None


def fields(functions: Sequence[Definition], numbers: Sequence[Record]) -> Record:
    """Return a result's fields, given the `numbers` of each of `functions`."""
    if not functions:
        return {}
    names = [describe(function) for function in functions]
    names = [name if names.count(name) == 1 else f"{name} #{k}" for k, name in enumerate(names, 1)]
    records = (
        {"name": name, **values, "errors": {}, "unsettled": {}}
        for name, values in zip(names, numbers, strict=True)
    )
    return {**numbers[0], "observables": tuple(records)}


def entries(result: Mixing | Run) -> Sequence[Record]:
    """Return `result.observables`, which a run saved by gridmix 0.1 has only as fields."""
    if result.observables or result.observed_stationary is None:
        return result.observables or ()
    return [vars(result) | {"name": result.settings["observe"]}]


def column_name(key: str, name: str, count: int) -> str:
    """Return the column name of curve `key` for the function `name`, which is one of `count`."""
    return key if count == 1 else f"{key}[{name}]"


def get_columns(result: Mixing | Run, key: str) -> Record:
    """Return the curve `key` of each function that has it, as columns of a table."""
    records = entries(result)
    return {
        column_name(key, entry["name"], len(records)): entry[key]
        for entry in records
        if entry[key] is not None
    }
