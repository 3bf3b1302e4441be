"""Posteriors on their full support, from the command line, against closed forms and independent quadrature.

A reference given as a string is rounded, so its error is up to half a unit in its last digit.
"""

import math
import shlex
from decimal import Decimal
from pathlib import Path

import pytest

ORINGS = shlex.quote(str(Path(__file__).parents[2] / "docs" / "data" / "orings.csv"))
SCHOOLS_CSV = "y,sigma\n28,15\n8,10\n-3,16\n7,11\n-1,9\n1,11\n18,10\n12,18\n"

FUNNEL = "--log-density '-v^2/18 - v/2 - u^2*exp(-v)/2' --axis u --axis v"
MEAN_AND_VARIANCE = "--log-density '-6*log(s) - (10 + 11*m^2)/(2*s)'"
LOGISTIC = f"--data {ORINGS} --log-density 'sum(bernoulli_logit_lpmf(failed, a + b*temperature))'"
EIGHT_SCHOOLS = "--data schools.csv --axis mu --axis tau=0:inf "
EIGHT_SCHOOLS += "--log-density 'sum(normal_lpdf(y, mu, hypot(sigma, tau))){}'"
NORMAL_1D = "--log-density '-x^2/2'"
NORMAL_2D = "--model normal --start 3,3 --observe u"
NORMAL_3D = "--log-density '-(9*(x^2 + y^2 + z^2) - 8*(x*y + x*z + y*z))/5.2' --start 0,0,0"


@pytest.fixture
def run_line(run_json):
    def run(line, command="mixing"):
        Path("schools.csv").write_text(SCHOOLS_CSV)
        return run_json(command, *shlex.split(line), "--no-save")

    return run


def assert_within_errors(result, references, tolerance):
    for key, reference in references.items():
        rounding = 10.0 ** Decimal(reference).as_tuple().exponent / 2 if isinstance(reference, str) else 0
        value, error = float(reference), result["errors"][key]
        assert abs(result[key] - value) <= error + rounding, key
        assert error <= max(tolerance * abs(value), key == "t_mix"), key


@pytest.mark.parametrize(
    ("line", "references"),
    [
        (
            f"{FUNNEL} --start 0.01,-8 --observe v",
            {"gap": "0.0787515", "ess_per_step": "0.0480663", "t_mix": 11},
        ),
        (f"{FUNNEL} --start 0.01,-8 --eps 0.01", {"t_mix": 47}),
        (
            f"{MEAN_AND_VARIANCE} --start m=10,s=1 --observe s",
            {"observed_stationary": 10 / 7, "log_z": "-5.0687431", "t_mix": 8},
        ),
        (f"{MEAN_AND_VARIANCE} --scan systematic", {"gap_per_sweep": 7 / 8}),
        (
            "--model beta-binomial --set n=20 --set a=0.1 --set b=0.1 --scan systematic --observe p",
            {"gap_per_sweep": 0.2 / 20.2, "variance": 5 / 24},
        ),
        (
            f"{LOGISTIC} --start 0,0 --observe b",
            {"gap": "0.00108882", "observed_stationary": "-0.2908689", "variance": "0.01668974"}
            | {"ess_per_step": "0.000564071", "log_z": "-11.0343693", "t_mix": 953},
        ),
        (NORMAL_2D, {"gap": 0.05, "ess_per_step": "0.0269504", "t_mix": 31}),
        (f"{NORMAL_2D} --eps 0.01", {"t_mix": 94}),
    ],
)
def test_gibbs_on_two_axes_gives_five_digits(run_line, line, references):
    result = run_line(line)
    assert_within_errors(result, references, 1e-5)
    assert result["t_mix"] == references.get("t_mix", result["t_mix"])
    assert not result["unsettled"]


def test_eight_schools(run_line):
    result = run_line(EIGHT_SCHOOLS.format("") + " --start 40,1 --observe mu --observe tau")
    mu, tau = result["observables"]
    assert_within_errors(mu, {"observed_stationary": "7.932375"}, 1e-5)
    assert_within_errors(tau, {"observed_stationary": "6.575483", "ess_per_step": "0.238361"}, 1e-5)
    assert_within_errors(result, {"t_mix": 6, "observed_stationary": "7.932375"}, 1e-5)
    assert_within_errors(result, {"gap": "0.29032"}, 1e-3)


def test_improper_posterior_is_rejected(run_command):
    Path("schools.csv").write_text(SCHOOLS_CSV)
    outcome = run_command("mixing", *shlex.split(EIGHT_SCHOOLS.format(" - log(tau)")))
    assert outcome.status == 2
    assert "improper" in outcome.errors[0]
    assert "tau" in outcome.errors[0]


def test_an_infinite_variance_leaves_the_mean_and_no_effective_sample_size(run_line):
    result = run_line("--log-density '-3.5*log(s) - (10 + 5*m^2)/(2*s)' --start 1,1 --observe s")
    assert_within_errors(result, {"observed_stationary": 5}, 1e-5)
    assert result["variance"] is result["ess_per_step"] is result["asymptotic_variance"] is None
    assert "variance of s keeps growing" in result["unsettled"]["ess_per_step"]


