"""The checks that need a judge: criteria, rubrics, claims, single steps and risky calls."""

from evalkit.scorers.judged.checks import CHECKS
from evalkit.scorers.judged.judged import Judged

__all__ = ["CHECKS", "Judged"]
