"""Matching a square matrix's column labels to its row labels."""

import re
from collections import Counter

from gridmix.errors import InputError
from gridmix.tables.cells import quote_cell
from gridmix.tables.headers import is_numbering

type Labels = tuple[str, ...]

_DEFAULT_LABEL = re.compile(r"\[\d*,\d*\]|[VX]?\d+")  # the default labels of R and pandas


def match_labels(rows: Labels | None, columns: Labels | None) -> tuple[Labels | None, list[int] | slice]:
    """Return the state labels, and for each row the index of the column with the same state."""
    for labels in (rows, columns):
        for label, count in Counter(labels or ()).most_common(1):
            if count > 1:
                raise InputError(f"{count} states have the label {quote_cell(label)}; give each its own")
    if not (rows and columns):
        return rows or columns, slice(None)
    for names, headers in ((rows, columns), (_strip_common_words(rows), _strip_common_words(columns))):
        if (order := _find_permutation(names, headers)) is not None:
            return names, order
    # Default labels carry no information about the order of the states.
    if _are_default_labels(columns) and not (columns[0].isdigit() and all(map(str.isdigit, rows))):
        return rows, slice(None)
    if _are_default_labels(rows) and not (rows[0].isdigit() and all(map(str.isdigit, columns))):
        return columns, slice(None)
    unmatched = next(label for label in rows if label not in columns)
    raise InputError(f"the row {quote_cell(unmatched)} has no column of that name; label both sides alike")


def _find_permutation(rows: Labels, columns: Labels) -> list[int] | None:
    """Return each row's column index, or None if the labels differ. Case is ignored unless it is needed."""
    normalize = str.casefold if len(set(map(str.casefold, rows))) == len(rows) else str
    column_index = {normalize(label): j for j, label in enumerate(columns)}
    order = [column_index.get(normalize(label), -1) for label in rows]
    return order if sorted(order) == list(range(len(rows))) else None


def _strip_common_words(labels: Labels) -> Labels:
    """Remove the words that all `labels` share: `Current 3`, `X3` and `[3,]` become 3."""
    tokenized = [re.findall(r"[^\W\d_]+|-?\d+(?:\.\d+)?", label) for label in labels]
    common = set(tokenized[0]).intersection(*tokenized)
    return tuple(
        " ".join([word for word in words if word not in common] or words[-1:]) for words in tokenized
    )


def _are_default_labels(labels: Labels) -> bool:
    return all(map(_DEFAULT_LABEL.fullmatch, labels)) and is_numbering(list(_strip_common_words(labels)))
