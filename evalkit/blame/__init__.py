"""Splits a change into edits, and searches them for those that broke a case. It runs no agent itself."""
