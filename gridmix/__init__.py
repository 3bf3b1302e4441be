"""Exactly how fast an MCMC sampler converges: its whole law on a grid, with no sampling."""

lazy from gridmix import models, plot, progress
lazy from gridmix.analyses.stopping_times.two_laws import monotone_coupling, optimal_coupling, tv_distance
lazy from gridmix.api.chains.combinations import cycle, mix
lazy from gridmix.api.chains.samplers import (
    barker,
    hastings,
    hmc,
    independence,
    mala,
    rwm,
    slice_sampler,
    ula,
)
lazy from gridmix.api.chains.scans import gibbs, metropolis
lazy from gridmix.api.chains.transition_matrix import from_matrix
lazy from gridmix.api.comparison.check import check
lazy from gridmix.api.comparison.check_result import Check
lazy from gridmix.api.comparison.compare import Comparison
lazy from gridmix.api.comparison.run_comparison import compare
lazy from gridmix.api.comparison.run_sweep import sweep
lazy from gridmix.api.comparison.sweep import Sweep
lazy from gridmix.api.couple import couple
lazy from gridmix.api.distances import pair_distance, start_map, worst_distance
lazy from gridmix.api.evolve import evolve
lazy from gridmix.api.hitting_time import hitting_time
lazy from gridmix.api.mixing_time import mixing_time, refine
lazy from gridmix.api.spectrum import spectrum
lazy from gridmix.chain import Chain, chain_of
lazy from gridmix.costs import Work
lazy from gridmix.errors import GridmixError, GridmixWarning, InputError, Interrupted, LimitError
lazy from gridmix.grids.grid import Grid, Integers, Interval
lazy from gridmix.grids.request import GridRequest
lazy from gridmix.operators.kernel import Kernel
lazy from gridmix.results.coupling import Coupling
lazy from gridmix.results.hitting import Hitting
lazy from gridmix.results.mixing import Mixing
lazy from gridmix.results.run import Run
lazy from gridmix.results.spectrum import Spectrum
lazy from gridmix.samplers.transition_density import from_kernel
lazy from gridmix.storage.archive import load
lazy from gridmix.storage.folder import save
lazy from gridmix.targets.target import Target
lazy from gridmix.version import __version__

__all__ = [
    "Chain",
    "Check",
    "Comparison",
    "Coupling",
    "Grid",
    "GridRequest",
    "GridmixError",
    "GridmixWarning",
    "Hitting",
    "InputError",
    "Integers",
    "Interrupted",
    "Interval",
    "Kernel",
    "LimitError",
    "Mixing",
    "Run",
    "Spectrum",
    "Sweep",
    "Target",
    "Work",
    "__version__",
    "barker",
    "chain_of",
    "check",
    "compare",
    "couple",
    "cycle",
    "evolve",
    "from_kernel",
    "from_matrix",
    "gibbs",
    "hastings",
    "hitting_time",
    "hmc",
    "independence",
    "load",
    "mala",
    "metropolis",
    "mix",
    "mixing_time",
    "models",
    "monotone_coupling",
    "optimal_coupling",
    "pair_distance",
    "plot",
    "progress",
    "refine",
    "rwm",
    "save",
    "slice_sampler",
    "spectrum",
    "start_map",
    "sweep",
    "tv_distance",
    "ula",
    "worst_distance",
]
