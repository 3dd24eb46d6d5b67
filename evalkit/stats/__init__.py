"""Intervals, tests, pass^k and agreement. Pure."""
