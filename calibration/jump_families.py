"""Discontinuities in the density, in the observed function, or at the boundary of a hitting set."""

import math

import numpy as np
from cases import Case, Sampler, build_exact_truths
from densities import (
    NORMALISED,
    build_normal_mixture,
    draw_bivariate_normal,
    draw_bounded_step,
    draw_unbounded_step,
)
from gibbs_oracle import compute_box_hitting_truths
from kernel_oracle import build_hastings_kernel, build_normal_proposal, compute_hitting_truths
from normal_oracle import compute_log_normal, compute_normal_gibbs_truths
from planar_cases import INFERRED_AXES, build_planar_case
from quadrature import build_normal_edges, integrate_moments
from random_parameters import (
    draw_gibbs_sampler,
    draw_location_scale,
    draw_log_uniform,
    draw_offset,
    draw_sign,
    draw_uniform,
    round_significant,
    select_variant,
)
from scipy import special


def build_step_case(random, index):
    return select_variant((draw_bounded_step, draw_unbounded_step), index)(random).build_case()


def draw_line(random, normal, max_offset):
    """Return the (slope, intercept) of an oblique line through the mass of `normal`."""
    slope = draw_sign(random) * round_significant(random.uniform(0.5, 2) * normal.sds[1] / normal.sds[0], 4)
    x, y = normal.draw_point(random, -max_offset, max_offset)
    return slope, round_significant(y - slope * x, 9)


def build_aligned_jump_case(random, index):
    """Return a bivariate normal with a jump at the boundary of a half-plane or (odd `index`) a quadrant."""
    normal, log_height = draw_bivariate_normal(random), draw_sign(random) * draw_uniform(random, 0.4, 2)
    a, b = normal.draw_point(random, -1, 1)
    condition = f"x > {a} and y > {b}" if index % 2 else f"x > {a}"

    def compute_log_density(x, y):
        return normal.compute_log_density(x, y) + log_height * ((x > a) & ((y > b) | (index % 2 == 0)))

    edges = np.append(normal.edges[0], a), np.append(normal.edges[1], b)
    formula = f"{normal.formula} + {log_height}*({condition})"
    return build_planar_case(random, formula, compute_log_density, edges, normal.draw_point(random, -2, 2))


def build_oblique_jump_case(random, index):
    """Return a bivariate normal with a jump along a line that is parallel to neither axis."""
    normal, log_height = draw_bivariate_normal(random, 0.7), draw_sign(random) * draw_uniform(random, 0.4, 2)
    slope, intercept = line = draw_line(random, normal, 0.7)

    def compute_log_density(x, y):
        return normal.compute_log_density(x, y) + log_height * (y > slope * x + intercept)

    formula = f"{normal.formula} + {log_height}*(y > {slope}*x + {intercept})"
    start = normal.draw_point(random, -2, 2)
    return build_planar_case(random, formula, compute_log_density, normal.edges, start, line=line)


def build_change_point_case(random, index):
    """Return the posterior of a time x at which a series' mean shifts, by a known amount or by y."""
    duration, shift = int(random.integers(10, 100)), draw_uniform(random, 1, 2.5)
    times = np.round(np.sort(random.uniform(0, duration, random.integers(10, 25))), 2)
    values = np.round(random.normal(shift * (times > duration * random.uniform(0.3, 0.7))), 2)
    data, x_edges = {"t": times.tolist(), "v": values.tolist()}, np.append(times, [0, duration])

    def compute_log_likelihood(x, y):
        return sum(compute_log_normal(v, y * (t > x), 1) for t, v in zip(times, values, strict=True))

    if index % 2 == 0:
        truths = integrate_moments(lambda x: compute_log_likelihood(x, shift), x_edges, panel_count=1)
        return Case(f"sum(normal_lpdf(v, {shift}*(t > x), 1))", {"x": (0, duration)}, truths, data=data)
    return build_planar_case(
        random,
        "sum(normal_lpdf(v, y*(t > x), 1)) + normal_lpdf(y, 0, 2)",
        lambda x, y: compute_log_likelihood(x, y) + compute_log_normal(y, 0, 2),
        (x_edges, np.append(build_normal_edges(0, 2, 40), np.arange(-4, 7, 0.5))),
        (duration / 2, 1),
        axes={"x": (0, duration), "y": None},
        data=data,
    )


def draw_target_set(random, mean, sd, is_narrow):
    """Return the condition and the ends of a narrow interval, or of an upper tail, above `mean`."""
    if not is_narrow:
        bound = draw_offset(random, mean, sd, 1, 4)
        return f"x > {bound}", (bound, math.inf)
    centre, radius = draw_offset(random, mean, sd, 0.3, 2), draw_log_uniform(random, sd / 1000, sd / 10)
    return f"abs(x - {centre}) < {radius}", (centre - radius, centre + radius)


