"""Sees the model calls and tool calls that an agent makes, and keeps them as the events of its trial."""
