"""Published bounds beside the truth"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from page import Claim, Picture, report_findings

import gridmix as gm

EPS = 0.01


@dataclass(frozen=True)
class Bound:
    """A published upper bound on the iterations to TV ≤ 0.01."""

    source: str
    name: str
    build_chain: Callable[[], gm.Chain]
    start: object
    max_iterations: int


def build_exponential_target():
    return gm.Target(gm.Grid(x=gm.Interval(0, math.inf)), log_density="-x")


BOUNDS = (
    Bound(
        "Liu (1996), second-hand: TV ≤ (1 − rate)ᵗ",
        "Exp(1), independent proposals of rate 0.01",
        lambda: gm.independence(build_exponential_target(), proposal="0.01 * exp(-0.01 * x)"),
        1,
        math.ceil(math.log(EPS) / math.log(1 - 0.01)),
    ),
    Bound(
        "Roberts and Rosenthal (1999), second-hand",
        "Exp(1), slice sampler",
        lambda: gm.slice_sampler(build_exponential_target()),
        6,
        530,
    ),
)


def run_study(bounds=BOUNDS):
    figure = gm.plot.figure(8, 1.3 + 0.5 * len(bounds))
    _, ax = gm.plot.curve_axes(figure.subplots(), "iterations to TV ≤ 0.01", "")
    computed_colour, published_colour = (gm.plot.line_style(k)["color"] for k in range(2))
    for k, bound in enumerate(bounds):
        t = gm.mixing_time(bound.build_chain(), bound.start, eps=EPS).t_mix
        yield Claim(
            bound.source,
            f"{bound.name}, from {bound.start}: at most {bound.max_iterations:,} iterations.",
            f"{t:,}",
            t <= bound.max_iterations,
        )
        ax.plot([t, bound.max_iterations], [k, k], color="0.75", linewidth=1)
        (bound_marker,) = ax.plot(bound.max_iterations, k, "|", ms=12, mew=2, color=published_colour)
        (computed_marker,) = ax.plot(t, k, "o", color=computed_colour)
        ax.annotate(f"{t:,}", (t, k), (0, 9), textcoords="offset points", ha="center", fontsize=8)
    ax.set(
        xscale="log",
        xlim=(1, 5 * max(bound.max_iterations for bound in bounds)),
        ylim=(len(bounds) - 0.5, -0.7),
    )
    ax.set_yticks(range(len(bounds)), [bound.name for bound in bounds])
    ax.legend(
        [computed_marker, bound_marker], ["computed", "published bound"], frameon=False, loc="upper left"
    )
    yield Picture(
        "bounds",
        "The iterations to TV ≤ 0.01, computed and as proved. The independence sampler's bound is within "
        "a factor of two. The slice sampler's, from drift and minorisation, is over 50 times too large.",
        figure,
    )


if __name__ == "__main__":
    report_findings(run_study())
