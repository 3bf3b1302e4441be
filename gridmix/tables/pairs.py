"""Rows that begin with a pair of names: a graph's edges, or a chain's transitions."""

import re
from collections.abc import Hashable, Iterable
from itertools import permutations

from gridmix.errors import InputError
from gridmix.tables.cells import quote_cell
from gridmix.tables.headers import INDEX_HEADER
from gridmix.tables.long_form import WEIGHT_HEADER
from gridmix.tables.numerals import is_number
from gridmix.tables.sheets import Row

MAX_PAIR_TITLE_ROWS = 10  # rows that are searched for the header of a list of pairs

# Conventional headers of the two endpoint columns, in lower case and without punctuation.
_ENDPOINT_HEADERS = re.compile(
    r"(source|src)\w* (target|dst|dest)\w*|from\w* to\w*|start end|tail head|parent child|i j|u v"
    r"|row col(umn)?|current\w* next\w*|origin dest\w*"
    r"|(?P<stem>\w{4,}|id|v|var|x)(1|a|i) (?P=stem)(2|b|j)"
)
# AaBb, aabb and Aaa differ by case on purpose.
_GENOTYPE = re.compile(r"(?:([a-z])\1\1?){1,8}", re.IGNORECASE)
_FLOAT_LITERAL = re.compile(r"[0-9]{1,15}\.0+|[0-9](\.[0-9]+)?[eE]\+0?[0-9]")
_MAX_COLUMNS = 12  # a wider header belongs to a matrix


def find_endpoint_columns(header: list[str]) -> tuple[int, int] | None:
    """Return the source and target column indices, if exactly one pair in `header` has conventional names."""
    if len(header) > _MAX_COLUMNS:
        return None
    words = [re.sub(r"[\W_]", "", cell).lower() for cell in header]
    matches = [
        (i, j)
        for i, j in permutations(range(len(words)), 2)
        if _ENDPOINT_HEADERS.fullmatch(f"{words[i]} {words[j]}")
    ]
    return matches[0] if len(matches) == 1 else None


def find_weight_column(header: Row, rows: list[Row], endpoints: tuple[int, int]) -> int | None:
    """Return the index of the column that `header` names as weights, or None if there is none.

    Without one, any numeric column other than `endpoints` and an index is ambiguous, and raises `InputError`.
    """
    others = [
        k
        for k, name in enumerate(header.cells)
        if k not in endpoints and (k or not INDEX_HEADER.fullmatch(name))
    ]
    candidates = [k for k in others if is_weight_name(header.cells[k]) or header.cells[k] in ("w", "J")]
    if len(candidates) == 1:
        return candidates[0]
    for k in others:
        if candidates or any(is_number(get_cell(row, k)) for row in rows):
            raise InputError(
                f"the column {quote_cell(header.cells[k])} may not be weights; "
                "name the column of weights `weight`, or delete it"
            )
    return None


def is_weight_name(header: str) -> bool:
    return bool(WEIGHT_HEADER.fullmatch(header)) or header.lower() in ("coupling", "strength", "p", "n")


def get_cell(row: Row, k: int) -> str:
    return row.cells[k] if k < len(row.cells) else ""


def parse_pairs(rows: list[Row], endpoints: tuple[int, int] = (0, 1)) -> list[tuple[str, str]]:
    """Return the two names in each row. Reject names that differ only in case or a trailing period."""
    spellings: dict[str, str] = {}

    def parse_name(row: Row, k: int) -> str:
        if not (cell := _normalize_integer(get_cell(row, k))):
            raise InputError(f"the cell in {row.describe_position(k)} is empty; give two names in every row")
        first_spelling = spellings.setdefault(cell.casefold().rstrip("."), cell)
        if first_spelling != cell and len(cell) > 2 and not _GENOTYPE.fullmatch(cell):
            raise InputError(
                f"{quote_cell(cell)} in {row.describe_position(k)} is nearly {quote_cell(first_spelling)}; "
                "use one spelling, or clearly distinct names"
            )
        return cell

    return [(parse_name(row, endpoints[0]), parse_name(row, endpoints[1])) for row in rows]


def in_order[Vertex: Hashable](vertices: Iterable[Vertex]) -> list[Vertex]:
    """Return the distinct `vertices`, sorted if all are integers, and otherwise by first appearance."""
    distinct = list(dict.fromkeys(vertices))
    if all(re.fullmatch(r"-?\d{1,18}", str(vertex)) for vertex in distinct):
        distinct.sort(key=lambda vertex: int(str(vertex)))
    return distinct


def _normalize_integer(cell: str) -> str:
    """Return an integer that was saved as a float (3.0, 3.000e+00) as `3`, and any other `cell` unchanged."""
    is_float_literal = not cell.isdigit() and _FLOAT_LITERAL.fullmatch(cell)
    return str(int(float(cell))) if is_float_literal and float(cell).is_integer() else cell
