"""Reading a graph from a file with one edge per row."""

import re
from collections.abc import Callable
from typing import NamedTuple

from gridmix.errors import InputError, warn
from gridmix.tables.cells import quote_cell
from gridmix.tables.headers import INDEX_HEADER, add_corner, are_names, is_numbering, require_width
from gridmix.tables.numerals import is_number, read_numbers
from gridmix.tables.pairs import (
    MAX_PAIR_TITLE_ROWS,
    find_endpoint_columns,
    find_weight_column,
    get_cell,
    parse_pairs,
)
from gridmix.tables.sheets import PathLike, Row, check_input_file, read_sheet, strip_margin

_ATTRIBUTES = re.compile(r"\{.*\}")
_WEIGHT_ATTRIBUTE = re.compile(r"""['"]weight['"]: (?:np\.\w+\()?([^,)}]*)""")


class Edge(NamedTuple):
    source: str
    target: str
    weight: float = 1.0


def read_edges(path: PathLike, report_note: Callable[[str], None] = warn) -> list[Edge]:
    """Return the edges in file order: two vertex names, and a weight if there is a third column.

    `report_note` is called if a first row that may be pandas' header is read as an edge.
    """
    with check_input_file(path) as file:
        sheet = read_sheet(file, "several")
        rows = [_extract_weight_attribute(row, sheet.delimiter) for row in sheet.rows]
        rows = strip_margin(rows[_count_titles(rows) :])
        if _lacks_corner(rows):
            rows[0] = add_corner(rows[0])
        is_indexed = len(rows[0].cells) > 2 and bool(INDEX_HEADER.fullmatch(rows[0].cells[0]))
        header = rows.pop(0) if is_indexed or _is_header(rows, sheet.delimiter) else None
        if not rows:
            raise InputError("the file has a header but no edges; add one row for each edge")
        may_be_header = not header and _is_pandas_numbering(rows[0], sheet.delimiter)
        if may_be_header and not _is_first_edge_repeated(rows):
            first_row = quote_cell(", ".join(rows[0].cells))
            report_note(
                f"row {rows[0].line} of {file.name}, {first_row}, is read as an edge, "
                "but may be pandas' header; name the columns source, target (in place of that row if it is)"
            )
        endpoints = (header and find_endpoint_columns(header.cells)) or (int(is_indexed), is_indexed + 1)
        pairs = parse_pairs(rows, (min(endpoints), max(endpoints)))
        if header:
            require_width((row for row in rows if len(row.cells) > len(header.cells)), len(header.cells))
            weight_index = find_weight_column(header, rows, endpoints)
        else:
            has_attributes = any(get_cell(row, 2).startswith("{") for row in sheet.rows)
            weight_index = 2 if has_attributes else _infer_weight_column(rows)
        if weight_index is None:
            return [Edge(*pair) for pair in pairs]
        weights, _ = read_numbers(
            [get_cell(row, weight_index) for row in rows], lambda i: rows[i].describe_position(weight_index)
        )
        return [Edge(*pair, float(weight)) for pair, weight in zip(pairs, weights, strict=True)]


def _extract_weight_attribute(row: Row, delimiter: str) -> Row:
    """Replace the attribute dict that networkx writes in `row` by its weight, or by 1 if it has none."""
    if not _ATTRIBUTES.fullmatch(attributes := (delimiter.strip() + " ").join(row.cells[2:])):
        return row
    weight = _WEIGHT_ATTRIBUTE.search(attributes)
    return row._replace(cells=[*row.cells[:2], weight[1] if weight else "1"])


def _infer_weight_column(rows: list[Row]) -> int | None:
    """Return the weight column of a headerless file: the third, if present. Reject an ambiguous one."""
    widest = max(rows, key=lambda row: len(row.cells))
    if len(widest.cells) < 3:
        return None
    is_integer = all(cell.isdigit() for row in rows for cell in row.cells[2:])
    # Three columns may also be an index beside the edges, or the adjacency matrix of three vertices.
    is_ambiguous = is_integer and (is_numbering([row.cells[0] for row in rows]) or len(rows) == 3)
    if len(widest.cells) > 3 or is_ambiguous:
        raise InputError(
            f"{widest.describe_cell(len(widest.cells) - 1)} may not be a weight; "
            "name the columns source, target, weight, or keep only the two columns of vertices"
        )
    return 2


