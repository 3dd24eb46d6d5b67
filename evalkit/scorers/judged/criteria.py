"""A case's `judge` criteria and its `rubrics`: one check for each criterion or dimension."""

from dataclasses import replace

from evalkit.core.check import Check, FailureKind
from evalkit.core.trace import Trace
from evalkit.judge.assignment import Assignment
from evalkit.judge.jury import Jury
from evalkit.scorers.judged.checks import NOT_CAPTURED, finding, ruled
from evalkit.scorers.rules.rule import NO_ANSWER_CAPTURED

# These rubrics are about the agent's calls and their results. All others count as completion.
_ABOUT_CALLS: dict[str, tuple[str, FailureKind]] = {
    "tool-use": ("tools", "wrong_tool"),
    "faithfulness": ("hallucination", "hallucination"),
}


async def judge_assignment(assignment: Assignment, trace: Trace, jury: Jury, trial: int) -> list[Check]:
    question = assignment.question(trace)
    rubric = assignment.rubric.name
    if assignment.criteria:
        findings = [finding("judge", criterion) for criterion in question.items]
    else:
        dimension, kind = _ABOUT_CALLS.get(rubric, ("completion", None))
        if rubric in _ABOUT_CALLS and not trace.calls_captured:
            return [finding("rubric", f"{rubric}: {NOT_CAPTURED}", dimension=dimension, status="error")]
        findings = [
            finding("rubric", f"{rubric}: {item}", dimension=dimension, kind=kind) for item in question.items
        ]
    if not trace.answer_captured:
        return [replace(findings[0], status="error", reason=NO_ANSWER_CAPTURED)]
    return ruled(findings, await jury.hear(question, trial))
