"""Labels: the verdicts that a judge is measured against. Each holds all that is needed to judge it again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Final, Literal

from pydantic import BeforeValidator, ConfigDict, ValidationError, model_validator

from evalkit.core.base import Model
from evalkit.core.case import Name
from evalkit.core.trace import Trace
from evalkit.errors import UsageError, collect_problems, refuse_newer
from evalkit.files.disk import display_path, save
from evalkit.files.json_records import read_json_records
from evalkit.files.validation import describe_errors
from evalkit.secrets import Redactor
from evalkit.text.jsontext import Text, to_json

VERSION: Final = 1
SUFFIX = ".labels.jsonl"

_SPELLINGS = {
    **dict.fromkeys(("passed", "yes", "true", "1", "1.0", "通过", "是"), "pass"),
    **dict.fromkeys(("failed", "no", "false", "0", "0.0", "不通过", "否"), "fail"),
}
# What the judge is not shown.
_MEASUREMENTS = {"usage", "seconds", "model", "reasoning", "finish_reason"}
_NOT_STORED: dict[str, Any] = {
    **dict.fromkeys((*_MEASUREMENTS, "state", "simulated_user_usage", "replayed", "recording"), True),
    "messages": {"__all__": _MEASUREMENTS},
}


def _normalize_verdict(value: Any) -> Any:
    word = str(value).strip().lower()
    return word if word in ("pass", "fail", "error") else _SPELLINGS.get(word, value)


class Label(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    version: Literal[1] = VERSION
    id: Name
    # The right verdict: whether the agent met every criterion.
    label: Annotated[Literal["pass", "fail"], BeforeValidator(_normalize_verdict)]
    note: Text = ""
    # Unset: the one that the settings name.
    rubric: Name | None = None
    # Empty: the rubric's dimensions.
    criteria: tuple[Name, ...] = ()
    reference: Text | None = None
    trace: Trace | None = None
    # What a judge has already said, here or in another tool.
    verdict: Annotated[Literal["pass", "fail", "error"], BeforeValidator(_normalize_verdict)] | None = None
    reason: Text = ""

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, label: Any) -> Any:
        return {k: v for k, v in label.items() if v is not None} if isinstance(label, dict) else label

    @model_validator(mode="after")
    def _require_trace_or_verdict(self) -> "Label":
        if self.verdict is None and not (self.trace and self.trace.messages):
            raise ValueError("give a `trace` with messages to judge, or the `verdict` that a judge gave")
        return self


@dataclass(frozen=True)
class StoredLabel:
    """A label and its place in a file."""

    label: Label
    path: Path
    line: int

    @property
    def where(self) -> str:
        return f"{display_path(self.path)}:{self.line}"


def label_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.name.lower().endswith(SUFFIX))


def read_labels(paths: Sequence[Path]) -> list[StoredLabel]:
    labels: list[StoredLabel] = []
    problems: list[str] = []
    for path in paths:
        with collect_problems(problems):
            labels += _read_file(path, problems)
    if problems:
        raise UsageError(*problems)
    return labels


def _read_file(path: Path, problems: list[str]) -> Iterator[StoredLabel]:
    lines: dict[str, int] = {}
    for line, record in read_json_records(path):
        where = f"{display_path(path)}:{line}"
        try:
            refuse_newer(record, "label", VERSION, where)
            label = Label.model_validate(record)
        except (UsageError, ValidationError) as error:
            problems += (
                error.problems if isinstance(error, UsageError) else describe_errors(error, Label, where)
            )
            continue
        if label.id in lines:
            problems.append(f"{where}: the id {label.id!r} is also on line {lines[label.id]}; keep one")
        lines[label.id] = line
        yield StoredLabel(label, path, line)


def save_labels(path: Path, labels: Sequence[Label], redactor: Redactor) -> int:
    """Add the labels, each in place of any with its id. Return how many are new or differ."""
    # An editor may have left the file as an array, or without its last line end, so it is written anew.
    records = {str(record["id"]): record for _, record in read_json_records(path)} if path.exists() else {}
    changed = 0
    for label in labels:
        record = label.model_dump(mode="json", exclude_defaults=True, exclude={"trace": _NOT_STORED})
        record = {"version": label.version, **redactor.mask(record)}
        if old := records.get(record["id"]):
            # What was added by hand stays, and so does a note that no new one replaces.
            record = old | {key: record[key] for key in ("label", "note") if key in record}
        changed += record != old
        records[record["id"]] = record
    if changed:
        save(path, "".join(to_json(record) + "\n" for record in records.values()))
    return changed
