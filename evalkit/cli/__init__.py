"""Parse arguments, call `api`, print."""
