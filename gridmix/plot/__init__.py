"""Plots of results, as Matplotlib figures that need neither pyplot nor a display."""

lazy from gridmix.plot.convergence import distances, tv
lazy from gridmix.plot.curves import autocorrelation, coupling, observed, survival
lazy from gridmix.plot.distributions import density, modes, side_by_side, snapshots, start_map
lazy from gridmix.plot.gif import animation
lazy from gridmix.plot.residual_bins import residuals
lazy from gridmix.plot.style import curve_axes, figure, line_style
lazy from gridmix.plot.sweeps import cutoff, efficiency, sweep

__all__ = [
    "animation",
    "autocorrelation",
    "coupling",
    "curve_axes",
    "cutoff",
    "density",
    "distances",
    "efficiency",
    "figure",
    "line_style",
    "modes",
    "observed",
    "residuals",
    "side_by_side",
    "snapshots",
    "start_map",
    "survival",
    "sweep",
    "tv",
]
