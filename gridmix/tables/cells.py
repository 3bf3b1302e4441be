"""Non-numeric cells: names, logical values and missing-value markers."""

import re
from collections.abc import Collection

LOGICAL_VALUES = {"true": "1", "false": "0", "yes": "1", "no": "0"}
SPREADSHEET_ERROR = r"#N/A|#[A-Z/0]+[!?]"

_MISSING_TEXT = re.compile(rf"|nan?|n/a|null|<NA>|NaT|[?.]|{SPREADSHEET_ERROR}", re.IGNORECASE)
# In a text column these are levels, as in treatment `none` or sign `-`.
_MISSING_NUMBER = re.compile(r"none|[-+]nan|[-–—?.]+", re.IGNORECASE)


def is_missing(cell: str, *, is_text: bool = False) -> bool:
    """Return whether `cell` marks a missing value in a numeric column or, with `is_text`, a text column."""
    return bool(_MISSING_TEXT.fullmatch(cell) or (not is_text and _MISSING_NUMBER.fullmatch(cell)))


def is_logical(cell: str) -> bool:
    return cell.lower() in LOGICAL_VALUES


def count_matches(cells: list[str], names: Collection[str]) -> int:
    """Count the cells that spell one of the case-folded `names`, with `_` for punctuation and spaces."""
    return sum("_".join(re.findall(r"\w+", cell)).casefold() in names for cell in cells)


def quote_cell(cell: str) -> str:
    """Return `cell` quoted and truncated for a one-line message."""
    return repr(cell if len(cell) <= 40 else cell[:40] + "…")
