"""The samplers that change all coordinates at once: validate, specify, tune and discretise."""

from functools import partial

from numpy.typing import ArrayLike

from gridmix import checks
from gridmix.api.chains.validation import GradientArgument, parse_gradient, parse_step_sizes, require_target
from gridmix.chain import Chain, chain_of
from gridmix.discretization.cell_widths import select_grid
from gridmix.discretization.schemes import discretize
from gridmix.errors import LimitError
from gridmix.sampler_properties import Expression
from gridmix.samplers.specification import Sampler
from gridmix.targets.target import Target
lazy from gridmix import tuning
lazy from gridmix.discretization.proposal_density import require_proposal
lazy from gridmix.samplers.barker import Barker
lazy from gridmix.samplers.hastings import Hastings
lazy from gridmix.samplers.hmc import HMC
lazy from gridmix.samplers.independence import Independence
lazy from gridmix.samplers.mala import MALA
lazy from gridmix.samplers.rwm import RandomWalkMetropolis
lazy from gridmix.samplers.slice import Slice
lazy from gridmix.samplers.ula import ULA

MAX_LEAPS = 1000


def build_chain(target: Target, sampler: Sampler) -> Chain:
    """Return the chain of the specification `sampler`, on a grid that resolves it and `target`."""
    return chain_of(discretize(select_grid(target, sampler), sampler))


def rwm(target: Target, sd: ArrayLike | None = None) -> Chain:
    """Return the chain of random-walk Metropolis.

    A step proposes a normal increment in all coordinates at once, and accepts it by Metropolis's rule. On
    integers the increment is a discrete normal.

    Parameters
    ----------
    target
        The distribution to sample, on one to three axes.
    sd
        The increment's standard deviation: one number, or one per axis. By default it is proportional to the
        target's standard deviations, and is tuned to accept 44%, 35% or 31.5% on one, two or three axes.

    Returns
    -------
    Chain
        A reversible chain.

    Examples
    --------
    >>> chain = gm.rwm(gm.Target(log_density="-x^2/2"), sd=2.4)
    >>> round(chain.acceptance, 2)
    0.44
    """
    axis_count = len(require_target(target, "rwm", max_axis_count=3).grid.axes)
    step_sizes = parse_step_sizes(target, sd, "sd") or tuning.tune_step_sizes(
        target, RandomWalkMetropolis, tuning.RWM_ACCEPTANCE_RATES[axis_count - 1]
    )
    return build_chain(target, RandomWalkMetropolis(step_sizes))


def mala(target: Target, step: ArrayLike | None = None, *, gradient: GradientArgument = None) -> Chain:
    """Return the chain of the Metropolis-adjusted Langevin algorithm.

    A step proposes N(x + ½·step²·∇log π(x), step²), and accepts by Metropolis-Hastings.

    Parameters
    ----------
    target
        The distribution to sample, on one to three real axes.
    step
        The standard deviation of the noise: one number, or one per axis. By default it is proportional to the
        target's standard deviations, and is tuned to accept 57.4%.
    gradient
        The gradient of log π: a function of the axes that returns one value per axis, or a formula for each
        axis. By default it is exact for a formula, and found by finite differences for a function.

    Returns
    -------
    Chain
        A reversible chain.

    Examples
    --------
    >>> chain = gm.mala(gm.Target(log_density="-x^2/2"), step=1)
    >>> round(chain.acceptance, 2)
    0.92
    """
    require_target(target, "mala", max_axis_count=3)
    specify = partial(MALA, gradient=parse_gradient(target, gradient, "mala"))
    step_sizes = parse_step_sizes(target, step) or tuning.tune_step_sizes(
        target, specify, tuning.LANGEVIN_ACCEPTANCE_RATE
    )
    return build_chain(target, specify(step_sizes))


def barker(target: Target, step: ArrayLike | None = None, *, gradient: GradientArgument = None) -> Chain:
    """Return the chain of Metropolis-Hastings with the Barker proposal.

    In each coordinate, a normal increment z keeps its sign with probability 1/(1 + exp(−z·∂log π)).

    Parameters
    ----------
    target
        The distribution to sample, on one to three real axes.
    step
        The standard deviation of z: one number, or one per axis. By default it is tuned as for `mala`.
    gradient
        The gradient of log π, as for `mala`.

    Returns
    -------
    Chain
        A reversible chain.

    Examples
    --------
    >>> chain = gm.barker(gm.Target(log_density="-x^2/2"))
    >>> round(chain.acceptance, 1)
    0.6
    """
    require_target(target, "barker", max_axis_count=3)
    specify = partial(Barker, gradient=parse_gradient(target, gradient, "barker"))
    step_sizes = parse_step_sizes(target, step) or tuning.tune_step_sizes(
        target, specify, tuning.LANGEVIN_ACCEPTANCE_RATE
    )
    return build_chain(target, specify(step_sizes))


