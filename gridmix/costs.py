"""The cost model: estimated running times, and the budgets that limit them.

Costs select the method, and every method must meet the same tolerance. Budgets also decide when a result is
reported as a range or withheld.

Other modules count their operations as `Work`, and only this module converts counts to seconds. The rates are
for one core, so that no selection depends on the number of threads.
"""

from dataclasses import dataclass

# Budgets, in estimated seconds.
MIN_ALLOWANCE = 2e-4  # the first round of plain steps, and the minimum for a method that is retried
THREAD = 1e-4  # the minimum work per thread in a parallel loop
UNNOTICED = 0.02  # the extra cost allowed for a more accurate method; the interval between checks for Ctrl-C
EXTRA = 0.3  # for an optional result, such as the relaxation time of a run
CHEAP = 1.0  # for speculative work, which may improve a result
RETRY = 10.0  # for further plain steps, after which a failed method may succeed
SEARCH = 60.0  # for work whose fallback is a range or a withheld result
LONGEST = 600.0  # for setting up any one method
WEEK = 7 * 86_400.0  # plain steps that would take longer are not started


@dataclass(frozen=True)
class Work:
    """Operation counts by kind, from which gridmix estimates a running time.

    A `Kernel` may declare the `work` of one `push`, which guides the selection of solvers and grids.
    Instances can be added, and multiplied by a number.

    Parameters
    ----------
    calls : float, default 0
        Calls from Python into NumPy or a compiled loop.
    dense : float, default 0
        Multiply-adds in a matrix product or a convolution, on data in registers.
    vector : float, default 0
        Vectorised operations on data in the cache.
    streamed : float, default 0
        Array entries that are read or written in order, as by one NumPy operation.
    scattered : float, default 0
        Entries that are accessed through an index, as in a sparse product.
    stored : float, default 0
        Entries of a sparse matrix that SciPy builds.

    Examples
    --------
    >>> work = gm.Work(calls=3) + gm.Work(streamed=1000) * 2
    >>> work.calls, work.streamed
    (3, 2000)
    """

    calls: float = 0
    dense: float = 0
    vector: float = 0
    streamed: float = 0
    scattered: float = 0
    stored: float = 0

    def __add__(self, other: Work) -> Work:
        return Work(
            *(left + right for left, right in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def __mul__(self, factor: float) -> Work:
        return Work(*(factor * count for count in vars(self).values()))

    @property
    def seconds(self) -> float:
        """The estimated running time on one core."""
        return seconds(**vars(self))


# The seconds per operation of each kind.
RATES = Work(calls=1e-6, dense=3e-11, vector=1e-10, streamed=5e-10, scattered=1e-9, stored=5e-8)


def seconds(
    *,
    calls: float = 0,
    dense: float = 0,
    vector: float = 0,
    streamed: float = 0,
    scattered: float = 0,
    stored: float = 0,
) -> float:
    """Return the estimated running time of these operation counts, which are the fields of `Work`."""
    return (
        RATES.calls * calls
        + RATES.dense * dense
        + RATES.vector * vector
        + RATES.streamed * streamed
        + RATES.scattered * scattered
        + RATES.stored * stored
    )


class BudgetExceededError(Exception):
    """A solver has exceeded its allowance.

    `required_cost` is the solver's estimate of the seconds that it needs, or 0 if it has none.
    """

    def __init__(self, required_cost: float = 0.0) -> None:
        super().__init__(required_cost)
        self.required_cost = required_cost
