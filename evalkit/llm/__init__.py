"""The one path to a model: retries, rate, recordings, prices."""
