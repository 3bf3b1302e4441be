"""Run every script, and write the pages and pictures. The exit status is 1 on an unexpected verdict."""

import sys
from pathlib import Path

import bounds
import centring
import couplings
import heat_bath
import hypercube
import lower_bound
import optimal_scaling
import processes
import published
import reaching
import scaling
import side_by_side
import spreading
import upper_bound
from page import FIGURES_DIRECTORY, Claim, Picture, Table, escape_markdown
from proof import DELTA

PAPERS_HEADER = """\
# Two papers, checked claim by claim

`make figures` computes this page and its pictures; edit the scripts and not the page. Each section comes
from one short script, which also runs alone: `python figures/published.py`. A [second page](samplers.md)
compares and tunes samplers.

A row is a computation on a grid, and not a proof. Comparisons allow 10⁻⁹ for rounding. A limit counts as
holding if, from each size to the next, the error falls faster than 1/√size.
"""

GERENCSER_INTRODUCTION = f"""\
## B. Gerencsér, "Mixing time of an unaligned Gibbs sampler on the square" (2018)

The target π has density proportional to exp(−A²(u − v)²) on the unit square. Unless a row says otherwise,
three values are for A = 10; 50; 250, on 500 cells per unit. The middle is [½ − δ, ½ + δ] with δ = {DELTA}.
[proof.py](proof.py) computes the proof's constants.

| Name | Meaning |
|---|---|
| X | the Gibbs sampler that redraws a coordinate picked at random |
| X\\* | the one that redraws v and u in turn |
| Y, Y_u | X\\* with its coordinates swapped at odd steps, and its first coordinate, whose target is π_u |
| Y′ | Y_u on the half-line, with no wall at 1 |
| W, Z | the free walk with normal steps of variance 1/(2A²), and its absolute value |
| ν_m | the first step at which Y_u is in the middle |
| d(t), d̄(t) | the largest TV at step t between a start and the target, and between two starts |
"""

LECTURE_INTRODUCTION = """\
## S. Oveis Gharan, "Lecture 3: Coupling"

τ(ε) is the first step with TV ≤ ε from the worst start, and τ_mix is τ(1/(2e)). T is the time at which two
coupled copies meet. Random laws and chains come from a fixed seed.
"""

SAMPLERS_HEADER = """\
# Samplers compared and tuned

`make figures` computes this page and its pictures from gridmix's public calls; edit the scripts and not the
page. Each also runs alone: `python figures/centring.py`. The [first page](README.md) checks two papers.

Nothing here is simulated. Unless a grid is stated, gridmix chose it, and the numbers stand for the continuous
chain. TV is the total-variation distance to the target, and `t_mix` the first step at which it is at most ¼.
A figure marked second-hand is quoted without having been checked against its paper.
"""

# File name -> (header, parts). `parts` maps each introduction to the scripts that follow it.
PAGES = {
    "README.md": (
        PAPERS_HEADER,
        {
            GERENCSER_INTRODUCTION: (
                published,
                scaling,
                processes,
                reaching,
                spreading,
                upper_bound,
                lower_bound,
            ),
            LECTURE_INTRODUCTION: (heat_bath, couplings, hypercube),
        },
    ),
    "samplers.md": (
        SAMPLERS_HEADER,
        {
            "## Which sampler?\n": (side_by_side,),
            "## Which step size, and which variables?\n": (optimal_scaling, centring),
            "## How sharp is the theory?\n": (bounds,),
        },
    ),
}


def format_section(script, findings):
    name = Path(script.__file__).name
    lines = [f"### {escape_markdown(script.__doc__)}", "", f"From [{name}]({name})."]
    if claims := [finding for finding in findings if isinstance(finding, Claim)]:
        lines += ["", "| Where | Claim | Computed | Holds |", "|---|---|---|---|"]
    for claim in claims:
        cells = (
            escape_markdown(claim.source),
            escape_markdown(claim.statement),
            escape_markdown(claim.computed),
            claim.verdict,
        )
        lines.append(f"| {' | '.join(cells)} |")
    for finding in findings:
        if isinstance(finding, Table):
            lines += ["", finding.to_markdown()]
        elif isinstance(finding, Picture):
            lines += ["", f"![{finding.name}]({finding.name}.png)"]
            if finding.caption:
                lines += ["", escape_markdown(finding.caption)]
    return "\n".join(lines) + "\n"


def format_claim_summary(claims):
    failed = [claim for claim in claims if not claim.holds]
    lines = [f"Of {len(claims)} claims, {len(claims) - len(failed)} hold." + " The rest:" * bool(failed), ""]
    lines += [
        escape_markdown(f"- {claim.source}: “{claim.statement}” Computed: {claim.computed}.")
        for claim in failed
    ]
    return "\n".join(lines).rstrip() + "\n"


def write_page(path, header, parts, settings):
    """Write one page, with its pictures beside it, and return its claims."""
    texts, claims = [], []
    for introduction, scripts in parts.items():
        texts.append(introduction)
        for script in scripts:
            findings = list(script.run_study(**settings.get(script, {})))
            for finding in findings:
                if isinstance(finding, Picture):
                    finding.save(path.parent)
            texts.append(format_section(script, findings))
            script_claims = [finding for finding in findings if isinstance(finding, Claim)]
            claims += script_claims
            holding_count = sum(bool(claim.holds) for claim in script_claims)
            status = f": {holding_count} of {len(script_claims)} hold" if script_claims else ""
            print(f"{script.__doc__}{status}", flush=True)
    path.write_text("\n".join([header, format_claim_summary(claims), *texts]), encoding="utf-8")
    print(f"wrote {path}")
    return claims


def main(output_directory=FIGURES_DIRECTORY, settings=None):
    """Write the pages into `output_directory`. `settings` maps a script to its `run_study` arguments."""
    claims = [
        claim
        for name, page in PAGES.items()
        for claim in write_page(output_directory / name, *page, settings or {})
    ]
    unexpected_claims = [claim for claim in claims if claim.is_unexpected]
    for claim in unexpected_claims:
        print(f"unexpected: {claim.source}: {claim.statement} Computed: {claim.computed}", file=sys.stderr)
    return 1 if unexpected_claims else 0


if __name__ == "__main__":
    sys.exit(main())
