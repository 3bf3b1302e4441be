"""Serialisation of a result as one .npz file without pickle: its arrays, and a JSON record of the rest.

The record contains kind names (see `kinds`) and their fields. A new field needs a default, so that earlier
files still load.
"""

import contextlib
import dataclasses
import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gridmix.errors import InputError, LimitError
from gridmix.limits import require_memory
from gridmix.results.base import Lazy, Result
from gridmix.storage import kinds
from gridmix.version import __version__

FORMAT_VERSION = 1
FILENAME = "run.npz"

type Arrays = dict[str, np.ndarray]


class Manifest(NamedTuple):
    """An archive's description of the files that were saved with it."""

    kind: str
    checksums: dict[str, int] | None  # CRC-32 of the summary and the table; release 0.1.0 recorded none
    has_table: bool
    has_frames: bool


def serialize_result(result: Result, checksums: dict[str, int]) -> bytes:
    """Return the archive of `result`. `checksums` are those of the files that are saved with it."""
    arrays: Arrays = {}
    record = {
        "format": FORMAT_VERSION,
        "gridmix": __version__,
        "files": checksums,
        "result": _encode(result, arrays),
    }
    record["checksum"] = _compute_checksum(record["result"], arrays)
    arrays["record"] = np.array(json.dumps(record, allow_nan=False))
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return file.getvalue()


def read_manifest(file: Path) -> Manifest | None:
    """Return the manifest of `file`, or None if it is not a gridmix archive."""
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            record = json.loads(str(archive["record"]))
        ((kind, fields),) = record["result"].items()
        has_table = fields.get("autocorrelation", True) is not None
        return Manifest(kind, record.get("files"), has_table, fields.get("frames") is not None)
    except Exception:  # a foreign file can raise almost any exception
        return None


def _compute_checksum(encoded_result: object, arrays: Mapping[str, np.ndarray]) -> int:
    checksum = zlib.crc32(json.dumps(encoded_result).encode())
    for name in sorted(arrays.keys() - {"record"}):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum


def _encode(value: Any, arrays: Arrays, name: str = "") -> object:
    """Return `value` as JSON data, and add its arrays to `arrays` under keys that start with `name`.

    Anything but a string, a finite number, a list or None becomes an object whose one key is a type tag.
    """
    match value:
        case Lazy():
            return {"lazy": _encode(value.value, arrays, name)}
        case np.ndarray():
            arrays[name] = value
            return {"array": name}
        case np.generic():
            return _encode(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case list() | tuple():
            items = [_encode(item, arrays, f"{name}.{k}") for k, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        case dict():
            return {"dict": {key: _encode(item, arrays, f"{name}.{key}") for key, item in value.items()}}
        case None | int() | float() | str():
            return value
    if (kind := kinds.get_kind(value)) is None:
        return str(value)  # a swept value of a user-defined type
    field_names = (field.name for field in dataclasses.fields(value) if not field.metadata.get("live"))
    fields = {key: _encode(getattr(value, key), arrays, f"{name}.{key}".lstrip(".")) for key in field_names}
    return {kind: fields}


def _decode(value: object, arrays: Arrays) -> Any:
    """Invert `_encode`."""
    if not isinstance(value, dict):
        return [_decode(item, arrays) for item in value] if isinstance(value, list) else value
    ((tag, content),) = value.items()
    match tag:
        case "lazy":
            return Lazy.of(_decode(content, arrays))
        case "array":
            return arrays[content]
        case "float":
            return float(content)
        case "tuple":
            return tuple(_decode(content, arrays))
    fields = {key: _decode(item, arrays) for key, item in content.items()}
    return fields if tag == "dict" else kinds.resolve_class(tag)(**fields)


def resolve_archive_path(path: str | os.PathLike[str]) -> Path:
    """Return the archive's path, given either that path or its directory."""
    return Path(path) / FILENAME if os.path.isdir(path) else Path(path)  # noqa: PTH112 (accepts any string)


def load(path: str | os.PathLike[str]) -> Any:
    """Load a result that `save` or a command wrote.

    Parameters
    ----------
    path : str or path-like
        The run's directory, or its `run.npz`. No other file is needed.

    Returns
    -------
    Run, Mixing, Spectrum, Sweep, Comparison, Check, Hitting or Coupling
        The result, with the type that it was saved with. It has no reference to its chain.

    Raises
    ------
    InputError
        If the file is missing, corrupt, or from a later release with a newer format.
    LimitError
        If the result does not fit in memory.

    Examples
    --------
    >>> run = gm.evolve(gm.gibbs(gm.models.diagonal(A=10)))
    >>> paths = gm.save(run, "diagonal", pictures=False)
    >>> gm.load("diagonal").t_mix
    71
    """
    file = resolve_archive_path(path)
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            size = sum(member.file_size for member in archive.zip.infolist())
            require_memory(2 * size, f"the run in {file}", "open it on a larger machine")
            record = json.loads(str(archive["record"]))
            if record["format"] <= FORMAT_VERSION:
                if _compute_checksum(record["result"], arrays := dict(archive)) != record["checksum"]:
                    raise ValueError
                # An intact record that fails to decode has a kind or a field that this version lacks.
                with contextlib.suppress(KeyError, TypeError):
                    return _decode(record["result"], arrays)
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(
            f"{file} cannot be opened ({error.strerror}); give the directory that a command saved"
        ) from None
    except LimitError:
        raise
    except Exception:  # a corrupt archive can raise almost any exception
        raise InputError(f"{file} is not a saved run, or is damaged; run the command again") from None
    raise InputError(f"{file} is from a later gridmix (format {record['format']}); upgrade gridmix")
