"""The univariate operations of a graph, with their derivatives, monotonicity and curvature."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridmix.arrays import Floats
from gridmix.formulas.special import LOG_ROOT_2PI, from_scipy, log1m_exp, log1p_exp, log_gamma

_MIN_SUBNORMAL = 5e-324  # a product that underflowed to 0 may have been this large
_LOG_GAMMA_MINIMUM = 1.4616321449683623  # the positive root of the digamma function


@dataclass(frozen=True)
class Elementary:
    """A univariate function, with the properties that bound it and its derivative on an interval.

    `function` is monotone on each side of `extremum`, and `derivative` on each side of `inflection`.
    `direction` is +1 if the function is increasing, −1 if decreasing, and 0 if neither. `curvature` is +1 if
    it is convex, −1 if concave, and 0 if neither. Outside `domain` the function is undefined or, if
    `is_partial`, defined but without these properties.
    """

    function: Callable[[Floats], Floats]
    derivative: Callable[[Floats], Floats]
    direction: int = 1
    curvature: int = 0
    extremum: float | None = None
    inflection: float | None = None
    domain: tuple[float, float] = (-math.inf, math.inf)
    is_partial: bool = False


def _compute_logistic(x: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-x)))


def _compute_normal_density(x: Floats) -> Floats:
    return np.exp(-x * x / 2 - LOG_ROOT_2PI)


def _compute_inverse_mills_ratio(x: Floats) -> Floats:
    return math.sqrt(2 / math.pi) / from_scipy("erfcx")(-x / math.sqrt(2))


_NONNEGATIVE_DOMAIN, _UNIT_DOMAIN = (0.0, math.inf), (-1.0, 1.0)

ELEMENTARY = {
    "exp": Elementary(np.exp, np.exp, curvature=1),
    "expm1": Elementary(np.expm1, np.exp, curvature=1),
    "log": Elementary(np.log, np.reciprocal, curvature=-1, domain=(_MIN_SUBNORMAL, math.inf)),
    "log1p": Elementary(np.log1p, lambda x: 1 / (1 + x), curvature=-1, domain=(-1.0, math.inf)),
    "sqrt": Elementary(np.sqrt, lambda x: 0.5 / np.sqrt(x), curvature=-1, domain=_NONNEGATIVE_DOMAIN),
    "square": Elementary(np.square, lambda x: 2 * x, direction=0, curvature=1, extremum=0.0),
    "absolute": Elementary(np.abs, np.sign, direction=0, curvature=1, extremum=0.0),
    "cosh": Elementary(np.cosh, np.sinh, direction=0, curvature=1, extremum=0.0),
    "sinh": Elementary(np.sinh, np.cosh, inflection=0.0),
    "tanh": Elementary(np.tanh, lambda x: np.cosh(x) ** -2, inflection=0.0),
    "arctan": Elementary(np.atan, lambda x: 1 / (1 + x * x), inflection=0.0),
    "arcsinh": Elementary(np.asinh, lambda x: 1 / np.hypot(1, x), inflection=0.0),
    "arctanh": Elementary(np.atanh, lambda x: 1 / (1 - x * x), inflection=0.0, domain=_UNIT_DOMAIN),
    "arcsin": Elementary(np.asin, lambda x: (1 - x * x) ** -0.5, inflection=0.0, domain=_UNIT_DOMAIN),
    "arccos": Elementary(np.acos, lambda x: -((1 - x * x) ** -0.5), -1, inflection=0.0, domain=_UNIT_DOMAIN),
    "expit": Elementary(_compute_logistic, lambda x: np.cosh(x / 2) ** -2 / 4, inflection=0.0),
    "logit": Elementary(from_scipy("logit"), lambda x: 1 / (x - x * x), inflection=0.5, domain=(0.0, 1.0)),
    "erf": Elementary(from_scipy("erf"), lambda x: 2 * np.exp(-x * x) / math.sqrt(math.pi), inflection=0.0),
    "ndtr": Elementary(from_scipy("ndtr"), _compute_normal_density, inflection=0.0),
    "log_ndtr": Elementary(from_scipy("log_ndtr"), _compute_inverse_mills_ratio, curvature=-1),
    "log1p_exp": Elementary(log1p_exp, _compute_logistic, curvature=1),
    "log1m_exp": Elementary(log1m_exp, lambda x: -1 / np.expm1(np.abs(x)), -1, -1, domain=(-math.inf, 0.0)),
    "gammaln": Elementary(
        log_gamma,
        from_scipy("digamma"),
        0,
        1,
        _LOG_GAMMA_MINIMUM,
        domain=_NONNEGATIVE_DOMAIN,
        is_partial=True,
    ),
}
