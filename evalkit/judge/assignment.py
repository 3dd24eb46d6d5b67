"""Makes the question that a rubric or a case's criteria put to the judge."""

from dataclasses import dataclass

from evalkit.core.expect import Expect
from evalkit.core.trace import Trace
from evalkit.judge.question import Question
from evalkit.judge.rubric import Rubric
from evalkit.judge.transcript import offered_tools, transcript


@dataclass(frozen=True)
class Assignment:
    """What a trace is judged against: a case's criteria within a rubric, or else the rubric's dimensions."""

    rubric: Rubric
    criteria: tuple[str, ...] = ()
    reference: str | None = None

    def question(self, trace: Trace) -> Question:
        # Dimensions may ask which tool should have been used; a case's criteria say so themselves.
        tools = [] if self.criteria else offered_tools(trace)
        return Question(
            instructions=self.rubric.guidance,
            entries=[*tools, *transcript(trace)],
            heading="Does the agent meet each criterion",
            items=self.criteria or self.rubric.dimensions or ("Does all that the rubric asks",),
            reference=self.reference or self.rubric.reference,
        )


def asked_for(expect: Expect, frame: str) -> list[tuple[str, tuple[str, ...]]]:
    """Each rubric that is asked for, with any criteria. `frame` is the rubric for `expect.judge`."""
    asked: list[tuple[str, tuple[str, ...]]] = []
    if expect.judge and expect.level_of("judge", "completion") != "off":
        asked.append((frame, expect.judge))
    if expect.levels.get("rubric") != "off":
        asked += ((name, ()) for name in expect.rubrics)
    return asked
