"""How `evalkit failures add --all` groups the failed tau runs, and what it takes for 10,000 traces.

python -m benchmarks.triage [--data FOLDER] [--traces 10000]

Without --data it times only the traces that it makes up. It fails if a limit is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jsonlines
from tabulate import tabulate

from benchmarks import tau_data
from evalkit.run.bulk import MOST_PROCESSES

Record = dict[str, Any]

MOST_GROUPS, MOST_SECONDS, MOST_MEGABYTES = 15, 60, 500
TOOLS = [{"name": name, "parameters": {"type": "object"}} for name in ("get_order", "track", "refund")]

# A child's peak memory starts from its parent's, so a small process stands between.
_STOPWATCH = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, file=sys.stderr)
sys.exit(code)
"""


def shop_traces() -> Iterator[Record]:
    """Traces of three to seven steps, of which four in ten have one of four faults."""
    for number in range(sys.maxsize):
        order, fault = f"A-{10000 + number}", number % 10
        found = {
            "id": order,
            "status": "shipped",
            "lines": [{"sku": f"S-{n}", "price": 9.5} for n in range(8)],
        }
        calls = [("get_order", json.dumps(found)), ("track", f"Parcel P-{number:06} arrives on 3 May.")]
        calls += {1: [("wipe", "no such tool")], 2: [("refund", f"Error: {order} is locked")] * 5}.get(
            fault, []
        )
        messages: list[Record] = [{"role": "user", "content": f"Where is my order {order}?"}]
        for name, result in calls:
            arguments = '{"id": ' if fault == 3 and name == "track" else json.dumps({"id": order})
            messages.append({"role": "assistant", "tool_calls": [{"name": name, "arguments": arguments}]})
            messages.append({"role": "tool", "content": result})
        parcel = f"ZX-{number:06}" if fault == 4 else f"P-{number:06}"
        messages.append({"role": "assistant", "content": f"{order} has shipped as {parcel}, due on 3 May."})
        yield {"messages": messages, "tools": TOOLS}


def tau_runs(data: Path) -> dict[str, list[Record]]:
    runs = {"tau-bench": tau_data.tau_bench(data)}
    runs |= {path.stem: tau_data.tau2(path) for path in tau_data.tau2_files(data)}
    # The two benchmarks number their tasks alike.
    every = [trace | {"case": f"{name}/{trace['case']}"} for name, traces in runs.items() for trace in traces]
    return runs | {"all of them": every}


def expected_calls(data: Path) -> list[Record]:
    """Cases that expect each task's own calls, which gives many more causes than its reward does."""
    runs = json.loads((data / "tau-bench" / "gpt-4o-airline.json").read_bytes())
    calls = {
        f"airline-{run['task_id']}": [
            {"name": a["name"], "args": a["kwargs"]} for a in run["info"]["task"]["actions"]
        ]
        for run in runs
    }
    cases = tau_data.cases_for(tau_data.tau_bench(data))
    return [case | {"expect": case["expect"] | {"tools": calls[case["id"]] or None}} for case in cases]


def triage(name: str, traces: Iterable[Record], cases: list[Record] | None, *options: str) -> list[Any]:
    """Run the command in an empty project, and return a row of the table."""
    with TemporaryDirectory() as folder:
        for file, records in (("logs.jsonl", traces), ("given.jsonl", cases or ())):
            with jsonlines.open(Path(folder, file), "w") as lines:
                lines.write_all(records)
        command = [
            sys.executable,
            "-m",
            "evalkit",
            "failures",
            "add",
            "logs.jsonl",
            "--all",
            "--json",
            *options,
        ]
        command += ["--cases", "given.jsonl"] if cases else []
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", _STOPWATCH, *command],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )
        wall, size = time.perf_counter() - started, Path(folder, "logs.jsonl").stat().st_size / 1e6
    found = json.loads(done.stdout)
    groups = found["groups"]
    joined, added = sum(len(g["causes"]) > 1 for g in groups), sum(len(g["added"]) for g in groups)
    # Only the largest process is measured, so each that could have run is taken to be as large.
    processes = 1 + min(MOST_PROCESSES, os.cpu_count() or 1)
    cpu, memory = map(float, done.stderr.split()[-2:])
    return [
        name,
        found["traces"],
        size,
        found["failed"],
        len(groups),
        joined,
        added,
        wall,
        cpu,
        memory * processes,
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="holds tau-bench/ and tau2-bench/")
    parser.add_argument("--traces", type=int, default=10_000, help="how many to time")
    options = parser.parse_args()

    rows = [triage("made up", islice(shop_traces(), options.traces), None)]
    if options.data:
        runs = tau_runs(options.data)
        rows += [triage(name, traces, tau_data.cases_for(traces)) for name, traces in runs.items()]
        rows.append(triage("tau-bench, expected calls", runs["tau-bench"], expected_calls(options.data)))
        many = islice(cycle(runs["tau-bench"]), options.traces)
        rows.append(triage("tau-bench repeated, no cases", many, None))
    headers = [
        "logs",
        "traces",
        "MB",
        "failed",
        "groups",
        "joined",
        "added",
        "wall s",
        "CPU s",
        "peak MB",
    ]
    print(tabulate(rows, headers, floatfmt=".1f"))
    return any(
        row[4] > MOST_GROUPS or min(row[7:9]) > MOST_SECONDS or row[9] > MOST_MEGABYTES for row in rows
    )


if __name__ == "__main__":
    raise SystemExit(main())