def _count_titles(rows: list[Row]) -> int:
    """Count the title rows: those above a header, or leading rows of text that cannot be edges."""
    for i, row in enumerate(rows[:MAX_PAIR_TITLE_ROWS]):
        if _has_vertex(row, rows[i + 1 :]):
            break
        # Short names such as u, v could be an edge below other edges.
        if find_endpoint_columns(row.cells) and len(row.cells[0]) > 3 and not is_number(rows[0].cells[0]):
            return i
    for i, row in enumerate(rows[:MAX_PAIR_TITLE_ROWS]):
        has_edge_shape = (
            len(row.cells) in (2, len(rows[-1].cells))
            or find_endpoint_columns(row.cells)
            or _lacks_corner(rows[i:])
        )
        if has_edge_shape or is_number(row.cells[0]) or _has_vertex(row, rows[i + 1 :]):
            return i
    return 0


def _lacks_corner(rows: list[Row]) -> bool:
    """Return whether `rows` start with row numbers that have no header cell, as R's write.table writes."""
    names, body = rows[0].cells, rows[1:]
    has_row_numbers = all(len(row.cells) == len(names) + 1 and row.cells[0].isdigit() for row in body)
    is_numbered = is_numbering([row.cells[0] for row in body]) or find_endpoint_columns(names)
    return bool(body and has_row_numbers and len(names) > 1 and are_names(names) and is_numbered)


def _is_header(rows: list[Row], delimiter: str) -> bool:
    """Return whether the first row names the columns. Raise `InputError` if it could also be an edge."""
    names, body = rows[0].cells[:2], rows[1:]
    if len(rows[0].cells) > 2 and are_names(rows[0].cells) and find_endpoint_columns(rows[0].cells):
        return True
    vertices = {name for pair in parse_pairs(body) for name in pair}
    if len(names) < 2 or not body:
        return bool(find_endpoint_columns(names))
    if _is_pandas_numbering(rows[0], delimiter) and "0" not in vertices:
        return _is_pandas_header(rows, vertices)
    if any(is_number(name) or name in vertices for name in names):
        return False
    if all(map(is_number, vertices)) or not all(map(is_number, rows[0].cells[2:])):
        return True
    if find_endpoint_columns(names):
        # site1, site2 above site3, site4 is an edge.
        return not any(re.fullmatch(re.escape(names[0][:-1]) + r"\d+", vertex) for vertex in vertices)
    if set(map(_get_name_pattern, names)) <= set(map(_get_name_pattern, vertices)):
        return False
    raise _make_ambiguous_header_error(rows[0])


def _is_pandas_numbering(row: Row, delimiter: str) -> bool:
    return row.cells in (["0", "1"], ["0", "1", "2"]) and delimiter != " "


def _is_first_edge_repeated(rows: list[Row]) -> bool:
    """Return whether the first row's edge is listed again, so that either reading gives the same graph."""
    return any(sorted(pair) == rows[0].cells[:2] for pair in parse_pairs(rows[1:]))


def _is_pandas_header(rows: list[Row], vertices: set[str]) -> bool:
    """Return whether a first row 0, 1 is pandas' default header, given that `vertices` lacks 0."""
    if not any(map(is_number, vertices)):
        return True
    if len(rows[0].cells) == 2 and all(row.cells == [str(k), str(k + 1)] for k, row in enumerate(rows)):
        return False  # the path 0, 1, 2, …
    raise _make_ambiguous_header_error(rows[0])


def _get_name_pattern(name: str) -> str:
    """Return the pattern of `name`, ignoring its digits. Names that share a pattern are all vertices."""
    return "letter" if len(name) == 1 else re.sub(r"\d+", "0", name)


def _make_ambiguous_header_error(row: Row) -> InputError:
    return InputError(
        f"row {row.line}, {quote_cell(', '.join(row.cells))}, may be a header or an edge; "
        "name the columns source, target (in its place if it is a header, above it if not)"
    )


def _has_vertex(row: Row, edges: list[Row]) -> bool:
    """Return whether a cell of `row` is an endpoint of one of `edges`."""
    return any(cell in edge.cells[:2] for cell in filter(None, row.cells) for edge in edges)
