"""The eigenvalues of largest modulus of a transition operator that need not be reversible.

They can be ill-conditioned, and many can have nearly the same modulus. Every method therefore estimates the
error of its first eigenvalue, and returns None if that exceeds `DIGITS` times the gap.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import count as counter
from itertools import pairwise

import numpy as np
lazy from scipy.linalg import lu_factor, lu_solve
lazy from scipy.sparse import csr_array, eye_array
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

from gridmix import costs, progress
from gridmix.arrays import Floats
from gridmix.costs import BudgetExceededError
from gridmix.grids import logs
from gridmix.limits import fits
from gridmix.linalg.blas import one_blas_thread
from gridmix.linalg.constants import (
    MIN_ACCURATE_VALUE,
    NOISE_LEVEL,
    RESIDUAL_TOLERANCE,
    ROUNDING,
    TYPICAL_STEP_COUNT,
    WARM_UP_STEPS,
)
from gridmix.linalg.elimination import Plan
from gridmix.linalg.lanczos import Map
from gridmix.linalg.operator import SparseMatrix
from gridmix.solver_selection import (
    COST_MARGIN,
    SolverCandidate,
    get_options,
    solve_cheapest,
)

type RealOrComplex = np.typing.NDArray[np.inexact]

DIGITS = 1e-7  # the maximum relative error of a reported gap

_MIN_DIRECT_GAP = 1e-6  # below this, 1 − |λ| loses too many digits to cancellation
_POWERS = (1, 3, 12, 48)  # of the step; a higher power separates the largest modulus further from the rest
# The test for a clustered spectrum: its power iterations, and the cosine below which a direction is new.
_CLUSTER_TEST_STEPS, _MAX_NEW_DIRECTION_COSINE = 5, 0.2
_QR_PRODUCT_COUNT = 10  # the QR algorithm takes as long as this many matrix products


@dataclass(frozen=True)
class NonsymmetricEigenpairs:
    """log|λ| in descending order, and `vector(k)`, the real part of the k-th left eigenvector."""

    log_moduli: Floats
    vector: Callable[[int], Floats]


@dataclass(frozen=True)
class General:
    """An eigensolver for a step with one closed aperiodic class, whose distribution is `stationary`."""

    stationary: Floats
    push: Map
    step_cost: float
    matrix: Callable[[], SparseMatrix]
    matrix_cost: float
    # The relative error that the gap has in any case. Above `DIGITS`, the eigenvalue is not confirmed by a
    # second run, and the caller must compare it with that of another discretisation.
    tolerance: float = 0.0

    def slowest(self, count: int, budget: float) -> NonsymmetricEigenpairs | None:
        """Return the `count` eigenpairs of largest modulus, excluding the eigenvalue 1; None on failure."""
        size, is_forced = len(self.stationary), get_options().is_forced("iteration")
        workspace_rows = 4 * count + 60
        push_cost = self.step_cost + costs.seconds(calls=30, streamed=workspace_rows * size)
        qr_cost = arnoldi_cost = math.inf
        if fits(60 * size**2):
            qr_cost = self.matrix_cost + costs.seconds(
                calls=300, dense=_QR_PRODUCT_COUNT * size**3, streamed=200 * size**2
            )
        if (is_forced or size > 8 * count + 60) and fits(8 * size * workspace_rows):
            arnoldi_cost = 2 * TYPICAL_STEP_COUNT * push_cost  # two runs
        is_limited = qr_cost > costs.UNNOTICED and budget < costs.LONGEST and not is_forced
        is_clustered = is_limited and self._is_clustered()
        # One more eigenvalue guards against missing the largest, but in a cluster it would never converge.
        requested_count = count if is_clustered or self.tolerance > DIGITS else count + 1
        max_arnoldi_cost = budget
        if is_clustered:  # Arnoldi's method is then unlikely to converge soon
            max_arnoldi_cost = min(costs.CHEAP, qr_cost / COST_MARGIN**2, 3 * arnoldi_cost)
            arnoldi_cost = arnoldi_cost if arnoldi_cost <= max_arnoldi_cost else math.inf
            qr_cost = qr_cost if qr_cost <= COST_MARGIN * costs.RETRY else math.inf
        arnoldi: SolverCandidate[NonsymmetricEigenpairs] = SolverCandidate(
            "iteration",
            costs.UNNOTICED + arnoldi_cost,
            lambda seconds: self._solve_by_arnoldi(count, requested_count, seconds / push_cost),
            max_cost=max_arnoldi_cost,
        )
        qr: SolverCandidate[NonsymmetricEigenpairs] = SolverCandidate(
            "elimination", qr_cost, lambda _: self._solve_by_qr(count)
        )
        return solve_cheapest(qr, arnoldi, budget=budget)

    def _is_clustered(self) -> bool:
        """Return True if many eigenvalues appear to have nearly the largest modulus.

        In that case the power method's iterates still point in new directions after a few steps.
        """
        step = self._deflate(self.push, self._scale)
        iterates = [np.random.default_rng(0).random(len(self.stationary)) - 0.5]
        for _ in range(_CLUSTER_TEST_STEPS):
            if not (norm := np.linalg.norm(z := step(iterates[-1]))) > NOISE_LEVEL:
                return False
            iterates = [*iterates[-2:], np.asarray(z / norm)]
        cosine = max(abs(iterates[-1] @ earlier) for earlier in iterates[:-1])
        return bool(cosine < _MAX_NEW_DIRECTION_COSINE)

    @property
    def _scale(self) -> Floats:
        """√π. Dividing by it makes the step nearly symmetric, so its eigenvalues are well conditioned."""
        return np.sqrt(
            np.where(
                self.stationary > 0, np.maximum(self.stationary, MIN_ACCURATE_VALUE), self.stationary.max()
            )
        )

    def _deflate(self, apply: Map, scale: Floats) -> Map:
        """Return `apply` with the eigenvalue 1 deflated, acting on distributions divided by `scale`."""

        def apply_deflated(z: Floats) -> Floats:
            x = apply(scale * z - (scale @ z) * self.stationary)
            return np.asarray((x - x.sum() * self.stationary) / scale)

        return apply_deflated

    def _build_zero_spectrum(self) -> NonsymmetricEigenpairs:
        return NonsymmetricEigenpairs(np.array([-math.inf]), lambda _: np.zeros(len(self.stationary)))

    def _solve_by_qr(self, count: int) -> NonsymmetricEigenpairs | None:
        """Compute all eigenvalues, and check the first one's error by its condition number."""
        progress.report("finding all the eigenvalues")
        sparse, scale = self.matrix(), self._scale
        matrix, is_closed = sparse.toarray(), self.stationary > 0
        if not is_closed.all():
            # Transitions between classes change no eigenvalue, but can make one ill-conditioned.
            labels = connected_components(sparse, connection="strong")[1]
            matrix *= labels[:, None] == labels
            is_closed = labels == labels[self.stationary.argmax()]
        matrix -= np.outer(is_closed, self.stationary)
        matrix *= scale[:, None] / scale
        values = np.linalg.eigvals(matrix)
        values = values[np.argsort(-np.abs(values), kind="stable")[: max(1, len(values) - 1)]]
        if 1 - abs(values[0]) < _MIN_DIRECT_GAP:
            return self._solve_by_shift_invert(values, count)
        vectors = cache(partial(_find_eigenvectors, matrix))
        left, right = vectors(values[0])
        error = 4 * ROUNDING * max(1.0, np.abs(matrix).max()) / max(float(abs(left @ right)), 1e-300)
        if abs(values[0]) > NOISE_LEVEL and not error <= DIGITS * min(1 - abs(values[0]), abs(values[0])):
            return self._build_zero_spectrum() if _is_lumpable_to_one_state(sparse) else None
        return NonsymmetricEigenpairs(
            _compute_log_moduli(values[: count + 1]), lambda k: scale * vectors(values[k])[0].real
        )

    def _solve_by_arnoldi(
        self, count: int, requested_count: int, max_steps: float
    ) -> NonsymmetricEigenpairs | None:
        """Run Arnoldi's method on increasing powers of the step, until two runs with different rounding
        agree.

        A single run can converge to an eigenvalue that is not the largest.
        """
        step_counter, random, largest = counter(), np.random.default_rng(0), math.nan
        tolerance = max(RESIDUAL_TOLERANCE, DIGITS * self.tolerance)

        def push(x: Floats) -> Floats:
            if (step_count := next(step_counter)) > max_steps:
                raise BudgetExceededError
            progress.report(f"finding the slowest eigenpairs: {step_count:,} steps")
            return self.push(x)

        for power in _POWERS:
            scale = self._scale * random.uniform(1, 2, len(self.stationary))
            step, modulus = self._deflate(push, scale), 1.0
            z: Floats = random.standard_normal(len(scale))
            for _ in range(WARM_UP_STEPS):
                z = step(before := z / np.linalg.norm(z))
                modulus = float(np.linalg.norm(z))
                # In masses, since z also collapses when transient mass leaves a state where π is tiny.
                if np.linalg.norm(scale * z) < NOISE_LEVEL * np.linalg.norm(scale * before):
                    return self._build_zero_spectrum()
            if (result := _run_arnoldi(step, z, requested_count, power, modulus, tolerance)) is None:
                continue
            values, vectors = result
            log_moduli = _compute_log_moduli(values) / power + math.log(modulus)
            if log_moduli[0] > -_MIN_DIRECT_GAP:
                return self._solve_by_shift_invert(values * modulus, count) if power == 1 else None
            if self.tolerance > DIGITS or abs(log_moduli[0] - largest) <= DIGITS * min(1.0, -largest):
                return NonsymmetricEigenpairs(log_moduli, lambda k: scale * vectors[:, k].real)  # noqa: B023
            largest = log_moduli[0] if not log_moduli[0] < largest else largest
        return self._solve_by_shift_invert(np.empty(0), count, must_be_small=True)

    def _solve_by_shift_invert(
        self, known_values: RealOrComplex, count: int, *, must_be_small: bool = False
    ) -> NonsymmetricEigenpairs | None:
        """Use shift-invert by state elimination, which gives 1 − λ to full relative accuracy.

        It finds only the eigenvalues near 1, so it fails if one of `known_values` that is far from 1 has a
        larger modulus.
        """
        if self.matrix_cost > costs.LONGEST or (plan := Plan(self.matrix())).cost > costs.LONGEST:
            return None
        size, scale = len(self.stationary), self._scale
        solve = self._deflate(plan.factors(np.eye(1, size, int(self.stationary.argmax()))[0]).visits, scale)
        with np.errstate(all="ignore"):
            result = _run_arnoldi(
                solve, np.random.default_rng(0).standard_normal(size), count + 1, 1, 1.0, RESIDUAL_TOLERANCE
            )
        if result is None:
            return None
        complements = 1 / result[0][np.abs(result[0]) > max(0.4, 1e-8 * abs(result[0][0]))]  # 1 − λ
        log_moduli = np.log1p(np.maximum(np.abs(complements) ** 2 - 2 * complements.real, 1e-16 - 1)) / 2
        order = np.argsort(-log_moduli, kind="stable")
        other_log_moduli = _compute_log_moduli(known_values[np.abs(known_values - 1) > _MIN_DIRECT_GAP])
        if not len(complements) or (other_log_moduli + NOISE_LEVEL > log_moduli.max() * (1 - DIGITS)).any():
            return None
        if must_be_small and log_moduli.max() < -math.sqrt(_MIN_DIRECT_GAP):
            return None
        if 4 * ROUNDING * abs(complements[order[0]]) > -DIGITS * log_moduli.max():
            return None  # the eigenvalue's imaginary part swamps 1 − |λ|
        return NonsymmetricEigenpairs(log_moduli[order], lambda k: scale * result[1][:, order[k]].real)


