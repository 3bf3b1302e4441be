"""The hypercube (section 3.5)"""

import math

import numpy as np
from page import TOLERANCE, Claim, Picture, create_panels, format_error, format_values, report_findings
from scipy.sparse import diags_array

import gridmix as gm


def compute_meeting_time(n, steps):
    """Return the meeting time from opposite corners. k unequal bits become k − 1 with probability k/n."""
    selection_probabilities = np.arange(n + 1) / n
    hamming_distance_chain = gm.from_matrix(
        diags_array([selection_probabilities[1:], 1 - selection_probabilities], offsets=[-1, 0])
    )
    return gm.hitting_time(hamming_distance_chain, "x == 0", start=n, steps=steps)


def check_full_cube(n, steps=60):
    """Compare both one-dimensional reductions with the walk on all 2ⁿ vertices."""
    cube = gm.gibbs(gm.models.hypercube(n))
    coupled = gm.couple(cube, "low", "high", coupling="monotone", steps=steps)
    walks = [gm.evolve(chain, "low", steps=steps) for chain in (cube, gm.models.hypercube_weight(n))]
    error = np.abs([coupled.apart - compute_meeting_time(n, steps).survival, walks[0].tv - walks[1].tv]).max()
    return Claim(
        "Section 3.5",
        "Copies that share the coordinate and the bit meet when a coupon collector finishes, and the number "
        "of ones has the walk's own TV.",
        f"largest difference from the whole {n}-cube in {steps} steps: {format_error(error)}",
        error < TOLERANCE,
    )


def run_study(sizes=(10, 100, 1000), full_cube_size=7):
    yield check_full_cube(full_cube_size)
    time_scales = {n: n * math.log(n) for n in sizes}
    meetings = {n: compute_meeting_time(n, math.ceil(2 * time_scales[n])) for n in sizes}
    runs = {
        n: gm.evolve(gm.models.hypercube_weight(n), "low", steps=math.ceil(2 * time_scales[n])) for n in sizes
    }

    means, expected_means = [meetings[n].mean for n in sizes], [sum(n / np.arange(1, n + 1)) for n in sizes]
    yield Claim(
        "Section 3.5",
        "From opposite corners the mean meeting time is n·Hₙ.",
        f"{format_values(means, ',.3f')} at n = {format_values(sizes)}",
        np.allclose(means, expected_means, rtol=TOLERANCE, atol=0),
    )

    bound_fractions = [
        max(meeting.survival / (n * np.exp(-meeting.steps / n))) for n, meeting in meetings.items()
    ]
    yield Claim(
        "Section 3.5",
        "P(T > n·ln n + cn) ≤ e⁻ᶜ.",
        f"up to t = 2n·ln n, the chance is at most {format_values(bound_fractions, '.3f')} of the bound",
        max(bound_fractions) <= 1,
    )

    mixing_times = [runs[n].t_mix for n in sizes]
    bound_times = [int(np.argmax(meetings[n].survival <= 1 / 4)) for n in sizes]
    yield Claim(
        "Section 3.5",
        "P(T > t) bounds the walk's TV at every step.",
        f"TV reaches ¼ at {format_values(mixing_times)}, and the bound at {format_values(bound_times)}: "
        f"{format_values(np.divide(bound_times, mixing_times), '.2f')} times as late",
        all((runs[n].tv <= meetings[n].survival + TOLERANCE).all() for n in sizes),
    )

    early_tv, late_tv = (
        [runs[n].tv[round(fraction * time_scales[n])] for n in sizes] for fraction in (0.3, 0.7)
    )
    late_bound = [meetings[n].survival[round(0.7 * time_scales[n])] for n in sizes]
    yield Claim(
        "Section 3.5",
        "The bound has the right order but twice the constant: as n grows, TV drops ever more sharply at "
        "½·n·ln n, before the copies meet (this is not in the lecture).",
        f"TV is {format_values(early_tv, '.3f')} at 0.3·n·ln n, "
        f"and {format_values(late_tv, '.3f')} at 0.7·n·ln n, "
        f"where the bound is still {format_values(late_bound, '.3f')}",
        (np.diff([early_tv, np.negative(late_tv), late_bound]) > 0).all(),
    )

    figure, left, right = create_panels(
        ("$t\\,/\\,(n\\,\\ln n)$", "TV distance to the target"),
        ("$t\\,/\\,(n\\,\\ln n)$", "coupling bound $P(T > t)$"),
    )
    for k, n in enumerate(sizes):
        style = gm.plot.line_style(k) | {"label": f"n = {n:,}"}
        left.plot(runs[n].steps / time_scales[n], runs[n].tv, **style)
        right.plot(meetings[n].steps / time_scales[n], meetings[n].survival, **style)
    for ax, cutoff_time in ((left, 0.5), (right, 1)):
        ax.axvline(cutoff_time, color="0.55", linewidth=0.8, zorder=1)
        ax.set(xlim=(0, 2), ylim=(0, 1.02), xticks=np.arange(5) / 2)
        ax.legend(frameon=False)
    yield Picture(
        "hypercube",
        "The lazy walk on the n-cube has its cutoff at ½·n·ln n (left). The coupon-collector bound drops at "
        "n·ln n (right).",
        figure,
    )


if __name__ == "__main__":
    report_findings(run_study())
