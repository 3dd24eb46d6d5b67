"""The types that all other packages share: cases, traces, results and decisions."""
