"""Runs trials: `run_trial`, the workers that call it, and the schedule."""
