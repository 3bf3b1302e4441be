"""Closed communicating classes, their periods, and the transient states."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse import csgraph, csr_array

from gridmix.arrays import Floats, Ints, Mask
from gridmix.compiled import union_find
from gridmix.linalg.operator import SparseMatrix, build_cyclic_matrix
from gridmix.linalg.solve import find_reachable, solve_visits


@dataclass(frozen=True)
class Classes:
    """A chain's closed classes, for whole sweeps. A class of period d consists of d cyclic subclasses.

    `subclasses` gives each state's subclass, or −1 for a state that is in none; it is None when all states
    form one aperiodic class. A class's subclasses are numbered in the order in which they are visited.
    `steps` holds a sweep's matrices, to follow mass out of transient states. Within a sweep a class may pass
    through other states; `by_phase` then gives each state's class after each step.
    """

    subclasses: Ints | None = None
    periods: tuple[int, ...] = (1,)
    steps: Sequence[SparseMatrix] = ()
    by_phase: Ints | None = None

    @property
    def class_of_subclasses(self) -> Ints:
        """The class index of each cyclic subclass."""
        return np.repeat(np.arange(len(self.periods)), self.periods)

    @property
    def mixes(self) -> bool:
        """True if there is one closed class, and it is aperiodic."""
        return self.periods == (1,)

    def labels(self, size: int) -> Ints:
        """Return the class index of each of `size` states, or −1 for a transient state."""
        if self.subclasses is None:
            return np.zeros(size, dtype=np.int8)
        return np.where(self.subclasses < 0, -1, self.class_of_subclasses[self.subclasses])

    def never_entering(self, mask: Mask) -> Mask:
        """Return the states whose closed class never visits a state in `mask`, at any step of a sweep."""
        labels = self.labels(len(mask))
        visited_labels = labels[mask] if self.by_phase is None else self.by_phase[:, mask]
        return (labels >= 0) & ~np.isin(labels, visited_labels)

    def limiting_masses(self, state: Floats) -> Floats:
        """Return the limiting mass of each subclass from `state`, at multiples of every period."""
        if self.subclasses is None or self.mixes:
            return np.array([state.sum()])
        is_recurrent, periods = self.subclasses >= 0, np.array(self.periods)
        masses = np.bincount(self.subclasses[is_recurrent], state[is_recurrent], periods.sum()).astype(
            np.float64
        )
        if not self.steps or not state[~is_recurrent].any():
            return masses
        transient_rows = self.steps[0][~is_recurrent]
        for step in self.steps[1:]:
            transient_rows = transient_rows @ step
        to_transient, to_recurrent = transient_rows[:, ~is_recurrent], transient_rows[:, is_recurrent]
        first_subclass = np.repeat(periods.cumsum() - periods, periods)
        for period in set(self.periods):
            # Mass that arrives at step t is t subclasses behind, so count the visits by t modulo the period.
            initial, absorption = (
                np.pad(state[~is_recurrent], (0, (period - 1) * to_transient.shape[0])),
                to_recurrent.sum(axis=1),
            )
            visits = solve_visits(
                build_cyclic_matrix([to_transient] * period), np.tile(absorption, period), initial
            )
            subclass_indices = np.flatnonzero(periods[self.class_of_subclasses] == period)
            for t, row in enumerate(visits.reshape(period, -1), start=1):
                arriving = np.bincount(self.subclasses[is_recurrent], row @ to_recurrent, len(masses))
                masses[
                    first_subclass[subclass_indices]
                    + (subclass_indices - first_subclass[subclass_indices] - t) % period
                ] += arriving[subclass_indices]
        return masses


class UnionFind:
    """The classes of an aperiodic chain whose transitions all have a reverse: its connected components."""

    def __init__(self, size: int) -> None:
        self._parent = np.arange(size)

    def join(self, first: Ints, second: Ints) -> None:
        """Merge the component of `first[i]` with that of `second[i]`, for each i."""
        union_find.unite(self._parent, np.ascontiguousarray(first), np.ascontiguousarray(second))

    def classes(self, support: Mask) -> Classes:
        """Return the components of the states in `support`."""
        union_find.compress(self._parent)
        roots = support & (self._parent == np.arange(len(support)))
        if (count := int(roots.sum())) == 1:
            return Classes()
        return Classes(np.where(support, roots.cumsum()[self._parent] - 1, -1), (1,) * count)


def classes_of(steps: Sequence[csr_array], allowed: Mask | None = None) -> Classes:
    """Return the closed classes of the product of `steps` that are reachable from `allowed` states."""
    size, matrix = steps[0].shape[0], build_cyclic_matrix(steps)
    count, component = csgraph.connected_components(matrix, connection="strong")
    if count == 1 and matrix.diagonal().any():
        return Classes()
    rows, columns = matrix.nonzero()
    is_closed = np.ones(count, dtype=bool)
    is_closed[component[rows[component[rows] != component[columns]]]] = False
    if allowed is not None:
        is_closed &= np.isin(
            np.arange(count), component[find_reachable(matrix, np.pad(allowed, (0, len(component) - size)))]
        )
    labels = np.where(is_closed[component], is_closed.cumsum()[component] - 1, -1)
    periods, depth = np.ones(is_closed.sum(), dtype=np.int64), np.zeros(len(labels), dtype=np.int64)
    if not np.isin(np.arange(len(periods)), labels[matrix.diagonal() > 0]).all():
        # The period is the gcd of depth(x) + 1 − depth(y) over transitions x → y, for breadth-first depths.
        roots = np.unique(component, return_index=True)[1][is_closed]
        distances = csgraph.dijkstra(matrix, indices=roots, unweighted=True, min_only=True)
        depth[labels >= 0] = distances[labels >= 0]
        is_recurrent = labels[rows] >= 0
        periods[:] = 0
        np.gcd.at(
            periods, labels[rows[is_recurrent]], depth[rows[is_recurrent]] + 1 - depth[columns[is_recurrent]]
        )
    periods, depth, first_phase_labels = periods // len(steps), depth[:size] // len(steps), labels[:size]
    subclasses = np.where(
        first_phase_labels >= 0,
        (periods.cumsum() - periods)[first_phase_labels] + depth % periods[first_phase_labels],
        -1,
    )
    return Classes(subclasses, tuple(map(int, periods)), steps, labels.reshape(len(steps), size))
