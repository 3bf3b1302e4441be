"""The cache of compiled loops never serves stale code, and never ends a job."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core import caching
from numba.experimental import jitclass

import gridmix as gm
from gridmix.compiled import cache
from gridmix.compiled.compiler import compiled


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Makes one loop anew, as a later process would, calls it, and says whether it came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "loop.py").write_text("def double(x):\n    return 2 * x\n")
    spec = importlib.util.spec_from_file_location("loop", tmp_path / "loop.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    monkeypatch.setitem(sys.modules, "loop", module)

    def is_cached(x=1.5):
        loop = compiled(module.double)
        assert loop(x) == 2 * x
        return bool(loop.stats.cache_hits)

    return is_cached


def test_each_signature_is_kept(fresh):
    assert [fresh(), fresh(), fresh(3), fresh(3), fresh()] == [False, True, False, True, True]


def test_an_edit_to_any_file_of_the_loops_is_noticed(fresh, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "cache.py"))
    monkeypatch.setattr(cache, "_stamp", cache._stamp.__wrapped__)
    assert [fresh(), fresh()] == [False, True]
    (tmp_path / "inlined.py").write_text("TINY = 1e-200")
    assert [fresh(), fresh()] == [False, True]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda code: code[:-9], lambda code: code[::-1]])
def test_a_damaged_file_is_compiled_again(damage, fresh, tmp_path):
    fresh()
    (file,) = (tmp_path / "cache").rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    assert [fresh(), fresh()] == [False, True]


@pytest.mark.parametrize("place", [(caching._CacheLocator, "ensure_cache_path"), (Path, "write_bytes")])
def test_a_cache_that_cannot_be_written_is_done_without(place, fresh, monkeypatch):
    def refuse(*_):
        raise OSError("read-only, or full")

    monkeypatch.setattr(*place, refuse)
    assert [fresh(), fresh()] == [False, False]


def test_the_width_of_a_tile_follows_numbas_target():
    script = (
        "from gridmix.compiled import tiles; import importlib, numba; print(tiles.LANES);"
        "numba.config.CPU_FEATURES = '+avx2,+avx512f'; print(importlib.reload(tiles).LANES)"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).split() == [b"4", b"8"]


def test_the_users_own_jitclass_still_compiles():
    gm.evolve(gm.gibbs(gm.models.diagonal(2, 9)))

    @jitclass([("value", numba.float64)])
    class Box:
        def __init__(self, value):
            self.value = value

    assert Box(2.5).value == 2.5
