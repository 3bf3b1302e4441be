"""The registry of the types that a saved run can contain.

A record refers to types only by these kind names, so a file cannot load other code, and a class can be
renamed or moved by changing its entry here. Kind names are part of the file format and never change.
"""

import pkgutil

_CLASSES = {
    "Run": "results.run:Run",
    "Mixing": "results.mixing:Mixing",
    "Spectrum": "results.spectrum:Spectrum",
    "Sweep": "api.comparison.sweep:Sweep",
    "Comparison": "api.comparison.compare:Comparison",
    "Check": "api.comparison.check_result:Check",
    "Hitting": "results.hitting:Hitting",
    "Coupling": "results.coupling:Coupling",
    "Pictures": "results.base:Pictures",
    "Panel": "targets.panels:Panel",
    "Interval": "grids.grid:Interval",
    "Graded": "grids.graded:Graded",
    "Integers": "grids.grid:Integers",
}
_TABLE_STEMS = {
    "Run": "tv",
    "Mixing": "autocorrelation",
    "Spectrum": "gaps",
    "Hitting": "survival",
    "Check": "residuals",
}

_KINDS = {f"gridmix.{path}": kind for kind, path in _CLASSES.items()}


def get_kind(value: object) -> str | None:
    """Return the kind name of `value` or of its nearest registered base class, or None."""
    class_paths = (f"{base.__module__}:{base.__qualname__}" for base in type(value).__mro__)
    return next((_KINDS[path] for path in class_paths if path in _KINDS), None)


def resolve_class(kind: str) -> type:
    """Import and return the class that is registered as `kind`."""
    result_class: type = pkgutil.resolve_name(f"gridmix.{_CLASSES[kind]}")
    return result_class


def get_table_filename(kind: str) -> str:
    """Return the name of the CSV file for a result of this `kind`."""
    return f"{_TABLE_STEMS.get(kind, kind.lower())}.csv"
