"""The whole command on each two-variable posterior, with its search for a grid and its error check."""

import json
import shlex
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import GRIDMIX, agree, heading, process, race, within
from processes import BARE_NUMBA

ORINGS = Path(__file__).parents[1] / "docs" / "data" / "orings.csv"
SCHOOLS = "y,sigma\n28,15\n8,10\n-3,16\n7,11\n-1,9\n1,11\n18,10\n12,18\n"

# Each posterior's options, and one number that is known without gridmix.
POSTERIORS = {
    "Neal's funnel": (
        "--log-density '-v^2/18 - v/2 - u^2*exp(-v)/2' --axis u --axis v --observe v",
        ("gap", 0.0787515),
    ),
    "A normal's mean and variance": (
        "--log-density '-6*log(s) - (10 + 11*m^2)/(2*s)' --observe s",
        ("observed_stationary", 10 / 7),
    ),
    "The same with five data": (
        "--log-density '-3.5*log(s) - (10 + 5*m^2)/(2*s)' --observe s",
        ("observed_stationary", 5),
    ),
    "Beta-binomial with poles": (
        "--model beta-binomial --set n=20 --set a=0.1 --set b=0.1 --observe p",
        ("variance", 5 / 24),
    ),
    "Logistic regression on the O-rings": (
        "--data {orings} --log-density 'sum(bernoulli_logit_lpmf(failed, a + b*temperature))' --observe b",
        ("ess_per_step", 0.000564071),
    ),
    "Eight schools": (
        "--data {schools} --log-density 'sum(normal_lpdf(y, mu, hypot(sigma, tau)))' "
        "--axis mu --axis tau=0:inf --observe tau",
        ("ess_per_step", 0.238361),
    ),
    "Normal with correlation 0.9": ("--model normal --observe u", ("ess_per_step", 0.0269504)),
}


def run():
    heading("Posteriors: the whole `gridmix mixing` command, from the default start")
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "bare.py")).write_text(BARE_NUMBA)
        load_numba = partial(process, sys.executable, script)
        (schools := Path(folder, "schools.csv")).write_text(SCHOOLS)
        for name, (options, (key, known)) in POSTERIORS.items():
            words = [word.format(orings=ORINGS, schools=schools) for word in shlex.split(options)]
            (ours, theirs), (output, _) = race(
                partial(process, GRIDMIX, "mixing", *words, "--json"), load_numba
            )
            agree(json.loads(output)[key] / known, 1, 1e-5)
            within(name, ours, "Numba and one cached call", theirs, at_most=5)
