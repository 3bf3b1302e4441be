"""The upper bound (section 4)"""

import math

import numpy as np
import proof
from page import TOLERANCE, Claim, Picture, create_panels, format_error, format_values, report_findings
from scaling import compute_brownian_mixing_time

import gridmix as gm


def check_distance_inequalities(A, res, point_count=20):
    chain = gm.models.diagonal_scalar(A, res)
    times = round(A**2 / point_count) * np.arange(point_count + 1)
    d, d_bar = gm.worst_distance(chain, times), gm.pair_distance(chain, times)
    yield Claim(
        "Section 4",
        "d ≤ d̄ ≤ 2d for Y_u.",
        f"d̄/d runs from {min(d_bar / d):.3f} to {max(d_bar / d):.3f} over {len(times)} times up to "
        f"{times[-1]:,} (A = {A})",
        ((d <= d_bar + TOLERANCE) & (d_bar <= 2 * d + TOLERANCE)).all(),
    )

    ratio = max(
        d_bar[s + t] / (d_bar[s] * d_bar[t])
        for s in range(1, point_count)
        for t in range(1, point_count - s + 1)
    )
    yield Claim(
        "Section 4",
        "d̄(s + t) ≤ d̄(s)·d̄(t).",
        f"the left side over the right is at most {ratio:.4f}, over those times above 0",
        ratio <= 1 + TOLERANCE,
    )

    figure, ax = create_panels(("$t\\,/\\,A^2$", "TV distance"))
    for k, (label, curve) in enumerate({"$d$": d, "$\\bar d$": d_bar, "$2d$": 2 * d}.items()):
        ax.plot(times / A**2, curve, label=label, marker="os^"[k], markersize=3, **gm.plot.line_style(k))
    ax.set(xlim=(0, None), ylim=(0, 2.04))
    ax.legend(frameon=False)
    yield Picture(
        "two-distances",
        f"For Y_u with A = {A}, d̄ begins at d and ends near 2d, so neither bound can be improved.",
        figure,
    )


def run_study(sharpness=(10, 50, 250), res=500):
    yield from check_distance_inequalities(sharpness[1], res)
    scalar_chains = {A: gm.models.diagonal_scalar(A, res) for A in sharpness}

    def compute_scaled_times(chains, eps):
        return [gm.mixing_time(chain, eps=eps).t_mix / A**2 for A, chain in chains.items()]

    max_distance = max(
        gm.worst_distance(chain, math.ceil(proof.compute_beta_6() * A**2))
        for A, chain in scalar_chains.items()
    )
    yield Claim(
        "Lemma 13",
        f"d(β₆A²) < 4/9, where the proof gives β₆ = {proof.compute_beta_6():.1f}.",
        f"d is {format_error(max_distance)} there, and reaches 4/9 at "
        f"t/A² = {format_values(compute_scaled_times(scalar_chains, 4 / 9), '.3f')}",
        max_distance < 4 / 9,
    )

    scaled_times = compute_scaled_times(scalar_chains, 1 / 8)
    yield Claim(
        "Proposition 14",
        f"t_mix(Y_u, ⅛) ≤ β₇A², where the proof gives β₇ = {proof.compute_beta_7(1 / 8):,.0f}.",
        f"t_mix/A² = {format_values(scaled_times, '.3f')}",
        max(scaled_times) <= proof.compute_beta_7(1 / 8),
    )

    scaled_times = compute_scaled_times({A: gm.gibbs(gm.models.diagonal(A, res)) for A in sharpness}, 1 / 4)
    yield Claim(
        "Theorem 1",
        f"t_mix(X, ¼) ≤ βA², where the proof gives β = 3β₇ = {proof.compute_beta(1 / 4):,.0f}.",
        f"t_mix/A² = {format_values(scaled_times, '.3f')}, "
        f"tending to {compute_brownian_mixing_time():.3f}. So β is about "
        f"{round(proof.compute_beta(1 / 4) / compute_brownian_mixing_time(), -2):,.0f} times what is needed",
        max(scaled_times) <= proof.compute_beta(1 / 4),
    )


if __name__ == "__main__":
    report_findings(run_study())
