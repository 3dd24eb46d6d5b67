"""Baseline and results to verdict. Pure: no I/O. docs/gate.md explains the method."""

from evalkit.gate.changes import snapshot_changes
from evalkit.gate.explanation import explain
from evalkit.gate.trials import more_trials
from evalkit.gate.verdict import decide

__all__ = ["decide", "explain", "more_trials", "snapshot_changes"]
