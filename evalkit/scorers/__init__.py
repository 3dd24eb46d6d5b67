"""Trace to checks."""

from evalkit.scorers.scoring import Scoring

__all__ = ["Scoring"]
