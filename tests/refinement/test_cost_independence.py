"""The rates of the cost model choose solvers, and never the grids or the printed digits."""

import pytest

import gridmix as gm
from gridmix import costs

KINDS = list(vars(costs.Work()))
RATE_FACTORS = [
    dict.fromkeys(KINDS, 0.5),
    dict.fromkeys(KINDS, 2),
    {kind: 2 if index % 2 else 0.5 for index, kind in enumerate(KINDS)},
]
JOBS = {
    "mala": lambda: gm.mixing_time(gm.mala(gm.models.mixture(), 1.55)),
    "rwm": lambda: gm.evolve(gm.rwm(gm.models.normal(0.9), 0.8), (3, 3)),
    "gibbs": lambda: gm.mixing_time(gm.gibbs(gm.models.banana())),
    "hitting": lambda: gm.hitting_time(gm.rwm(gm.Target(log_density="-x^2/2"), 1), "x > 2", 0),
    "fixed grid": lambda: gm.refine(gm.gibbs(gm.models.diagonal(10, res=100))),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_summary_is_unchanged_by_rescaling_rates(job, monkeypatch):
    expected, estimate_seconds = repr(job()), costs.seconds
    for factors in RATE_FACTORS:

        def estimate_rescaled(factors=factors, **counts):
            return estimate_seconds(**{kind: factors[kind] * count for kind, count in counts.items()})

        monkeypatch.setattr(costs, "seconds", estimate_rescaled)
        assert repr(job()) == expected
