"""The command line. Options are parsed into a `Spec`, which builds a chain for one analysis and its report.

No numerical library is imported until a command runs, so that `--help` is fast.
"""

import gc
import io
import os
import signal
import sys
import time
from collections.abc import Collection, Sequence
from typing import NoReturn

lazy import click

from gridmix.errors import GridmixError, LimitError
from gridmix.printing import TRANSLITERATE
lazy from gridmix.cli.commands import gridmix

EXIT_CHECK_FAILED = 1
EXIT_INTERRUPTED = 128 + signal.SIGINT
EXIT_TERMINATED = 128 + signal.SIGTERM
# `timeout` sends SIGTERM twice in quick succession. A repeat after this interval exits without saving.
_SIGTERM_DEBOUNCE_SECONDS = 1.0


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. An error is printed as one line on standard error."""
    try:
        # On Windows, Click would otherwise expand a formula such as u*v as a pattern of file names.
        return int(gridmix.main(arguments, "gridmix", standalone_mode=False, windows_expand_args=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        print(error.format_message())
        return 0
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "gridmix"
        message, status = f"{error.format_message().rstrip('.')}; see {command} --help", 2
    except GridmixError as error:
        message, status = str(error), error.exit_status
    except MemoryError:
        message, status = "the job ran out of memory; use fewer cells", LimitError.exit_status
    except OSError as error:
        message, status = f"{error}; free some space, or check the permissions", GridmixError.exit_status
    except click.Abort as abort:
        if isinstance(abort.__cause__, EOFError):  # Click mistakes a truncated file for Ctrl-D
            raise abort.__cause__ from None
        return report_interrupt()
    print("gridmix: error:", *message.split(), file=sys.stderr)
    return status


def report_interrupt(partial_results: Collection[str] = ()) -> int:
    """Print the `partial_results` of an interrupted job, and return the exit status."""
    summary = "\n  ".join(["known so far:", *partial_results]) if partial_results else "nothing is known yet"
    print(f"gridmix: interrupted; {summary}", file=sys.stderr)
    return EXIT_INTERRUPTED


def _install_sigterm_handler() -> list[float]:
    """Make SIGTERM raise `KeyboardInterrupt`. Return a list that receives the time of the first signal."""
    signal_times: list[float] = []

    def handle_sigterm(*_: object) -> None:
        if not signal_times:
            signal_times.append(time.monotonic())
            raise KeyboardInterrupt
        if time.monotonic() > signal_times[0] + _SIGTERM_DEBOUNCE_SECONDS:
            os._exit(EXIT_TERMINATED)

    signal.signal(signal.SIGTERM, handle_sigterm)
    return signal_times


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit with its status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=TRANSLITERATE)
    # Pictures are only written to files, and a backend inherited from Jupyter may not be installed.
    os.environ["MPLBACKEND"] = "agg"
    # A short run is mostly imports and compilation. Their objects are long-lived, so collection is wasted.
    gc.set_threshold(3_000_000)
    sigterm_times = _install_sigterm_handler()
    try:
        status = run()
    except KeyboardInterrupt:
        status = report_interrupt()
    gc.freeze()
    sys.exit(EXIT_TERMINATED if sigterm_times else status)
