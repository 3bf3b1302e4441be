"""The largest eigenvalues of a symmetric positive map, by Lanczos's method with thick restarts.

ARPACK tests for convergence only when its basis is full, and cannot deflate known vectors. On the long
vectors of a fine grid that makes a whole mixing time several times as slow (see docs/speed.md).
"""

import math
from collections.abc import Callable

import numpy as np

from gridmix import progress
from gridmix.arrays import Floats, Mask
from gridmix.costs import BudgetExceededError
from gridmix.linalg.constants import MAX_WORKSPACE_ENTRIES, MIN_BASIS_SIZE
from gridmix.linalg.constants import ROUNDING as ROUNDING

type Map = Callable[[Floats], Floats]

_MAX_RESIDUAL_REDUCTION = 30  # per step, in practice; a large residual therefore defers the next check
_RESTARTS_PER_DOUBLING = 6  # of the basis


def _orthogonalise(w: Floats, rows: Floats) -> tuple[Floats, float]:
    """Orthogonalise w against the rows, in place; return its coefficients on them, and its norm."""
    last = rows[-2:]  # the three-term recurrence accounts for all but rounding error
    w -= (first := last.dot(w)).dot(last)
    norm, coefficients = math.sqrt(w.dot(w)), rows.dot(w)
    w -= coefficients.dot(rows)
    coefficients[-2:] += first
    for _ in range(3):
        before, norm = norm, math.sqrt(w.dot(w))
        if not norm < before / 2:
            return coefficients, norm
        w -= (part := rows.dot(w)).dot(rows)
        coefficients += part
    return coefficients, 0.0


def largest(
    apply: Map, deflated: Floats, support: Mask, count: int, get_tolerances: Map, max_steps: int
) -> tuple[Floats, Floats]:
    """Return up to `count` of the largest eigenvalues in descending order, and their eigenvectors as rows.

    The search is among vectors that are zero outside `support` and orthogonal to the rows of `deflated`.
    `get_tolerances` maps the Ritz values to the residual tolerance of each one that is required. A repeated
    eigenvalue may be found only once. Raise `BudgetExceededError` after `max_steps`, and `FloatingPointError`
    if `apply` overflows.
    """
    dimension, random = int(np.count_nonzero(support)) - len(deflated), np.random.default_rng(len(deflated))
    capacity = dimension if dimension <= max(MIN_BASIS_SIZE, 3 * count) else min(dimension, 2 * count + 16)
    rows, projected = np.empty((len(deflated) + capacity, len(support))), np.zeros((capacity, capacity))
    rows[: len(deflated)], basis = deflated, rows[len(deflated) :]
    size, norm, w, restarts = 0, 0.0, basis[0], 0
    step, remaining_steps, initial_width, next_check = (
        -1,
        float(max_steps + capacity),
        capacity,
        2 * count + 1,
    )
    while (
        remaining_steps := remaining_steps - (capacity / initial_width) ** 1.5
    ) >= 0:  # a wider basis makes each step more expensive
        step += 1
        if step % 16 == 0:
            progress.report(f"finding the slowest eigenpairs: {step:,} steps")
        while norm == 0:  # at the start, and after a Lanczos breakdown
            w = (random.random(len(support)) - 0.5) * support
            norm = _orthogonalise(w, rows[: len(deflated) + size])[1]
        w = apply(np.multiply(w, 1 / norm, out=basis[size]))
        size += 1
        coefficients, norm = _orthogonalise(w, rows[: len(deflated) + size])
        if not math.isfinite(norm + coefficients[-1]):
            raise FloatingPointError
        projected[size - 1, :size] = coefficients[len(deflated) :]
        if size < capacity and (capacity == dimension or step < next_check):
            continue
        values, vectors = (part[..., ::-1] for part in np.linalg.eigh(projected[:size, :size]))
        requested_count = len(tolerances := get_tolerances(values[:count]))
        excess = (norm * np.abs(vectors[-1, :requested_count]) / tolerances).max()
        if size == dimension or not excess > 1:
            return values[:requested_count], np.ascontiguousarray(vectors[:, :requested_count].T) @ basis[
                :size
            ]
        next_check = step + max(
            1 + count // 8 + capacity // 32 * 8, int(math.log(min(excess, 1e20), _MAX_RESIDUAL_REDUCTION))
        )
        restarts += size == capacity
        if (
            size == capacity
            and restarts % _RESTARTS_PER_DOUBLING == 0
            and 2 * basis.size <= MAX_WORKSPACE_ENTRIES
        ):
            growth = min(capacity, dimension - capacity)  # clustered eigenvalues need a larger Krylov basis
            rows, projected = np.pad(rows, ((0, growth), (0, 0))), np.pad(projected, (0, growth))
            basis, capacity = rows[len(deflated) :], capacity + growth
        elif size == capacity:
            size = (count + capacity) // 2
            basis[:size] = np.ascontiguousarray(vectors[:, :size].T) @ basis
            projected[:size, :size] = np.diag(values[:size])
    raise BudgetExceededError
