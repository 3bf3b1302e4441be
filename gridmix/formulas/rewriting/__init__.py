"""Rewriting a formula's syntax tree into an equivalent one that avoids catastrophic cancellation."""

from gridmix.formulas.rewriting.rewriter import rewrite_tree

__all__ = ["rewrite_tree"]
