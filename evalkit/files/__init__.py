"""Reads and writes files. A failure is a `UsageError` that names the file, and the line if there is one."""
