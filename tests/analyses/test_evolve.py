"""Runs of `evolve`: their curves, snapshots and interruption."""

import json
import pickle

import explicit
import numpy as np
import pytest
from analyses import zoo

import gridmix as gm


@pytest.fixture(params=[False, True], ids=["random", "systematic"])
def case(request):
    return zoo.wells([0.3, 2e-6], systematic=request.param)


def test_every_step_is_recorded_up_to_the_limit(case):
    run = gm.evolve(case.chain, steps=100_000)
    assert (run.status, run.t_mix) == ("not-yet", None)
    assert np.array_equal(run.steps, np.arange(100_001))
    assert run.tv[[0, 777, -1]] == pytest.approx([case.tv(t)[0] for t in (0, 777, 100_000)], abs=1e-11)


@pytest.mark.parametrize("steps", [None, 100_001, 10**8, 10**12, 10**30])
def test_thinned_run_contains_the_requested_steps(case, steps):
    at = [0, 7, 99_999, 100_001] + [12_345_678] * (steps != 100_001)
    run = gm.evolve(case.chain, steps=steps, at=at, distance="chi2,kl", observe="u + 2*v")
    assert len(run.steps) < 2000
    assert (np.diff(run.steps) > 0).all()
    assert {*at, run.t_mix or 0, float(steps or 0)} <= set(run.steps.tolist())
    assert run.at == tuple(at)
    values, inside = (np.arange(3)[:, None] + 2 * np.arange(3)).ravel(), case.starts
    for k in range(0, len(run.steps), 7):
        masses = case.power(int(run.steps[k]))[0].astype(float)
        ratio = masses[inside] / case.target[inside]
        assert run.tv[k] == pytest.approx(explicit.tv(masses, case.target), abs=1e-9)
        assert run.chi2[k] == pytest.approx(case.target[inside] @ (ratio - 1) ** 2, abs=1e-7)
        assert run.kl[k] == pytest.approx(masses[inside] @ np.log(np.maximum(ratio, 1e-300)), abs=1e-7)
        assert run.observed[k] == pytest.approx(masses @ values, abs=1e-8)
    for t, (picture,) in zip(at, run.snapshots.laws, strict=False):
        assert picture.ravel() == pytest.approx(case.power(t)[0].astype(float), abs=1e-9)
    assert json.loads(json.dumps(run.to_json(), allow_nan=False))["t_mix"] == run.t_mix


def test_the_last_step_decides_between_mixed_and_not_yet(case):
    t = gm.evolve(case.chain).t_mix
    assert case.tv(t)[0] <= 0.25 < case.tv(t - 1)[0]
    assert gm.evolve(case.chain, steps=t).t_mix == t
    assert gm.evolve(case.chain, steps=t - 1).status == "not-yet"


@pytest.mark.parametrize("steps", [0, 1, 70, 71, 72])
def test_short_runs_of_the_diagonal_model(steps):
    run = gm.evolve(gm.gibbs(gm.models.diagonal(10)), (0, 0), steps=steps, observe="u")
    assert run.t_mix == (71 if steps >= 71 else None)
    assert len(run.tv) == len(run.observed) == steps + 1


def test_a_start_that_is_already_mixed(case):
    run = gm.evolve(case.chain, "stationary", distance="kl")
    assert (run.t_mix, run.steps.tolist(), run.tv.tolist()) == (0, [0], [0])


@pytest.mark.parametrize("steps", [None, 5, 10**20])
def test_reducible_chain_never_mixes(steps):
    run = gm.evolve(zoo.of_weights(np.eye(2)).chain, steps=steps)
    assert (run.status, run.t_mix, run.limit) == ("never", None, 0.5)
    assert run.tv == pytest.approx(0.5)
    assert "2 pieces" in repr(run)


def test_frames_match_the_explicit_distributions(case):
    run = gm.evolve(case.chain, animate=True)
    assert run.frame_steps[-1] == run.t_mix
    assert len(run.frame_steps) > 40
    for t, (frame,) in zip(run.frame_steps, run.frames.value.laws, strict=False):
        assert frame.ravel() == pytest.approx(case.power(t)[0].astype(float), abs=1e-9)


def test_a_pickled_run_keeps_its_snapshots_only(case):
    run = pickle.loads(pickle.dumps(gm.evolve(case.chain, steps=9, at=4)))
    assert run.marginal("v", 4) == pytest.approx(case.power(4)[0].astype(float).reshape(3, 3).sum(axis=0))
    with pytest.raises(gm.InputError, match="evolve it again"):
        run.law(5)


@pytest.mark.parametrize("report_count", [1, 3, 12, 100])
@pytest.mark.parametrize("analysis", ["evolve", "hitting_time", "couple"])
def test_interrupt_returns_the_partial_curve(case, analysis, report_count):
    messages = []

    def record_message(line):
        messages.append(line)
        if len(messages) == report_count:
            raise KeyboardInterrupt

    options = {"evolve": {"observe": "u"}, "hitting_time": {"into": "u == 2"}, "couple": {}}[analysis]
    with pytest.raises(KeyboardInterrupt) as exception_info, gm.progress.watching(record_message):
        getattr(gm, analysis)(case.chain, steps=10**7, **options)
    if report_count > 3 or analysis == "evolve":  # the others solve for their mean first
        partial, full_result = (
            exception_info.value.result.table(),
            getattr(gm, analysis)(case.chain, steps=100, **options),
        )
        assert len(set(map(len, partial.values()))) == 1
        is_early = partial["t"] <= 100
        for name, column in full_result.table().items():
            assert partial[name][is_early] == pytest.approx(column[partial["t"][is_early]], abs=1e-9)
        assert repr(exception_info.value.result)
