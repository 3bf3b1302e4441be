"""Installation from a wheel and from a git URL, with the command run outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run_process(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


def build_wheel(source):
    run_process(sys.executable, "-m", "build", "--no-isolation", "--outdir", source / "dist", source)
    return next((source / "dist").glob("*.whl"))


def create_git_url(source):
    if shutil.which("git") is None:
        pytest.skip("git is not installed")
    for arguments in (
        "init",
        "add .",
        "-c user.name=test -c user.email=test@example.org commit --no-gpg-sign -m test",
    ):
        run_process("git", *arguments.split(), cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("build_package", [build_wheel, create_git_url])
def test_the_main_job_runs_once_installed(build_package, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "gridmix", source / "gridmix", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    run_process(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        site,
        build_package(source),
    )
    process_options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run_process(
        sys.executable, "-c", "import gridmix; print(gridmix.__file__)", **process_options
    ).startswith(str(site))
    assert "t_mix = 1858" in run_process(
        site / "bin" / "gridmix", "evolve", "--A", 50, "--res", 500, **process_options
    )
    assert len(list(tmp_path.glob("runs/*/*.png"))) == 2
