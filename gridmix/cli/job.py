"""Execution of one command, from its options to its printed and saved result."""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import gridmix as gm
from gridmix import checks
from gridmix.cli import EXIT_CHECK_FAILED, EXIT_INTERRUPTED, report, report_interrupt
from gridmix.cli.sampler import parse_sampler
from gridmix.cli.spec import SWEPT_OPTIONS, Spec, parse_assignments
from gridmix.errors import InputError, Interrupted
from gridmix.results.base import Lazy, Result
lazy from gridmix.api.arguments import checked_eps
lazy from gridmix.storage.folder import check_output_directory

# The result kind of any other command is the command's name, capitalised.
_RESULT_KINDS = {"evolve": "Run", "compare": "Comparison", "couple": "Coupling"}


class Job:
    """A command with its parsed `arguments`. The constructor checks that the result can be saved."""

    def __init__(self, command: str, arguments: dict[str, Any]) -> None:
        self._as_json, out, no_save = (arguments.pop(name) for name in ("as_json", "out", "no_save"))
        if no_save and (out is not None or arguments.get("animate")):
            flag = "--animate" if out is None else "--out"
            raise InputError(f"--no-save writes nothing, but {flag} is for saving; give one of them")
        self._spec = Spec.pop_from_options(arguments)
        self._options = arguments
        observed = arguments.get("observe")
        self._formulas = [*(observed if isinstance(observed, list) else [observed]), arguments.get("into")]
        self._output_directory: Path | None = None
        if out is not None or not (no_save or command == "mixing"):
            directory = Path("runs", self._build_run_name(command)) if out is None else Path(out).expanduser()
            check_output_directory(directory, _RESULT_KINDS.get(command, command.title()))
            self._output_directory = directory

    def _build_run_name(self, command: str) -> str:
        """Return the default directory name: the main settings, then a hash of the settings and inputs."""
        spec, options = self._spec, {name: value for name, value in self._options.items() if name != "jobs"}
        digest = hashlib.sha256(ascii((spec, sorted(options.items()))).encode())
        swept_values = [value for text in options.get("over", ()) for value in re.split("[=,]", text)]
        for value in (
            spec.weights,
            spec.matrix,
            spec.data,
            spec.parameters.get("graph"),
            options["start"],
            options.get("other"),
            options.get("draws"),
            *swept_values,
        ):
            if value and os.path.isfile(value) and os.access(value, os.R_OK):  # noqa: PTH113 (accepts any string)
                with Path(value).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        words = [
            command,
            spec.model or spec.source,
            *(f"{name}{value}" for name, value in spec.parameters.items()),
        ]
        words += [f"res{spec.res}"] * (spec.res is not None)
        return f"{re.sub(r'[^A-Za-z0-9.]+', '-', '-'.join(words))[:60]}-{digest.hexdigest()[:8]}"

    def run_analysis(self, analysis: Callable[..., Result]) -> int:
        """Call `analysis` on the chain with the remaining options, and return the exit status."""
        self._spec.validate_parameters(self._formulas)
        if "eps" in self._options:  # fail before building the chain, which can be slow
            checked_eps(self._options["eps"])
        return self._execute(lambda: analysis(self._spec.build_chain(), **self._options))

    def run_sweep(self) -> int:
        """Run `gm.sweep` over the values of `--over`, and return the exit status."""
        assignments = parse_assignments(self._options.pop("over"), "--over", "A=10,50,250")
        over = {
            name.replace("-", "_"): [_parse_swept_value(item) for item in checks.listed(text)]
            for name, text in assignments.items()
        }
        swept_parameters = [name for name in over if name not in ("eps", *SWEPT_OPTIONS)]
        self._spec.validate_parameters(self._formulas, swept_parameters)
        return self._execute(
            lambda: _raise_common_error(gm.sweep(self._spec.build_chain, over, **self._options))
        )

    def run_comparison(self) -> int:
        """Run `gm.compare` on one chain per `--sampler`, and return the exit status."""
        specs = self._spec.split_by_sampler(self._options.pop("samplers"))
        sampler_formulas = [formula for text in specs for formula in parse_sampler(text).iter_formulas()]
        self._spec.validate_parameters([*self._formulas, *sampler_formulas])
        chains = {label: spec.build_chain for label, spec in specs.items()}
        return self._execute(lambda: _raise_common_error(gm.compare(chains, **self._options)))

    def _execute(self, compute: Callable[[], Result]) -> int:
        """Call `compute`, save and print its result, and return the exit status."""
        result, partial_results = None, dict[str, str]()
        try:
            with report.display_progress() as partial_results:
                result = compute()
                saved_paths = gm.save(result, self._output_directory) if self._output_directory else []
        except KeyboardInterrupt as interrupt:
            if isinstance(interrupt, Interrupted):
                result = interrupt.result
            if result is None:
                return report_interrupt(partial_results.values())
            return self._save_partial_result(result, partial_results)
        except InputError:
            if result is not None:  # saving failed, but the result can still be printed
                report.print_result(result, [], as_json=self._as_json)
            raise
        report.print_result(result, saved_paths, as_json=self._as_json)
        return 0 if getattr(result, "passed", True) else EXIT_CHECK_FAILED

    def _save_partial_result(self, result: Result, partial_results: dict[str, str]) -> int:
        """Print and save the `result` of an interrupted job. A finished run is never overwritten."""
        result = _drop_pending_fields(result)
        directory, saved_paths = self._output_directory, []
        if partial_results:
            report_interrupt(partial_results.values())
        try:
            if directory is not None:
                directory = directory / "interrupted" if (directory / "run.npz").exists() else directory
                saved_paths = gm.save(result, directory, pictures=False)
        finally:
            report.print_result(result, saved_paths, as_json=self._as_json)
        outcome = "saved, and `gridmix plot` draws them" if saved_paths else "shown"
        print(f"gridmix: interrupted; the numbers so far are {outcome}", file=sys.stderr)
        return EXIT_INTERRUPTED


def _raise_common_error(result: gm.Sweep | gm.Comparison) -> Result:
    """Return `result`, or raise `InputError` if every row has the same error, which is then the command's."""
    if len(errors := {row.get("error") for row in result.rows}) == 1 and None not in errors:
        raise InputError(errors.pop())
    return result


def _drop_pending_fields(result: Result) -> Result:
    """Return `result` without unevaluated lazy fields, which are slow and may not compile after Ctrl-C."""
    changes: dict[str, Any] = {
        name: Lazy.of(None)
        for name, value in vars(result).items()
        if isinstance(value, Lazy) and not value.is_known
    }
    return replace(result, **changes)


def _parse_swept_value(text: str) -> int | float | str:
    """Return `text` as a number if it is a constant formula, and otherwise unchanged."""
    if re.fullmatch(r"[-+.\de]+(?::|\.\.)[-+.:\de]+", text):
        raise InputError(f"--over takes no range such as {text}; list the values with commas")
    try:
        number = checks.real(text, "a swept value")
    except InputError:
        return text
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
