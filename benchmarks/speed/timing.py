"""Times one process on one piece of work, and checks what it made of it."""

import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.environments import program, variables
from benchmarks.speed.model import AGENT, JUDGE, Model
from benchmarks.speed.work import shop
from evalkit.store import list_runs, open_run

# A child's peak memory starts from its parent's, so a small process stands between.
_STOPWATCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(code, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Work:
    tool: str
    # The first word names a program of the tool's environment.
    command: tuple[str, ...]
    cases: int = 0
    with_model: bool = False


def timed(work: Work, model: Model) -> Timing:
    with tempfile.TemporaryDirectory(prefix="evalkit-bench-") as name:
        folder = Path(name)
        _write_project(folder, work)
        model.requests.clear()
        command = [program(work.tool, work.command[0]), *work.command[1:]]
        done = subprocess.run(
            [sys.executable, "-S", "-c", _STOPWATCH, *command],
            cwd=folder,
            env=variables() | {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "unused"},
            capture_output=True,
            text=True,
            check=True,
        )
        code, seconds, kibibytes = map(float, done.stdout.split())
        if problem := _problem(work, folder, int(code), model):
            sys.exit(f"{done.stderr[-3000:]}\n{' '.join(command)}: {problem}")
    return Timing(seconds, kibibytes * 1024 / 1e6)


def _write_project(folder: Path, work: Work) -> None:
    shutil.copytree(Path(shop.__file__).parent, folder, dirs_exist_ok=True)
    (folder / "prompt.md").write_text(shop.PROMPT)
    with (folder / "cases.jsonl").open("w") as file:
        file.writelines(json.dumps(shop.case(number, work.with_model)) + "\n" for number in range(work.cases))


def _problem(work: Work, folder: Path, code: int, model: Model) -> str | None:
    """Why the process cannot be said to have done the work."""
    wanted = {f"case-{number}": not shop.is_mishandled(number) for number in range(work.cases)}
    # evalkit alone gates, and so exits with 1.
    if code != (work.tool == "evalkit" and not all(wanted.values())):
        return f"exit code {code}"
    if work.cases and _outcomes(work, folder) != wanted:
        return "it did not pass and fail the cases that it should"
    requests = {AGENT: 2 * work.cases, JUDGE: work.cases} if work.with_model else {}
    return None if model.requests == requests else f"it made {dict(model.requests)} requests, not {requests}"


def _outcomes(work: Work, folder: Path) -> dict[str, bool]:
    if work.tool != "evalkit":
        return json.loads((folder / "outcomes.json").read_text())
    [run] = list_runs(folder / "reports" / "runs")
    results = open_run(run).run.results if (run / "report.html").exists() else []
    return {result.case: result.outcome == "pass" for result in results if result.outcome != "error"}
