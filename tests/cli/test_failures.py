"""Interrupts, full disks, pipes and terminals. No failure may damage an earlier result."""

import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pytest

import gridmix as gm
from gridmix import cli
from gridmix.cli import report

LONG_COMMAND = "evolve --model ising --set graph=torus:4x4 --steps 100000 --distance kl --out here"
STEP_PATTERN = r"step \d[\d,]"
# Prints each progress message, so that tests can wait for one without depending on timing.
PRINT_PROGRESS = """
from gridmix import progress
progress.report = lambda text: print(text, flush=True)
"""


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).iterdir() if path.is_file()}


def interrupt_on_output(child, pattern):
    next(line for line in child.stdout if re.match(pattern, line))
    child.send_signal(signal.SIGINT)
    errors = child.communicate(timeout=60)[1]
    assert child.returncode == 130
    assert "Traceback" not in errors


def test_interrupt_saves_the_partial_curve(spawn, tmp_path):
    interrupt_on_output(spawn(LONG_COMMAND, PRINT_PROGRESS), STEP_PATTERN)
    partial_run = gm.load(tmp_path / "here")
    assert 0 < partial_run.steps[-1] < 100_000
    expected = gm.evolve(gm.gibbs(gm.models.ising("torus:4x4")), steps=partial_run.steps[-1])
    np.testing.assert_allclose(partial_run.tv, expected.tv, atol=1e-12)
    assert "tv.png" in [path.name for path in gm.save(partial_run, tmp_path / "drawn")]


@pytest.mark.parametrize(
    ("text", "progress_pattern"),
    [(LONG_COMMAND, STEP_PATTERN), ("evolve --A 30 --animate --out here", "drawing tv.png")],
)
def test_ctrl_c_never_replaces_a_finished_run(run_command, spawn, text, progress_pattern):
    run_command("evolve --A 2 --res 9 --out here")
    before = read_files("here")
    interrupt_on_output(spawn(text, PRINT_PROGRESS), progress_pattern)
    assert read_files("here") == before
    assert len(gm.load("here/interrupted").tv) > 1


def test_interrupt_during_imports_reports_no_partial_results(spawn):
    prelude = """
import signal, sys
sys.addaudithook(lambda event, args: event == "import" and args[0] == "numba" and signal.raise_signal(2))
"""
    child = spawn("evolve --A 2", prelude)
    assert child.communicate(timeout=60)[1].strip() == "gridmix: interrupted; nothing is known yet"
    assert child.returncode == 130


def test_full_disk_prints_the_result_and_keeps_the_previous_run(run_command, spawn):
    run_command("evolve --A 50 --steps 3 --out here")
    before = read_files("here")
    child = spawn(
        "evolve --A 50 --out here", "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (9000, 9000))"
    )
    out, errors = child.communicate(timeout=120)
    assert child.returncode == 2
    assert "t_mix = 1858" in out
    assert errors.splitlines()[-1].startswith("gridmix: error: cannot write")
    assert read_files("here") == before


