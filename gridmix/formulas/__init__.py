"""Parsing, rewriting, evaluation and interval analysis of user-supplied formulas."""
