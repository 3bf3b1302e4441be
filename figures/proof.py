"""The constants of Gerencsér's proof, each from the formula or the condition that defines it."""

import math

from scipy.integrate import quad
from scipy.special import erfc, erfcinv, erfinv

# The middle is [½ − δ, ½ + δ]. This δ satisfies Proposition 12, and aligns the middle with 500 cells.
DELTA = 0.008
ALPHA_3, ALPHA_5 = 1 / 9, 0.1


def compute_beta_4(alpha=ALPHA_5, delta=DELTA):
    """Return Equation (1) without its ε: a bound on P(W leaves [0, 1] within alpha·A² steps)."""
    return 2 * erfc((0.5 - delta) / math.sqrt(alpha))


def compute_gamma(alpha=ALPHA_5, delta=DELTA):
    """Return Equation (2): a bound on the TV between W after alpha·A² steps and the uniform distribution."""
    peak = 1 / math.sqrt(alpha * math.pi)
    crossing = math.sqrt(alpha * max(math.log(peak), 0))
    half_overlap, _ = quad(
        lambda x: min(peak * math.exp(-(x**2) / alpha), 1), 0, 0.5 + delta, points=[crossing]
    )
    return 1 + 2 * delta - 2 * half_overlap


def compute_beta_3():
    """Return the smallest β for which N(0, β/2) has mass at most α₃/2 within ½ − δ of 0 (Proposition 7)."""
    return ((0.5 - DELTA) / erfinv(ALPHA_3 / 2)) ** 2


def compute_beta_6():
    """Return the time to reach the middle plus the time to spread from it, in A² steps (Lemma 13)."""
    return compute_beta_3() + ALPHA_5


def compute_beta_7(alpha):
    """Return the time to TV `alpha`, if each β₆·A² steps multiply TV by 8/9 (Proposition 14)."""
    return compute_beta_6() * math.ceil(math.log(alpha) / math.log(8 / 9))


def compute_beta(alpha):
    """Return the upper bound of Theorem 1 on the time to TV `alpha`, in A² steps."""
    return 3 * compute_beta_7(alpha / 2)


def compute_beta_lower(alpha):
    """Return β′ of Lemma 18.

    Within β′·A² steps from ½, W leaves [0, 1] or ends outside [¼, ¾] with probability at most alpha/2.
    """
    return min((0.5 / erfcinv(alpha / 4)) ** 2, (0.25 / erfcinv(alpha / 2)) ** 2)
