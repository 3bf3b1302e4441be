"""File formats that a library decodes: gzip, JSON, workbooks and Parquet."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
lazy import gzip
lazy import json
lazy import zipfile

from gridmix.errors import GridmixError, InputError, LimitError
from gridmix.limits import require_memory

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")

_CHUNK_BYTES = 1 << 20
_BYTES_PER_JSON_BYTE = 20  # `0,` becomes a list slot, and `1.5,` a float object as well
_BYTES_PER_PARQUET_VALUE = 16  # in Arrow, and again in NumPy


@contextmanager
def translate_decode_errors(format_name: str, writer: str) -> Iterator[None]:
    """Convert any failure to decode a `format_name` into `InputError`; a corrupt file can raise anything."""
    try:
        yield
    except GridmixError, PermissionError:
        raise
    except Exception:
        raise InputError(f"this is not a valid {format_name}; write it again with {writer}") from None


def get_format_suffix(file: Path) -> str:
    """Return the file's suffix in lower case, ignoring a final `.gz`."""
    return Path(file.name.lower().removesuffix(".gz")).suffix


def read_bytes(file: Path, max_bytes: int) -> bytes:
    """Return the file's content, decompressed if its name ends in `.gz`. At most `max_bytes` are accepted."""
    if (size := file.stat().st_size) > max_bytes:
        raise LimitError(f"{size:,} bytes are past the limit of {max_bytes:,} for text; save in binary")
    if file.suffix.lower() != ".gz":
        return file.read_bytes()
    content = bytearray()
    with translate_decode_errors("gzip file", "gzip"), gzip.open(file) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            content += chunk
            _check_unpacked_size(len(content), max_bytes)
    return bytes(content)


def read_json(file: Path, max_bytes: int) -> dict[str, object]:
    """Return the object in a JSON file, which maps names to scalars and arrays as Stan's data files do."""
    content = read_bytes(file, max_bytes)
    require_memory(_BYTES_PER_JSON_BYTE * len(content), "reading it", "save it as Parquet")
    try:
        variables = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the JSON is invalid ({error}); correct it") from None
    if not isinstance(variables, dict) or not variables:
        raise InputError('the JSON has no named variables; write it like {"N": 2, "y": [0, 1]}')
    return variables


def read_workbook(file: Path, max_bytes: int) -> list[list[list[str]]]:
    """Return the rows of each visible sheet that is not empty, as text, from cell A1."""
    calamine = _import_extra("python_calamine", "excel")
    with translate_decode_errors("workbook", "a spreadsheet program, or save the sheet as CSV"):
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                _check_unpacked_size(sum(member.file_size for member in archive.infolist()), max_bytes)
        with calamine.CalamineWorkbook.from_path(file) as workbook:
            visible = calamine.SheetVisibleEnum.Visible
            names = (entry.name for entry in workbook.sheets_metadata if entry.visible == visible)
            sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            tables = [sheet.to_python(False, preserve_errors=True) for sheet in sheets if sheet.height]
    return [[[_format_cell(cell) for cell in row] for row in rows] for rows in tables]


def read_parquet(file: Path) -> object:
    """Return the Arrow table in a Parquet file."""
    parquet = _import_extra("pyarrow.parquet", "parquet")
    with (
        translate_decode_errors("Parquet file", "a data frame's to_parquet"),
        parquet.ParquetFile(file) as reader,
    ):
        value_count = reader.metadata.num_rows * reader.metadata.num_columns
        require_memory(_BYTES_PER_PARQUET_VALUE * value_count, "reading it", "save fewer columns")
        return reader.read()


def _import_extra(module_name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module_name)
    except ImportError:
        raise InputError(
            f'this format needs the {extra} extra; run pip install ".[{extra}]" in the gridmix '
            "source directory, or save the table as CSV"
        ) from None


def _check_unpacked_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise LimitError(f"it unpacks to over {max_bytes:,} bytes, the limit for text; save in binary")


def _format_cell(cell: object) -> str:
    """Return `cell` as text. A workbook stores each number as a float, and #N/A as an object's `value`."""
    text = str(getattr(cell, "value", cell)).strip()
    return text.removesuffix(".0") if isinstance(cell, float) else text
