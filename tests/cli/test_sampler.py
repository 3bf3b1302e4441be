"""Parsing and validation of `--sampler`."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from refusals import refused

import gridmix as gm
from gridmix.cli.sampler import SAMPLER_NAMES, parse_sampler

GRID = gm.Grid(u=gm.Interval(-3, 3, 9), v=gm.Interval(-3, 3, 8))
TARGET = gm.Target(GRID, log_density="-(u^2 + v^2 - u*v)/2", parameters={"s": 0.5})
MIXING = "mixing --log-density -(u^2+v^2-u*v)/2 --axis u=-3:3:9 --axis v=-3:3:8 --start low"
PROPOSAL = "exp(normal_lpdf(u, 0, 4*s) + normal_lpdf(v, 0, 2))"


@pytest.mark.parametrize(
    ("text", "build_expected"),
    [
        ("rwm", lambda: gm.rwm(TARGET)),
        (" RWM ( ) ", lambda: gm.rwm(TARGET)),
        ("rwm(2s)", lambda: gm.rwm(TARGET, 1)),
        ("rwm(sd=[s, max(1, 2^2)],)", lambda: gm.rwm(TARGET, [0.5, 4])),
        ("rwm(sd=(1, 2))", lambda: gm.rwm(TARGET, [1, 2])),
        ("rwm(sd='(1 + s)*(2 - s)')", lambda: gm.rwm(TARGET, 2.25)),
        ("hmc(0.4, leaps=1/s)", lambda: gm.hmc(TARGET, 0.4, 2)),
        ("mala(step=1, gradient=['-u', -v])", lambda: gm.mala(TARGET, 1, gradient=["-u", "-v"])),
        ("slice", lambda: gm.slice_sampler(TARGET)),
        (f"independence(proposal={PROPOSAL})", lambda: gm.independence(TARGET, PROPOSAL)),
        (f"independence(“{PROPOSAL}”)", lambda: gm.independence(TARGET, PROPOSAL)),
        ("gibbs(scan='systematic', order=[v, u])", lambda: gm.gibbs(TARGET, scan="systematic", order="v,u")),
        ("gibbs(blocks=['u,v'])", lambda: gm.gibbs(TARGET, blocks=["u,v"])),
        ("metropolis(proposal-sd=1)", lambda: gm.metropolis(TARGET, proposal_sd=1)),
        (
            "mix(gibbs, rwm(sd=1), weights=[1, 3])",
            lambda: gm.mix(gm.gibbs(TARGET), gm.rwm(TARGET, 1), weights=[1, 3]),
        ),
        (
            "cycle(slice, mix(barker(1), ula(1)))",
            lambda: gm.cycle(gm.slice_sampler(TARGET), gm.mix(gm.barker(TARGET, 1), gm.ula(TARGET, 1))),
        ),
    ],
)
def test_sampler_text_matches_the_python_call(text, build_expected):
    actual = gm.evolve(parse_sampler(text).build_chain(TARGET), "low", steps=4).tv
    assert actual == pytest.approx(gm.evolve(build_expected(), "low", steps=4).tv, abs=1e-14)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not a sampler"),
        ("hcm", "unknown sampler 'hcm'; did you mean hmc"),
        ("hmc(leap=3)", "did you mean leaps"),
        ("rwm(step=1)", "unknown argument of rwm 'step'; did you mean sd. choose from sd"),
        ("mala(step_size=0.1)", r"BlackJAX's step_size give step=sqrt\(2\*step_size\); choose"),
        ("ula(step_size=0.1)", r"step=sqrt\(2\*step_size\)"),
        ("hmc(step_size=0.1)", "did you mean step"),
        ("hmc(steps=3)", "the number of leapfrog steps is leaps"),
        ("metropolis(proposal_var=4)", r"proposal_sd=sqrt\(proposal_var\)"),
        ("independence(proposal_sd=2)", "'proposal_sd'; choose from"),
        ("rwm(sd=1", "never closed"),
        ("rwm(sd=1])", "is unmatched"),
        ("rwm(sd='1)", "is unmatched"),
        ("rwm(sd=1, sd=2)", "twice"),
        ("rwm(sd=1, 2)", r"put a list in \[ \]"),
        ("rwm(sd=)", "has no value"),
        ("rwm(sd=w)", "--set w="),
        ("rwm(sd=1/0)", "evaluates to inf"),
        ("rwm(sd=__import__('os'))", "not allowed"),
        ("rwm, mala", r"mix\(a, b\)"),
        ("slice(width=1)", "takes no argument"),
        ("mix(rwm)", "two or more"),
        ("independence", "give its density"),
    ],
)
def test_invalid_sampler_gives_one_line_error(text, cause):
    with refused(cause):
        parse_sampler(text).build_chain(TARGET)


@pytest.mark.parametrize(
    "text", ["mix(rwm, " * 30 + "rwm" + ")" * 30, "rwm(" + "(" * 200, "rwm" + " " * 30_000], ids=len
)
def test_size_limits_are_enforced(text):
    with refused("more than|past the limit", gm.LimitError):
        parse_sampler(text)


KEYWORDS = [
    *SAMPLER_NAMES,
    "sd=",
    "step=",
    "leaps=",
    "weights=",
    "proposal=",
    "gradient=",
    "scan=",
    "blocks=",
    "order=",
]
TOKEN_LISTS = st.lists(
    st.sampled_from([*KEYWORDS, *"()[],'\"= -*/su012", "0.7", "1e999", "[]", "()", "\n"]), max_size=7
)


@settings(max_examples=400)
@given(st.sampled_from(SAMPLER_NAMES), TOKEN_LISTS.map("".join) | st.text(max_size=12))
def test_any_text_gives_a_chain_or_an_error(name, text):
    for expression in (text, f"{name}({text})"):
        with contextlib.suppress(gm.GridmixError):
            assert isinstance(parse_sampler(expression).build_chain(TARGET), gm.Chain)


def test_the_summary_shows_a_tuned_step(run_json):
    result = run_json(MIXING, "--sampler", "mala")
    assert result["settings"]["step"] == gm.mala(TARGET).settings["step"]
    assert result["evaluations_per_step"] == 2


def test_an_argument_can_be_swept(run_json):
    rows = run_json(
        MIXING.replace("mixing", "sweep"), "--no-save", "--sampler", "rwm(sd=2*w)", "--over", "w=0.25,1"
    )["rows"]
    assert [row["t_mix"] for row in rows] == [gm.evolve(gm.rwm(TARGET, sd), "low").t_mix for sd in (0.5, 2)]


@pytest.mark.parametrize(
    ("extra_options", "cause"),
    [
        ("--sampler rwm --scan systematic", "--scan is for gibbs and metropolis, and rwm does not take it"),
        ("--sampler gibbs(scan=random) --scan systematic", "given both"),
        ("--sampler rwm(sd=1) --set w=2", "nothing uses the parameter w"),
    ],
)
def test_conflicting_options_are_rejected(run_command, extra_options, cause):
    outcome = run_command(f"{MIXING} {extra_options}")
    assert outcome.status == 2
    assert cause in outcome.errors[0]


def test_scan_options_apply_to_gibbs(run_json):
    assert run_json(f"{MIXING} --sampler gibbs --scan systematic") == run_json(f"{MIXING} --scan systematic")
