"""Case to trace."""
