"""Every sampler except Gibbs, with explicit step sizes, on one and two axes."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from cases import INFINITE, ZERO, Case, Sampler, Truth, build_exact_truths
from densities import (
    draw_beta,
    draw_bimodal,
    draw_bivariate_normal,
    draw_bounded_step,
    draw_gamma,
    draw_normal,
    draw_truncated_normal,
    draw_unbounded_step,
)
from kernel_oracle import (
    build_barker_proposal,
    build_hastings_kernel,
    build_normal_proposal,
    build_slice_kernel,
    compute_hmc_acceptance,
    compute_kernel_truths,
    compute_mixing_truths,
    compute_unadjusted_truths,
)
from normal_oracle import (
    compute_coordinate_acceptance,
    compute_leapfrog_proposal,
    compute_normal_ula_truths,
    compute_planar_acceptance,
)
from planar_cases import INFERRED_AXES
from random_parameters import draw_offset, draw_uniform, round_significant, select_variant

# Far out in a normal tail, a symmetric random walk rejects the outward half of its proposals.
WALK_TAIL_GAP = 0.5


def compute_mean_sd(density):
    moments = density.compute_moments()
    return moments["observed_stationary"].value, math.sqrt(moments["variance"].value)


def draw_start(random, density):
    """Return a point in the support, within 2.5 standard deviations of the mean."""
    (mean, sd), low, high = compute_mean_sd(density), min(density.edges), max(density.edges)
    return draw_offset(random, 0, 1, max(mean - 2.5 * sd, low + sd / 5), min(mean + 2.5 * sd, high - sd / 5))


def build_kernel_case(random, density, sampler, kernel, tail_gap=1):
    """Return a case of a reversible sampler. `tail_gap` applies to normal tails."""
    start, tail_gap = draw_start(random, density), 0 if density.has_exponential_tail else tail_gap
    truths = density.compute_moments() | compute_kernel_truths(
        density.log_density, density.edges, kernel, tail_gap
    )
    truths |= compute_mixing_truths(density.log_density, density.edges, kernel, start)
    return density.build_case(truths, sampler=sampler, start=(start,))


def build_proposal_case(random, density, sampler, log_proposal, tail_gap=1):
    kernel = build_hastings_kernel(density.log_density, log_proposal)
    return build_kernel_case(random, density, sampler, kernel, tail_gap)


def omit_truths(case, *keys):
    return replace(case, truths={key: truth for key, truth in case.truths.items() if key not in keys})


def build_walk_case(name, parameter_name, density_generators, random, index):
    """Return a case of the random-walk sampler `name`, whose step size is the argument `parameter_name`."""
    density = select_variant(density_generators, index)(random)
    sd = draw_offset(random, 0, density.scale, 0.6, 3)
    proposal = build_normal_proposal(lambda x: x, sd)
    return build_proposal_case(random, density, Sampler(name, {parameter_name: sd}), proposal, WALK_TAIL_GAP)


def build_langevin_proposal(density, step):
    return build_normal_proposal(lambda x: x + step**2 / 2 * density.gradient(x), step)


def build_mala_case(random, index):
    density = select_variant((draw_normal, draw_bimodal, draw_truncated_normal), index)(random)
    step = draw_offset(random, 0, density.scale, 0.6, 1.6)
    sampler = Sampler("mala", {"step": step})
    return build_proposal_case(random, density, sampler, build_langevin_proposal(density, step))


def build_zero_gap_mala_case(random, index):
    """Return MALA on a bounded support, where the gap is 0.

    At a distance d from a bound the drift is of order 1/d, and the holding time is of order exp(1/d²).
    """
    density = select_variant((draw_beta, draw_gamma), index)(random)
    step = draw_offset(random, 0, density.scale, 0.5, 1.2)
    truths = density.compute_moments() | {"gap": ZERO, "asymptotic_variance": INFINITE}
    start = round_significant(compute_mean_sd(density)[0])
    return density.build_case(truths, sampler=Sampler("mala", {"step": step}), start=(start,))


def build_barker_case(random, index):
    density = select_variant((draw_normal, draw_bimodal, draw_truncated_normal, draw_beta), index)(random)
    step = draw_offset(random, 0, density.scale, 0.7, 2.2)
    sampler = Sampler("barker", {"step": step})
    return build_proposal_case(random, density, sampler, build_barker_proposal(density.gradient, step))


def build_ula_case(random, index):
    density = select_variant((draw_normal, draw_bimodal), index)(random)
    step = draw_offset(random, 0, density.scale, 0.4, 1.3)
    # ULA's stationary distribution is wider than the target.
    edges = density.edges + np.array([-4, 4]) * density.scale
    truths = compute_unadjusted_truths(density.log_density, edges, build_langevin_proposal(density, step))
    return density.build_case(
        truths, sampler=Sampler("ula", {"step": step}), start=(draw_start(random, density),)
    )


def draw_hmc_arguments(random, scale):
    """Return a trajectory of 0.9 to 2.2 times `scale`, which avoids the resonance at π."""
    leap_count = int(random.integers(2, 7))
    return {"step": draw_offset(random, 0, scale / leap_count, 0.9, 2.2), "leaps": leap_count}


def build_hmc_case(random, index):
    density = select_variant((draw_normal, draw_bimodal), index)(random)
    sampler = Sampler("hmc", draw_hmc_arguments(random, density.scale))
    step, leap_count = sampler.arguments.values()
    if index % 2:
        truths = compute_hmc_acceptance(
            density.log_density, density.gradient, density.edges, step, leap_count
        )
        start = (draw_start(random, density),)
        return density.build_case(density.compute_moments() | truths, sampler=sampler, start=start)
    mean, sd = compute_mean_sd(density)
    coefficient, relative_sd = compute_leapfrog_proposal(step / sd, leap_count)
    proposal = build_normal_proposal(lambda x: mean + coefficient * (x - mean), relative_sd * sd)
    return build_proposal_case(random, density, sampler, proposal)


def build_slice_case(random, index):
    density_generators = (
        draw_gamma,
        draw_bimodal,
        draw_truncated_normal,
        draw_bounded_step,
        draw_unbounded_step,
    )
    density = select_variant(density_generators, index)(random)
    case = build_kernel_case(
        random, density, Sampler("slice_sampler"), build_slice_kernel(density.log_density)
    )
    return omit_truths(case, "acceptance")


def draw_envelope(random, density):
    """Return the mean and sd of a normal whose tails are heavier than those of `density`."""
    mean, sd = compute_mean_sd(density)
    return draw_offset(random, mean, sd, -0.4, 0.4), draw_offset(random, 0, max(sd, density.scale), 1.4, 2.2)


def build_independence_case(random, index):
    density_generators = draw_normal, draw_bimodal, draw_truncated_normal, draw_bounded_step
    density = select_variant(density_generators, index)(random)
    mean, sd = draw_envelope(random, density)
    sampler = Sampler("independence", {"proposal": f"exp(normal_lpdf(x, {mean}, {sd}))"})
    proposal = build_normal_proposal(lambda x: mean + 0 * x, sd)
    case = build_proposal_case(random, density, sampler, proposal)
    # The gap is the infimum of proposal/target (Liu, 1996). The search includes both sides of each jump.
    edges = np.unique(density.edges)
    points = np.linspace(np.nextafter(edges[:-1], math.inf), np.nextafter(edges[1:], -math.inf), 200_001)
    gap = np.exp(np.min(proposal(points, points) - density.log_density(points)) + case.truths["log_z"].value)
    return replace(case, truths=case.truths | {"gap": Truth(float(gap), 1e-7 * gap)})


def build_autoregressive_case(random, index):
    """Return a case whose Hastings proposal is reversible for the normal of `draw_envelope`."""
    density_generators = draw_normal, draw_bimodal, draw_truncated_normal, draw_unbounded_step
    density = select_variant(density_generators, index)(random)
    (mean, sd), coefficient = draw_envelope(random, density), draw_uniform(random, 0.3, 0.85)
    step = round_significant(sd * math.sqrt(1 - coefficient**2))
    formula = f"exp(normal_lpdf(x_new, {mean} + {coefficient}*(x - {mean}), {step}))"
    proposal = build_normal_proposal(lambda x: mean + coefficient * (x - mean), step)
    return build_proposal_case(random, density, Sampler("hastings", {"proposal": formula}), proposal)


def build_multiplicative_case(random, index):
    """Return a gamma target with a lognormal proposal, which is a random walk in log x."""
    density, sd = draw_gamma(random), draw_uniform(random, 0.4, 1.2)

    def compute_log_density(u):
        return density.log_density(np.exp(u)) + u

    kernel = build_hastings_kernel(compute_log_density, build_normal_proposal(lambda u: u, sd))
    edges = math.log(density.edges[1]) + np.array([-13, 0])
    truths = density.compute_moments() | compute_kernel_truths(compute_log_density, edges, kernel, 0, np.exp)
    sampler = Sampler("hastings", {"proposal": f"exp(lognormal_lpdf(x_new, log(x), {sd}))"})
    return density.build_case(truths, sampler=sampler, start=(draw_start(random, density),))


def build_planar_sampler_case(random, index):
    """Return the sampler selected by `index`, on a bivariate normal with comparable standard deviations."""
    normal = draw_bivariate_normal(random, 0.7)
    sds = normal.sds[0], draw_offset(random, 0, normal.sds[0], 0.7, 1.4)
    normal = replace(normal, means=(normal.means[0], draw_offset(random, 0, sds[1], -10, 10)), sds=sds)
    covariance, truths = normal.covariance, normal.moments
    min_sd = math.sqrt(np.linalg.eigvalsh(covariance)[0])
    walk_sds = [draw_offset(random, 0, sd, 0.8, 2) for sd in sds]
    step = draw_offset(random, 0, min_sd, 0.8, 1.3)
    envelope = " + ".join(
        f"normal_lpdf({name}, {mean}, 1.8*{sd})"
        for name, mean, sd in zip("xy", normal.means, sds, strict=True)
    )
    ula_truths = compute_normal_ula_truths(covariance, step)
    name, arguments, sampler_truths = select_variant(
        (
            (
                "rwm",
                {"sd": walk_sds},
                build_exact_truths(acceptance=compute_planar_acceptance(covariance, walk_sds)),
            ),
            (
                "metropolis",
                {"proposal_sd": walk_sds},
                build_exact_truths(acceptance=compute_coordinate_acceptance(covariance, walk_sds)),
            ),
            ("ula", {"step": step}, ula_truths),
            ("mala", {"step": step}, {}),
            ("barker", {"step": step}, {}),
            ("hmc", draw_hmc_arguments(random, min_sd), {}),
            ("slice_sampler", {}, {}),
            ("independence", {"proposal": f"exp({envelope})"}, {}),
        ),
        index,
    )
    start = normal.draw_point(random, -1.5, 1.5)
    return Case(normal.formula, INFERRED_AXES, truths | sampler_truths, Sampler(name, arguments), start)


RWM_TARGETS = (
    draw_normal,
    draw_bimodal,
    draw_truncated_normal,
    draw_bounded_step,
    draw_unbounded_step,
    draw_gamma,
)
METROPOLIS_TARGETS = draw_beta, draw_bimodal, draw_truncated_normal, draw_unbounded_step

FAMILIES = {
    "sampler_rwm": (partial(build_walk_case, "rwm", "sd", RWM_TARGETS), 6),
    "sampler_metropolis": (partial(build_walk_case, "metropolis", "proposal_sd", METROPOLIS_TARGETS), 4),
    "sampler_mala": (build_mala_case, 3),
    "sampler_mala_sticking": (build_zero_gap_mala_case, 2),
    "sampler_ula": (build_ula_case, 4),
    "sampler_barker": (build_barker_case, 4),
    "sampler_hmc": (build_hmc_case, 3),
    "sampler_slice": (build_slice_case, 5),
    "sampler_independence": (build_independence_case, 4),
    "sampler_hastings": (build_autoregressive_case, 4),
    "sampler_multiplicative": (build_multiplicative_case, 1),
    "sampler_two_axes": (build_planar_sampler_case, 8),
}
