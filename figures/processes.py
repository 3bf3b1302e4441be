"""The processes X, X*, Y and Y_u (sections 2 and 4)"""

import numpy as np
from page import TOLERANCE, Claim, format_error, format_values, report_findings
from scipy.sparse import csr_array
from scipy.stats import binom

import gridmix as gm


def build_swapping_chain(A, res):
    """Build Y from its definition: (u, v) goes to (a draw given u, u). State u·res + v is cell (u, v)."""
    scalar_matrix = gm.models.diagonal_scalar(A, res).matrix().toarray()
    u, v, next_u = np.indices((res, res, res)).reshape(3, -1)
    return gm.from_matrix(csr_array((scalar_matrix[u, next_u], (u * res + v, next_u * res + u))))


def run_study(sharpness=(10, 50, 250), res=500, coarse_res=24, steps=30):
    # A start off the diagonal, so that the two scan orders differ and a missing swap would be detected.
    A, start = sharpness[0], (0.1, 0.7)
    target = gm.models.diagonal(A, coarse_res)
    x = gm.evolve(gm.gibbs(target), start, steps=steps)
    v_first, u_first = (
        gm.evolve(gm.gibbs(target, scan="systematic", order=order), start, steps=steps)
        for order in (["v", "u"], ["u", "v"])
    )
    times = range(1, steps + 1)
    setting = f"for t ≤ {steps} (A = {A}, {coarse_res}×{coarse_res} cells)"

    x_star_distributions = np.array([(v_first.law(t) + u_first.law(t)) / 2 for t in times])
    error = max(
        gm.tv_distance(x.law(t), np.tensordot(binom.pmf(range(t), t - 1, 0.5), x_star_distributions[:t], 1))
        for t in times
    )
    yield Claim(
        "Proof of Theorem 1",
        "X(t) has the law of X*(1 + N), with N binomial(t − 1, ½), averaged over the two orders of X*.",
        f"TV between them {format_error(error)} {setting}",
        error < TOLERANCE,
    )

    swapping_chain = build_swapping_chain(A, coarse_res)
    y = gm.evolve(swapping_chain, x.law(0).ravel(), steps=steps)
    error = max(
        gm.tv_distance(y.law(t), (v_first.law(t).T if t % 2 else v_first.law(t)).ravel()) for t in times
    )
    yield Claim(
        "Section 2",
        "Y is X* with its coordinates swapped at odd steps.",
        f"TV between them {format_error(error)} {setting}",
        error < TOLERANCE,
    )

    scalar = gm.models.diagonal_scalar(A, coarse_res)
    y_u = gm.evolve(scalar, start[0], steps=steps)
    error = max(
        gm.tv_distance(y_u.law(t), y.law(t).reshape(coarse_res, coarse_res).sum(axis=1)) for t in times
    )
    yield Claim(
        "Section 2",
        "The first coordinate of Y follows the one-dimensional chain Y_u.",
        f"TV between them {format_error(error)} {setting}",
        error < TOLERANCE,
    )

    # On the full grid X* replaces Y, since the target is invariant under the swap.
    pairs = [(swapping_chain, scalar)] + [
        (gm.gibbs(gm.models.diagonal(A, res), scan="systematic"), gm.models.diagonal_scalar(A, res))
        for A in sharpness
    ]
    joint_times, scalar_times = np.array(
        [[gm.mixing_time(chain).t_mix for chain in pair] for pair in pairs]
    ).T
    yield Claim(
        "Lemma 15",
        "Y mixes exactly one step after Y_u.",
        f"Y, as X*: {format_values(joint_times[1:])}. Y_u: {format_values(scalar_times[1:])}. "
        f"Y itself on {coarse_res}×{coarse_res} cells: {joint_times[0]} against {scalar_times[0]}",
        (joint_times == scalar_times + 1).all(),
    )


if __name__ == "__main__":
    report_findings(run_study())
