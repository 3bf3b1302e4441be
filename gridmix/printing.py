"""Plain-text output: aligned tables, and ASCII transliteration of symbols that a stream cannot encode."""

import codecs
import sys
import unicodedata
from collections.abc import Mapping, Sequence

TRANSLITERATE = "gridmix.transliterate"  # a codec error handler, for `str.encode` and streams

_ASCII = {"≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "±": "+/-", "×": "x", "·": "*", "−": "-", "–": "-"}
_ASCII |= {"²": "^2", "³": "^3", "½": "1/2", "∞": "inf", "√": "sqrt", "→": "->", "…": "..."}


def _transliterate_character(character: str) -> str:
    if character in _ASCII:
        return _ASCII[character]
    if (name := unicodedata.name(character, "")).startswith("GREEK"):
        return name.split()[-1].lower()
    return character.encode("ascii", "backslashreplace").decode()


def _handle_encode_error(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return "".join(map(_transliterate_character, error.object[error.start : error.end])), error.end


codecs.register_error(TRANSLITERATE, _handle_encode_error)


def printable(text: str) -> str:
    """Return `text` in characters that standard output can encode. A Windows pipe has no ≤, for example."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, TRANSLITERATE).decode(encoding)


def aligned(columns: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the lines of a table. The column `sampler` is left-aligned, and the others right-aligned."""
    padded_columns = []
    for name, cells in columns.items():
        pad = str.ljust if name == "sampler" else str.rjust
        width = max(map(len, [name, *cells]))
        padded_columns.append([pad(cell, width) for cell in (name, *cells)])
    return ["   ".join(["", *row]).rstrip() for row in zip(*padded_columns, strict=True)]
