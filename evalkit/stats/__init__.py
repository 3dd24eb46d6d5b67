"""Estimates, intervals and significance tests, with no I/O."""
