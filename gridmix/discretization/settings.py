"""A sampler's parameters, as summaries and saved results record them."""

from gridmix.operators.kernel import format_setting
from gridmix.samplers.specification import Sampler
from gridmix.targets.target import describe


def build_settings(sampler: Sampler) -> dict[str, object]:
    """Return the name and the arguments of `sampler`. A number that all axes share is recorded once."""
    arguments = {name: _format(value) for name, value in sampler.arguments.items() if value is not None}
    return {"sampler": sampler.name, **arguments}


def _format(value: object) -> object:
    if not isinstance(value, tuple):
        return format_setting(value)
    if all(isinstance(item, int | float) for item in value):
        return value[0] if len(set(value)) == 1 else list(value)
    return [describe(item) for item in value]
