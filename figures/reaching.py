"""Reaching the middle (section 3.1)"""

import numpy as np
import proof
from page import TOLERANCE, Claim, Picture, create_panels, format_error, format_values, report_findings
from proof import DELTA
from scipy.special import erf, log_ndtr, logsumexp

import gridmix as gm


def build_half_line_chains(A, length):
    """Build Y′, whose step is conditioned to stay above 0, and Z, whose step is reflected at 0."""
    axis = gm.Interval(0, length, cells=round(3 * A * length))
    return (
        gm.from_kernel(axis, log_kernel=lambda x, y: -((A * (y - x)) ** 2)),
        gm.from_kernel(
            axis, log_kernel=lambda x, y: np.logaddexp(-((A * (y - x)) ** 2), -((A * (y + x)) ** 2))
        ),
    )


def check_domination(A, length=4):
    times = [round(fraction * A**2) for fraction in (0.004, 0.04, 0.4)]
    chains = build_half_line_chains(A, length)
    y, z = runs = [gm.evolve(chain, 0, steps=times[-1]) for chain in chains]
    extended_runs = [gm.evolve(chain, 0, steps=times[-1]) for chain in build_half_line_chains(A, 2 * length)]
    cells = chains[0].grid.size
    truncation_error = max(
        gm.tv_distance(np.pad(run.law(t), (0, cells)), extended_run.law(t))
        for run, extended_run in zip(runs, extended_runs, strict=True)
        for t in times
    )
    yield Claim(
        "Y′ and Z",
        f"Cutting the half-line at {length} changes nothing up to t = {times[-1]:,} (A = {A}, from 0, "
        f"{cells} cells).",
        f"TV to the laws on an axis twice as long: {format_error(truncation_error)}",
        truncation_error < TOLERANCE,
    )

    cdf_y, cdf_z = (chain.matrix().toarray().cumsum(axis=1) for chain in chains)
    violation = (cdf_y - np.minimum.accumulate(cdf_z, axis=0)).max()
    yield Claim(
        "Lemma 6",
        "A step of Z from v̄ lands in [0, u] at least as often as a step of Y′ from any v ≥ v̄.",
        f"largest violation over all v̄, v and u on {cells} cells: {format_error(violation)}",
        violation < TOLERANCE,
    )

    crossing_probability = max(np.tril(gm.monotone_coupling(z.law(t), y.law(t)), -1).sum() for t in times)
    yield Claim(
        "Proposition 5",
        "Z can be coupled to stay at or below Y′.",
        f"P(Z > Y′) under the monotone coupling at t = {format_values(times)}: "
        f"{format_error(crossing_probability)}",
        crossing_probability < TOLERANCE,
    )

    figure, ax = create_panels(("$u$", "$P(Z(t) \\leq u) - P(Y'(t) \\leq u)$"))
    cell_edges = np.linspace(0, length, cells + 1)
    for k, t in enumerate(times):
        cdf_difference = np.append(0, (z.law(t) - y.law(t)).cumsum())
        ax.plot(cell_edges, cdf_difference, label=f"t = {t:,}", **gm.plot.line_style(k))
    ax.set_xlim(0, 1)
    ax.legend(frameon=False)
    yield Picture(
        "domination",
        f"From 0 with A = {A}, the distribution function of Z never falls below that of Y′.",
        figure,
    )


def compute_log_overshoot_probability(A, res, threshold):
    """Return the log probability of a draw beyond `threshold` from left of the middle, in A² steps from 0.

    The probability is the sum over cells of the expected number of visits times the probability of such a
    draw. That factor underflows, so it is kept as the logarithm of a normal tail.
    """
    chain = gm.models.diagonal_scalar(A, res)
    u = chain.grid.values("u")
    u = u[u < 0.5 - DELTA]
    killed_matrix = chain.matrix().toarray()[: len(u), : len(u)]
    identity = np.eye(len(u))
    visits = np.linalg.solve(
        (identity - killed_matrix).T, (identity - np.linalg.matrix_power(killed_matrix, A**2))[0]
    )
    scale = np.sqrt(2) * A
    return logsumexp(log_ndtr(scale * (u - threshold)) - log_ndtr(scale * u), b=visits)


def check_rare_events(sharpness, res):
    for source, event, threshold, attempt_count in (
        (
            "Lemma 3",
            "Y′ parts from Y by a draw beyond 1 before it reaches the middle",
            1,
            np.square(sharpness),
        ),
        ("Lemma 4", "Y_u jumps over the middle at its first approach", 0.5 + DELTA, 1),
    ):
        log_probabilities = np.array(
            [compute_log_overshoot_probability(A, res, threshold) for A in sharpness]
        )
        scaled_distance = np.array(sharpness) * (threshold - 0.5 + DELTA)
        bound = np.log(attempt_count / (np.sqrt(np.pi) * scaled_distance)) - scaled_distance**2
        yield Claim(
            source,
            f"The chance that {event} is below the proof's bound, which is exponentially small in A².",
            f"from 0 and within A² steps, its log₁₀ is "
            f"{format_values(log_probabilities / np.log(10), ',.1f')} "
            f"against {format_values(bound / np.log(10), ',.1f')}",
            (log_probabilities <= bound).all(),
        )


def check_time_to_middle(sharpness, res):
    hitting_times = [
        gm.hitting_time(gm.models.diagonal_scalar(A, res), f"abs(u - 0.5) <= {DELTA}", 0, steps=3 * A**2)
        for A in sharpness
    ]
    tail_probabilities = [hitting.survival[-1] for hitting in hitting_times]
    means = [hitting.mean / A**2 for hitting, A in zip(hitting_times, sharpness, strict=True)]
    yield Claim(
        "Proposition 7",
        "From 0, Y_u is in the middle within β₃A² steps with chance 8/9 or more. "
        f"The proof needs β₃ = {proof.compute_beta_3():.1f}; 3 is enough.",
        f"P(ν_m > 3A²) = {format_values(tail_probabilities, '.4f')}. "
        f"Mean of ν_m/A²: {format_values(means, '.3f')}",
        max(tail_probabilities) <= proof.ALPHA_3,
    )

    figure, ax = create_panels(("$t\\,/\\,A^2$", "$P(\\nu_m > t)$"))
    for k, (hitting, A) in enumerate(zip(hitting_times, sharpness, strict=True)):
        ax.plot(hitting.steps / A**2, hitting.survival, label=f"A = {A}", **gm.plot.line_style(k))
    s = np.linspace(0.001, 3, 400)
    bound = erf((0.5 - DELTA) / np.sqrt(s))
    ax.plot(s, bound, label="the proof's bound for large A", **gm.plot.line_style(len(hitting_times)))
    ax.set(xlim=(0, 3), ylim=(0, 1.02))
    ax.legend(frameon=False)
    yield Picture(
        "time-to-middle",
        "The chance that Y_u has not yet been in the middle. The proof only asks where Z is at step t, so "
        "its bound falls like 1/√t. For small A a step is wider than the middle, and often jumps over it.",
        figure,
    )


def run_study(sharpness=(10, 50, 250), res=500):
    yield from check_rare_events(sharpness, res)
    yield from check_domination(sharpness[1])
    yield from check_time_to_middle(sharpness, res)


if __name__ == "__main__":
    report_findings(run_study())
