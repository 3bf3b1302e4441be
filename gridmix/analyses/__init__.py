"""The analyses of one finite chain, each written against the `GridOperator` interface."""
