"""Parsing numbers in cells: decimal points or commas, thousands separators, fractions and percentages."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal

import numpy as np

from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.tables.cells import quote_cell

_SPACES = " \u00a0\u202f\u2009'’"
_ROUNDING_SAMPLE_SIZE = 20_000


def _compile_pattern(mark: str, thousands: str) -> re.Pattern[str]:
    integer_part = rf"(?:[1-9]\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}})+|\d+)"
    digits = rf"[-+−]?(?:{integer_part}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d{{1,4}})?"
    return re.compile(rf"({digits})(?: ?/ ?(\d+)|[{_SPACES}]?(%))?", re.ASCII)


# For each decimal mark: the pattern of a number, and its translation to Python's syntax.
_PATTERNS = {".": _compile_pattern(".", ","), ",": _compile_pattern(",", ".")}
_TRANSLATIONS = {".": str.maketrans("−", "-", "," + _SPACES), ",": str.maketrans("−,", "-.", "." + _SPACES)}


def parse_number(cell: str, marks: Iterable[str] = ".,") -> float | None:
    """Return the value of `cell` under the first of the decimal `marks` that parses it, or None."""
    for mark in marks:
        if match := _PATTERNS[mark].fullmatch(cell):
            digits = match[1].translate(_TRANSLATIONS[mark])
            denominator = 100.0 if match[3] else float(match[2] or 1)
            return float(digits) / denominator if denominator else math.nan
    return None


def is_number(cell: str) -> bool:
    return parse_number(cell) is not None


def find_decimal_marks(cells: Iterable[str]) -> str:
    """Return the decimal marks that parse every number among `cells`, or both if neither does."""
    cells = list(cells)
    return (find_common_marks(cells) if "," in "".join(cells) else "") or ".,"


def find_common_marks(cells: Iterable[str]) -> str:
    """Return the decimal marks that fit every number among `cells`, which may be neither."""
    numbers = list(filter(is_number, set(cells)))
    return "".join(mark for mark in ".," if all(map(_PATTERNS[mark].fullmatch, numbers)))


def read_numbers(cells: list[str], locate: Callable[[int], str], marks: str = ".,") -> tuple[Floats, float]:
    """Return the finite values of `cells` and their rounding error. `locate` describes a cell by index."""
    mark, values = ".", None
    if "." in marks and "_" not in "".join(cells):  # Python would read 1_2 as 12
        with suppress(ValueError):
            values = np.array(cells, dtype=np.float64)
    if values is None:
        mark, parsed = _parse_with_common_mark(cells, locate, marks)
        values = np.array([parsed[cell] for cell in cells])
    if not (finite := np.isfinite(values)).all():
        index = int(finite.argmin())
        raise InputError(f"{quote_cell(cells[index])} in {locate(index)} is not finite; put a number there")
    return values, typed_rounding(values, cells.__getitem__, mark)


def typed_rounding(values: Floats, get_text: Callable[[int], str], mark: str = ".") -> float:
    """Return half a unit in the last written digit, estimated from a sample of the non-integer `values`.

    That digit is the finest one written, unless the file has a fixed number (three or more) of significant
    digits, as with %g and %e. It is then the last digit of the largest value. `get_text` maps an index to the
    value as written.
    """
    inexact = np.flatnonzero(values != np.rint(values))
    sample = map(get_text, inexact[:: len(inexact) // _ROUNDING_SAMPLE_SIZE + 1].tolist())
    decimals = [
        Decimal(match[1].translate(_TRANSLATIONS[mark])).scaleb(-2 if match[3] else 0)
        for match in map(_PATTERNS[mark].fullmatch, set(sample))
        if match and not match[2]
    ]
    if not decimals:
        return 0.0
    exponent = min(int(number.as_tuple().exponent) for number in decimals)
    digit_count = max(len(number.as_tuple().digits) for number in decimals)
    if digit_count >= 3:
        exponent = max(exponent, max(number.adjusted() for number in decimals) - digit_count + 1)
    return float(f"5e{exponent - 1}")


def _parse_with_common_mark(
    cells: list[str], locate: Callable[[int], str], marks: str
) -> tuple[str, dict[str, float]]:
    """Return the one of `marks` that parses all `cells`, and the value of each distinct cell under it."""

    def describe_cell(cell: str) -> str:
        return f"{quote_cell(cell)} in {locate(cells.index(cell))}"

    distinct = dict.fromkeys(cells)
    values_by_mark: dict[str, dict[str, float]] = {}
    mismatches = []
    for mark in marks:
        values_by_mark[mark] = {}
        for cell in distinct:
            if (value := parse_number(cell, mark)) is None:
                mismatches.append(cell)
                del values_by_mark[mark]
                break
            values_by_mark[mark][cell] = value
    if not values_by_mark:
        invalid = next((cell for cell in distinct if not is_number(cell)), None)
        if invalid == "":
            raise InputError(f"the cell in {locate(cells.index(invalid))} is empty; put a number there")
        if invalid is not None:
            raise InputError(f"{describe_cell(invalid)} is not a number; put a number there")
        if len(mismatches) == 1:
            raise InputError(
                f"{describe_cell(mismatches[0])} has the wrong decimal mark; write it with {marks!r}"
            )
        raise InputError(
            f"{' and '.join(map(describe_cell, mismatches))} have different decimal marks; use only one"
        )
    if len(values_by_mark) == 2 and (ambiguous := next((cell for cell in distinct if "," in cell), None)):
        raise InputError(
            f"the comma of {describe_cell(ambiguous)} may mark decimals or thousands; "
            "save the file with decimal points and no thousands separators"
        )
    return next(iter(values_by_mark.items()))
