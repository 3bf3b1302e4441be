"""Plain steps, eigenpairs and squaring, against matrix powers in extended precision."""

import explicit
import numpy as np
import pytest
from analyses import zoo

import gridmix as gm
from gridmix.solvers.crossing import TIE, find_crossing
from gridmix.solvers.propagators import EigenpairPropagator, Squaring, Stepping
from gridmix.solvers.stepper import Stepper
from gridmix.targets.start import Point

RING = np.eye(9) + np.roll(np.eye(9), 1, axis=1)
EDGE_CASES = {
    "ring": lambda: zoo.of_weights(RING),
    "ring/systematic": lambda: zoo.of_weights(RING, systematic=True),
    "walk on a ring": lambda: zoo.of_matrix(RING + RING.T),
    "walk that nearly alternates": lambda: zoo.of_matrix(np.array([[1e-9, 1.0], [1.0, 3e-9]])),
    "equal wells": lambda: zoo.of_weights(np.eye(4) + 1e-11),
    "three depths": lambda: zoo.wells([1e-4, 1e-13, 1e-40]),
    "three depths/systematic": lambda: zoo.wells([1e-30, 1e-3, 1e-12], systematic=True),
    "pieces": lambda: zoo.wells([1e-9, 0, 1e-3]),
}
RANDOM_CASES = {
    f"{kind}-{seed}": lambda k=kind, s=seed: zoo.draw(k, s) for kind in zoo.KINDS for seed in (1, 2, 3)
}


def build_propagators(chain):
    result = (chain.operator.mode_search.modes(count) for count in (2, 48) if chain.operator.mode_search)
    return [
        Squaring(chain.operator),
        *(EigenpairPropagator(chain.operator, eigenpairs) for eigenpairs in result if eigenpairs),
    ]


def build_stepper(case, cell):
    return Stepper(case.chain.operator, case.chain.operator.begin(Point(case.chain.target, int(cell))))


@pytest.mark.parametrize("name", [*EDGE_CASES, *RANDOM_CASES])
def test_each_propagator_is_within_its_error_bound(name):
    case = (EDGE_CASES | RANDOM_CASES)[name]()
    cell = case.starts[-1]
    for t in (1, 2, 37, 10**4, 10**9 + 1, 10**13, 10**41):
        expected = case.power(t)[cell].astype(float)
        for propagator in [*build_propagators(case.chain), *[Stepping(case.chain.operator)] * (t < 100)]:
            point, error = propagator.trajectory(build_stepper(case, cell))(t)
            if error < 1:
                assert (
                    np.abs(case.chain.operator.law(propagator.state(point)).ravel() - expected).sum() / 2
                    <= error + 1e-14
                )
                if case.chain.operator.has_one_target:
                    assert (
                        abs(propagator.distance(point, t) - explicit.tv(expected, case.target))
                        <= error + 1e-14
                    )


@pytest.mark.parametrize("eps", [0.25, 1e-12])
@pytest.mark.parametrize("name", [name for name in EDGE_CASES if name != "pieces"])
def test_crossing_bounds_contain_the_exact_time(name, eps):
    case = EDGE_CASES[name]()
    level, widths = eps * (1 + TIE), []
    for propagator in build_propagators(case.chain):
        result, _ = find_crossing(propagator, build_stepper(case, 0), level, np.inf)
        assert result.low == 0 or case.tv(result.low - 1)[0] > level - 1e-16
        assert result.high is None or case.tv(result.high)[0] <= level + 1e-16
        widths.append(result.width / result.estimate)
    assert min(widths) < (1e-6 if eps > 1e-9 else 0.1)


@pytest.mark.parametrize("t", [1, 2, 10, 30])
def test_distance_equal_to_eps_counts_as_mixed(t):
    chain = gm.from_matrix([[0.75, 0.25], [0.25, 0.75]])
    assert gm.mixing_time(chain, eps=0.5 ** (t + 1)).t_mix == t
    assert gm.evolve(chain, eps=0.5 ** (t + 1)).t_mix == t
