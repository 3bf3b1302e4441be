"""Six samplers on three targets"""

import numpy as np
from page import Picture, Table, format_mixing_time, format_values, report_findings

import gridmix as gm

# Model name -> (parameters, start, description).
TARGETS = {
    "banana": ({}, (2.5, 3), "A normal bent along a parabola, from the tip of one arm."),
    "mixture": ({"c": 2}, (2, 2), "Two unit normals, from the centre of one."),
    "funnel": ({"sd": 1.5}, (0, -4), "A funnel half as deep as Neal's, from far down its neck."),
}
SAMPLERS = {
    "Gibbs": gm.gibbs,
    "random walk": gm.rwm,
    "MALA": gm.mala,
    "Barker": gm.barker,
    "HMC": gm.hmc,
    "slice": gm.slice_sampler,
}


def format_tuning(chain):
    keys = [key for key in ("sd", "step", "leaps") if key in chain.settings]
    return ", ".join(f"{key} {format_values(np.ravel(chain.settings[key]), 'g')}" for key in keys) or "–"


def run_study(targets=TARGETS, samplers=SAMPLERS, at=(2, 10, 50), res=None):
    tv_figure, labels = gm.plot.figure(4.2 * len(targets), 3.8), list(samplers)
    for k, (name, (parameters, start, description)) in enumerate(targets.items()):
        target = getattr(gm.models, name)(**parameters, res=res)
        chains = [build_chain(target) for build_chain in samplers.values()]
        runs = [gm.evolve(chain, start, at=at) for chain in chains]
        yield Table(
            f"**The {name}.** {description}",
            {
                "Sampler": labels,
                "Tuned to (for u; v)": [format_tuning(chain) for chain in chains],
                "Density and gradient calls per step": [
                    f"{calls:g}" if (calls := chain.evaluations_per_step) else "–" for chain in chains
                ],
                "`t_mix`": [format_mixing_time(run) for run in runs],
            },
        )
        yield Picture(name, "", gm.plot.side_by_side(runs, labels=labels))
        ax = tv_figure.add_subplot(1, len(targets), k + 1)
        gm.plot.tv(runs, labels=labels, ax=ax)
        ax.set_title(name, fontsize=10)
    yield Picture(
        "samplers-tv",
        "The same runs' TV curves, ringed at `t_mix`. Steps are tuned to the usual acceptance rates. A step "
        "of Gibbs redraws one coordinate. It and the slice sampler draw exactly from sets that a program "
        "would have to search for, so their steps have no fixed cost.",
        tv_figure,
    )


if __name__ == "__main__":
    report_findings(run_study())
