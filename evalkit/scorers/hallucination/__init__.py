"""Claims that nothing earlier in the trace supports, found by rules that need no model."""

from evalkit.scorers.hallucination.claim import CHECKS
from evalkit.scorers.hallucination.score import score_hallucination

__all__ = ["CHECKS", "score_hallucination"]
