"""Runs trials on Ray. Imported only for `--executor ray`, since Ray is an extra."""
