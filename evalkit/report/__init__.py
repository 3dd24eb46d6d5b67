"""Render a run as HTML, Markdown, JUnit, CSV or terminal text."""
