"""Names the judged checks, and turns a judge's rulings into them."""

from asyncio import gather
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from evalkit.core.check import Check
from evalkit.core.expect import Expect, Level
from evalkit.judge.jury import Hearing
from evalkit.scorers.rules.rule import HOW_TO_CAPTURE

DIMENSION_OF = {
    "judge": "completion",
    "rubric": "completion",
    "claims": "hallucination",
    "step_judge": "tools",
    "confirmation": "tools",
    "disclosure": "tools",
    "repeated_write": "tools",
}
CHECKS = tuple(DIMENSION_OF)

NOT_CAPTURED = f"the agent's tool calls were not captured; {HOW_TO_CAPTURE}"


def finding(name: str, reason: str, **fields: Any) -> Check:
    """A failure, unless `fields` say otherwise."""
    return Check(name, reason=reason, **{"status": "fail", "dimension": DIMENSION_OF[name], **fields})


def level_of(name: str, expect: Expect) -> Level | None:
    return expect.level_of(name, DIMENSION_OF[name])


def ruled(findings: Sequence[Check], hearing: Hearing) -> list[Check]:
    """Each of `findings` names what was asked, and is the check that stands if the judge says no."""
    checks: list[Check] = []
    for asked, ruling in zip(findings, hearing.rulings, strict=True):
        quote = f' Evidence: "{ruling.quote}"' if ruling.quote else ""
        # A criterion reads like a statement, so on its own it could be taken for what happened.
        unmet = "not met: " if ruling.passed is False and asked.name in ("judge", "rubric") else ""
        check = replace(
            asked,
            reason=f"{unmet}{asked.reason} — {ruling.reason}{quote}",
            judged=True,
            judge_usage=None if checks else hearing.usage,
            raw_reply=ruling.raw_reply,
        )
        if ruling.passed is not False:
            check = replace(check, status="pass" if ruling.passed else "error", kind=None, span=None)
        checks.append(check)
    return checks


async def together(jobs: Iterable[Awaitable[list[Check]]]) -> list[Check]:
    """The checks of all the jobs, in order."""
    pending = list(jobs)
    # Most trials have one job, which needs no task of its own.
    done = [await pending[0]] if len(pending) == 1 else await gather(*pending)
    return [check for checks in done for check in checks]
