"""One step with its TV on two axes, through `gm.evolve`."""

from functools import partial

import baselines
import numba
import numpy as np
from harness import agree, duration, faster, heading, race, row

import gridmix as gm
from gridmix.compiled.tiles import LANES, counting, total
from gridmix.targets.start import Point

STEPS = 2000
WIDE, NARROW = 8 * LANES, 4 * LANES  # twelve sums in flight keep both multiply-add units busy


def tv_curve(chain, steps):
    return gm.evolve(chain, "low", steps=steps).tv[1:]


def plain_steps(chain, steps):
    """The compiled loop alone, which is what `evolve` comes down to where the slow modes do not pay."""
    tv = np.empty(steps)
    chain.operator.build_advance()(chain.operator.begin(Point(chain.target, 0)), 1, tv)
    return tv


def against_fused(name, target, at_least, aim=None):
    """Returns the time of a step in a run of STEPS, that of a plain step, and the curve."""
    chain, found = gm.gibbs(target), []
    runs = [
        (f"{STEPS:,} steps", partial(tv_curve, chain, STEPS), STEPS, at_least),
        ("plain steps only", partial(plain_steps, chain, STEPS), STEPS, None),
        *[(f"{10 * STEPS:,} steps", partial(tv_curve, chain, 10 * STEPS), 10 * STEPS, aim)] * bool(aim),
    ]
    for label, job, steps, wanted in runs:
        times, curves = race(job, baselines.fused(target.law, (0, 0), steps))
        agree(*curves)
        faster(f"{name}, {label}", times[0] / steps, "fused pass", times[1] / steps, wanted)
        found.append(times[0] / steps)
    return *found[:2], curves[0]


@numba.njit
def multiply_adds(count, x):
    """Independent multiply-adds on registers alone: as fast as one core can go."""
    wide, narrow = counting(WIDE), counting(NARROW)
    for _ in range(count):
        wide, narrow = wide * x + x, narrow * x + x
    return total(wide) + total(narrow)


def run():
    if not baselines.fused_is_vectorised():
        raise RuntimeError("the fused pass did not vectorise, so it is no yardstick")
    heading("A step with TV on two axes, 500×500")
    useful = {}
    for A, required, aim in ((10, 2, 4), (50, 6, 12), (250, 50, 50)):
        target = gm.models.diagonal(A, res=500)
        ours, plain, curve = against_fused(f"A = {A}", target, required, aim)
        (numpy,), (theirs,) = race(baselines.in_place_numpy(target.law, (0, 0), 200), rounds=2)
        agree(curve[:200], theirs)
        faster(f"A = {A}", ours, "NumPy in place", numpy / 200)
        support = target.law > 1e-18 * target.law.max()
        useful[A] = 2 * support.sum(), plain
        if (entries := (support.sum(axis=0) ** 2).sum() * 2) < 5e7:
            matrix = baselines.heat_bath_matrix(target.law, support)
            (csr,), (theirs,) = race(baselines.csr(matrix, target.law[support], 0, 50)[0], rounds=2)
            agree(curve[:50], theirs)
            faster(f"A = {A}", ours, "SciPy CSR", csr / 50)
        else:
            row(
                f"A = {A}",
                duration(ours),
                f"SciPy CSR, not run ({entries / 1e6:.0f} million entries)",
                "",
                "",
            )
    square = gm.Grid(u=gm.Interval(0, 1, 500), v=gm.Interval(0, 1, 500))
    against_fused("a target that fills the grid", gm.Target(square, density="2 + sin(7*u*v) + u"), 2)
    curved = gm.Target(square, density="max(0, 1 - (20*(v - u - 0.05*sin(2*pi*u)))^2) * (1 + u)")
    against_fused("conditionals a tenth of the grid wide", curved, 5)

    (seconds,), _ = race(partial(multiply_adds, 10**7, 0.5))
    peak = (WIDE + NARROW) * 10**7 / seconds
    heading(
        f"Against one core's peak, {peak / 1e9:.0f} billion multiply-adds a second",
        "Job",
        "Multiply-adds in the two convolutions",
        "At peak",
        "Plain step with TV",
        "Share of peak",
    )
    for A, (count, ours) in useful.items():
        row(f"A = {A}", f"{count:,}", duration(count / peak), duration(ours), f"{count / peak / ours:.0%}")
