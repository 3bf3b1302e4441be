"""Several eigenpairs of a symmetric operator, with the eigenvectors of earlier searches deflated."""

import numpy as np

from gridmix.arrays import Floats, Mask
from gridmix.linalg import lanczos
from gridmix.linalg.constants import NOISE_LEVEL, RATE_MARGIN, ROUNDING
from gridmix.linalg.lanczos import Map

ISOLATION_RATIO = 100  # an eigenpair with this multiple of the spectral gap has decayed by the mixing time

_CONVERGED_RESIDUAL = 32 * ROUNDING  # relative to the eigenvalue
_MIN_EIGENVALUE_RATIO = 1e-4  # an eigenvalue this far below the largest is recomputed after deflation
_BOUND_TOLERANCE = 0.01  # relative, of a bound on omitted eigenvalues without shift-invert


class DeflatedSearch:
    """Eigenpairs of symmetric positive maps, found with all the earlier eigenvectors deflated."""

    def __init__(self, support: Mask, basis: Floats, max_steps: int) -> None:
        self._support, self.basis, self._max_steps = support, basis, max_steps
        self._dimension = int(np.count_nonzero(support))

    @property
    def remaining_dimension(self) -> int:
        """The number of eigenpairs that have not been found."""
        return self._dimension - len(self.basis)

    def find_largest(
        self, apply: Map, count: int, *, inverted: bool, or_fewer: bool = False
    ) -> tuple[Floats, Floats, float]:
        """Return the largest eigenvalues, each one's error amplification λ₁/λᵢ, and a bound on the others.

        `apply` is (I − S)⁻¹ if `inverted`, and otherwise 2I + S, whose eigenvalues are 3 minus the gaps. With
        `or_fewer`, the search stops at eigenvalues that are isolated from the next.
        """
        values, amplifications, omitted_bound, noise = np.empty(0), np.empty(0), 0.0, 0.0

        def get_bound_tolerances(ritz_values: Floats) -> Floats:
            if inverted:
                return RATE_MARGIN * ritz_values + noise
            last_gap = max(3 - values.min(), 1e-9)
            return np.asarray(_BOUND_TOLERANCE * np.maximum(last_gap, 3 - ritz_values))

        def get_residual_tolerances(ritz_values: Floats) -> Floats:
            if or_fewer and not len(values):
                ritz_values = ritz_values[
                    3 - ritz_values <= ISOLATION_RATIO * max(3 - ritz_values[0], ROUNDING)
                ]
            return _compute_residual_tolerances(ritz_values, noise)

        while self.remaining_dimension:
            requested_count = count - len(values)
            if requested_count <= 0:  # a fresh random vector also finds another copy of a repeated eigenvalue
                ritz_values, _ = self._run_lanczos(apply, 1, get_bound_tolerances)
                requested_count = int((values < ritz_values[0] * (1 - 1e-9)).sum()) - (len(values) - count)
                omitted_bound = float((ritz_values + get_bound_tolerances(ritz_values))[0])
                if requested_count <= 0 or len(values) >= 3 * count:
                    break
            ritz_values, vectors = self._run_lanczos(
                apply, min(requested_count, self.remaining_dimension), get_residual_tolerances
            )
            count = len(ritz_values) if or_fewer and not len(values) else count
            kept = ritz_values >= max(_MIN_EIGENVALUE_RATIO * ritz_values[0], 1e8 * noise)
            omitted_bound = 2 * float(ritz_values[0]) + noise
            if not kept.any():
                break
            values = np.append(values, ritz_values[kept])
            amplifications = np.append(
                amplifications, (ritz_values[0] + noise / NOISE_LEVEL) / ritz_values[kept]
            )
            self.basis = np.concatenate([self.basis, vectors[: kept.sum()]])
            noise = NOISE_LEVEL**2 * values.max()  # deflation leaves the square of an eigenvector's error
        return values, amplifications, omitted_bound

    def find_smallest(self, step: Map, *, is_bound: bool) -> float:
        """Return the smallest eigenvalue and deflate it; with `is_bound`, return only a lower bound."""
        get_tolerances = (
            (lambda ritz_values: _BOUND_TOLERANCE * ritz_values) if is_bound else _compute_residual_tolerances
        )
        (value,), vector = self._run_lanczos(lambda z: 2 * z - step(z), 1, get_tolerances)
        if not is_bound:
            self.basis = np.concatenate([self.basis, vector])
        return 2 - float(value) * (1 + _BOUND_TOLERANCE * is_bound)

    def _run_lanczos(self, apply: Map, count: int, get_tolerances: Map) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):
            return lanczos.largest(apply, self.basis, self._support, count, get_tolerances, self._max_steps)


def _compute_residual_tolerances(values: Floats, noise: float = 0.0) -> Floats:
    """Return the residuals at which only rounding error remains: of each value, the first, or `noise`."""
    return np.asarray(np.maximum(_CONVERGED_RESIDUAL * values, 4 * ROUNDING * values[0] + noise))
