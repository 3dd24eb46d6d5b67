"""Inspect's logs: the JSON form, and the `.eval` archive that holds the same in parts."""

import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalkit.core.message import Usage, total_usage
from evalkit.core.trace import Ending, Trace
from evalkit.errors import UsageError
from evalkit.files.disk import describe_os_error, display_path
from evalkit.secrets.placeholders import map_strings
from evalkit.text.jsontext import parse_json
from evalkit.traces.formats.conversation import Conversation, Entry, tool_call
from evalkit.traces.formats.format import Format, has, has_all
from evalkit.traces.shapes import dig, object_list
from evalkit.traces.usage import span_usage

MAX_SAMPLE_BYTES = 256_000_000

_LIMITS = {
    **dict.fromkeys(("message", "turn"), Ending.MAX_STEPS),
    **dict.fromkeys(("token", "cost"), Ending.MAX_TOKENS),
    **dict.fromkeys(("time", "working"), Ending.TIMEOUT),
    "context": Ending.CONTEXT_OVERFLOW,
}
# What the task gave and what its scorers found are not what the agent did.
_KEYS = (
    *("input", "target", "choices", "files", "setup", "sandbox", "metadata", "scores", "store", "error"),
    *(
        "messages",
        "output",
        "events",
        "events_data",
        "transcript",
        "attachments",
        "timelines",
        "error_retries",
    ),
)


def read_archive(path: Path) -> Iterator[tuple[str, Any]]:
    """Each sample of an `.eval` file, after its name there. They come in the order of the JSON form."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    def order(name: str) -> tuple[str, str]:
        sample, _, epoch = name.removeprefix("samples/").removesuffix(".json").rpartition("_epoch_")
        return epoch.zfill(20), sample.zfill(20) if sample.isdecimal() else sample

    place = display_path(path)
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name for name in archive.namelist() if name.startswith("samples/") and name[-1] != "/"}
            for name in sorted(names, key=order):
                place = f"{display_path(path)}:{name}"
                if archive.getinfo(name).file_size > MAX_SAMPLE_BYTES:
                    raise ValueError(f"it is larger than the limit of {MAX_SAMPLE_BYTES:,} bytes")
                yield name, parse_json(archive.read(name).decode(), nan_as_null=True)
    except OSError as error:
        raise UsageError(describe_os_error(error)) from None
    except (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise UsageError(f"{place}: cannot be read as an Inspect log: {error}") from None


def _holds(record: Any) -> bool:
    is_sample = has_all(record, "epoch", "id", "target", "messages")
    return is_sample or (has(record, "version") and has(record.get("eval"), "task"))


def _read(record: Entry) -> Iterator[Trace]:
    return map(_read_sample, object_list(record.get("samples"), "samples") if "eval" in record else [record])


def _read_sample(sample: Entry) -> Trace:
    attachments = sample.get("attachments") or dig(sample, "transcript", "content") or {}

    def whole(value: Any) -> Any:
        """Long texts are kept apart, under a reference such as `attachment://…`."""
        return map_strings(value, lambda text: attachments.get(text.partition("://")[2][:99], text))

    events = list(_by_the_agent(sample.get("events") or dig(sample, "transcript", "events"), set()))
    replies = [event for event in events if event["event"] == "model" and not event.get("error")]
    log = Conversation([_message(each) for each in object_list(whole(sample["messages"]), "messages")])
    if not log.has_begun:
        asked = whole(sample.get("input"))
        log.entries += map(
            _message, asked if isinstance(asked, list) else [{"role": "user", "content": asked}]
        )
    _mark_history(log.entries)
    _add_output(log, whole(sample.get("output")))
    offered = {tool["name"]: tool for event in replies for tool in event.get("tools") or ()}
    log.fields = {
        "tools": whole(list(offered.values())) if replies else None,
        "usage": total_usage(_usage(dig(event, "output", "usage")) for event in replies),
        "model": dig(sample, "output", "model") or None,
        "seconds": sample.get("total_time"),
    }
    if error := sample.get("error"):
        log.end(Ending.ERROR, dig(error, "message"))
    elif limit := sample.get("limit"):
        log.end(_LIMITS.get(limit["type"], Ending.ERROR), f"Inspect's {limit['type']} limit")
    log.look_through(sample, _KEYS)
    # A sub-agent's calls, and those that were trimmed from the messages, stand only in the events.
    return log.trace({"tool_calls": whole(_calls_in(events))})


def _by_the_agent(events: Any, scoring: set[Any]) -> Iterator[Entry]:
    """The events at any depth, without those of scorers. `scoring` collects the ids of their spans."""
    for event in object_list(events, "events"):
        if event.get("type") in ("scorer", "scorers") and event["event"] == "step":
            return
        if event["event"] == "span_begin":
            if event.get("type") in ("scorer", "scorers") or event.get("parent_id") in scoring:
                scoring.add(event["id"])
        elif event.get("span_id") not in scoring:
            yield event
            yield from _by_the_agent(event.get("events"), scoring)


def _message(message: Entry) -> Entry:
    if message["role"] == "tool":
        error = dig(message, "error", "message")
        named = {"tool_call_id": message.get("tool_call_id"), "name": message.get("function")}
        return {"role": "tool", "content": error or message["content"], "is_error": bool(error), **named}
    rest = {key: value for key, value in message.items() if key not in ("tool_call_id", "internal")}
    return rest | {
        "tool_calls": [_call(call) for call in object_list(message.get("tool_calls"), "tool_calls")]
    }


def _call(call: Entry) -> Entry:
    # Arguments that were not JSON are logged as {}, beside the parser's complaint.
    return tool_call(call.get("id"), call["function"], call.get("parse_error") or call.get("arguments"))


def _mark_history(entries: list[Entry]) -> None:
    """A sample's input may be a conversation. All but its last message is history."""
    given = [entry for entry in entries if entry.get("source") == "input"]
    last = max((index for index, entry in enumerate(entries) if given and entry is given[-1]), default=0)
    for entry in entries[:last] if any(entry["role"] == "assistant" for entry in given) else ():
        entry["given"] = entry["role"] != "system"


