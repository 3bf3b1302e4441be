"""An output directory contains one complete run, and the user's files are never lost."""

import shutil
from pathlib import Path

import pytest
from refusals import refused

import gridmix as gm
from gridmix import cli
from gridmix.storage import folder

FORMAT_1_DIRECTORY = Path(__file__).with_name("format-1")


def load_format_1(kind):
    return gm.load(FORMAT_1_DIRECTORY / f"{kind}.npz")


def read_files(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    gm.save(load_format_1("run"), path := tmp_path_factory.mktemp("run"))
    return path


@pytest.fixture
def run_directory(template_directory, tmp_path):
    """A directory with every file that `evolve` writes."""
    return shutil.copytree(template_directory, tmp_path / "run")


@pytest.mark.parametrize("name", ["tv.csv", "summary.json", "run.npz"])
def test_conflict_with_user_file_fails_before_the_job_and_on_save(name, tmp_path, monkeypatch, capsys):
    (tmp_path / name).write_text("mine")
    monkeypatch.setattr(gm, "evolve", lambda *_, **__: pytest.fail("the job ran"))
    assert cli.run(["evolve", "--out", str(tmp_path)]) == 2
    assert name in capsys.readouterr().err
    with refused("did not write"):
        gm.save(load_format_1("run"), tmp_path, pictures=False)
    assert read_files(tmp_path) == {name: b"mine"}


def test_the_users_picture_is_kept_and_the_run_is_saved(tmp_path):
    (tmp_path / "survival.png").write_text("mine")
    with pytest.warns(gm.GridmixWarning, match="survival.png"):
        gm.save(load_format_1("hitting"), tmp_path)
    assert gm.load(tmp_path).mean == load_format_1("hitting").mean
    assert cli.run(["plot", str(tmp_path)]) == 2
    assert (tmp_path / "survival.png").read_text() == "mine"


def test_an_edited_table_is_neither_replaced_nor_deleted(run_directory):
    (run_directory / "tv.csv").write_text("with my own column")
    with refused("tv.csv"):
        gm.save(load_format_1("run"), run_directory, pictures=False)
    gm.save(load_format_1("hitting"), run_directory, pictures=False)
    assert (run_directory / "tv.csv").read_text() == "with my own column"


def test_save_deletes_only_the_previous_runs_files(run_directory):
    shutil.copy(run_directory / "tv.png", run_directory / "keep this.png")
    (run_directory / "notes.txt").touch()
    (run_directory / "sweep.csv").touch()
    saved = {path.name for path in gm.save(load_format_1("hitting"), run_directory, pictures=False)}
    assert saved == {"run.npz", "summary.json", "survival.csv"}
    assert set(read_files(run_directory)) == saved | {"keep this.png", "notes.txt", "sweep.csv"}


def test_directory_without_checksums_is_recognised(run_directory):
    shutil.copy(FORMAT_1_DIRECTORY / "run.npz", run_directory)
    saved = gm.save(load_format_1("coupling"), run_directory, pictures=False)
    assert set(read_files(run_directory)) == {path.name for path in saved}


def test_plot_rejects_another_runs_directory(run_directory):
    before = read_files(run_directory)
    assert cli.run(["plot", str(FORMAT_1_DIRECTORY / "hitting.npz"), "--out", str(run_directory)]) == 2
    assert read_files(run_directory) == before


@pytest.mark.parametrize("locked", ["run.npz", "summary.json", "survival.csv", "tv.csv"])
def test_locked_file_leaves_the_previous_run_intact(locked, run_directory, monkeypatch):
    def simulate_lock(operation):
        def call_unless_locked(*paths, **options):
            if paths[-1] == run_directory / locked:
                raise PermissionError(13, "The file is in use")
            return operation(*paths, **options)

        return call_unless_locked

    before = read_files(run_directory)
    monkeypatch.setattr(Path, "replace", simulate_lock(Path.replace))
    monkeypatch.setattr(Path, "unlink", simulate_lock(Path.unlink))
    with refused("close any program"):
        gm.save(load_format_1("hitting"), run_directory, pictures=False)
    assert read_files(run_directory) == before


@pytest.mark.parametrize("pictures", [lambda _: {"tv.png": lambda _: 1 / 0}, lambda _: 1 / 0])
def test_a_run_is_saved_when_drawing_fails(pictures, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "pictures_of", pictures)
    with pytest.warns(gm.GridmixWarning, match="ZeroDivisionError.*numbers are saved"):
        gm.save(load_format_1("run"), tmp_path)
    assert set(read_files(tmp_path)) == {"run.npz", "summary.json", "tv.csv"}
