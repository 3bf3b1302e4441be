"""Reading square matrices from a table, SciPy's .npz or Matrix Market. Sparse files are not densified."""

import io
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
lazy from scipy.io import mminfo, mmread
lazy from scipy.sparse import coo_array, csr_array, load_npz, sparray

from gridmix.errors import InputError, LimitError
from gridmix.tables.formats import read_bytes, translate_decode_errors
from gridmix.tables.headers import (
    INDEX_HEADER,
    add_corner,
    are_names,
    extract_table_rows,
    is_word,
    require_width,
)
from gridmix.tables.labels import match_labels
from gridmix.tables.long_form import require_distinct
from gridmix.tables.numerals import is_number, read_numbers, typed_rounding
from gridmix.tables.pairs import (
    MAX_PAIR_TITLE_ROWS,
    find_endpoint_columns,
    find_weight_column,
    in_order,
    is_weight_name,
    parse_pairs,
)
from gridmix.tables.sheets import (
    MAX_TEXT_BYTES,
    PathLike,
    Row,
    check_input_file,
    read_sheet,
)
from gridmix.tables.table import (
    MAX_ENTRIES,
    Table,
    check_entry_count,
    parse_wide_table,
    read_npy,
    stored_rounding,
)

MAX_STATES = 50_000_000  # rows of a sparse matrix; each takes memory even when it is empty
_MARKET_REAL = rb"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
# The values on each line of a Matrix Market file, by its field; any other field has integers.
_MARKET_VALUES = {
    "real": [_MARKET_REAL],
    "double": [_MARKET_REAL],
    "complex": [_MARKET_REAL] * 2,
    "pattern": [],
}
_MARKET_PREAMBLE = re.compile(rb"(?:[ \t\r]*(?:%.*)?\n)*.*\n")  # the banner, comments and the size line


@dataclass(frozen=True)
class MatrixFile:
    """A square float64 matrix with finite entries, its state labels, and the rounding error of an entry."""

    matrix: csr_array
    labels: tuple[str, ...] | None
    rounding: float


def read_matrix(path: PathLike) -> MatrixFile:
    """Read a matrix, and order its columns like its rows. Signs and row sums are not checked."""
    with check_input_file(path) as file:
        name = file.name.lower()
        if name.endswith(".npz"):
            return _read_npz(file)
        if name.endswith((".mtx", ".mtx.gz")):
            return _read_market(file)
        if name.endswith(".npy"):
            return _convert_table(read_npy(file))
        rows = read_sheet(file, "several").rows
        if (transitions := _parse_headed_triples(rows)) is not None:
            return transitions
        rows = extract_table_rows(rows)
        if (triples := _find_headerless_triples(rows)) is not None:
            return _convert_triples(triples, (0, 1), 2)
        return _convert_table(parse_wide_table(rows, lambda height, width: height == width))


def _convert_table(table: Table) -> MatrixFile:

    _check_shape(table.values.shape)
    labels, order = match_labels(table.row_labels, table.column_labels)
    return MatrixFile(csr_array(table.values[:, order]), labels, table.rounding)


def _parse_headed_triples(rows: list[Row]) -> MatrixFile | None:
    """Read the transitions below a header such as from, to, probability. Return None if there is none."""
    for i, header in enumerate(rows[: min(MAX_PAIR_TITLE_ROWS, len(rows) - 1)]):
        body, names = rows[i + 1 :], header.cells
        # Such names can also be the states of a square matrix, for example start, middle and end.
        is_square = len(body) == sum(map(bool, names)) and not any(map(is_weight_name, names))
        is_square |= bool({*filter(None, names)} & {row.cells[0] for row in body})
        if len(names) > 2 and are_names(names[1:]) and find_endpoint_columns(names) and not is_square:
            header = add_corner(header) if len(body[0].cells) == len(names) + 1 else header
            require_width(body, len(header.cells))
            endpoints = find_endpoint_columns(header.cells) or (0, 1)
            others = [
                k
                for k, name in enumerate(header.cells)
                if k not in endpoints and not INDEX_HEADER.fullmatch(name)
            ]
            weight_index = others[0] if len(others) == 1 else find_weight_column(header, body, endpoints)
            if weight_index is not None:
                return _convert_triples(body, endpoints, weight_index)
    return None


