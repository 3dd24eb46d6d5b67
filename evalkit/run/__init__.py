"""Schedule trials, here or on Ray."""
