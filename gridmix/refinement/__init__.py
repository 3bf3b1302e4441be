"""Grid refinement: from answers on finite grids to estimates for the continuous chain.

`loop` holds the refinement loop and its `Estimate`, and `richardson` the error formulas. Three subclasses run
the loop: `study` on adaptive grids, `fixed_grid` for `refine=True`, and `reference` for
`check`. The public functions enter through `analysis.Analysis`.
"""
