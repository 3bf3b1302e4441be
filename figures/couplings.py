"""Couplings and mixing times (sections 3.2 to 3.4)"""

import math

import numpy as np
from page import TOLERANCE, Claim, Picture, create_panels, format_error, format_values, report_findings
from scipy.optimize import linprog

import gridmix as gm


def minimize_disagreement(first, second):
    """Return the minimum of P(X ≠ Y) over all couplings, by a linear program that does not use TV."""
    identity, ones = np.eye(len(first)), np.ones(len(first))
    marginal_constraints = np.vstack([np.kron(identity, ones), np.kron(ones, identity)])
    return linprog((1 - identity).ravel(), A_eq=marginal_constraints, b_eq=np.append(first, second)).fun


def check_coupling_lemma(rng, trial_count):
    mu, nu = np.array([0.2, 0.5, 0.3]), np.array([0.3, 0.4, 0.3])
    joint, printed = gm.optimal_coupling(mu, nu), [[0.2, 0, 0], [0.1, 0.4, 0], [0, 0, 0.3]]
    yield Claim(
        "Section 3.2",
        "The example's coupling of (0.2, 0.5, 0.3) and (0.3, 0.4, 0.3) is the optimal one. It agrees with "
        "chance 0.9, and independent draws with chance 0.35.",
        f"{joint.trace():.4f} and {mu @ nu:.4f}",
        np.allclose(
            [gm.tv_distance(joint, printed), joint.trace(), mu @ nu], [0, 0.9, 0.35], rtol=0, atol=TOLERANCE
        ),
    )

    pairs = rng.dirichlet(np.ones(6), size=(trial_count, 2))
    error = max(gm.tv_distance(mu, nu) - minimize_disagreement(mu, nu) for mu, nu in pairs)
    yield Claim(
        "Lemma 3.2 (1)",
        "No coupling disagrees less often than the TV distance.",
        f"largest violation by a linear program, on {trial_count} random pairs of laws: "
        f"{format_error(error)}",
        error < TOLERANCE,
    )

    def compute_coupling_error(mu, nu):
        joint = gm.optimal_coupling(mu, nu)
        return max(
            gm.tv_distance(joint.sum(axis=1), mu),
            gm.tv_distance(joint.sum(axis=0), nu),
            abs(1 - joint.trace() - gm.tv_distance(mu, nu)),
        )

    error = max(compute_coupling_error(*pair) for pair in pairs)
    yield Claim(
        "Lemma 3.2 (2)",
        "Some coupling disagrees exactly that often.",
        f"largest error in its margins or its disagreement, on those pairs: {format_error(error)}",
        error < TOLERANCE,
    )


def check_positive_chains(rng, trial_count, state_count=4, steps=30):
    # A holding probability of ½ keeps the distance well above rounding error. The chains are nonreversible.
    matrices = (
        np.eye(state_count) + rng.dirichlet(np.full(state_count, 5), size=(trial_count, state_count))
    ) / 2
    chains = [gm.from_matrix(matrix) for matrix in matrices]
    curves = np.array([[gm.evolve(chain, x, steps=steps).tv for x in range(state_count)] for chain in chains])
    max_increase = np.diff(curves).max()
    yield Claim(
        "Lemma 3.4",
        "The distance to the stationary law never rises.",
        f"largest rise in {steps} steps from every start of {trial_count} random chains "
        f"on {state_count} states: "
        f"{format_error(max_increase)}",
        max_increase < TOLERANCE,
    )

    contraction_rates = state_count * matrices.min(axis=(1, 2)) ** 2
    violation = (curves[..., 1:] - (1 - contraction_rates)[:, None, None] * curves[..., :-1]).max()
    yield Claim(
        "Proof of Lemma 3.5",
        "If every entry of the matrix is at least k, a step multiplies the distance by 1 − |Ω|k² or less.",
        f"largest violation on those chains: {format_error(violation)}",
        violation < TOLERANCE,
    )

    bound_fraction = max(
        gm.mixing_time(chain, eps="1/(2e)").t_mix * rate
        for chain, rate in zip(chains, contraction_rates, strict=True)
    )
    yield Claim(
        "Lemma 3.5",
        "τ_mix ≤ 1/(|Ω|k²).",
        f"τ_mix is at most {bound_fraction:.3f} of the bound. The proof's own estimate there is "
        f"{max((1 - contraction_rates) ** (1 / contraction_rates)):.3f}, which is below 1/e "
        f"but not the 1/(2e) that defines τ_mix",
        bound_fraction <= 1,
    )


def run_study(trial_count=20, sites=6, beta=0.4):
    rng = np.random.default_rng(0)
    yield from check_coupling_lemma(rng, trial_count)
    yield from check_positive_chains(rng, trial_count)

    chain = gm.gibbs(gm.models.ising(f"cycle:{sites}", beta))
    tau, eps_values = gm.mixing_time(chain, eps="1/(2e)").t_mix, (1e-2, 1e-4, 1e-6)
    times = [gm.mixing_time(chain, eps=eps).t_mix for eps in eps_values]
    bounds = [tau * math.ceil(-math.log(eps)) for eps in eps_values]
    yield Claim(
        "Theorem 3.6",
        "τ(ε) is O(τ_mix·log(1/ε)); we test the explicit bound τ_mix·⌈ln(1/ε)⌉.",
        f"{format_values(times)} against {format_values(bounds)} at ε = 10⁻², 10⁻⁴, 10⁻⁶ "
        f"(Ising on a cycle of {sites}, β = {beta})",
        np.less_equal(times, bounds).all(),
    )

    run = gm.evolve(chain, "high", steps=times[1])
    survival_curves = {
        name: gm.couple(chain, "high", "stationary", coupling=name, steps=times[1]).apart
        for name in ("monotone", "independent")
    }
    violation = max((run.tv - curve).max() for curve in survival_curves.values())
    yield Claim(
        "Lemma 3.9",
        "The distance at step t is at most the chance that a coupled stationary copy has not yet been met.",
        f"on that chain at t = {tau}, TV {run.tv[tau]:.4f} against "
        + " and ".join(f"{curve[tau]:.4f} ({name})" for name, curve in survival_curves.items())
        + f"; largest violation up to t = {times[1]}: {format_error(violation)}",
        violation < TOLERANCE,
    )

    figure, ax = create_panels(("step $t$", "probability"))
    ax.semilogy(run.steps, run.tv, label="TV distance to the target", **gm.plot.line_style(0))
    for k, (name, curve) in enumerate(survival_curves.items(), start=1):
        ax.semilogy(run.steps, curve, label=f"not yet met, {name} coupling", **gm.plot.line_style(k))
    ax.set_xlim(0, times[1])
    ax.legend(frameon=False, loc="lower left")
    yield Picture(
        "coupling-bound",
        f"Lemma 3.9 for the heat-bath chain on a cycle of {sites} spins, from all spins up. Any coupling "
        "gives a bound; only a good one gives the right rate.",
        figure,
    )


if __name__ == "__main__":
    report_findings(run_study())
