"""Built-in chains on one axis."""

import numpy as np
lazy from scipy.sparse import diags_array

from gridmix import checks
from gridmix.chain import Chain, chain_of
from gridmix.grids.grid import Grid, Integers, Interval
from gridmix.limits import require_memory
from gridmix.models.targets import choose_diagonal_resolution, validate_sharpness
from gridmix.operators.matrix import MatrixKernel
from gridmix.samplers.transition_density import TransitionDensity
from gridmix.targets.target import Target


def diagonal_scalar(A: float = 50, res: int | None = None) -> Chain:
    """Gerencsér's chain Y_u on [0, 1], with transition density proportional to exp(−A²(u′ − u)²).

    It is the sequence of values that a systematic-scan Gibbs sampler draws on `diagonal`.

    Parameters
    ----------
    A : float
        Sharpness, at least 0. A step has standard deviation 1/(√2·A) away from the boundary.
    res : int, optional
        Number of cells. The default is the larger of 500 and 2A.

    Returns
    -------
    Chain
        A chain on the axis `u`.

    Examples
    --------
    >>> gm.evolve(gm.models.diagonal_scalar(A=10), start=0).t_mix
    35
    """
    A = validate_sharpness(A)
    kernel = TransitionDensity("-(A*(x - y))^2", "value", {"A": A}, {"model": "diagonal-scalar"})
    return kernel.on(Grid(u=Interval(0, 1, choose_diagonal_resolution(A, res))))


def hypercube_weight(n: int = 100) -> Chain:
    """Hamming weight of the lazy random walk on n bits; from a corner, its TV equals the walk's.

    Parameters
    ----------
    n : int
        Number of bits, at least 1.

    Returns
    -------
    Chain
        A birth-death chain on the axis `weight`, from 0 to `n`, with a binomial stationary distribution.

    Examples
    --------
    >>> gm.evolve(gm.models.hypercube_weight(n=10), start=0).t_mix
    16
    """
    n = checks.whole(n, "n", least=1)
    require_memory(400 * n, f"a chain of {n + 1:,} states", "give a smaller n")
    weights = np.arange(1, n + 1)
    down_probabilities, up_probabilities = weights / (2 * n), weights[::-1] / (2 * n)
    matrix = diags_array([down_probabilities, np.full(n + 1, 0.5), up_probabilities], offsets=[-1, 0, 1])
    # Sum the log ratios of binomial coefficients outwards from the mode, to minimise rounding error there.
    log_ratios, mode = np.log(weights[::-1] / weights), n // 2
    log_masses = np.concatenate([-log_ratios[:mode][::-1].cumsum()[::-1], [0.0], log_ratios[mode:].cumsum()])
    settings = {"model": "hypercube-weight", "set": {"n": n}}
    target = Target.of_logs(Grid(weight=Integers(0, n)), log_masses, settings)
    chain = chain_of(
        MatrixKernel(target.replace(is_stationary_law=True, parameters={"n": n}), matrix.tocsr())
    )
    # From any weight, this chain is a projection of the vertex-transitive walk on the cube, so its TV is at
    # most that walk's, which it attains from the weights 0 and n.
    chain.operator.worst_cells = (0, n)
    return chain
