"""Targets with several modes, under Gibbs."""

import math

import numpy as np
from cases import Case
from densities import build_normal_mixture
from normal_oracle import compute_log_normal
from planar_cases import build_planar_case
from quadrature import build_normal_edges, integrate_moments
from random_parameters import (
    draw_location_scale,
    draw_log_uniform,
    draw_offset,
    draw_sign,
    draw_uniform,
    select_variant,
)
from scipy import ndimage, stats

# Scan frequencies per 1/duration. The nearest one is then within about 25 of each mode's log-density.
SCAN_POINTS_PER_CYCLE = 10
# Modes that the scan finds more than this below the highest contain under exp(-90) of the mass.
SCAN_LOG_DENSITY_RANGE = 120


def build_mixture_case(random, index):
    """Return two or three normals. If `index` is odd, the later ones are narrow and far from the first."""
    mean, sd = draw_location_scale(random)
    distances, min_width, max_width = ((8, 100), 0.003, 0.3) if index % 2 else ((3, 8), 0.2, 2)
    extra_count = 2 if index % 3 == 2 else 1
    means = [draw_offset(random, mean, draw_sign(random) * sd, *distances) for _ in range(extra_count)]
    sds = [draw_log_uniform(random, min_width * sd, max_width * sd) for _ in range(extra_count)]
    weights = [draw_uniform(random, 0.2, 0.45) for _ in range(extra_count)]
    return build_normal_mixture(weights, [mean, *means], [sd, *sds]).build_case()


def build_planar_mixture_case(random, index):
    """Return two spherical normals. If `index` is odd, the second is narrow and far from the first."""
    (a, s), weight = draw_location_scale(random), draw_uniform(random, 0.3, 0.8)
    b = draw_offset(random, 0, s, -5, 5)
    distances, widths = ((5, 12), (0.05, 0.3)) if index % 2 else ((2, 4), (0.4, 1))
    c, d = (draw_offset(random, mean, draw_sign(random) * s, *distances) for mean in (a, b))
    t = draw_log_uniform(random, widths[0] * s, widths[1] * s)

    def compute_log_density(x, y):
        first = math.log(weight) + compute_log_normal(x, a, s) + compute_log_normal(y, b, s)
        return np.logaddexp(
            first, math.log1p(-weight) + compute_log_normal(x, c, t) + compute_log_normal(y, d, t)
        )

    terms = [f"normal_lpdf(x, {u}, {sd}) + normal_lpdf(y, {v}, {sd})" for u, v, sd in ((a, b, s), (c, d, t))]
    edges = [
        np.append(build_normal_edges(u, s, 16), build_normal_edges(v, t, 28)) for u, v in ((a, c), (b, d))
    ]
    return build_planar_case(
        random, f"log_mix({weight}, {', '.join(terms)})", compute_log_density, edges, (a, b)
    )


def build_spike_case(random, index):
    """Return a spike-and-slab prior: on a normal mean, unbounded or bounded, or on a binomial probability."""
    weight = draw_uniform(random, 0.2, 0.8)
    if index % 3 == 2:
        spike, width = draw_uniform(random, 0.2, 0.8), draw_log_uniform(random, 1e-4, 3e-3)
        trial_count = int(random.integers(20, 200))
        count = int(random.binomial(trial_count, spike + random.uniform(-0.08, 0.08)))
        likelihood, slab, axis, ends = f"binomial_lpmf({count}, {trial_count}, x)", "0", (0, 1), (0, 1)

        def compute_terms(x):
            return stats.binom.logpmf(count, trial_count, x), 0
    else:
        spike = 0 if random.random() < 0.3 else draw_uniform(random, -2, 2)
        width, slab_sd = draw_log_uniform(random, 3e-4, 3e-2), draw_uniform(random, 1.5, 5)
        value, extent = draw_offset(random, spike, 1, -2.5, 2.5), int(random.integers(8, 20))
        likelihood, slab = f"normal_lpdf({value}, x, 1)", f"normal_lpdf(x, 0, {slab_sd})"
        axis = (-extent, extent) if index % 3 else None
        ends = axis or (-20, 20)

        def compute_terms(x):
            return compute_log_normal(value, x, 1), compute_log_normal(x, 0, slab_sd)

    def compute_log_density(x):
        log_likelihood, log_slab = compute_terms(x)
        log_spike = math.log(weight) + compute_log_normal(x, spike, width)
        return log_likelihood + np.logaddexp(log_spike, math.log1p(-weight) + log_slab)

    truths = integrate_moments(compute_log_density, np.append(ends, build_normal_edges(spike, width)))
    return Case(
        f"{likelihood} + log_mix({weight}, normal_lpdf(x, {spike}, {width}), {slab})", {"x": axis}, truths
    )


