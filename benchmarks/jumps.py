"""Mixing times without stepping. Building the chain is part of each time."""

from functools import partial
from unittest import mock

import baselines
import numpy as np
from harness import agree, faster, heading, race, within
from scipy.sparse.linalg import LinearOperator, eigsh

import gridmix as gm


def t_mix(A, start):
    return gm.mixing_time(gm.gibbs(gm.models.diagonal(A)), start).t_mix


def general(formula):
    """A target that is no ridge, is not metastable, and fills its grid."""
    grid = gm.Grid(u=gm.Interval(-4, 4, 500), v=gm.Interval(-4, 4, 500))
    return gm.Target(grid, log_density=formula, boxed=False)


def arpack(apply, known, support, count, allowed, _steps):
    """`lanczos.largest` by SciPy's `eigsh`."""

    def deflated(vector):
        return (vector := vector * support) - (known @ vector) @ known

    step = LinearOperator((len(support),) * 2, lambda vector: deflated(apply(deflated(vector))), dtype=float)
    first = deflated(np.random.default_rng(0).random(len(support)) - 0.5)
    values, vectors = eigsh(step, count, which="LA", v0=first, tol=allowed(np.ones(1))[0])
    return values[::-1], vectors.T[::-1]


def with_arpack(job):
    with mock.patch("gridmix.linalg.lanczos.largest", arpack):
        return job()


def run():
    heading("Mixing times")
    (point, worst), answers = race(partial(t_mix, 250, (0, 0)), partial(t_mix, 250, "worst"), rounds=20)
    stepping = baselines.fused(gm.models.diagonal(250).law, (0, 0), answers[0])
    (fused, large), (curve, t_large) = race(stepping, partial(t_mix, 1e5, (0, 0)), rounds=3)
    agree(answers, [1 + np.argmax(curve <= 0.25)] * 2, 0)
    faster("A = 250 from (0, 0)", point, "fused pass to t_mix", fused, 2000)
    faster("A = 250, worst of all starts", worst, "the same", fused, 300)
    faster("A = 100,000 from (0, 0)", large, "the same", fused, 4)
    (huge,), (t_huge,) = race(partial(t_mix, 1e6, (0, 0)), rounds=2)
    agree([t_large / 1e10, t_huge / 1e12], [0.7589645 - 0.85 / A for A in (1e5, 1e6)], 1e-6)
    within("A = 1,000,000 from (0, 0)", huge, "A = 100,000", large, 15)
    for A, rounds in ((250, 20), (100_000, 2)):
        job = partial(t_mix, A, (0, 0))
        (ours, theirs), answers = race(job, partial(with_arpack, job), rounds=rounds)
        agree(answers[0] / answers[1], 1)
        faster(f"A = {A:,}, by gridmix's Lanczos", ours, "by SciPy's `eigsh`", theirs)
    for name, formula in (
        ("fast", "-(u^2 + v^2)/2 + sin(u*v) + u/3"),
        ("slow", "-u^2/4 - 200*(v - u - sin(u)/2)^2"),
    ):
        law = general(formula).law
        scaled = law / np.sqrt(np.outer(law.sum(axis=1), law.sum(axis=0)) + 1e-300)
        (svd,), (factors,) = race(partial(np.linalg.svd, scaled))
        (ours,), (found,) = race(lambda formula=formula: gm.mixing_time(gm.gibbs(general(formula)), (-2, -2)))
        agree(found.gap, (1 - factors.S[1]) / 2)
        within(f"a general 500×500 target, {name} (t_mix {found.t_mix})", ours, "one dense SVD", svd, 2)
