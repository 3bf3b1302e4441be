"""Reading a text file or workbook as rows of text cells."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

lazy import chardet

from gridmix.errors import GridmixError, InputError, LimitError
from gridmix.limits import require_memory
from gridmix.tables import formats
from gridmix.tables.cells import count_matches, quote_cell
from gridmix.tables.comments import find_comment_candidates, find_table_rows
from gridmix.tables.delimiters import ColumnHint, detect_delimiter
from gridmix.tables.numerals import find_common_marks, find_decimal_marks, is_number

MAX_TEXT_BYTES = 1_000_000_000  # size of a text file; 5,000×5,000 numbers at full precision fit
MAX_TEXT_CELLS = 30_000_000  # cells in a text file, each temporarily stored as a string
MAX_TITLE_ROWS = 100  # rows that are searched for a header

type PathLike = str | os.PathLike[str]

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_BYTES_PER_CELL, _BYTES_PER_ROW = 90, 250  # of the Python strings and lists that hold them
_TEXT_COPY_COUNT = 3  # the bytes, the text and its lines are held at once
_QUOTED_EMPTY_CELL = '""'  # how pandas writes a missing value in a single column
_CELL_CONTENT = re.compile(r'[^\s,;|"\x1a]')
_TWO_NAME_COMMENT = re.compile(r"#\s*[^\W\d]\w*,[^\W\d]\w*\s*")  # numpy.savetxt's header="x,y"


class Row(NamedTuple):
    """A row's cells without trailing empty ones. `line` and `column` locate the first cell, from 1."""

    line: int
    column: int
    cells: list[str]

    def describe_position(self, index: int) -> str:
        """Return the position in the file of the cell at `index`, for an error message."""
        return f"row {self.line}, column {self.column + index}"

    def describe_cell(self, index: int) -> str:
        """Return the quoted text and the position of the cell at `index`."""
        return f"{quote_cell(self.cells[index])} in {self.describe_position(index)}"


@dataclass(frozen=True)
class Sheet:
    """A file's rows, its delimiter (empty for a workbook), and its comments by line number."""

    rows: list[Row]
    delimiter: str
    comments: dict[int, str]

    @cached_property
    def marks(self) -> str:
        """The decimal marks that parse all the file's numbers; empty if they conflict."""
        cells = (cell for row in self.rows for cell in row.cells)
        if self.delimiter == ";":
            return find_common_marks(cells)
        return find_decimal_marks(cells) if self.delimiter else "."

    def require_unambiguous_points(self, rows: list[Row], columns: slice = slice(None)) -> None:
        """Reject `1.500` between semicolons, which locales with decimal commas write for 1500."""
        if self.delimiter != ";" or self.marks != ".,":
            return
        for row in rows:
            for k in range(len(row.cells))[columns]:
                if "." in (cell := row.cells[k]) and is_number(cell):
                    raise InputError(
                        f"the point of {row.describe_cell(k)} may mark decimals or thousands; "
                        f"write {cell}0 for decimals, or {cell.replace('.', '')} for thousands"
                    )


