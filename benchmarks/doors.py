"""Every command and every public call, on a small and a large input that nothing was tuned on.

A cold command has an empty compiler cache; a warm one saves its numbers and pictures.
"""

import io
import shlex
import tempfile
import warnings
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
from harness import GRIDMIX, duration, heading, process, race, row
from scipy import sparse

import gridmix as gm

TILTED = "--log-density '-(u^2 + 40*(v - u/2 - sin(u))^2)/2' --axis u=-5:5:{} --axis v=-4:4:{}"
COMMANDS = (
    ("evolve {}", "--A 7 --res 37", "--A 3001"),
    (
        "evolve --scan systematic --distance chi2,kl --observe u {}",
        TILTED.format(61, 83),
        TILTED.format(613, 1831),
    ),
    ("evolve --animate {}", "--A 7 --res 37", "--A 701"),
    ("evolve --update metropolis {}", "--A 7 --res 37", "--A 17 --res 311"),
    ("evolve --model ising --set beta=0.25 --set graph={}", "path:7", "lattice:3x7"),
    ("evolve --model chain-diagonal {}", "--set A=3 --res 13", "--res 131"),
    ("mixing {}", TILTED.format(61, 83), TILTED.format(613, 1831)),
    ("mixing --refine --A {}", "7", "701"),
    ("sweep --over A={}", "3,7,13", "30,700,13000"),
    ("hitting --into 'u > 0.7' {}", "--A 7 --res 37", "--A 701"),
    ("couple --model diagonal-scalar {}", "--set A=3 --res 23", "--set A=13 --res 211"),
    (
        "compare --log-density '-(x^2 + y^2 - x*y)' --start 2,1 --observe x {}",
        "--sampler gibbs --sampler rwm",
        "--sampler mala --sampler barker --sampler hmc --sampler slice",
    ),
    ("check --log-density '-(x^2 + y^2)/2' {}", "1000-draws.csv", "1000000-draws.csv"),
    ("mixing --log-density 'sum(normal_lpdf(y, m, s))' --data {}", "1000-draws.csv", "100000-draws.csv"),
    ("models{}", "", None),
    ("--help{}", "", None),
)


