"""Construction of an adaptive grid for a density whose ranges or cell counts are unspecified.

`Choice` is the entry point, and `mass` runs the search in four stages. `domain` evaluates the density at
every scale to find its support. `modes` finds the local maxima. `pilot_mesh` grows a coarse adaptive `mesh`
from them. `tails` checks that the density is proper, and finds poles at the bounds.

`verification` compares the pilot mesh with the samples of an `exploration`, by `branch_and_bound` or a dense
scan, and adds the features that it missed. `divergence` tests any integral along lines, far beyond the mesh.

`layout` converts the pilot mesh into axes, using `kinks` and `knots`. `bounds` runs the same search to find
the mass that user-specified bounds exclude.
"""