def _find_headerless_triples(rows: list[Row]) -> list[Row] | None:
    """Return the transitions in a three-column table that is not square and whose targets are all sources."""
    if len(rows[0].cells) != 3 or len(rows) < 2:
        return None
    body = rows[is_word(rows[0].cells[2]) :]
    sources, destinations = ({row.cells[k] for row in body} for k in (0, 1))
    is_square = len(body) <= 3 and all(is_number(row.cells[1]) for row in body)
    return body if destinations <= sources and not is_square else None


def _convert_triples(rows: list[Row], endpoint_columns: tuple[int, int], weight_index: int) -> MatrixFile:

    require_distinct(rows, pairs := parse_pairs(rows, endpoint_columns))
    probabilities, rounding = read_numbers(
        [row.cells[weight_index] for row in rows], lambda i: rows[i].describe_position(weight_index)
    )
    states = in_order(state for pair in pairs for state in pair)
    index = {state: i for i, state in enumerate(states)}
    indices = np.array([(index[source], index[destination]) for source, destination in pairs])
    matrix = coo_array((probabilities, tuple(indices.T)), shape=(len(states),) * 2)
    return MatrixFile(_convert_to_csr(matrix), tuple(states), rounding)


def _read_npz(file: Path) -> MatrixFile:

    with translate_decode_errors("sparse matrix file", "scipy.sparse.save_npz"):
        with zipfile.ZipFile(file) as archive:
            size = max(member.file_size for member in archive.infolist())
        if size > 8 * MAX_ENTRIES:
            raise LimitError(
                f"an array unpacks to {size:,} bytes, past {8 * MAX_ENTRIES:,}; use a smaller chain"
            )
        stored = load_npz(file)
        _check_shape(stored.shape)
        # Compiled code does not check these indices, and SciPy's check skips a matrix with no entries.
        if hasattr(stored, "indptr"):
            stored.check_format(full_check=True)
            if (np.diff(stored.indptr) < 0).any():
                raise ValueError
        rounding = stored_rounding(stored.dtype)
        return MatrixFile(_convert_to_csr(stored), None, rounding)


def _read_market(file: Path) -> MatrixFile:

    # SciPy's reader crashes on a NUL or an unterminated last line.
    content = read_bytes(file, MAX_TEXT_BYTES).replace(b"\0", b"?") + b"\n"
    with translate_decode_errors("Matrix Market file", "scipy.io.mmwrite"):
        rows, columns, entries, layout, field, _ = mminfo(io.BytesIO(content))
        _check_shape((rows, columns))
        check_entry_count(entries)
        stored = mmread(io.BytesIO(_normalize_market(content, layout, field)), spmatrix=False)
        stored_rounding(stored.dtype)
        matrix = _convert_to_csr(stored)
    return MatrixFile(matrix, None, typed_rounding(matrix.data, lambda i: str(matrix.data[i])))


def _normalize_market(content: bytes, layout: str, field: str) -> bytes:
    """Convert Fortran's exponents (`9.0D-01`), and reject an entry of which SciPy would read a prefix."""
    preamble = _MARKET_PREAMBLE.match(content)
    assert preamble  # the content ends with a newline
    body = content[preamble.end() :].lower().replace(b"d", b"e")
    tokens = [rb"\d+"] * (2 if layout == "coordinate" else 0) + _MARKET_VALUES.get(field, [rb"[-+]?\d+"])
    entry = rb"[ \t]+".join(tokens)
    if invalid := re.search(rb"^(?![ \t]*(?:%b)?[ \t\r]*$)" % entry, body, re.MULTILINE):
        line = content.count(b"\n", 0, preamble.end() + invalid.start()) + 1
        raise InputError(
            f"line {line} is not a Matrix Market entry of type '{layout} {field}'; write {len(tokens)} "
            "space-separated numbers on each line, with decimal points only if the first line says real"
        )
    return preamble[0] + body.replace(b"+", b"")


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise InputError(f"the table is {'×'.join(map(str, shape))}; give one row and one column per state")
    if shape[0] > MAX_STATES:
        raise LimitError(f"{shape[0]:,} states are past the limit of {MAX_STATES:,}; use a smaller chain")


def _convert_to_csr(stored: sparray) -> csr_array:
    """Return `stored` as a canonical float64 CSR array, after checking that its entries are finite."""
    with np.errstate(all="ignore"):
        matrix = csr_array(stored.astype(np.float64, copy=False))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not (finite := np.isfinite(matrix.data)).all():
        k = finite.argmin()
        location = f"row {np.searchsorted(matrix.indptr, k, side='right')}, column {matrix.indices[k] + 1}"
        raise InputError(f"the entry in {location} (from 1) is {matrix.data[k]}; put a finite number there")
    return matrix
