"""All that the agent had been told by a given point of the trace."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from evalkit.core.case import Case
from evalkit.core.message import Message
from evalkit.core.steps import Call
from evalkit.core.trace import Trace
from evalkit.scorers.hallucination.actions import only_reads
from evalkit.scorers.hallucination.outcome import failed
from evalkit.scorers.hallucination.source import Source, leaves

_EMPTY = re.compile(r"""(?:[\s\[\]{},"']++|\w++["']:|null|none|no results?(?: found)?\.?)*+""")
# Every trial of a suite has the same prompt, so it is read once.
_prompt_source = lru_cache(maxsize=8)(Source)


class Evidence:
    """Iterates over its sources, the latest first, since that is where support mostly is."""

    def __init__(self, case: Case, trace: Trace) -> None:
        self._sources: list[Source] = []
        self._texts: set[str] = set()
        # Results that were not errors, and operations' outputs.
        self.results: list[Source] = []
        self.user_words: list[Source] = []
        self.calls: list[tuple[Call, bool]] = []
        if trace.tools:
            self._sources.append(Source(trace.tools))
        if expected := "\n".join(_expected_values(case)):
            self._sources.append(Source(expected))
        if case.input is not None and not any(message.role == "user" for message in trace.messages):
            self.user_words.append(self._add(case.input))

    def __iter__(self) -> Iterator[Source]:
        return reversed(self._sources)

    @property
    def has_facts(self) -> bool:
        """Whether any tool has done or told something."""
        did_something = any(worked and not only_reads(call.name) for call, worked in self.calls)
        return did_something or not all(_EMPTY.fullmatch(source.lowered) for source in self.results)

    def add_message(self, message: Message) -> None:
        if message.role == "system":
            self._sources.append(_prompt_source(message.text))
        elif message.role == "user":
            self.user_words.append(self._add(message.text))
        else:
            source = self._add(message.text)
            if not failed(message):
                self.results.append(source)
            for call in message.tool_calls:
                self._add(call.function.arguments or "")
        self._texts.add(message.text)

    def add_request(self, request: tuple[Message, ...]) -> None:
        """What a step was sent, where that was not just the conversation so far."""
        for message in request:
            if message.role != "assistant" and message.text not in self._texts:
                self.add_message(message)

    def add_output(self, output: str) -> None:
        self.results.append(self._add(output))

    def add_call(self, call: Call) -> None:
        """The agent may report the values of a call that worked. Free text in one proves nothing."""
        worked = call.result is not None and not failed(call.result)
        self.calls.append((call, worked))
        if worked and call.args:
            self._add([value for _, value in leaves(call.args) if str(value).count(" ") < 4])

    def _add(self, content: Any) -> Source:
        self._sources.append(source := Source(content))
        return source


def _expected_values(case: Case) -> Iterator[str]:
    for expect in case.expects:
        calls = [call for calls in (expect.tools or (), *(expect.tools_one_of or ())) for call in calls]
        for matcher in (expect.answer, expect.state, expect.reference, *(call.args for call in calls)):
            yield from _wanted(matcher)


def _wanted(matcher: Any) -> Iterator[str]:
    if isinstance(matcher, dict):
        for key, inner in matcher.items():
            if key not in ("$not", "$tolerance", "$between", "$schema"):
                yield from _wanted(inner)
    elif isinstance(matcher, list):
        for inner in matcher:
            yield from _wanted(inner)
    elif matcher is not None:
        yield str(matcher)
