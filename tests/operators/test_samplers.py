import numpy as np
import pytest
from refusals import refused

import gridmix as gm


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"scan": "sytematic"}, "did you mean systematic"),
        ({"scan_weights": [1]}, "scan_weights has 1 values"),
        ({"scan_weights": "1,0"}, "above 0"),
        ({"scan_weights": [1, 1e-300]}, "differ"),
        ({"scan_weights": np.eye(2)}, "give a number"),
        ({"order": "v,u"}, "no order"),
        ({"scan": "systematic", "scan_weights": [1, 2]}, "no weights"),
        ({"scan": "systematic", "order": "u,u"}, "every axis once"),
        ({"scan": "systematic", "order": [1, 0]}, "unknown axis"),
        ({"update": "slice"}, "unknown update"),
        ({"update": []}, "update has 0 values"),
        ({"update": "heat-bath", "proposal_sd": 1}, "needs a Metropolis update"),
        ({"proposal_sd": [1, 2, 3]}, "proposal_sd has 3 values"),
        ({"proposal_sd": -1}, "above 0"),
        ({"proposal_sd": 1e-9}, "never leaves"),
    ],
)
def test_invalid_options_are_refused(options, match):
    with refused(match):
        gm.metropolis(gm.models.diagonal(1, res=8), **options)


def test_a_sampler_needs_a_target():
    with refused("needs a Target"):
        gm.gibbs(np.eye(3))


def test_closed_classes_are_reported_with_their_masses():
    chain = gm.gibbs(gm.Target(weights=[[1, 0, 0], [0, 0, 0], [0, 4, 5]]))
    light, heavy = gm.evolve(chain, "low"), gm.evolve(chain, "high")
    assert (light.status, light.t_mix, light.limit) == ("never", None, pytest.approx(0.9))
    assert (heavy.status, heavy.limit) == ("mixed", pytest.approx(0.1))
    assert "masses 0.9, 0.1" in light.reason
    assert light.reason in heavy.notes


def test_components_on_one_line_communicate_under_gibbs_but_not_metropolis():
    target = gm.Target(weights=[[1, 0, 1], [1, 0, 1]])
    assert gm.evolve(gm.gibbs(target)).status == "mixed"
    assert gm.evolve(gm.metropolis(target)).limit == pytest.approx(0.5)


def test_flips_that_are_always_accepted_have_a_period():
    run = gm.evolve(gm.metropolis(gm.models.hypercube(5)))
    assert (run.status, run.limit) == ("never", pytest.approx(0.5))
    assert "period 2" in run.reason


def test_a_walk_on_many_states_has_a_sparse_matrix():
    assert gm.metropolis(gm.Target(weights=np.arange(1, 10**6))).matrix().nnz < 3 * 10**6
