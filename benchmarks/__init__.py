"""Measurements of evalkit. Each runs as `python -m benchmarks.NAME`."""
