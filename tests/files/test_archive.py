import io
import json
import pickle
import sys
from pathlib import Path

import explicit
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gridmix as gm
from gridmix.results.base import Result
from gridmix.storage import archive, kinds

WEIGHTS = np.arange(1.0, 16).reshape(3, 5) ** 2
FORMAT_1_DIRECTORY = Path(__file__).with_name("format-1")


def compute_results():
    """Return one result of each kind. The files in format-1 were saved from these; never regenerate them."""
    chain = gm.gibbs(gm.Target(weights=WEIGHTS), scan_weights=(1, 2))
    return {
        "run": gm.evolve(chain, (2, 1), steps=4, at=[0, 3], distance="chi2,kl", observe="u", animate=True),
        "mixing": gm.mixing_time(chain, observe="v"),
        "spectrum": gm.spectrum(chain, modes=1),
        "sweep": gm.sweep(lambda n: gm.models.hypercube_weight(n), {"n": [2, 0, 4]}),
        "hitting": gm.hitting_time(chain, "u == 2", steps=4),
        "coupling": gm.couple(chain, lag=1, steps=4),
    }


def assert_json_close(stored, computed):
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_json_close(value, computed[key])
    elif isinstance(stored, list):
        for pair in zip(stored, computed, strict=True):
            assert_json_close(*pair)
    else:
        assert stored == (
            pytest.approx(computed, rel=1e-9, abs=1e-12) if isinstance(stored, float) else computed
        )


@pytest.mark.parametrize("kind", ["run", "mixing", "spectrum", "sweep", "hitting", "coupling"])
def test_every_result_round_trips_and_loads_from_format_1(kind, tmp_path):
    computed = compute_results()[kind]
    files = gm.save(computed, tmp_path / "now")
    for loaded in (gm.load(tmp_path / "now"), pickle.loads(pickle.dumps(computed))):
        assert loaded.to_json() == computed.to_json()
        assert repr(loaded) == repr(computed)
    released = gm.load(FORMAT_1_DIRECTORY / f"{kind}.npz")
    with np.load(FORMAT_1_DIRECTORY / f"{kind}.npz") as arrays:
        (fields,) = json.loads(str(arrays["record"]))["result"].values()
    # Later fields have defaults, and that release computed no eigenpair of this chain beyond the gap.
    stored_fields = {
        key: value for key, value in released.to_json().items() if key in fields.keys() - {"gaps"}
    }
    assert len(stored_fields) > 4
    assert_json_close(stored_fields, computed.to_json())
    resaved_names = {path.name for path in gm.save(released, tmp_path / "again")}
    assert resaved_names | {"modes.png"} == {path.name for path in files} | {"modes.png"}


def test_format_1_run_retains_its_distributions():
    run = gm.load(FORMAT_1_DIRECTORY / "run.npz")
    law = explicit.laws(explicit.gibbs_steps(WEIGHTS, [1, 2]), np.eye(15)[11], 3)[3].reshape(3, 5)
    np.testing.assert_allclose(run.law(3), law, atol=1e-15)
    np.testing.assert_allclose(run.marginal("v", 3), law.sum(axis=0), atol=1e-15)
    with pytest.raises(gm.InputError, match="evolve it again"):
        run.law(2)


def test_the_record_names_its_format_version_and_settings_without_pickle(tmp_path):
    gm.save(gm.evolve(gm.gibbs(gm.models.diagonal(2, 9)), eps=0.1), tmp_path, pictures=False)
    with np.load(tmp_path / "run.npz", allow_pickle=False) as arrays:
        record = json.loads(str(dict(arrays)["record"]))
    assert (record["format"], record["gridmix"]) == (1, gm.__version__)
    assert gm.load(tmp_path).settings.items() >= {"model": "diagonal", "set": {"A": 2}, "eps": 0.1}.items()


def test_steps_beyond_64_bits_round_trip(tmp_path):
    run = gm.evolve(gm.gibbs(gm.models.mixture(10, res=60)), (-10, -10))
    gm.save(run, tmp_path)
    assert gm.load(tmp_path).t_mix == run.t_mix > 2**64


