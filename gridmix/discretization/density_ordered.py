"""Transitions that depend on which of two cells is denser, and so are running sums with no matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from gridmix.arrays import Floats
from gridmix.compiled.ranked import damped_sums
from gridmix.costs import Work
from gridmix.discretization.cells import compute_log_volumes, get_log_masses
from gridmix.discretization.reversible import ReversibleKernel
from gridmix.samplers.transitions import IndependentProposal, SliceDraw
from gridmix.targets.target import Target
lazy from gridmix.discretization.proposal_density import build_log_proposal, compute_log_probabilities


class RunningSums(Protocol):
    """Sums over the cells in order of density, weighted by a symmetric kernel K."""

    def compute_sums(self, values: Floats, *, over_denser: bool, is_damped: bool) -> Floats:
        """Return, for each rank, Σ K·values over the denser cells or over the less dense ones.

        If `is_damped`, each term is multiplied by the ratio of the smaller density to the larger.
        """


class DensityOrder:
    """The cells in increasing order of the density ρ = π/ν. It is the `RunningSums` for K = 1.

    Attributes
    ----------
    cells
        The cells at which both π and the reference measure ν are positive.
    log_densities, reference_masses
        Their log ρ and their ν.
    """

    def __init__(self, target: Target, log_reference_masses: Floats) -> None:
        log_masses = get_log_masses(target)
        cells = np.flatnonzero((log_masses > -np.inf) & (log_reference_masses > -np.inf))
        log_densities = log_masses[cells] - log_reference_masses[cells]
        order = log_densities.argsort()
        self.cells, self.log_densities = cells[order], log_densities[order]
        self.reference_masses = np.exp(log_reference_masses[self.cells])

    @cached_property
    def ratios(self) -> Floats:
        """Each ρ over the next one, with a 0 at either end."""
        return np.exp(-np.diff(self.log_densities, prepend=-np.inf, append=np.inf))

    def compute_sums(self, values: Floats, *, over_denser: bool, is_damped: bool) -> Floats:
        """Return the running sums of `values`, as `RunningSums` defines them."""
        direction, out = slice(None, None, -1 if over_denser else 1), np.empty(len(values))
        ratios = self.ratios if is_damped else np.ones(len(values))
        damped_sums(values[direction], ratios[direction], out[direction])
        return out


@dataclass(frozen=True, eq=False)
class OrderedTransitions:
    """M(x, y) = ν(y)·K(x, y)·c·min(1, ρ(y)/ρ(x)), where c is the factor of the less dense of x and y.

    A step is two running sums, one in each direction, and subtracts nothing. `factors` are in rank order.
    """

    order: DensityOrder
    sums: RunningSums
    factors: Floats | float = 1.0

    def push(self, law: Floats) -> Floats:
        """Return law·M."""
        cells, out = self.order.cells, np.zeros(len(law))
        law = law[cells]
        from_less_dense = self.sums.compute_sums(self.factors * law, over_denser=False, is_damped=False)
        from_denser = self.factors * self.sums.compute_sums(law, over_denser=True, is_damped=True)
        out[cells] = self.order.reference_masses * (from_less_dense + from_denser)
        return out

    def pull(self, values: Floats) -> Floats:
        """Return M·values."""
        cells, out = self.order.cells, np.zeros(len(values))
        values = self.order.reference_masses * values[cells]
        to_less_dense = self.sums.compute_sums(self.factors * values, over_denser=False, is_damped=True)
        out[cells] = to_less_dense + self.factors * self.sums.compute_sums(
            values, over_denser=True, is_damped=False
        )
        return out


def estimate_ordered_work(cell_count: int) -> Work:
    """Return the work of `OrderedTransitions.push` for K = 1."""
    return Work(calls=20, streamed=16 * cell_count, scattered=4 * cell_count)


@dataclass(frozen=True, eq=False)
class SliceKernel(ReversibleKernel[SliceDraw]):
    """ν is the cells' volume, and c the mean of 1/volume over the slices below a cell's density."""

    irreducible = True

    @cached_property
    def accepted(self) -> OrderedTransitions:
        order = DensityOrder(self.target, compute_log_volumes(self.target.grid))
        slice_volumes = order.reference_masses[::-1].cumsum()[::-1]
        top_layers = (1 - order.ratios[:-1]) / slice_volumes
        lower_layers = order.compute_sums(top_layers, over_denser=False, is_damped=True)
        return OrderedTransitions(order, order, top_layers + lower_layers)

    def compute_within_cell_acceptance(self) -> None:
        return None

    @property
    def work(self) -> Work:
        return estimate_ordered_work(self.target.grid.size)


@dataclass(frozen=True, eq=False)
class IndependenceKernel(ReversibleKernel[IndependentProposal]):
    """ν is the proposal, so that the cells are ordered by their importance weights (Liu, 1996)."""

    @cached_property
    def _log_proposal_masses(self) -> Floats:
        log_proposal = build_log_proposal(self.target, self.transition.density, is_conditional=False)
        return compute_log_probabilities(self.target, log_proposal).ravel()

    @cached_property
    def accepted(self) -> OrderedTransitions:
        order = DensityOrder(self.target, self._log_proposal_masses)
        return OrderedTransitions(order, order)

    def compute_within_cell_acceptance(self) -> Floats:
        return np.exp(self._log_proposal_masses)

    @property
    def irreducible(self) -> bool:
        return bool(np.exp(self._log_proposal_masses)[get_log_masses(self.target) > -np.inf].all())

    @property
    def work(self) -> Work:
        return estimate_ordered_work(self.target.grid.size)
