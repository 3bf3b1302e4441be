"""The Click commands. Each function's name is its command, and its docstring is its help."""

from pathlib import Path

import click

import gridmix as gm
from gridmix.cli import options
from gridmix.cli.options import option
from gridmix.version import __version__
lazy from gridmix.cli import report, spec
lazy from gridmix.cli.job import Job
lazy from gridmix.storage.archive import resolve_archive_path
lazy from gridmix.storage.folder import save_pictures


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="gridmix %(version)s")
def gridmix() -> None:
    """Exactly how fast an MCMC sampler converges: its whole law on a grid, with no sampling.

    Try: gridmix evolve --A 50 --res 500
    """


@gridmix.command()
@options.chain
@options.make_start_option("low")
@options.eps
@options.steps
@option("--at", "T,T", "Steps at which to keep a snapshot.")
@options.distance
@options.make_observe_option("Record this formula's mean at each step")
@option("--animate", None, "Save a GIF of the density beside its TV curve.")
@options.method
@options.make_output_options()
def evolve(**arguments: object) -> int:
    """Follow the chain's law from one start.

    It prints TV, the total-variation distance to the target, and t_mix, the first step with TV ≤ eps.
    """
    return Job("evolve", arguments).run_analysis(gm.evolve)


@gridmix.command()
@options.chain
@options.mixing
@options.method
@options.make_output_options("Where to save; without it nothing is saved.")
def mixing(**arguments: object) -> int:
    """Compute the mixing time from the worst start, and the spectral gap."""
    return Job("mixing", arguments).run_analysis(gm.mixing_time)


@gridmix.command()
@options.chain
@option(
    "--over",
    "NAME=V,V",
    "A parameter of the model, a formula or the sampler, or res, eps or proposal-sd. "
    "Repeat it to run every combination.",
    multiple=True,
    required=True,
)
@options.jobs
@options.mixing
@options.make_output_options()
def sweep(**arguments: object) -> int:
    """Vary a setting, and find its most efficient value.

    It runs `mixing` at each value. With --observe it names the one with the most effective samples per step.

    Try: gridmix sweep --log-density "-x^2/2" --sampler "rwm(sd=s)" --over s=0.5,1,2.4,4,8 --observe x
    """
    return Job("sweep", arguments).run_sweep()


@gridmix.command()
@options.multiple_chains
@option("--start", "S", "As for mixing.  [default: a point at the edge of the densest 99% of the mass]")
@options.eps
@options.refine
@options.make_observe_option("The formula whose effective sample size is compared, in place of the axes")
@options.distance
@options.jobs
@options.make_output_options()
def compare(**arguments: object) -> int:
    """Compare several samplers on one target, from one start.

    Try: gridmix compare --model normal --sampler gibbs --sampler rwm --sampler mala
    """
    return Job("compare", arguments | {"sampler": None}).run_comparison()


@gridmix.command()
@options.chain
@option("--into", "F", "The set: a condition such as 'u > 0.5', or states.", required=True)
@options.make_start_option("low")
@option("--return", None, "Take the first t ≥ 1, so that a start in the set must come back.", "returning")
@options.steps
@options.method
@options.make_output_options()
def hitting(**arguments: object) -> int:
    """Compute the law of the first time in a set."""
    return Job("hitting", arguments).run_analysis(gm.hitting_time)


@gridmix.command()
@options.chain
@options.make_start_option("low")
@option("--other", "S", "The second copy's start.  [default: stationary]")
@option(
    "--coupling",
    "maximal|monotone|independent",
    "How the copies are coupled.",
    default="maximal",
    show_default=True,
)
@option("--lag", "L", "Run one copy L steps ahead, and give the L-lag bound on TV.")
@options.steps
@options.method
@options.make_output_options()
def couple(**arguments: object) -> int:
    """Compute the law of the time until two coupled copies meet."""
    return Job("couple", arguments).run_analysis(gm.couple)


@gridmix.command()
@click.argument("draws")
@options.chain
@option("--start", "S", "Where your chains began: a point, a label, low, high, mode, uniform or a file.")
@option("--steps", "T", "The number of steps of each chain.  [default: none; test against the target]")
@option("--level", "P", "The probability that a correct sampler fails.", default="0.001", show_default=True)
@options.make_output_options()
def check(**arguments: object) -> int:
    """Test your own sampler's draws against the exact law.

    DRAWS is a CSV or .npy file with one row for each independent chain: its last state.
    The exit status is 1 if the draws fail.
    """
    return Job("check", arguments).run_analysis(gm.check)


@gridmix.command()
@click.argument("run", type=Path)
@option("--json", None, "Print the saved result as one JSON object.", "as_json")
@option("--out", "DIR", "Where to put the pictures.  [default: beside the run]", type=Path)
def plot(run: Path, as_json: bool, out: Path | None) -> None:
    """Draw a saved run again."""
    archive_path = resolve_archive_path(run)
    with report.display_progress():
        result = gm.load(run)
        saved_paths = save_pictures(result, archive_path, out or archive_path.parent)
    report.print_result(result, saved_paths, as_json=as_json)


@gridmix.command()
@option("--json", None, "Print one JSON object.", "as_json")
def models(as_json: bool) -> None:
    """List the built-in models and their parameters."""
    report.print_models(spec.get_models(), as_json=as_json)
