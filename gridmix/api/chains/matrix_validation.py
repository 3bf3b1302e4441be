"""Validation of a user's transition matrix, given in memory or in a file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array, issparse

from gridmix import checks
from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.grids.cell_function import as_array
from gridmix.grids.grid import Integers
from gridmix.limits import require_memory
from gridmix.tables.labels import Labels, match_labels
from gridmix.tables.matrices import MatrixFile, read_matrix
from gridmix.tables.numerals import typed_rounding
from gridmix.tables.table import stored_rounding
from gridmix.targets.target import describe

_MAX_SUM_TOLERANCE = 0.0101  # of a row's sum: 0.33 three times passes, 0.9 does not
_MIN_SUM_TOLERANCE = 1e-9  # for matrices that a solver or a matrix exponential has made
_FLOAT_ROUNDING = 1e-12  # what float64 arithmetic can leave in a row's sum, or in 1 minus that sum
_FLOAT32_ROUNDING = 1e-6
_BYTES_PER_STATE = 200
_NORMALISE_HINT = "add --normalise (normalise=True) to divide each row by its sum"


@dataclass(frozen=True)
class TransitionMatrix:
    """A row-stochastic matrix, the axis of its states, and the settings and notes that results record."""

    matrix: csr_array
    axis: Integers
    settings: dict[str, object]
    notes: tuple[str, ...]


def parse_transition_matrix(
    source: object, labels: Sequence[str] | None = None, *, normalise: bool = False, transpose: bool = False
) -> TransitionMatrix:
    """Return the matrix in `source`, whose rows must sum to 1 within the rounding of their entries."""
    loaded = read_matrix(source) if isinstance(source, str | os.PathLike) else _convert_array(source)
    matrix = loaded.matrix.T.tocsr() if transpose else loaded.matrix
    axis = Integers(0, matrix.shape[0] - 1, labels=loaded.labels if labels is None else labels)
    is_float32 = loaded.rounding > 0 and (matrix.data == matrix.data.clip(-1, 1).astype(np.float32)).all()
    float_error = _FLOAT32_ROUNDING if is_float32 else _FLOAT_ROUNDING
    # An entry typed as 0 may have been rounded too, so every column counts.
    tolerance = min(_MAX_SUM_TOLERANCE, _MIN_SUM_TOLERANCE + loaded.rounding * axis.size)
    orientation = _Orientation(axis, transpose)
    _clip_negative_entries(matrix, float_error, orientation)
    matrix.eliminate_zeros()
    sums = _compute_sums(matrix, 1)
    if not normalise:
        _require_unit_sums(matrix, sums, tolerance, orientation)
    elif len(invalid_rows := np.flatnonzero((sums == 0) | (sums == np.inf))):
        row = invalid_rows[0]
        raise InputError(
            f"{orientation.describe_row(row)} sums to {sums[row]:g}, so it cannot be normalised; "
            "put a 1 on its diagonal if the state is absorbing"
        )
    matrix.data /= np.repeat(sums, np.diff(matrix.indptr))
    flags = {name: True for name, is_set in (("normalise", normalise), ("transpose", transpose)) if is_set}
    settings = {"matrix": describe(source), **flags}
    return TransitionMatrix(matrix, axis, settings, _describe_rescaling(sums, float_error, orientation))


@dataclass(frozen=True)
class _Orientation:
    """The user's words for rows and columns, which are swapped if the matrix was transposed."""

    axis: Integers
    is_transposed: bool

    @property
    def row(self) -> str:
        return "column" if self.is_transposed else "row"

    @property
    def column(self) -> str:
        return "row" if self.is_transposed else "column"

    def describe_row(self, state: int) -> str:
        label = self.axis.labels[state] if self.axis.labels else state
        return f"{self.row} {state + 1} (state {checks.shown(label)})"


