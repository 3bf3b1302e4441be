"""Sums of numbers that are stored as logarithms."""

import math

import numpy as np

from gridmix.arrays import Floats
from gridmix.grids.cell_function import BLOCK, blocks


def log(values: Floats) -> Floats:
    """Return the log of `values`, with −inf and no warning for 0."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def log_total(logs: Floats) -> float:
    """Return log Σ exp(`logs`), without allocating a temporary of their size."""
    if (maximum := float(logs.max())) == -math.inf:
        return maximum
    return maximum + math.log(math.fsum(np.exp(logs[block] - maximum).sum() for block in blocks(len(logs))))


def compute_logsumexp(logs: Floats, axis: int | tuple[int, ...]) -> Floats:
    """Return log Σ exp(`logs`) over `axis`, which is kept with length 1."""
    shifts = np.nan_to_num(logs.max(axis=axis, keepdims=True), neginf=0.0)
    return np.asarray(shifts + log(np.exp(logs - shifts).sum(axis=axis, keepdims=True)))


@np.errstate(over="ignore")
def normalise(logs: Floats) -> None:
    """Shift logs in place so that their exponentials sum to 1."""
    logs -= logs.max()  # first, so that a large constant cannot round the total
    logs -= log_total(logs)


@np.errstate(over="ignore")
def line_totals(logs: Floats, k: int) -> tuple[Floats, Floats]:
    """Return, for each line along axis `k`, its log total and the fraction of that in its largest cell."""
    cube = logs.reshape(math.prod(logs.shape[:k]), logs.shape[k], -1)
    maxima = cube.max(axis=1)
    shifts = np.where(maxima > -np.inf, maxima, 0.0)
    sums = np.zeros_like(maxima)
    for outer in blocks(len(cube), max(1, BLOCK // cube[0].size)):
        for inner in blocks(cube.shape[1], max(1, BLOCK // cube.shape[2])):
            part = cube[outer, inner] - shifts[outer, None]
            sums[outer] += np.exp(part, out=part).sum(axis=1)
    return (shifts + log(sums)).ravel(), 1 / np.maximum(sums, 1.0).ravel()


def over_windows(combine: np.ufunc, logs: Floats, length: int) -> Floats:
    """Reduce each sliding window of `length` logs by `combine`, in linear time, by block prefix scans."""
    count = len(logs) - length + 1
    tiled = np.pad(logs, (0, length - len(logs) % length), constant_values=-np.inf).reshape(-1, length)
    with np.errstate(over="ignore"):
        suffixes = combine.accumulate(tiled[:, ::-1], axis=1)[:, ::-1].ravel()
        prefixes = np.pad(
            combine.accumulate(tiled[:, :-1], axis=1), ((0, 0), (1, 0)), constant_values=-np.inf
        )
        return np.asarray(combine(suffixes[:count], prefixes.ravel()[length : length + count]))
