"""The parser of `--sampler`, such as `mix(gibbs, hmc(step=s/2, leaps=3))`. The text is never executed."""

import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import gridmix as gm
from gridmix import checks
from gridmix.cli.options import format_flag
from gridmix.cli.sampler_hints import suggest_argument, suggest_spelling
from gridmix.errors import InputError, LimitError
from gridmix.formulas.formula import Formula, free_names
from gridmix.formulas.syntax import MAX_LENGTH

MAX_SAMPLERS = 20  # in one expression
MAX_NESTING = 100  # depth of brackets

_COMPOSITE_SAMPLERS = ("mix", "cycle")
_COORDINATE_SAMPLERS = ("gibbs", "metropolis")
SAMPLER_NAMES = (
    *_COORDINATE_SAMPLERS,
    *("rwm", "mala", "ula", "barker", "hmc", "slice", "independence", "hastings"),
    *_COMPOSITE_SAMPLERS,
)
# Formulas in the parameters, which are evaluated here.
_NUMERIC_ARGUMENTS = ("sd", "step", "leaps", "weights", "scan_weights", "proposal_sd")
# Formulas in the parameters and the axes. Every other argument is a plain string.
_FORMULA_ARGUMENTS = ("proposal", "gradient")
_CLOSING_BRACKETS = {"(": ")", "[": "]"}
_TYPESET_QUOTES = str.maketrans("‘’“”", "''\"\"")

type ArgumentValue = str | list[str]


@dataclass(frozen=True)
class SamplerCall:
    """A parsed sampler: its name, its unevaluated arguments, and the `members` of a `mix` or `cycle`."""

    name: str
    arguments: dict[str, ArgumentValue]
    members: tuple[SamplerCall, ...] = ()

    def iter_formulas(self) -> Iterator[str]:
        """Yield the arguments that can refer to parameters, including those of the members."""
        for name, value in self.arguments.items():
            if name in _NUMERIC_ARGUMENTS or name in _FORMULA_ARGUMENTS:
                yield from [value] if isinstance(value, str) else value
        for member in self.members:
            yield from member.iter_formulas()

    def accepts_option(self, option: str) -> bool:
        """Return whether a command-level `option`, such as `scan`, applies to this sampler."""
        return self.name in _COORDINATE_SAMPLERS and option in _get_parameter_names(self.name)

    def build_chain(self, target: gm.Target, options: Mapping[str, object] | None = None) -> gm.Chain:
        """Return this sampler's chain on `target`. `options` are --scan and the like, by Python name."""
        arguments = {
            name: _evaluate_argument(name, value, target.parameters) for name, value in self.arguments.items()
        }
        for name in options or ():
            flag = format_flag(name)
            if name in arguments:
                raise InputError(f"{name} is given both in --sampler and as {flag}; give it once")
            if not self.accepts_option(name):
                samplers = "gibbs and metropolis" if name in _get_parameter_names("gibbs") else "metropolis"
                raise InputError(f"{flag} is for {samplers}, and {self.name} does not take it; leave it out")
        members: list[object] = [member.build_chain(target) for member in self.members]
        return _get_constructor(self.name)(*(members or [target]), **arguments, **options or {})


def parse_sampler(text: str) -> SamplerCall:
    """Parse the value of `--sampler`."""
    if len(text) > MAX_LENGTH:
        raise LimitError(
            f"the sampler has {len(text):,} characters, past the limit of {MAX_LENGTH:,}; shorten it"
        )
    return _parse_call(text.translate(_TYPESET_QUOTES), iter(range(MAX_SAMPLERS)))


