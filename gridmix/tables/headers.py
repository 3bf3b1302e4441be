"""Separating a table's titles and labels from its values. A mistyped or missing number is never a label."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import pairwise

from gridmix.errors import InputError
from gridmix.tables.cells import is_missing
from gridmix.tables.numerals import is_number, parse_number
from gridmix.tables.sheets import Row, strip_margin

# Whether the caller accepts a table with the given row and column counts.
type ShapePredicate = Callable[[int, int], bool]

TOTAL_LABEL = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)
INDEX_HEADER = re.compile(r"|index|Unnamed: 0")  # the header of pandas' and R's row numbers
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_SAMPLE_ROWS = 1_000
_R_COLUMN_LABEL = re.compile(r"\[,\d+\]")


def extract_table_rows(rows: list[Row]) -> list[Row]:
    """Return the rows below any titles, checked for equal width. A header like R's gets its corner cell."""
    rows = _join_printed_blocks(rows)
    rows = strip_margin(rows[_count_titles(rows) :])
    width = find_modal_width(rows)
    first = rows[0]
    if len(rows) > 1 and len(first.cells) == width - 1:
        first_column = [row.cells[0] for row in rows[1:]]
        is_named = are_names(first.cells) and _are_plausible_labels(first_column)
        is_numbered = first.cells == first_column and is_numbering(first_column)
        if is_named or is_numbered:
            rows[0] = add_corner(first)
        elif not any(map(is_number, first.cells)):
            rows = rows[1:]
    require_width(rows, width)
    return rows


def add_corner(header: Row) -> Row:
    """Return `header` with an empty cell prepended, above the row labels."""
    return Row(header.line, header.column - 1, ["", *header.cells])


def require_width(rows: Iterable[Row], width: int) -> None:
    """Raise `InputError` at the first of `rows` that does not have `width` cells."""
    for row in rows:
        if len(row.cells) != width:
            problem = "is empty" if len(row.cells) < width else "lies outside the table"
            location = row.describe_position(min(len(row.cells), width))
            raise InputError(
                f"the cell in {location} {problem}, as other rows have {width} "
                f"cells and this has {len(row.cells)}; give every row the same number"
            )


def find_labels(rows: list[Row], accepts_shape: ShapePredicate) -> tuple[bool, bool]:
    """Return whether the first row is a header, and whether the first column contains row labels."""
    corner, *top = rows[0].cells
    left = [row.cells[0] for row in rows[1:]]
    if top and left and not is_number(corner) and _has_both_labels(rows, top, left):
        has_header = has_row_labels = True
    else:
        has_header = bool(left) and are_names([corner, *top])
        has_row_labels = bool(top) and len(left) > 0 and are_names([corner, *left])
        has_header, has_row_labels = _resolve_numbering(rows, has_header, has_row_labels, accepts_shape)
    if has_header and top and TOTAL_LABEL.fullmatch(top[-1]):
        raise InputError(f"{rows[0].describe_cell(len(top))} labels totals; delete that column")
    if has_row_labels:
        reject_total_row(rows[-1])
    return has_header, has_row_labels


def reject_total_row(row: Row) -> None:
    """Raise `InputError` if the first cell of `row` is a label such as `Total`."""
    if TOTAL_LABEL.fullmatch(row.cells[0]):
        raise InputError(f"{row.describe_cell(0)} labels totals; delete that row")


def find_modal_width(rows: list[Row]) -> int:
    """Return the most common row width. A tie goes to the larger, so that the short row is reported."""
    widths = Counter(len(row.cells) for row in rows[:_SAMPLE_ROWS] if any(map(is_number, row.cells)))
    return max(widths, key=lambda width: (widths[width], width), default=len(rows[-1].cells))


def _join_printed_blocks(rows: list[Row]) -> list[Row]:
    """Concatenate horizontally the column blocks that R prints, one below another, for a wide matrix."""
    starts = [k for k, row in enumerate(rows) if _R_COLUMN_LABEL.fullmatch(row.cells[0])]
    if len(starts) < 2:
        return rows
    blocks = [rows[start:stop] for start, stop in pairwise([*starts, len(rows)])]
    if len({tuple(row.cells[0] for row in block[1:]) for block in blocks}) > 1:
        raise InputError("the printed blocks of columns have different rows; save the matrix with write.csv")
    return [
        first._replace(cells=first.cells + [cell for row in rest for cell in row.cells[k > 0 :]])
        for k, (first, *rest) in enumerate(zip(*blocks, strict=True))
    ]


def _count_titles(rows: list[Row]) -> int:
    """Count the title rows: leading rows of text that precede a header or a blank line, or have no number."""
    width, title_count = find_modal_width(rows), 0
    for i, (row, below) in enumerate(pairwise(rows)):
        has_header_width = len(row.cells) in (width, width - 1)
        is_text = not any(map(is_number, row.cells))
        if has_header_width and (is_text or not row.cells[0]) and any(map(is_number, below.cells)):
            if i and _is_mistyped_data(row, rows[i - 1], width):
                return i - 1
            # A single word is a title, unless it is the header of one column with R's row numbers.
            is_title = len(row.cells) == 1 < width and not is_numbering([r.cells[0] for r in rows[i + 1 :]])
            return i + is_title
        if not is_word(next(filter(None, row.cells), "")) or (len(row.cells) == width and not is_text):
            break
        if is_text or below.line > row.line + 1:
            title_count = i + 1
    return title_count


