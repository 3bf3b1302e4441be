"""The spectral gap and the slowest eigenpairs, as a result."""

import math

from gridmix.analyses.header import build_header
from gridmix.analyses.long_run.gap import LeadingSpectrum, compute_leading_spectrum, convert_gap_to_sweeps
from gridmix.errors import LimitError
from gridmix.operators.grid_operator import GridOperator
from gridmix.results.base import Lazy, Pictures
from gridmix.results.spectrum import Spectrum
from gridmix.targets.panels import panels


def spectrum_on_grid(operator: GridOperator, eigenpair_count: int) -> Spectrum:
    """Return the result of `spectrum` on the grid of `operator`, from validated arguments."""
    spectrum = compute_leading_spectrum(operator, min(eigenpair_count, operator.size))
    if spectrum is None and operator.classes.mixes:
        raise LimitError(
            "the gap cannot be found to six digits, because the chain is too large or its eigenvalue too "
            "sensitive to rounding; use fewer cells, or mixing_time, which does not need the gap"
        )
    gap, gaps, get_eigenvector = spectrum or LeadingSpectrum(0.0)
    gap, gaps = gap if operator.classes.mixes else 0.0, gaps[:eigenpair_count]

    def build_pictures() -> Pictures:
        eigenvectors = tuple(operator.pictures(get_eigenvector(index)) for index in range(len(gaps)))
        return Pictures(
            panels(operator.target), eigenvectors, operator.target_pictures() if eigenvectors else None
        )

    return Spectrum(
        **build_header(operator),
        start=None,
        gap=gap,
        gap_per_sweep=convert_gap_to_sweeps(operator, gap),
        relaxation_time=1 / gap if gap else math.inf,
        gaps=gaps,
        pictures=Lazy(build_pictures),
    )
