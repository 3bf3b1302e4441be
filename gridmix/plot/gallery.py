"""The picture files that are saved with each type of result."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

from matplotlib.figure import Figure

from gridmix import plot
from gridmix.plot.curves import select_observables
from gridmix.plot.distributions import build_eigenfunction_rows
from gridmix.plot.style import configure_file_output
from gridmix.results.base import Result
lazy from gridmix.api.comparison.check_result import Check
lazy from gridmix.api.comparison.compare import Comparison
lazy from gridmix.api.comparison.sweep import Sweep
lazy from gridmix.results.coupling import Coupling
lazy from gridmix.results.hitting import Hitting
lazy from gridmix.results.mixing import Mixing
lazy from gridmix.results.run import Run
lazy from gridmix.results.spectrum import Spectrum

type Writer = Callable[[IO[bytes]], None]


def pictures_of(result: Result) -> dict[str, Writer]:
    """Map the file name of each picture of `result` to a function that writes it to an open file."""
    writers: dict[str, Writer] = {
        f"{name}.png": partial(_write_png, draw, result) for name, draw in _select_plots(result)
    }
    if isinstance(result, Run) and result.frames and result.frames.value:
        writers["animation.gif"] = partial(plot.animation, result)
    if spectrum := getattr(result, "spectrum", None):
        writers |= pictures_of(spectrum)
    return writers


def _select_plots(result: Result) -> Iterator[tuple[str, Callable[..., Figure]]]:
    """Yield the file stem and the function of each plot for which `result` has data."""
    match result:
        case Run():
            yield "tv", plot.distances
            if result.snapshots:
                yield "snapshots", plot.snapshots
            if select_observables(result, "observed"):
                yield "observed", plot.observed
        case Mixing() if select_observables(result, "autocorrelation"):
            yield "autocorrelation", plot.autocorrelation
        case Spectrum() if build_eigenfunction_rows(result):
            yield "modes", plot.modes
        case Hitting():
            yield "survival", plot.survival
        case Coupling():
            yield "coupling", plot.coupling
        case Sweep():
            if result.along is not None and any(row["t_mix"] for row in result.rows):
                yield "sweep", plot.sweep
            if result.along is not None and result.best:
                yield "efficiency", plot.efficiency
            if any(curve.size for curve in result.curves):
                yield "cutoff", plot.cutoff
        case Comparison():
            if any(result.runs):
                yield "tv", plot.distances
            if result.at:
                yield "laws", plot.side_by_side
        case Check() if result.bins:
            yield "residuals", plot.residuals


def _write_png(draw: Callable[..., Figure], result: Result, file: IO[bytes]) -> None:
    with configure_file_output():
        draw(result).savefig(file, format="png", metadata={"Software": "gridmix"})
