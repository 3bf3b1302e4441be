"""The constants and functions that a formula may use."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from gridmix.arrays import Floats
from gridmix.formulas import differences, logarithmic
from gridmix.formulas.cumulative import OPPOSITE_TAILS
from gridmix.formulas.distributions import LOG_DENSITIES
from gridmix.formulas.incomplete import log_gamma_p, log_gamma_q, log_inc_beta
from gridmix.formulas.logarithmic import Scaled, SignedLog, replace_extremes
from gridmix.formulas.special import (
    LOG_2,
    from_scipy,
    lambert_w,
    log1m_exp,
    log1p_exp,
    log_beta,
    log_choose,
    log_diff_exp,
    log_gamma,
    log_gamma_ratio,
    log_inv_cloglog,
    log_mix,
    log_normal_cdf,
    log_rising_factorial,
    times_log,
)

CONSTANT_VALUES = {"pi": np.float64(math.pi), "e": np.float64(math.e), "inf": np.float64(math.inf)}
PHI_APPROX_LINEAR, PHI_APPROX_CUBIC = 1.5976, 0.07056  # the coefficients that Stan documents
OVER_ROWS = ("sum", "mean")  # functions whose argument is evaluated for each row of the data
_PLUS_ONE = np.ones(())  # the sign of a positive function


@dataclass(frozen=True)
class Function:
    """The implementations of a function of `arity` arguments (None means two or more).

    `plain` maps floats to floats and `scaled` maps Scaled to Scaled. A function whose value can overflow or
    underflow has `to_scaled`, from floats to Scaled; a logarithm has `from_scaled`, from Scaled to floats.
    """

    plain: Callable[..., Floats] | None = None
    arity: int | None = 1
    scaled: Callable[..., Scaled] | None = None
    to_scaled: Callable[..., Scaled] | None = None
    from_scaled: Callable[[Scaled], Floats] | None = None


def _build_with_log_fallback(
    plain: Callable[..., Floats], compute_signed_log: Callable[..., SignedLog], arity: int = 1
) -> Function:
    """Return a function that uses `plain`, or `compute_signed_log` where the value's magnitude is extreme."""
    return Function(
        plain, arity, to_scaled=lambda *xs: replace_extremes(plain(*xs), lambda: compute_signed_log(*xs))
    )


def _build_variadic(plain: Callable[..., Floats], scaled: Callable[[Scaled, Scaled], Scaled]) -> Function:
    """Return a function of two or more arguments that reduces them with a binary operation."""
    return Function(lambda *xs: reduce(plain, xs), None, scaled=lambda *xs: reduce(scaled, xs))


def _build_from_log(logarithm: Callable[..., Floats], arity: int = 1) -> Function:
    """Return the non-negative function whose log is `logarithm`."""
    return Function(
        lambda *xs: np.exp(logarithm(*xs)), arity, to_scaled=lambda *xs: logarithmic.exp(logarithm(*xs))
    )


def _build_from_signed_log(compute_signed_log: Callable[..., SignedLog], arity: int) -> Function:
    """Return the function whose (sign, log) is given by `compute_signed_log`."""

    def evaluate(*xs: Floats) -> Floats:
        sign, logarithm = compute_signed_log(*xs)
        return sign * np.exp(logarithm)

    return Function(evaluate, arity, to_scaled=lambda *xs: Scaled(*compute_signed_log(*xs)))


def _build_power(exponent: float) -> Function:
    return Function(
        lambda x: np.power(x, exponent), scaled=lambda x: logarithmic.power(x, np.asarray(exponent))
    )


_gamma, _gamma_sign = from_scipy("gamma"), from_scipy("gammasgn")


def _compute_signed_log_gamma(x: Floats) -> SignedLog:
    # At a pole the sign is NaN; treating the value as +inf gives the correct 1/gamma = 0.
    return np.nan_to_num(_gamma_sign(x), nan=1.0), log_gamma(x)


def _compute_signed_log_beta(a: Floats, b: Floats) -> SignedLog:
    return _gamma_sign(a) * _gamma_sign(b) * _gamma_sign(a + b), log_beta(a, b)


def _compute_signed_log_binom(n: Floats, k: Floats) -> SignedLog:
    return _compute_signed_log_beta(n - k + 1, k + 1)[0] * np.sign(n + 1), log_choose(n, k)


def _compute_gamma_ratio(upper: Floats, lower: Floats, difference: Floats) -> SignedLog:
    """Return (sign, log) of Γ(upper)/Γ(lower), where `difference` is upper − lower."""
    sign = np.nan_to_num(_gamma_sign(upper), nan=1.0) * np.nan_to_num(_gamma_sign(lower), nan=1.0)
    return sign, log_gamma_ratio(upper, lower, difference)


def _scale_by_exp(factor: Floats, exponent: Floats) -> SignedLog:
    """Return (sign, log) of factor·exp(exponent)."""
    return np.sign(factor), np.log(np.abs(factor)) + exponent


