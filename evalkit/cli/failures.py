"""`evalkit failures`: keep what went wrong as cases, and follow each to its fix."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import App
from rich.console import Console

from evalkit.cli.options import Repeated
from evalkit.cli.output import INCONCLUSIVE, claim_stdout, print_json
from evalkit.errors import UsageError
from evalkit.report.terminal import print_line, print_table
from evalkit.text.words import plural, shorten

if TYPE_CHECKING:
    from evalkit.core.settings import Settings

app = App(name="failures", help="Keep what went wrong as cases, and follow each to its fix.")


@app.command
def add(
    *sources: str,
    all: bool = False,
    per_group: int | None = None,
    cases: list[Path] | None = None,
    json: bool = False,
    case: str | None = None,
    trial: int | None = None,
    index: int | None = None,
    input: str | None = None,
    observed: str | None = None,
    forbid: Repeated = (),
    judge: Repeated = (),
    judge_model: str | None = None,
    expect: str | None = None,
    mocks: bool = False,
    id: str | None = None,
    kind: str | None = None,
    note: str = "",
    tag: Repeated = (),
    dry_run: bool = False,
) -> int:
    """Add a failed trial, a production trace or a typed input to the library; or, with --all, triage logs.

    Args:
        sources: A file of traces, or a run. With only --case, the latest run.
        all: Score every trace of any files or folders, group the failures by cause, and add a few of each.
        per_group: With --all, how many cases each group should have (3).
        cases: With --all, the case files that the traces are of. Unless told, the project's, where they fit.
        json: With --all, print the groups as JSON, and nothing else.
        case: The case whose trial failed.
        trial: Which trial. Unless told, the first that failed.
        index: Which trace of the file, from 1.
        input: What the user said.
        observed: With --input, the bad answer.
        forbid: A tool that must not be called.
        judge: What a good answer does, in plain words.
        judge_model: The model that tries --judge on the bad trace.
        expect: The case's expect, as JSON. Without this, --forbid or --judge, it is drafted.
        mocks: Keep the trace's tool results as mocks.
        id: The new case's id.
        kind: The kind of failure. Unless told, that of the check which catches it.
        note: Anything worth remembering.
        tag: A tag for the new case.
        dry_run: Show the case, and write nothing.
    """

    from evalkit.api.add_failure import add_failure, find_source
    from evalkit.api.settings import load_settings
    from evalkit.text.jsontext import to_json

    settings = load_settings(judge_model=judge_model)
    stated = _parse_expect(expect, forbid=forbid, judge=judge)
    if all:
        if any(option is not None for option in (case, trial, index, input, observed, id)):
            raise UsageError(
                "--all takes every trace, so no --case, --trial, --index, --input, --observed or --id"
            )
        options: dict[str, Any] = {
            "kind": kind,
            "note": note,
            "tags": tag,
            "mocks": mocks,
            "dry_run": dry_run,
        }
        options |= {"judged": bool(judge_model or stated.get("judge") or stated.get("rubrics"))}
        options |= {
            "expect": stated,
            "cases": cases or (),
            "per_group": 3 if per_group is None else per_group,
        }
        return _add_all(settings, sources, options, as_json=json)
    if len(sources) > 1 or per_group is not None or cases or json:
        raise UsageError("several sources, --per-group, --cases and --json go with --all")
    source = sources[0] if sources else None
    found = find_source(settings, source, case=case, trial=trial, index=index, input=input, observed=observed)
    added = add_failure(
        settings, found, expect=stated, id=id, kind=kind, note=note, tags=tag, mocks=mocks, dry_run=dry_run
    )
    console, record = Console(), added.record
    print_line(console, to_json(record) if dry_run else f"expect: {to_json(record.get('expect', {}))}")
    if mocks:
        print_line(
            console, f"mocks: {', '.join(record.get('mocks', ())) or 'none; the trace has no tool result'}"
        )
    for check in added.caught_by:
        print_line(console, ("The bad trace fails it", "green"), f": {check.reason}")
    if not added.caught_by:
        print_line(
            console, ("Not tried", "yellow"), ": there is no trace. Run the case to see that it fails."
        )
    if added.duplicate:
        status, times = record["failure"]["status"], record["failure"]["count"]
        print_line(console, f"{record['id']} ({status}) is already in {added.file}: seen {times} times.")
    else:
        print_line(console, f"{'Would add' if dry_run else 'Added'} {record['id']} to {added.file} as open.")
    return 0


def _add_all(
    settings: "Settings", sources: tuple[str, ...], options: dict[str, Any], *, as_json: bool
) -> int:
    from evalkit.api.triage import triage_failures
    from evalkit.report.triage import print_triage, triage_json

    stdout = claim_stdout()
    triage = triage_failures(settings, sources, **options)
    if as_json:
        print_json(triage_json(triage), stdout)
    else:
        print_triage(triage, Console(file=stdout))
    return INCONCLUSIVE if triage.outcomes["error"] == triage.outcomes.total() else 0


@app.command(name="list")
def list_(
    *, status: Literal["open", "fixed", "reopened"] | None = None, kind: str | None = None, json: bool = False
) -> int:
    """Show the library by status, kind and age.

    Args:
        status: Only failures with this status.
        kind: Only failures of this kind.
        json: Print a list of objects, and nothing else.
    """

    from evalkit.api.failures import find_back, list_failures, today
    from evalkit.api.settings import load_settings
    from evalkit.text.jsontext import to_json

    settings = load_settings()
    entries = list_failures(settings, status, kind)
    back = find_back(settings) if any(entry.failure.status == "fixed" for entry in entries) else set()
    if json:
        listed = [{"id": entry.case.id, **entry.failure.model_dump(mode="json")} for entry in entries]
        print(to_json([each | {"back": True} if each["id"] in back else each for each in listed]))
        return 0
    rows = []
    for entry in entries:
        failure, note = entry.failure, shorten(entry.failure.note, 60)
        age = plural((today() - failure.first_seen).days, "day") if failure.first_seen else ""
        shown = failure.status + ", but back" * (entry.case.id in back)
        rows.append((entry.case.id, shown, failure.kind or "", age, str(failure.count), note))
    console = Console()
    print_table(console, rows, ("Case", "Status", "Kind", "Age", "Seen", "Note"), figures=(3, 4))
    statuses = Counter(entry.failure.status for entry in entries)
    totals = ", ".join(f"{count} {name}" for name, count in statuses.items())
    print_line(console, totals or "No failures. `evalkit failures add` keeps one.")
    if back:
        print_line(
            console, "Those that are back failed in the latest run; `evalkit failures sync` reopens them."
        )
    return 0


@app.command
def sync(run: str | None = None, /, *, min_trials: int = 5, dry_run: bool = False) -> int:
    """Mark failures that now pass reliably as fixed, and fixed ones that broke as reopened.

    Args:
        run: The run to go by. Unless told, the latest.
        min_trials: How many trials a failure must pass, with none failed, to count as fixed.
        dry_run: Show the changes, and write nothing.
    """

    from evalkit.api.failures import sync_failures
    from evalkit.api.settings import load_settings

    synced = sync_failures(load_settings(), run, min_trials=min_trials, dry_run=dry_run)
    rows = []
    for each in synced:
        status = f"{each.entry.failure.status} -> {each.status}" if each.changed else each.status
        rows.append((each.entry.case.id, status, each.reason))
    console = Console()
    print_table(console, rows, ("Case", "Status", "Why"))
    changed = sum(each.changed for each in synced)
    print_line(console, f"{plural(changed, 'failure')} {'would change' if dry_run else 'changed'} status.")
    return 0


def _parse_expect(text: str | None, **lists: tuple[str, ...]) -> dict[str, Any]:
    from evalkit.text.jsontext import BadJson, parse_json

    try:
        expect = {} if text is None else parse_json(text)
    except BadJson as error:
        raise UsageError(f"--expect: {error}") from None
    if not isinstance(expect, dict):
        raise UsageError("""--expect: must be an object, such as '{"answer": {"$contains": "refund"}}'""")
    for key, items in lists.items():
        if items and key in expect:
            raise UsageError(f"give {key} in --expect or with --{key}, not both")
    return expect | {key: list(items) for key, items in lists.items() if items}
