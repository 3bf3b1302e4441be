"""The reference distribution of `check`, with an estimate of its discretisation error.

A million draws can detect an error of 0.1% in a bin, which is less than one grid leaves. So the distribution
is computed on nested grids, each twice as fine as the last, pooled into the blocks of one mesh, and
extrapolated to cells of width 0 (Richardson). The test allows for the error that may remain.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise, product

import numpy as np

from gridmix import progress
from gridmix.api.comparison.check_mesh import Mesh, build_mesh, compute_stencil
from gridmix.arrays import Floats
from gridmix.chain import Chain
from gridmix.errors import GridmixError, LimitError
from gridmix.grids.request import GridRequest, tail_of
from gridmix.limits import fits, require_memory
from gridmix.refinement.loop import Estimate, Refinement, Status
from gridmix.refinement.operation_counts import CHEAP_OPERATIONS, count_step_operations
from gridmix.refinement.richardson import MIDPOINT_ORDER, compute_richardson_correction
from gridmix.solvers.choice import Chooser
from gridmix.solvers.stepper import Stepper
from gridmix.targets.start import KEYWORDS, Point, start_of, start_point
from gridmix.targets.target import Target

type Subject = Chain | Target

LOST_DRAWS = 0.02  # the largest expected number of draws beyond an adaptive range

_MAX_CELLS = 2**24  # of a finer grid
_BYTES_PER_CELL = 100
_CHI_SQUARE_TOLERANCE = 0.25  # an error that adds less than this to χ² is not worth another grid
_MAX_HALVINGS = 4  # an error that survives these is the kernel's own, as from HMC's quadrature
_MAX_OPERATIONS = 6.7e9  # for the third and each later grid
_SETUP_STEPS = 200  # building a kernel's tables takes about as many operations as these steps
_MAX_COUNTED_STEPS = 1_000  # longer runs use eigenpairs or squaring
_FINENESS_FACTORS = (1.0, 0.7, 0.5)  # tried in turn on an adaptive grid that is too large to halve
_DEPTH_FACTOR = 1.1  # by which an adaptive range's depth grows until it loses at most `LOST_DRAWS`
_MAX_RELATIVE_ERROR = 0.3  # beyond which a block's mass counts as unknown


@dataclass(frozen=True)
class Reference:
    """The mass of each block of a mesh.

    `error` is the signed error that the extrapolation may have left, or None if `law` is exact. A block's
    mass may be negative by that much.
    """

    target: Target
    mesh: Mesh
    law: Floats
    error: Floats | None = None

    @property
    def lost(self) -> float:
        """The approximate largest mass that is missing, beyond an adaptive range or in unresolved tails.

        A quadrature has no nodes in the extreme tail. That is assumed to hold as much as the part just before
        it, on whose mass the grids disagree.
        """
        tail_mass = self.target.is_chosen * _compute_tail_mass(self.target.request, len(self.mesh.shape))
        if self.error is None:
            return tail_mass
        errors = abs(self.error)
        return tail_mass + float(errors[errors > _MAX_RELATIVE_ERROR * abs(self.law)].sum())


@dataclass(frozen=True)
class Experiment:
    """Where the user's chains start and how many steps they take. `point` is the start, if it is a point."""

    start: object
    steps: int
    point: tuple[float, ...] | None

    @classmethod
    def from_start(cls, chain: Chain, start: object, steps: int) -> Experiment:
        """Resolve a start that depends on the grid of `chain`: a keyword for a cell, an array or a file."""
        if (point := start_point(chain.target, start)) is not None:
            return cls(start, steps, point)
        if isinstance(initial := start_of(chain.equilibrium, start), Point):
            return cls(point := chain.grid.point(initial.cell), steps, point)
        fits_any_grid = callable(start) or (isinstance(start, str) and start.strip() in KEYWORDS)
        return cls(start if fits_any_grid else initial.make().reshape(chain.grid.shape), steps, None)

    @property
    def cell_masses(self) -> Floats | None:
        """The start, if it is given cell by cell."""
        return self.start if self.point is None and isinstance(self.start, np.ndarray) else None

    def list_points_to_cover(self, target: Target) -> list[tuple[float, ...]]:
        """Return the start, or the corners of the range of a starting density."""
        if self.point is None and callable(self.start) and target.is_unbounded:
            grid = Target(target.given, density=self.start).grid
            return list(product(*((axis.low, axis.high) for axis in grid.axes)))
        return [self.point] if self.point else []


