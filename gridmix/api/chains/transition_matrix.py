"""The chain of a user's transition matrix."""

from collections.abc import Sequence

from gridmix.api.chains.matrix_validation import parse_transition_matrix
from gridmix.api.chains.validation import require_target
from gridmix.chain import Chain, chain_of
from gridmix.errors import InputError
from gridmix.grids.grid import Grid
from gridmix.operators.matrix import MatrixKernel, unknown_target
from gridmix.targets.target import Target


def from_matrix(
    matrix: object,
    *,
    target: Target | None = None,
    labels: Sequence[str] | None = None,
    normalise: bool = False,
    transpose: bool = False,
) -> Chain:
    """Return the chain of a transition matrix, whose row i is the distribution of the next state from i.

    Parameters
    ----------
    matrix
        An array, a data frame, a SciPy sparse matrix or the path of a file. Rows must sum to 1 within the
        rounding of their entries.
    target
        If given, the states are its cells in row-major order, and results keep its axes and pictures. If the
        matrix does not preserve it, the chain converges to another distribution, at the distance `bias`.
    labels
        The names of the states, if there is no `target`.
    normalise
        Divide each row by its sum, as counts and percentages need.
    transpose
        The columns, and not the rows, are the distributions.

    Returns
    -------
    Chain
        A chain on the grid of `target`, or else on an axis `x` that counts from 0.

    Examples
    --------
    >>> gm.from_matrix([[0.9, 0.1], [0.3, 0.7]]).target.law.round(2).tolist()
    [0.75, 0.25]
    """
    parsed = parse_transition_matrix(matrix, labels, normalise=normalise, transpose=transpose)
    if target is None:
        placeholder = unknown_target(Grid(x=parsed.axis), parsed.settings, notes=parsed.notes)
        return chain_of(MatrixKernel(placeholder, parsed.matrix))
    if (state_count := parsed.axis.size) != require_target(target).grid.size:
        raise InputError(
            f"the matrix has {state_count:,} states and the target {target.grid} cells; "
            "give a row for each cell"
        )
    if labels is not None:
        raise InputError("labels is given with a target, whose axes name the states; omit labels")
    target = target.fixed().replace(notes=target.notes + parsed.notes)
    return chain_of(MatrixKernel(target, parsed.matrix, str(parsed.settings["matrix"])))
