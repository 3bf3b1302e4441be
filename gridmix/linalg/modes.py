"""The slowest eigenpairs of a reversible chain.

A distribution x is represented as z = x/√π. In those coordinates the step is a symmetric matrix S, and by
Cauchy-Schwarz the Euclidean norm of z bounds the L1 norm of x.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
lazy from scipy.sparse import csr_array

from gridmix import costs
from gridmix.arrays import Floats, Ints, Mask, reciprocal
from gridmix.costs import BudgetExceededError
from gridmix.limits import fits
from gridmix.linalg.constants import ITERATION_TOLERANCE, MAX_WORKSPACE_ENTRIES, RATE_MARGIN, ROUNDING
from gridmix.linalg.deflation import ISOLATION_RATIO, DeflatedSearch
from gridmix.linalg.elimination import Factors
from gridmix.linalg.lanczos import Map
from gridmix.linalg.operator import SparseMatrix
from gridmix.solver_selection import (
    SolverCandidate,
    get_options,
    run_within_budget,
    solve_cheapest,
)

MOST_CLASSES = 32  # each closed class adds an eigenvector with eigenvalue 1
USUAL_STEPS = 300  # of Lanczos's method on S
ROUGH_STEPS = 120  # the same on a sampler's adaptive grid, where a step crosses several cells

_MIN_ROOT = 1e-140  # √π below this is set to 0, since π itself has underflowed
# 1 − λ has an absolute error of 16 roundings. Elimination is preferred where the relative error exceeds both
# `ITERATION_TOLERANCE` (at a gap of 2e-5) and this fraction of the caller's tolerance (7 digits, at 1e-3).
_TOLERANCE_FRACTION = 2e-5


@dataclass(frozen=True)
class Modes:
    """Orthonormal eigenvectors z of S, slowest first, with eigenvalues signs·(1 − gaps).

    `root` is √π. The first `lasting` eigenpairs have gap 0, and `gap` is the chain's spectral gap. Every
    omitted eigenpair has a gap of at least `rest`. `vector_errors` and `gap_errors` bound the errors of each.
    """

    root: Floats
    vectors: Floats
    gaps: Floats
    signs: Floats
    lasting: int
    gap: float
    rest: float
    vector_errors: Floats
    gap_errors: Floats

    @property
    def is_isolated(self) -> bool:
        """True if the omitted eigenpairs decay much faster than the slowest."""
        return self.rest > ISOLATION_RATIO / 2 * self.gap


@dataclass(frozen=True)
class Eliminable:
    """A function that factorises I − P for given killing probabilities, with its cost and storage.

    `leak` is as for an `Operator`.
    """

    factors: Callable[[Floats], Factors]
    cost: float
    entries: int
    leak: float


def root_of(log_stationary: Floats) -> Floats:
    """Return √π, with 0 where π underflows."""
    root = np.exp(log_stationary / 2)
    root[root < _MIN_ROOT] = 0.0
    return root


def symmetrised(matrix: csr_array) -> csr_array:
    """Return S for a reversible P as √(P(x,y)·P(y,x)), which avoids π and its underflow."""
    roots = matrix.sqrt()
    return roots.multiply(roots.T).tocsr()


@dataclass(frozen=True)
class Reversible:
    """Lanczos's method, plain or with shift-invert, for a reversible step that may be killed.

    `labels` gives each state's closed class, or −1. `pusher()` builds a function that takes one step. The
    first call of `eliminable` or `matrix` costs `preparation` seconds.
    """

    log_law: Floats
    labels: Ints
    pusher: Callable[[], Map]
    step_cost: float
    eliminable: Callable[[], Eliminable]
    preparation: float
    matrix: Callable[[], SparseMatrix] | None = None  # None if no eigenvalue can be negative
    usual_steps: float = USUAL_STEPS
    tolerance: float = 0.0  # the relative error that the gap has in any case

    def cost(self, count: int, budget: float) -> float:
        """Return the estimated seconds of `modes`. Computing the estimate takes at most `budget`."""
        iteration_cost = get_options().restrict_cost("iteration", self._estimate_iteration_cost(count))
        if self.preparation >= min(iteration_cost / 2, budget, costs.LONGEST):
            return iteration_cost
        return min(
            iteration_cost,
            get_options().restrict_cost(
                "elimination", self.preparation + self._estimate_elimination_cost(count)
            ),
        )

    def modes(self, count: int, budget: float = costs.LONGEST, *, or_fewer: bool = False) -> Modes | None:
        """Return the `count` slowest eigenpairs, or as many as pass their error check; None on failure.

        `budget` is as for `solve_cheapest`. With `or_fewer`, the search may stop at eigenpairs that are much
        slower than the next.
        """
        inaccurate: list[Modes] = []

        def iterate(seconds: float) -> Modes | None:
            eigenpairs = self._solve_by_iteration(
                count,
                int(seconds / (self.step_cost + self._estimate_orthogonalisation_cost(count))),
                or_fewer,
            )
            max_error = max(ITERATION_TOLERANCE, _TOLERANCE_FRACTION * self.tolerance)
            if eigenpairs and max_error * eigenpairs.gap < 16 * ROUNDING:
                inaccurate.append(eigenpairs)
                return None
            return eigenpairs

        def plan(_seconds: float) -> SolverCandidate[Modes]:
            return SolverCandidate("elimination", self._estimate_elimination_cost(count), eliminate)

        def eliminate(seconds: float) -> Modes | None:
            return self._solve_by_elimination(count, int(seconds / self._estimate_solve_cost(count)))

        iteration = SolverCandidate("iteration", self._estimate_iteration_cost(count), iterate)
        elimination = SolverCandidate[Modes]("elimination", self.preparation, plan)
        result = run_within_budget(lambda: solve_cheapest(iteration, elimination, budget=budget))
        if not isinstance(result, BudgetExceededError):
            return result or next(iter(inaccurate), None)
        if not inaccurate:
            raise result
        return inaccurate[0]

    def _estimate_orthogonalisation_cost(self, count: int) -> float:
        """Return the seconds per Lanczos step, or infinity if the basis does not fit in memory."""
        size = len(self.log_law)
        return (
            costs.seconds(calls=20, streamed=2 * size * (count + 4))
            if fits(8 * size * (3 * count + 20))
            else math.inf
        )

    def _estimate_iteration_cost(self, count: int) -> float:
        return (self.usual_steps + 6 * count) * (
            self.step_cost + self._estimate_orthogonalisation_cost(count)
        )

    def _estimate_solve_cost(self, count: int) -> float:
        return costs.seconds(streamed=self.eliminable().entries) + self._estimate_orthogonalisation_cost(
            count
        )

    def _estimate_elimination_cost(self, count: int) -> float:
        return self.eliminable().cost + (20 + 3 * count) * self._estimate_solve_cost(count)

    @cached_property
    def _root(self) -> Floats:
        return root_of(self.log_law)

    @cached_property
    def _has_underflow(self) -> bool:
        return bool(np.count_nonzero(self._root) < np.count_nonzero(self.log_law > -math.inf))

    def _conjugate(self, apply: Map) -> Map:
        """Convert a map on distributions x to a map on z = x/√π."""
        root, inverse_root = self._root, reciprocal(self._root)
        return lambda z: inverse_root * apply(root * z)

    def _build_symmetric_step(self) -> Map:
        """Return S as a map. Where π underflows it is built from the explicit matrix, if there is one."""
        if self.matrix is None or not self._has_underflow:
            return self._conjugate(self.pusher())
        return symmetrised(self.matrix()).dot  # type: ignore[no-any-return]

    def _solve_by_iteration(self, count: int, max_steps: int, or_fewer: bool) -> Modes | None:
        """Run Lanczos's method on 2I + S, which is positive definite."""
        eigenpairs = self._find_eigenpairs(
            self._conjugate(self.pusher()), None, self._root > 0, count, max_steps, or_fewer
        )
        if eigenpairs is None or not self._has_underflow or self._is_far_tail_fast(eigenpairs.gap):
            return eigenpairs
        if self.matrix is None or self.preparation > costs.LONGEST:
            return None
        return self._find_eigenpairs(
            self._build_symmetric_step(), None, self.log_law > -math.inf, count, max_steps, or_fewer
        )

    def _is_far_tail_fast(self, gap: float) -> bool:
        """Return True if a short run proves that no eigenvector within `gap` has weight where π underflows.

        The far tail begins halfway to underflow in log π. The chain that is killed on leaving it has spectral
        radius at most the n-th root of the mass that remains after n steps from unit mass on each state. If
        that is clearly below 1 − gap, slow eigenvectors decay exponentially along the tail, long before π
        underflows.
        """
        is_far = (self.log_law < math.log(_MIN_ROOT)) & (self.log_law > -math.inf)
        push, log_mass = self.pusher(), 0.0
        distribution: Floats = is_far.astype(np.float64)
        for n in range(1, 64 + int(min(self.preparation, costs.SEARCH) / self.step_cost)):
            distribution = push(distribution) * is_far
            if not (mass := distribution.sum()):
                return True
            distribution, log_mass = distribution / mass, log_mass + math.log(mass)
            if log_mass < n * (1 + RATE_MARGIN) * math.log1p(-min(gap, 1 - ROUNDING)):
                return True
        return False

    def _solve_by_elimination(self, count: int, max_steps: int) -> Modes | None:
        """Run Lanczos's method on (I − S)⁻¹, which gives small gaps to full relative accuracy."""
        support = self.log_law > -math.inf
        factors = self._factors if self.eliminable().entries <= MAX_WORKSPACE_ENTRIES else self._factorise()
        solve = (
            (lambda z: factors.visits(z) * support)
            if self._has_underflow
            else self._conjugate(factors.visits)
        )
        step = cache(self._build_symmetric_step)  # built only if it is called
        return self._find_eigenpairs(lambda z: step()(z), solve, support, count, max_steps, False)

    def _factorise(self) -> Factors:
        # Ground the heaviest state of each class to make I − P invertible. Zero-sum vectors are unaffected.
        killing = (self.log_law == -math.inf).astype(np.float64)
        for k in range(self.labels.max() + 1):
            killing[np.where(self.labels == k, self.log_law, -math.inf).argmax()] = 1.0
        factors = self.eliminable().factors(killing)
        return factors.symmetrised() if self._has_underflow else factors

    @cached_property
    def _factors(self) -> Factors:
        return self._factorise()

    def _find_eigenpairs(
        self, step: Map, solve: Map | None, support: Mask, count: int, max_steps: int, or_fewer: bool
    ) -> Modes | None:
        """Return the eigenpairs of `step` on `support`, by shift-invert if its inverse `solve` is given."""
        root = self._root
        stationary_vectors = np.array(
            [root * (self.labels == k) for k in range(self.labels.max() + 1)]
        ).reshape(-1, len(root))
        if not (norms := np.linalg.norm(stationary_vectors, axis=1, keepdims=True)).all():
            return None
        search = DeflatedSearch(support, stationary_vectors / norms, max_steps)
        noise = ROUNDING * (64 + 2 * math.sqrt(len(root)))  # a model of the rounding in one vector
        try:
            if solve is None:
                values, amplifications, omitted_gap = search.find_largest(
                    lambda z: 2 * z + step(z), count, inverted=False, or_fewer=or_fewer
                )
                gaps, omitted_gap, gap_errors = (
                    3 - values,
                    3 - omitted_gap,
                    np.full_like(values, 16 * ROUNDING),
                )
            else:
                values, amplifications, omitted_gap = search.find_largest(solve, count, inverted=True)
                gaps, omitted_gap = 1 / values, 1 / max(omitted_gap, 0.5)
                gap_errors = noise * amplifications / values + self.eliminable().leak
                # The solve carries the error of π, which would swamp 1 + λ. A Rayleigh quotient squares it.
                for k in np.flatnonzero(gaps > 1):
                    gaps[k] = 1 - (vector := search.basis[len(stationary_vectors) + k]) @ step(vector)
            if self.matrix is not None and search.remaining_dimension:
                # An eigenvalue near −1 is as slow as one near 1. It is included if it may be the slowest.
                bound = search.find_smallest(step, is_bound=True)
                if 1 + bound < np.minimum(gaps, 2 - gaps).min(initial=1.0):
                    bound = search.find_smallest(step, is_bound=False)
                    gaps, amplifications = np.append(gaps, 1 - bound), np.append(amplifications, 1.0)
                    gap_errors = np.append(gap_errors, 16 * ROUNDING)
                    bound = (
                        max(bound, search.find_smallest(step, is_bound=True))
                        if search.remaining_dimension
                        else bound
                    )
                omitted_gap = min(omitted_gap, 1 + bound)
        except FloatingPointError:
            return None
        signs, gaps = np.where(gaps > 1, -1.0, 1.0), np.clip(np.minimum(gaps, 2 - gaps), 0.0, 1.0)
        order, vectors = np.argsort(gaps, kind="stable"), search.basis
        if (np.diff(order) < 0).any():
            vectors[len(stationary_vectors) :] = vectors[len(stationary_vectors) :][order]

        def sort_and_pad(values: Floats, first: float = 0.0) -> Floats:
            return np.concatenate([np.full(len(stationary_vectors), first), values[order]])

        gap, omitted_gap = (
            float(gaps.min(initial=1.0)),
            max(0.0, min(omitted_gap, 1.0)) if search.remaining_dimension else 1.0,
        )
        errors = sort_and_pad(noise * amplifications), sort_and_pad(gap_errors)
        return Modes(
            root,
            vectors,
            sort_and_pad(gaps),
            sort_and_pad(signs, 1.0),
            len(stationary_vectors),
            gap,
            omitted_gap,
            *errors,
        )
