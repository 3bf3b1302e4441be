"""Timing in one run, and a table of each ratio beside its target."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

GRIDMIX = str(Path(sys.executable).with_name("gridmix"))


def race(*jobs, rounds=5):
    """Each job's best time and its answer. The jobs take turns, so that a noisy spell slows them all."""
    answers, best = [job() for job in jobs] if rounds > 1 else [None] * len(jobs), [np.inf] * len(jobs)
    for _ in range(rounds):
        for k, job in enumerate(jobs):
            began = time.perf_counter()
            answers[k] = job()
            best[k] = min(best[k], time.perf_counter() - began)
    return best, answers


def agree(ours, theirs, tolerance=1e-9):
    """A time means nothing unless the answers are the same."""
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


def process(*command, timeout=None, **environment):
    """Run a command to its end, and return its output."""
    words = [str(word) for word in command]
    return subprocess.run(
        words, capture_output=True, check=True, timeout=timeout, env=os.environ | environment
    ).stdout


def peak_memory(*command):
    """In bytes. A process inherits its parent's peak, so a small one stands in between."""
    between = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True, check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(process(sys.executable, "-c", between, *command)) * (1 if sys.platform == "darwin" else 1024)


def duration(seconds):
    unit, scale = next(
        pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if seconds >= pair[1]
    )
    return f"{seconds / (scale or 1e-9):.3g} {unit}"


def heading(text, *columns):
    columns = columns or ("Job", "gridmix", "Against", "Ratio", "Target")
    print(f"\n## {text}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def verdict(target, is_met):
    return target if is_met else f"{target} **missed**"


def faster(job, ours, baseline, theirs, at_least=None):
    ratio = theirs / ours
    target = verdict(f"≥ {at_least:g}×", ratio >= at_least) if at_least else ""
    row(
        job,
        duration(ours),
        f"{baseline}, {duration(theirs)}",
        f"{ratio:,.{1 if ratio < 100 else 0}f}× faster",
        target,
    )


def within(job, ours, baseline, theirs, at_most):
    ratio = ours / theirs
    row(
        job,
        duration(ours),
        f"{baseline}, {duration(theirs)}",
        f"{ratio:.2f}× as long",
        verdict(f"≤ {at_most:g}×", ratio <= at_most),
    )


def memory(job, used, at_most):
    row(job, f"{used / 1e6:,.0f} MB", "", "", verdict(f"< {at_most / 1e6:,.0f} MB", used < at_most))
