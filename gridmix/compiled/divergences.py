"""χ² and Kullback–Leibler divergence from a target given by its logs."""

import math

from gridmix.arrays import Floats
from gridmix.compiled.compiler import compiled
from gridmix.compiled.functions import at_least, exp, log
from gridmix.compiled.tiles import LANES, counting, filled, load_where, total, where

_WIDTH = 4 * LANES


@compiled
def divergences(law: Floats, log_target: Floats) -> tuple[float, float]:
    """Σ (p − π)²/π and Σ p·log(p/π), each summed from non-negative terms so that nothing cancels."""
    chi2 = kl = filled(0.0, _WIDTH)
    for i in range(0, len(law), _WIDTH):
        inside = counting(_WIDTH) < len(law) - i
        p, log_pi = load_where(law, i, inside, 0.0), load_where(log_target, i, inside, -math.inf)
        root = exp(0.5 * log_pi)  # still a number where π itself has underflowed
        pi = root * root
        scaled = (p - pi) / root
        chi2 += where(p > 0.0, scaled * scaled, pi)
        # Near the target the logs cancel, and the series of (1 + d)·log(1 + d) − d takes over.
        d = scaled / root
        series = pi * d * d * (1 / 2 - d * (1 / 6 - d * (1 / 12 - d * (1 / 20 - d * (1 / 30)))))
        direct = p * (log(at_least(p, 1e-300)) - log_pi) + (pi - p)
        kl += where(p > 0.0, where(abs(d) < 0.003, series, direct), pi)
    return total(chi2), total(kl)


@compiled
def l1_distance(one: Floats, other: Floats) -> float:
    distance = 0.0
    for i in range(len(one)):
        distance += abs(one[i] - other[i])
    return distance


@compiled
def centred_products(firsts: Floats, seconds: Floats, centre: Floats, weights: Floats, out: Floats) -> None:
    """For each pair of rows, Σ (first − centre)·(second − centre)·weight."""
    for row in range(len(out)):
        first, second, product = firsts[row], seconds[row], 0.0
        for i in range(len(centre)):
            product += (first[i] - centre[i]) * weights[i] * (second[i] - centre[i])
        out[row] = max(product, 0.0)