@contextmanager
def check_input_file(path: PathLike) -> Iterator[Path]:
    """Yield `path` if it is a non-empty file, and prefix it to each error raised in the block."""
    with naming(path):
        file = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises on an unknown user)
        if not file.exists():
            raise InputError("there is no such file; check the path")
        if not file.is_file():
            raise InputError(f"this is {'a directory' if file.is_dir() else 'a stream'}; give a saved file")
        if file.suffix.lower() == ".numbers":
            raise InputError("a Numbers document cannot be read; export the sheet as CSV")
        if not file.stat().st_size:
            raise InputError("the file is empty; save the table in it")
        yield file


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Prefix `path` to each `GridmixError` raised in the block, and convert `OSError` to `InputError`."""
    name = " ".join(str(path).splitlines())
    try:
        yield
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}; check the path and its permissions") from None
    except GridmixError as error:
        raise type(error)(f"{name}: {error}") from None


def read_sheet(file: Path, columns: ColumnHint) -> Sheet:
    """Return `read_cells(file, columns)`, for a caller that parses every number in the file."""
    sheet = read_cells(file, columns)
    sheet.require_unambiguous_points(sheet.rows)
    return sheet


def read_cells(file: Path, columns: ColumnHint, names: Collection[str] = ()) -> Sheet:
    """Return the file's rows, at least one, without blank rows, comments or leading empty columns.

    In a workbook, read the first sheet whose header has the most of the case-folded `names`.
    """
    if file.suffix.lower() in formats.WORKBOOK_SUFFIXES:
        rows = max(
            formats.read_workbook(file, MAX_TEXT_BYTES),
            key=lambda rows: max(count_matches(cells, names) for cells in rows[:MAX_TITLE_ROWS]),
            default=[],
        )
        return _build_sheet(enumerate(rows, 1), "", {})
    lines = _read_lines(file)
    comments = find_comment_candidates(lines)
    for number in comments:
        lines[number - 1] = ""
    if not any(lines):
        raise InputError(
            "the file holds no table outside # comments; save one, or quote cells that begin with #"
        )
    if any(map(_TWO_NAME_COMMENT.fullmatch, comments.values())):
        columns = "several"
    delimiter = detect_delimiter(list(filter(None, lines)), columns)
    for number in find_table_rows(comments, lines, delimiter):
        lines[number - 1] = comments.pop(number)
    return _build_sheet(_split_lines(lines, delimiter), delimiter, comments)


def _split_lines(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number and cells."""
    if delimiter == " ":
        lines = [line.expandtabs(1).strip() for line in lines]
    # A run of spaces is one delimiter, so space-delimited cells are counted by splitting.
    cell_count = sum(len(line.split()) if delimiter == " " else line.count(delimiter) + 1 for line in lines)
    if cell_count > MAX_TEXT_CELLS:
        raise LimitError(
            f"{cell_count:,} cells are past the limit of {MAX_TEXT_CELLS:,} for text; save as .npy"
        )
    require_memory(
        _BYTES_PER_CELL * cell_count + _BYTES_PER_ROW * len(lines), "reading it", "save it as .npy"
    )
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for raw in reader:
            yield line, raw
            # The last line is empty, so only an unclosed quote extends into it.
            if raw and reader.line_num == len(lines):
                raise csv.Error
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"a cell in row {line} does not end; close its quotes") from None


def _build_sheet(
    raw_rows: Iterable[tuple[int, list[str]]], delimiter: str, comments: dict[int, str]
) -> Sheet:
    rows, empty_cell_lines = [], []
    for line, raw in raw_rows:
        row = list(map(str.strip, raw))
        while row and not row[-1]:
            row.pop()
        if row:
            rows.append(Row(line, 1, row))
        elif raw:
            empty_cell_lines.append(line)
    if not rows:
        raise InputError("the file holds no table; save one in it")
    rows = strip_margin(rows)
    if empty_cell_lines and all(len(row.cells) == 1 for row in rows):
        rows = sorted(
            rows + [Row(line, rows[0].column, [""]) for line in empty_cell_lines if line > rows[0].line]
        )
    return Sheet(rows, delimiter, comments)


def strip_margin(rows: list[Row]) -> list[Row]:
    """Return `rows` without the leading columns that are empty in all of them."""
    if any(row.cells[0] for row in rows):
        return rows
    margins = (next((i for i, cell in enumerate(row.cells) if cell), 0) for row in rows)
    return drop_columns(rows, min(margins))


def drop_columns(rows: list[Row], count: int) -> list[Row]:
    """Return `rows` without their first `count` cells."""
    return [Row(line, column + count, cells[count:]) for line, column, cells in rows]


def _read_lines(file: Path) -> list[str]:
    """Return the file's lines, followed by an empty one.

    Lines outside the table are replaced by empty strings, which preserves the line numbers.
    """
    data = formats.read_bytes(file, MAX_TEXT_BYTES)
    require_memory(
        _TEXT_COPY_COUNT * len(data) + _BYTES_PER_ROW * data.count(b"\n"), "reading it", "save it as .npy"
    )
    encoding = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError("the file is not readable text; save the table as CSV in UTF-8")
    text = io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace").read()
    if (offset := text.find("\0")) >= 0:  # it would invisibly split one text level into two
        raise InputError(f"row {text.count('\n', 0, offset) + 1} contains a null character; remove it")
    lines = [
        line if _CELL_CONTENT.search(line) or line == _QUOTED_EMPTY_CELL else ""
        for line in unicodedata.normalize("NFC", text).split("\n")
    ]
    if re.match(r'"?sep=.', lines[0], re.IGNORECASE):
        lines[0] = ""
    return [*lines, ""]
