"""Baseline and results to verdict. Pure: no I/O."""
