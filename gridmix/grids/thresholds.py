"""Numerical thresholds that several stages of grid construction share."""

import math

# The range of floats, less a margin for constant factors. `MAX_MAGNITUDE` can be squared within it.
MAX_FLOAT = 1e300
MAX_MAGNITUDE = math.sqrt(MAX_FLOAT)
# The minimum distance between two coordinates, relative to their magnitude: a few hundred floats.
MIN_RELATIVE_GAP = 1e-13
# The minimum distance from a pole, relative to its magnitude. Such a distance still has six digits.
MIN_POLE_DISTANCE = 1e3 * MIN_RELATIVE_GAP
# A smaller relative difference between two computed values may be rounding error.
ROUNDING_TOLERANCE = 1e-9
# A bracketing search splits its interval into `ZOOM_PARTS` per iteration; 16¹⁴ parts exhaust 53 bits.
ZOOM_PARTS = 16
MAX_ZOOMS = math.ceil(53 / math.log2(ZOOM_PARTS))
# The cap on the iterations of mode finding and of mesh refinement.
MAX_ITERATIONS = 80

# A larger fraction of the mass must not be lost: it is resolved, or the density is rejected.
SIGNIFICANT_MASS = 1e-4
# A normal's density at its mode, times its standard deviation.
NORMAL_PEAK = 0.4
# If the mass within a distance d of a bound is proportional to d^a, it diverges for a < `MIN_EXPONENT`, and
# the bound is a pole for a < `MAX_POLE_EXPONENT`. The margins from 0 and 1 allow for the error of a fitted a.
MIN_EXPONENT, MAX_POLE_EXPONENT = 1e-4, 0.98
