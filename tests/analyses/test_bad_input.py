"""Invalid arguments of the analyses."""

import math

import numpy as np
import pytest
from analyses import zoo

import gridmix as gm

INVALID_NUMBERS = [math.nan, math.inf, -1, "many", [[1, 2], [3]], {}, 1j, object()]
INVALID_FUNCTIONS = ["1/0", "nope", "log(-u - 1)", np.ones(7), lambda: 1, lambda u, v: "a", object()]
INVALID_VALUES = {
    "eps": [*INVALID_NUMBERS, 0, 1, 1e-13, None],
    "steps": [*INVALID_NUMBERS, 1.5, 1e200, 10**400],
    "at": [math.nan, -1, "x", [1.5], range(101), 10**400],
    "start": ["nope", (9, 9), (0,), (2, 0, 0), np.zeros((3, 3)), math.nan, object()],
    "distance": ["l2", 3, [None]],
    "observe": INVALID_FUNCTIONS,
    "into": [*INVALID_FUNCTIONS, "u > 9", "u", None],
    "other": ["worst", (9, 9)],
    "coupling": ["best", None, []],
    "lag": [*INVALID_NUMBERS, 0, 10**6],
    "modes": [*INVALID_NUMBERS, 0],
    "levels": [*INVALID_NUMBERS, 0, 1],
    "t": [math.nan, -1, 1.5, "x", None, [[1, 2], [3]], 1e200],
    "stride": [*INVALID_NUMBERS, 0],
    "chain": [None, gm.models.hypercube(2), np.eye(2)],
    "over": [None, {}, [1], {"n": []}, {"gap": [1]}, {1: [1]}, {"n": range(101), "m": range(101)}],
    "build": [None, 3],
    "executor": [2],
    "jobs": [*INVALID_NUMBERS, 0],
    "nonsense": [1],
    "first": [[1], [0.5, 0.6], [-1, 2], [math.nan, 1], [1e308, 1e308], [[0.5, 0.5]], "x", None],
}
CHAIN_ARGUMENT = {"chain": zoo.wells([0.1, 0.2]).chain}
CALLS = {
    "evolve": (CHAIN_ARGUMENT, "chain start eps steps at distance observe"),
    "mixing_time": (CHAIN_ARGUMENT, "chain start eps observe"),
    "refine": (CHAIN_ARGUMENT, "chain levels"),
    "spectrum": (CHAIN_ARGUMENT, "chain modes"),
    "hitting_time": (CHAIN_ARGUMENT | {"into": "u == 2"}, "chain into start steps"),
    "couple": (CHAIN_ARGUMENT, "chain start other coupling lag steps"),
    "worst_distance": (CHAIN_ARGUMENT | {"t": 1}, "chain t"),
    "pair_distance": (CHAIN_ARGUMENT | {"t": 1}, "chain t"),
    "start_map": (CHAIN_ARGUMENT | {"t": 1}, "chain t stride"),
    "sweep": (
        {"build": lambda n: CHAIN_ARGUMENT["chain"], "over": {"n": [1]}},
        "build over eps executor jobs nonsense",
    ),
    "optimal_coupling": ({"second": [0.5, 0.5]}, "first"),
    "monotone_coupling": ({"second": [0.5, 0.5]}, "first"),
}


@pytest.mark.parametrize(
    ("function", "name", "value"),
    [
        (function, name, value)
        for function in CALLS
        for name in CALLS[function][1].split()
        for value in INVALID_VALUES[name]
    ],
)
def test_invalid_argument_raises_one_line_with_cause_and_hint(function, name, value):
    with pytest.raises((gm.InputError, gm.LimitError), match=r"\A[^\n]+; [^\n]+\Z"):
        getattr(gm, function)(**CALLS[function][0] | {name: value})


@pytest.mark.parametrize("observe", ["3", "0", "1e200*u", "1e-200*u"])
def test_observed_function_with_unrepresentable_variance_is_rejected(observe):
    with pytest.raises(gm.InputError, match="observed function"):
        gm.mixing_time(**CHAIN_ARGUMENT, observe=observe)


def test_step_beyond_every_solver_raises_limit_error():
    with pytest.raises(gm.LimitError, match="earlier step"):
        gm.evolve(zoo.wells([1e-200]).chain, steps=10**149)
