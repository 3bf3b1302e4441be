"""Spreading from the middle (section 3.2)"""

import numpy as np
import proof
from page import (
    TOLERANCE,
    Claim,
    Picture,
    create_panels,
    format_error,
    format_values,
    is_converging_to_zero,
    report_findings,
)
from proof import ALPHA_5, DELTA
from scipy.optimize import brentq
from scipy.special import erfc, softmax

import gridmix as gm


def build_free_walk(A, res):
    """Build W on [−1, 2], whose middle third has the same cells as Y_u."""
    return gm.from_kernel(gm.Interval(-1, 2, cells=3 * res), log_kernel=lambda x, y: -((A * (y - x)) ** 2))


def check_constants():
    beta_4, gamma = proof.compute_beta_4(delta=0), proof.compute_gamma(delta=0)
    source = "Proof of Proposition 12"
    yield Claim(source, "β₄ rounds to 0.051 at α = 0.1, δ = 0.", f"{beta_4:.7f}", round(beta_4, 3) == 0.051)
    yield Claim(
        source,
        "γ rounds to 0.263 at α = 0.1, δ = 0.",
        f"{gamma:.7f}, which rounds to {gamma:.3f}. The proof needs only β₄ + γ < ⅓",
        round(gamma, 3) == 0.263,
        is_misprint=True,
    )

    def compute_total(delta):
        return proof.compute_beta_4(delta=delta) + proof.compute_gamma(delta=delta)

    max_delta = brentq(lambda delta: compute_total(delta) - 1 / 3, 0, 0.1)
    yield Claim(
        source,
        "β₄ + γ < ⅓ for a small enough δ > 0.",
        f"{compute_total(DELTA):.4f} at δ = {DELTA}; the sum reaches ⅓ at δ = {max_delta:.4f}",
        compute_total(DELTA) < 1 / 3,
    )


