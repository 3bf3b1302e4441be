"""`make bench-peers`: BlackJAX's samplers, checked against gridmix's exact laws.

Each is also checked against the law with a step that is 10% larger, which it must fail.
"""

import json
import sys
import tempfile
from pathlib import Path

from harness import heading, process, row

import gridmix as gm

CHAINS, STEPS = 200_000, 4
TARGETS = {
    "gamma": ("3*x - exp(x)", [-0.5]),
    "normal": ("-(x^2 - 1.8*x*y + y^2)/0.38", [2.0, 1.5]),
    "banana": ("-x^2/2 - (y - x^2/2)^2", [1.5, 0.0]),
}
SAMPLERS = {
    "rwm": {"sd": 1.0},
    "mala": {"step": 0.5},
    "barker": {"step": 0.7},
    "hmc": {"step": 0.4, "leaps": 3},
}


def main(python):
    jobs = [
        (target, start, STEPS, *sampler)
        for target, (_, start) in TARGETS.items()
        for sampler in SAMPLERS.items()
    ]
    is_right = True
    with tempfile.TemporaryDirectory() as folder:
        worker = Path(__file__).with_name("blackjax_worker.py")
        version = process(python, worker, folder, CHAINS, json.dumps(jobs)).decode().strip()
        title = f"BlackJAX {version}: {CHAINS:,} chains of {STEPS} steps"
        heading(title, "Target", "Sampler", "Against its law", "Against a 10% larger step")
        for k, (name, start, steps, sampler, arguments) in enumerate(jobs):
            target = gm.Target(log_density=TARGETS[name][0])
            larger = {key: value if key == "leaps" else 1.1 * value for key, value in arguments.items()}
            right, wrong = (
                gm.check(
                    getattr(gm, sampler)(target, **own), Path(folder, f"{k}.npy"), start=start, steps=steps
                )
                for own in (arguments, larger)
            )
            row(name, sampler, right.verdict, wrong.verdict)
            is_right &= right.passed and not wrong.passed
    return not is_right


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
