"""Classifying the lines that begin with `#` as comments or table rows."""

import csv
import re
from collections import Counter
from collections.abc import Mapping
from typing import Literal

from gridmix.errors import InputError
from gridmix.tables.cells import SPREADSHEET_ERROR, is_logical, is_missing, quote_cell
from gridmix.tables.numerals import is_number

# A first cell such as #1 or #N/A is part of the table, whatever the other rows contain.
_COMMENT = re.compile(rf"\s*#(?![^\s,;|]*[,;|\t])(?<!(?={SPREADSHEET_ERROR})#)")
_SAMPLE_ROW_COUNT = 200


def find_comment_candidates(lines: list[str]) -> dict[int, str]:
    """Return the lines that may be comments, by line number. A line that ends a quoted cell is not."""
    candidates, is_quoted = {}, False
    for number, line in enumerate(lines, 1):
        toggles_quote = line.count('"') % 2 == 1
        if "#" in line and _COMMENT.match(line) and not (is_quoted and toggles_quote):
            candidates[number] = line
        else:
            is_quoted ^= toggles_quote
    return candidates


def find_table_rows(candidates: Mapping[int, str], lines: list[str], delimiter: str) -> list[int]:
    """Return the numbers of the `candidates` that are rows of the table in `lines`."""
    numbers = [number for number, line in enumerate(lines, 1) if line]
    if not candidates or not numbers:
        return []
    sample = [split_line(lines[number - 1], delimiter) for number in numbers[-_SAMPLE_ROW_COUNT:]]
    layout = _Layout(split_line(lines[numbers[0] - 1], delimiter), sample, delimiter)
    rows = []
    for number, line in candidates.items():
        kind = layout.classify_line(split_line(line, delimiter), is_above=number < numbers[0])
        if kind == "ambiguous":
            raise InputError(
                f"line {number}, {quote_cell(line.strip())}, may be a comment or a row; "
                "delete it if it is a comment, or put its first cell in double quotes"
            )
        if kind == "row":
            rows.append(number)
    return rows


class _Layout:
    """A table's width and column types, from its first row and a sample of its rows."""

    def __init__(self, first_row: list[str], sample: list[list[str]], delimiter: str) -> None:
        body = [cells for cells in sample if any(map(is_value, cells))]
        self.width = Counter(map(len, reversed(body or sample))).most_common(1)[0][0]
        body = [cells for cells in body if len(cells) == self.width]
        self.numeric_columns = [
            k for k in range(self.width) if 2 * sum(is_value(cells[k]) for cells in body) > len(body)
        ]
        self.has_header = not any(map(is_value, first_row))
        self.cells = {cell for cells in sample for cell in cells}
        self.is_spaced = delimiter == " "

    def classify_line(self, cells: list[str], *, is_above: bool) -> Literal["comment", "row", "ambiguous"]:
        """Classify a line whose first cell begins with `#`. With `is_above`, it precedes every row."""
        # A row may lack its last cells, except between spaces.
        if len(cells) != self.width and (self.is_spaced or len(cells) < 2):
            return "comment"
        label = cells[0][1:]
        has_space = not label or label[0].isspace()
        values = [
            cell
            for k, cell in enumerate(cells)
            if k and (k in self.numeric_columns or not self.numeric_columns)
        ]
        has_values = any(map(is_value, values))
        if is_above and self.has_header and (self.numeric_columns or has_space):
            return "comment"
        if 0 in self.numeric_columns:  # `# 5,99` and `#5 99` are rows that were commented out
            return "comment" if is_above or has_space or is_number(label) or not has_values else "ambiguous"
        if has_space:
            return "ambiguous" if has_values and len(cells) == self.width else "comment"
        if has_values or not (self.is_spaced or is_above or self.width == 1):
            return "row"
        if self.numeric_columns:
            return "row" if all(map(is_missing, values)) else "comment"
        # The table holds only names, as an edge list does.
        if label[0].isdigit() or not self.cells.isdisjoint(cells):
            return "row"
        return "comment" if is_above else "ambiguous"


def split_line(line: str, delimiter: str) -> list[str]:
    """Return the cells of one line, without the empty ones at its end."""
    line = line.expandtabs(1).strip() if delimiter == " " else line
    reader = csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
    cells = [cell.strip() for cell in next(reader, [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_value(cell: str) -> bool:
    """Return whether `cell` is a number or a logical value."""
    return is_number(cell) or is_logical(cell)
