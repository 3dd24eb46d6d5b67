"""Trace to checks."""

from evalkit.scorers.own import OwnScorerDescription
from evalkit.scorers.scoring import Scoring

__all__ = ["OwnScorerDescription", "Scoring"]
