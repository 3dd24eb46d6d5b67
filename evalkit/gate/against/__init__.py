"""The gate of `--against`, where the old side runs beside the new. docs/against.md explains the method.

In reading order:

    sides         each case's trials on both sides, and what a stored baseline says of it
    significance  the tests of a case and of the suite, which go red on fresh pairs of trials alone
    reruns        which further trials they need, and on which side
    rules         what they mean for the verdict; `drift` and `accepted` are two such rules
"""

from evalkit.gate.against.reruns import Wanted, more_trials_against
from evalkit.gate.against.rules import decide_against
from evalkit.gate.against.sides import OldSide

__all__ = ["OldSide", "Wanted", "decide_against", "more_trials_against"]
