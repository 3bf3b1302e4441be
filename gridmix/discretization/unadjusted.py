"""An `UnadjustedStep`, as of ULA, as a product of one normalised table per axis."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.special import ndtr

from gridmix.arrays import Floats, Mask
from gridmix.costs import Work
from gridmix.discretization import normal_proposal
from gridmix.discretization.cells import compute_log_sums, get_axis_midpoints, get_log_masses
from gridmix.discretization.normal_proposal import MIN_PUSHED_PROBABILITY
from gridmix.discretization.product_transitions import ProductTransitions, estimate_product_work
from gridmix.discretization.sampler_density import build_sampler_density
from gridmix.discretization.settings import build_settings
from gridmix.discretization.tail_drift import TailDrift
from gridmix.discretization.unadjusted_paths import (
    get_grid_ends,
    get_truncated_ends,
    require_convergent_paths,
)
from gridmix.limits import require_memory
from gridmix.operators.kernel import Kernel
from gridmix.sampler_properties import SamplerProperties
from gridmix.samplers.specification import Sampler
from gridmix.samplers.transitions import UnadjustedStep
from gridmix.targets.target import Target


class _Factorization(NamedTuple):
    """P = diag(row_scales)·(the product of `tables`)·diag(support) + restart_probabilities ⊗ π."""

    tables: list[Floats]
    row_scales: Floats
    restart_probabilities: Floats


@dataclass(frozen=True, eq=False)
class UnadjustedKernel(Kernel):
    """The grid ends where the stationary distribution is negligible.

    Mass that leaves through an unbounded end restarts from the target. If it were kept at that end, it could
    oscillate between the ends for ever and collect all the mass.
    """

    sampler: Sampler
    transition: UnadjustedStep

    irreducible = True

    def push(self, law: Floats) -> Floats:
        _, row_scales, restarts = self._factorization
        return np.asarray(
            self._support * self._product.push(law * row_scales) + (law @ restarts) * self._masses
        )

    def pull(self, values: Floats) -> Floats:
        _, row_scales, restarts = self._factorization
        return row_scales * self._product.pull(self._support * values) + restarts * (self._masses @ values)

    def matrix(self) -> Floats:
        tables, row_scales, restarts = self._factorization
        grid = self.target.grid
        require_memory(
            24 * grid.size**2, f"the matrix of {self.sampler.name} on {grid} cells", "use fewer cells"
        )
        rows = row_scales[:, None]
        for table in tables:
            rows = (rows[:, :, None] * table.T[:, None, :]).reshape(grid.size, -1)
        return np.asarray(rows * self._support + np.outer(restarts, self._masses))

    def on(self, target: Target) -> Self:
        """Return the kernel on the grid of `target`, and refuse any new start from which it diverges."""
        for start in set(target.request.points) - set(self.target.request.points):
            require_convergent_paths(target, self.sampler, self.transition, start)
        return super().on(target)

    @cached_property
    def overshoots(self) -> bool:
        """True if both ends of an axis overshoot; from one alone, the chain returns through the other."""
        drift = TailDrift(self.target, self.transition.step_sizes, self.transition.gradient)
        return self.properties.has_langevin_drift and bool(drift.find_overshooting_ends().all(axis=1).any())

    @property
    def work(self) -> Work:
        bandwidths = normal_proposal.estimate_bandwidths(self.target.grid, self.transition.step_sizes)
        return Work(calls=10) + estimate_product_work(self.target.grid.size, bandwidths)

    @property
    def properties(self) -> SamplerProperties:
        return self.sampler.properties

    @property
    def evaluations(self) -> float | None:
        return self.sampler.evaluations

    @property
    def settings(self) -> dict[str, object]:
        return build_settings(self.sampler)

    @cached_property
    def _masses(self) -> Floats:
        return np.exp(get_log_masses(self.target))

    @cached_property
    def _support(self) -> Floats:
        """The indicator of the support."""
        return (get_log_masses(self.target) > -np.inf).astype(float)

    @cached_property
    def _product(self) -> ProductTransitions:
        tables, row_scales, _ = self._factorization
        return ProductTransitions(
            tables, MIN_PUSHED_PROBABILITY / np.maximum(row_scales, MIN_PUSHED_PROBABILITY)
        )

    @cached_property
    def _factorization(self) -> _Factorization:
        target, proposal = self.target, self.transition.proposal
        normal_proposal.require_table_memory(target.grid, self.sampler.name)
        slopes = normal_proposal.compute_midpoint_slopes(target, proposal)
        tables = normal_proposal.build_log_proposal_tables(target, proposal, slopes)
        for table in tables:
            table -= compute_log_sums(table, axis=0)
            np.exp(np.where(table > -200, table, -np.inf), out=table)  # products of three stay normal floats
        in_support = self._support  # each cell's probability of a draw within the support
        if target.density.has_holes:
            in_support = ProductTransitions(tables, np.zeros(target.grid.size)).pull(self._support)
        restarts = np.where(in_support > 1e-200, self._compute_exit_probabilities(slopes), 1.0)
        return _Factorization(tables, (1 - restarts) / np.maximum(in_support, 1e-200), restarts)

    def _compute_exit_probabilities(self, slopes: list[Floats]) -> Floats:
        """Return each cell's probability of a draw that is beyond the grid but within the support."""
        grid, transition = self.target.grid, self.transition
        points = np.meshgrid(*get_axis_midpoints(grid), indexing="ij")
        ends = np.where(self._find_open_ends(), get_truncated_ends(self.target), [[-np.inf], [np.inf]]).T
        probabilities = np.zeros(grid.shape)
        for x, slope, sd, (low, high) in zip(points, slopes, transition.step_sizes, ends, strict=True):
            means = x + sd * transition.compute_drift(slope)
            probabilities += (1 - probabilities) * (ndtr((low - means) / sd) + ndtr((means - high) / sd))
        return probabilities.ravel()

    def _find_open_ends(self) -> Mask:
        """Return, for the lower and upper end of each axis, whether the support goes half a step beyond it.

        Where a condition in the density ends the support, a point is drawn again, as at a bound.
        """
        ends, density = get_grid_ends(self.target), build_sampler_density(self.target, self.transition)
        is_open = np.zeros(ends.shape, dtype=bool)
        for side, axis in np.ndindex(ends.shape):
            coordinates = get_axis_midpoints(self.target.grid)
            coordinates[axis] = np.array([ends[side, axis] + (side - 0.5) * self.transition.step_sizes[axis]])
            is_open[side, axis] = density.compute_values(*np.ix_(*coordinates)).max() > -np.inf
        return is_open
