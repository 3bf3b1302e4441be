"""Operators that step distributions. Each implements `transition_operator.TransitionOperator`."""
