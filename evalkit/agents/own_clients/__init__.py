"""Sees the calls of model clients that Python code builds for itself."""

from evalkit.agents.own_clients.watch import call_watched, placeholders_in_environment, watch

__all__ = ["call_watched", "placeholders_in_environment", "watch"]
