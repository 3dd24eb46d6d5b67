"""From a run and its baseline to a verdict, with no I/O. docs/gate.md explains the method.

In reading order:

    evidence      each case's trials, counted beside the baseline's
    significance  the statistical tests of the suite, of a suspect and of a new case
    limits        floors on pass rates, and limits on growth
    metrics       the paired test of each metric, and the limits on its mean
    rules         what each case, and the run as a whole, means for the verdict
    reruns        which further trials the tests need
    verdict       the rules applied twice, with errors for and against the run; `notes` adds what else to know
    explanation   why the cases broke; `changes` says what differs from the baseline

`against` is the gate of `--against`. `variants` compares runs for `compare` and `ablate`, and gates nothing.
"""

from evalkit.gate.changes import snapshot_changes
from evalkit.gate.explanation import explain
from evalkit.gate.notes import acceptance_note, fallen_cases_note, short_baseline_note
from evalkit.gate.reruns import more_trials
from evalkit.gate.verdict import decide

__all__ = [
    "acceptance_note",
    "decide",
    "explain",
    "fallen_cases_note",
    "more_trials",
    "short_baseline_note",
    "snapshot_changes",
]
