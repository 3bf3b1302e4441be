"""Validation of the arguments that the public functions share."""

from collections.abc import Sequence
from typing import cast

from gridmix import checks
from gridmix.chain import Chain
from gridmix.errors import InputError, LimitError
from gridmix.grids.cell_function import Definition, is_array
from gridmix.operators.kernel import Kernel

type Observe = Definition | Sequence[Definition] | None

_MIN_EPS = 1e-12  # about ten thousand times the unit roundoff


def checked_eps(eps: object) -> float:
    """Return `eps` as a float in [`_MIN_EPS`, 1)."""
    if not 0 < (value := checks.real(eps, "eps")) < 1:
        raise InputError(f"eps is {value:g}; give a distance strictly between 0 and 1")
    if value < _MIN_EPS:
        raise LimitError(f"eps is {value:g}, which rounding would swamp; give at least {_MIN_EPS:g}")
    return value


def list_observed_functions(chain: Chain, observe: Observe) -> list[Definition]:
    """Return the functions in `observe`. A list of numbers is the values of a single function."""

    def is_function(item: Definition) -> bool:
        return not is_array(item) or getattr(item, "shape", None) == chain.grid.shape

    if isinstance(observe, list | tuple) and all(map(is_function, observe)):
        return list(observe)
    return [] if observe is None else [cast(Definition, observe)]


def checked_chain(chain: object) -> Chain:
    """Return `chain`, which must be a `Chain`."""
    if not isinstance(chain, Chain):
        example = "gm.chain_of(kernel)" if isinstance(chain, Kernel) else "gm.gibbs(target)"
        raise InputError(f"a chain is needed, not a {type(chain).__name__}; make one with {example}")
    return chain