def _parse_call(text: str, sampler_budget: Iterator[int]) -> SamplerCall:
    """Parse one call and its members. Each call consumes one item of `sampler_budget`."""
    if next(sampler_budget, None) is None:
        raise LimitError(f"--sampler names more than {MAX_SAMPLERS} samplers; combine fewer")
    if len(parts := _split_arguments(text)) > 1:
        raise InputError(f"{checks.shown(text)} lists several samplers; give one, or write mix(a, b)")
    if not (
        match := re.fullmatch(r"([^\s()\[\]]+)\s*(?:\((.*)\))?", _strip_quotes("".join(parts)), re.DOTALL)
    ):
        raise InputError(
            f"{checks.shown(text)} is not a sampler; write a name or a call, such as rwm(sd=2.4)"
        )
    name = match[1].lower().removesuffix("_sampler")
    checks.choice(name, "sampler", SAMPLER_NAMES, suggest_spelling(name, SAMPLER_NAMES))
    parameter_names, members = _get_parameter_names(name), []
    arguments: dict[str, ArgumentValue] = {}
    for position, part in enumerate(_split_arguments(match[2] or "")):
        if keyword := re.fullmatch(r"([^\W\d][\w-]*)\s*=(?!=)\s*(.*)", part, re.DOTALL):
            key, part = keyword[1].replace("-", "_"), keyword[2]
            if not parameter_names:
                raise InputError(f"{name} takes no argument {checks.shown(key)}; leave it out")
            checks.choice(
                key, f"argument of {name}", parameter_names, suggest_argument(name, key, parameter_names)
            )
        elif name in _COMPOSITE_SAMPLERS:
            members.append(_parse_call(part, sampler_budget))
            continue
        elif position >= len(parameter_names) or list(arguments) != parameter_names[:position]:
            hint = (
                f"name it, as one of {', '.join(parameter_names)}, or put a list in [ ]"
                if parameter_names
                else "leave it out"
            )
            raise InputError(f"{name} takes no positional argument {checks.shown(part)} here; {hint}")
        else:
            key = parameter_names[position]
        if key in arguments:
            raise InputError(f"{name} is given {key} twice; give it once")
        arguments[key] = _parse_value(key, part)
    if name in _COMPOSITE_SAMPLERS and len(members) < 2:
        raise InputError(f"{name} needs two or more samplers; write it like {name}(gibbs, rwm(sd=1))")
    return SamplerCall(name, arguments, tuple(members))


def _get_constructor(name: str) -> Callable[..., gm.Chain]:
    constructor: Callable[..., gm.Chain] = getattr(gm, "slice_sampler" if name == "slice" else name)
    return constructor


def _get_parameter_names(name: str) -> list[str]:
    """Return the parameter names of the sampler's constructor, after the target or the members."""
    return list(inspect.signature(_get_constructor(name)).parameters)[1:]


def _split_arguments(text: str) -> list[str]:
    """Split `text` at the commas that are outside all brackets and quotes."""
    parts, part_start = [], 0
    expected_closers: list[str] = []
    for token in re.finditer(r"""'[^']*'|"[^"]*"|['"()\[\],]""", text):
        if (symbol := token[0]) in _CLOSING_BRACKETS:
            expected_closers.append(_CLOSING_BRACKETS[symbol])
        elif symbol == "," and not expected_closers:
            parts.append(text[part_start : token.start()].strip())
            part_start = token.end()
        elif symbol in ("'", '"') or (
            symbol in ")]" and (not expected_closers or expected_closers.pop() != symbol)
        ):
            raise InputError(f"the {symbol} in {checks.shown(text)} is unmatched; add its pair, or remove it")
        if len(expected_closers) > MAX_NESTING:
            raise LimitError(f"the sampler nests brackets more than {MAX_NESTING} deep; simplify it")
    if expected_closers:
        raise InputError(f"a bracket in {checks.shown(text)} is never closed; add a {expected_closers[-1]}")
    if "" in parts:
        raise InputError(f"a comma in {checks.shown(text)} has nothing before it; remove it")
    return [part for part in (*parts, text[part_start:].strip()) if part]


def _strip_quotes(text: str) -> str:
    return match[2].strip() if (match := re.fullmatch(r"""(['"])([^'"]*)\1""", text)) else text


def _parse_value(name: str, text: str) -> ArgumentValue:
    """Parse an argument's value: a list in square brackets, parentheses or quotes, or a single item."""
    if not (text := _strip_quotes(text)):
        raise InputError(f"{name} has no value; give one, or leave it out")
    # In a formula, brackets at both ends need not match each other.
    is_bracketed = re.fullmatch(r"\[.*\]|\([^()]*,[^()]*\)", text, re.DOTALL)
    items = _split_arguments(text[1:-1] if is_bracketed else text)
    if is_bracketed or (len(items) > 1 and name != "blocks"):  # 'y,z' is one block
        return [_strip_quotes(item) for item in items]
    return text


def _evaluate_argument(name: str, value: ArgumentValue, parameters: Mapping[str, float]) -> object:
    """Evaluate a numeric argument with the given `parameters`. Any other argument is returned unchanged."""
    if name not in _NUMERIC_ARGUMENTS:
        return value
    if isinstance(value, list):
        return [_evaluate_argument(name, item, parameters) for item in value]
    if undefined := [symbol for symbol in free_names(value) if symbol not in parameters]:
        raise InputError(
            f"{name} uses {undefined[0]}, which has no value; give it one with --set {undefined[0]}=…"
        )
    if not math.isfinite(number := float(Formula(value, (), parameters)())):
        raise InputError(f"{name} evaluates to {number}; give a finite number")
    return number
