"""Random parameters, rounded so that a formula shows exactly the value that its oracle uses."""

import math

from cases import Sampler


def round_significant(value, digit_count=7):
    return float(f"{value:.{digit_count}g}")


def draw_uniform(random, low, high):
    return round_significant(random.uniform(low, high), 4)


def draw_log_uniform(random, low, high):
    return round_significant(math.exp(random.uniform(math.log(low), math.log(high))), 4)


def draw_sign(random):
    return int(random.choice([-1, 1]))


def draw_location_scale(random):
    """Return a scale in [0.01, 100], and a location that is typically 1 to 100 scales from 0."""
    scale = draw_log_uniform(random, 0.01, 100)
    return round_significant(scale * random.normal() * 10 ** random.uniform(0, 2), 4), scale


def draw_offset(random, location, scale, low, high):
    """Return `location + scale*z` for z uniform in [low, high]."""
    return round_significant(location + scale * random.uniform(low, high))


def select_variant(variants, index):
    """Cycle through `variants`, so that every seed covers each of them."""
    return variants[index % len(variants)]


def draw_gibbs_sampler(random):
    return Sampler("gibbs", {"scan": str(random.choice(["random", "systematic"]))})
