"""What a chain moves on: the grid, functions of its cells, the target and the start."""
