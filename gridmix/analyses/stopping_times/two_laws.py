"""The TV distance and the couplings of two explicit distributions."""

import numpy as np
from numpy.typing import ArrayLike

from gridmix.arrays import Floats
from gridmix.errors import InputError
from gridmix.grids.cell_function import as_array
from gridmix.limits import require_memory
from gridmix.operators.coupled_move import joint_laws


def tv_distance(first: ArrayLike, second: ArrayLike) -> float:
    """Return the total variation distance between two distributions, which is half their L1 distance.

    Parameters
    ----------
    first, second : array_like
        Probability masses, of the same shape. They are not normalised.

    Returns
    -------
    float
        The largest difference between the probabilities that they assign to one event.

    Examples
    --------
    >>> gm.tv_distance([0.5, 0.5, 0], [0.25, 0.5, 0.25])
    0.25
    """
    first_masses, second_masses = as_array(first, "first"), as_array(second, "second")
    if first_masses.shape != second_masses.shape:
        raise InputError(
            f"first has shape {first_masses.shape} and second has shape {second_masses.shape}; "
            "give both on the same cells"
        )
    return float(np.abs(first_masses - second_masses).sum() / 2)


def optimal_coupling(first: ArrayLike, second: ArrayLike) -> Floats:
    """Return the maximal coupling of two distributions.

    The two variables are equal with probability 1 − TV. Otherwise they are independent draws from the
    residual of each distribution.

    Parameters
    ----------
    first, second : array_like
        Probability vectors of the same length n.

    Returns
    -------
    numpy.ndarray
        The n × n joint distribution, whose row sums are `first` and whose column sums are `second`.

    Examples
    --------
    >>> gm.optimal_coupling([0.5, 0.5, 0], [0, 0.5, 0.5])
    array([[0. , 0. , 0.5],
           [0. , 0.5, 0. ],
           [0. , 0. , 0. ]])
    """
    return _build_joint_distribution(first, second, "maximal")


def monotone_coupling(first: ArrayLike, second: ArrayLike) -> Floats:
    """Return the monotone coupling of two distributions.

    Both variables are obtained from one uniform variate, through their inverse distribution functions.

    Parameters
    ----------
    first, second : array_like
        Probability vectors of the same length n.

    Returns
    -------
    numpy.ndarray
        The n × n joint distribution, whose row sums are `first` and whose column sums are `second`.

    Examples
    --------
    >>> gm.monotone_coupling([0.5, 0.5, 0], [0, 0.5, 0.5])
    array([[0. , 0.5, 0. ],
           [0. , 0. , 0.5],
           [0. , 0. , 0. ]])
    """
    return _build_joint_distribution(first, second, "monotone")


def _build_joint_distribution(first: ArrayLike, second: ArrayLike, coupling: str) -> Floats:
    rows, columns = _validate_probabilities(first, "first"), _validate_probabilities(second, "second")
    if len(rows) != len(columns):
        raise InputError(
            f"first has length {len(rows)} and second has length {len(columns)}; "
            "give each a probability for every point"
        )
    require_memory(24 * len(rows) ** 2, f"the joint distribution of {len(rows):,} points", "use fewer")
    return np.asarray(joint_laws(rows[None], columns[None], coupling)[0])


def _validate_probabilities(values: ArrayLike, parameter: str) -> Floats:
    """Return `values` as a probability vector, renormalised to remove rounding errors."""
    masses = as_array(values, parameter)
    if masses.ndim != 1:
        raise InputError(
            f"{parameter} has shape {masses.shape}; give a one-dimensional list of probabilities"
        )
    is_valid = (masses >= 0) & (masses < 2)  # the upper limit keeps the sum finite
    if not is_valid.all():
        raise InputError(
            f"{parameter} has the entry {masses[~is_valid][0]:.7g}; give probabilities in [0, 1]"
        )
    if abs((total := masses.sum()) - 1) >= 1e-6:
        raise InputError(f"{parameter} sums to {total:.7g}; give probabilities that sum to 1")
    return np.asarray(masses / total)
