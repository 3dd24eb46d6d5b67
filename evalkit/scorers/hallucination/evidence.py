"""All that the agent had been told by a given point of the trace."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from evalkit.core.case import Case
from evalkit.core.message import Message
from evalkit.core.steps import Call, Step, read_steps
from evalkit.core.trace import Trace
from evalkit.scorers.documents import Document, Retrieval, question_in, retrievals_in
from evalkit.scorers.hallucination.actions import only_reads
from evalkit.scorers.hallucination.passages import Passage, Passages
from evalkit.scorers.hallucination.source import Source, leaves
from evalkit.scorers.tool_results import failed, pending_status, worked
from evalkit.text.jsontext import as_text
from evalkit.text.regexes import lazy_regex

RECORD_CODE = lazy_regex(r"(?<![\w$.,-])(?=[a-z_-]*+\d)[\w-]{3,}+(?![.,]\d)", re.ASCII)
_EMPTY = lazy_regex(r"""(?:[\s\[\]{},"']++|\w++["']:|null|none|no results?(?: found)?\.?)*+""")
_WRITING_QUERY = lazy_regex(r'": " *(?:insert|update|delete|drop|mutation)\b')
# Every trial of a suite has the same prompt and tools, so they are read once.
_shared_source = lru_cache(maxsize=8)(Source)


@lru_cache(maxsize=64)
def _read_document(text: str) -> tuple[Source, Passage]:
    """Cached, since many trials are given the same documents."""
    source = Source(text)
    return source, Passage(source.prose)


@dataclass
class Attempt:
    """A call that the agent has made."""

    call: Call
    worked: bool
    # How many user messages came before it.
    turn: int

    @property
    def writes(self) -> bool:
        return not only_reads(self.call.name) or _WRITING_QUERY.search(self.arguments) is not None

    @cached_property
    def arguments(self) -> str:
        return as_text(self.call.args).lower()

    @cached_property
    def codes(self) -> list[str]:
        """The ids and the like among its arguments."""
        return RECORD_CODE.findall(self.arguments)

    @cached_property
    def status(self) -> str | None:
        """What its result gives as the state of the work, if that is not done yet."""
        # `modify_pending_order` leaves the order pending, and has still done its work.
        if self.call.result is None or "pending" in self.call.name.lower():
            return None
        return pending_status(self.call.result.text)

    def mentions(self, word: str) -> bool:
        return word in self.arguments or word in self.text

    @cached_property
    def text(self) -> str:
        """Its name, arguments and result, in lower case."""
        result = Source(self.call.result.text if self.call.result else "")
        return f"{self.call.name.lower()} {self.arguments} {result.lowered}"


class _ShortArguments(Source):
    """The values of a call's arguments, without free text, which proves nothing."""

    def read(self) -> str:
        return as_text([value for _, value in leaves(self.content) if str(value).count(" ") < 4])


class Evidence:
    """The sources that can support a claim. It yields the latest first, since support is mostly there."""

    def __init__(self, case: Case, trace: Trace) -> None:
        self._case, self._trace = case, trace
        self._sources: list[Source] = []
        self._texts: set[str] = set()
        # Results that were not errors, operations' outputs, and the documents of prompts.
        self.results: list[Source] = []
        self.retrievals = retrievals_in(case, trace)
        self.has_searched = False
        self.sees_calls = trace.calls_captured
        # Each document so far, and at the same index, its text for looking up values and for reading.
        self.documents: list[Document] = []
        self.document_sources: list[Source] = []
        self.passages = Passages()
        # With them, any earlier history that came with the case's input.
        self.user_words: list[Source] = []
        self.instructions: list[Source] = []
        self.attempts: list[Attempt] = []
        self.tools = list(trace.tool_definitions or dict.fromkeys(call.name for call in trace.calls))
        if not any(message.role == "user" for message in trace.messages):
            self.user_words.append(self._add([case.input, *(turn.input for turn in case.turns)]))
        if history := [
            message.model_copy(update={"given": False}) for message in trace.messages if message.given
        ]:
            self._add_attempts(call for step in read_steps(history) for call in step.calls)
            self.attempts = [attempt for attempt in self.attempts if attempt.worked]

    def __iter__(self) -> Iterator[Source]:
        yield from reversed(self._sources)
        yield from self.background

    def walk(self) -> Iterator[Step]:
        """Yield each step that can be checked, once all that came before it has been added."""
        trace, seen = self._trace, 0
        for step in trace.steps:
            for message in trace.messages[seen : step.index]:
                self._add_message(message)
            seen = step.index + 1
            # What a step was sent, where that was not just the conversation so far.
            for message in step.message.request or ():
                if message.role != "assistant" and message.text not in self._texts:
                    self._add_message(message)
            for operation in trace.operations:
                if operation.output and operation.after_step == step.number - 1:
                    self.results.append(self._add(operation.output))
            for retrieval in self.retrievals:
                if retrieval.step == step.number:
                    self._add_documents(retrieval)
            # Words beside a call that then works are early, but not false.
            self._add_attempts(step.calls)
            yield step
            # After a call whose result was not captured, the agent may know anything.
            if any(call.result is None for call in step.calls):
                return
            # The agent may report the values of a call that worked.
            done = (call for call in step.calls if call.args and call.result and not failed(call.result))
            self._sources += (_ShortArguments(call.args) for call in done)

    def pieces(self) -> list[str]:
        """Each tool result, retrieval and document so far, as it was written: prose or JSON."""
        return [as_text(source.content) for source in self.results if not _EMPTY.fullmatch(source.lowered)]

    @cached_property
    def background(self) -> list[Source]:
        """The values that the case expects, and the tool definitions. Most claims never get this far."""
        expected, tools = "\n".join(_expected_values(self._case)), self._trace.tools
        return [
            *([Source(expected)] if expected else []),
            *([_shared_source(as_text(tools))] if tools else []),
        ]

    @property
    def has_facts(self) -> bool:
        """Whether there is a document, or any tool has told or done something."""
        told = not all(_EMPTY.fullmatch(source.lowered) for source in reversed(self.results))
        return told or any(attempt.worked and attempt.writes for attempt in self.attempts)

    @property
    def is_documents_only(self) -> bool:
        """Whether there are documents, and no tool has given anything else."""
        retrieved = {each.text for each in self.retrievals if each.is_result}
        results = (attempt.call.result for attempt in self.attempts if attempt.worked)
        return bool(self.documents) and all(result is None or result.text in retrieved for result in results)

    def _add_documents(self, retrieval: Retrieval) -> None:
        self.has_searched = True
        passages = list(self.passages.each)
        for document in retrieval.documents:
            source, passage = _read_document(document.text)
            if not _EMPTY.fullmatch(source.lowered):
                self.documents.append(document)
                self.document_sources.append(source)
                passages.append(passage)
                if not retrieval.is_result:
                    self.results.append(source)
                if not retrieval.is_result and retrieval.text not in self._texts:
                    self._sources.append(source)
        self.passages = Passages(passages)

    def _add_message(self, message: Message) -> None:
        text = message.text
        self._texts.add(text)
        if message.role == "system":
            self._sources.append(_shared_source(text))
            self.instructions.append(_shared_source(self._without_documents(text)))
        elif message.role != "tool":
            source = self._add(text)
            words = self._without_documents(text)
            self.user_words.append(source if words is text else Source(question_in(words)))
            if words is not text:
                self.instructions.append(Source(words))
            for call in message.tool_calls:
                self._add(call.function.arguments or "")
        elif failed(message):
            self._add(text)
        else:
            self.results.append(self._add(text))

    def _without_documents(self, text: str) -> str:
        return next((each.without_documents() for each in self.retrievals if each.text == text), text)

    def _add_attempts(self, calls: Iterable[Call]) -> None:
        turn = len(self.user_words)
        self.attempts += [Attempt(call, worked(call), turn) for call in calls]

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
