"""The public chain: a sampler on a target, which can be discretised on any grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

lazy from scipy.sparse import csr_array

from gridmix import checks
from gridmix.errors import InputError
from gridmix.grids.grid import Grid
from gridmix.grids.request import GridRequest
from gridmix.operators.grid_operator import GridOperator
from gridmix.operators.kernel import Kernel
from gridmix.sampler_properties import SamplerProperties
from gridmix.targets.target import Target
lazy from gridmix.operators.kernel_chain import build_kernel_operator


@dataclass(frozen=True, eq=False, repr=False)
class Chain:
    """A Markov chain. Samplers such as `gibbs` and `rwm` return one, as does `chain_of`.

    A chain is immutable, so threads can share it.

    Attributes
    ----------
    operator
        Its transition operator on the cells of `grid`. Solvers and analyses receive only this.

    Examples
    --------
    >>> chain = gm.gibbs(gm.Target(weights=[[1, 2], [3, 4]]))
    >>> chain.grid.shape, chain.matrix().shape, chain.bias
    ((2, 2), (4, 4), 0.0)
    """

    operator: GridOperator

    @property
    def target(self) -> Target:
        """The distribution that the sampler is meant to reach."""
        return self.operator.target

    @property
    def equilibrium(self) -> Target:
        """The stationary distribution, which is `target` unless the sampler is biased."""
        return self.operator.equilibrium

    @property
    def grid(self) -> Grid:
        """The grid on which distributions are returned."""
        return self.operator.grid

    @property
    def settings(self) -> dict[str, Any]:
        """The target's and the sampler's parameters, as results record them."""
        return self.operator.settings

    @property
    def period(self) -> int:
        """The number of steps in a sweep of a systematic scan or a cycle; otherwise 1."""
        return self.operator.period

    @property
    def acceptance(self) -> float | None:
        """The stationary acceptance rate on `grid`; None if there is no accept step."""
        return self.operator.acceptance

    @property
    def evaluations_per_step(self) -> float | None:
        """The real sampler's evaluations of the density and its gradient per step, if known."""
        return self.operator.evaluations_per_step

    @property
    def bias(self) -> float:
        """The TV distance from `equilibrium` to `target`, on `grid`."""
        return self.operator.bias

    def matrix(self) -> csr_array:
        """Return the transition matrix of one step, or of one sweep if `period` exceeds 1.

        Returns
        -------
        scipy.sparse.csr_array
            A row per source cell, in row-major order.

        Examples
        --------
        >>> gm.gibbs(gm.Target(weights=[1, 3])).matrix().toarray().round(2).tolist()
        [[0.25, 0.75], [0.25, 0.75]]
        """
        return self.operator.matrix()

    # The continuous chain, and its other discretisations

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The kernels among which each step chooses."""
        return self.operator.schedule.kernels

    @property
    def properties(self) -> tuple[SamplerProperties, ...]:
        """The declared properties of each of `kernels`."""
        return tuple(kernel.properties for kernel in self.kernels)

    @property
    def is_chosen(self) -> bool:
        """True on an adaptive grid, where answers are those of the continuous chain."""
        return self.target.is_chosen

    @property
    def request(self) -> GridRequest:
        """What the kernels require of an adaptive grid."""
        return self.operator.schedule.request

    def on(self, target: Target) -> Chain:
        """Return the same sampler on the grid of `target`."""
        schedule = self.operator.schedule
        return self if target is self.target else Chain(schedule.build(schedule.on(target)))

    def regridded(self, request: GridRequest) -> Chain:
        """Return the same sampler on an adaptive grid that satisfies `request`."""
        return self.on(self.target.regridded(request))

    def refined(self, factor: int) -> Chain:
        """Return the same sampler with `factor` times as many cells on each interval."""
        return self.on(self.target.refined(checks.whole(factor, "factor", least=1)))

    def with_parameters(self, parameters: Mapping[str, float]) -> Chain:
        """Return the same chain, with `parameters` as the values of names in observed functions and sets."""
        return self.on(self.kernels[0].target.replace(parameters=dict(parameters)))

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in self.settings.items())
        return f"<chain on {self.grid} cells: {settings}>"


def chain_of(kernel: Kernel) -> Chain:
    """Return the chain that applies one kernel at every step.

    Parameters
    ----------
    kernel
        An instance of a subclass of `Kernel`.

    Returns
    -------
    Chain
        A chain that every analysis accepts.

    Examples
    --------
    >>> class Rotation(gm.Kernel):
    ...     def push(self, law):
    ...         return (law + np.roll(law, 1)) / 2
    >>> gm.mixing_time(gm.chain_of(Rotation(gm.Target(weights=[1, 1, 1])))).t_mix
    2
    """
    if not isinstance(kernel, Kernel) or not isinstance(kernel.target, Target):
        raise InputError(f"chain_of needs a Kernel with a Target, not {checks.shown(kernel)}; see gm.Kernel")
    return Chain(build_kernel_operator(kernel))
