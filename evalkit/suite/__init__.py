"""Case files and the failure library."""