def _is_lumpable_to_one_state(matrix: csr_array) -> bool:
    """Return True if repeatedly lumping the states that have equal rows leaves one state.

    Lumping removes only eigenvalues that are 0. Those of a shift register are too ill-conditioned to compute.
    """
    while (size := matrix.shape[0]) > 1:
        matrix, first_indices = matrix.sorted_indices(), dict[bytes, int]()
        rows = (
            matrix.indices[a:b].tobytes() + matrix.data[a:b].tobytes() for a, b in pairwise(matrix.indptr)
        )
        kept, lumps = np.unique(
            [first_indices.setdefault(row, k) for k, row in enumerate(rows)], return_inverse=True
        )
        if len(kept) == size:
            return False
        matrix = matrix[kept] @ eye_array(len(kept), format="csr")[lumps]
    return True


def _compute_log_moduli(values: RealOrComplex) -> Floats:
    """Return log|values|. Rounding noise counts as 0, since its root (the factor per step) would be large."""
    return logs.log(np.where(np.abs(values) > NOISE_LEVEL, np.abs(values), 0.0))


def _find_eigenvectors(matrix: Floats, value: np.inexact) -> tuple[RealOrComplex, RealOrComplex]:
    """Return the unit left and right eigenvectors for the eigenvalue `value`, by inverse iteration."""
    shift = (value if value.imag else value.real) + NOISE_LEVEL  # off the eigenvalue, so that no pivot is 0
    shifted = np.array(matrix, dtype=type(shift), order="F")
    shifted[np.diag_indices(len(matrix))] -= shift
    factors = lu_factor(shifted, overwrite_a=True, check_finite=False)
    # Two iterations for the right eigenvector, then two for the left from its conjugate.
    iterates = [np.random.default_rng(0).standard_normal(len(matrix))]
    with np.errstate(all="ignore"):
        for transposed in (0, 0, 1, 1):
            vector = lu_solve(
                factors,
                iterates[-1].conj() if len(iterates) == 3 else iterates[-1],
                transposed,
                check_finite=False,
            )
            iterates.append(vector / np.linalg.norm(vector))
    return iterates[4], iterates[2]


def _run_arnoldi(
    step: Map, start: Floats, count: int, power: int, unit: float, tolerance: float
) -> tuple[RealOrComplex, RealOrComplex] | None:
    """Return the `count` eigenpairs of largest modulus of (step/unit)^power, in descending order."""

    def apply(z: Floats) -> Floats:
        for _ in range(power):
            z = step(z) / unit
        return z

    size, width = len(start), 2 * count + 22
    try:
        if size <= 2 * width:
            values, vectors = np.linalg.eig(np.array([apply(row) for row in np.eye(size)]).T)
        else:
            with one_blas_thread():
                operator = LinearOperator((size, size), apply, dtype=float)
                values, vectors = eigs(operator, count, v0=start, ncv=width, maxiter=100, tol=tolerance)
    except ArpackError, np.linalg.LinAlgError:
        return None
    order = np.argsort(-np.abs(values), kind="stable")[: min(count, max(1, size - 1))]
    return values[order], vectors[:, order]