def compute_references(subject: Subject, experiment: Experiment | None, draw_count: int) -> list[Reference]:
    """Return the target, or the chain's distribution after `experiment`, accurate enough for `draw_count`.

    If the user fixed the cells of an interval there are two: the continuous one, and that on those cells.
    """
    if subject.is_chosen and (experiment is None or experiment.cell_masses is None):
        subject, finer = _build_adaptive_grids(subject, experiment, draw_count)
    else:
        finer = _build_finer(subject)
    target, point = _get_target(subject), experiment.point if experiment else None
    require_memory(_BYTES_PER_CELL * target.grid.size, f"a check on {target.grid} cells", "use fewer cells")
    if point:
        start_of(target, point)  # raises if the point is off the grid
    mesh, estimates = build_mesh(target.grid, point, is_shared=finer is not None), []
    if finer is not None:
        estimates.append(_Extrapolation(mesh, subject, finer, experiment, draw_count).run()["law"])
    if finer is None or not subject.is_chosen:
        masses = mesh.pool(_compute_masses(subject, experiment, is_shared=False))
        estimates.append(Estimate(masses, np.zeros_like(masses), Status.EXACT))
    return [
        Reference(target, mesh, estimate.value, None if estimate.status is Status.EXACT else estimate.error)
        for estimate in estimates
    ]


class _Extrapolation(Refinement[Subject, str, Estimate]):
    """The limit of the blocks' masses as the cells are halved. Its error is signed, as the test needs."""

    def __init__(
        self, mesh: Mesh, coarse: Subject, finer: Subject, experiment: Experiment | None, draw_count: int
    ) -> None:
        self._mesh, self._experiment, self._draw_count = mesh, experiment, draw_count
        self._masses: list[Floats] = []
        self.solve(coarse)
        self.solve(finer)

    def solve(self, discretization: Subject) -> None:
        if self._masses:
            progress.report(f"finding the law on {discretization.grid} cells")
        self._masses.append(
            self._mesh.pool(_compute_masses(discretization, self._experiment, is_shared=True))
        )
        self._finest = discretization

    def estimate(self) -> dict[str, Estimate]:
        *earlier, value = (
            fine + compute_richardson_correction(fine - coarse, 2, MIDPOINT_ORDER)
            for coarse, fine in pairwise(self._masses[-3:])
        )
        # With two grids, the change is the coarser grid's whole error. Extrapolation leaves at most half of
        # that, which is the case of a first-order error, as at a jump in the density.
        error = value - earlier[0] if earlier else (value - self._masses[0]) / 2
        return {"law": Estimate(value / value.sum(), error, Status.ESTIMATED)}

    def refine(self, estimates: Mapping[str, Estimate]) -> Subject | None:
        variances = abs(self._masses[-1]) + 1 / self._draw_count
        chi_square = self._draw_count * (estimates["law"].error ** 2 / variances).sum()
        if chi_square < _CHI_SQUARE_TOLERANCE or len(self._masses) > _MAX_HALVINGS:
            return None
        finer = _build_finer(self._finest)
        if isinstance(finer, Chain) and self._experiment:
            step_count = _SETUP_STEPS + min(self._experiment.steps, _MAX_COUNTED_STEPS)
            return finer if step_count * count_step_operations(finer) < _MAX_OPERATIONS else None
        return finer


def _get_target(subject: Subject) -> Target:
    return subject.target if isinstance(subject, Chain) else subject


def _build_finer(subject: Subject) -> Subject | None:
    """Return `subject` with every cell halved; None if it has no finer grid, or that is too large."""
    cell_count = subject.grid.size * 2 ** len(subject.grid.intervals)
    if not subject.grid.intervals or cell_count > _MAX_CELLS or not fits(_BYTES_PER_CELL * cell_count):
        return None
    try:
        finer = _halve_cells(subject)
    except GridmixError:
        return None
    return None if isinstance(finer, Chain) and count_step_operations(finer) > CHEAP_OPERATIONS else finer


