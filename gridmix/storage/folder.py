"""Saving a result to a directory, which contains one complete run and any files of the user's.

A file is *managed* if gridmix wrote it and it is unmodified. Only managed files are replaced or deleted.
"""

import csv
import io
import json
import os
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from gridmix import progress
from gridmix.errors import GridmixError, InputError, warn
from gridmix.results.base import Result
from gridmix.storage import archive, kinds, writing
lazy from gridmix.plot.gallery import pictures_of

_SUMMARY_FILENAME = "summary.json"
_PNG_SIGNATURE = b"Software\0gridmix"  # the text chunk that `plot.gallery` writes at the start of a PNG


def save(result: Result, folder: str | os.PathLike[str], *, pictures: bool = True) -> list[Path]:
    """Save a result's archive, JSON summary, CSV table and pictures to a directory.

    An earlier run in the directory is replaced as a whole, or not at all if the save fails. A file that
    gridmix did not write is never replaced.

    Parameters
    ----------
    result : Run, Mixing, Spectrum, Sweep, Comparison, Check, Hitting or Coupling
        The result of an analysis. `load` reads it back.
    folder : str or path-like
        The output directory. It is created if necessary.
    pictures : bool, default True
        Whether to draw the pictures. One that cannot be drawn, or whose file name is in use, is omitted
        with a `GridmixWarning`.

    Returns
    -------
    list of pathlib.Path
        The files that were written.

    Raises
    ------
    InputError
        If the directory is not writable, or the save would replace a file that the user wrote or edited.

    Examples
    --------
    >>> run = gm.evolve(gm.gibbs(gm.models.diagonal(A=10)))
    >>> [path.name for path in gm.save(run, "diagonal", pictures=False)]
    ['run.npz', 'summary.json', 'tv.csv']
    """
    if not isinstance(result, Result) or (kind := kinds.get_kind(result)) is None:
        raise InputError(f"a {type(result).__name__} cannot be saved; give the result of an analysis")
    directory = Path(folder)
    text_files = {_SUMMARY_FILENAME: json.dumps(result.to_json(), allow_nan=False).encode() + b"\n"}
    if table := result.table():
        text_files[kinds.get_table_filename(kind)] = _format_csv(table)
    checksums = {name: zlib.crc32(content) for name, content in text_files.items()}
    files = {archive.FILENAME: archive.serialize_result(result, checksums)} | text_files
    images = _render_pictures(result) if pictures else {}
    with writing.translate_write_errors(directory):
        managed = _find_managed_files(directory)
        _require_no_conflicts(directory, files, managed)
        for name in _find_conflicts(directory, images, managed):
            warn(f"{directory / name} is not gridmix's, so it was kept; draw with `gridmix plot --out`")
            del images[name]
        files |= images
        writing.replace_files(directory, files, _find_stale_files(directory, managed - files.keys()))
    return [directory / name for name in files]


def save_pictures(result: Result, archive_path: Path, directory: Path) -> list[Path]:
    """Draw the pictures of `result`, which was loaded from `archive_path`, into `directory`."""
    with writing.translate_write_errors(directory):
        existing = directory / archive.FILENAME
        if archive.read_manifest(existing) and not archive_path.samefile(existing):
            raise InputError(f"{directory} holds another run; choose another directory with --out")
        images = {name: _render_picture(name, draw) for name, draw in pictures_of(result).items()}
        _require_no_conflicts(directory, images, _find_managed_files(directory))
        writing.replace_files(directory, images)
    return [directory / name for name in images]


def check_output_directory(directory: Path, kind: str) -> None:
    """Raise `InputError` before a job starts if a result of this `kind` could not be saved in `directory`."""
    with writing.translate_write_errors(directory):
        writing.check_writable(directory)
        names = (archive.FILENAME, _SUMMARY_FILENAME, kinds.get_table_filename(kind))
        _require_no_conflicts(directory, names, _find_managed_files(directory))


def _find_managed_files(directory: Path) -> set[str]:
    """Return the names of the files that gridmix wrote in `directory`, except edited tables and summaries."""
    managed = {path.name for path in directory.glob("*.png") if _PNG_SIGNATURE in _read_prefix(path)}
    if (manifest := archive.read_manifest(directory / archive.FILENAME)) is None:
        return managed
    if manifest.checksums is None:  # release 0.1.0 recorded none
        managed |= {
            _SUMMARY_FILENAME,
            *([kinds.get_table_filename(manifest.kind)] if manifest.has_table else []),
        }
    for name, checksum in (manifest.checksums or {}).items():
        if (directory / name).is_file() and zlib.crc32((directory / name).read_bytes()) == checksum:
            managed.add(name)
    managed |= {archive.FILENAME, *(["animation.gif"] if manifest.has_frames else [])}
    return managed & {path.name for path in directory.iterdir()}


def _read_prefix(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(200)
    except OSError:
        return b""


def _find_conflicts(directory: Path, names: Iterable[str], managed: set[str]) -> list[str]:
    """Return the `names` that exist in `directory` and are not `managed`."""
    return [name for name in names if name not in managed and os.path.lexists(directory / name)]


def _require_no_conflicts(directory: Path, names: Iterable[str], managed: set[str]) -> None:
    if conflicts := _find_conflicts(directory, names, managed):
        raise InputError(
            f"{directory / conflicts[0]} would be replaced, but gridmix did not write it as it now is; "
            "move it, or choose another directory with --out"
        )


def _find_stale_files(directory: Path, unused: set[str]) -> set[str]:
    """Return the managed files to delete: those in `unused`, except pictures that the user renamed."""
    if not (pictures := {name for name in unused if name.endswith(".png")}):
        return unused
    try:
        renamed = pictures - pictures_of(archive.load(directory)).keys()
    except GridmixError, ImportError, ValueError:  # no earlier run, or Matplotlib cannot be imported
        renamed = pictures
    return unused - renamed


def _render_picture(name: str, draw: Callable[[IO[bytes]], object]) -> bytes:
    progress.report(f"drawing {name}")
    try:
        draw(file := io.BytesIO())
    except Exception as error:
        message = f"{name} cannot be drawn ({_format_error(error)}); check Matplotlib's settings"
        raise InputError(message) from error
    return file.getvalue()


def _render_pictures(result: Result) -> dict[str, bytes]:
    """Return the content of each picture that renders, by file name, and warn if any fails."""
    images, failure = {}, None
    try:
        for name, draw in pictures_of(result).items():
            try:
                images[name] = _render_picture(name, draw)
            except InputError as error:
                failure = str(error)
    except Exception as error:  # importing Matplotlib can fail on the user's settings
        failure = f"no picture can be drawn ({_format_error(error)}); check Matplotlib's settings"
    if failure:
        warn(f"{failure}. The numbers are saved, and `gridmix plot` draws them")
    return images


def _format_error(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:120]


def _format_csv(columns: Mapping[str, Any]) -> bytes:
    text = io.StringIO()
    cells = (
        column.tolist() if hasattr(column, "tolist") else map(_escape_cell, column)
        for column in columns.values()
    )
    csv.writer(text, lineterminator="\n").writerows([map(_escape_cell, columns), *zip(*cells, strict=True)])
    return text.getvalue().encode(errors="replace")


def _escape_cell(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
