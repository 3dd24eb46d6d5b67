"""The failure library's commands."""