def _mask_negative(x: Floats) -> Floats:
    return np.where(x >= 0, x, np.nan)


def _compute_phi_approx_logit(x: Floats) -> Floats:
    """Return the log-odds of Stan's Phi_approx."""
    return x * (PHI_APPROX_LINEAR + PHI_APPROX_CUBIC * np.square(x))


def _compute_log_expm1(x: Floats) -> Floats:
    """Return log|exp(x) − 1|."""
    return np.asarray(np.maximum(x, 0) + np.log(-np.expm1(-np.abs(x))))


_NUMPY_FUNCTION_NAMES = "sign floor ceil sin cos tan asin acos atan tanh asinh acosh atanh trunc"

FUNCTIONS = {name: Function(getattr(np, name)) for name in _NUMPY_FUNCTION_NAMES.split()} | {
    "exp": Function(np.exp, to_scaled=logarithmic.exp),
    "expm1": Function(np.expm1, scaled=logarithmic.expm1),
    "log": Function(from_scaled=logarithmic.log),
    "log2": Function(from_scaled=lambda x: np.log2(x.factor) + x.log_scale / LOG_2),
    "log10": Function(from_scaled=lambda x: np.log10(x.factor) + x.log_scale / math.log(10)),
    "log1p": Function(from_scaled=logarithmic.log1p),
    "sqrt": Function(np.sqrt, scaled=logarithmic.sqrt),
    "abs": Function(np.abs, scaled=logarithmic.absolute),
    "round": Function(np.rint),
    "atan2": Function(np.atan2, 2),
    "hypot": Function(np.hypot, 2),
    "sinh": _build_with_log_fallback(np.sinh, lambda x: (np.sign(x), _compute_log_expm1(2 * x) - x - LOG_2)),
    "cosh": _build_with_log_fallback(np.cosh, lambda x: (_PLUS_ONE, np.logaddexp(x, -x) - LOG_2)),
    "min": _build_variadic(np.minimum, logarithmic.minimum),
    "max": _build_variadic(np.maximum, logarithmic.maximum),
    "where": Function(np.where, 3, scaled=logarithmic.select),
    "erf": Function(from_scipy("erf")),
    "erfc": _build_with_log_fallback(
        from_scipy("erfc"), lambda x: (_PLUS_ONE, LOG_2 + log_normal_cdf(-math.sqrt(2) * x))
    ),
    "normcdf": _build_with_log_fallback(from_scipy("ndtr"), lambda x: (_PLUS_ONE, log_normal_cdf(x))),
    "expit": _build_with_log_fallback(from_scipy("expit"), lambda x: (_PLUS_ONE, -log1p_exp(-x))),
    "logit": Function(from_scipy("logit")),
    "gamma": _build_with_log_fallback(_gamma, _compute_signed_log_gamma),
    "lgamma": Function(log_gamma),
    "factorial": _build_with_log_fallback(
        lambda n: _gamma(n + 1), lambda n: _compute_signed_log_gamma(n + 1)
    ),
    "beta": _build_with_log_fallback(from_scipy("beta"), _compute_signed_log_beta, 2),
    "lbeta": Function(log_beta, 2),
    "binom": _build_with_log_fallback(from_scipy("binom"), _compute_signed_log_binom, 2),
    "lchoose": Function(log_choose, 2),
    "square": Function(np.square, scaled=lambda x: logarithmic.multiply(x, x)),
    "log1m": Function(lambda x: np.log1p(-x)),
    "log1p_exp": Function(log1p_exp),
    "log1m_exp": Function(log1m_exp),
    "log_inv_logit": Function(lambda x: -log1p_exp(-x)),
    "log1m_inv_logit": Function(lambda x: -log1p_exp(x)),
    "log_sum_exp": Function(lambda *xs: reduce(np.logaddexp, xs), None),
    "log_mix": Function(log_mix, 3),
    "log_diff_exp": Function(log_diff_exp, 2),
    "log_inv_logit_diff": Function(lambda x, y: log1m_exp(y - x) - log1p_exp(-x) - log1p_exp(y), 2),
    "inv_Phi": Function(from_scipy("ndtri")),
    "std_normal_log_qf": Function(from_scipy("ndtri_exp")),
    "inv_erfc": Function(from_scipy("erfcinv")),
    "Phi_approx": _build_from_log(lambda x: -log1p_exp(-_compute_phi_approx_logit(x))),
    "inv_cloglog": _build_from_log(log_inv_cloglog),
    "inv": _build_power(-1.0),
    "inv_sqrt": _build_power(-0.5),
    "inv_square": _build_power(-2.0),
    "pow": Function(np.power, 2, scaled=lambda x, y: logarithmic.power(x, logarithmic.to_floats(y))),
    "cbrt": Function(np.cbrt, scaled=lambda x: Scaled(np.cbrt(x.factor), x.log_scale / 3)),
    "exp2": _build_with_log_fallback(np.exp2, lambda x: (_PLUS_ONE, x * LOG_2)),
    "fmin": _build_variadic(np.fmin, lambda x, y: logarithmic.ignore_nan(logarithmic.minimum(x, y), x, y)),
    "fmax": _build_variadic(np.fmax, lambda x, y: logarithmic.ignore_nan(logarithmic.maximum(x, y), x, y)),
    "fmod": Function(np.fmod, 2),
    "fdim": Function(lambda x, y: np.maximum(x - y, 0.0), 2),
    "fma": Function(lambda x, y, z: x * y + z, 3),
    "step": Function(lambda x: np.heaviside(x, 1.0)),
    "int_step": Function(lambda x: np.heaviside(x, 0.0)),
    "digamma": Function(from_scipy("digamma")),
    "trigamma": Function(lambda x: from_scipy("zeta")(np.float64(2), x)),
    "lmultiply": Function(times_log, 2),
    "log_rising_factorial": Function(log_rising_factorial, 2),
    "log_falling_factorial": Function(lambda x, n: log_gamma_ratio(x + 1, x - n + 1, n), 2),
    "rising_factorial": _build_from_signed_log(lambda x, n: _compute_gamma_ratio(x + n, x, n), 2),
    "falling_factorial": _build_from_signed_log(lambda x, n: _compute_gamma_ratio(x + 1, x - n + 1, n), 2),
    "gamma_p": _build_from_log(log_gamma_p, 2),
    "gamma_q": _build_from_log(log_gamma_q, 2),
    "inc_beta": _build_from_log(lambda a, b, x: log_inc_beta(a, b, x, 1 - x), 3),
    "inv_inc_beta": Function(from_scipy("betaincinv"), 3),
    "owens_t": Function(from_scipy("owens_t"), 2),
    "lambert_w0": Function(lambda x: lambert_w(x, 0)),
    "lambert_wm1": Function(lambda x: lambert_w(x, -1)),
    "bessel_first_kind": Function(from_scipy("jv"), 2),
    "bessel_second_kind": Function(from_scipy("yv"), 2),
    "modified_bessel_first_kind": _build_from_signed_log(
        lambda v, x: _scale_by_exp(from_scipy("ive")(v, x), np.abs(x)), 2
    ),
    "modified_bessel_second_kind": _build_from_signed_log(
        lambda v, x: _scale_by_exp(from_scipy("kve")(v, x), -x), 2
    ),
    "log_modified_bessel_first_kind": Function(lambda v, x: np.log(from_scipy("ive")(v, x)) + np.abs(x), 2),
}
# The functions that `rewriting` introduces. A formula's text cannot call them.
INTERNAL_FUNCTIONS = {
    "log_gamma_ratio": Function(log_gamma_ratio, 3),
    "gamma_ratio": _build_from_signed_log(_compute_gamma_ratio, 3),
    "normal_cdf_difference": _build_with_log_fallback(
        differences.subtract_normal_cdfs, differences.subtract_normal_cdfs_in_logs, 2
    ),
    "expit_difference": _build_from_signed_log(differences.subtract_expits, 2),
    "exp_difference": _build_from_signed_log(differences.subtract_exps, 2),
    "tail_difference": _build_from_signed_log(differences.subtract_tails, 4),
    "pow1p": Function(differences.pow1p, 2, scaled=logarithmic.power1p),
    "log_inv_cloglog": Function(log_inv_cloglog),
    "evaluate_scaled": Function(from_scaled=logarithmic.to_floats, scaled=lambda x: x),  # the identity
    "pow1pm1": Function(differences.pow1pm1, 2),
    "nonnegative": Function(_mask_negative, scaled=lambda x: Scaled(_mask_negative(x.factor), x.log_scale)),
}
FUNCTIONS |= INTERNAL_FUNCTIONS
LOG_DENSITIES |= {
    name.replace("_lp", "_lup"): function
    for name, function in LOG_DENSITIES.items()
    if name not in OPPOSITE_TAILS
}
FUNCTIONS |= {
    name: Function(function, len(inspect.signature(function).parameters))
    for name, function in LOG_DENSITIES.items()
}
# Each `_cdf`, and the `_lcdf` that is its log.
CDF_LOGS = {name.replace("_lcdf", "_cdf"): name for name in OPPOSITE_TAILS if name.endswith("_lcdf")}
FUNCTIONS |= {
    name: _build_from_log(LOG_DENSITIES[log], FUNCTIONS[log].arity or 1) for name, log in CDF_LOGS.items()
}
FUNCTIONS |= dict.fromkeys(OVER_ROWS, Function())
ALIASES = {"ln": "log", "choose": "binom", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}
ALIASES |= {"inv_logit": "expit", "Phi": "normcdf", "fabs": "abs", "tgamma": "gamma"}
ALIASES |= {"std_normal_qf": "inv_Phi", "multiply_log": "lmultiply"}
FUNCTIONS |= {alias: FUNCTIONS[name] for alias, name in ALIASES.items()}
