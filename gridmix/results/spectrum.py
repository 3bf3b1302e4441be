"""The result of `spectrum`."""

from dataclasses import dataclass, field

import numpy as np

from gridmix.arrays import Floats
from gridmix.results.base import UNLISTED, Lazy, Pictures, Record, Result, held
lazy from gridmix.results.mixing import Mixing


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Spectrum(Result):
    """The spectral gap and the slowest eigenpairs of a chain.

    Attributes
    ----------
    gap, gap_per_sweep
        1 minus the factor by which the distance shrinks in the long run, per step and per sweep.
    relaxation_time
        1/`gap`.
    gaps
        1 minus the modulus of each of the slowest eigenvalues.

    Examples
    --------
    >>> gm.spectrum(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]])).gaps.round(6).tolist()
    [0.4]
    """

    gap: float | None
    gap_per_sweep: float | None
    relaxation_time: float | None
    gaps: Floats
    pictures: Lazy[Pictures] = field(metadata=UNLISTED)

    @property
    def modes(self) -> Pictures:
        """The left eigenvectors, pooled into panels. Each is a signed difference from the target."""
        return self.pictures.value

    def table(self) -> Record:
        return {"mode": np.arange(1, len(self.gaps) + 1), "gap": self.gaps}

    def findings(self) -> list[str]:
        errors = self.curve_errors.get("gaps", np.zeros(len(self.gaps)))
        gaps = f"gaps of the slow modes: {', '.join(map(held, self.gaps, errors, strict=True))}"
        return [format_gap(self)] * (self.gap is not None) + [gaps] * bool(np.isfinite(self.gaps).any())


def format_gap(result: Mixing | Spectrum) -> str:
    """Return the summary's line for the gap and the relaxation time."""
    sweep = "" if result.gap_per_sweep is None else f", {result.number('gap_per_sweep')} per sweep"
    relaxation = f"; relaxation time {result.number('relaxation_time')} steps" if result.gap else ""
    return f"gap = {result.number('gap')} per step{sweep}{relaxation}"
