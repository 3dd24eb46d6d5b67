"""The step judge: was each call reasonable, given what the agent knew then?"""

from evalkit.core.check import Check
from evalkit.core.expect import Expect
from evalkit.core.steps import Step
from evalkit.core.trace import Trace
from evalkit.judge.jury import Jury
from evalkit.judge.question import Question
from evalkit.judge.transcript import offered_tools, spell_call, transcript
from evalkit.scorers.judged.checks import NOT_CAPTURED, finding, level_of, ruled, together

INSTRUCTIONS = """\
You judge the latest tool calls of an AI agent, by what it knew when it made them. A call is reasonable if it
serves the user's request, keeps to the agent's instructions, takes its arguments from what the agent was
told or shown, and is not a needless repeat. It need not be the best call."""


async def judge_steps(expect: Expect, trace: Trace, jury: Jury, trial: int) -> list[Check]:
    if not trace.calls_captured:
        asked_for = level_of("step_judge", expect) is not None
        return [finding("step_judge", NOT_CAPTURED, status="error")] if asked_for else []
    chosen = (step for step in trace.steps if step.calls and not step.message.by_code)
    return await together(_judge_step(step, trace, jury, trial) for step in chosen)


async def _judge_step(step: Step, trace: Trace, jury: Jury, trial: int) -> list[Check]:
    question = Question(
        instructions=INSTRUCTIONS,
        # Nothing later is shown, or the judge would go by how the call turned out.
        entries=[*offered_tools(trace), *transcript(trace, until=step)],
        heading=f"Is each call of step {step.number} reasonable",
        items=[spell_call(call) for call in step.calls],
    )
    findings = [
        finding("step_judge", str(call), status="warn", step=step.number, tool=call.name, kind="wrong_tool")
        for call in step.calls
    ]
    return ruled(findings, await jury.hear(question, trial))
