"""The size of a problem, as a count of operations. It limits which grids are visited.

The unit is one array entry read or written in order; 2e9 of them take about a second. The weights here are
part of the definition of the limits, so changing them changes printed digits. They are deliberately separate
from the rates in `costs`, which only choose among solvers and can be recalibrated freely.
"""

from gridmix.chain import Chain
from gridmix.costs import Work
from gridmix.solvers.curve import EVERY_STEP

# Of a typical analysis: its autocorrelations, a linear solve, the slow eigenpairs and the distance curve.
DEFAULT_STEP_COUNT = 1200
_SETUP_CALLS = 10_000
_SETUP_PASSES = 800  # over the cells, to evaluate the density, build a sampler's tables and take means

CHEAP_OPERATIONS = 2e9  # worth spending without knowing that the answer will improve


def count_operations(work: Work) -> float:
    """Return the weighted sum of the counts in `work`."""
    in_memory = work.dense * 0.06 + work.vector * 0.2 + work.streamed + work.scattered * 2
    return in_memory + work.stored * 100 + work.calls * 2000


def count_step_operations(chain: Chain) -> float:
    """Return the operations of one step of `chain` on its grid."""
    return count_operations(chain.operator.work)


def count_analysis_operations(
    chain: Chain, requested_steps: int = 0, base_steps: int = DEFAULT_STEP_COUNT
) -> float:
    """Return the operations of one analysis. Steps beyond `EVERY_STEP` are skipped, and so not counted."""
    setup = Work(calls=_SETUP_CALLS, streamed=_SETUP_PASSES * chain.grid.size)
    step_count = base_steps + min(requested_steps, EVERY_STEP)
    return count_operations(setup) + step_count * count_step_operations(chain)
