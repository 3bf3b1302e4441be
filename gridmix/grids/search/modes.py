"""The modes of a log-density, at any location and scale, by coordinate search and Newton's method.

All starts are iterated together, so that an iteration costs a few calls of the density however many there
are.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridmix.arrays import Floats
from gridmix.grids.cell_function import CellFunction
from gridmix.grids.search.domain import MAX_COORDINATE, Domain
from gridmix.grids.thresholds import MAX_ITERATIONS

MAX_STARTS = 12  # in one batch of local searches
# Step lengths for the line search, in units of the last local scale.
_STEP_LENGTHS = 2.0 ** np.array([-14, -10, -7, -5, -3, -2, -1, 0, 1, 2, 3, 5, 7, 10])
_MIN_GAIN = 0.01  # a search has converged once an iteration increases the log-density by less
_FUNNEL_LOG_LOSS = 5.0  # a search whose Laplace approximation loses this much log mass has entered a funnel
_MAX_LOG_MASS_DEFICIT = 100.0  # a mode whose log mass is this far below the heaviest one's is dropped


@dataclass(frozen=True)
class DensityMode:
    """A mode, with the conditional (`scales`) and marginal sds of its Laplace approximation."""

    location: Floats
    log_mass: float
    scales: Floats
    marginal_sds: Floats
    is_pole: bool = False  # the search continued to the finest scale, away from every bound

    def is_near(self, location: Floats) -> bool:
        return bool((np.abs(location - self.location) <= self.marginal_sds).all())


def _sum_log_barriers(domains: Sequence[Domain], columns: Floats | Sequence[Floats]) -> Floats:
    return np.asarray(sum(domain.compute_log_barrier(x) for domain, x in zip(domains, columns, strict=True)))


def find_local_maxima(nodes: Sequence[Floats], log_densities: Floats) -> Floats:
    """Return the highest mesh points that have no higher neighbour along any axis, one per row.

    Two small penalties apply: on narrow cells, to avoid poles, and on the distance from 0, to break ties
    along a flat ridge.
    """
    for axis_nodes, x in zip(nodes, np.ix_(*nodes), strict=True):
        widths = np.gradient(axis_nodes).reshape(x.shape) if len(axis_nodes) > 1 else 1.0
        log_densities = log_densities - np.log1p(0.01 / widths) - 1e-3 * np.arcsinh(np.abs(x))
    is_maximum = log_densities > -np.inf
    for k in range(log_densities.ndim):
        values, is_line_maximum = np.moveaxis(log_densities, k, 0), np.moveaxis(is_maximum, k, 0)
        is_line_maximum[1:] &= values[1:] > values[:-1]
        is_line_maximum[:-1] &= values[:-1] >= values[1:]
    cells = np.argwhere(is_maximum)[np.argsort(-log_densities[is_maximum], kind="stable")[:MAX_STARTS]]
    return np.column_stack([axis_nodes[cells[:, k]] for k, axis_nodes in enumerate(nodes)])


def select_distinct_modes(modes: Sequence[DensityMode]) -> list[DensityMode]:
    """Return the distinct, non-negligible `modes`, heaviest first. Ties favour the mode nearest to 0."""
    kept: list[DensityMode] = []
    for mode in sorted(modes, key=lambda mode: 0.2 * np.arcsinh(np.abs(mode.location)).sum() - mode.log_mass):
        if not kept or (
            mode.log_mass > kept[0].log_mass - _MAX_LOG_MASS_DEFICIT
            and not any(other.is_near(mode.location) for other in kept)
        ):
            kept.append(mode)
    return kept


@dataclass(frozen=True)
class ModeFinder:
    """Batched local maximization of the log-density `field` within `domains`."""

    field: CellFunction
    domains: Sequence[Domain]

    @np.errstate(all="ignore")
    def find_modes(self, starts: Floats, max_iterations: int = MAX_ITERATIONS) -> list[DensityMode]:
        """Return the mode reached from each of `starts` or, in a funnel, the iterate with most mass."""
        if not len(starts):
            return []
        scales, modes = np.maximum(np.abs(starts), 1e-3) / 4, []
        points, objectives, _ = self._search_newton_direction(starts, scales)
        histories: list[list[DensityMode]] = [[] for _ in starts]
        for remaining in reversed(range(max_iterations)):
            previous_scales = scales.copy()
            for k in range(len(self.domains)):
                points, scales[:, k] = self._search_axis(points, scales[:, k], k)
            points, new_objectives, marginal_sds = self._search_newton_direction(points, scales)
            # A scale below the line search's shortest step is only a bound, and needs another iteration.
            is_measured = (scales > _STEP_LENGTHS[0] * previous_scales).all(axis=1) | (remaining == 0)
            is_done = is_measured & ~(new_objectives > objectives + _MIN_GAIN) | (remaining == 0)
            log_masses = (
                new_objectives - _sum_log_barriers(self.domains, points.T) + np.log(scales).sum(axis=1)
            )
            log_masses[~is_measured] = -np.inf
            for j, history in enumerate(histories):
                history.append(
                    DensityMode(points[j], float(log_masses[j]), scales[j].copy(), marginal_sds[j])
                )
                if is_done[j]:
                    last, best = history[-1], max(history, key=lambda mode: mode.log_mass)
                    selected = best if best.log_mass > last.log_mass + _FUNNEL_LOG_LOSS else last
                    modes.append(replace(selected, is_pole=self._is_pole(last)))
            if is_done.all():
                break
            points, scales, objectives = points[~is_done], scales[~is_done], new_objectives[~is_done]
            histories = list(itertools.compress(histories, ~is_done))
        return modes

    def _is_pole(self, mode: DensityMode) -> bool:
        bound_distances = [
            min(x - domain.low, domain.high - x)
            for domain, x in zip(self.domains, mode.location, strict=True)
        ]
        return bool(mode.scales.min() < 1e-9 * min(1, *bound_distances))

    def _evaluate_objective(self, points: Floats) -> tuple[Floats, Floats]:
        """Return `points` clipped to the domains, and the objective there. The last index is the axis."""
        columns = [domain.project(points[..., k]) for k, domain in enumerate(self.domains)]
        objectives = self.field.in_support(*columns) + _sum_log_barriers(self.domains, columns)
        return np.stack(columns, axis=-1), objectives

    def _search_line(self, points: Floats, displacements: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the best candidate from each point, its objective, and every candidate's objective.

        The last is indexed by (start, direction, length). No step crosses a valley, so that each start
        converges to the mode of its basin.
        """
        candidates: Floats = points[:, None, None] + np.nan_to_num(displacements)
        for k, domain in enumerate(self.domains):
            candidates[..., k] = domain.clip_step(points[:, k, None, None], candidates[..., k])
        origins = np.broadcast_to(points[:, None, None], (*candidates.shape[:2], 1, points.shape[1]))
        candidates, objectives = self._evaluate_objective(np.concatenate([origins, candidates], axis=2))
        noise = 1e-6 + 1e-12 * np.abs(objectives[..., :1])
        is_past_valley = np.logical_or.accumulate(
            objectives < np.maximum.accumulate(objectives, axis=2) - noise, axis=2
        )
        merits = np.where(is_past_valley, -np.inf, objectives - noise * np.arange(objectives.shape[2]))
        flat_indices = merits.reshape(len(points), -1).argmax(axis=1)
        best = (np.arange(len(points)), *np.unravel_index(flat_indices, merits.shape[1:]))
        return candidates[best], objectives[best], objectives

    def _search_axis(self, points: Floats, scales: Floats, k: int) -> tuple[Floats, Floats]:
        """Search along axis `k`. Return the best points, and the objective's scale of curvature there."""
        domain = self.domains[k]
        min_steps = np.maximum(domain.step, domain.compute_min_step(points[:, k]))
        steps = np.maximum(scales[:, None] * _STEP_LENGTHS, min_steps[:, None])
        displacements = np.stack([steps, -steps], axis=1)[..., None] * np.eye(len(self.domains))[k]
        best, _, objectives = self._search_line(points, displacements)
        second_differences = np.abs(2 * objectives[:, 0, :1] - objectives[:, :, 1:].sum(axis=1))
        rounding = 1e-10 * np.abs(objectives[:, 0, :1])
        is_curved = ~(second_differences < 0.2 + rounding)
        is_curved[:, -1] = True
        first = np.arange(len(points)), is_curved.argmax(axis=1)
        scales = steps[first] / np.sqrt(np.nan_to_num(second_differences[first], nan=1.0).clip(0.2, 16))
        bound_distance = (
            np.minimum(best[:, k] - domain.low, domain.high - best[:, k]) if not domain.step else np.inf
        )
        return best, np.maximum(min_steps, np.minimum(scales, np.minimum(bound_distance, MAX_COORDINATE)))

    def _search_newton_direction(self, points: Floats, scales: Floats) -> tuple[Floats, Floats, Floats]:
        """Search along Newton's direction. Return the best points, the objective and the marginal sds."""
        axis_count = len(self.domains)
        lattice = np.array([domain.step for domain in self.domains])
        units = np.where(lattice > 0, np.ceil(scales / 20 / lattice) * lattice, scales / 20)
        stencil = np.array(list(itertools.product((-1.0, 0.0, 1.0), repeat=axis_count)))
        objectives = self._evaluate_objective(points[:, None] + stencil * units[:, None])[1]
        objectives = objectives - objectives[:, [len(stencil) // 2]]
        # At an edge of the support, substitute a normal with sds `scales`, whose Newton step is 0.
        objectives[~np.isfinite(objectives).all(axis=1)] = -(stencil**2).sum(axis=1) / 800
        # The least-squares quadratic through the stencil, whose terms are orthogonal.
        terms = stencil[:, :, None] * stencil[:, None, :] - np.eye(axis_count) * 2 / 3
        hessians = np.tensordot(objectives, terms / (terms**2).sum(axis=0) * (1 + np.eye(axis_count)), 1)
        gradients = objectives @ stencil / (stencil**2).sum(axis=0)
        curvatures, vectors = np.linalg.eigh(-hessians)
        inverses = (vectors / np.maximum(np.abs(curvatures), 1e-12)[:, None]) @ vectors.transpose(0, 2, 1)
        displacements = (inverses @ gradients[..., None])[..., 0] * units
        best, new_objectives, _ = self._search_line(
            points, _STEP_LENGTHS[:, None] * displacements[:, None, None]
        )
        marginal_sds = np.sqrt(np.einsum("nkk->nk", inverses)) * units
        return best, new_objectives, np.maximum(marginal_sds, scales)
