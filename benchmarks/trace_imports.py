"""What evalkit reads from a folder of exported traces, and how fast it reads them.

python -m benchmarks.trace_imports [--data FOLDER]
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate

from evalkit.errors import UsageError
from evalkit.text.words import shorten
from evalkit.traces import build_trace, read_reply, read_request, read_traces, trace_from
from evalkit.traces.events import Exchange, exchange_events

QUESTION = {"role": "user", "content": "Where is order A-1002?"}
ANSWER = {"role": "assistant", "content": "It has shipped."}


def contents(folder: Path) -> str:
    """A row for each trace, to hold against the files themselves."""
    rows: list[list[object]] = []
    for file in sorted(folder.rglob("*.json*")):
        try:
            traces = read_traces(file)
        except UsageError as error:
            rows.append([file.name, str(error)])
            continue
        for trace in traces:
            calls = " ".join(call.name for call in trace.calls) if trace.calls_captured else "not captured"
            unread = "; ".join(trace.unread)
            tokens = trace.usage and f"{trace.usage.input_tokens} + {trace.usage.output_tokens}"
            rows.append([file.name, calls, unread, trace.step_count, tokens, shorten(trace.answer or "", 40)])
    return tabulate(rows, ["file", "calls", "not read", "steps", "tokens", "answer"], missingval="unknown")


def conversation(steps: int) -> list[dict[str, object]]:
    messages: list[dict[str, object]] = [dict(QUESTION)]
    for step in range(steps - 1):
        call = {"id": f"c{step}", "function": {"name": "get_order", "arguments": json.dumps({"page": step})}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{step}", "content": "shipped " * 20})
    return [*messages, dict(ANSWER)]


def exchanges(steps: int) -> list[Exchange]:
    messages = conversation(steps)
    return [
        Exchange(
            read_request("chat", {"messages": messages[:index]}),
            read_reply("chat", {"choices": [{"message": messages[index]}]}),
        )
        for index in range(1, len(messages), 2)
    ]


def spans(trace_id: int, steps: int) -> list[dict[str, object]]:
    messages = conversation(steps)
    return [
        {
            "trace_id": trace_id,
            "span_id": index,
            "start_time": index,
            "attributes": {
                "gen_ai.operation.name": "chat",
                "gen_ai.input.messages": json.dumps(messages[:index]),
                "gen_ai.output.messages": json.dumps([messages[index]]),
            },
        }
        for index in range(1, len(messages), 2)
    ]


def milliseconds(work: Callable[[], object]) -> float:
    """Processor time, the best of five."""
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) * 1000


def speed(scratch: Path) -> str:
    recorded, dumped = scratch / "recorded.jsonl", scratch / "spans.jsonl"
    short, long, messages = exchanges(5), exchanges(200), conversation(2)
    recorded.write_text((json.dumps({"messages": conversation(5)}) + "\n") * 1000)
    dumped.write_text("".join(json.dumps(span) + "\n" for n in range(1000) for span in spans(n, 5)))
    work: dict[str, Callable[[], object]] = {
        "a returned list of 4 messages": lambda: trace_from(messages, QUESTION["content"]),
        "join 5 model calls": lambda: build_trace(exchange_events(short)),
        "join 200 model calls (40,000 messages sent)": lambda: build_trace(exchange_events(long)),
        "read 1,000 recorded traces of 5 steps": lambda: read_traces(recorded),
        "read 1,000 span traces of 5 steps": lambda: read_traces(dumped),
    }
    return tabulate(
        [(name, milliseconds(each)) for name, each in work.items()], ["work", "ms"], floatfmt=".2f"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder whose traces/ holds exported traces")
    if data := parser.parse_args().data:
        print(contents(data / "traces"), end="\n\n")
    with TemporaryDirectory() as scratch:
        print(speed(Path(scratch)))


if __name__ == "__main__":
    main()
