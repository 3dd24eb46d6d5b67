"""One file for each use case, and so for each command."""
