"""The result of `mixing_time`."""

from dataclasses import dataclass, field

import numpy as np

from gridmix.arrays import Floats
from gridmix.grids.density import BULK
from gridmix.operators.grid_operator import GridOperator
from gridmix.results import observables
from gridmix.results.base import (
    NOT_SAVED,
    UNLISTED,
    UNREACHABLE,
    Lazy,
    Record,
    Result,
    format_bias,
    format_mean,
    format_row_time,
    format_status,
    number_in,
)
from gridmix.results.observables import LAGS
from gridmix.results.refinement_rows import format_rows
from gridmix.results.spectrum import Spectrum, format_gap
from gridmix.solvers.choice import Chooser
from gridmix.targets.start import Start

_OPTIONAL_FIELDS = (
    *("gap_per_sweep", "bulk", "refined", "acceptance", "evaluations_per_step", "observed_stationary"),
    *("variance", "autocorrelation", "asymptotic_variance", "ess_per_step", "observables"),
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Mixing(Result):
    """The mixing time and the spectral gap of a chain.

    Attributes
    ----------
    status
        `mixed`, `never`, `unsettled` or `bounded`.
    t_mix, t_mix_bounds
        The first step with TV ≤ `eps` from `start`, and the range in which it is known to lie.
    search
        `worst` or `bulk`, if `start` was searched for.
    limit, reason
        The limit of TV, and why the chain never mixes, if it does not.
    gap, gap_per_sweep, relaxation_time
        The spectral gap per step and per sweep of a systematic scan, and 1/`gap`.
    bulk
        The answer for the worst start within 99% of the mass, if the worst of all lies outside it.
    refined
        The answer on each of several grids, if requested.
    acceptance, bias, evaluations_per_step
        The stationary acceptance rate, the TV from the stationary distribution to the target, and the real
        sampler's evaluations of the density and its gradient.
    observables
        For each observed function, its `name`, `observed_stationary` (the mean), `variance`,
        `autocorrelation`, `asymptotic_variance` and `ess_per_step`. The first function's are also fields.

    Examples
    --------
    >>> result = gm.mixing_time(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]))
    >>> result.status, result.t_mix, result.t_mix_bounds
    ('mixed', 3, (3, 3))
    """

    status: str
    t_mix: int | None
    t_mix_bounds: tuple[int, int | None] | None
    eps: float
    search: str | None
    limit: float
    reason: str | None
    gap: float | None
    gap_per_sweep: float | None
    relaxation_time: float | None
    bulk: Record | None = None
    refined: tuple[Record, ...] | None = None
    acceptance: float | None = None
    bias: float = 0.0
    evaluations_per_step: float | None = None
    observed_stationary: float | None = None
    variance: float | None = None
    autocorrelation: Floats | None = None
    asymptotic_variance: float | None = None
    ess_per_step: float | None = None
    observables: tuple[Record, ...] | None = None
    period: int = field(metadata=UNLISTED)
    slow: Lazy[Spectrum | None] = field(metadata=UNLISTED)
    source: tuple[GridOperator, Start, Chooser] | None = field(default=None, metadata=NOT_SAVED)

    @property
    def spectrum(self) -> Spectrum | None:
        """The slowest eigenpairs, computed when first read; None if they are past a limit."""
        return self.slow.value

    def to_json(self) -> Record:
        absent = [key for key in _OPTIONAL_FIELDS if getattr(self, key) is None and key not in self.unsettled]
        return {key: value for key, value in super().to_json().items() if key not in absent}

    def table(self) -> Record:
        if not (columns := observables.get_columns(self, "autocorrelation")):
            return {}
        return {"lag": np.arange(LAGS + 1)} | columns

    def findings(self) -> list[str]:
        start = self.format_start(self.start)
        descriptions = {
            "worst": f"the mixing time; the worst start is {start}",
            "bulk": f"from the worst start in the bulk, {start}",
        }
        context = descriptions.get(self.search or "", f"from {start}")
        if self.search and self.status == "bounded":
            scope = "the bulk" if self.search == "bulk" else "all starts"
            scope += " on this grid" * bool(self.mode_search)
            context = f"proved over {scope}; the lower bound is from {start}"
        if self.search and self.status == "unsettled":
            context = "from the worst start" + " in the bulk" * (self.search == "bulk")
        lines = [format_status(self, f"TV ≤ {self.eps:.6g}, {context}", self.period)]
        is_reachable = self.t_mix_bounds is not None and self.t_mix_bounds[0] < UNREACHABLE
        if self.search and self.status == "bounded" and is_reachable:
            lines.append("for a single number, give one start or use fewer cells")
        if self.bulk and (self.bulk["t_mix"] is None or self.bulk["t_mix"] != self.t_mix):
            lines.append(
                f"that start is far out in a tail; within {BULK:.0%} of the mass: "
                f"{format_row_time(self.bulk)}, from {self.format_start(self.bulk['start'])}"
            )
        if self.gap is not None:
            lines.append(format_gap(self))
        if self.acceptance is not None:
            has_four_decimals = self.errors.get("acceptance", 0) <= 5e-5
            rate = f"{self.acceptance:.4f}" if has_four_decimals else self.number("acceptance")
            lines.append(f"acceptance rate {rate}")
        if self.bias:
            lines.append(format_bias(self.number("bias")))
        lines += map(_format_efficiency, observables.entries(self))
        return lines + (format_rows(self.refined, has_errors=bool(self.errors)) if self.refined else [])


def _format_efficiency(entry: Record) -> str:
    mean = number_in(entry, "observed_stationary")
    if entry["observed_stationary"] is not None:
        error = entry["errors"].get("observed_stationary")
        mean = format_mean(entry["observed_stationary"], (entry["variance"] or 0) ** 0.5, 6, error)
    return (
        f"{entry['name']}: mean {mean}, variance {number_in(entry, 'variance')}, "
        f"asymptotic variance {number_in(entry, 'asymptotic_variance')}, "
        f"effective samples per step {number_in(entry, 'ess_per_step')}"
    )
