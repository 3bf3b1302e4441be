"""Joint proposals: one step against a loop over all pairs, and whole curves against simulation."""

import math
import sys
from functools import partial

import numba
import numpy as np
from harness import agree, duration, faster, heading, memory, peak_memory, race, row, verdict

import gridmix as gm

FAST = {"cache": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
CHAINS, RHO, START = 10**6, 0.9, (3.0, 3.0)
BINS, BOX = 48, 6.0  # the simulation's histogram; its noise alone puts about 0.007 into TV
WAVY = "2 + sin(7*u*v) + u"


def square(res):
    return gm.Target(gm.Grid(u=gm.Interval(0, 1, res), v=gm.Interval(0, 1, res)), density=WAVY)


@numba.njit(**FAST)
def all_pairs(target, table, staying, law, out):
    """One step of rwm and the TV after it: one thread, and a vectorised minimum and multiply-add per pair."""
    ratios, distance = law / target, 0.0
    for i in range(len(target)):
        for j in range(len(target)):
            own, along, arriving = target[i, j], table[j], 0.0
            for k in range(len(target)):
                weights, shares, line = target[k], ratios[k], 0.0
                for m in range(len(target)):
                    line += along[m] * shares[m] * (own if own < weights[m] else weights[m])
                arriving += table[i, k] * line
            out[i, j] = arriving + staying[i, j] * law[i, j]
            distance += abs(out[i, j] - own)
    return distance / 2


def pair_loop(target, sd, steps):
    law, points = target.law, target.grid.values("u")
    table = np.exp(-(((points - points[:, None]) / sd) ** 2) / 2) / (
        sd * math.sqrt(2 * math.pi) * len(points)
    )
    accepted = np.empty_like(law)
    all_pairs(law, table, np.zeros_like(law), law, accepted)
    staying = 1 - accepted / law

    def job():
        state, out, curve = np.zeros_like(law), np.empty_like(law), []
        state[0, 0] = 1
        for _ in range(steps):
            curve.append(all_pairs(law, table, staying, state, out))
            state, out = out, state
        return curve

    return job


def stepped(chain, steps):
    return gm.evolve(chain, "low", steps=steps, method="steps").tv[1:]


@numba.njit(inline="always", **FAST)
def slopes(u, v):
    return (RHO * v - u) * (1 / (1 - RHO**2)), (RHO * u - v) * (1 / (1 - RHO**2))


@numba.njit(**FAST)
def simulate(name, step, leaps, rng, masses, tv):
    """CHAINS chains on the normal, and at each step the TV between their histogram and `masses`."""
    us, vs, is_rwm, is_mala = (
        np.full(CHAINS, START[0]),
        np.full(CHAINS, START[1]),
        name == "rwm",
        name == "mala",
    )
    for t in range(len(tv)):
        counts = np.zeros((BINS, BINS))
        for chain in range(CHAINS):
            u, v, p, q = us[chain], vs[chain], rng.standard_normal(), rng.standard_normal()
            (a, b), x, y = slopes(u, v), u, v
            rise = (p * p + q * q - a * u - b * v) / 2
            if is_rwm:
                x, y = u + step * p, v + step * q
                a, b = slopes(x, y)
            else:  # MALA is one leapfrog step
                for _ in range(1 if is_mala else leaps):
                    p, q = p + step / 2 * a, q + step / 2 * b
                    x, y = x + step * p, y + step * q
                    a, b = slopes(x, y)
                    p, q = p + step / 2 * a, q + step / 2 * b
            if rise + (a * x + b * y - p * p - q * q) / 2 > -rng.standard_exponential():
                us[chain], vs[chain] = u, v = x, y
            i, j = int((u + BOX) * (BINS / 2 / BOX)), int((v + BOX) * (BINS / 2 / BOX))
            counts[min(max(i, 0), BINS - 1), min(max(j, 0), BINS - 1)] += 1
        tv[t] = np.abs(counts / CHAINS - masses).sum() / 2
    return tv


def whole_curve(name, *arguments):
    return gm.evolve(getattr(gm, name)(gm.models.normal(RHO), *arguments), START, eps=0.01)


def run():
    heading("Joint proposals: a step with TV on a given grid")
    target, steps = square(200), 10
    (ours, theirs), curves = race(
        partial(stepped, gm.rwm(target, 0.5), steps), pair_loop(target, 0.5, steps), rounds=3
    )
    agree(*curves)
    faster("rwm, 200×200, reaching across", ours / steps, "all pairs", theirs / steps, 10)
    for name, make, sizes, power in (
        ("rwm", partial(gm.rwm, sd=0.5), (100, 400), 3.2),
        ("slice", gm.slice_sampler, (250, 1000), 2.3),
        ("independence", partial(gm.independence, proposal="u + v"), (250, 1000), 2.3),
    ):
        (small, large), _ = race(*(partial(stepped, make(square(res)), steps) for res in sizes), rounds=3)
        growth = math.log(large / small) / math.log(sizes[1] / sizes[0])
        row(
            f"{name}, {sizes[1]}×{sizes[1]}",
            duration(large / steps),
            f"{sizes[0]}×{sizes[0]}, {duration(small / steps)}",
            f"N^{growth:.2f}",
            verdict(f"≤ N^{power}", growth <= power),
        )
    command = (
        "-m",
        "gridmix",
        "evolve",
        "--density",
        WAVY,
        "--res",
        500,
        "--sampler",
        "rwm(sd=0.5)",
        "--no-save",
    )
    memory("rwm, 500×500", peak_memory(sys.executable, *command), 500e6)

    heading("Joint proposals: the TV curve to 0.01 on the normal, with set-up and error check")
    fine = gm.models.normal(RHO, box=BOX, res=10 * BINS).law
    masses = fine.reshape(BINS, 10, BINS, 10).sum(axis=(1, 3))
    for name, arguments, at_least in (("rwm", (1.0,), 5), ("mala", (0.5,), 5), ("hmc", (0.4, 3), 1)):
        steps, rng = whole_curve(name, *arguments).t_mix, np.random.default_rng(0)
        simulation = partial(simulate, name, arguments[0], int(arguments[-1]), rng, masses, np.empty(steps))
        (ours, theirs), (result, curve) = race(partial(whole_curve, name, *arguments), simulation, rounds=2)
        agree(result.tv[1 : steps + 1], curve, 0.015)
        faster(f"{name}, {steps} steps", ours, "10⁶ simulated chains", theirs, at_least)
