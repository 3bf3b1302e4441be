"""Centred against non-centred"""

import math

import numpy as np
from page import Claim, Picture, create_panels, format_values, report_findings

import gridmix as gm

REAL_LINE = gm.Interval(-math.inf, math.inf)
NOISE_SDS = (0.1, 0.2, 0.3, 0.5, 1, 2, 3, 5, 10)

# One observation y = 1 of theta, with noise sigma. The prior of theta has an unknown mean mu (flat), or an
# unknown log-variance v (normal, sd 3). Non-centring replaces theta by its standardised value z.
UNKNOWN_MEAN = {
    "centred": ("theta", "normal_lpdf(theta, mu, 1) + normal_lpdf(1, theta, sigma)"),
    "non-centred": ("z", "normal_lpdf(z, 0, 1) + normal_lpdf(1, mu + z, sigma)"),
}
UNKNOWN_SCALE = {
    "centred": (
        "theta",
        "normal_lpdf(v, 0, 3) + normal_lpdf(theta, 0, exp(v/2)) + normal_lpdf(1, theta, sigma)",
    ),
    "non-centred": ("z", "normal_lpdf(v, 0, 3) + normal_lpdf(z, 0, 1) + normal_lpdf(1, z*exp(v/2), sigma)"),
}


def build_posterior(parameterisation, hyperparameter, sigma):
    effect, formula = parameterisation
    return gm.Target(
        gm.Grid({effect: REAL_LINE, hyperparameter: REAL_LINE}),
        log_density=formula,
        parameters={"sigma": sigma},
    )


def compute_efficiencies(model, hyperparameter, noise_sds):
    """Return the ESS per random-scan Gibbs step of `hyperparameter`, by parameterisation and noise sd."""

    def compute_efficiency(parameterisation, sigma):
        chain = gm.gibbs(build_posterior(parameterisation, hyperparameter, sigma))
        return gm.mixing_time(chain, (1, 0), observe=hyperparameter).ess_per_step

    return {
        name: np.array([compute_efficiency(parameterisation, sigma) for sigma in noise_sds])
        for name, parameterisation in model.items()
    }


def compute_normal_efficiency(squared_correlation):
    """Return the ESS per step of either coordinate of a bivariate normal.

    The sum and the difference of the coordinates are eigenfunctions, with eigenvalues (1 ± ρ)/2.
    """
    return (1 - squared_correlation) / (3 + 5 * squared_correlation)


def run_study(noise_sds=NOISE_SDS, plotted_sds=(0.2, 5)):
    mean_ess, scale_ess = (
        compute_efficiencies(UNKNOWN_MEAN, "mu", noise_sds),
        compute_efficiencies(UNKNOWN_SCALE, "v", noise_sds),
    )
    noise_fraction = np.square(noise_sds) / (1 + np.square(noise_sds))
    exact = {
        "centred": compute_normal_efficiency(noise_fraction),
        "non-centred": compute_normal_efficiency(1 - noise_fraction),
    }
    error = max(np.abs(mean_ess[name] / exact[name] - 1).max() for name in exact)
    yield Claim(
        "Closed form",
        "With an unknown mean, μ gets (1 − ρ²)/(3 + 5ρ²) effective samples per step, where ρ² is σ²/(1 + σ²) "
        "centred and 1/(1 + σ²) non-centred. The computed values are within 10⁻⁴ of that.",
        f"centred, at σ = {format_values(noise_sds)}: {format_values(mean_ess['centred'], '#.4g')}",
        error < 1e-4,
    )
    ess_ratio = scale_ess["non-centred"] / scale_ess["centred"]
    yield Claim(
        "Rule of thumb",
        "With an unknown scale too, centring is better for precise data and non-centring for noisy data.",
        f"non-centred over centred, at σ = {format_values(noise_sds)}: {format_values(ess_ratio, '#.2g')}",
        ess_ratio[0] < 1 < ess_ratio[-1],
    )

    figure, *axes = create_panels(*(("noise σ", f"effective samples of {name} per step") for name in "μv"))
    for ax, title, efficiencies in zip(
        axes, ("unknown mean μ", "unknown log-variance v"), (mean_ess, scale_ess), strict=True
    ):
        for k, (name, values) in enumerate(efficiencies.items()):
            ax.semilogx(noise_sds, values, marker="o", markersize=3.5, label=name, **gm.plot.line_style(k))
        ax.set_xticks(noise_sds, map(str, noise_sds))
        ax.set(ylim=(0, 0.4), title=title)
        ax.minorticks_off()
        ax.legend(frameon=False, loc="upper center", ncols=2)
    yield Picture(
        "centring",
        "Random-scan Gibbs for one observation y = 1 of θ with noise σ. Left: θ ~ N(μ, 1) with a flat prior "
        "on μ. Right: θ ~ N(0, eᵛ) with v ~ N(0, 3²). Independent variables would give ⅓.",
        figure,
    )

    figure = gm.plot.figure(11, 3)
    cases = [(sigma, name) for sigma in plotted_sds for name in UNKNOWN_SCALE]
    for ax, (sigma, name) in zip(figure.subplots(1, len(cases)), cases, strict=True):
        gm.plot.density(build_posterior(UNKNOWN_SCALE[name], "v", sigma), ax=ax)
        ax.set_title(f"σ = {sigma}, {name}", fontsize=10)
    yield Picture(
        "centring-posteriors",
        "The posteriors with an unknown scale, and their 50% and 95% contours. Precise data bend the "
        "non-centred form into a thin ridge; noisy data leave the centred form a funnel.",
        figure,
    )


if __name__ == "__main__":
    report_findings(run_study())
