"""A baseline: a run's results and traces, in files that review and merge in git like source."""
