"""`evalkit.assert_trace`: an `expect`, asserted on one trace in an ordinary test."""

import io
import os
import threading
from pathlib import Path
from typing import Any

from rich.console import Console

from evalkit.api.settings import load_settings
from evalkit.core.case import Expect
from evalkit.core.result import Result
from evalkit.core.trace import Trace
from evalkit.errors import Undecided, UsageError
from evalkit.llm import Gateway
from evalkit.report.escape import escape_log
from evalkit.report.trial import print_trial
from evalkit.run.background import run_to_the_end
from evalkit.scorers import Scoring
from evalkit.suite import make_suite
from evalkit.traces import trace_from


def assert_trace(
    trace: Any,
    expect: dict[str, Any],
    *,
    input: Any = None,
    root: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> None:
    """Raise AssertionError unless the trace passes. What cannot be decided does not pass.

    Args:
        trace: Whatever an agent may return: a `Trace`, a recorded trace, chat messages, or just the answer.
        expect: As in a case. The suite's `defaults` are not added to it.
        input: What the agent was asked, if the trace does not hold it. It is evidence for the answer.
        root: The project's folder, if it is not the current one.
        settings: Any key of the settings, such as `judge_model`.
    """
    __tracebackhide__ = True
    gateway = Gateway(load_settings(None if root is None else Path(root), **settings))
    scoring = Scoring(gateway.settings, gateway)
    try:
        read = trace_from(trace, input)
    except Undecided as error:
        raise UsageError(str(error)) from None
    asked = input or next((m.text for m in read.messages if m.role == "user" and m.text), "(not given)")
    fields = {"id": "trace", "input": asked, "expect": expect}
    [case] = make_suite([fields], Expect(), lambda case: scoring.problems(case, read.tools)).cases
    if problems := scoring.model_problems([case]):
        raise UsageError(*problems)

    async def score() -> tuple[Result, Trace]:
        async with gateway:
            return await scoring.score_and_mask(case, gateway.prices.add_trace_cost(read), 0)

    result, masked = run_to_the_end(score(), threading.Event())
    if result.outcome != "pass":
        lead = "could not be decided: " if result.outcome == "error" else ""
        message = f"{lead}{escape_log(result.reason)}\n\n{format_trial(result, masked)}"
        raise AssertionError(message)


def format_trial(result: Result, trace: Trace | None) -> str:
    """The trial as `evalkit show` prints it, without colour."""
    text = io.StringIO()
    print_trial(result, trace, Console(file=text, color_system=None, force_jupyter=False))
    return text.getvalue().rstrip()
