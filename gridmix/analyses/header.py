"""The fields that all results have in common."""

from typing import Any

from gridmix.analyses.long_run.ergodicity import describe_nonergodicity
from gridmix.operators.grid_operator import GridOperator

_BIAS_NOTE = (
    "the sampler does not keep the target, so it mixes to a law of its own, and distances are to that law"
)
_TRANSIENCE_NOTE = "it holds that law only until it strays far into a tail, from where it runs away for good"


def build_header(operator: GridOperator, *notes: str | None, **settings: object) -> dict[str, Any]:
    """Return the keyword arguments of `Result` that describe the chain, its grid and its target.

    `notes` and `settings` are added to those of the chain, except where they are None.
    """
    grid, target = operator.grid, operator.target
    axes = dict(zip(grid.names, grid.axes, strict=True))
    axis_settings = {"axes": {name: str(axis) for name, axis in axes.items()}}
    specified_settings = {key: value for key, value in settings.items() if value is not None}
    bias_note = None
    if operator.bias:
        bias_note = f"{_BIAS_NOTE}; {_TRANSIENCE_NOTE}" if operator.continuum.overshoots else _BIAS_NOTE
    return {
        "settings": operator.settings | axis_settings | specified_settings,
        "shape": grid.shape,
        "axes": tuple(
            {"name": name, "low": axis.low, "high": axis.high, "cells": axis.size}
            for name, axis in axes.items()
        ),
        "log_z": target.log_z,
        "cut_off": target.cut_off,
        "mode_search": target.mode_search,
        "row_count": target.row_count,
        "notes": (*target.notes, *filter(None, [describe_nonergodicity(operator), bias_note, *notes])),
    }
