"""Optimal scaling of random-walk Metropolis"""

import math

import numpy as np
from page import Claim, Picture, create_panels, format_values, report_findings
from scipy import stats

import gridmix as gm

# By dimension: the best proposal sd, and the effective samples per step that were simulated for it.
PUBLISHED = {1: (2.4, 0.233), 2: (1.7, 0.136), 3: (1.39, 0.098)}
FACTORS = (0.35, 0.55, 0.78, 1, 1.28, 1.7, 2.5)  # proposal sds, relative to the published one
CELLS = {1: 200, 2: 50, 3: 22}  # per axis; a fixed grid skips refinement, which is slow on three axes


def build_standard_normal(dim, cells):
    names = "xyz"[:dim]
    grid = gm.Grid(dict.fromkeys(names, gm.Interval(-4.5, 4.5, cells)))
    return gm.Target(grid, log_density=f"-({' + '.join(f'{name}^2' for name in names)})/2")


def compute_exact_acceptance(sd, dim):
    """Return the mean of 2·Φ(−r/2), the acceptance rate at step length r. It is a tail of Student's t."""
    return 2 * stats.t.sf(sd * math.sqrt(dim) / 2, dim)


def run_study(published=PUBLISHED, factors=FACTORS, cells=CELLS):
    sweeps = {}
    for dim, (best, _) in published.items():
        target, sds = build_standard_normal(dim, cells[dim]), [round(best * x, 3) for x in factors]
        sweeps[dim] = gm.sweep(
            lambda sd, t=target: gm.rwm(t, sd=sd), {"sd": sds}, start=(0,) * dim, observe="x"
        )
    best_rows, (sds, simulated) = (
        [sweep.best for sweep in sweeps.values()],
        zip(*published.values(), strict=True),
    )
    dims = format_values(published)

    rates = [
        (row["acceptance"], compute_exact_acceptance(row["sd"], dim))
        for dim in sweeps
        for row in sweeps[dim].rows
    ]
    error = max(abs(computed / exact - 1) for computed, exact in rates)
    yield Claim(
        "Closed form",
        "In d dimensions the acceptance rate is 2·P(T > sd·√d/2), where T is Student's t with d degrees of "
        "freedom. The computed rates are within 1% of it.",
        f"largest relative error {error:.1g}, over {len(rates)} chains",
        error < 0.01,
    )
    yield Claim(
        "Gelman, Roberts and Gilks (1996), second-hand",
        f"In {dims} dimensions the best sd is about {format_values(sds)}.",
        f"best of {len(factors)} each: {format_values(row['sd'] for row in best_rows)}, "
        f"accepting {format_values((row['acceptance'] for row in best_rows), '.2f')}",
        tuple(row["sd"] for row in best_rows) == sds,
    )
    computed = [row["ess_per_step"] for row in best_rows]
    yield Claim(
        "The same",
        f"It gives {format_values(simulated)} effective samples per step. "
        f"These are simulated, so 5% is allowed.",
        format_values(computed, "#.3g"),
        np.allclose(computed, simulated, rtol=0.05),
    )

    figure, left, right = create_panels(("proposal sd × √d", "d × effective samples per step"), ("", ""))
    for k, (dim, sweep) in enumerate(sweeps.items()):
        sd, ess = np.array([(row["sd"], row["ess_per_step"]) for row in sweep.rows]).T
        left.plot(
            sd * math.sqrt(dim), dim * ess, marker="o", ms=3.5, label=f"d = {dim}", **gm.plot.line_style(k)
        )
        gm.plot.efficiency(sweep, ax=right, label=f"d = {dim}")
    scale = np.linspace(0, left.get_xlim()[1], 200)
    left.plot(scale, scale**2 * stats.norm.sf(scale / 2) / 2, color="0.6", label="d → ∞")
    left.set(xlim=(0, scale[-1]), ylim=(0, None))
    left.legend(frameon=False)
    yield Picture(
        "optimal-scaling",
        f"Random-walk Metropolis on the standard normal in d dimensions, "
        f"with {format_values(cells.values())} cells "
        "on each axis from −4.5 to 4.5. Left: as d grows, the curves approach the diffusion limit "
        "ℓ²·Φ(−ℓ/2)/2, whose peak is at ℓ = 2.38. Right: the best acceptance rate, ringed, falls with d "
        "towards that limit's 0.234, and the peak is broad.",
        figure,
    )


if __name__ == "__main__":
    report_findings(run_study())
