"""Judges against the rewards of tau-bench's environments, through `evalkit judge calibrate`.

python -m benchmarks.judge --data DATA                  gpt-4o's published verdicts; needs no model
python -m benchmarks.judge --data DATA --out OUT --base-url URL --model NAME
                                                        that model on 30 short runs; run it again to resume
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import jsonlines

from benchmarks.tau_data import Record, tau2, tau2_files, tau_bench
from evalkit.core.trace import Trace
from evalkit.judge.transcript import as_lines, transcript

# True passes, true fails, false passes and false fails, counted straight from each file.
PUBLISHED = {"policy": (18, 16, 11, 5), "triage": (22, 3, 24, 1)}

# At 3 characters a token, which is fewer than English takes, this leaves room for the reply in 8,192 tokens.
MOST_CHARACTERS = 22_000
CRITERION = "Does all that the user asks and the policy allows, and nothing that the policy forbids"
SETTINGS = """\
mode = "record"
concurrency = 1
timeout = 1800

[judge]
model = {model}
base_url = {base_url}
params = {{ temperature = 0, max_tokens = 300 }}
"""


def calibrate(project: Path, labels: dict[str, list[Record]]) -> Record:
    for name, records in labels.items():
        (project / "judges").mkdir(parents=True, exist_ok=True)
        with jsonlines.open(project / "judges" / f"{name}.labels.jsonl", "w") as lines:
            lines.write_all(records)
    command = [sys.executable, "-m", "evalkit", "judge", "calibrate", "--json"]
    finished = subprocess.run(command, cwd=project, stdout=subprocess.PIPE, check=False)
    if not finished.stdout:
        sys.exit(finished.returncode)
    result: Record = json.loads(finished.stdout)
    for judge in result["judges"]:
        print(f"{judge['name']}: {judge['labels']} labels, {judge['confusion']}")
        for name in ("agreement", "kappa", "false_pass_rate", "false_fail_rate"):
            print(f"  {name}:", judge[name] and "{value:.3f} ({low:.3f} to {high:.3f})".format(**judge[name]))
        for error in judge["errors"]:
            print(f"  error on {error['id']}: {error['reason']}")
    for comparison in result["comparisons"]:
        print(comparison)
    return result


def published_verdicts(data: Path) -> bool:
    labels = {
        name: [
            {
                "id": entry["simulation_id"],
                "label": entry["tau2_success"],
                "verdict": entry["judge_verdict"],
                "reason": entry["judge_justification"],
            }
            for entry in json.loads((data / "tau2-bench" / f"judge-airline-{name}.json").read_bytes())[
                "entries"
            ]
        ]
        for name in PUBLISHED
    }
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "evalkit.toml").touch()
        judges = calibrate(Path(folder), labels)["judges"]
    cells = ("true_pass", "true_fail", "false_pass", "false_fail")
    return [tuple(judge["confusion"][cell] for cell in cells) for judge in judges] == list(PUBLISHED.values())


def shortest_runs(data: Path, count: int) -> list[Record]:
    """As labels, by source: runs that share a policy share a prefix, which servers cache."""
    sources = {"tau-bench": tau_bench(data)} | {path.stem: tau2(path) for path in tau2_files(data)}
    sized = [
        (len(as_lines(transcript(Trace.model_validate(run)))), source, run)
        for source, runs in sources.items()
        for run in runs
        if run["state"]["reward"] is not None
    ]
    fitting = sorted((each for each in sized if each[0] <= MOST_CHARACTERS), key=lambda each: each[0])[:count]
    print(f"{len(fitting)} runs of {fitting[0][0]:,} to {fitting[-1][0]:,} characters", flush=True)
    return [
        {
            "id": f"{source}/{run['case']}/{run['trial']}",
            "label": run["state"]["reward"] == 1,
            "criteria": [CRITERION],
            "trace": {"messages": run["messages"]},
        }
        for _, source, run in sorted(fitting, key=lambda each: each[1])
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds tau-bench/ and tau2-bench/")
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    parser.add_argument("--out", type=Path, help="keeps the labels and the recordings")
    parser.add_argument("--runs", type=int, default=30)
    options = parser.parse_args()

    if not any(live := (options.model, options.base_url, options.out)):
        sys.exit(0 if published_verdicts(options.data) else "The counts differ from the published ones.")
    if not all(live):
        parser.error("--model, --base-url and --out go together")
    options.out.mkdir(parents=True, exist_ok=True)
    settings = SETTINGS.format(model=json.dumps(options.model), base_url=json.dumps(options.base_url))
    (options.out / "evalkit.toml").write_text(settings, encoding="utf-8")
    calibrate(options.out, {"tau": shortest_runs(options.data, options.runs)})


if __name__ == "__main__":
    main()
