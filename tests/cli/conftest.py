import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from gridmix import cli

STATUS_PREFIXES = ("gridmix: compiling", "gridmix: after ")  # these depend on the cache and on timing


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run(text, *extra_options):
        status = cli.run([*text.split(), *extra_options])
        out, err = capsys.readouterr()
        errors = [line for line in err.splitlines() if not line.startswith(STATUS_PREFIXES)]
        return SimpleNamespace(status=status, out=out, errors=errors)

    return run


@pytest.fixture
def run_json(run_command):
    """Return a function that runs a command and parses its standard output as strict JSON."""

    def run(text, *extra_options):
        outcome = run_command(text, *extra_options, "--json")
        assert outcome.status == 0, outcome.errors
        return json.loads(outcome.out, parse_constant=pytest.fail)

    return run


@pytest.fixture
def spawn(tmp_path):
    """Return a function that starts a command in a subprocess, after the Python statements in `prelude`."""
    children = []

    def start(text, prelude="", **options):
        script = f"{prelude}\nfrom gridmix.cli import main\nmain()"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": tmp_path}
        children.append(subprocess.Popen([sys.executable, "-c", script, *text.split()], **pipes | options))
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.wait()
