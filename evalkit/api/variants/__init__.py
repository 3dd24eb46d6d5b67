"""The commands that play several variants of one suite."""
