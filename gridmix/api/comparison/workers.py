"""Serial or parallel execution of independent tasks, isolating any that raises or kills its worker."""

import gc
import os
import signal
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, as_completed

lazy import loky

from gridmix import checks, progress
from gridmix.errors import InputError

_THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
_MAX_WORKERS_PER_CORE = 4  # bounds the number of processes, whatever `jobs` is

# Receives the index of an input, and its output or the exception that its future raised.
type OutputCallback[Output] = Callable[[int, Output | BaseException], None]


def validate_executor(executor: object) -> Executor | None:
    """Return `executor` as a `concurrent.futures.Executor`, or None if it is None."""
    if hasattr(executor, "get_executor"):  # a Dask client, whose futures `as_completed` does not accept
        executor = executor.get_executor()
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor is {checks.shown(executor)}; give a concurrent.futures.Executor or a Dask client, "
            "or use jobs"
        )
    return executor


def run_tasks[Input, Output](
    task: Callable[[Input], Output],
    inputs: Sequence[Input],
    on_output: OutputCallback[Output],
    executor: Executor | None,
    jobs: int,
) -> None:
    """Run `task` on each of `inputs`, and call `on_output` as each completes.

    The tasks run on `executor` if there is one, and otherwise in up to `jobs` processes.
    """
    if executor is not None:
        _run_on_executor(executor, task, dict(enumerate(inputs)), on_output, cancel_on_error=True)
    elif (worker_count := min(jobs, len(inputs))) > 1:
        _run_in_processes(worker_count, task, inputs, on_output)
    else:
        for index, task_input in enumerate(inputs):
            progress.known("rows", f"row {index + 1} of {len(inputs)} is running")
            on_output(index, task(task_input))
            gc.collect(0)  # the command line rarely collects garbage, and the row's chain may be large


def compute_thread_limits(core_count: int) -> dict[str, str]:
    """Return the thread-count variables of a worker: `core_count`, or the environment's value if lower."""
    limits = {}
    for name in _THREAD_VARIABLES:
        # A BLAS library reads OMP_NUM_THREADS if its specific variable is not set.
        fallback = "" if name == "NUMBA_NUM_THREADS" else os.environ.get("OMP_NUM_THREADS", "")
        setting = os.environ.get(name, fallback).partition(",")[0].strip()
        user_limit = int(setting) if setting.isdecimal() else 0
        limits[name] = str(min(core_count, user_limit or core_count))
    return limits


def _run_task[Input, Output](
    task: Callable[[Input], Output], task_input: Input, _submission_id: str
) -> Output:
    """Return `task(task_input)`. A unique `_submission_id` stops Dask from reusing an equal call's result."""
    return task(task_input)


def _run_on_executor[Input, Output](
    executor: Executor,
    task: Callable[[Input], Output],
    inputs: Mapping[int, Input],
    on_output: OutputCallback[Output],
    *,
    cancel_on_error: bool,
) -> None:
    """Submit all `inputs` and wait for them. With `cancel_on_error`, an interrupt cancels pending tasks."""
    index_by_future = {}
    for index, task_input in inputs.items():
        try:
            index_by_future[executor.submit(_run_task, task, task_input, uuid.uuid4().hex)] = index
        except Exception as error:  # the pool is broken, or the input cannot be serialised
            on_output(index, error)
    try:
        for completed_count, future in enumerate(as_completed(index_by_future), start=1):
            exception = CancelledError() if future.cancelled() else future.exception()
            on_output(index_by_future[future], future.result() if exception is None else exception)
            progress.known("rows", f"{completed_count} of {len(index_by_future)} rows are done")
    except BaseException:
        if cancel_on_error:
            for future in index_by_future:
                future.cancel()
        raise


def _run_in_processes[Input, Output](
    worker_count: int,
    task: Callable[[Input], Output],
    inputs: Sequence[Input],
    on_output: OutputCallback[Output],
) -> None:
    """Run the tasks in a process pool.

    A worker that dies breaks the whole pool, so each task that was lost is retried in a separate pool.
    """
    lost_indices = []

    def record_output(index: int, output: Output | BaseException) -> None:
        if isinstance(output, BrokenExecutor):
            lost_indices.append(index)
        on_output(index, output)

    worker_count = min(worker_count, _MAX_WORKERS_PER_CORE * loky.cpu_count())
    _run_in_pool(worker_count, task, dict(enumerate(inputs)), record_output)
    for index in lost_indices:
        _run_in_pool(1, task, {index: inputs[index]}, on_output)


def _run_in_pool[Input, Output](
    worker_count: int,
    task: Callable[[Input], Output],
    inputs: Mapping[int, Input],
    on_output: OutputCallback[Output],
) -> None:
    environment = compute_thread_limits(max(1, loky.cpu_count() // worker_count))
    # The workers ignore SIGINT: the parent receives it too, and kills them.
    executor = loky.ProcessPoolExecutor(
        worker_count, env=environment, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
    )
    try:
        # loky cannot shut down a pool that has cancelled futures.
        _run_on_executor(executor, task, inputs, on_output, cancel_on_error=False)
    finally:
        executor.shutdown(kill_workers=True)
