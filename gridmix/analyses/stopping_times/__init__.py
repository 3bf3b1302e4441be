"""Hitting times and the meeting times of couplings."""