def _convert_array(source: Any) -> MatrixFile:
    if hasattr(source, "dims") and source.ndim == 2:
        source = source.to_pandas()
    sides = _get_frame_labels(source) if hasattr(source, "columns") else [None, None]
    source = source.to_numpy() if hasattr(source, "to_numpy") else source
    rounding = stored_rounding(source.dtype) if getattr(source, "dtype", "O") != "O" else 0.0
    source = source if issparse(source) else as_array(source, "the matrix")
    if source.ndim != 2 or source.shape[0] != source.shape[1] or not source.shape[0]:
        raise InputError(f"the matrix has shape {source.shape}; give one row and one column per state")
    require_memory(_BYTES_PER_STATE * source.shape[0], f"a chain of {source.shape[0]:,} states", "use fewer")
    labels, order = match_labels(*sides)
    matrix = csr_array(source if issparse(source) else source[:, order], dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    if (
        np.isfinite(entries := matrix.data).all()
        and (abs(_compute_sums(matrix, 1) - 1) > _FLOAT_ROUNDING).any()
    ):
        rounding = max(rounding, typed_rounding(entries, lambda index: str(entries[index])))
    return MatrixFile(matrix, labels, rounding)


def _get_frame_labels(frame: Any) -> list[Labels | None]:
    """Return the row and column labels. pandas' default 0, 1, … is kept only to order the other side."""
    sides = [tuple(map(str, side)) for side in (getattr(frame, "index", ()), frame.columns)]
    if sides[0] != sides[1] and sorted(sides[0]) == sorted(sides[1]):
        return [*sides]
    return [None if side == tuple(map(str, range(len(side)))) else side for side in sides]


def _compute_sums(matrix: csr_array, axis: int) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(matrix.sum(axis=axis))


def _clip_negative_entries(matrix: csr_array, float_error: float, orientation: _Orientation) -> None:
    """Set entries within `float_error` below 0 to 0, and refuse other negative or non-finite entries."""
    if (is_valid := np.isfinite(matrix.data) & (matrix.data >= -float_error)).all():
        np.maximum(matrix.data, 0, out=matrix.data)
        return
    diagonal = matrix.diagonal()
    has_generator_signs = np.isfinite(matrix.data).all() and (diagonal < 0).sum() == (matrix.data < 0).sum()
    max_sums = _MAX_SUM_TOLERANCE * abs(diagonal)
    if has_generator_signs and any((abs(_compute_sums(matrix, axis)) <= max_sums).all() for axis in (0, 1)):
        raise InputError(
            "the diagonal is minus the sum of the other entries, so this is a rate matrix Q; "
            f"give scipy.linalg.expm(h*Q) for steps of time h, or the uniformised I + Q/{-diagonal.min():g}"
        )
    index = int(is_valid.argmin())
    row = int(np.searchsorted(matrix.indptr, index, side="right")) - 1
    raise InputError(
        f"{orientation.describe_row(row)} has {matrix.data[index]:g} "
        f"in {orientation.column} {matrix.indices[index] + 1}; "
        "give probabilities"
    )


def _require_unit_sums(matrix: csr_array, sums: Floats, tolerance: float, orientation: _Orientation) -> None:
    """Refuse row `sums` that differ from 1 by over `tolerance`, and name the likely cause."""
    if not len(invalid_rows := np.flatnonzero(abs(sums - 1) > tolerance)):
        return
    column_sums = _compute_sums(matrix, 0)
    transpose_hint = "omit --transpose" if orientation.is_transposed else "add --transpose (transpose=True)"
    if (abs(column_sums - 1) <= tolerance).all():
        raise InputError(
            f"the {orientation.column}s sum to 1 and the {orientation.row}s do not, "
            f"so the matrix is transposed; {transpose_hint}"
        )
    if (abs(sums / 100 - 1) <= _MAX_SUM_TOLERANCE).all():
        raise InputError(
            f"the {orientation.row}s sum to 100, so the entries are percentages; {_NORMALISE_HINT}"
        )
    if (abs(column_sums / 100 - 1) <= _MAX_SUM_TOLERANCE).all():
        raise InputError(
            f"the {orientation.column}s sum to 100, so the entries are transposed percentages; "
            f"{transpose_hint} and add --normalise"
        )
    others = f", nor do {len(invalid_rows) - 1} more" if len(invalid_rows) > 1 else ""
    row = invalid_rows[0]
    problem = f"{orientation.describe_row(row)} sums to {sums[row]:.9g} and not to 1{others}"
    if sums.max() > 1 and (matrix.data == np.rint(matrix.data)).all():
        raise InputError(f"the entries are integers, like counts: {problem}; {_NORMALISE_HINT}")
    raise InputError(f"{problem}; correct it" + (f", or {_NORMALISE_HINT}" if sums[row] else ""))


def _describe_rescaling(sums: Floats, float_error: float, orientation: _Orientation) -> tuple[str, ...]:
    """Return a note on the rows whose `sums` differed from 1 by more than `float_error`."""
    errors = abs(sums - 1)
    if not (count := int((errors > float_error).sum())):
        return ()
    if errors.max() > _MAX_SUM_TOLERANCE:
        return (
            f"each {orientation.row} was divided by its sum; "
            f"the sums were from {sums.min():g} to {sums.max():g}",
        )
    worst = int(errors.argmax())
    subject = f"1 {orientation.row} was" if count == 1 else f"{count:,} {orientation.row}s were"
    return (
        f"{subject} rescaled to sum to 1; the largest deviation was in {orientation.describe_row(worst)}, "
        f"by {errors[worst]:.3g} (its sum was {sums[worst]:.13g})",
    )
