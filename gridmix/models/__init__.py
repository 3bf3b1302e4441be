"""The built-in targets and chains. The first line of each docstring is its entry in `gridmix models`."""

lazy from gridmix.models.finite import diagonal_scalar, hypercube_weight
lazy from gridmix.models.spins import hypercube, ising
lazy from gridmix.models.targets import (
    banana,
    beta_binomial,
    chain_diagonal,
    diagonal,
    funnel,
    mixture,
    normal,
    product,
    witch_hat,
)

__all__ = [
    "banana",
    "beta_binomial",
    "chain_diagonal",
    "diagonal",
    "diagonal_scalar",
    "funnel",
    "hypercube",
    "hypercube_weight",
    "ising",
    "mixture",
    "normal",
    "product",
    "witch_hat",
]
