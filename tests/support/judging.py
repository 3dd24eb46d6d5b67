"""Traces to judge, and a scripted judge's replies."""

import asyncio
import json

from evalkit.core.case import Case
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.llm import Gateway
from evalkit.scorers.judged import JudgeScorer
from evalkit.scorers.scorer import FinishedTrial


def user(text):
    return {"role": "user", "content": text}


def agent(text):
    return {"role": "assistant", "content": text}


def used(name, result="ok", /, *, failed=False, **args):
    """A call and its result."""
    return [
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": name, "arguments": args}}]},
        {"role": "tool", "tool_call_id": "c", "content": result, "is_error": failed},
    ]


def trace_of(*parts, **fields):
    messages = [message for part in parts for message in (part if isinstance(part, list) else [part])]
    return Trace.model_validate({"messages": messages, **fields})


SHIPPED = trace_of(
    user("Where is A-1?"), used("get_order", '{"status": "shipped"}'), agent("It has shipped.")
)


def verdicts(*labels, **fields):
    """A reply that gives these labels in order."""
    answers = {n: {"reason": f"because {n}", "verdict": label, **fields} for n, label in enumerate(labels, 1)}
    return json.dumps(answers, ensure_ascii=False)


def prompt_of(request):
    return "\n".join(message["content"] for message in request["messages"])


def settings_for(model, root, judge=(), **settings):
    judge = {"model": "judge-1", "base_url": model.url, **dict(judge)}
    return Settings.model_validate({"root": root, "judge": judge, "retries": 0, **settings})


def case_of(**expect):
    return Case.model_validate({"id": "a", "input": "hi", "expect": expect})


def judged_checks(settings, case, *traces):
    """The checks of each trace in turn, from one `JudgeScorer`."""

    async def score():
        async with Gateway(settings) as gateway:
            judged = JudgeScorer(settings, gateway)
            return [check for trace in traces for check in await judged.score(FinishedTrial(case, trace, 0))]

    return asyncio.run(score())
