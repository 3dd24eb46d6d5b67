"""The documents that an agent was given to answer from: in a prompt, in its input, or by a retrieval."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from evalkit.core.case import Case
from evalkit.core.message import Message
from evalkit.core.trace import UNREAD, Trace
from evalkit.scorers.documents.document import Document, documents_among, documents_under_keys, read_value
from evalkit.scorers.documents.prompts import (
    ONE,
    asks_to_use_documents,
    documents_in_prompt,
    question_in,
    split_documents,
)
from evalkit.scorers.tool_results import failed
from evalkit.text.jsontext import to_json
from evalkit.text.regexes import lazy_regex
from evalkit.traces import input_messages

__all__ = ["Document", "Retrieval", "question_in", "retrievals_in", "retrieved_documents"]

_RETRIEVES = lazy_regex(
    r"(?i)retriev(?:er|al)|rerank|knowledge|检索|知识库|文档|^(?:retrieve|search|搜索)$|(?:web|vector|semantic|similarity)_?search"
    r"|(?:^|[\W_])(?:rag|kb)(?:$|[\W_])"
    r"|(?:search|retrieve|query|find|look_?up)[\w-]*?(?:doc|wiki|faq|article|passage|chunk|context|web|help|manual|polic)"
    r"|(?:docs?|documents?|wiki\w*|faqs?)_?(?:search|query|lookup)"
)
# Passes over the plain remarks that are most of a conversation.
_MAY_HOLD_DOCUMENTS = lazy_regex(r"[\n:：<\[【]")
# What numbered the documents, which the user did not say.
_MARKS = lazy_regex(rf"(?im)<[^<>]{{1,500}}>|[\[【]\d+[\]】]|(?:{ONE}) ?\d+|^\d+[.)、]")


class Retrieval(NamedTuple):
    """The documents that came in one message or from one operation."""

    documents: tuple[Document, ...]
    # The first step that could draw on them.
    step: int
    # The whole text that they came in.
    text: str
    # They came from a tool or an operation, and were not just seen in a prompt.
    is_result: bool = False

    def without_documents(self) -> str:
        """The rest of the text, such as the question."""
        value = read_value(self.text)
        whole = self.text if value is None else to_json(value)
        pieces, at = [], 0
        for document in (each.text for each in self.documents if each.text):
            spelled = document if value is None or document[0] in "{[" else to_json(document)[1:-1]
            if (start := whole.find(spelled, at)) >= 0:
                pieces.append(whole[at:start])
                at = start + len(spelled)
        return _MARKS.sub(" ", " ".join((*pieces, whole[at:])))


def retrievals_in(case: Case, trace: Trace) -> list[Retrieval]:
    """In the order in which the agent got them."""
    if found := _retrievals([], trace):
        return found
    # A log need not repeat all that its case gave the agent.
    asked = [message for input in case.inputs[:1] for message in input_messages(input)]
    is_logged = {message.text for message in trace.messages}.issuperset(each.text for each in asked)
    return [] if is_logged else _retrievals(asked, trace)


def _retrievals(asked: list[Message], trace: Trace) -> list[Retrieval]:
    prompts = list(_prompts(asked, trace))
    instructed = any(asks_to_use_documents(text) for _, text in prompts)
    found = [
        Retrieval(documents_in_prompt(text, instructed), step, text)
        for step, text in prompts
        if _MAY_HOLD_DOCUMENTS.search(text)
    ]
    results = [(c.step + 1, c.name, c.result.text) for c in trace.calls if c.result and not failed(c.result)]
    results += [
        (
            each.after_step + 1,
            f"{each.kind} {each.name}" if _RETRIEVES.search(each.kind or "") else each.name,
            each.output,
        )
        for each in trace.operations
        if each.output is not None and each.kind != UNREAD
    ]
    found += [Retrieval(_documents_in_result(name, text), step, text, True) for step, name, text in results]
    if trace.answer_step and not any(each.documents for each in found):
        # The agent's code may hand back what it retrieved, beside the answer.
        returned = tuple(documents_under_keys(_returned(trace), sure=True))
        found.append(Retrieval(returned, trace.answer_step.number, ""))
    return sorted((each for each in found if each.documents), key=lambda each: each.step)


def retrieved_documents(trace: Trace) -> list[Document] | None:
    """Each distinct document that the agent retrieved. None if it may have retrieved some unseen."""
    history = {message.text for message in trace.messages if message.given and message.role != "system"}
    found = [each for each in _retrievals([], trace) if each.text not in history]
    outputs = [call.result.text for call in trace.calls if call.result and not failed(call.result)]
    # Each kind tells more of the documents, or tells it more surely, than the next.
    kinds = (
        [document for each in found if each.is_result for document in each.documents],
        documents_under_keys(_returned(trace), sure=True),
        [document for each in found for document in each.documents],
        [document for output in outputs for document in split_documents(output)],
    )
    documents = next(filter(None, kinds), [])
    if not documents and not (trace.calls_captured and trace.shows_tools):
        return None
    return list(dict.fromkeys(each._replace(number=None) for each in documents if each.text))


def _returned(trace: Trace) -> Any:
    return read_value(trace.answer or "") if trace.structured else None


def _prompts(asked: list[Message], trace: Trace) -> Iterator[tuple[int, str]]:
    """Each distinct text that the model was given, with the first step that had it."""
    seen: set[str] = set()
    start = 0
    for step in trace.steps:
        for message in (*asked, *trace.messages[start : step.index], *(step.message.request or ())):
            if message.role in ("system", "user") and message.text not in seen:
                seen.add(message.text)
                yield step.number, message.text
        start = step.index + 1


def _documents_in_result(tool: str, text: str) -> tuple[Document, ...]:
    if _RETRIEVES.search(tool):
        return tuple(split_documents(text))
    # Saves parsing a result that has no text in it.
    if not any(word in text for word in ("text", "content", "snippet", "passage", "doc", "chunk", "内容")):
        return ()
    value = read_value(text)
    if "search" in tool.lower() or "搜索" in tool:
        return tuple(documents_among(value) or documents_under_keys(value))
    return tuple(documents_among(value)) if "page_content" in text else ()
