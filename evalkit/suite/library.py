"""The failure library: drafts a case from a trace, and edits its file without touching other lines."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalkit.core.case import Case, Expect, FailureRecord
from evalkit.core.message import Message
from evalkit.core.result import Check
from evalkit.core.settings import Settings
from evalkit.core.steps import Call
from evalkit.core.trace import Trace
from evalkit.errors import UsageError
from evalkit.files.disk import display_path, save
from evalkit.files.validation import describe_errors
from evalkit.secrets.placeholders import renumber
from evalkit.suite.load import READERS, case_files, read_records
from evalkit.suite.suite import with_defaults
from evalkit.suite.yaml_cases import AliasBudget
from evalkit.text.jsontext import BadJson, digest, parse_json, to_json
from evalkit.text.words import shorten

LIBRARY_NAME = "failures.jsonl"

_BOM = "\ufeff"
# The keys of `expect` that ask for a check, where they are not just its name.
_KEYS_OF_CHECK = {
    "expected_calls": ("tools", "tools_one_of", "order", "extra_tools"),
    "judge": ("judge", "reference"),
    "rubric": ("rubrics", "reference"),
}


class NotAdded(UsageError):
    """This trace makes no case that would catch its failure."""


@dataclass(frozen=True)
class Entry:
    """A case that has a `failure` record, and where it is in its file."""

    file: Path
    line: int
    record: dict[str, Any]
    case: Case
    failure: FailureRecord

    @property
    def where(self) -> str:
        return f"{display_path(self.file)}:{self.line}"


@dataclass(frozen=True)
class Library:
    entries: tuple[Entry, ...]
    # Of every case in the suite, so that a new failure takes none of them.
    ids: frozenset[str]


def library_file(paths: Sequence[Path]) -> Path:
    """Where new failures go. It must be in the suite, or they would never run."""
    named = [path for path in paths if path.name == LIBRARY_NAME]
    in_folders = [path / LIBRARY_NAME for path in paths if path.suffix.lower() not in READERS]
    if not named and not in_folders:
        raise UsageError(f'the suite has no folder for the library; add "cases/{LIBRARY_NAME}" to `cases`')
    return (named or in_folders)[0]


def read_library(paths: Iterable[Path]) -> Library:
    entries, ids, problems, aliases = [], set(), [], AliasBudget()
    for file in case_files(path for path in paths if path.exists()):
        for line, record in read_records(file, aliases):
            if not isinstance(record, dict):
                continue
            ids.add(str(record.get("id")))
            try:
                if "failure" in record and (case := Case.model_validate(record)).failure:
                    entries.append(Entry(file, line, record, case, case.failure))
            except ValidationError as error:
                problems += describe_errors(error, Case, f"{display_path(file)}:{line}")
    if problems:
        raise UsageError(*problems)
    return Library(tuple(entries), frozenset(ids))


@contextmanager
def lock_library(settings: Settings) -> Iterator[None]:
    """Lock the library, so that two commands at once do not undo each other's edits."""
    from filelock import FileLock

    with FileLock(settings.runs_folder / ".failures.lock"):
        yield


def add_case(
    record: dict[str, Any],
    settings: Settings,
    chosen_id: str | None,
    stem: str,
    *,
    dry_run: bool,
    counts: bool,
) -> tuple[dict[str, Any], Path, bool]:
    """Returns the case as it stands in the library, its file, and whether it was there already.

    A new one is named after `stem`, unless an id is chosen. With `counts`, an old one is seen once more.
    """
    library = read_library(settings.case_paths)
    identity = _identity(Case.model_validate(record), settings.defaults)
    for entry in library.entries:
        if _identity(entry.case, settings.defaults) == identity:
            counted = {"count": entry.failure.count + counts}
            if counts and not dry_run:
                edit_failures([(entry, counted)])
            failure = {"status": entry.failure.status} | entry.record["failure"] | counted
            return entry.record | {"failure": failure}, entry.file, True
    if chosen_id in library.ids:
        raise UsageError(f"--id {chosen_id!r}: another case has this id")
    free_ids = (name for n in count(1) if (name := stem if n == 1 else f"{stem}-{n}") not in library.ids)
    record = record | {"id": chosen_id or next(free_ids)}
    file = library_file(settings.case_paths)
    if not dry_run:
        append_case(file, record)
    return record, file, False


def _identity(case: Case, defaults: Expect) -> str:
    """Two failures are the same if their input and `expect` are, whatever the tools returned."""
    keys = {"input", "turns", "user", "setup", "expect"}
    # A stored trace has numbered its placeholders in another order than a log of it would.
    return digest(renumber(with_defaults(case, defaults).model_dump(mode="json", include=keys)))


def append_case(file: Path, record: dict[str, Any]) -> None:
    lines = _read_raw_lines(file) if file.exists() else []
    text = "".join(lines)
    filled = [line for line in lines if line.strip(_BOM).strip()]
    if filled and not isinstance(_parse_line(filled[-1]), dict):
        raise UsageError(f"{display_path(file)}: must hold one case a line for evalkit to add to it")
    line_end = "\r\n" if "\r\n" in text else "\n"
    if text.removeprefix(_BOM) and not text.endswith(("\n", "\r")):
        text += line_end
    save(file, text + to_json(record) + line_end)


