"""Flat rows of a question and the answer that it got. They show no call, unless a column lists the calls."""

from typing import Any

from evalkit.core.trace import Operation, Trace
from evalkit.core.unread import to_snake_case, unread_values
from evalkit.text.jsontext import as_text
from evalkit.traces.calls import lists_calls
from evalkit.traces.formats.conversation import Conversation, Entry
from evalkit.traces.formats.format import Format
from evalkit.traces.messages import is_conversation, is_message
from evalkit.traces.shapes import decode_json, dig
from evalkit.traces.spans.payloads import read_answer, read_question

# In snake_case, the surest first. Beside a `response`, an `answer` is the one that was expected.
_QUESTIONS = (
    *("question", "user_input", "user_message", "user_query", "user_question", "query", "input", "inputs"),
    *("instruction", "prompt", "message", "问题", "用户问题", "提问", "用户输入", "输入", "user", "q"),
)
_ANSWERS = (
    *("actual_output", "actual_answer", "model_output", "model_answer", "model_response", "generated_answer"),
    *("prediction", "response", "completion", "reply", "output", "outputs", "bot_response", "assistant"),
    *("answer", "a", "实际回答", "实际输出", "模型回答", "模型输出", "回答", "回复", "输出", "答案"),
)
_DOCUMENTS = (
    *("retrieved_contexts", "retrieval_context", "contexts", "context", "documents", "passages"),
    *("上下文", "检索结果", "参考资料"),
)
_PROMPTS = ("system", "system_prompt", "系统提示词")
_OF_A_TRACE: dict[str, Any] = {
    **dict.fromkeys(("case", "trial", "model", "seconds"), str | int | float),
    **dict.fromkeys(("usage", "state"), dict),
    "tools": list,
}


def is_column(name: str) -> bool:
    return to_snake_case(name) in (*_QUESTIONS, *_ANSWERS, *_DOCUMENTS, "run_type", "trace_id", "messages")


def _key(row: Entry, names: tuple[str, ...]) -> str | None:
    keys = {to_snake_case(key): key for key in row}
    # Columns from A to D are the options of a question.
    return next((keys[name] for name in names if name in keys and not (name == "a" and "b" in keys)), None)


def _holds(record: Any) -> bool:
    return isinstance(record, dict) and bool(_key(record, _QUESTIONS) and _key(record, _ANSWERS))


def _read(row: Entry) -> list[Trace]:
    rest = dict(row)

    def take(*names: str) -> Any:
        return rest.pop(_key(rest, names) or "", None)

    log = Conversation()
    log.add_context(take(*_PROMPTS))
    _add_history(log, decode_json(take("history")))
    # Alpaca's rows split the question in two.
    asked = (
        "\n\n".join(filter(None, (take("instruction"), take("input"))))
        if _is_alpaca(row)
        else take(*_QUESTIONS)
    )
    _add_question(log, decode_json(asked), asked)
    answer = take(*_ANSWERS)
    shows_calls = _add_answer(log, decode_json(answer), answer)
    documents = decode_json(take(*_DOCUMENTS)) or []
    # A column may have the name of a trace's key and mean something else.
    known = {name: decode_json(rest.get(_key(rest, (name,)) or "")) for name in _OF_A_TRACE}
    log.fields = {
        name: value for name, value in known.items() if value != "" and isinstance(value, _OF_A_TRACE[name])
    }
    if not all(isinstance(tool, dict) for tool in log.fields.get("tools", ())):
        log.note_unread("the key `tools`, which lists names,")
        del log.fields["tools"]
    log.fields |= {
        "calls_captured": shows_calls
        or any(lists_calls(key) and rest[key] not in (None, "") for key in rest),
        "steps_captured": shows_calls,
        "answer_captured": answer is not None,
        "operations": [
            Operation(name="retrieval", kind="retriever", output=as_text(document))
            for document in (documents if isinstance(documents, list) else [documents])
        ],
    }
    return [log.trace({key: value for key, value in rest.items() if to_snake_case(key) not in log.fields})]


def _is_alpaca(row: Entry) -> bool:
    return isinstance(row.get("instruction"), str) and isinstance(row.get("input"), str)


def _add_history(log: Conversation, history: Any) -> None:
    if is_conversation(history):
        log.entries += (entry | {"given": True} for entry in history)
    elif isinstance(history, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        for asked, answered in history:
            log.add("user", asked, given=True)
            log.add("assistant", answered, given=True)
    else:
        log.look_through({"history": history})


def _add_question(log: Conversation, value: Any, written: Any) -> None:
    if written in (None, ""):
        raise ValueError("the question is empty")
    messages = read_question(value) if isinstance(value, dict | list) else []
    entries = [message.to_chat() for message in messages] or [{"role": "user", "content": as_text(written)}]
    log.entries += [*(entry | {"given": entry["role"] != "system"} for entry in entries[:-1]), entries[-1]]


def _add_answer(log: Conversation, value: Any, written: Any) -> bool:
    """Returns whether it is all the agent's messages, and so shows the calls."""
    listed = dig(value, "messages") or value
    if is_conversation(listed):
        # It may repeat the conversation from its start.
        added = [message.model_dump(exclude_defaults=True) for message in read_answer(listed)]
        asked_at = max((index for index, entry in enumerate(added) if entry["role"] == "user"), default=-1)
        log.entries += added[asked_at + 1 :]
        log.look_through({"output": added[: asked_at + 1]})
        return bool(added)
    if is_message(value):
        log.entries.append(value)
    elif written is not None:
        log.add("assistant", as_text(written))
        if isinstance(value, dict | list):
            log.unread += unread_values("the answer", value)
    return False


ROWS = Format("rows of question and answer", _holds, _read)
