"""What `evalkit blame` found: the edits that broke cases, and the trials that show it."""

from typing import Literal

from evalkit.core.base import Model
from evalkit.core.result import Tally
from evalkit.text.jsontext import Text


class Excerpt(Model):
    """Neighbouring edits of one file."""

    # From the top of the repository.
    file: Text
    # The first and the last, in the working tree. Removed lines have the number of the line now in their
    # place, and a file that is gone or empty has (0, 0).
    lines: tuple[int, int]
    # What the diff does not show, such as "renamed from a.md".
    summary: Text = ""
    # Lines or sentences, each after "-" or "+".
    diff: tuple[Text, ...] = ()

    @property
    def place(self) -> str:
        first, last = self.lines
        return self.file + (f":{first}" if first else "") + (f"-{last}" if last > first else "")


class Evidence(Model):
    """The fresh trials that confirmed a finding, of one case or of several that were counted as one."""

    cases: tuple[str, ...]
    working_tree: Tally
    reverted: Tally


# `alone`: these edits are enough to break the cases. `together`: no part of them is.
# `inseparable`: no part of them can run without the rest.
Relation = Literal["alone", "together", "inseparable"]


class Culprit(Model):
    """Edits that break cases with no other culprit's help."""

    excerpts: tuple[Excerpt, ...]
    relation: Relation = "alone"
    # The edits without which it cannot run. They are not blamed.
    needs: tuple[Excerpt, ...] = ()


class Finding(Model):
    # Each is enough to break the cases.
    culprits: tuple[Culprit, ...]
    # What got worse, where that is a number. A trial then passes if it is nearer the old mean than the new.
    metric: str | None = None
    evidence: tuple[Evidence, ...]

    @property
    def cases(self) -> list[str]:
        return [case for each in self.evidence for case in each.cases]


class Unexplained(Model):
    cases: tuple[str, ...]
    reason: Text


class Blame(Model):
    # What the working tree was compared with.
    commit: str
    findings: tuple[Finding, ...] = ()
    unexplained: tuple[Unexplained, ...] = ()
    trials: int = 0
    # The chance of blaming an edit that makes no difference is at most this. None: the gate is exact.
    error_rate: float | None = None
    notes: tuple[Text, ...] = ()
    # The search stopped early, or found no culprit for a regression.
    is_inconclusive: bool = False
    has_patch: bool = False
