"""The HTML report: its page, the data for its scripts, and its charts."""
