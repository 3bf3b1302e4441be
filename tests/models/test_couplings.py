import itertools

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from refusals import refused

import gridmix as gm

WEIGHTS = {(0, 1): 2.0, (2, 1): -0.5, (0, 2): 2.0, (2, 3): 1.0}


@pytest.mark.parametrize("form", ["graph", "edges", "dict", "file"])
def test_edge_weights_are_couplings(form, tmp_path):
    graph = nx.Graph([(i, j, {"weight": w} if w != 1 else {}) for (i, j), w in WEIGHTS.items()])
    nx.write_edgelist(graph, tmp_path / "edges.txt")
    argument = {"graph": graph, "edges": graph.edges, "dict": WEIGHTS, "file": tmp_path / "edges.txt"}[form]
    weights = [
        np.exp(0.3 * sum(w * s[i] * s[j] for (i, j), w in WEIGHTS.items()) + 0.2 * sum(s))
        for s in itertools.product((-1, 1), repeat=4)
    ]
    assert_allclose(gm.models.ising(argument, beta=0.3, field=0.2).law.ravel(), weights / np.sum(weights))


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ({(0, 1): 1, (1, 0): 2}, "weights 1 and 2"),
        ({(0, 1): np.nan}, "weight of the edge from 0 to 1"),
        (nx.MultiGraph([(0, 1), (0, 1)]), "multigraph"),
    ],
)
def test_invalid_edge_weights_are_rejected(graph, message):
    with refused(message):
        gm.models.ising(graph)