def _halve_cells(subject: Subject) -> Subject:
    if isinstance(subject, Target) or not subject.target.is_function:
        return subject.refined(2)
    # A kernel that is built by quadrature, as HMC is, takes more nodes as the fineness grows.
    request = replace(subject.target.request, fineness=2 * subject.target.request.fineness)
    return subject.on(subject.target.refined(2).replace(request=request))


def _build_adaptive_grids(
    subject: Subject, experiment: Experiment | None, draw_count: int
) -> tuple[Subject, Subject | None]:
    """Return `subject` on a grid that covers the start and nearly every draw, and on that grid halved."""
    request, target = subject.request, _get_target(subject)
    if experiment:
        request = replace(request, points=(*experiment.list_points_to_cover(target), *request.points))
    deeper = request
    while draw_count * _compute_tail_mass(deeper, len(subject.grid.axes)) > LOST_DRAWS:
        deeper = replace(deeper, depth=deeper.depth * _DEPTH_FACTOR)
    # A thin, curved ridge cannot be followed far; the test allows for the mass that is lost.
    with suppress(LimitError):
        target.regridded(deeper)
        request = deeper
    for factor in _FINENESS_FACTORS:
        coarse = subject.regridded(replace(request, fineness=factor * request.fineness))
        if (finer := _build_finer(coarse)) is not None or not coarse.grid.intervals:
            return coarse, finer
    raise LimitError(
        f"the check needs a finer grid than {coarse.grid} cells, which is too large; use fewer axes"
    )


def _compute_tail_mass(request: GridRequest, axis_count: int) -> float:
    return 2 * axis_count * tail_of(request, axis_count)


def _mark_start_cells(chain: Chain, point: tuple[float, ...]) -> Chain:
    """Return `chain` on the same cells, with the stencil of `point` as the starts in its grid request."""
    stencils = map(compute_stencil, chain.grid.axes, point, strict=True)
    coordinates = [
        axis.values(cells[weights != 0])
        for axis, (cells, weights) in zip(chain.grid.axes, stencils, strict=True)
    ]
    request = replace(chain.target.request, points=tuple(product(*coordinates)))
    return chain.on(chain.target.replace(request=request))


def _compute_masses(subject: Subject, experiment: Experiment | None, *, is_shared: bool) -> Floats:
    """Return the mass of every cell. If `is_shared`, a point start is interpolated between midpoints."""
    if experiment is None or isinstance(subject, Target):
        return _get_target(subject).law
    point, chain = experiment.point, subject
    if point and is_shared and chain.target.is_function:
        chain = _mark_start_cells(chain, point)
    grid, operator, chooser = chain.grid, chain.operator, Chooser(chain.operator)

    def propagate(start: object) -> Floats:
        initial = start_of(chain.equilibrium if isinstance(start, str) else chain.target, start)
        if not experiment.steps:
            return initial.make().reshape(grid.shape)
        state = chooser.state_at(Stepper(operator, operator.begin(initial)), experiment.steps)
        return operator.law(np.maximum(state, 0.0))

    if (cell_masses := experiment.cell_masses) is not None:
        return propagate(np.kron(cell_masses, np.ones(np.array(grid.shape) // cell_masses.shape)))
    if point is None or not is_shared:
        return propagate(point or experiment.start)
    cells, weights = zip(*map(compute_stencil, grid.axes, point, strict=True), strict=True)
    signed = np.zeros(grid.shape)
    signed[np.ix_(*cells)] = reduce(np.multiply.outer, weights)
    if (chain.target.density.at(np.flatnonzero(signed)) == -math.inf).any():
        return propagate(point)  # at the support's edge; the difference between grids shows the error
    # Propagation is linear in the start, so the negative weights can be run as a distribution of their own.
    parts = ((sign, np.maximum(sign * signed, 0.0)) for sign in (1, -1))
    return np.asarray(sum(sign * part.sum() * propagate(part) for sign, part in parts if part.any()))
