"""Suggestions for an unknown sampler or argument, with a conversion where other libraries differ."""

from collections.abc import Collection

from gridmix.formulas.hints import find_misspellings

_STEP_SIZE_NAMES = ("step_size", "stepsize", "epsilon", "eps", "dt", "h", "tau")
_SCALE_NAMES = ("sd", "sigma", "scale", "std", "proposal_sd")
_VARIANCE_NAMES = (
    "var",
    "variance",
    "cov",
    "covariance",
    "proposal_var",
    "proposal_variance",
    "proposal_cov",
)
_LEAPFROG_COUNT_NAMES = (
    "steps",
    "n_steps",
    "num_steps",
    "num_integration_steps",
    "num_leapfrog_steps",
    "n_leapfrog",
    "l",
)
_PATH_LENGTH_NAMES = ("path_length", "trajectory_length", "int_time")


def suggest_argument(sampler: str, name: str, valid_names: Collection[str]) -> str:
    """Return the start of a hint for the unknown argument `name`, or an empty string."""
    lowercase_name = name.lower()
    scale_name = next((valid for valid in ("step", "sd", "proposal_sd") if valid in valid_names), None)
    if sampler in ("mala", "ula") and lowercase_name in _STEP_SIZE_NAMES:
        return "step is the noise's sd, so for BlackJAX's step_size give step=sqrt(2*step_size); "
    if sampler == "hmc" and lowercase_name in _LEAPFROG_COUNT_NAMES:
        return "the number of leapfrog steps is leaps, and their size is step; "
    if sampler == "hmc" and lowercase_name in _PATH_LENGTH_NAMES:
        return f"give leaps={name}/step, rounded to a whole number; "
    if scale_name and sampler != "hmc" and lowercase_name in _VARIANCE_NAMES:
        return f"{scale_name} is a standard deviation, so give {scale_name}=sqrt({name}); "
    scale_synonyms = ("step", *_STEP_SIZE_NAMES, *(() if sampler == "hmc" else _SCALE_NAMES))
    if scale_name and lowercase_name in scale_synonyms:
        return f"did you mean {scale_name}? "
    return suggest_spelling(name, valid_names)


def suggest_spelling(name: str, valid_names: Collection[str]) -> str:
    """Suggest the valid name of which `name` is a typo, prefix or plural, or return an empty string."""
    matches = find_misspellings(name, valid_names) or [
        valid for valid in valid_names if (len(name) > 2 and valid.startswith(name)) or name == f"{valid}s"
    ]
    return f"did you mean {matches[0]}? " if matches else ""
