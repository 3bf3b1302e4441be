"""Asymptotic properties: ergodicity, the spectral gap and effective sample sizes."""
