"""Delimiter detection. The hard case is the comma, which may also be a decimal mark."""

import re
from typing import Literal

from gridmix.errors import InputError

# The number of columns that the caller expects.
type ColumnHint = Literal["one", "several", "unknown"]

_SAMPLE_LINES = 20  # from each end of the file
_SAMPLE_CHARACTERS = 2_000  # from the start of each line
# Quoted text, R's printed labels such as [1,] and networkx's attributes contain no delimiters.
_ENCLOSED = re.compile(r'"[^"]*"|\[\d*,\d*\]|\{.*\}')
_DECIMAL_COMMA = re.compile(r"(?<![^\s;|])[-+−]?\d+(?:\.\d{3})*,\d+(?:[eE][-+]?\d+|%)?(?![^\s;|])")


def detect_delimiter(lines: list[str], columns: ColumnHint) -> str:
    """Return a semicolon, tab or bar if most `lines` have one, else a non-decimal comma, else a space.

    Lines are sampled from both ends, so that a few titles or footnotes remain a minority.
    """
    end_lines = lines if len(lines) <= 2 * _SAMPLE_LINES else lines[:_SAMPLE_LINES] + lines[-_SAMPLE_LINES:]
    sample = [re.sub(r",\s+", ", ", _ENCLOSED.sub('"', line[:_SAMPLE_CHARACTERS])) for line in end_lines]
    # Exclude titles, unless every line is prose, as in a file with no numbers.
    data_lines = [line for line in sample if not _is_prose(line)] or sample
    comma_line_count = sum("," in _DECIMAL_COMMA.sub("", line) for line in data_lines)

    def count_lines_with(mark: str) -> int:
        return sum(mark in line.strip() for line in data_lines)

    mark = max(";\t|", key=count_lines_with)
    if count_lines_with(mark) >= max(len(data_lines) / 2, comma_line_count):
        return mark
    if comma_line_count >= len(data_lines) / 2:
        return ","
    if count_lines_with(",") >= len(data_lines) / 2 and _is_comma_delimited(sample, columns):
        return ","
    if count_lines_with(" ") >= len(data_lines) / 2:
        return " "
    return max("\t;", key=lambda mark: sum(mark in line for line in data_lines))  # one column, perhaps padded


def _is_prose(line: str) -> bool:
    """Return whether `line` is words separated only by spaces, as most titles are."""
    return bool(re.match(r"\s*[^\W\d_]{2}[^,;|\t]*$", line)) and not re.search(r"\s[-+]?[\d.]+\s*$", line)


def _is_comma_delimited(sample: list[str], columns: ColumnHint) -> bool:
    """Return whether `2,15` is two cells, in a file where most commas are between digits."""
    numeric = [line.strip() for line in sample if _DECIMAL_COMMA.search(line)]
    if any(
        re.search(r'[\d"]\s', line[: line.index(",")]) or re.search(r"\d\s+\S*\d", line) for line in numeric
    ):
        return False
    if columns == "several" or any("," in _DECIMAL_COMMA.sub("", line) for line in sample):
        return True
    integer_parts = [line.partition(",")[0] for line in numeric]
    if len(sample) > 1 and (
        all(whole.split()[-1] == "0" for whole in integer_parts)
        or any(re.search(r",0\d", line) for line in numeric)
        or any(line.strip().isdigit() for line in sample)
    ):
        return False
    if len(sample) <= 2:
        return sample[0].strip() in numeric
    if columns == "one" and not (
        sample[0].strip() in numeric and _is_row_index(integer_parts[:_SAMPLE_LINES])
    ):
        return False
    raise InputError(
        f"{numeric[0][:40]!r} may be one number or two; "
        "write decimals with a point, or put a space after each comma that separates cells"
    )


def _is_row_index(cells: list[str]) -> bool:
    return cells in ([str(first + k) for k in range(len(cells))] for first in (0, 1))
