"""Runs trials on Ray. Ray is an extra, so only `connection` may be imported without it."""
