"""Each analysis on each kind of chain over a ladder of sizes, to find where the choice of method goes wrong.

A cliff is a job that takes over twice as long as a larger one, or over three times as long as with the best
forced method. The last table shows how well `costs.py` predicts a step.
"""

import signal
import time
import warnings
from functools import partial

import numpy as np
from harness import duration, heading, race, row, verdict
from one_number import doubling
from scipy import sparse

import gridmix as gm
from gridmix.operators.stepping import push_state

NOTICED = 0.1  # seconds; a shorter job is no cliff
LONGEST = 10  # seconds, after which a job is stopped
WAYS, SOLVERS = ("steps", "modes", "squaring"), ("elimination", "iteration")


def ring(size, forth, back):
    turn = sparse.eye_array(size, format="csr")[np.roll(np.arange(size), -1)]
    return gm.from_matrix(forth * turn + back * turn.T + (1 - forth - back) * sparse.eye_array(size))


def dense(size):
    return gm.from_matrix(np.random.default_rng(size).random((size, size)) ** 8, normalise=True)


CHAINS = {
    "Gibbs, a ridge": (lambda n: gm.gibbs(gm.models.diagonal(n / 4, n)), (100, 400, 1600)),
    "Gibbs, a normal": (lambda n: gm.gibbs(gm.models.normal(0.95, 9, n)), (70, 200, 600)),
    "Gibbs, three axes": (lambda n: gm.gibbs(gm.models.chain_diagonal(4, 3, n)), (14, 28, 56)),
    "Ising": (lambda n: gm.gibbs(gm.models.ising(f"cycle:{n}", 0.7, 0.05)), (8, 11, 14)),
    "Metropolis": (lambda n: gm.metropolis(gm.models.normal(0.8, 6, n)), (25, 50, 100)),
    "rwm": (lambda n: gm.rwm(gm.models.normal(0.9, 5, n), sd=0.6), (25, 45, 80)),
    "Gibbs, three axes in turn": (
        lambda n: gm.gibbs(gm.models.chain_diagonal(4, 3, n), scan="systematic"),
        (14, 24, 40),
    ),
    "Metropolis in turn": (
        lambda n: gm.metropolis(gm.models.normal(0.8, 6, n), scan="systematic"),
        (25, 40, 64),
    ),
    "mala": (lambda n: gm.mala(gm.models.normal(0.9, 5, n), step=0.45), (25, 40, 64)),
    "ula": (lambda n: gm.ula(gm.models.normal(0.9, 5, n), step=0.35), (25, 40, 64)),
    "hmc": (lambda n: gm.hmc(gm.models.normal(0.9, 5, n), 0.3, 3), (25, 40, 64)),
    "slice": (lambda n: gm.slice_sampler(gm.models.normal(0.9, 5, n)), (25, 60, 150)),
    "a kernel": (lambda n: gm.from_kernel(gm.Interval(0, 1, n), "exp(-30*abs(y - x^2))"), (150, 600, 2400)),
    "a lazy ring": (lambda n: ring(n, 0.25, 0.25), (100, 600, 3000)),
    "a drifting ring": (lambda n: ring(n, 0.3, 0.1), (60, 250, 1000)),
    "a dense matrix": (dense, (100, 350, 1000)),
    "i → 2i or 2i + 1": (lambda n: gm.from_matrix(doubling(n)), (1000, 10_000, 100_000)),
}


def upper_part(chain):
    return (np.arange(chain.grid.size) >= 0.55 * chain.grid.size).reshape(chain.grid.shape)


ANALYSES = {
    "evolve": (lambda chain, method: gm.evolve(chain, method=method).t_mix, WAYS),
    "worst start": (lambda chain, method: gm.mixing_time(chain, method=method).t_mix, WAYS + SOLVERS),
    "ESS": (
        lambda chain, method: (
            gm.mixing_time(chain, "stationary", observe=chain.grid.names[0], method=method).ess_per_step
        ),
        SOLVERS,
    ),
    "gap": (lambda chain, method: gm.spectrum(chain, method=method).gap, SOLVERS),
    "d(20)": (lambda chain, method: gm.worst_distance(chain, 20, method=method), WAYS),
    "hitting": (
        lambda chain, method: gm.hitting_time(chain, upper_part(chain), steps=10, method=method).mean,
        SOLVERS,
    ),
}


def stop(*_):
    raise TimeoutError


def timed(analysis, make, method, longest):
    """The seconds and the answer, on a new chain; infinite if it is refused, withheld or not done in time."""
    chain = make()
    signal.setitimer(signal.ITIMER_REAL, longest)
    try:
        began, answer = time.perf_counter(), analysis(chain, method)
        return (np.inf if answer is None else time.perf_counter() - began), answer
    except TimeoutError, gm.LimitError:
        return np.inf, None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def rung(analysis, methods, make):
    """The chosen method's time, and a faster forced one if there is a cliff."""
    seconds, answer = timed(analysis, make, None, LONGEST)
    for method in methods if seconds > NOTICED else ():
        forced, other = timed(analysis, make, method, min(seconds, LONGEST) / 3)
        if 3 * forced < seconds:
            np.testing.assert_allclose(other, answer or other, rtol=1e-6)
            return seconds, f", {method} {duration(forced)}"
    return seconds, ""


def run():
    signal.signal(signal.SIGALRM, stop)
    heading("Ladders of sizes: the time at each", "Chain", "Sizes", *ANALYSES)
    with warnings.catch_warnings(action="ignore"):
        for name, (make, sizes) in CHAINS.items():
            cells = []
            for analysis, methods in ANALYSES.values():
                for method in (None, *methods):  # compiles
                    timed(analysis, partial(make, sizes[0]), method, LONGEST)
                rungs = [rung(analysis, methods, partial(make, size)) for size in sizes]
                shown = [
                    verdict(
                        f"{duration(seconds) if seconds < np.inf else 'none'}{forced}",
                        not forced
                        and seconds
                        <= max(NOTICED, 2 * min((later for later, _ in rungs[k + 1 :]), default=np.inf)),
                    )
                    for k, (seconds, forced) in enumerate(rungs)
                ]
                cells.append("; ".join(shown))
            row(name, ", ".join(f"{size:,}" for size in sizes), *cells)
        heading("A step's time over its estimated cost", "Chain", "At each size")
        for name, (make, sizes) in CHAINS.items():
            chains = [make(size) for size in sizes]
            times = [
                race(
                    partial(
                        push_state,
                        chain.operator,
                        chain.operator.stationary(chain.operator.origin),
                        chain.operator.origin,
                        50,
                    )
                )[0][0]
                for chain in chains
            ]
            row(
                name,
                ", ".join(
                    f"{own / 50 / chain.operator.step_cost:.1f}"
                    for own, chain in zip(times, chains, strict=True)
                ),
            )
