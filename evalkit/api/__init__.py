"""One file for each use case. `pipeline/` holds the stages that they share."""
