"""The documents that an agent was given to answer from: in a prompt, in its input, or by a retrieval."""

from collections.abc import Iterator
from typing import NamedTuple

from evalkit.core.case import Case
from evalkit.core.message import Message
from evalkit.core.trace import UNREAD, Trace
from evalkit.scorers.documents.document import Document, documents_among, documents_under_keys, read_value
from evalkit.scorers.documents.prompts import asks_to_use_documents, documents_in_prompt, split_documents
from evalkit.scorers.tool_results import failed
from evalkit.text.regexes import lazy_regex
from evalkit.traces import input_messages

__all__ = ["Document", "Retrieval", "retrievals_in"]

_RETRIEVES = lazy_regex(
    r"(?i)retriev(?:er|al)|rerank|knowledge|检索|知识库|文档|^(?:retrieve|search|搜索)$|(?:web|vector|semantic|similarity)_?search"
    r"|(?:^|[\W_])(?:rag|kb)(?:$|[\W_])"
    r"|(?:search|retrieve|query|find|look_?up)[\w-]*?(?:doc|wiki|faq|article|passage|chunk|context|web|help|manual|polic)"
    r"|(?:docs?|documents?|wiki\w*|faqs?)_?(?:search|query|lookup)"
)


class Retrieval(NamedTuple):
    """The documents that came in one message or from one operation."""

    documents: tuple[Document, ...]
    # The first step that could draw on them.
    step: int
    # The whole text that they came in.
    text: str
    # They came from a tool or an operation, and were not just seen in a prompt.
    is_result: bool = False


def retrievals_in(case: Case, trace: Trace) -> list[Retrieval]:
    """In the order in which the agent got them."""
    prompts = list(_prompts(case, trace))
    instructed = any(asks_to_use_documents(text) for _, text in prompts)
    found = [Retrieval(documents_in_prompt(text, instructed), step, text) for step, text in prompts]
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
    return sorted((each for each in found if each.documents), key=lambda each: each.step)


def _prompts(case: Case, trace: Trace) -> Iterator[tuple[int, str]]:
    """Each distinct text that the model was given, with the first step that had it."""
    seen: set[str] = set()
    start = 0
    asked: list[Message] = []
    if not any(message.role == "user" for message in trace.messages):
        asked = [message for input in case.inputs for message in input_messages(input)]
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
