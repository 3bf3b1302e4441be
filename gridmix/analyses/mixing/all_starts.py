"""The set of starts over which a distance or a mixing time is maximised."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridmix.arrays import Ints, Mask
from gridmix.grids.density import Ridge
from gridmix.operators.grid_operator import GridOperator


@dataclass(frozen=True)
class StartSet:
    """The cells in which the chain can start and whose log density is at least `min_log_density`."""

    operator: GridOperator
    min_log_density: float = -math.inf

    def __contains__(self, cell: int) -> bool:
        return bool(self.contains_cells(np.array([cell]))[0])

    def contains_cells(self, cells: Ints) -> Mask:
        """Return for each of `cells` whether it is in the set."""
        log_densities = self.operator.target.density.log_density_at(cells)
        return self.operator.can_start(log_densities) & (log_densities >= self.min_log_density)

    @cached_property
    def components(self) -> Ints:
        """The state components in which these starts have mass; on a ridge, a superset of them."""
        operator = self.operator
        is_gibbs_ridge = isinstance(operator.target.density, Ridge) and operator.origin
        if self.min_log_density > -math.inf and not is_gibbs_ridge:
            cells = np.flatnonzero(self.contains_cells(np.arange(operator.grid.size)))
            components, _ = operator.components(cells)
            return np.flatnonzero(np.bincount(components.ravel()))
        log_masses = operator.log_components
        is_included = operator.can_start(log_masses) & (log_masses >= self.min_log_density - 1e-9)
        return np.flatnonzero(is_included & operator.first_components())

    @cached_property
    def component_indices(self) -> Ints:
        """The inverse of `components`: for each state component in that array, its index there."""
        indices = np.zeros(self.operator.size, dtype=np.int64)
        indices[self.components] = np.arange(len(self.components))
        return indices

    @cached_property
    def lightest_cell(self) -> int:
        """The start with the least stationary mass, which has the largest TV at t = 0."""
        operator, density = self.operator, self.operator.target.density
        if operator.origin == 0:
            return int(self.components[operator.log_components[self.components].argmin()])
        is_included = operator.can_start(density.levels) & (density.log_densities >= self.min_log_density)
        return density.cell_of(int(np.where(is_included, density.levels, 1.0).argmin()))
