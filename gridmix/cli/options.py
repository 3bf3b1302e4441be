"""Option declarations. Values are passed on as strings, and the functions that use them validate them."""

from collections.abc import Callable
from typing import Any

import click

from gridmix.errors import InputError
from gridmix.solver_selection import FAMILIES

type Command = Callable[..., object]
type Decorator = Callable[[Command], Command]


def format_flag(name: str) -> str:
    """Return the command-line spelling of the Python parameter `name`."""
    return f"--{name.replace('_', '-')}"


def _combine_options(*options: Decorator) -> Decorator:
    """Return a decorator that adds `options` to a command, in the order given."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def option(flag: str, metavar: str | None, help_text: str, *names: str, **settings: Any) -> Decorator:
    """Declare an option, or a boolean flag if `metavar` is None. Only a `multiple` option may be repeated."""
    if metavar is None:
        return click.option(flag, *names, is_flag=True, help=help_text, **settings)
    if not settings.get("multiple"):
        default = [settings["default"]] if "default" in settings else ()
        settings |= {"multiple": True, "callback": _require_single_value, "default": default}
    return click.option(flag, *names, metavar=metavar, help=help_text, **settings)


def _require_single_value[T](_: click.Context, parameter: click.Parameter, values: tuple[T, ...]) -> T | None:
    """Reject a repeated option, of which Click would silently keep the last value."""
    if len(values) > 1:
        hint = ", with commas between the values" if "," in (parameter.metavar or "") else ""
        raise InputError(f"{parameter.opts[0]} is given {len(values)} times; give it once{hint}")
    return values[0] if values else None


def _unwrap_values(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> str | list[str] | None:
    """Return None for no value, the value itself for one, and a list for several."""
    return list(values) if len(values) > 1 else values[0] if values else None


def make_observe_option(help_text: str) -> Decorator:
    return option("--observe", "F", f"{help_text}; repeatable.", multiple=True, callback=_unwrap_values)


_target = _combine_options(
    option(
        "--A", "NUMBER", "Short for --set A=NUMBER; with no other source, the model is diagonal.", "sharpness"
    ),
    option("--model", "NAME", "A built-in; `gridmix models` lists them."),
    option("--density", "F", "A formula in the axes' names, up to a constant."),
    option("--log-density", "F", "The same for the density's log."),
    option(
        "--data",
        "FILE",
        "Columns that a formula may use inside sum(…): CSV, .csv.gz, Stan JSON, .xlsx or Parquet.",
    ),
    option("--drop-missing", None, "Drop the rows of --data that lack a value which the formula uses."),
    option("--ridge", "F", "The density φ(u − v), as a formula in d = u − v."),
    option("--weights", "FILE", "A table of weights (CSV, TSV, .npy) whose rows are the first axis."),
    option("--kernel", "F", "A chain on one axis: the density of the next point y given x."),
    option("--matrix", "FILE", "A transition matrix (CSV, TSV, .npy, .npz, .mtx)."),
    option("--normalise", None, "Divide each row of the matrix by its sum: for counts or percentages."),
    option("--transpose", None, "The matrix's columns, not its rows, are the laws of the next state."),
    option(
        "--set", "NAME=VALUE", "A parameter of the model or formula; repeatable.", "parameters", multiple=True
    ),
    option(
        "--axis",
        "NAME=RANGE",
        "u=-5:5, s=0:inf, u=0:1:300 (300 cells), k=0..inf, or a bare name; repeatable.  "
        "[default: each free name, wherever the formula is defined]",
        "axes",
        multiple=True,
    ),
    option("--res", "N", "Cells per interval.  [default: enough to resolve the target]"),
)
_SAMPLER_HELP = (
    "gibbs, metropolis, rwm, mala, ula, barker, hmc, slice, independence, hastings, mix or cycle, with any "
    'arguments: "hmc(step=0.4, leaps=3)"'
)
_scan = _combine_options(
    option("--scan", "random|systematic", "How the coordinate to update is chosen.  [default: random]"),
    option("--scan-weights", "W,W", "The random scan's probabilities, one per axis.  [default: equal]"),
    option("--order", "NAME,NAME", "The systematic scan's order.  [default: that of the axes]"),
    option(
        "--update",
        "heat-bath|metropolis",
        "A Gibbs or a Metropolis update; one, or one per axis.  [default: heat-bath]",
    ),
    option("--proposal-sd", "S", "Metropolis's step; one, or one per axis.  [default: 2.4 conditional sds]"),
)
chain = _combine_options(_target, option("--sampler", "CALL", f"{_SAMPLER_HELP}.  [default: gibbs]"), _scan)
multiple_chains = _combine_options(
    _target,
    option("--sampler", "CALL", f"{_SAMPLER_HELP}; once for each.", "samplers", multiple=True, required=True),
    _scan,
)


def make_start_option(default: str | None) -> Decorator:
    """Declare `--start`. With no `default`, it also accepts `worst` and `bulk`, and defaults to them."""
    keywords = ("" if default else "worst, bulk, ") + "low, high, mode, uniform, stationary"
    return option(
        "--start",
        "S",
        f"{keywords}, a label, a point (0,1 or mu=0,s=1) or a file."
        + ("" if default else " The bulk is the densest 99% of the mass."),
        default=default,
        show_default=True if default else "worst, or bulk on an unbounded target",
    )


eps = option(
    "--eps",
    "E",
    "The total-variation distance that counts as mixed, such as 0.01 or 1/(2e).",
    default="1/4",
    show_default=True,
)
steps = option("--steps", "T", "Run exactly this many steps.")
jobs = option("--jobs", "N", "Local processes to use.", default="1", show_default=True)
distance = option(
    "--distance",
    "chi2,kl,marginal,w1",
    "Distances to record beside TV: χ², KL, and each axis's own TV and Wasserstein-1.",
    default="tv",
)
refine = option("--refine", None, "Repeat the answer on finer and wider grids.")
method = option(
    "--method",
    "M",
    f"Force numerical methods, with commas between them: {'; '.join(map(' or '.join, FAMILIES))}.  "
    "[default: the cheapest]",
)
mixing = _combine_options(
    make_start_option(None),
    eps,
    refine,
    make_observe_option("Give this formula's autocorrelations and effective sample size"),
)


def make_output_options(
    out_help: str = "Where to save.  [default: under runs/, named after the settings]",
) -> Decorator:
    return _combine_options(
        option("--json", None, "Print one JSON object and nothing else.", "as_json"),
        option("--out", "DIR", out_help),
        option("--no-save", None, "Write nothing."),
    )
