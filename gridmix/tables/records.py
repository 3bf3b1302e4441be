"""Reading a text file or workbook with one record per row and an optional header."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.tables.cells import LOGICAL_VALUES, count_matches, is_logical, quote_cell
from gridmix.tables.comments import is_value, split_line
from gridmix.tables.delimiters import ColumnHint
from gridmix.tables.headers import (
    TOTAL_LABEL,
    add_corner,
    find_modal_width,
    is_numbering,
    is_word,
    require_width,
)
from gridmix.tables.numerals import is_number, read_numbers
from gridmix.tables.sheets import MAX_TITLE_ROWS, Row, Sheet, naming, read_cells, strip_margin

_DEFAULT_NAME = re.compile(r"V[1-9]\d*")
_IDENTIFIER_LIST = re.compile(r"\w+(,\w+)+")


@dataclass(frozen=True)
class Records:
    """Rows of up to `width` text cells. Only the columns that are parsed must be numeric."""

    file: Path
    sheet: Sheet
    header: list[str] | None
    rows: list[Row]
    width: int

    def get_cells(self, column_index: int) -> list[str]:
        """Return the text of a column, with an empty string for each row that is too short."""
        return [row.cells[column_index] if column_index < len(row.cells) else "" for row in self.rows]

    def parse_numbers(self, column_index: int) -> Floats:
        """Parse a column as finite numbers, with yes and true as 1, and no and false as 0."""
        cells = [LOGICAL_VALUES.get(cell.lower(), cell) for cell in self.get_cells(column_index)]
        with naming(self.file):
            self.sheet.require_unambiguous_points(self.rows, slice(column_index, column_index + 1))
            return read_numbers(
                cells, lambda i: self.describe_cell(i, column_index), self.sheet.marks or ".,"
            )[0]

    def describe_cell(self, row_index: int, column_index: int) -> str:
        name = (
            f" ({self.header[column_index]:.40})"
            if self.header and self.header[column_index].isprintable()
            else ""
        )
        return self.rows[row_index].describe_position(column_index) + name


def read_records(file: Path, columns: ColumnHint, expected_names: Collection[str]) -> Records:
    """Read a file that `check_input_file` accepted. `columns` decides whether `2,15` is one cell or two.

    `expected_names` are the names that the caller may look up. They distinguish the header from titles and
    comments.
    """
    names = {name.casefold() for name in expected_names}
    sheet = read_cells(file, columns, names)
    rows = strip_margin(sheet.rows[_count_titles(sheet, names) :])
    expects_no_header = any(map(_DEFAULT_NAME.fullmatch, expected_names))
    header = rows.pop(0) if _has_header(rows, expects_no_header) else None
    if not rows:
        raise InputError("the file has a header but no rows; add some")
    width = find_modal_width(rows)
    if header and len(header.cells) == width - 1:
        if _are_row_names([row.cells[0] for row in rows], sheet.delimiter):
            header = add_corner(header)
        elif width == 2 and not count_matches(header.cells, names):
            header = None  # a title
    width = len(header.cells) if header else width
    # A short row lacks its last cells, but with space delimiters the missing cells are unknown.
    require_width((row for row in rows if len(row.cells) > width or sheet.delimiter == " "), width)
    if total := next(filter(TOTAL_LABEL.fullmatch, rows[-1].cells), None):
        raise InputError(f"{quote_cell(total)} in row {rows[-1].line} labels totals; delete that row")
    headers = header.cells if header else None
    if not header and not expects_no_header:
        headers = _find_comment_header(sheet, rows[0].line, width, names)
    return Records(
        file, sheet, headers, _insert_missing_rows(header, rows, sheet) if width == 1 else rows, width
    )


def _is_name(cell: str) -> bool:
    return is_word(cell) and not is_logical(cell)


def _has_header(rows: list[Row], expects_no_header: bool) -> bool:
    """Return whether the first row is a header. `yes,no` above numbers is, and `5.1,setosa` may not be."""
    first = rows[0].cells
    pairs = list(zip(first, rows[1].cells, strict=False)) if len(rows) > 1 else []
    if any(is_word(cell) and is_number(below) for cell, below in pairs):
        return True
    return any(map(_is_name, first)) and not (expects_no_header and any(map(is_value, first)))


def _find_comment_header(
    sheet: Sheet, first_line: int, width: int, names: Collection[str]
) -> list[str] | None:
    """Return the header that numpy.savetxt writes as a comment: `width` words, some of them in `names`.

    Identifiers between commas are a header in any case, since prose is not written so.
    """
    comments = [text.strip().lstrip("#") for line, text in sheet.comments.items() if line < first_line]
    candidates = []
    for text in reversed(comments):
        cells = split_line(text, next((mark for mark in ",;\t|" if mark in text), " "))
        is_header = count_matches(cells, names) or _IDENTIFIER_LIST.fullmatch(text.strip())
        if is_header and len(cells) == width and all(map(is_word, cells)):
            candidates.append(cells)
    return max(candidates, key=lambda cells: count_matches(cells, names), default=None)


def _count_titles(sheet: Sheet, names: Collection[str]) -> int:
    """Count the rows above the header: the first full row of words with one of `names` or values below it."""
    rows, width = sheet.rows, find_modal_width(sheet.rows)
    candidates = []
    for i, (row, below) in enumerate(pairwise(rows[:MAX_TITLE_ROWS])):
        if not any(map(is_word, row.cells)):
            break
        # Between spaces no cell is empty, so a row of another length is prose.
        is_prose = sheet.delimiter == " " and (len(row.cells) > width or len(below.cells) != width)
        if is_prose or len(row.cells) < width - 1 or any(map(is_number, row.cells)):
            continue
        has_values_below = any(map(is_value, below.cells)) or not any(map(_is_name, below.cells))
        has_names = count_matches(row.cells, names) > 0
        if has_names or (has_values_below and not any(map(is_logical, row.cells))):
            candidates.append((not has_names, not has_values_below, i))
    if candidates:
        return min(candidates)[-1]
    # There is no header, or some of its names are numbers.
    is_spaced = sheet.delimiter == " "
    return next(
        i
        for i, row in enumerate(rows)
        if len(row.cells) == width or (len(row.cells) > width and not is_spaced) or not _is_name(row.cells[0])
    )


def _are_row_names(cells: list[str], delimiter: str) -> bool:
    """Return whether `cells` are R's headerless row names. In CSV, an extra cell is more often an error."""
    if len(set(cells)) < len(cells):
        return False
    return (
        is_numbering(cells) or all(map(is_word, cells)) or (delimiter != "," and all(map(str.isdigit, cells)))
    )


def _insert_missing_rows(header: Row | None, rows: list[Row], sheet: Sheet) -> list[Row]:
    """Insert an empty cell for each blank line of a single column, unless the whole file is double-spaced."""
    lines = [header, *rows] if header else rows
    gaps = [
        above.line + 1
        for above, below in pairwise(lines)
        if below.line > above.line + 1 and above.line + 1 not in sheet.comments
    ]
    if not gaps or 1 < len(gaps) == len(lines) - 1:
        return rows
    return sorted(rows + [Row(line, rows[0].column, [""]) for line in gaps])
