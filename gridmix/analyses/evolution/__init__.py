"""The distribution from one start, as a function of the step."""
