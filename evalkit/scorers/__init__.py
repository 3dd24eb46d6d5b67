"""Trace to checks."""
