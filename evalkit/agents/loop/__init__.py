"""The built-in agent, and the kinds of tool that it runs."""
