"""Running a case through gridmix's public API, in a process that can be killed at a timeout."""

import multiprocessing
import time
import warnings
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass, field

import gridmix as gm


@dataclass(frozen=True)
class Answer:
    """`numbers` maps a key to (value, stated error); `reasons` says why each other key has no value."""

    numbers: dict = field(default_factory=dict)
    reasons: dict = field(default_factory=dict)
    seconds: float = 0.0


def build_failed_answer(case, reason, seconds):
    """Return an answer that withholds every quantity of `case`, for `reason`."""
    return Answer(reasons=dict.fromkeys(case.truths, reason), seconds=seconds)


def run_analysis(case):
    """Build the target and the chain of `case`, and return its hitting time or mixing time result."""
    grid = gm.Grid(**{name: gm.Interval(*ends or ()) for name, ends in case.axes.items()})
    target = gm.Target(grid, log_density=case.formula, data=case.data)
    chain = getattr(gm, case.sampler.name)(target, **case.sampler.arguments)
    if case.into:
        return gm.hitting_time(chain, case.into, case.start)
    return gm.mixing_time(chain, case.start, observe=case.observe)


def get_estimate(result, key):
    """Return (value, stated error), or None if `result` withholds the number."""
    if key != "t_mix":
        value = getattr(result, key)
        return None if value is None else (float(value), float(result.errors.get(key, 0)))
    low, high = result.t_mix_bounds or (None, None)
    if result.t_mix is None or high is None:
        return None
    # The extra half step puts exactly the integers from low to high within the error.
    return (low + high) / 2, (high - low + 1) / 2


def compute_answer(case):
    """Run `case` in this process, and return the estimate or the withholding reason for each truth."""
    start_time = time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore", category=gm.GridmixWarning):
            result = run_analysis(case)
    except Exception as error:  # Expected and unexpected errors both count as withheld numbers.
        return build_failed_answer(case, f"{type(error).__name__}: {error}", time.perf_counter() - start_time)
    numbers = {key: number for key in case.truths if (number := get_estimate(result, key))}
    reasons = {key: result.unsettled.get(key, "no value") for key in case.truths if key not in numbers}
    return Answer(numbers, reasons, time.perf_counter() - start_time)


class Worker:
    """One process, reused between cases and replaced after a timeout or a crash."""

    def __init__(self):
        self.executor = None

    def run_case(self, case, timeout):
        """Return the answer to `case`, which withholds every quantity after `timeout` seconds or a crash."""
        self.executor = self.executor or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        start_time = time.perf_counter()
        try:
            return self.executor.submit(compute_answer, case).result(timeout)
        except (TimeoutError, BrokenExecutor) as error:
            self.close()
            reason = (
                f"timeout={timeout:g} s exceeded" if isinstance(error, TimeoutError) else "process crashed"
            )
            return build_failed_answer(case, reason, time.perf_counter() - start_time)

    def close(self):
        if self.executor:
            self.executor.kill_workers()
            self.executor = None
