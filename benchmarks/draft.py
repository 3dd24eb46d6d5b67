"""Drafts cases from tau-bench's rewarded runs, and holds each against the other runs of its task."""

import argparse
import asyncio
import json
import tempfile
from collections import Counter
from pathlib import Path

from evalkit.api.draft import draft_from_logs
from evalkit.core.case import Case
from evalkit.core.settings import Settings
from evalkit.traces import read_traces


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="The folder that holds tau-bench/.")
    file = parser.parse_args().data / "tau-bench/gpt-4o-airline.json"
    runs = json.loads(file.read_text(encoding="utf-8"))
    good = [run for run in runs if run["reward"] == 1]
    with tempfile.TemporaryDirectory() as folder:
        logs = Path(folder, "good.jsonl")
        logs.write_text("".join(json.dumps({"messages": run["traj"]}) + "\n" for run in good))
        drafts = draft_from_logs(Settings(root=Path(folder)), [str(logs)], count=len(good))
    print(f"{len(drafts.records)} drafts from {len(good)} rewarded runs; left out: {dict(drafts.left_out)}")

    tried, failed, traces = Counter[bool](), Counter[bool](), read_traces(file)
    for record in drafts.records:
        source = good[int(record["metadata"]["draft"]["source"].split()[-1]) - 1]
        # Other runs have other turns, so what a turn expects is asked of the whole.
        expect = dict(record.get("expect", {}))
        for turn in record.get("turns", ()):
            expect |= turn.get("expect", {})
        case = Case.model_validate({"id": record["id"], "expect": expect})
        for run, trace in zip(runs, traces, strict=True):
            if run["task_id"] == source["task_id"] and run is not source:
                checks = asyncio.run(drafts.scoring.score(case, trace, 0)).checks
                asked = (check for check in checks if check.name in ("expected_calls", "answer"))
                tried[run["reward"] == 1] += 1
                failed[run["reward"] == 1] += any(check.status == "fail" for check in asked)
    for rewarded, name in ((False, "not rewarded"), (True, "rewarded")):
        print(f"Other runs, {name}: {failed[rewarded]} of {tried[rewarded]} fail the draft")


if __name__ == "__main__":
    main()
