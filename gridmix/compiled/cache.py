"""The disk cache of compiled loops.

Numba's own cache notices a change only in the file that defines a loop, not in the files whose functions and
constants it inlines, and it raises if a file is damaged or cannot be written. This one uses Numba's folders
and serialisation, but keeps each compiled loop in one file, stamped with the source of all the loops. Any
fault in the cache only means that the loop is compiled again.
"""

import contextlib
import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.runtime import rtsys


@cache
def _stamp() -> bytes:
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


@cache
def _announce() -> None:
    print("gridmix: compiling for this processor; later runs start at once", file=sys.stderr)


class LoopCache(caching.NullCache):  # type: ignore[misc]
    """One loop's compiled versions, with the interface that Numba's dispatcher calls."""

    def __init__(self, loop: Callable[..., Any]) -> None:
        self._loop = loop
        self._stamp = _stamp()  # read at import, in case the package is upgraded while this process runs

    @cached_property
    def _format(self) -> Any:
        """Raises RuntimeError if neither the package's folder nor the user's cache can be written."""
        return caching.CompileResultCacheImpl(self._loop)

    def _path(self, signature: Any, codegen: Any) -> Path:
        """One file for each set of argument types, target processor and enclosed values."""
        enclosed = [cell.cell_contents for cell in self._loop.__closure__ or ()]
        key = hashlib.sha256(repr((signature, codegen.magic_tuple())).encode() + serialize.dumps(enclosed))
        name = f"{self._format.filename_base}.{key.hexdigest()[:16]}.nbc"
        return Path(self._format.locator.get_cache_path(), name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Loading needs only Numba's runtime. Its own cache also imports the whole compiler, and SciPy's
        # linear algebra with it, which is a third of a short command's time.
        rtsys.initialize(context)
        with contextlib.suppress(OSError, RuntimeError):
            content = self._path(signature, context.codegen()).read_bytes()
            if content[:32] == self._seal(content[32:]):
                return self._format.rebuild(context, pickle.loads(content[32:]))
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, RuntimeError):
            if not self._format.check_cachable(compiled):
                return
            path, code = self._path(signature, compiled.codegen), serialize.dumps(compiled._reduce())
            aside = path.with_suffix(f".{uuid.uuid4().hex[:8]}")
            try:
                aside.write_bytes(self._seal(code) + code)
                aside.replace(path)
            finally:
                aside.unlink(missing_ok=True)

    def _seal(self, code: bytes) -> bytes:
        """A 32-byte checksum of the compiled code and the present source, which shows damage or staleness."""
        return hashlib.sha256(self._stamp + code).digest()