def compute_normal_probability(mean, sd, interval):
    return special.ndtr((mean - interval[0]) / sd) - special.ndtr((mean - interval[1]) / sd)


def compute_indicator_truths(probability):
    moments = build_exact_truths(observed_stationary=probability, variance=probability * (1 - probability))
    return NORMALISED | moments


def build_indicator_case(random, index):
    """Return a normal target whose observed function is the indicator of a tail or a narrow interval."""
    mean, sd = draw_location_scale(random)
    condition, interval = draw_target_set(random, mean, sd, is_narrow=index % 2)
    truths = compute_indicator_truths(compute_normal_probability(mean, sd, interval))
    return build_normal_mixture([], [mean], [sd]).build_case(truths, observe=condition)


def build_oblique_indicator_case(random, index):
    """Return a bivariate normal whose observed function is the indicator of an oblique half-plane."""
    normal, sampler = draw_bivariate_normal(random), draw_gibbs_sampler(random)
    slope, intercept = draw_line(random, normal, 1)
    contrast = np.array([-slope, 1])
    sd = math.sqrt(contrast @ normal.covariance @ contrast)
    truths = compute_indicator_truths(
        compute_normal_probability(contrast @ normal.means, sd, (intercept, math.inf))
    )
    truths["gap"] = compute_normal_gibbs_truths(normal.covariance, sampler.arguments["scan"])["gap"]
    start = normal.draw_point(random, -2, 2)
    return Case(normal.formula, INFERRED_AXES, truths, sampler, start, f"y > {slope}*x + {intercept}")


def build_piecewise_observable_case(random, index):
    """Return a normal target whose observed function is x·(x > c) or floor(x)."""
    mean, sd = draw_uniform(random, -5, 5), draw_log_uniform(random, 0.4, 4)
    normal, bound = build_normal_mixture([], [mean], [sd]), draw_offset(random, mean, sd, -1, 2)
    observe, function, jumps = select_variant(
        (
            (f"x*(x > {bound})", lambda x: x * (x > bound), bound),
            ("floor(x)", np.floor, np.arange(*np.ceil(normal.edges))),
        ),
        index,
    )
    truths = integrate_moments(normal.log_density, np.append(normal.edges, jumps), function)
    return normal.build_case(truths, observe=observe)


def build_hitting_case(random, index):
    """Return the hitting time of a half-line or a narrow interval, by independent draws or a random walk."""
    mean, sd = draw_location_scale(random)
    normal, start = build_normal_mixture([], [mean], [sd]), draw_offset(random, mean, sd, -2, 0)
    condition, interval = draw_target_set(random, mean, sd, is_narrow=index % 2)
    if index % 4 < 2:
        sampler = Sampler()
        truths = build_exact_truths(mean=1 / compute_normal_probability(mean, sd, interval))
    else:
        step = draw_offset(random, 0, sd, 0.8, 3)
        kernel = build_hastings_kernel(normal.log_density, build_normal_proposal(lambda x: x, step))
        sampler = Sampler("rwm", {"sd": step})
        truths = compute_hitting_truths(normal.edges, kernel, interval, start)
    return normal.build_case(truths, sampler=sampler, start=(start,), into=condition)


def build_box_hitting_case(random, index):
    """Return the hitting time of a rectangle, by random-scan Gibbs on a bivariate normal."""
    normal = draw_bivariate_normal(random, 0.7)
    box = tuple(zip(normal.draw_point(random, 0, 0.7), normal.draw_point(random, 0.9, 1.8), strict=True))
    start = normal.draw_point(random, -2, -0.1)
    truths = compute_box_hitting_truths(normal.compute_log_density, *normal.edges, box, start)
    condition = " and ".join(f"{low} < {name} < {high}" for name, (low, high) in zip("xy", box, strict=True))
    return Case(normal.formula, INFERRED_AXES, truths, start=start, into=condition)


FAMILIES = {
    "jump_step": (build_step_case, 6),
    "jump_aligned": (build_aligned_jump_case, 3),
    "jump_oblique": (build_oblique_jump_case, 2),
    "jump_change_point": (build_change_point_case, 4),
    "jump_indicator": (build_indicator_case, 4),
    "jump_oblique_indicator": (build_oblique_indicator_case, 2),
    "jump_observable": (build_piecewise_observable_case, 4),
    "jump_hitting": (build_hitting_case, 8),
    "jump_hitting_box": (build_box_hitting_case, 2),
}
