"""Discretisation schemes, which turn a target and a sampler's specification into a kernel on its cells.

`schemes.discretize` is the entry point. `cell_widths.select_grid` chooses the cells that a sampler needs.
"""
