"""The options that define a chain, as an immutable value that can be hashed into a name and pickled."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

import gridmix as gm
from gridmix import checks
from gridmix.cli.options import format_flag
from gridmix.cli.sampler import parse_sampler
from gridmix.errors import InputError
from gridmix.formulas.formula import CONSTANTS, free_names
from gridmix.grids.grid import Axis, Grid, Integers, Interval

_FORMULA_OPTIONS = ("density", "log_density", "ridge", "kernel")
_SOURCE_OPTIONS = ("model", *_FORMULA_OPTIONS, "weights", "matrix")
_SCAN_OPTIONS = ("scan", "scan_weights", "order", "update", "proposal_sd")
_IMPLICIT_VARIABLES = {"ridge": ("d",), "kernel": ("x", "y"), "matrix": ("x",), "model": ()}  # by source
SWEPT_OPTIONS = ("res", "proposal_sd")


def parse_assignments(texts: Iterable[str], flag: str, example: str) -> dict[str, str]:
    """Parse the NAME=VALUE `texts` of the option `flag`. `example` is a valid one, for the error message."""
    values: dict[str, str] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name.replace("-", "_").isidentifier() or not value:
            raise InputError(f"{flag} {text!r:.60} is not NAME=VALUE; write it like {flag} {example}")
        if name in values:
            raise InputError(f"{flag} gives {name} twice; give it once")
        values[name] = value
    return values


def get_models() -> dict[str, Callable[..., gm.Target | gm.Chain]]:
    """Return the built-in models by their command-line names."""
    return {name.replace("_", "-"): getattr(gm.models, name) for name in gm.models.__all__}


@dataclass(frozen=True)
class Spec:
    """The chain's options, one field each. Exactly one of the fields in `_SOURCE_OPTIONS` is set."""

    model: str | None
    density: str | None
    log_density: str | None
    ridge: str | None
    weights: str | None
    kernel: str | None
    matrix: str | None
    data: str | None
    drop_missing: bool
    normalise: bool
    transpose: bool
    parameters: dict[str, Any]
    axes: dict[str, str]
    res: str | int | None
    sampler: str | None
    scan: str | None
    scan_weights: str | None
    order: str | None
    update: str | None
    proposal_sd: str | float | None

    @classmethod
    def pop_from_options(cls, options: dict[str, Any]) -> Spec:
        """Remove the chain's options from `options`, check their compatibility, and return their spec."""
        values = {field.name: options.pop(field.name) for field in fields(cls)}
        sharpness = options.pop("sharpness")
        values["parameters"] = parse_assignments(
            [*values["parameters"], *([] if sharpness is None else [f"A={sharpness}"])], "--set", "A=50"
        )
        values["axes"] = parse_assignments(
            (f"{text}=-inf:inf" if text.strip().isidentifier() else text for text in values["axes"]),
            "--axis",
            "u=-5:5",
        )
        if len(sources := [name for name in _SOURCE_OPTIONS if values[name] is not None]) > 1:
            raise InputError(
                f"{' and '.join(map(format_flag, sources))} each choose the chain; give one of them"
            )
        matrix_flags = [name for name in ("normalise", "transpose") if values[name]]
        if matrix_flags and values["matrix"] is None:
            raise InputError(f"{format_flag(matrix_flags[0])} applies only to --matrix; leave it out")
        if values["drop_missing"] and values["data"] is None:
            raise InputError("--drop-missing applies only to --data; leave it out")
        if values["data"] is not None and not {"density", "log_density", "ridge"} & {*sources}:
            raise InputError("--data needs a formula that uses its columns; give one with --log-density")
        return cls(**values) if sources else replace(cls(**values), model="diagonal")

    @property
    def source(self) -> str:
        """The name of the option that defines the target or the chain."""
        return next(name for name in _SOURCE_OPTIONS if getattr(self, name) is not None)

    def validate_parameters(self, formulas: Iterable[str | None], swept: Iterable[str] = ()) -> None:
        """Reject a set or `swept` parameter that is reserved, or unused by the chain and by `formulas`."""
        if not self.parameters and not swept:
            if self.data is not None:
                return  # the formula is first parsed with the data, whose headers can explain a syntax error
            formulas = ()  # --into may be a list of labels, which does not parse as a formula
        texts = [*formulas, *(getattr(self, name) for name in _FORMULA_OPTIONS)]
        texts += [] if self.sampler is None else parse_sampler(self.sampler).iter_formulas()
        used = [name for text in texts if text is not None for name in free_names(text)]
        if self.model is not None:
            used += [name for name in inspect.signature(self._get_model()).parameters if name != "res"]
        implicit_variables = _IMPLICIT_VARIABLES.get(self.source, () if self.axes else ("u", "v"))
        reserved = {*CONSTANTS, "eps", *SWEPT_OPTIONS, *self.axes, *implicit_variables}
        available = list(dict.fromkeys(name for name in used if name not in reserved))
        for name in (*self.parameters, *swept):
            if name in reserved:
                hint = f"use {format_flag(name)}" if name in ("eps", *SWEPT_OPTIONS) else "choose another"
                raise InputError(f"the name {name} is reserved, so it cannot be a parameter; {hint}")
            if name in used:
                continue
            if name in swept:
                choices = ", ".join([*available, "res", "eps"])
                raise InputError(f"{name} cannot be swept here; choose from {choices} and proposal-sd")
            choices = ", ".join(available) or "none"
            raise InputError(
                f"nothing uses the parameter {name}; leave it out (the parameters here: {choices})"
            )

    def split_by_sampler(self, samplers: Iterable[str]) -> dict[str, Spec]:
        """Return one spec per sampler, by its text, with only the scan options that the sampler accepts."""
        specs, unused = {}, {name for name in _SCAN_OPTIONS if getattr(self, name) is not None}
        for text in map(str.strip, samplers):
            if text in specs:
                raise InputError(f"--sampler gives {checks.shown(text)} twice; give it once")
            call = parse_sampler(text)
            accepted = {
                name for name in _SCAN_OPTIONS if call.accepts_option(name) and name not in call.arguments
            }
            cleared: dict[str, Any] = dict.fromkeys({*_SCAN_OPTIONS} - accepted)
            specs[text] = replace(self, sampler=text, **cleared)
            unused -= accepted
        if unused:
            raise InputError(f"{format_flag(min(unused))} applies to none of these samplers; leave it out")
        return specs

    def _get_model(self) -> Callable[..., gm.Target | gm.Chain]:
        names = [name.replace("_", "-") for name in gm.models.__all__]
        name = checks.choice((self.model or "").replace("_", "-"), "model", names)
        # Looking up only this model leaves the modules of the others unimported.
        model: Callable[..., gm.Target | gm.Chain] = getattr(gm.models, name.replace("-", "_"))
        return model

    def build_chain(self, **swept: Any) -> gm.Chain:
        """Return the chain, with the `swept` values in place of the parameters or options of those names."""
        options = {name: swept.pop(name) for name in SWEPT_OPTIONS if name in swept}
        spec = replace(self, parameters=self.parameters | swept, **options)
        call = None if spec.sampler is None else parse_sampler(spec.sampler)
        source = spec._build_source()
        scan_options = {name: value for name in _SCAN_OPTIONS if (value := getattr(spec, name)) is not None}
        if isinstance(source, gm.Target):
            target = source.replace(parameters=spec._merge_parameters(source.parameters))
            if call:
                chain = call.build_chain(target, scan_options)
            else:
                chain = gm.metropolis(target, **{"update": "heat-bath"} | scan_options)
        elif call or scan_options:
            flag = format_flag("sampler" if call else min(scan_options))
            raise InputError(f"this chain has its own transitions, so it takes no {flag}; leave it out")
        else:
            source_parameters = source.kernels[0].target.parameters
            parameters = spec._merge_parameters(source_parameters)
            chain = source if parameters == source_parameters else source.with_parameters(parameters)
        if spec.res is not None and not chain.grid.intervals:
            raise InputError("this chain has no interval for --res to cut into cells; leave it out")
        return chain

    def _merge_parameters(self, existing: dict[str, float]) -> dict[str, float]:
        """Return `existing` plus the parameters that only the sampler, --observe or --into use."""
        extra_names = (name for name in self.parameters if name not in existing and name != "graph")
        return existing | {name: checks.real(self.parameters[name], name) for name in extra_names}

    def _build_source(self) -> gm.Target | gm.Chain:
        """Return the target that the source option defines, or its chain if it defines transitions too."""
        source, definition = self.source, getattr(self, self.source)
        if source in ("model", "matrix") and self.axes:
            raise InputError(
                f"{format_flag(source)} has its own axes; leave --axis out, or give a formula with --density"
            )
        if source == "model":
            accepted = inspect.signature(model := self._get_model()).parameters
            values = self.parameters | {"res": self.res}
            return model(**{name: value for name, value in values.items() if name in accepted})
        if source == "matrix":
            return gm.from_matrix(definition, normalise=self.normalise, transpose=self.transpose)
        axes = self.axes or ({"x": "0:1"} if source == "kernel" else {})
        grid = Grid({name: parse_axis(name, text, self.res) for name, text in axes.items()}) if axes else None
        if source == "kernel":
            return gm.from_kernel(grid or Interval(0, 1), definition, parameters=self.parameters)
        arguments = {source: definition, "data": self.data, "drop_missing": self.drop_missing}
        if source != "weights":
            arguments["res"] = self.res
        return gm.Target(grid, parameters=self.parameters, **arguments)


def parse_axis(name: str, text: str, res: Any = None) -> Axis:
    """Parse an axis range: `-5:5`, `0:1:300` or `0..100`. A bound may be `inf` or `-inf`."""
    parts: list[Any] = text.split(":")
    if len(parts) in (2, 3):
        return Interval(parts[0], parts[1], parts[2] if len(parts) == 3 else res)
    if len(parts := re.split(r"\.{2,3}", text)) == 2:
        return Integers(parts[0], parts[1])
    raise InputError(
        f"the axis {name}={text:.40} is not a range; write {name}=0:inf, {name}=0:1:300 or {name}=0..100"
    )
