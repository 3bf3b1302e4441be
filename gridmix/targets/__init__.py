"""A density with its grid, and what is defined on one: starts, picture panels and moment tests."""
