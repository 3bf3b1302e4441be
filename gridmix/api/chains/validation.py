"""Validation of the arguments that the samplers share."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from gridmix import checks
from gridmix.errors import InputError, LimitError
from gridmix.sampler_properties import Expression
from gridmix.targets.target import Target
lazy from gridmix.samplers.transitions import Gradient
lazy from gridmix.tuning import MAX_STEP_SIZE

type GradientArgument = Expression | Sequence[Expression] | None


def require_target(target: object, sampler_name: str = "", max_axis_count: int | None = None) -> Target:
    """Return `target` if it is a `Target` with at most `max_axis_count` axes, and refuse anything else."""
    if not isinstance(target, Target):
        raise InputError(
            f"a sampler needs a Target, not {checks.shown(target)}; make one with gm.Target or gm.models"
        )
    if max_axis_count is not None and (axis_count := len(target.grid.axes)) > max_axis_count:
        raise LimitError(
            f"{sampler_name} takes at most {max_axis_count} axes, and this target has {axis_count}; "
            "use gibbs, metropolis or slice"
        )
    return target


def broadcast_to_axes(target: Target, value: object, parameter: str) -> list[object]:
    """Return one item of `value` per axis. A single item applies to all axes."""
    items, names = checks.listed(value), target.grid.names
    if len(items) not in (1, len(names)):
        raise InputError(
            f"{parameter} has {len(items)} values; give one, or one for each of {', '.join(names)}"
        )
    return items * (len(names) // len(items))


def parse_step_sizes(target: Target, value: object, parameter: str = "step") -> tuple[float, ...] | None:
    """Return one step size per axis, or None if `value` is None."""
    if value is None:
        return None
    step_sizes = tuple(
        checks.positive(item, parameter) for item in broadcast_to_axes(target, value, parameter)
    )
    for step_size in step_sizes:
        if not 1 / MAX_STEP_SIZE <= step_size <= MAX_STEP_SIZE:
            raise InputError(
                f"{parameter}={step_size:g} is outside [{1 / MAX_STEP_SIZE:g}, {MAX_STEP_SIZE:g}]; "
                "give a value near the target's standard deviation"
            )
    return step_sizes


def parse_gradient(
    target: Target, gradient: GradientArgument, sampler_name: str, *, needs_function: bool = False
) -> Gradient | None:
    """Return the user's `gradient` as one expression per axis, and refuse a target that can have none.

    A table is accepted with a `gradient`, unless the sampler `needs_function` values between the cells.
    """
    grid = target.grid
    if integer_axes := [name for axis, name in enumerate(grid.names) if axis not in grid.intervals]:
        raise InputError(
            f"{sampler_name} needs a gradient, and the axis {integer_axes[0]} holds integers; "
            "use rwm or gibbs"
        )
    if not target.is_function and (gradient is None or needs_function):
        raise InputError(
            f"{sampler_name} needs the density between the cells, which a table does not give; "
            "give a formula or function, or use rwm"
        )
    if gradient is None:
        return None
    partials: list[Expression]
    if callable(gradient):
        partials = [_select_component(gradient, axis, grid.names) for axis in range(len(grid.axes))]
    else:
        partials = [gradient] if isinstance(gradient, str) else checks.listed(gradient)
    if len(partials) != len(grid.axes) or not all(
        isinstance(item, str) or callable(item) for item in partials
    ):
        raise InputError(
            f"gradient={checks.shown(gradient)} does not define one partial derivative per axis; "
            f"give a function, or a list with a formula for each of {', '.join(grid.names)}"
        )
    heaviest_cell = np.array([target.density.log_masses.argmax()])
    for partial in partials:
        target.field(partial, "the gradient").at(heaviest_cell)
    return tuple(partials)


def _select_component(
    function: Callable[..., ArrayLike], axis: int, names: tuple[str, ...]
) -> Callable[..., ArrayLike]:
    @functools.wraps(function)  # keeps the signature, by whose names the axes are passed
    def compute_component(*point: ArrayLike) -> ArrayLike:
        result = function(*point)
        if len(names) == 1 and not isinstance(result, tuple | list):
            return result
        components: list[ArrayLike] = checks.listed(result)
        if len(components) != len(names):
            raise ValueError(f"it must return one value for each of {', '.join(names)}")
        return components[axis]

    return compute_component