def tilted(n):
    grid = gm.Grid(u=gm.Interval(-5, 5, n), v=gm.Interval(-4, 4, 3 * n // 2))
    return gm.Target(grid, log_density="-(u^2 + 40*(v - u/2 - sin(u))^2)/2")


def drift(n):
    """A walk down a path, which is not reversible."""
    moves = sparse.diags_array([0.6, 0.2, 0.1, 0.1], offsets=[-1, 0, 1, 2], shape=(n, n), format="csr")
    return sparse.diags_array(1 / moves.sum(axis=1)) @ moves


def calls(n, folder):
    """n is the side of the grid; the large input has ten times the side, so a hundred times the cells."""
    target = tilted(n)
    wide = gm.gibbs(gm.Target(target.grid, density="2 + sin(u*v)", boxed=False))
    ridge = gm.gibbs(
        gm.Target(gm.Grid(u=gm.Interval(0, 1, n), v=gm.Interval(0, 1, n)), ridge=f"exp(-abs(d + 0.01)*{n}/4)")
    )
    chain, swept = gm.gibbs(target, scan_weights=(1, 2)), gm.gibbs(target, scan="systematic")
    run, law = gm.evolve(chain, "mode", steps=200, animate=True), np.ones(target.grid.shape)
    np.savetxt(table := Path(folder, "weights.csv"), target.law, "%.6g", ",")
    evolve = partial(gm.evolve, steps=200)
    return {
        "`Target` and `gibbs`, a formula": lambda: gm.gibbs(tilted(n)),
        "`Target`, a CSV file": lambda: gm.Target(weights=table),
        "`evolve`, 200 steps, narrow band": lambda: evolve(chain),
        "the same, systematic": lambda: evolve(swept),
        "the same, wide band": lambda: evolve(wide),
        "the same, Laplace ridge (n×n)": lambda: evolve(ridge),
        "the same, from `uniform`": lambda: evolve(chain, "uniform"),
        "the same, from an array": lambda: evolve(chain, law),
        "the same, with χ² and KL": lambda: evolve(chain, distance="chi2,kl"),
        "the same, with `observe`": lambda: evolve(chain, observe="u*v"),
        "`metropolis` and 5 steps": lambda: evolve(gm.metropolis(target), "mode", steps=5),
        "`run.law`": lambda: run.law(100),
        "`mixing_time`, one start": lambda: gm.mixing_time(chain, "mode"),
        "`mixing_time`, worst start": lambda: gm.mixing_time(chain),
        "the same, Laplace ridge": lambda: gm.mixing_time(ridge),
        "`mixing_time` with `observe`": lambda: gm.mixing_time(chain, "mode", observe="u"),
        "`spectrum`": lambda: gm.spectrum(chain),
        "`worst_distance`": lambda: gm.worst_distance(chain, 100),
        "`start_map`, 30×45 starts": lambda: gm.start_map(chain, 100, stride=n // 30),
        "`hitting_time`": lambda: gm.hitting_time(chain, "u > 2", "mode"),
        "`from_kernel` (n cells)": lambda: gm.from_kernel(gm.Interval(0, 1, n), "exp(-30*abs(y - x^2))"),
        "`from_matrix` and `evolve` (10·n states)": lambda: gm.evolve(gm.from_matrix(drift(10 * n)), "high"),
        "`pair_distance` (n states)": lambda: gm.pair_distance(gm.from_matrix(drift(n)), n),
        "`couple`, 100 steps (n/4 states)": lambda: gm.couple(gm.from_matrix(drift(n // 4)), steps=100),
        "`save`, without pictures": lambda: gm.save(run, folder, pictures=False),
        "`load`": lambda: gm.load(folder),
        "`plot.snapshots` to PNG": lambda: gm.plot.snapshots(run).savefig(io.BytesIO()),
        "`plot.animation`": lambda: gm.plot.animation(run, io.BytesIO()),
    }


def run():
    heading("Commands", "Command", "Small", "cold", "warm", "Large", "warm")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings(action="ignore"):
        for count in (1000, 100_000, 1_000_000):
            draws = np.random.default_rng(count).normal(size=(count, 2))
            np.savetxt(f"{count}-draws.csv", draws, "%.6f", ",", header="x,y", comments="")

        def seconds(text, **environment):
            saving = [] if text.startswith(("models", "--")) else ["--out", Path(folder, "out")]
            return duration(
                race(partial(process, GRIDMIX, *shlex.split(text), *saving, **environment), rounds=1)[0][0]
            )

        def brief(text):
            return (
                f"`{text}`"
                if "--log-density" not in text
                else "a formula, " + "×".join(word.split(":")[-1] for word in text.split()[-3::2])
            )

        for k, (command, small, large) in enumerate(COMMANDS):
            cache = {"NUMBA_CACHE_DIR": str(Path(folder, f"cache{k}"))}
            cells = [
                small and brief(small),
                *(seconds(command.format(small), **cache) for _ in range(2)),
                "",
                "",
            ]
            if large:
                seconds(command.format(large), **cache)
                cells[3:] = brief(large), seconds(command.format(large), **cache)
            row(f"`{command.format('…' * bool(small))}`", *cells)
        row("`plot`", "the last run", "", seconds(f"plot {folder}/out"), "", "")

        heading("Python calls, warm", "Call", "n = 97 (97×145 cells)", "n = 971 (971×1456 cells)")
        for call in calls(97, folder).values():
            call()  # compiles
        small, large = (
            {name: race(call, rounds=1)[0][0] for name, call in calls(n, folder).items()} for n in (97, 971)
        )
        for name in small:
            row(name, duration(small[name]), duration(large[name]))
