"""Each sampler's error falls with the cell width at least at the order that the sampler declares."""

import math

import numpy as np
import pytest

import gridmix as gm

CELL_COUNTS = np.array([30, 42, 60, 85, 120, 170])
REFERENCE_CELL_COUNT = 900
FIT_TOLERANCE = 0.4  # in the order; a kink's position within its cell varies between grids

# Each sampler, with its acceptance rate on the standard normal where that has a closed form.
KINKED_SAMPLERS = {
    "rwm": (lambda target: gm.rwm(target, 1.5), 2 / math.pi * math.atan(2 / 1.5)),
    "metropolis": (lambda target: gm.metropolis(target, proposal_sd=1.5), 2 / math.pi * math.atan(2 / 1.5)),
    "mala": (lambda target: gm.mala(target, 1.2), 1 - 2 / math.pi * math.atan(1.2**3 / 8)),
    "barker": (lambda target: gm.barker(target, 1.5), None),
    "hmc": (lambda target: gm.hmc(target, 0.9, 2), None),
    "slice": (gm.slice_sampler, None),
    "independence": (lambda target: gm.independence(target, "exp(normal_lpdf(x, 0.3, 1.7))"), None),
    "hastings": (lambda target: gm.hastings(target, "exp(normal_lpdf(x_new, x/2, 1.2))"), None),
}


def build_normal(cell_count):
    """Return a standard normal whose mode lies at a different position within its cell on each grid."""
    return gm.Target(gm.Grid(x=gm.Interval(-8, 8.3, int(cell_count))), log_density="-x^2/2")


def fit_order(cell_counts, values, expected):
    return -np.polyfit(np.log(cell_counts), np.log(np.abs(np.array(values) - expected)), 1)[0]


def get_declared_order(chain):
    return min(properties.convergence_order for properties in chain.properties)


@pytest.mark.parametrize(("build_chain", "acceptance"), KINKED_SAMPLERS.values(), ids=KINKED_SAMPLERS)
def test_sampler_with_kink_converges_at_declared_order(build_chain, acceptance):
    def compute_quantity(cell_count):
        chain = build_chain(build_normal(cell_count))
        return chain.acceptance or gm.mixing_time(chain, "stationary", observe="x^2").ess_per_step

    expected = acceptance or compute_quantity(REFERENCE_CELL_COUNT)
    order = fit_order(CELL_COUNTS, list(map(compute_quantity, CELL_COUNTS)), expected)
    assert get_declared_order(build_chain(build_normal(CELL_COUNTS[0]))) == 2
    assert order > 2 - FIT_TOLERANCE


@pytest.mark.parametrize(
    ("build_chain", "expected_gap"),
    [
        (lambda cell_count: gm.gibbs(gm.models.normal(0.8, box=8, res=cell_count)), (1 - 0.8) / 2),
        (lambda cell_count: gm.ula(build_normal(cell_count), 0.6), 0.6**2 / 2),
    ],
    ids=["gibbs", "ula"],
)
def test_smooth_sampler_converges_faster_than_any_power(build_chain, expected_gap):
    cell_counts = [20, 24, 28]
    gaps = [gm.spectrum(build_chain(cell_count), modes=1).gap for cell_count in cell_counts]
    assert get_declared_order(build_chain(cell_counts[0])) == math.inf
    assert fit_order(cell_counts, gaps, expected_gap) > 8
