"""Transactional updates of a directory: either all the files change, or none does."""

import contextlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from gridmix import progress
from gridmix.errors import InputError


@contextlib.contextmanager
def translate_write_errors(directory: Path) -> Iterator[None]:
    """Convert an `OSError` from writing to `directory` into an `InputError` with a suggested fix."""
    hint = "choose another directory with --out, or use --no-save"
    if "\0" in str(directory):
        raise InputError(f"cannot write to {str(directory)!r} (it contains a null character); {hint}")
    try:
        yield
    except OSError as error:
        if isinstance(error, PermissionError) and os.access(directory, os.W_OK):
            hint = f"close any program that has one of its files open, {hint}"
        raise InputError(f"cannot write to {directory} ({error.strerror or error}); {hint}") from None


def check_writable(directory: Path) -> None:
    """Raise `OSError` if `directory` cannot be created or written. No file is left behind."""
    nearest_existing = next(
        path for path in (directory, *directory.absolute().parents) if path.is_symlink() or path.exists()
    )
    with tempfile.TemporaryFile(dir=nearest_existing, buffering=0) as file:
        file.write(b"gridmix")


def replace_files(directory: Path, files: Mapping[str, bytes], removed: Collection[str] = ()) -> None:
    """Write `files` and delete `removed`. After an error or an interrupt, `directory` is unchanged."""
    token = uuid.uuid4().hex[:8]
    staged = {name: directory / f".{name}.{token}.new" for name in files}
    backups = {
        name: directory / f".{name}.{token}.old" for name in (*files, *removed) if (directory / name).exists()
    }
    directory.mkdir(parents=True, exist_ok=True)
    try:
        for name, path in staged.items():
            progress.report(f"writing {name}")
            with path.open("xb") as file:
                file.write(files[name])
                file.flush()
                os.fsync(file.fileno())
        for name, path in backups.items():
            shutil.copy2(directory / name, path)
        _commit_files(directory, staged, backups, removed)
    finally:
        for path in (*staged.values(), *backups.values()):
            path.unlink(missing_ok=True)


def _commit_files(
    directory: Path, staged: dict[str, Path], backups: dict[str, Path], removed: Collection[str]
) -> None:
    """Move the `staged` files into place and delete `removed`. On any failure, restore the `backups`."""
    try:
        for name in removed:
            (directory / name).unlink(missing_ok=True)
        for name, path in staged.items():
            path.replace(directory / name)
    except BaseException:  # Windows cannot replace a file that a spreadsheet has open
        changed = [name for name, path in staged.items() if not path.exists()]
        for name in changed + [name for name in removed if not (directory / name).exists()]:
            if name in backups:
                backups[name].replace(directory / name)
            else:
                (directory / name).unlink(missing_ok=True)
        raise
