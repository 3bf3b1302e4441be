"""The lower bound (section 5)"""

import math

import proof
from matplotlib.patches import Rectangle
from page import Claim, Picture, create_panels, format_values, report_findings

import gridmix as gm

IN_S = "(u < 1/4 and v < 1/4) or (u > 3/4 and v > 3/4)"
CENTRE = (0.5, 0.5)


def run_study(sharpness=(10, 50, 250), res=500):
    """Yield the findings. `res` must be a multiple of 4, so that S is a union of cells."""
    beta = proof.compute_beta_lower(1 / 16)
    times = [math.floor(beta * A**2) for A in sharpness]
    targets = [gm.models.diagonal(A, res) for A in sharpness]

    def evolve_from_centre(scan):
        return [
            gm.evolve(gm.gibbs(target, scan=scan), CENTRE, steps=t, observe=IN_S)
            for target, t in zip(targets, times, strict=True)
        ]

    runs = evolve_from_centre("random")
    masses = [run.observed_stationary for run in runs]
    yield Claim(
        "Lemma 17",
        "π(S) ≥ ⅛, for S = [0, ¼]² ∪ [¾, 1]².",
        format_values(masses, ".4f"),
        min(masses) >= 1 / 8,
    )

    # S is invariant under swapping the coordinates, so X* and Y are in it with the same probability.
    max_probabilities = [run.observed.max() for run in evolve_from_centre("systematic")]
    yield Claim(
        "Lemma 18",
        f"From (½, ½), P(Y(t) ∈ S) < 1/16 for all t ≤ β′A², where the proof gives β′ = {beta:.4f}.",
        f"at most {format_values(max_probabilities, '.4f')}",
        max(max_probabilities) < 1 / 16,
    )

    deficits = [run.observed_stationary - run.observed[-1] for run in runs]
    mixing_times = [gm.mixing_time(gm.gibbs(target), eps=1 / 16).t_mix for target in targets]
    scaled_times = [t / A**2 for t, A in zip(mixing_times, sharpness, strict=True)]
    yield Claim(
        "Theorem 16",
        "At t = β′A², X from (½, ½) lacks more than 1/16 of the mass on S, so t_mix(X, 1/16) > β′A².",
        f"it lacks {format_values(deficits, '.4f')}. t_mix/A² = {format_values(scaled_times, '.3f')}",
        min(deficits) > 1 / 16 and min(scaled_times) > beta,
    )

    figure, square_ax, ax = create_panels(("$u$", "$v$"), ("$t\\,/\\,A^2$", "chance of being in $S$"))
    gm.plot.density(targets[0], ax=square_ax, visible=False)
    square_ax.set_box_aspect(1)
    colour, quarters = gm.plot.line_style(1)["color"], [0, 0.25, 0.5, 0.75, 1]
    for corner, label_position in ((0, (0.29, 0.04)), (0.75, (0.67, 0.92))):
        outline_style = {"edgecolor": colour, "linewidth": 2, "clip_on": False, "zorder": 3}
        square_ax.add_patch(
            Rectangle((corner, corner), 0.25, 0.25, fill=False, hatch="\\\\", **outline_style)
        )
        square_ax.text(*label_position, "$S$", fontsize=13)
    square_ax.set(xticks=quarters, yticks=quarters, xlabel="$u$", ylabel="$v$", axisbelow=False)
    square_ax.spines[:].set_visible(True)
    square_ax.grid(color="0.6")
    for k, (target, A) in enumerate(zip(targets, sharpness, strict=True)):
        run = gm.evolve(gm.gibbs(target), CENTRE, steps=A**2 // 2, observe=IN_S)
        ax.plot(run.steps / A**2, run.observed, label=f"A = {A}", **gm.plot.line_style(k))
        ax.axhline(run.observed_stationary, **gm.plot.line_style(k) | {"linewidth": 0.7})
    ax.plot([0, beta, beta], [1 / 16, 1 / 16, 0], color="0.4", linewidth=1)
    ax.annotate(
        "$(\\beta', 1/16)$", (beta, 1 / 16), (0.005, 0.15), arrowprops={"arrowstyle": "->"}, fontsize=9
    )
    ax.set(xlim=(0, 0.5), ylim=(0, 0.52))
    ax.legend(frameon=False, loc="lower right")
    yield Picture(
        "set-s",
        f"The set S of the paper's Figure 1, over the target for A = {sharpness[0]} (left). From (½, ½), X "
        "takes a time of order A² to fill it (right). Thin lines are π(S); until β′A², the proof keeps the "
        "curves inside the small box.",
        figure,
    )


if __name__ == "__main__":
    report_findings(run_study())