def _is_mistyped_data(row: Row, above: Row, width: int) -> bool:
    """Return whether `row` is data with only mistyped numbers (`about 0.5`) directly below a full header."""
    is_below_header = len(above.cells) == width and above.line + 1 == row.line and are_names(above.cells)
    return is_below_header and any(re.search(r"\d[.,．]\d", cell) for cell in row.cells)


def _has_both_labels(rows: list[Row], top: list[str], left: list[str]) -> bool:
    """Return whether `top` and `left` both contain labels, given a corner cell that is not a number."""
    if INDEX_HEADER.fullmatch(rows[0].cells[0]) and top[0] == "0" and is_numbering(top):
        return True
    if are_names(top):
        return (
            are_names(left) or bool(INDEX_HEADER.fullmatch(rows[0].cells[0])) or sorted(top) == sorted(left)
        )
    if len(set(top)) == len(top) > 1 and sorted(top) == sorted(left) and not any("." in cell for cell in top):
        return True
    if are_names(left):
        return not rows[0].cells[0] or (len(left) > 1 and is_numbering(top))
    # If the next row is evenly spaced too, the top row is data, and the corner is an invalid cell.
    are_numbered = is_numbering(top) and is_numbering(left)
    return are_numbered or (
        _are_plausible_labels(top) and _are_plausible_labels(left) and not is_evenly_spaced(rows[1].cells)
    )


def _resolve_numbering(
    rows: list[Row], has_header: bool, has_row_labels: bool, accepts_shape: ShapePredicate
) -> tuple[bool, bool]:
    """Return `has_header` and `has_row_labels`, updated for a first row or column of consecutive integers.

    It may be pandas' header or index, or data, and only the expected shape can distinguish them.
    """
    body = [row.cells[has_row_labels:] for row in rows[has_header:]]
    # The candidate layouts, by the row or column that each treats as numbering.
    layouts = {"": (has_header, has_row_labels)}
    if not has_header and len(body) > 1 and is_numbering(body[0]):
        layouts[f"row {rows[0].line}"] = (True, has_row_labels)
    if not has_row_labels and len(body) > 1 < len(body[0]) and is_numbering([cells[0] for cells in body]):
        layouts[f"column {rows[0].column}"] = (has_header, True)
    height, width = len(rows), len(rows[0].cells)
    accepted = [
        location for location, (top, left) in layouts.items() if accepts_shape(height - top, width - left)
    ]
    if len(accepted) < 2:
        return layouts[accepted[0] if accepted else ""]
    for location in filter(None, accepted):
        lines = body if location.startswith("row") else [*map(list, zip(*body, strict=True))]
        if _is_ambiguous_numbering(lines):
            raise InputError(
                f"{location} counts from {body[0][0]} and may be labels or data; "
                f"delete it if it is labels, or else write its first number as {body[0][0]}.0"
            )
    return has_header, has_row_labels


def _is_ambiguous_numbering(lines: list[list[str]]) -> bool:
    """Return whether the first of `lines` (rows or columns), which is 0, 1, … or 1, 2, …, may be labels."""
    first, others = lines[0], [cell for line in lines[1:_SAMPLE_ROWS] for cell in line]
    if first == ["0"]:
        # pandas names a column 0, and writes its values either all as integers or all with decimals.
        return len(others) > 1 and len(set(map(str.isdigit, others))) == 1
    if first[0] == "0":
        return len(first) + len(lines) > 4  # 0,1 over 1,0 is a table
    # 1,2,3 is common as data, so it is ambiguous only if it differs in form from the other values.
    return len(first) > 2 and (
        not any(map(str.isdigit, others)) or (len(first) > 4 and not is_evenly_spaced(lines[1]))
    )


def is_word(cell: str) -> bool:
    """Return whether `cell` is text, and not a number, a mistyped number or a missing-value marker."""
    mistyped = re.fullmatch(r"[-+]?\w?[.,．]+\d\S*|[-+]?\d+[.,．]\S*", cell)
    return not (is_number(cell) or mistyped or is_missing(cell) or _INFINITY.fullmatch(cell))


def are_names(cells: list[str]) -> bool:
    """Return whether `cells` include a word, and no number or empty cell."""
    return all(cell and not is_number(cell) for cell in cells) and any(map(is_word, cells))


def is_numbering(cells: list[str]) -> bool:
    """Return whether `cells` are consecutive integers from 0 or 1."""
    return cells[:1] in (["0"], ["1"]) and all(cell == str(i) for i, cell in enumerate(cells, int(cells[0])))


def is_evenly_spaced(cells: list[str]) -> bool:
    """Return whether `cells` are three or more numbers whose spacings agree within 5%."""
    values = [value for value in map(parse_number, cells) if value is not None]
    steps = [b - a for a, b in pairwise(values)]
    return len(values) == len(cells) > 2 and all(abs(step - steps[0]) < abs(steps[0]) / 20 for step in steps)


def _are_plausible_labels(cells: list[str]) -> bool:
    return are_names(cells) or is_numbering(cells) or is_evenly_spaced(cells)
