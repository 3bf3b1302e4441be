"""The published computation (section 5)"""

import numpy as np
from page import Claim, Picture, format_values, report_findings

import gridmix as gm

PUBLISHED = ((10, 71), (50, 1858), (250, 47233))  # A, and the steps that the paper reports


def run_study(published=PUBLISHED, res=500, stride=4):
    sharpness, steps = map(list, zip(*published, strict=True))
    chains = [gm.gibbs(gm.models.diagonal(A, res)) for A in sharpness]
    labels = [f"A = {A}" for A in sharpness]

    corner_results = [gm.refine(chain, start=(0, 0), levels=2) for chain in chains]
    times = [result.t_mix for result in corner_results]
    yield Claim(
        "Section 5",
        f"From (0, 0) on {res}×{res} cells, TV first reaches ¼ at steps {format_values(steps)}.",
        format_values(times),
        times == steps,
    )

    worst_times = [gm.mixing_time(chain).t_mix for chain in chains]
    yield Claim(
        "Section 5",
        f"The corner stands in for the worst start: none of the {res**2:,} cells is slower.",
        f"worst start: {format_values(worst_times)}",
        worst_times == times,
    )

    refined_times = [result.refined[-1]["t_mix"] for result in corner_results]
    yield Claim(
        "Section 5",
        "The grid matters little: finer ones move the answer by at most 0.1% or one step.",
        f"with 4 times the cells per axis: {format_values(refined_times)}",
        all(abs(fine - t) <= max(1, t / 1000) for fine, t in zip(refined_times, times, strict=True)),
    )

    runs = [
        gm.evolve(chain, start=(0, 0), at=[A**2 // 10, 3 * A**2 // 10, t, 2 * A**2])
        for chain, A, t in zip(chains, sharpness, times, strict=True)
    ]
    yield Picture(
        "densities",
        "The law of X(t) from (0, 0), in the manner of the paper's Figure 2, at t = 0.1·A², 0.3·A², the "
        "first step with TV ≤ ¼, and 2A². Darker is denser, and each panel has its own scale.",
        gm.plot.snapshots(runs, labels=labels),
    )

    labels = [f"{label}: TV ≤ ¼ at t = {t:,}" for label, t in zip(labels, times, strict=True)]
    figure = gm.plot.tv(runs, labels=labels, per=[A**2 for A in sharpness], unit="A²")
    figure.axes[0].set_xlim(0, 2)
    yield Picture("tv-curves", "Against t/A², the TV curves from (0, 0) nearly coincide.", figure)

    chain, A, t = chains[1], sharpness[1], times[1]
    distances = gm.start_map(chain, t, stride=stride)
    figure = gm.plot.start_map(chain, distances)
    ax, starts = figure.axes[0], chain.grid.values("u")[::stride]
    levels = np.arange(1, 5) / 20
    lines = ax.contour(starts, starts, distances.T, levels, colors=["k", "k", "w", "w"], linewidths=0.7)
    ax.clabel(lines, fontsize=8)
    ax.set_title(f"A = {A}, t = {t:,}", fontsize=10)
    yield Picture(
        "start-map",
        f"TV at the mixing time from each start, for A = {A}. The two ends of the diagonal are the worst. "
        "Starts with u + v = 1 barely excite the slowest mode, so they are nearly mixed.",
        figure,
    )


if __name__ == "__main__":
    report_findings(run_study())
