"""Sees the calls of model clients that Python code builds for itself."""

from evalkit.capture.hooks.watch import call_watched, placeholders_in_environment, watch

__all__ = ["call_watched", "placeholders_in_environment", "watch"]