def ula(target: Target, step: ArrayLike | None = None, *, gradient: GradientArgument = None) -> Chain:
    """Return the chain of the unadjusted Langevin algorithm.

    A step draws from N(x + ½·step²·∇log π(x), step²), and is never rejected. A point outside the support is
    drawn again.

    Parameters
    ----------
    target
        The distribution to approximate, on one to three real axes.
    step
        The standard deviation of the noise: one number, or one per axis. A value at which the chain diverges
        is refused. By default it is the one at which `mala` accepts 95%, reduced until it is stable.
    gradient
        The gradient of log π, as for `mala`.

    Returns
    -------
    Chain
        A chain whose stationary distribution, `equilibrium`, is at the TV distance `bias` from the target.

    Examples
    --------
    >>> chain = gm.ula(gm.Target(log_density="-x^2/2"), step=1)
    >>> round(chain.bias, 2)
    0.07
    """
    require_target(target, "ula", max_axis_count=3)
    partials = parse_gradient(target, gradient, "ula")
    step_sizes = parse_step_sizes(target, step) or tuning.tune_ula_step_sizes(target, partials)
    return build_chain(target, ULA(step_sizes, partials))


def hmc(
    target: Target,
    step: ArrayLike | None = None,
    leaps: int | None = None,
    *,
    gradient: GradientArgument = None,
) -> Chain:
    """Return the chain of Hamiltonian Monte Carlo.

    A step draws a standard normal momentum, takes `leaps` leapfrog steps, and accepts by Metropolis's rule. A
    trajectory is rejected if any of its positions is outside the support.

    Parameters
    ----------
    target
        The distribution to sample: a formula or function on one or two real axes.
    step
        The leapfrog step size: one number, or one per axis, which is equivalent to a diagonal mass matrix. By
        default it is proportional to the target's standard deviations, and is tuned to accept 80%.
    leaps
        The number of leapfrog steps, at most 1,000. By default the trajectory is about π/2 standard
        deviations long, which makes successive points of a normal independent.
    gradient
        The gradient of log π, as for `mala`.

    Returns
    -------
    Chain
        A reversible chain.

    Examples
    --------
    >>> chain = gm.hmc(gm.Target(log_density="-x^2/2"), step=1.2, leaps=2)
    >>> round(chain.acceptance, 2), chain.evaluations_per_step
    (0.92, 3.0)
    """
    require_target(target, "hmc", max_axis_count=2)
    partials = parse_gradient(target, gradient, "hmc", needs_function=True)
    if leaps is not None and (leaps := checks.whole(leaps, "leaps", least=1)) > MAX_LEAPS:
        raise LimitError(
            f"leaps={leaps:.6g} is past the limit of {MAX_LEAPS:,}; reduce leaps and increase step"
        )
    given_step_sizes = parse_step_sizes(target, step)

    def select_step_sizes(leap_count: int) -> tuple[float, ...]:
        specify = partial(HMC, gradient=partials, leaps=leap_count)
        return given_step_sizes or tuning.tune_step_sizes(target, specify, tuning.HMC_ACCEPTANCE_RATE)

    leaps = leaps or tuning.select_leap_count(target, select_step_sizes(1))
    return build_chain(target, HMC(select_step_sizes(leaps), partials, leaps))


def slice_sampler(target: Target) -> Chain:
    """Return the chain of the ideal slice sampler.

    A step draws a level uniformly under π(x), and then a point uniformly from the whole set on which π
    exceeds that level, however many components it has (Neal, 2003).

    Parameters
    ----------
    target
        The distribution to sample, on any number of axes.

    Returns
    -------
    Chain
        A reversible chain.

    Examples
    --------
    >>> gm.slice_sampler(gm.Target(weights=[1, 2])).matrix().toarray().round(2).tolist()
    [[0.5, 0.5], [0.25, 0.75]]
    """
    return build_chain(require_target(target), Slice())


def independence(target: Target, proposal: Expression | None = None) -> Chain:
    """Return the chain of the independence sampler.

    A step proposes a point that is independent of the current one, and accepts by Metropolis-Hastings.

    Parameters
    ----------
    target
        The distribution to sample, on one to three axes.
    proposal
        The normalised proposal density: a formula in the axes' names, or a function of them. It is required.

    Returns
    -------
    Chain
        A reversible chain.

    Examples
    --------
    >>> chain = gm.independence(gm.Target(log_density="-x^2/2"), "exp(normal_lpdf(x, 0, 2))")
    >>> round(chain.acceptance, 2)
    0.59
    """
    require_target(target, "independence", max_axis_count=3)
    return build_chain(target, Independence(require_proposal(target, proposal, is_conditional=False)))


def hastings(target: Target, proposal: Expression | None = None) -> Chain:
    """Return the chain of Metropolis-Hastings with any proposal.

    A proposal outside the support is rejected.

    Parameters
    ----------
    target
        The distribution to sample, on one or two axes.
    proposal
        The normalised density of the proposed point given the current one. On axes x and y it is a formula
        in, or a function of, x, y, x_new and y_new. It is required.

    Returns
    -------
    Chain
        A reversible chain.

    Examples
    --------
    >>> chain = gm.hastings(gm.Target(log_density="-x^2/2"), "exp(normal_lpdf(x_new, 0.6*x, 0.8))")
    >>> round(chain.acceptance, 2)
    1.0
    """
    require_target(target, "hastings", max_axis_count=2)
    return build_chain(target, Hastings(require_proposal(target, proposal, is_conditional=True)))
