"""The same work on evalkit and its peers, timed as whole processes. See docs/speed.md."""
