"""The result of `compare`."""

import re
from dataclasses import dataclass, field

from gridmix.api.comparison.rows import Row, Rows, find_best_rows, get_observables
from gridmix.grids.density import BULK
from gridmix.results.base import UNLISTED, title
from gridmix.results.run import Run

_STEP_SIZE_KEYS = ("sd", "proposal_sd", "step", "leaps")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Rows):
    """The mixing times and efficiencies of several samplers, as `compare` returns them.

    Attributes
    ----------
    rows : tuple of dict
        One row per sampler, with its label under `sampler`, the JSON keys of its `Mixing`, and
        `ess_per_evaluation` where it is defined. A failed row has status `failed` and an `error` message.
    best : dict or None
        The row with the largest effective sample size per step of the first observable.
    runs : tuple of Run or None
        For each row, its curves up to about twice its t_mix and its distributions at the steps `at`.
        None if the row failed or its curve exceeded a limit.
    at : tuple of int
        The steps at which every run has a snapshot.
    start_is_chosen : bool
        True if `compare` selected the start because none was given.

    Examples
    --------
    >>> slow = gm.from_matrix([[0.99, 0.01], [0.01, 0.99]])
    >>> fast = gm.from_matrix([[0.9, 0.1], [0.1, 0.9]])
    >>> comparison = gm.compare({"slow": slow, "fast": fast})
    >>> comparison.best["sampler"]
    'fast'
    >>> comparison.runs[1].tv[:3].round(2).tolist()
    [0.5, 0.4, 0.32]
    """

    at: tuple[int, ...] = field(metadata=UNLISTED)
    runs: tuple[Run | None, ...] = field(metadata=UNLISTED)
    start_is_chosen: bool = field(default=False, metadata=UNLISTED)

    @property
    def key_columns(self) -> tuple[str, ...]:
        """The name of the column of sampler labels."""
        return ("sampler",)

    def label(self, row: Row) -> str:
        """Return the sampler label of `row`."""
        return str(row["sampler"])

    def findings(self) -> list[str]:
        """Return the summary lines that follow the table."""
        if "eps" not in self.settings:  # every row failed
            return self._format_failures()
        searches = {"worst": "each sampler's own worst start", "bulk": "each one's worst start in the bulk"}
        start_text = searches.get(str(self.start), self.format_start(self.start))
        if self.start_is_chosen:
            start_text += f", chosen at the edge of the central {BULK:.0%} of the mass; --start gives another"
        return [
            f"t_mix is the first step with TV ≤ {self.settings['eps']:.6g}, from {start_text}",
            *self._format_step_sizes(),
            *self._format_best_samplers("step"),
            *self._format_best_samplers("evaluation"),
            *self._format_unsettled(),
            *self._format_failures(),
        ]

    def _format_step_sizes(self) -> list[str]:
        """Return a line for each sampler whose label omits its step sizes, as when they were tuned."""
        lines = []
        for row in self.rows:
            settings, sampler = row.get("settings", {}), self.label(row)
            step_sizes = {
                key: settings[key] for key in _STEP_SIZE_KEYS if key in settings and key not in sampler
            }
            has_positional_arguments = re.search(r"\(\s*[\d.\[]", sampler)  # as in `rwm(0.5)`
            if step_sizes and not has_positional_arguments:
                lines.append(f"{sampler} has {title(step_sizes)}")
        return lines

    def _format_best_samplers(self, cost_unit: str) -> list[str]:
        """Return at most one line, naming the samplers with the largest ESS per `cost_unit` by observable."""
        if len(self.rows) < 2:
            return []
        observables_by_samplers: dict[str, list[str]] = {}
        for observable in dict.fromkeys(
            record["name"] for row in self.rows for record in get_observables(row)
        ):
            if best_rows := find_best_rows(self.rows, f"ess_per_{cost_unit}", observable):
                labels = (self.label(row) + (" (biased)" if row.get("bias") else "") for row in best_rows)
                observables_by_samplers.setdefault(" or ".join(labels), []).append(observable)
        clauses = [
            f"{samplers} for {', '.join(names)}" for samplers, names in observables_by_samplers.items()
        ]
        return [f"most effective samples per {cost_unit}: {'; '.join(clauses)}"] if clauses else []
