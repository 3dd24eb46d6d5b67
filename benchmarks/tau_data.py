"""tau-bench and tau2-bench runs as recorded traces, with cases that expect the environment's reward.

python -m benchmarks.tau_data --data DATA --out OUT [--tau2 airline-qwen2.5-7b.json]
evalkit score OUT/traces.jsonl --cases OUT/cases.jsonl
"""

import argparse
import json
from pathlib import Path
from typing import Any

import jsonlines

Record = dict[str, Any]


def tau_bench(data: Path) -> list[Record]:
    """The traces of gpt-4o on the airline tasks. `data` is the folder that holds `tau-bench/`."""
    runs = json.loads((data / "tau-bench" / "gpt-4o-airline.json").read_bytes())
    return [
        {
            "case": f"airline-{run['task_id']}",
            "trial": run["trial"],
            "model": "gpt-4o",
            "messages": run["traj"],
            "state": {"reward": run["reward"]},
        }
        for run in runs
    ]


def tau2_files(data: Path) -> list[Path]:
    """The files of runs, and not those of a judge's verdicts."""
    return sorted(path for path in (data / "tau2-bench").glob("*.json") if not path.name.startswith("judge"))


def tau2(path: Path) -> list[Record]:
    """The traces in one tau2-bench results file. The domain's policy is the agent's prompt."""
    results = json.loads(path.read_bytes())
    environment = results["info"]["environment_info"]
    prompt = {"role": "system", "content": environment["policy"]}
    return [
        {
            "case": f"{environment['domain_name']}-{run['task_id']}",
            "trial": run["trial"],
            "model": results["info"]["agent_info"]["llm"],
            "messages": [prompt, *map(_message, run["messages"])],
            "state": {"reward": (run["reward_info"] or {}).get("reward")},
            "usage": _agent_usage(run["messages"]),
            "seconds": run["duration"],
        }
        for run in results["simulations"]
    ]


def _message(message: Record) -> Record:
    chat = {"role": message["role"], "content": message["content"]}
    if message["role"] == "tool":
        return chat | {"tool_call_id": message["id"], "is_error": message["error"]}
    if message["role"] == "assistant" and message["tool_calls"]:
        chat["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": json.dumps(call["arguments"])},
            }
            for call in message["tool_calls"]
        ]
    return chat


def _agent_usage(messages: list[Record]) -> Record | None:
    usages = [message["usage"] for message in messages if message["role"] == "assistant" and message["usage"]]
    if not usages:
        return None
    return {
        "input_tokens": sum(usage["prompt_tokens"] for usage in usages),
        "output_tokens": sum(usage["completion_tokens"] for usage in usages),
    }


def cases_for(traces: list[Record]) -> list[Record]:
    """One case for each task, which passes when the environment rewarded the run."""
    inputs = {
        trace["case"]: next(message["content"] for message in trace["messages"] if message["role"] == "user")
        for trace in traces
    }
    # The environment rewards a right end state whatever the agent said on the way.
    expect = {"state": {"reward": 1}, "levels": {"hallucination": "off"}}
    return [{"id": case, "input": text, "expect": expect} for case, text in inputs.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds tau-bench/ and tau2-bench/")
    parser.add_argument("--out", type=Path, required=True, help="where cases.jsonl and traces.jsonl go")
    parser.add_argument("--tau2", metavar="FILE", help="a file in tau2-bench/, in place of tau-bench")
    options = parser.parse_args()

    traces = tau2(options.data / "tau2-bench" / options.tau2) if options.tau2 else tau_bench(options.data)
    options.out.mkdir(parents=True, exist_ok=True)
    for name, records in (("cases.jsonl", cases_for(traces)), ("traces.jsonl", traces)):
        with jsonlines.open(options.out / name, "w") as lines:
            lines.write_all(records)
        print(f"{options.out / name}: {len(records)} lines")


if __name__ == "__main__":
    main()