@pytest.mark.parametrize(
    ("line", "references"),
    [
        (
            f"{NORMAL_1D} --sampler 'rwm(sd=2.4)' --observe x",
            {"acceptance": 2 / math.pi * math.atan(2 / 2.4), "ess_per_step": "0.22744"},
        ),
        (f"{NORMAL_1D} --sampler 'rwm(sd=0.5)' --start 10", {"t_mix": 62}),
        (
            "--log-density '-(x^2 + y^2)/2' --sampler 'rwm(sd=1.7)' --start 0,0 --observe x",
            {"acceptance": "0.35235", "ess_per_step": "0.13397"},
        ),
        (
            f"{NORMAL_1D} --sampler 'mala(step=1)' --observe x",
            {"acceptance": 1 - 2 / math.pi * math.atan(1 / 8), "ess_per_step": "0.35719"},
        ),
        (
            f"{NORMAL_1D} --sampler 'ula(step=1)' --observe x",
            {"variance": 4 / 3, "gap": 0.5, "bias": "0.069491"},
        ),
        (f"{NORMAL_1D} --sampler 'hmc(step=1.2, leaps=2)'", {"acceptance": "0.923367"}),
        (
            f"{NORMAL_1D} --sampler 'hmc(step=0.05, leaps=50)' --observe x",
            {
                "gap": 1 + math.cos(100 * math.asin(0.025)),
                "ess_per_step": math.tan(50 * math.asin(0.025)) ** 2,
            },
        ),
        ("--log-density -x --axis x=0:inf --sampler slice --observe x", {"gap": 0.5, "ess_per_step": 1 / 3}),
        ("--log-density -x --axis x=0:inf --sampler slice --start 6 --eps 0.01", {"t_mix": 8}),
        (
            "--log-density -x --axis x=0:inf --sampler \"independence(proposal='0.6*exp(-0.6*x)')\"",
            {"gap": 0.6},
        ),
        (
            f"{NORMAL_2D} --sampler 'rwm(sd=1)'",
            {"acceptance": "0.3140", "t_mix": 27, "ess_per_step": "0.03512"},
        ),
        (
            f"{NORMAL_2D} --sampler 'mala(step=0.5)'",
            {"acceptance": "0.708", "t_mix": 33, "ess_per_step": "0.02588"},
        ),
        (
            f"{NORMAL_2D} --sampler 'barker(step=0.7)'",
            {"acceptance": "0.6125", "t_mix": 30, "ess_per_step": "0.02755"},
        ),
        (
            f"{NORMAL_2D} --sampler 'hmc(step=0.4, leaps=3)'",
            {"acceptance": "0.8663", "ess_per_step": "0.196"},
        ),
        (f"{NORMAL_3D} --scan systematic", {"gap_per_sweep": 1 - 0.79132631}),
        (
            f"{NORMAL_3D} --sampler \"gibbs(scan='systematic', blocks=['x', 'y,z'])\"",
            {"gap_per_sweep": 13 / 45},
        ),
    ],
)
def test_other_samplers_and_three_axes_give_one_per_cent(run_line, line, references):
    assert_within_errors(run_line(line), references, 0.01)


def test_a_random_walk_on_three_axes_is_within_one_per_cent_and_within_its_errors(run_line):
    result = run_line(
        "--log-density '-(x^2 + y^2 + z^2)/2' --sampler 'rwm(sd=1.39)' --start 0,0,0 --observe x"
    )
    for key, value in {"acceptance": 0.31500, "ess_per_step": 0.09524}.items():
        assert abs(result[key] - value) <= min(result["errors"][key], 0.01 * value)


def test_random_walk_distances_from_the_tail(run_line):
    result = run_line(f"{NORMAL_1D} --sampler 'rwm(sd=0.5)' --start 10 --steps 50 --distance w1", "evolve")
    assert abs(result["tv"][50] - 0.48805) <= min(result["errors"]["tv"], 0.005)
    assert abs(result["w1"]["x"][50] - 1.65636) <= min(result["errors"]["w1"], 0.016)


@pytest.mark.parametrize(
    "line",
    [
        "--density '1/(1 + x^2)' --sampler 'rwm(sd=2)'",
        f"{NORMAL_1D} --sampler 'mala(step=2.2)'",
        "--log-density -x^4 --sampler 'mala(step=0.7)'",
        "--log-density -x --axis x=0:inf --sampler \"independence(proposal='1.5*exp(-1.5*x)')\"",
    ],
)
def test_zero_gap_is_reported_as_null(run_line, line):
    result = run_line(f"{line} --start 0.5")
    assert result["gap"] is result["relaxation_time"] is None
    assert ("overshoots" if "mala" in line else "keeps falling") in result["unsettled"]["gap"]
    assert result["errors"]["acceptance"] < 0.01 * result["acceptance"]


def test_transient_langevin_chain_is_rejected(run_command):
    outcome = run_command("mixing", *shlex.split(f"{NORMAL_1D} --sampler 'ula(step=2.1)'"))
    assert outcome.status == 2
    assert "no stationary law" in outcome.errors[0]
