"""Numerical thresholds and sizes that several solvers share."""

ROUNDING = 2.0**-53  # the unit roundoff of float64
NOISE_LEVEL = 1e-14  # about 100 roundings; a smaller relative value in a computed vector is rounding error
RESIDUAL_TOLERANCE = 1e-13  # the relative residual at which a nonsymmetric Krylov iteration stops
ITERATION_TOLERANCE = 1e-10  # an iteration's gap or stationary distribution must be this accurate
TOLERANCE = 1e-9  # in TV, for a distribution that is not computed by plain steps
# A probability or gap above this is far from underflow: its products and its reciprocal keep all digits.
MIN_ACCURATE_VALUE = 1e-200

NEGLIGIBLE_FRACTION = 1e-3  # of an error bound or a residual: a term that hardly affects it
RATE_MARGIN = 0.1  # the relative margin of a decay rate that is only bounded, not computed
ASYMPTOTIC_DISTANCE = 0.1  # below this distance, the observed convergence rate is extrapolated

WARM_UP_STEPS = 16  # plain steps that damp the fast components of a vector before it is used
TYPICAL_STEP_COUNT = 200  # of one iterative solve, Arnoldi run or backward recursion, for cost estimates
MIN_BASIS_SIZE = 32  # a Krylov basis of up to this many vectors is built without convergence checks

CACHE_ENTRIES = 2**16  # floats that fit in one core's cache (512 KiB)
MAX_WORKSPACE_ENTRIES = 2**24  # floats in an optional workspace, such as cached factors (128 MiB)
MAX_SETUP_BYTES = 1.5e9  # for the eigenvectors, or the matrix powers, of one operator
