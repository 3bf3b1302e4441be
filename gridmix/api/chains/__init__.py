"""The public functions that return a chain."""
