"""Pages: each one file, with its charts, styles and scripts inside."""
