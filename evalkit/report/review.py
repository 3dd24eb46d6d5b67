"""What a person is asked of a trial. The page asks it, and `judge review` makes labels of the answers."""

from dataclasses import dataclass
from hashlib import sha256

from evalkit.core.case import Case
from evalkit.core.trace import Trace
from evalkit.judge.rubric import requested_rubrics
from evalkit.scorers.turns import turn_cases

# For a case that asks no judge. A judge that is measured against the label is asked just this.
_GENERAL_CRITERION = "The agent did the right thing for the user."


@dataclass(frozen=True, slots=True)
class ReviewQuestion:
    # None: about the whole conversation.
    turn: int | None
    # None: the criteria are asked, under whichever rubric the settings name.
    rubric: str | None
    criteria: tuple[str, ...] = ()
    reference: str | None = None


def judged_questions(case: Case) -> list[ReviewQuestion]:
    """Each question that the case puts to the judge."""
    parts = [(None, case.expect), *((number, turn.expect) for number, turn in turn_cases(case))]
    asked = (
        ReviewQuestion(turn, name or None, criteria, expect.reference)
        for turn, expect in parts
        for name, criteria in requested_rubrics(expect, "")
    )
    return list(dict.fromkeys(asked))


def review_questions(case: Case) -> list[ReviewQuestion]:
    return judged_questions(case) or [
        ReviewQuestion(None, None, (_GENERAL_CRITERION,), case.expect.reference)
    ]


def trace_digest(trace: Trace) -> str:
    """The same for trials that went alike. It ties a saved answer to what the person saw."""
    found = sha256(trace.ending.encode())
    for message in trace.messages:
        calls = [f"{call.function.name}({call.function.arguments})" for call in message.tool_calls]
        found.update("\0".join(["", message.role, message.text, *calls]).encode(errors="replace"))
    return found.hexdigest()[:12]
