"""Whole commands: how long they take to start, and how much memory they need."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import GRIDMIX, heading, memory, peak_memory, process, race, within

import gridmix as gm

BARE_NUMBA = """
import numba

@numba.njit(cache=True)
def double(x):
    return 2 * x

double(1.0)
"""
FORMULA = "exp(-(u - 0.3)^2 - 3*(v - u^2)^2) * (2 + sin(9*u*v))"


def set_up():
    return gm.gibbs(gm.Target(gm.Grid(u=gm.Interval(0, 1, 500), v=gm.Interval(0, 1, 500)), density=FORMULA))


def first_run():
    """The paper's command just after installing, when nothing is compiled yet."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["evolve", "--A", "50", "--res", "500", "--out", Path(folder, "run")]
        return process(GRIDMIX, *arguments, NUMBA_CACHE_DIR=folder)


def run():
    heading("Start-up and memory")
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "bare.py")).write_text(BARE_NUMBA)
        command = partial(process, GRIDMIX, *["evolve", "--A", "50", "--res", "500", "--no-save"])
        (ours, bare), _ = race(command, partial(process, sys.executable, script), rounds=10)
        within("`evolve --A 50 --res 500 --no-save`", ours, "Numba and one cached call", bare, 1.6)
        (cold, bare), (output, _) = race(first_run, partial(process, sys.executable, script))
        assert b"t_mix = 1858" in output
        within("the first `evolve --A 50 --res 500`, with its pictures", cold, "the same", bare, 5)
        within("setting up a 500×500 formula", race(set_up)[0][0], "the same", bare, 0.1)
        for arguments, limit in (
            ("evolve --A 2000 --res 20000 --steps 1000", 5e8),
            ("evolve --density 2+sin(9*u*v) --res 5000 --steps 20", 1.5e9),
            ("mixing --A 1000000 --start 0,0", 2e9),
            ("evolve --model ising --set graph=torus:5x5 --set beta=0.3 --steps 10", 1.5e9),
            ("evolve --model chain-diagonal --res 300 --steps 10", 1e9),
        ):
            saving = ["--out", folder] if arguments.startswith("evolve") else []
            used = peak_memory(GRIDMIX, *arguments.split(), *saving)
            memory(f"`{arguments}`", used, limit)
