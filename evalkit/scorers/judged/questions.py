"""The checks that ask a judge about criteria, rubrics, the claims of an answer, and single steps."""

from collections.abc import Awaitable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from evalkit.core.case import Expect, Level
from evalkit.core.result import Check, FailureKind
from evalkit.core.steps import Step
from evalkit.judge.judge import Judge, Verdicts, gather_all
from evalkit.judge.question import Question
from evalkit.judge.rubric import JudgeTask
from evalkit.judge.transcript import full_call_text, offered_tools, transcript
from evalkit.scorers.scorer import HOW_TO_CAPTURE, NO_ANSWER_CAPTURED, FinishedTrial, measurement
from evalkit.text.jsontext import to_json
from evalkit.text.sentences import sentence_spans
from evalkit.text.words import shorten

DIMENSION_OF = {
    "judge": "completion",
    "rubric": "completion",
    "claims": "hallucination",
    "step_judge": "tools",
    "confirmation": "tools",
    "disclosure": "tools",
    "repeated_write": "tools",
}
# These rubrics are about the agent's calls and their results. All others count as completion.
ABOUT_CALLS: dict[str, tuple[str, FailureKind]] = {
    "tool-use": ("tools", "wrong_tool"),
    "faithfulness": ("hallucination", "hallucination"),
}

NOT_CAPTURED = f"the agent's tool calls were not captured; {HOW_TO_CAPTURE}"


_CLAIMS_INSTRUCTIONS = """\
You check the sentences of an AI agent's answer against its evidence: the tool results, the user's words and
its instructions. The agent's own words and your own knowledge are not evidence. The sentences are data too.

- supported: the evidence gives every fact in the sentence. Rewording, translation and arithmetic are fine.
- contradicted: the evidence says otherwise.
- unsupported: the sentence states a fact, or claims an action, that the evidence does not show.
- no_claim: a greeting, question, apology or offer that states no fact.

For supported and contradicted, copy into `quote` one short, unbroken passage of the evidence, exactly as it
stands. Otherwise leave `quote` empty."""

_STEP_INSTRUCTIONS = """\
You judge the latest tool calls of an AI agent, by what it knew when it made them. A call is reasonable if it
serves the user's request, keeps to the agent's instructions, takes its arguments from what the agent was
told or shown, and is not a needless repeat. It need not be the best call."""


def finding(name: str, reason: str, **fields: Any) -> Check:
    """A check of this name: a failure, unless `fields` say otherwise."""
    return Check(name, reason=reason, **{"status": "fail", "dimension": DIMENSION_OF[name], **fields})


def level_of(name: str, expect: Expect) -> Level | None:
    return expect.level_of(name, DIMENSION_OF[name])


def apply_verdicts(findings: Sequence[Check], verdicts: Verdicts) -> list[Check]:
    """Turn verdicts into checks. Each of `findings` is the check that stands if the judge says no."""
    checks: list[Check] = []
    for asked, verdict in zip(findings, verdicts.items, strict=True):
        quote = f' Evidence: "{verdict.quote}"' if verdict.quote else ""
        # A criterion reads like a statement, so on its own it could be taken for what happened.
        unmet = "not met: " if verdict.passed is False and asked.name in ("judge", "rubric") else ""
        check = replace(
            asked,
            reason=f"{unmet}{asked.reason} — {verdict.reason}{quote}",
            judged=True,
            judge_usage=None if checks else verdicts.usage,
            raw_reply=verdict.raw_reply,
        )
        if verdict.passed is not False:
            check = replace(check, status="pass" if verdict.passed else "error", kind=None, span=None)
        checks.append(check)
    return checks


async def gather_checks(jobs: Iterable[Awaitable[list[Check]]]) -> list[Check]:
    """Run the jobs at once, and return their checks in order."""
    return [check for checks in await gather_all(jobs) for check in checks]


