"""Resolving a formula's names to columns of data, and its text comparisons to indicator columns."""

import ast
import unicodedata
from abc import abstractmethod
from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import ArrayLike

from gridmix.arrays import Floats
from gridmix.formulas import syntax
from gridmix.formulas.functions import CONSTANT_VALUES

MIN_CASELESS_LETTERS = 3  # shorter names often differ by case on purpose, as n and N do
_MAX_LISTED_NAMES = 12


class DataTable(Mapping[str, Floats]):
    """Numeric columns that can also be read as text. `row_count` is that of the columns a target uses."""

    row_count: int | None = None

    @abstractmethod
    def get_text(self, name: str) -> list[str]:
        """Return the column's values as text."""


def find_header(name: str, headers: Collection[str]) -> str | None:
    """Return `name` if it is a header, or else the only header that differs from it in letter case alone."""
    if name in headers:
        return name
    candidates = [header for header in headers if header.casefold() == name.casefold()]
    is_caseless = sum(map(str.isalpha, name)) >= MIN_CASELESS_LETTERS
    return candidates[0] if is_caseless and len(candidates) == 1 else None


def match_columns(
    text: str, tree: ast.expr, reserved_names: Collection[str], headers: Collection[str]
) -> dict[ast.Name, str]:
    """Map each name in `tree` that refers to a column to that column's header.

    Names in `reserved_names` are variables or parameters, and match only a header of the same case.
    """
    matches, comparisons = {}, syntax.find_text_comparisons(tree)
    for node in syntax.bare_names(tree):
        is_reserved = node.id in reserved_names or node.id in CONSTANT_VALUES
        if (header := find_header(node.id, headers)) and (header == node.id or not is_reserved):
            matches[node] = header
        if node in comparisons and node not in matches:
            cause = f"{node.id!r} is compared with text, but is no column of the data,"
            hint = f"{syntax.suggestion(node.id, headers)}the columns are {format_names(headers)}"
            raise syntax.fault(text, node.col_offset, cause, hint if headers else "give --data FILE")
    return matches


def bind_columns(
    text: str, tree: ast.expr, reserved_names: Collection[str], data: Mapping[str, ArrayLike]
) -> dict[str, ArrayLike]:
    """Rewrite `tree` in place so that its names are keys of `data` or of the returned indicator columns.

    `sex == 'male'` becomes a comparison of the indicator column "sex == 'male'" with 1, so it remains a
    condition. `data` may hold that column already, as a pickled formula's does.
    """
    comparisons = syntax.find_text_comparisons(tree)
    levels = {node: str(constant.value) for node, constant in comparisons.items()}
    keys = {node: f"{node.id} == {level!r}" for node, level in levels.items()}
    for node, key in keys.items():
        if key in data:
            node.id, comparisons[node].value = key, 1.0
    indicators: dict[str, ArrayLike] = {}
    headers = [name for name in data if isinstance(name, str)]
    for node, header in match_columns(text, tree, reserved_names, headers).items():
        if node not in keys:
            node.id = header
        elif keys[node] not in data:
            values = (
                data.get_text(header)
                if isinstance(data, DataTable)
                else np.asarray(data[header], str).tolist()
            )
            _check_level(text, node, levels[node], values, levels.values())
            indicators[keys[node]] = np.array([value == levels[node] for value in values])
            node.id, comparisons[node].value = keys[node], 1.0
    return indicators


def format_names(names: Collection[str]) -> str:
    """Join the first few `names` for an error message."""
    return ", ".join(list(names)[:_MAX_LISTED_NAMES]) + ", …" * (len(names) > _MAX_LISTED_NAMES)


def _normalize_level(level: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")


def _check_level(
    text: str, node: ast.Name, level: str, values: list[str], compared_levels: Collection[str]
) -> None:
    """Raise InputError if `level` is absent from `values`, or has a variant spelling there.

    A variant that is in `compared_levels` is accepted, since the formula handles it explicitly.
    """
    levels = sorted(set(values))
    if level not in levels:
        hint = f"its levels are {format_names([repr(other[:40]) for other in levels])}"
        raise syntax.fault(text, node.col_offset, f"the level {level!r} does not occur in {node.id},", hint)
    for other in levels if len(level) >= MIN_CASELESS_LETTERS else ():
        if _normalize_level(other) == _normalize_level(level) and other not in compared_levels:
            cause = f"{node.id} has both {level!r} and {other!r},"
            raise syntax.fault(text, node.col_offset, cause, "spell them alike, or compare with each")
