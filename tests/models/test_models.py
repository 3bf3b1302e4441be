import inspect
import itertools
import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from refusals import refused
from scipy import stats

import gridmix as gm
from gridmix import limits
from gridmix.models.graphs import parse_graph

MODELS = {name: getattr(gm.models, name) for name in gm.models.__all__ if callable(getattr(gm.models, name))}


@pytest.mark.parametrize("name", MODELS)
def test_defaults_produce_no_warning(name):
    model = MODELS[name]()
    assert (model.target if isinstance(model, gm.Chain) else model).notes == ()


def test_the_funnels_neck_is_resolved_or_reported():
    target = gm.models.funnel(box=30)
    expected_mass = (stats.norm.cdf(-2) - stats.norm.cdf(-3)) / (1 - 2 * stats.norm.cdf(-3))
    # The box truncates a little mass at large v.
    computed_mass = np.interp(-6, target.grid.edges("v")[1:], target.marginal("v").cumsum())
    assert computed_mass == pytest.approx(expected_mass, rel=0.01)
    with pytest.warns(gm.GridmixWarning, match="too coarse.*conditionals of u.* v = -[4-8]"):
        gm.models.funnel(res=501)


def test_an_unresolvable_target_warns_or_raises():
    with pytest.warns(gm.GridmixWarning, match="no affordable grid.*for instance at u ="):
        assert gm.models.normal(1 - 1e-8, box=2).grid.size <= 4_000_000
    with pytest.raises(gm.LimitError, match="less dependent"):
        gm.models.normal(1 - 1e-7)


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        (name, parameter)
        for name, model in MODELS.items()
        for parameter in inspect.signature(model).parameters
    ],
)
@pytest.mark.filterwarnings("ignore::gridmix.GridmixWarning")
def test_any_value_of_a_parameter_gives_a_distribution_or_a_one_line_error(name, parameter, monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 2e8)
    small_sizes = {key: 4 for key in inspect.signature(MODELS[name]).parameters if key in ("res", "n")}
    for value in (math.nan, math.inf, "many", [1, 2], np.eye(3), 1j):
        with refused(None):
            MODELS[name](**small_sizes | {parameter: value})
    for value in (-1, 0, 1, 0.5, 1e-300, 1e9, 1e90, 1e300, -1e300):
        try:
            model, message = MODELS[name](**small_sizes | {parameter: value}), "; "
            run = gm.evolve(model if isinstance(model, gm.Chain) else gm.gibbs(model), steps=2)
            assert_allclose(run.law(2).sum(), 1, err_msg=str(value))
            assert 0 <= run.tv.min() <= run.tv.max() <= 1 + 1e-14
        except gm.GridmixError as error:
            message = str(error)
        assert re.fullmatch(".*; .*", message)


@pytest.mark.parametrize(
    ("target", "density"),
    [
        (
            lambda: gm.models.normal(-0.6, res=40),
            lambda u, v: stats.norm.pdf(u) * stats.norm.pdf(v, -0.6 * u, 0.8),
        ),
        (
            lambda: gm.models.banana(-0.3, res=40),
            lambda u, v: stats.norm.pdf(u) * stats.norm.pdf(v, 0.3 - 0.3 * u * u),
        ),
        (
            lambda: gm.models.funnel(0.5, 5, 90),
            lambda u, v: stats.norm.pdf(v, 0, 0.5) * stats.norm.pdf(u, 0, np.exp(v / 2)),
        ),
        (
            lambda: gm.models.beta_binomial(7, 2, 3),
            lambda k, p: stats.binom.pmf(k, 7, p) * stats.beta.pdf(p, 2, 3),
        ),
        (
            lambda: gm.models.witch_hat(0.1, 0.3, 40),
            lambda u, v: 0.3 + 0.7 * stats.norm.pdf(u, 0.5, 0.1) * stats.norm.pdf(v, 0.5, 0.1),
        ),
        (
            lambda: gm.models.chain_diagonal(2, 3, 9),
            lambda x, y, z: np.exp(-4 * ((x - y) ** 2 + (y - z) ** 2)),
        ),
    ],
)
def test_a_model_matches_its_documented_density(target, density):
    target = target()
    expected = density(*np.ix_(*map(target.grid.values, target.grid.names)))
    assert_allclose(target.law, expected / expected.sum(), rtol=1e-10)


def test_the_diagonal_has_2a_cells_for_large_a():
    assert gm.models.diagonal(1000).grid.shape == (2000, 2000)


@pytest.mark.parametrize(
    ("graph", "sites", "edges"),
    [
        ("path:1", 1, ""),
        ("path:3", 3, "01 12"),
        ("cycle:1", 1, ""),
        ("cycle:2", 2, "01"),
        ("cycle:4", 4, "01 12 23 03"),
        ("complete:3", 3, "01 02 12"),
        ("lattice:2x3", 6, "01 12 34 45 03 14 25"),
        ("torus:2x3", 6, "01 12 02 34 45 35 03 14 25"),
        ([(10, 2), (2, 10), (2, 3), (3, 3)], 3, "02 01"),
        ([(1, -1), (0, -1)], 3, "02 01"),
        ([("b", "a"), ("c", "a")], 3, "01 12"),
        (np.array([[0, 1], [1, 2], [2, 3]]), 4, "01 12 23"),
        (itertools.combinations(range(3), 2), 3, "01 02 12"),
    ],
)
def test_graphs_are_parsed_into_sites_and_edges(graph, sites, edges):
    assert parse_graph(graph) == (sites, {tuple(map(int, edge)): 1 for edge in edges.split()})


def test_an_edge_file_equals_the_named_graph(tmp_path):
    (path := tmp_path / "edges.txt").write_text("1 2\n2 3\n3 4\n")
    assert_allclose(gm.models.ising(str(path)).law, gm.models.ising("path:4").law)


@pytest.mark.parametrize(
    "graph",
    ["ring:4", "torus:4", "path:2x2", "path:0", "", "nowhere.txt", [], [1, 2], [(1, 2, 3)], 7, [([], [])]],
)
def test_invalid_graphs_are_rejected(graph):
    with refused("graph"):
        gm.models.ising(graph)


@pytest.mark.parametrize(
    "graph", ["torus:6x6", "torus:99999x99999", "complete:999999999", itertools.pairwise(itertools.count())]
)
def test_too_many_spins_are_rejected(graph, monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 8e9)
    with refused("states", gm.LimitError):
        gm.models.ising(graph)