def build_period_case(random, index):
    """Return a sinusoid of unknown period x at irregular times, with a uniform or lognormal prior."""
    period, sd = draw_log_uniform(random, 1.2, 12), draw_uniform(random, 0.15, 0.3)
    duration = draw_log_uniform(random, *select_variant(((30, 500), (500, 4000), (2000, 4000)), index))
    times = np.round(np.sort(random.uniform(0, duration, random.integers(40, 61))), 4)
    values = np.round(random.normal(np.sin(2 * math.pi * times / period), sd), 3)
    has_prior = index % 2

    def compute_log_density(x):
        means = (np.sin(2 * math.pi * t / x) for t in times)
        total = sum(compute_log_normal(v, mean, sd) for v, mean in zip(values, means, strict=True))
        return total + has_prior * (compute_log_normal(np.log(x), 2, 1) - np.log(x))

    # Outside these frequencies the prior has 1e-4 of its mass, and no alias fits 40 irregular times.
    low, high = (1e-4, 6) if has_prior else (0.01, 1)
    periods = 1 / np.linspace(low, high, math.ceil(SCAN_POINTS_PER_CYCLE * duration * high))
    log_densities = compute_log_density(periods)
    is_edge = ndimage.binary_dilation(log_densities > log_densities.max() - SCAN_LOG_DENSITY_RANGE)
    truths = integrate_moments(compute_log_density, periods[is_edge], panel_count=4)
    formula = f"sum(normal_lpdf(v, sin(2*pi*t/x), {sd}))" + has_prior * " + lognormal_lpdf(x, 2, 1)"
    data = {"t": times.tolist(), "v": values.tolist()}
    return Case(formula, {"x": None if has_prior else (1, 100)}, truths, data=data)


def build_label_switching_case(random, index):
    """Return the posterior of a normal mixture's two means, which is symmetric if `index` is even."""
    weight, separation = draw_uniform(random, 0.35, 0.45) if index % 2 else 0.5, draw_uniform(random, 2, 3.5)
    centre, row_count = draw_uniform(random, -1, 1), int(random.integers(10, 20))
    values = np.round(random.normal(centre + separation * ((random.random(row_count) > weight) - 0.5)), 2)

    def compute_log_density(x, y):
        total = compute_log_normal(x, 0, 3) + compute_log_normal(y, 0, 3)
        for v in values:
            terms = (
                math.log(weight) + compute_log_normal(v, x, 1),
                math.log1p(-weight) + compute_log_normal(v, y, 1),
            )
            total += np.logaddexp(*terms)
        return total

    formula = f"sum(log_mix({weight}, normal_lpdf(v, x, 1), normal_lpdf(v, y, 1)))"
    formula += " + normal_lpdf(x, 0, 3) + normal_lpdf(y, 0, 3)"
    edges = np.append(build_normal_edges(0, 3, 20), np.arange(-4.5, 4.5, 1 / 4))
    return build_planar_case(
        random, formula, compute_log_density, (edges, edges), (-1, 1), data={"v": values.tolist()}
    )


FAMILIES = {
    "modes_mixture": (build_mixture_case, 6),
    "modes_mixture_2d": (build_planar_mixture_case, 4),
    "modes_spike": (build_spike_case, 6),
    "modes_period": (build_period_case, 6),
    "modes_label_switching": (build_label_switching_case, 2),
}
