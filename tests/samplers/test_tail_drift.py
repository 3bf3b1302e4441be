"""The Langevin drift far beyond the grid (Roberts and Tweedie, 1996)."""

import pytest

import gridmix as gm

QUARTIC = gm.Target(log_density="-x^4/4")


@pytest.mark.parametrize(
    ("formula", "has_gap"),
    [("-x^4/4", False), ("3*x - exp(x)", False), ("-x^2/2", True), ("-sqrt(1 + x^2)", True)],
)
def test_mala_has_no_gap_in_a_light_tail_at_any_step_size(formula, has_gap):
    chain = gm.mala(gm.Target(log_density=formula), step=0.3)
    result = gm.mixing_time(chain, 1.0)
    for gap in (result.gap, gm.spectrum(chain).gap, gm.evolve(chain, 1.0).relaxation_time):
        assert (gap is not None) == has_gap
    assert ("the gap is 0" in repr(result)) != has_gap


def test_a_mixture_with_rwm_restores_the_gap():
    assert gm.mixing_time(gm.mix(gm.mala(QUARTIC, step=0.3), gm.rwm(QUARTIC, sd=1)), 1.0).gap > 0.05


@pytest.mark.parametrize(("formula", "diverges"), [("-x^4/4", True), ("-x^2/2", False)])
def test_ula_notes_transience_in_a_light_tail(formula, diverges):
    notes = gm.mixing_time(gm.ula(gm.Target(log_density=formula), step=0.2), 1.0).notes
    assert any("runs away" in note for note in notes) == diverges


def test_long_holding_times_are_noted_only_for_a_sampler_that_rejects():
    assert any("sticks" in note for note in gm.mixing_time(gm.mala(QUARTIC, step=1.5), 0).notes)
    chain = gm.rwm(gm.Target(density="1/(1 + x^2)"))  # far out it accepts nearly every step
    assert not any("sticks" in note for note in gm.mixing_time(chain).notes)
