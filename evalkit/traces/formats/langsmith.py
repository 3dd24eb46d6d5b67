"""LangSmith's runs, which are spans by another name: listed flat, or nested under `child_runs`."""

from collections.abc import Iterator
from typing import Any

from evalkit.traces.formats.format import Format, has_all
from evalkit.traces.shapes import decode_json, dig, object_list
from evalkit.traces.spans import build_traces
from evalkit.traces.spans.span import Span, nanoseconds

_READ_KEYS = (
    *("name", "inputs", "outputs", "extra", "serialized", "events", "child_runs"),
    *("inputs_preview", "outputs_preview"),
)


def _runs(record: Any) -> list[Any]:
    return runs if isinstance(runs := dig(record, "runs"), list) else [record]


def _holds(record: Any) -> bool:
    return any(has_all(run, "run_type", "id") for run in _runs(record))


def _read(record: Any) -> Iterator[Span]:
    for run in object_list(_runs(record), "runs"):
        yield from _spans(run)


def _spans(run: dict[str, Any]) -> Iterator[Span]:
    kind = str(run["run_type"]).lower()
    inputs, outputs, extra = (decode_json(run.get(key)) for key in ("inputs", "outputs", "extra"))
    if kind == "llm" and isinstance(inputs, dict):
        inputs = {"tools": dig(extra, "invocation_params", "tools")} | inputs
    if isinstance(outputs, dict) and outputs.keys() in ({"output"}, {"outputs"}):
        [outputs] = outputs.values()
    counted = {key: run[key] for key in ("prompt_tokens", "completion_tokens") if run.get(key)}
    fields = {
        "type": kind,
        "input": inputs,
        "output": outputs,
        "model": dig(extra, "metadata", "ls_model_name"),
        "usage": (dig(extra, "metadata", "usage_metadata") or counted) if kind == "llm" else None,
        "call_id": dig(extra, "tool_call_id"),
    }
    trace_id = str(run.get("trace_id") or run.get("parent_run_id") or run["id"])
    start = nanoseconds(run.get("start_time"))
    yield Span(
        trace_id=trace_id,
        id=str(run["id"]),
        parent_id=str(run.get("parent_run_id")),
        name=str(run.get("name") or ""),
        start=start,
        end=max(start, nanoseconds(run.get("end_time") or None)),
        attributes={f"langsmith.run.{key}": value for key, value in fields.items()},
        status_error=str(run["error"]) if run.get("error") else None,
        other_keys={key: value for key, value in run.items() if key not in _READ_KEYS},
        child_ids=[str(each) for each in decode_json(run.get("child_run_ids")) or ()],
    )
    for child in object_list(run.get("child_runs"), "child_runs"):
        yield from _spans(child | {"trace_id": trace_id, "parent_run_id": run["id"]})


LANGSMITH = Format("LangSmith runs", _holds, _read, build_traces)
