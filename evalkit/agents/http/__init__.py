"""An agent at a URL."""