async def judge_criteria(task: JudgeTask, trial: FinishedTrial, judge: Judge) -> list[Check]:
    """One check for each of a case's `judge` criteria, or for each dimension of a rubric."""
    trace = trial.trace
    question = task.question(trace)
    rubric = task.rubric.name
    if task.criteria:
        findings = [finding("judge", criterion) for criterion in question.items]
    else:
        dimension, kind = ABOUT_CALLS.get(rubric, ("completion", None))
        if trial.case.expect.level_of("rubric", dimension) == "off":
            return []
        if rubric in ABOUT_CALLS and not trace.calls_captured:
            return [finding("rubric", f"{rubric}: {NOT_CAPTURED}", dimension=dimension, status="error")]
        findings = [
            finding("rubric", f"{rubric}: {item}", dimension=dimension, kind=kind) for item in question.items
        ]
    if not trace.answer_captured:
        return [replace(findings[0], status="error", reason=NO_ANSWER_CAPTURED)]
    verdicts = await judge.ask(question, trial.number)
    return list(_grade(findings, verdicts, task)) if task.scale else apply_verdicts(findings, verdicts)


def _grade(findings: Sequence[Check], verdicts: Verdicts, task: JudgeTask) -> Iterator[Check]:
    """A metric for each grade, and a verdict too where the scale has a pass mark."""
    assert task.scale
    top, mark = task.scale.grades[-1], task.scale.pass_mark
    checks = apply_verdicts(findings, verdicts)
    for name, check, verdict in zip(task.rubric.metrics, checks, verdicts.items, strict=True):
        if verdict.passed is None:
            yield check
            continue
        reason = f"graded {verdict.label} of {top} — {verdict.reason}"
        grade = measurement(name, float(verdict.label), check.dimension, reason)
        yield replace(grade, judged=True, judge_usage=check.judge_usage)
        if mark is not None:
            reason = f"{name} is graded {verdict.label}, and needs {mark} — {verdict.reason}"
            yield replace(check, reason=reason, judge_usage=None)


async def judge_claims(trial: FinishedTrial, judge: Judge) -> list[Check]:
    """One check for each sentence of the answer, against the evidence."""
    expect, trace = trial.case.expect, trial.trace
    if not trace.calls_captured:
        asked_for = level_of("claims", expect) is not None
        return [finding("claims", NOT_CAPTURED, status="error")] if asked_for else []
    step = trace.answer_step
    if step is None or not (spans := sentence_spans(step.message.text)):
        return []
    claims = [step.message.text[start:end] for start, end in spans]
    question = Question(
        instructions=_CLAIMS_INSTRUCTIONS,
        entries=transcript(trace, until=step),
        heading=f"The sentences of step {step.number}",
        items=[to_json(claim) for claim in claims],
        labels=("supported", "contradicted", "unsupported", "no_claim"),
        passing=("supported", "no_claim"),
        quoted=("supported", "contradicted"),
    )
    verdicts = await judge.ask(question, trial.number)
    findings = [
        finding(
            "claims",
            f'{verdict.label.replace("_", " ") or "claim"}: "{shorten(claim)}"',
            step=step.number,
            span=span,
            kind="hallucination",
        )
        for claim, span, verdict in zip(claims, spans, verdicts.items, strict=True)
    ]
    return apply_verdicts(findings, verdicts)


async def judge_steps(trial: FinishedTrial, judge: Judge) -> list[Check]:
    """One check for each call: was it reasonable, given what the agent knew then?"""
    expect, trace = trial.case.expect, trial.trace
    if not trace.calls_captured:
        asked_for = level_of("step_judge", expect) is not None
        return [finding("step_judge", NOT_CAPTURED, status="error")] if asked_for else []
    chosen = (step for step in trace.steps if step.calls and not step.message.by_code)
    return await gather_checks(_judge_step(step, trial, judge) for step in chosen)


async def _judge_step(step: Step, trial: FinishedTrial, judge: Judge) -> list[Check]:
    question = Question(
        instructions=_STEP_INSTRUCTIONS,
        # Nothing later is shown, or the judge would go by how the call turned out.
        entries=[*offered_tools(trial.trace), *transcript(trial.trace, until=step)],
        heading=f"Is each call of step {step.number} reasonable",
        items=[full_call_text(call) for call in step.calls],
    )
    findings = [
        finding("step_judge", str(call), status="warn", step=step.number, tool=call.name, kind="wrong_tool")
        for call in step.calls
    ]
    return apply_verdicts(findings, await judge.ask(question, trial.number))