def test_newer_format_is_named_in_the_error(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT_VERSION", 2)
        gm.save(gm.load(FORMAT_1_DIRECTORY / "run.npz"), tmp_path, pictures=False)
    with pytest.raises(gm.InputError, match=r"format 2.*upgrade"):
        gm.load(tmp_path)


def test_every_result_and_axis_has_a_kind():
    public = [value for name in dir(gm) if isinstance(value := getattr(gm, name), type)]
    classes = {value for value in public if issubclass(value, Result)} | {gm.Interval, gm.Integers}
    assert len(classes) >= 9
    assert classes <= {kinds.resolve_class(kind) for kind in kinds._CLASSES}


def test_renamed_class_loads_and_writes_the_same_record(tmp_path, monkeypatch):
    module, class_path = sys.modules[gm.Hitting.__module__], f"{gm.Hitting.__module__}:FirstPassage"
    renamed = type("FirstPassage", (gm.Hitting,), {"__module__": module.__name__})
    with monkeypatch.context() as patch:
        patch.setattr(module, "FirstPassage", renamed, raising=False)
        patch.setitem(kinds._CLASSES, "Hitting", class_path.removeprefix("gridmix."))
        patch.delitem(kinds._KINDS, f"{module.__name__}:Hitting")
        patch.setitem(kinds._KINDS, class_path, "Hitting")
        released = gm.load(FORMAT_1_DIRECTORY / "hitting.npz")
        assert type(released) is renamed
        gm.save(released, tmp_path, pictures=False)
    assert gm.load(tmp_path).to_json() == released.to_json()


def test_unknown_kind_suggests_an_upgrade(tmp_path, monkeypatch):
    gm.save(gm.load(FORMAT_1_DIRECTORY / "hitting.npz"), tmp_path, pictures=False)
    monkeypatch.delitem(kinds._CLASSES, "Hitting")
    with pytest.raises(gm.InputError, match="upgrade"):
        gm.load(tmp_path)


def try_load(path):
    """Return whether `path` loads, after checking that its JSON is strict or its error is one line."""
    try:
        result = gm.load(path)
    except gm.GridmixError as error:
        message = str(error)
    else:
        return isinstance(json.dumps(result.to_json(), allow_nan=False), str)
    assert "\n" not in message
    return False


@settings(max_examples=150)
@given(data=st.data())
def test_corrupt_bytes_give_the_same_run_or_one_line_error(data, tmp_path):
    content = bytearray((FORMAT_1_DIRECTORY / "run.npz").read_bytes())
    offset = data.draw(st.integers(0, len(content) - 1))
    content[offset : offset + data.draw(st.sampled_from([1, 9, len(content)]))] = data.draw(
        st.binary(max_size=9)
    )
    (path := tmp_path / "run.npz").write_bytes(content)
    if try_load(path):
        assert gm.load(path).to_json() == gm.load(FORMAT_1_DIRECTORY / "run.npz").to_json()


@settings(max_examples=150)
@given(data=st.data(), value=st.sampled_from([None, -1, "x", [], {"tuple": []}, {"array": "tv"}, {"os": {}}]))
def test_corrupt_record_gives_the_same_run_or_one_line_error(data, value, tmp_path):
    with np.load(FORMAT_1_DIRECTORY / "run.npz") as arrays:
        members = dict(arrays)
    record = json.loads(str(members["record"]))
    record["result"]["Run"][data.draw(st.sampled_from(sorted(record["result"]["Run"])))] = value
    np.savez(buffer := io.BytesIO(), **members | {"record": json.dumps(record)})
    (path := tmp_path / "run.npz").write_bytes(buffer.getvalue())
    if try_load(path):
        assert gm.load(path).to_json() == gm.load(FORMAT_1_DIRECTORY / "run.npz").to_json()


@pytest.mark.parametrize("summary", sorted(FORMAT_1_DIRECTORY.glob("*.json")), ids=lambda path: path.stem)
def test_format_1_result_loads_with_its_original_summary(summary, tmp_path):
    """Each JSON file is the `to_json` of the result beside it, written by the release that saved both."""
    loaded = gm.load(summary.with_suffix(".npz"))
    assert_json_close(json.loads(summary.read_text(encoding="utf-8")), loaded.to_json())
    assert repr(loaded).startswith("log density -x^2/2")
    assert any(path.suffix == ".png" for path in gm.save(loaded, tmp_path))
