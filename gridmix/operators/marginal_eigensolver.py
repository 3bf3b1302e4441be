"""The slowest eigenpairs of a two-axis Gibbs sampler, from the marginal chain u → v → u′ on one axis.

That chain has half the states, and eigenvalues σ² = 1 − γ, where σ are the singular values of
π(u,v)/√(π_u·π_v). Each pair of singular vectors (φ, ψ) gives eigenvectors of either scan.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from gridmix import costs
from gridmix.arrays import Floats, Ints, reciprocal
from gridmix.compiled import threads
from gridmix.compiled.band import fill_marginal_chain
from gridmix.grids.density import Ridge
from gridmix.linalg.elimination import Envelope, Factors
from gridmix.linalg.lanczos import Map
from gridmix.linalg.modes import USUAL_STEPS, Eliminable, Modes, Reversible, root_of
from gridmix.operators.band import Band, build_band
from gridmix.operators.kernel import MATRIX_CUT
lazy from gridmix.operators.bivariate_gibbs import BivariateGibbsOperator

_DEFAULT_LEAK = 4e-24
# A leak changes a gap by as much as itself, so a smaller gap is recomputed on the band with the least leak.
_MAX_LEAK_PER_GAP = 1e-9
_MIN_SINGULAR_VALUE = 1e-3  # below this σ an eigenvector decays in a few steps, and ψ is mostly rounding


class MarginalEigensolver:
    """The `ModeSearch` of `operator`, whose stepping band is `band`."""

    def __init__(self, operator: BivariateGibbsOperator, band: Band) -> None:
        self._operator = operator
        row_count, column_count = band.shape
        # The marginal chain is on the shorter axis. The other is the intermediate axis, v above.
        self._intermediate_axis = k = int(
            isinstance(operator.target.density, Ridge) or row_count <= column_count
        )
        self._marginal_slice, self._intermediate_slice = operator.axis_slices[k], operator.axis_slices[1 - k]
        # Lanczos's method takes a few steps for each width of a conditional that the axis spans.
        width_count = max(band.shape) * float(band.rows[0].max() * band.scales[band.scales > 0].min())
        band_passes = 6 * band.cell_count if band.ridge_offset is None else 0
        self._solver = Reversible(
            log_law=operator.log_components[self._marginal_slice],
            labels=operator.classes.labels(operator.size)[self._marginal_slice],
            pusher=self._build_marginal_step,
            step_cost=2 * operator.step_cost + costs.seconds(calls=20),
            eliminable=cache(lambda: self._plan_elimination(_DEFAULT_LEAK)),
            preparation=costs.seconds(calls=100, streamed=60 * row_count + band_passes),
            usual_steps=min(USUAL_STEPS, 20 + 6 * width_count),
        )

    def _build_marginal_step(self) -> Map:
        update_axis, k = self._operator.build_axis_update(), self._intermediate_axis
        return lambda masses: update_axis(update_axis(masses, k), 1 - k)

    def cost(self, count: int, budget: float) -> float:
        return self._solver.cost(count, budget)

    def modes(self, count: int, budget: float = costs.LONGEST, *, or_fewer: bool = False) -> Modes | None:
        eigenpairs = self._solver.modes(count, budget, or_fewer=or_fewer)
        if eigenpairs is None or eigenpairs.gap * _MAX_LEAK_PER_GAP < _DEFAULT_LEAK:
            solver = replace(self._solver, eliminable=cache(lambda: self._plan_elimination(MATRIX_CUT)))
            eigenpairs = solver.modes(count, budget)
        return eigenpairs and self._lift_eigenpairs(eigenpairs)

    def _plan_elimination(self, leak: float) -> Eliminable:
        """Return the plan to factorise the marginal chain, omitting a probability of `leak` per step."""
        density, is_transposed = self._operator.target.density, self._intermediate_axis == 0
        # The first factorisation takes the band from this list, so that its memory is free afterwards.
        bands = [build_band(density, leak / 3, is_transposed=is_transposed)]
        envelope, row_count = Envelope(_find_last_destinations(bands[0], leak / 3)), bands[0].shape[0]
        fill_cost = costs.seconds(vector=envelope.entries * bands[0].cell_count / row_count)

        def factorize(killing: Floats) -> Factors:
            try:
                band = bands.pop()
            except IndexError:
                band = build_band(density, leak / 3, is_transposed=is_transposed)
            entries, scales = envelope.allocate(), band.split_axes(band.scales)

            def fill_rows(row_range: tuple[int, int]) -> None:
                fill_marginal_chain(band.rows, scales, entries, np.empty(band.shape[1]), *row_range)

            for start, stop in envelope.chunks():
                thread_ranges = threads.ranges(stop - start, fill_cost * (stop - start) / row_count / 10)
                threads.each(fill_rows, [(start + low, start + high) for low, high in thread_ranges])
            return Factors(envelope, entries, killing)

        return Eliminable(factorize, envelope.cost + fill_cost, envelope.entries, leak)

    def _lift_eigenpairs(self, marginal: Modes) -> Modes:
        """Return the eigenpairs of the scan, from those of the `marginal` chain."""
        operator, k = self._operator, self._intermediate_axis
        is_systematic = operator.period == 2
        weights = np.array([0.5, 0.5]) if is_systematic else operator.schedule.at(0)[[k, 1 - k]]
        sigmas = np.sqrt(1 - marginal.gaps)
        indices = np.flatnonzero(sigmas > _MIN_SINGULAR_VALUE)
        if is_systematic:  # the mass alternates between the axes, so each σ gives the eigenvalues ±σ
            indices, signs = np.repeat(indices, 2), np.tile([1.0, -1.0], len(indices))
            coefficients = np.stack([np.abs(signs), signs], axis=1) / np.sqrt(2)
        else:
            # The leading eigenvector of [[p, σ·√(pq)], [σ·√(pq), q]].
            p, q = weights.tolist()
            angles = np.arctan2(2 * math.sqrt(p * q) * sigmas[indices], p - q) / 2
            signs, coefficients = np.ones(len(indices)), np.array([np.cos(angles), np.sin(angles)]).T

        root_masses, update_axis = root_of(operator.log_components), operator.build_axis_update()
        inverse_root = reciprocal(root_masses[self._intermediate_slice])
        vectors = np.empty((len(indices), operator.size))
        for vector, index, (phi_weight, psi_weight) in zip(vectors, indices, coefficients, strict=True):
            phi = marginal.vectors[index]
            scaled_psi = inverse_root * update_axis(marginal.root * phi, k)  # σ·ψ
            vector[self._marginal_slice] = phi_weight * phi
            vector[self._intermediate_slice] = psi_weight / sigmas[index] * scaled_psi
        root_masses[self._marginal_slice] *= np.sqrt(weights[0])
        root_masses[self._intermediate_slice] *= np.sqrt(weights[1])

        def compute_step_gaps(gammas: Floats) -> Floats:
            """Return 1 − σ, or 1 − (1 + √(1 − 4pqγ))/2, without cancellation at small γ."""
            scaled = 4 * weights.prod() * gammas
            return np.asarray(scaled / (1 + np.sqrt(1 - scaled)) / (1 if is_systematic else 2))

        next_gamma = min([marginal.rest, *marginal.gaps[sigmas <= _MIN_SINGULAR_VALUE]])
        gap, next_gap = map(float, compute_step_gaps(np.array([marginal.gap, next_gamma])))
        return Modes(
            root_masses,
            vectors,
            compute_step_gaps(marginal.gaps[indices]),
            signs,
            marginal.lasting * operator.period,
            gap,
            next_gap,
            (marginal.vector_errors / np.maximum(sigmas, _MIN_SINGULAR_VALUE))[indices],
            marginal.gap_errors[indices] / sigmas[indices],
        )


def _find_last_destinations(band: Band, leak: float) -> Ints:
    """Return the last state that a step of the marginal chain reaches from each, up to probability `leak`."""
    low, high = band.extents
    later_lows = np.minimum.accumulate(np.where(low < high, low, band.shape[1])[::-1])[::-1]
    destinations = np.searchsorted(later_lows, np.where(low < high, high, 0)) - 1
    if band.ridge_offset is None or len(taps := band.rows[0]) > len(low):
        return destinations
    # On a ridge, two updates that are both far in the tails are much rarer than one: the envelope narrows.
    row_scale, column_scale = (scales.max() for scales in band.split_axes(band.scales))
    tails = np.correlate(taps * row_scale, taps * column_scale, "full")[: len(taps) - 1].cumsum()
    return np.asarray(np.minimum(destinations, np.arange(len(low)) + np.count_nonzero(2 * tails > leak)))
