"""`compare`, and a sweep over a sampler's argument."""

import math
from pathlib import Path

import pytest

import gridmix as gm

NORMAL = "--log-density -x^2/2"


def test_three_samplers_on_a_correlated_normal(run_json):
    samplers = "--sampler gibbs --sampler rwm(sd=s) --sampler barker(step=0.7) --set s=1"
    result = run_json(f"compare --model normal --start 3,3 --observe u {samplers} --no-save")
    columns = {key: [row.get(key) for row in result["rows"]] for key in result["rows"][2]}
    assert columns["sampler"] == ["gibbs", "rwm(sd=s)", "barker(step=0.7)"]
    assert columns["t_mix"] == [31, 27, 30]
    assert columns["acceptance"][1:] == pytest.approx([0.3140, 0.6125], abs=1e-3)
    assert columns["ess_per_step"] == pytest.approx([0.0269504, 0.03512, 0.02755], rel=3e-3)
    assert columns["ess_per_evaluation"][1:] == pytest.approx([0.03512, 0.02755 / 2], rel=3e-3)
    assert result["best"]["sampler"] == "rwm(sd=s)"


def test_bias_distances_and_the_saved_run(run_json, run_command):
    result = run_json(
        f"compare {NORMAL} --start 10 --sampler ula(step=1) --sampler rwm(sd=0.5) --distance w1 --out here"
    )
    ula, rwm = result["rows"]
    assert (ula["bias"], ula["gap"]) == pytest.approx((0.069491, 0.5), rel=1e-3)
    assert (rwm["bias"], rwm["t_mix"]) == (0, 62)
    assert (rwm["tv"][50], rwm["w1"]["x"][50]) == pytest.approx((0.48805, 1.65636), rel=2e-3)
    assert {path.name for path in Path("here").iterdir()} >= {"comparison.csv", "tv.png", "laws.png"}
    assert gm.load("here").to_json() | {"out": "here"} == result


def test_scan_applies_only_to_samplers_that_accept_it(run_json):
    result = run_json("compare --A 2 --res 12 --sampler gibbs --sampler slice --scan systematic --no-save")
    assert [row["settings"].get("scan") for row in result["rows"]] == ["systematic", None]
    assert [row["status"] for row in result["rows"]] == ["mixed", "mixed"]


def test_a_sweep_finds_the_optimal_scaling(run_json):
    result = run_json(f"sweep {NORMAL} --sampler rwm(sd=s) --over s=1,2.4,4,16 --observe x --no-save")
    assert (result["best"]["s"], result["exponent"]) == (2.4, None)
    assert result["best"]["ess_per_step"] == pytest.approx(0.22744, rel=1e-3)
    rates = [2 / math.pi * math.atan(2 / sd) for sd in (1, 2.4, 4, 16)]
    assert [row["acceptance"] for row in result["rows"]] == pytest.approx(rates, rel=1e-3)


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("", "--sampler"),
        ("--sampler gibbs --sampler gibbs", "twice"),
        ("--sampler gibbs --sampler mla", "did you mean mala"),
        ("--sampler rwm --scan systematic", "none of these"),
        ("--sampler gibbs --set s=1", "nothing uses"),
        ("--sampler gibbs --sampler slice --start 7,7", "off the grid"),
        ("--sampler gibbs --sampler slice --observe w", "w"),
    ],
)
def test_invalid_input_gives_one_error(run_command, text, expected_text):
    outcome = run_command(f"compare --A 2 --res 12 {text}")
    assert (outcome.status, len(outcome.errors), outcome.out) == (2, 1, "")
    assert expected_text in outcome.errors[0]
    assert not Path("runs").exists()
