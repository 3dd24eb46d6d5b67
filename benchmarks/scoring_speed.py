"""How long one trial takes to score, with every check that needs no model.

python -m benchmarks.scoring_speed
"""

import asyncio
import json
import statistics
import time
from collections.abc import Iterator
from typing import Any

from evalkit.core.case import Case
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.llm import Gateway
from evalkit.scorers import Scoring

Record = dict[str, Any]

LIMIT_SECONDS = 1.0
PARAMETERS = {"type": "object", "properties": {"sku": {"type": "string"}, "count": {"type": "integer"}}}
TOOLS = [{"name": "stock", "parameters": PARAMETERS}]


def stock(number: int) -> Record:
    return {"name": "stock", "args": {"sku": f"S-{number:04}", "count": number}}


def trace_of(steps: list[list[Record]], padding: str = "", tools: list[Record] | None = TOOLS) -> Record:
    skus = " ".join(call["args"]["sku"] for calls in steps for call in calls)
    messages: list[Record] = [{"role": "user", "content": f"What is in stock of {skus}?"}]
    for calls in steps:
        messages.append({"role": "assistant", "tool_calls": calls})
        messages += ({"role": "tool", "content": json.dumps(call["args"]) + padding} for call in calls)
    messages.append({"role": "assistant", "content": "S-0001 is in stock, at $19.99 each."})
    return {"messages": messages, "tools": tools}


def workloads() -> Iterator[tuple[str, list[Record], Record, int]]:
    """A name, the expected calls, the trace and how often to score it."""
    calls = [stock(number) for number in range(200)]
    one_by_one = [[call] for call in calls]
    rows = json.dumps(
        [{"sku": f"S-{n:05}", "price": n % 997 + 0.99, "note": "库存 ok"} for n in range(16_000)]
    )
    yield "2 calls, no tool definitions", calls[:2], trace_of(one_by_one[:2], " 19.99", None), 2000
    yield "2 calls, with schemas", calls[:2], trace_of(one_by_one[:2], " 19.99"), 2000
    yield "200 calls, all as expected", calls, trace_of(one_by_one), 5
    yield "200 calls in reverse order", calls[::-1], trace_of(one_by_one), 5
    yield "200 calls, all with other arguments", [stock(n) for n in range(200, 400)], trace_of(one_by_one), 5
    yield (
        "200 calls in 2 steps, each fitting all",
        [{"name": "stock"}] * 200,
        trace_of([calls[:100], calls[100:]]),
        5,
    )
    yield f"{len(rows) / 1e6:.1f} MB of tool results", calls[1:2], trace_of(one_by_one[1:2], rows), 5


async def measure() -> float:
    settings = Settings()
    slowest = 0.0
    async with Gateway(settings) as gateway:
        scoring = Scoring(settings, gateway)
        for name, expected, record, repeats in workloads():
            expect = {"tools": expected, "answer": {"$contains": "in stock"}}
            case = Case.model_validate({"id": "a", "input": "hi", "expect": expect})
            times = []
            for _ in range(repeats):
                trace = Trace.model_validate(record)
                start = time.process_time()
                result = await scoring.score(case, trace, 0)
                times.append(time.process_time() - start)
            slowest = max(slowest, median := statistics.median(times))
            print(f"{name:42}{median * 1000:9.2f} ms  {result.outcome}")
    return slowest


if __name__ == "__main__":
    raise SystemExit(asyncio.run(measure()) > LIMIT_SECONDS)
