"""The A² law, and the aligned target (section 1)"""

import warnings

import numpy as np
from page import Claim, Picture, create_panels, format_values, is_converging_to_zero, report_findings
from scipy.optimize import brentq

import gridmix as gm


def compute_brownian_mixing_time(eps=0.25):
    """Return when Brownian motion reflected in [0, 1] is within `eps` of uniform from 0, in A² steps.

    Half the steps change direction, and each of those adds a variance of 1/(2A²).
    """
    wavenumbers = np.pi * np.arange(1, 40)

    def compute_tv(s):
        amplitudes = 2 * np.exp(-(wavenumbers**2) * s / 8)
        crossing = brentq(lambda x: amplitudes @ np.cos(wavenumbers * x), 0, 1)
        return amplitudes @ (np.sin(wavenumbers * crossing) / wavenumbers)

    return brentq(lambda s: compute_tv(s) - eps, 0.1, 10)


def build_aligned_chain(A, sign, res):
    grid = gm.Grid(u=gm.Interval(0, 1, res), v=gm.Interval(0, 1, res))
    # With the plus sign the mass lies within 1/A² of two edges. The target is a product on any grid, so the
    # claim does not need those layers resolved.
    with warnings.catch_warnings(action="ignore", category=gm.GridmixWarning):
        return gm.gibbs(gm.Target(grid, log_density=lambda u, v: sign * (A * (u - 0.5)) ** 2, boxed=False))


def run_study(large_sharpness=(10, 50, 250, 10**3, 10**4, 10**5, 10**6), sharpness=(10, 50, 250), res=500):
    ratios = np.array(
        [gm.mixing_time(gm.gibbs(gm.models.diagonal(A)), (0, 0)).t_mix / A**2 for A in large_sharpness]
    )
    limit = compute_brownian_mixing_time()
    yield Claim(
        "Theorems 1, 16",
        f"The order is exactly A². From (0, 0), t_mix/A² tends to {limit:.7f}, the time that reflected "
        "Brownian motion takes (the constant is not in the paper).",
        f"{format_values(ratios, '.6f')} at A = {format_values(large_sharpness)}",
        is_converging_to_zero(limit - ratios, large_sharpness),
    )

    figure, left, right = create_panels(
        ("$A$", "$t_\\mathrm{mix}\\,/\\,A^2$"), ("$A$", "limit $-\\;t_\\mathrm{mix}\\,/\\,A^2$")
    )
    left.semilogx(large_sharpness, ratios, marker="o", label="computed, from (0, 0)", **gm.plot.line_style(0))
    left.axhline(limit, label=f"reflected Brownian motion: {limit:.7f}", **gm.plot.line_style(1))
    slope = np.median((limit - ratios) * large_sharpness)
    right.loglog(
        large_sharpness, limit - ratios, "o", label="computed", color=gm.plot.line_style(0)["color"], zorder=3
    )
    right.loglog(
        large_sharpness,
        slope / np.array(large_sharpness),
        label=f"${slope:.2f}\\,/\\,A$",
        **gm.plot.line_style(1),
    )
    left.legend(frameon=False, loc="lower right")
    right.legend(frameon=False)
    yield Picture(
        "a2-law",
        f"The steps from (0, 0) to TV ≤ ¼, over A², up to A = {large_sharpness[-1]:,} (left), "
        f"and how far they fall "
        "short of the limit (right). Each grid has 2A cells per axis, and at least 500; "
        "the coefficient of 1/A depends a little on that choice.",
        figure,
    )

    for sign, exponent in ((1, "+A²(u − ½)², as printed,"), (-1, "−A²(u − ½)²")):
        times = [gm.mixing_time(build_aligned_chain(A, sign, res)).t_mix for A in sharpness]
        yield Claim(
            "Section 1",
            f"The product target with exponent {exponent} mixes in O(1). Some coordinate is still untouched "
            "with chance 2¹⁻ᵗ, so 3 steps suffice.",
            f"worst start: {format_values(times)}",
            max(times) <= 3,
        )


if __name__ == "__main__":
    report_findings(run_study())
