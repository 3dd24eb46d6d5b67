"""Baseline and results to verdict. Pure: no I/O. docs/gate.md explains the method."""

from evalkit.gate.changes import snapshot_changes
from evalkit.gate.explanation import explain
from evalkit.gate.notes import acceptance_note, thinness_note, unwatched_note
from evalkit.gate.trials import more_trials
from evalkit.gate.verdict import decide

__all__ = [
    "acceptance_note",
    "decide",
    "explain",
    "more_trials",
    "snapshot_changes",
    "thinness_note",
    "unwatched_note",
]