def edit_failures(edits: Iterable[tuple[Entry, Mapping[str, Any]]]) -> None:
    """Sets keys of the entries' `failure` records. If one cannot be edited, none is."""
    files: dict[Path, list[str]] = {}
    for entry, changes in edits:
        if entry.file not in files:
            files[entry.file] = _read_raw_lines(entry.file)
        lines = files[entry.file]
        old = lines[entry.line - 1] if entry.line <= len(lines) else ""
        if _parse_line(old) != entry.record:
            wanted = ", ".join(f"failure.{key} to {to_json(value)}" for key, value in changes.items())
            raise UsageError(f"{entry.where}: evalkit edits only JSON Lines; set {wanted} by hand")
        new = to_json(entry.record | {"failure": {**entry.record["failure"], **changes}})
        lines[entry.line - 1] = old[: old.index("{")] + new + old[old.rindex("}") + 1 :]
    for file, lines in files.items():
        save(file, "".join(lines))


def _read_raw_lines(file: Path) -> list[str]:
    """The lines with their own line ends and byte-order mark, which `read_text` would change."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", file.read_bytes().decode())


def _parse_line(line: str) -> Any:
    try:
        return parse_json(line.removeprefix(_BOM))
    except BadJson:
        return None


def draft_task(trace: Trace) -> dict[str, Any]:
    """What the user said, as `input` or `turns`. The prompt is the agent's own, and is left out."""
    asked = list(said_by_user(trace))
    if not asked:
        raise NotAdded("the trace has no user message to take the input from; give it with --input")
    inputs: list[Any] = [message.text for message in asked]
    if history := [message for message in trace.messages if message.given]:
        inputs[0] = [message.to_chat() for message in (*history, asked[0])]
    return {"input": inputs[0]} if len(inputs) == 1 else {"turns": [{"input": said} for said in inputs]}


def said_by_user(trace: Trace) -> Iterator[Message]:
    """Without a sub-agent's task, which comes during a call: after a prompt, or as the call's argument."""
    calls_at = {step.index: step.calls for step in trace.steps}
    running: list[Call] = []
    for index, message in enumerate(trace.messages):
        running = [c for c in (*running, *calls_at.get(index, ())) if c.result and c.result is not message]
        if message.role == "user" and not message.given:
            follows_prompt = trace.messages[index - 1].role == "system"
            if not any(follows_prompt or message.text in (call.args or {}).values() for call in running):
                yield message


def draft_expect(checks: Iterable[Check], defaults: Expect) -> dict[str, Any]:
    """An expectation that fails on what the automatic checks and the defaults found. Empty if nothing.

    Each finding's check is raised to `fail`, which catches the same mistake with other values too.
    An answer is required, since an agent that does nothing makes no such mistake either.
    """
    found = [check for check in checks if check.status in ("fail", "warn")]
    # Warnings are often wrong, so they are pinned only when they are all there is.
    found = [check for check in found if check.status == "fail"] or found
    if not found:
        return {}
    names = {check.name for check in found}
    keys = {key for name in names for key in _KEYS_OF_CHECK.get(name, (name,))}
    # The defaults that caught it are copied, so that the case stays whole if they change.
    expect = defaults.model_dump(mode="json", include=keys, exclude_defaults=True)
    if defaults.answer is None:
        expect["answer"] = {"$any": True}
    if invented := sorted({check.tool for check in found if check.kind == "invented_tool" and check.tool}):
        expect["forbid"] = [*expect.get("forbid", ()), *invented]
    # A crash has no level. With one, `invented_tool` would be an error wherever the tools are not captured.
    unasked = names - {"ending", "invented_tool", *_KEYS_OF_CHECK, *Expect.model_fields}
    if unasked:
        expect["levels"] = dict.fromkeys(sorted(unasked), "fail")
    return expect


def draft_mocks(trace: Trace) -> dict[str, list[dict[str, Any]]]:
    """Each call's result, for the same arguments. Results that changed are given again in their order."""
    answered: dict[tuple[str, str], list[tuple[Call, Message]]] = {}
    for call in trace.calls:
        if call.result is not None and not call.malformed:
            answered.setdefault((call.name, to_json(call.args, sort_keys=True)), []).append(
                (call, call.result)
            )
    mocks: dict[str, list[dict[str, Any]]] = {}
    for (name, _), calls in answered.items():
        args = calls[0][0].args
        match = {} if args is None else {"args": {"$literal": args}}
        replies = [_mock_reply(result) for _, result in calls]
        while len(replies) > 1 and replies[-1] == replies[-2]:
            replies.pop()
        rules = [match | reply | {"times": 1} for reply in replies[:-1]] + [match | replies[-1]]
        mocks.setdefault(name, []).extend(rules)
    return mocks


def summarize_trace(trace: Trace) -> dict[str, Any]:
    """What the agent did, short enough to read in the case's line."""
    observed = {"calls": [str(call) for call in trace.calls], "answer": shorten(trace.answer or "", 1000)}
    return {key: value for key, value in observed.items() if value}


def _mock_reply(result: Message) -> dict[str, Any]:
    if result.is_error:
        return {"error": result.text}
    try:
        value = parse_json(result.text)
    except BadJson:
        value = None
    return {"returns": value if isinstance(value, dict | list) else result.text}
