"""The result of `evolve`."""

import math
from dataclasses import dataclass, field

import numpy as np

from gridmix import checks
from gridmix.arrays import Floats
from gridmix.checks import checked_step
from gridmix.errors import InputError
from gridmix.operators.grid_operator import GridOperator
from gridmix.results import observables
from gridmix.results.base import (
    NOT_SAVED,
    UNLISTED,
    Lazy,
    Pictures,
    Record,
    Result,
    format_bias,
    format_mean,
    format_status,
    held,
    text,
)
from gridmix.results.rebinning import Edges, rebin_distribution
from gridmix.solvers.choice import Chooser
from gridmix.solvers.curve import Times
from gridmix.solvers.stepper import Stepper
from gridmix.targets.start import Start

_OPTIONAL_FIELDS = (
    *("chi2", "kl", "tv_target", "marginal_tv", "w1"),
    *("observed", "observed_stationary", "observables"),
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Run(Result):
    """The distribution of a chain from one start, and its distances to the target at each step.

    Attributes
    ----------
    status
        `mixed`, `not-yet`, `never`, `unsettled` or `bounded`.
    t_mix, t_mix_bounds
        The first step with TV ≤ `eps`, which is None unless `mixed`, and the range in which it lies.
    limit, reason
        The limit of TV, and why the chain never mixes, if it does not.
    steps, tv
        The recorded steps, and the TV distance at each.
    chi2, kl, marginal_tv, w1
        Further distances at `steps`, if requested. The last two have one curve per axis.
    bias, tv_target
        For a biased sampler, `tv` is to its stationary distribution, which is `bias` from the target.
        `tv_target` is then the distance to the target.
    observables
        For each observed function, its `name`, `observed` (its mean at `steps`) and `observed_stationary`.
        The first function's are also fields.
    at
        The steps of the snapshots.

    Examples
    --------
    >>> run = gm.evolve(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]), start=1, steps=2)
    >>> run.status, run.tv.round(6).tolist()
    ('not-yet', [0.75, 0.45, 0.27])
    """

    status: str
    t_mix: int | None
    t_mix_bounds: tuple[int, int | None] | None
    eps: float
    limit: float
    reason: str | None
    steps: Times
    tv: Floats
    chi2: Floats | None = None
    kl: Floats | None = None
    tv_target: Floats | None = None
    marginal_tv: dict[str, Floats] | None = None
    w1: dict[str, Floats] | None = None
    bias: float = 0.0
    observed: Floats | None = None
    observed_stationary: float | None = None
    observables: tuple[Record, ...] | None = None
    at: tuple[int, ...]
    period: int = field(metadata=UNLISTED)
    pictures: Lazy[Pictures] = field(metadata=UNLISTED)
    frame_steps: tuple[int, ...] = field(default=(), metadata=UNLISTED)
    frames: Lazy[Pictures] | None = field(default=None, metadata=UNLISTED)
    gap: Lazy[float | None] = field(metadata=UNLISTED)
    relaxation_error: Lazy[float | None] | None = field(default=None, metadata=UNLISTED)
    edges: dict[str, Edges] = field(default_factory=dict, metadata=UNLISTED)  # if its grid is not the chain's
    source: tuple[GridOperator, Start, Chooser] | None = field(default=None, metadata=NOT_SAVED)

    @property
    def snapshots(self) -> Pictures:
        """The pooled distribution at each step of `at`, and then the target."""
        return self.pictures.value

    @property
    def relaxation_time(self) -> float | None:
        """1/gap, or None if that is expensive to compute or has no limit."""
        return None if (gap := self.gap.value) is None else 1 / gap if gap else math.inf

    @property
    def _relaxation_error(self) -> float | None:
        return self.relaxation_error.value if self.relaxation_error else None

    def law(self, t: int) -> Floats:
        """Return the distribution at step `t`.

        Parameters
        ----------
        t : int
            Any step. A saved run has only the steps of its snapshots, and only if they were not pooled.

        Returns
        -------
        ndarray
            The mass of every cell, in the shape of the chain's grid.

        Examples
        --------
        >>> gm.evolve(gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]), start=1).law(1).round(6).tolist()
        [0.3, 0.7]
        """
        return rebin_distribution(self._compute_grid_law(t), list(self.settings["axes"]), self.edges)

    def _compute_grid_law(self, t: int) -> Floats:
        """Return the distribution at step `t` on the grid that gave the answer."""
        if self.source is not None:
            operator, start, _ = self.source
            state = self._compute_state(t)
            return start.make().reshape(self.shape) if state is None else operator.law(state)
        has_snapshot = t in self.at and self.pictures.value
        if has_snapshot and self.snapshots.panels[0].names == tuple(self.settings["axes"]):
            picture = self.snapshots.laws[self.at.index(t)][0]
            if picture.shape == self.shape:
                return picture
        raise InputError(
            f"this saved run holds only pictures, at t = {text(self.at)}; "
            f"evolve it again for the whole law at t = {t}"
        )

    def marginal(self, axis: str, t: int) -> Floats:
        """Return the distribution of one variable at step `t`.

        Parameters
        ----------
        axis : str
            The variable's name.
        t : int
            The step, as in `law`.

        Returns
        -------
        ndarray
            The mass of each cell along that axis of the chain's grid.

        Examples
        --------
        >>> grid = gm.Grid(a=gm.Integers(0, 1), b=gm.Integers(0, 1))
        >>> run = gm.evolve(gm.gibbs(gm.Target(grid, log_density="0*a*b")), start=(0, 0))
        >>> run.marginal("a", 1).round(6).tolist()
        [0.75, 0.25]
        """
        names = list(self.settings["axes"])
        k = names.index(checks.choice(axis, "axis", names))
        if self.source is not None and (state := self._compute_state(t)) is not None:
            marginal = self.source[0].marginal(state, k)
        else:
            marginal = self._compute_grid_law(t).sum(axis=tuple(j for j in range(len(names)) if j != k))
        return rebin_distribution(marginal, [axis], self.edges)

    def _compute_state(self, t: int) -> Floats | None:
        """Return the operator's state at step `t`; None at step 0, where the start is not yet a state."""
        assert self.source is not None
        (operator, start, chooser), t = self.source, checked_step(t, "t")
        return (
            np.maximum(chooser.fork().state_at(Stepper(operator, operator.begin(start)), t), 0.0)
            if t
            else None
        )

    def to_json(self) -> Record:
        record = {
            key: value
            for key, value in super().to_json().items()
            if value is not None or key not in _OPTIONAL_FIELDS or key in self.unsettled
        }
        record["errors"] |= {"relaxation_time": error} if (error := self._relaxation_error) else {}
        return record | {"relaxation_time": self.relaxation_time if self.gap.value else None}

    def table(self) -> Record:
        columns = {
            "t": self.steps,
            "tv": self.tv,
            "chi2": self.chi2,
            "kl": self.kl,
            "tv_target": self.tv_target,
            **{f"marginal_tv[{name}]": curve for name, curve in (self.marginal_tv or {}).items()},
            **{f"w1[{name}]": curve for name, curve in (self.w1 or {}).items()},
            **observables.get_columns(self, "observed"),
        }
        return {name: column for name, column in columns.items() if column is not None}

    def findings(self) -> list[str]:
        context = f"TV ≤ {self.eps:.6g} from {self.format_start(self.start)}"
        if self.status == "not-yet":
            last = f"after {text(self.steps[-1])} steps from {self.format_start(self.start)}"
            lines = [f"not yet mixed: {last}, TV is {held(self.tv[-1], self._get_last_error('tv'))}"]
        else:
            lines = [format_status(self, context, self.period)]
        if self.gap.value:
            lines.append(f"relaxation time {held(self.relaxation_time, self._relaxation_error)} steps")
        if self.bias:
            lines.append(format_bias(self.number("bias")))
        columns = observables.get_columns(self, "observed")
        return lines + list(map(self._format_mean, observables.entries(self), columns, strict=True))

    def _get_last_error(self, column: str) -> float | None:
        return float(self.curve_errors[column][-1]) if column in self.curve_errors else None

    def _format_mean(self, entry: Record, column: str) -> str:
        curve, mean = entry["observed"], entry["observed_stationary"]
        scale = float(np.nan_to_num(np.abs(curve)).max())
        last = (
            "unsettled"
            if np.isnan(curve[-1])
            else format_mean(curve[-1], scale, 8, self._get_last_error(column))
        )
        error = entry["errors"].get("observed_stationary")
        stationary = "unsettled" if mean is None else format_mean(mean, scale, 8, error)
        law = "the sampler's own law" if self.bias else "the target"
        return f"E[{entry['name']}] = {last} at the last step, {stationary} under {law}"

    def cautions(self) -> tuple[str, ...]:
        # The worst start needs about this long, however fast this one is.
        min_worst_time = ((self.relaxation_time or 1) - 1) * math.log(0.5 / self.eps) if self.gap.value else 0
        if self.t_mix and self.t_mix < min_worst_time / 10:
            return (
                *super().cautions(),
                "this start reaches eps long before the relaxation time, so it misses a slow mode; "
                "see mixing for the worst start",
            )
        return super().cautions()
