"""Wire and export formats to `Trace`."""
