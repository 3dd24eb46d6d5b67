"""An agent that is any program, and the proxy through which its model calls are seen."""