def _add_output(log: Conversation, output: Any) -> None:
    """Add the sample's output as the answer, where a solver has set it apart from the messages."""
    replies = [entry for entry in log.entries if entry["role"] == "assistant" and not entry.get("given")]
    for choice in (dig(output, "choices") or ())[:1]:
        message = choice["message"]
        if not any(reply["content"] == message["content"] for reply in replies):
            log.add("assistant", message["content"], by_code=bool(replies))


def _calls_in(events: list[Entry]) -> list[Entry]:
    """Each call that was run, with its result, and each that a model asked for and no event shows run."""
    ran = [event for event in events if event["event"] == "tool"]
    ids = {event.get("id") for event in ran}
    choices = (choice for event in events for choice in (dig(event, "output", "choices") or ())[:1])
    asked = [call for choice in choices for call in dig(choice, "message", "tool_calls") or ()]
    errors = {call.get("id"): call.get("parse_error") for call in asked}
    return [
        _call(event | {"parse_error": errors.get(event.get("id"))})
        | {"result": event.get("result"), "error": dig(event, "error", "message")}
        for event in ran
    ] + [_call(call) for call in asked if call.get("id") not in ids]


def _usage(usage: Any) -> Usage | None:
    return span_usage(
        *(dig(usage, f"{name}_tokens") for name in ("input", "output", "total")),
        cached_tokens=dig(usage, "input_tokens_cache_read"),
        cache_write_tokens=dig(usage, "input_tokens_cache_write"),
        reasoning_tokens=dig(usage, "reasoning_tokens"),
        cost=dig(usage, "total_cost"),
    )


INSPECT = Format("an Inspect log", _holds, _read)
