"""`gridmix mixing` on chains other than two-axis Gibbs, in units of a process that only loads Numba."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import GRIDMIX, agree, heading, process, race, row, verdict, within
from processes import BARE_NUMBA
from scipy import sparse

import gridmix as gm

METROPOLIS = "--model normal --update metropolis"
# Each command's options, the most units that it may take, and its t_mix where that is known otherwise.
COMMANDS = [
    (f"{METROPOLIS} --res 60", 4, 143),
    (f"{METROPOLIS} --res 200", 15, None),
    (METROPOLIS, 15, None),
    ("--model chain-diagonal", 15, 194),
    ("--model ising --set graph=lattice:4x4 --set beta=0.4 --set field=0.1", 10, 203),
    (f"{METROPOLIS} --set rho=0 --start mode --proposal-sd 2.4 --observe u --res 100", 4, None),
]
MODELS = ("normal", "banana", "mixture", "diagonal")
SAMPLERS = {"rwm": 10, "mala": 10, "ula": 10, "barker": 10, "slice": 10, "hmc": 30}
LONGEST = 120  # seconds, after which a command is stopped


def units(options, unit, at_most, known=None):
    """The command's time in units, with its answer if that is not one number."""
    try:
        (seconds,), (output,) = race(
            partial(process, GRIDMIX, "mixing", *options.split(), "--json", timeout=LONGEST), rounds=1
        )
    except subprocess.TimeoutExpired:
        return verdict(f"over {LONGEST / unit:.0f}", False)
    found = json.loads(output)
    if known:
        agree(found["t_mix"], known, 0)
    answer = "" if found["t_mix"] else f", {found['status']}"
    return verdict(f"{seconds / unit:.1f}{answer}", seconds <= at_most * unit and not answer)


def commands():
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "bare.py")).write_text(BARE_NUMBA)
        (unit,), _ = race(partial(process, sys.executable, script))
    for options in (
        *(own for own, _, _ in COMMANDS),
        *(f"--model normal --sampler {name}" for name in SAMPLERS),
    ):
        process(GRIDMIX, "mixing", *options.split())  # compiles
    heading(f"One number, in units of {unit:.2f} s", "`gridmix mixing …`", "Units", "Target")
    for options, at_most, known in COMMANDS:
        row(f"`{options}`", units(options, unit, at_most, known), str(at_most))
    heading("Each sampler at its defaults, in the same units", "Sampler", *MODELS, "Target")
    for name, at_most in SAMPLERS.items():
        row(
            name,
            *(units(f"--model {model} --sampler {name}", unit, at_most) for model in MODELS),
            str(at_most),
        )


def doubling(size):
    """i → 2i or 2i + 1 mod size."""
    sinks = (np.arange(2 * size) % size).reshape(size, 2)
    return sparse.csr_array((np.full(2 * size, 0.5), sinks.ravel(), np.arange(0, 2 * size + 1, 2)))


def by_products(matrix):
    law, t = np.eye(1, matrix.shape[0])[0], 0
    while np.abs(law - 1 / len(law)).sum() / 2 > 0.25:
        law, t = law @ matrix, t + 1
    return t


def run():
    commands()
    heading("Matrices, and what is recorded beside TV")
    matrix = doubling(10**6)
    (ours, theirs), (found, t) = race(
        lambda: gm.mixing_time(gm.from_matrix(matrix), 0), partial(by_products, matrix)
    )
    agree(found.t_mix, t, 0)
    within("i → 2i or 2i + 1 on 10⁶ states, from 0", ours, "SciPy's products with TV", theirs, 5)
    dense = np.random.default_rng(0).random((2000, 2000)) ** 8
    dense /= dense.sum(axis=1, keepdims=True)
    (ours, theirs), (found, values) = race(
        lambda: gm.mixing_time(gm.from_matrix(dense)), partial(np.linalg.eigvals, dense), rounds=2
    )
    agree(found.gap, 1 - np.sort(np.abs(values))[-2])
    within("a dense matrix of 2,000 states, worst start and gap", ours, "one `eigvals`", theirs, 2)

    def evolve(**more):
        return gm.evolve(gm.gibbs(gm.models.diagonal(50)), **more)

    (ours, theirs), (both, alone) = race(partial(evolve, distance="chi2", observe="u"), evolve, rounds=20)
    agree(both.tv, alone.tv)
    within("A = 50 with χ² and an observed mean", ours, "TV alone", theirs, 2)
