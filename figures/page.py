"""The findings that a script yields (claims, tables and pictures), and functions that format them."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import gridmix as gm

FIGURES_DIRECTORY = Path(__file__).parent
TOLERANCE = 1e-9  # of every comparison; smaller digits are rounding error and vary between machines


@dataclass(frozen=True)
class Claim:
    """One table row. `is_misprint` marks a value that `source` prints wrongly, and so is expected to fail."""

    source: str
    statement: str
    computed: str
    holds: bool
    is_misprint: bool = False

    @property
    def is_unexpected(self):
        return bool(self.holds) == self.is_misprint

    @property
    def verdict(self):
        answer = "yes" if self.holds else "no"
        return f"**{answer.upper()}, unexpectedly**" if self.is_unexpected else answer


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    figure: Figure

    def save(self, output_directory):
        self.figure.savefig(output_directory / f"{self.name}.png", dpi=200, metadata={"Software": None})


@dataclass(frozen=True)
class Table:
    caption: str
    columns: dict[str, list[str]]

    def to_markdown(self):
        rows = [self.columns, ["---"] * len(self.columns), *zip(*self.columns.values(), strict=True)]
        return "\n".join(
            [self.caption, "", *(f"| {' | '.join(map(escape_markdown, row))} |" for row in rows)]
        )


def escape_markdown(text):
    return text.replace("|", "\\|").replace("*", "\\*")


def format_values(values, format_spec=",") -> str:
    """Format `values` with `format_spec`, separated by semicolons because commas group digits."""
    return "; ".join(format(value, format_spec) for value in values).replace("-", "−")


def format_mixing_time(result) -> str:
    """Format the `t_mix` of `result`, or its bounds if they differ."""
    low, high = result.t_mix_bounds
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def format_error(error) -> str:
    """Format `error`, omitting digits below `TOLERANCE`."""
    return "below 10⁻⁹" if error < TOLERANCE else f"{error:.2g}"


def is_converging_to_zero(errors, sizes) -> bool:
    """Return whether `errors` decrease faster than 1/√size between all consecutive `sizes`."""
    scaled_errors = np.abs(errors) * np.sqrt(sizes)
    return len(scaled_errors) > 1 and bool((np.diff(scaled_errors) < 0).all())


def create_panels(*labels):
    """Return a figure and one axes per (x label, y label) pair in `labels`, styled like gridmix's plots."""
    figure = gm.plot.figure(1.0 + 4.3 * len(labels), 3.7)
    axes = figure.subplots(1, len(labels), squeeze=False)[0]
    for ax, (x, y) in zip(axes, labels, strict=True):
        gm.plot.curve_axes(ax, x, y)
    return figure, *axes


def report_findings(
    findings: Iterable[Claim | Table | Picture], output_directory: Path = FIGURES_DIRECTORY
) -> None:
    """Print the claims and tables, save the pictures, and exit with 1 on an unexpected verdict."""
    unexpected_count = 0
    for finding in findings:
        if isinstance(finding, Picture):
            finding.save(output_directory)
            print(f"drew {output_directory / finding.name}.png")
        elif isinstance(finding, Table):
            print(finding.to_markdown())
        else:
            print(
                f"{finding.source}: {finding.statement}\n    {finding.computed}\n    holds: {finding.verdict}"
            )
            unexpected_count += finding.is_unexpected
    sys.exit(1 if unexpected_count else 0)
