"""Densities and functions of a point, independent of any grid."""