def run_study(sharpness=(10, 50, 250), res=500):
    times = [round(ALPHA_5 * A**2) for A in sharpness]
    chains = [gm.models.diagonal_scalar(A, res) for A in sharpness]
    walks = [build_free_walk(A, res) for A in sharpness]
    u, x = chains[0].grid.values("u"), walks[0].grid.values("x")
    is_middle = np.abs(u - 0.5) <= DELTA
    start = u[is_middle][-1]  # the cell of the middle with the largest exit probability

    def compute_final_distributions(chains):
        return [gm.evolve(chain, start, steps=t).law(t) for chain, t in zip(chains, times, strict=True)]

    def compute_exit_times(region):
        return [gm.hitting_time(walk, region, start, steps=t) for walk, t in zip(walks, times, strict=True)]

    y, w = compute_final_distributions(chains), compute_final_distributions(walks)
    error = max(gm.tv_distance(masses, softmax(-((x - start) ** 2) / ALPHA_5)) for masses in w)
    yield Claim(
        "W",
        "Cutting the line to [−1, 2] changes nothing: W(0.1·A²) is normal with variance 0.05.",
        f"TV to that normal: {format_error(error)}",
        error < TOLERANCE,
    )

    exits = compute_exit_times("x < 0 or x > 1")
    exit_probabilities = np.array([1 - hitting.survival[-1] for hitting in exits])
    distances = np.array(
        [gm.tv_distance(np.pad(y_masses, res), w_masses) for y_masses, w_masses in zip(y, w, strict=True)]
    )
    yield Claim(
        "Lemma 9",
        "Y_u can follow W until W leaves [0, 1], so their TV is at most the chance that it has left.",
        f"at t = 0.1·A², TV {format_values(distances, '.4f')} "
        f"against {format_values(exit_probabilities, '.4f')}",
        (distances <= exit_probabilities).all(),
    )
    yield Claim(
        "Lemma 10",
        "From the edge of the middle, W leaves [0, 1] within 0.1·A² steps with chance below β₄.",
        f"{format_values(exit_probabilities, '.4f')} against β₄ = {proof.compute_beta_4():.4f}",
        exit_probabilities.max() < proof.compute_beta_4(),
    )

    upper_exit_probabilities = np.array([1 - hitting.survival[-1] for hitting in compute_exit_times("x > 1")])
    limit = erfc((1 - start) / np.sqrt(ALPHA_5))
    yield Claim(
        "Theorem 11",
        "The chance that W passes 1 within 0.1·A² steps tends to the Erdős–Kac limit.",
        f"{format_values(upper_exit_probabilities, '.4f')} against {limit:.4f}",
        is_converging_to_zero(limit - upper_exit_probabilities, sharpness),
    )

    yield from check_constants()

    uniform = np.full(res, 1 / res)
    walk_to_uniform = [gm.tv_distance(masses, np.pad(uniform, res)) for masses in w]
    yield Claim(
        "Equation (2)",
        "From the edge of the middle, W(0.1·A²) is within γ of the uniform law.",
        f"TV {format_values(walk_to_uniform, '.4f')} against γ = {proof.compute_gamma():.4f}",
        max(walk_to_uniform) <= proof.compute_gamma(),
    )

    target_to_uniform = [gm.tv_distance(chain.target.law, uniform) for chain in chains]
    yield Claim(
        "Equation (4)",
        "π_u tends to the uniform law.",
        f"TV {format_values(target_to_uniform, '.4f')}",
        is_converging_to_zero(target_to_uniform, sharpness),
    )

    worst_distances = [
        gm.start_map(chain, t)[is_middle].max() for chain, t in zip(chains, times, strict=True)
    ]
    yield Claim(
        "Proposition 12",
        "From anywhere in the middle, Y_u(0.1·A²) is within ⅓ of π_u.",
        f"largest TV {format_values(worst_distances, '.4f')}",
        max(worst_distances) < 1 / 3,
    )

    figure, ax = create_panels(("$t\\,/\\,A^2$", "chance that $W$ has left [0, 1]"))
    for k, (hitting, A) in enumerate(zip(exits, sharpness, strict=True)):
        ax.plot(hitting.steps / A**2, 1 - hitting.survival, label=f"A = {A}", **gm.plot.line_style(k))
    s = np.linspace(0.001, ALPHA_5, 200)
    limits = erfc((1 - start) / np.sqrt(s)) + erfc(start / np.sqrt(s))
    ax.plot(s, limits, color="0.65", linewidth=3.5, zorder=1, label="Erdős–Kac limits of the two ends, added")
    ax.plot(
        s, [proof.compute_beta_4(alpha) for alpha in s], label="$\\beta_4$", **gm.plot.line_style(len(exits))
    )
    ax.set(xlim=(0, ALPHA_5), ylim=(0, None))
    ax.legend(frameon=False)
    yield Picture("exit-time", f"The free walk's exit from [0, 1], starting at {start:.3f}.", figure)

    figure, distribution_ax, marginal_ax = create_panels(
        ("$u$", "density at $t = 0.1\\,A^2$"), ("$u$", "density of $\\pi_u$")
    )
    distribution_ax.plot(u, res * y[-1], label="$Y_u$", **gm.plot.line_style(0))
    distribution_ax.plot(x, res * w[-1], label="$W$", **gm.plot.line_style(1))
    distribution_ax.plot(x, res * np.pad(uniform, res), label="uniform", **gm.plot.line_style(2))
    distribution_ax.set(xlim=(-0.25, 1.25), ylim=(0, None))
    distribution_ax.legend(frameon=False)
    for k, (chain, A) in enumerate(zip(chains, sharpness, strict=True)):
        marginal_ax.plot(u, res * chain.target.law, label=f"A = {A}", **gm.plot.line_style(k))
    marginal_ax.legend(frameon=False, loc="lower center")
    yield Picture(
        "spreading",
        f"The three comparisons behind Proposition 12. Y_u is near W, and W near the uniform law (left, "
        f"A = {sharpness[-1]}). π_u differs from uniform mainly within 1/A of the ends (right).",
        figure,
    )


if __name__ == "__main__":
    report_findings(run_study())
