"""Forced methods, budgets, and answers that depend on neither the cost model nor earlier calls."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gridmix as gm
from gridmix import costs, progress
from gridmix.costs import BudgetExceededError
from gridmix.solver_selection import (
    METHOD_NAMES,
    SolverCandidate,
    SolverOptions,
    solve_cheapest,
    try_cheapest,
    using_options,
)


def build_walk(size, drift):
    """Return the matrix of a lazy walk on a cycle with unequal edges, reversible if `drift` is 0."""
    edges = np.roll(np.diag(2 + np.sin(np.arange(size))), 1, axis=1)
    weights = (1 + drift) * edges + edges.T + np.eye(size)
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("drift", [0, 0.05])
@pytest.mark.parametrize("method", METHOD_NAMES)
def test_forced_method_matches_explicit_matrix(method, drift):
    matrix = build_walk(size := 48, drift)
    chain, stationary = gm.from_matrix(matrix), np.linalg.matrix_power(matrix, 2**16)[0]

    def compute_worst_distance(t):
        return np.abs(np.linalg.matrix_power(matrix, t) - stationary).sum(axis=1).max() / 2

    mixing = gm.mixing_time(chain, method=method)
    assert compute_worst_distance(mixing.t_mix) <= 0.25 < compute_worst_distance(mixing.t_mix - 1)
    assert mixing.gap == pytest.approx(1 - np.sort(np.abs(np.linalg.eigvals(matrix)))[-2], rel=1e-7)
    assert gm.worst_distance(chain, 300, method=method) == pytest.approx(
        compute_worst_distance(300), abs=1e-9
    )
    means = np.linalg.solve(np.eye(size - 1) - matrix[1:, 1:], np.ones(size - 1))
    assert gm.hitting_time(chain, "x == 0", 20, method=method).mean == pytest.approx(means[19], rel=1e-7)
    run = gm.evolve(chain, 0, steps=150_000, method=method)
    expected = [np.abs(np.linalg.matrix_power(matrix, t)[0] - stationary).sum() / 2 for t in run.steps[::20]]
    assert_allclose(run.tv[::20], expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("modes", "slowest eigenpairs"),
        ("squaring", "squaring"),
        ("arnoldi", "Arnoldi basis"),
        ("sketch", "from all starts"),
        ("bisection", "bisection"),
    ],
)
def test_forced_method_is_used(method, message, monkeypatch):
    messages = []
    monkeypatch.setattr(progress, "report", messages.append)
    gm.mixing_time(gm.from_matrix(build_walk(48, 0)), method=method)
    assert any(message in reported for reported in messages)


def exceed_allowance(_allowance):
    raise BudgetExceededError


def test_candidate_that_exceeds_its_allowance_yields_to_the_next():
    fallback = SolverCandidate(None, 5.0, lambda _: "fallback")
    assert solve_cheapest(SolverCandidate(None, 1.0, exceed_allowance), fallback) == "fallback"
    assert solve_cheapest(SolverCandidate(None, 1.0, exceed_allowance, max_cost=2.0), budget=3.0) is None
    assert try_cheapest(fallback, budget=3.0) is None
    with pytest.raises(BudgetExceededError):
        solve_cheapest(fallback, budget=3.0)


def test_options_exclude_candidates():
    candidates = [
        SolverCandidate("iteration", 1.0, lambda _: "iteration"),
        SolverCandidate("elimination", 5.0, lambda _: "elimination"),
    ]
    with using_options(SolverOptions(frozenset({"squaring", "bisection"}))):
        assert solve_cheapest(*candidates) == "iteration"
    with using_options(SolverOptions(frozenset({"elimination"}))):
        assert solve_cheapest(*candidates) == "elimination"
    with using_options(SolverOptions(frozenset({"elimination"}), budget=2.0)):
        assert solve_cheapest(*candidates) is None


CHAINS = {
    "ridge": lambda: gm.gibbs(gm.models.diagonal(50, res=200)),
    "systematic scan": lambda: gm.gibbs(gm.models.chain_diagonal(3, 3, 10), scan="systematic"),
    "metropolis": lambda: gm.metropolis(gm.models.diagonal(10, res=24)),
    "ising": lambda: gm.gibbs(gm.models.ising("lattice:3x3", 0.7, 0.05)),
    "mala": lambda: gm.mala(gm.models.mixture(2.0, box=5, res=24), step=0.7),
    "drifting walk": lambda: gm.from_matrix(build_walk(300, 0.02)),
}


def format_answers(chain):
    name = chain.grid.names[0]
    results = [
        gm.mixing_time(chain, observe=name),
        gm.evolve(chain, "low", distance="chi2"),
        gm.hitting_time(chain, f"{name} > {chain.grid.values(name).mean()}", "low"),
        gm.spectrum(chain),
    ]
    return list(map(str, results))


@pytest.mark.parametrize("name", CHAINS)
def test_printed_digits_do_not_depend_on_the_rates(name, monkeypatch):
    expected, rates = format_answers(CHAINS[name]()), costs.RATES
    for factor in (0.5, 2.0):
        monkeypatch.setattr(costs, "RATES", rates * factor)
        assert format_answers(CHAINS[name]()) == expected


@pytest.mark.parametrize("name", ["ridge", "metropolis"])
def test_answers_do_not_depend_on_earlier_calls(name):
    chain = CHAINS[name]()
    gm.spectrum(chain, method="elimination")
    assert chain.operator.mode_search.cost(5, 60.0) == CHAINS[name]().operator.mode_search.cost(5, 60.0)
    assert gm.mixing_time(chain).gap == gm.mixing_time(CHAINS[name]()).gap
