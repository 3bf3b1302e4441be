"""The public functions. Each validates its arguments and runs one analysis in the refinement loop."""
