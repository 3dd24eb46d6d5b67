"""Comparisons and ablations, which set several runs side by side."""
