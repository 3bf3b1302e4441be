"""Targets whose support is restricted, under Gibbs."""

import math

import numpy as np
from cases import HALF_LINE, Case, build_exact_truths
from densities import compute_distribution_truths, draw_bivariate_normal, draw_truncated_normal
from normal_oracle import compute_log_normal
from planar_cases import INFERRED_AXES, build_eigenfunction_case, build_planar_case
from quadrature import build_normal_edges
from random_parameters import draw_location_scale, draw_offset, draw_uniform, round_significant
from scipy import special, stats


def build_truncation_case(random, index):
    """Return a normal truncated below: by a condition if `index` is odd, and otherwise by its axis."""
    return draw_truncated_normal(random, as_condition=bool(index % 2)).build_case()


def build_planar_truncation_case(random, index):
    """Return a bivariate normal truncated below in x: by a condition (odd `index`) or by its axis."""
    normal = draw_bivariate_normal(random)
    bound, (x_edges, y_edges) = normal.draw_point(random, -1.5, 1)[0], normal.edges
    edges, start = (np.maximum(x_edges, bound), y_edges), normal.draw_point(random, 1.1, 2)
    if index % 2:
        formula, axes = f"{normal.formula} + log(x > {bound})", INFERRED_AXES
    else:
        formula, axes = normal.formula, {"x": (bound, math.inf), "y": None}
    return build_planar_case(random, formula, normal.compute_log_density, edges, start, axes)


def build_order_case(random, index):
    """Return two independent normals restricted to x < y."""
    a, s = draw_location_scale(random)
    b, t = draw_offset(random, a, s, -1, 1.5), draw_offset(random, 0, s, 0.7, 1.4)

    def compute_log_density(x, y):
        return np.where(x < y, compute_log_normal(x, a, s) + compute_log_normal(y, b, t), -np.inf)

    formula = f"normal_lpdf(x, {a}, {s}) + normal_lpdf(y, {b}, {t}) + log(x < y)"
    edges = build_normal_edges(a, s, 20), build_normal_edges(b, t, 20)
    start = draw_offset(random, a, s, -1, 0), draw_offset(random, a, s, 0.1, 1)
    return build_planar_case(random, formula, compute_log_density, edges, start, line=(1, 0))


def build_simplex_case(random, index):
    """Return Dirichlet(a, b, c), whose slowest singular functions are linear. Every third case has c = 1."""
    a, b, c = (draw_uniform(random, 1, 8) for _ in range(3))
    formula = f"({a} - 1)*log(x) + ({b} - 1)*log(y) + "
    if index % 3:
        formula += f"({c} - 1)*log(1 - x - y)"
    else:
        formula, c = formula + "log(x + y < 1)", 1
    correlation, marginal = math.sqrt(a * b / ((a + c) * (b + c))), stats.beta(a, b + c)
    moments = marginal.mean(), marginal.var(), special.betaln(a, b + c) + special.betaln(b, c)
    axes = {"x": (0, 1), "y": (0, 1)}
    return build_eigenfunction_case(random, formula, axes, (0.3, 0.3), (correlation,) * 2, moments)


def build_disc_case(random, index):
    """Return the uniform distribution on a disc.

    The standardised (x², y²) is Dirichlet(½, ½, 1), so the largest singular value is 1/3. E[x | y] is
    constant, so the singular value of x is 0.
    """
    radius = draw_uniform(random, 0.5, 3)
    a, b = (draw_offset(random, 0, radius, -0.6, 0.6) for _ in range(2))
    extent = math.ceil(1.6 * radius)
    axes = INFERRED_AXES if index % 2 else dict.fromkeys("xy", (-extent, extent))
    formula = f"log((x - {a})^2 + (y - {b})^2 < {radius}^2)"
    moments = a, radius**2 / 4, math.log(math.pi * radius**2)
    return build_eigenfunction_case(random, formula, axes, (a, b), (1 / 3, 0), moments)


def build_endpoint_case(random, index):
    """Return the Pareto posterior of x, given uniform data on (0, x) and the prior 1/x."""
    row_count, scale = int(random.integers(4, 30)), draw_location_scale(random)[1]
    values = [round_significant(v, 4) for v in random.uniform(0, scale, row_count)]
    truths = compute_distribution_truths(stats.pareto(row_count, scale=max(values)))
    truths |= build_exact_truths(log_z=-row_count * math.log(max(values)) - math.log(row_count))
    axes = {"x": HALF_LINE if index % 2 else None}
    return Case("sum(uniform_lpdf(v, 0, x)) - log(x)", axes, truths, data={"v": values})


FAMILIES = {
    "constrained_truncation": (build_truncation_case, 4),
    "constrained_truncation_2d": (build_planar_truncation_case, 4),
    "constrained_order": (build_order_case, 3),
    "constrained_simplex": (build_simplex_case, 3),
    "constrained_disc": (build_disc_case, 2),
    "constrained_endpoint": (build_endpoint_case, 3),
}
