"""Propagation to step t by plain steps, eigenpairs, squaring or Krylov methods; sums over all steps."""