def test_closed_pipe_prints_no_error_and_saves_the_run(spawn, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    child = spawn("evolve --A 10 --json --out here", stdout=writer)
    os.close(writer)
    assert "rror" not in child.communicate(timeout=120)[1]
    assert gm.load(tmp_path / "here").t_mix == 71


def test_only_concurrent_cold_runs_report_compilation(spawn, tmp_path):
    def start():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return spawn("evolve --A 10 --out here", env=environment)

    first = [child.communicate(timeout=300) for child in (start(), start())]
    assert all("t_mix = 71" in out for out, _ in first)
    assert any("compiling" in errors for _, errors in first)
    assert gm.load(tmp_path / "here").t_mix == 71
    assert "compiling" not in start().communicate(timeout=120)[1]


def test_interrupt_prints_all_partial_results(run_command, monkeypatch):
    def raise_interrupt(*_, **__):
        gm.progress.known("t_mix", "t_mix is at least 10")
        gm.progress.known("gap", "gap = 0.5")
        gm.progress.known("t_mix", "t_mix is at least 20")
        with gm.progress.collecting():
            gm.progress.known("t_mix", "on another grid")
        raise KeyboardInterrupt

    monkeypatch.setattr(gm, "mixing_time", raise_interrupt)
    outcome = run_command("mixing --A 2 --res 5")
    assert outcome.status == 130
    assert outcome.errors == ["gridmix: interrupted; known so far:", "  t_mix is at least 20", "  gap = 0.5"]


def test_a_pipe_gets_each_new_bound_once(capsys, monkeypatch):
    monkeypatch.setattr(report, "_PIPE_REFRESH_SECONDS", 0.001)
    output = ""
    with report.display_progress():
        for bound in ("at least 10", "at least 20"):
            gm.progress.known("t_mix", bound)
            gm.progress.report("stepping")
            while f"{bound}\n" not in output:
                output += capsys.readouterr().err
    assert [line.partition(" s: ")[2] for line in output.splitlines()] == ["at least 10", "at least 20"]


def test_a_formula_is_not_expanded_as_a_file_pattern(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("u.csv").touch()
    monkeypatch.setattr(sys, "argv", ["gridmix", "mixing", "--density", "u*v", "--res", "4"])
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    assert cli.run() == 0
    assert "u*v" in capsys.readouterr().out


def test_a_windows_pipe_and_jupyters_backend(spawn, tmp_path):
    (tmp_path / "matplotlibrc").write_text("text.usetex: True")
    settings = {"PYTHONIOENCODING": "cp1252", "MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    child = spawn("evolve --A 10 --out here", env=os.environ | settings, encoding="cp1252")
    assert "t_mix = 71  (TV <= 0.25" in child.communicate(timeout=120)[0]
    assert {"tv.png", "snapshots.png"} < {path.name for path in read_files(tmp_path / "here")}


def test_a_terminal_shows_progress(spawn):
    controller, terminal = pty.openpty()
    spawn(
        LONG_COMMAND,
        "import gridmix.cli.report as r; r._PROGRESS_DELAY_SECONDS = 0",
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(terminal)
    output = b""
    while b"TV 0." not in output:
        output += os.read(controller, 4096)
    os.close(controller)
    assert b"step " in output


@pytest.mark.parametrize(
    ("text", "excluded_modules"),
    [
        ("--help", "numpy numba matplotlib"),
        ("evolve --help", "numpy numba matplotlib"),
        ("evolve --A 10 --no-save", "matplotlib"),
    ],
)
def test_a_command_imports_only_what_it_uses(text, excluded_modules):
    script = f"import sys; from gridmix import cli; cli.run({text.split()}); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "click" in loaded
    assert not set(excluded_modules.split()) & set(loaded)


def test_a_warm_run_loads_no_part_of_numbas_compiler():
    script = "import sys; from gridmix import cli; cli.run(['evolve', '--no-save']); print(*sys.modules)"
    _, warm = (subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2))
    assert "1858" in warm.split()
    assert not {"numba.np.arraymath", "scipy.linalg"} & set(warm.split())


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_interrupted_comparison_prints_and_saves_finished_rows(spawn, tmp_path, signal_number, status):
    prelude = f"""
import signal
from gridmix import progress
progress.report = lambda text: text.startswith("row 2") and signal.raise_signal({int(signal_number)})
"""
    child = spawn(
        "compare --A 2 --res 9 --start low --sampler gibbs --sampler metropolis --out here", prelude
    )
    out, errors = child.communicate(timeout=60)
    assert child.returncode == status
    t_mix = gm.mixing_time(gm.gibbs(gm.models.diagonal(2, 9)), "low").t_mix
    assert [row["t_mix"] for row in gm.load(tmp_path / "here").rows] == [t_mix, None]
    assert re.search(rf"gibbs +\w+ +{t_mix} ", out)
    assert f"gibbs: t_mix {t_mix}, gap " in errors
