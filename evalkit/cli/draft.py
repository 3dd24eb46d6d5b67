"""The `draft` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from evalkit.cli.options import Cases, Json
from evalkit.cli.output import INCONCLUSIVE, INTERRUPTED, announce, claim_stdout, print_json
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.text.words import plural, shorten

if TYPE_CHECKING:
    from evalkit.api.draft.drafts import Drafts

_WHY_LEFT_OUT = {
    "not_good": "not good",
    "no_input": "with no input, or one that is not text",
    "needs_judge": "with only free text to check; --judge drafts these too",
    "no_expectation": "with nothing sound to expect",
    "invalid": "not valid",
    "duplicate": "nearly the same as another",
}


def draft(
    *logs: str,
    out: Path | None = None,
    count: int | None = None,
    cases: Cases = None,
    judge: bool = False,
    mocks: bool = False,
    prompt: Path | None = None,
    tools: Path | None = None,
    agent: str | None = None,
    model: str | None = None,
    mode: Literal["live", "record", "replay"] | None = None,
    concurrency: int | None = None,
    retries: int | None = None,
    max_cost: float | None = None,
    json: Json = False,
) -> int:
    """Propose cases from good logs, or have a model write them from the agent's prompt and tools.

    It runs no agent, and overwrites nothing.

    Args:
        logs: Files or folders of traces, or runs. With none, a model drafts from the prompt and tools.
        out: The file to write. Unless named, cases/drafts.jsonl, or the next free name.
        count: The most cases to write: 20 from logs, and otherwise three for each rule and tool.
        judge: With logs: where no matcher fits an answer, write a criterion for the judge.
        mocks: With logs: keep the tools' results in each case, as mocks.
        prompt: The file of the system prompt. Unless named, the agent's own, or that of its latest run.
        tools: A JSON file of tool definitions. Unless named, they are found as the prompt is.
        agent: The agent whose prompt and tools to use.
        model: The model that writes. Unless named, the judge's, or else the agent's.
        mode: live (default), record or replay, as for a run.
        concurrency: Requests at once (8).
        retries: Retries of a failed request (4).
        max_cost: Stop after spending this many US dollars.
    """
    stdout = claim_stdout()
    from evalkit.api.draft import draft_from_logs, draft_from_prompt
    from evalkit.api.settings import load_settings
    from evalkit.report.escape import escape_log

    _check_sources(logs, for_prompt=bool(prompt or tools), for_logs=judge or mocks)
    if missing := [path for path in cases or () if not path.exists()]:
        raise UsageError(f"--cases {missing[0]}: does not exist; name the file to write with --out")
    options = {"mode": mode, "concurrency": concurrency, "retries": retries, "max_cost": max_cost}
    settings = load_settings(None, cases=cases, agent=agent, model=model, **options)
    try:
        if logs:
            drafts = draft_from_logs(settings, logs, count=count, out=out, judge=judge, mocks=mocks)
        else:
            drafts = draft_from_prompt(
                settings, prompt=prompt, tools=tools, count=count, out=out, announce=announce
            )
    except KeyboardInterrupt:
        announce("Interrupted. Nothing was written.")
        return INTERRUPTED
    redactor = settings.redactor()
    if json:
        print_json(redactor.mask(_as_json(drafts)), stdout)
    else:
        lines = (escape_log(redactor.mask_text(line)) for line in _describe(drafts))
        print(*lines, sep="\n", file=stdout, flush=True)
    return 0 if drafts.is_complete else INCONCLUSIVE


def _check_sources(logs: tuple[str, ...], *, for_prompt: bool, for_logs: bool) -> None:
    if logs and for_prompt:
        raise UsageError("draft from logs, or with --prompt and --tools, but not both at once")
    if for_logs and not logs:
        raise UsageError("--judge and --mocks go with logs; name the files to draft from")
    if prompts := [name for name in logs if Path(name).suffix.lower() in (".md", ".txt")]:
        raise UsageError(f"{prompts[0]}: is not a log; to draft from a prompt, give --prompt {prompts[0]}")


def _as_json(drafts: "Drafts") -> dict[str, Any]:
    return {
        "file": display_path(drafts.out) if drafts.records else None,
        "cases": drafts.records,
        "traces": drafts.traces,
        "model": drafts.model,
        "cost": drafts.cost,
        "left_out": dict(drafts.left_out),
        "errors": drafts.errors,
    }


def _describe(drafts: "Drafts") -> Iterator[str]:
    records, file = drafts.records, display_path(drafts.out)
    wrote = f"wrote {plural(len(records), 'draft')} to {file}" if records else "wrote no draft"
    if drafts.traces is None:
        yield f"{drafts.model} {wrote}" + (f", for ${drafts.cost:.4g}." if drafts.cost else ".")
    else:
        yield f"Read {plural(drafts.traces, 'trace')}, and {wrote}."
    for record in records:
        calls = record.get("expect", {}).get("tools", ())
        names = ", ".join(call if isinstance(call, str) else call["name"] for call in calls)
        yield f"  {record['id']}  {shorten(names, 70)}".rstrip()
    if drafts.left_out:
        yield "Left out:"
    for reason, number in drafts.left_out.most_common():
        yield f"  {number:,} {_WHY_LEFT_OUT[reason]} ({shorten(drafts.examples[reason], 200)})"
    yield from drafts.errors
    if masked := sum("masked" in record["tags"] for record in records):
        where = f"in {plural(masked, 'draft')}, tagged `masked`"
        yield f"A secret or a phone number was masked {where}. Write a stand-in for each."
    if records:
        doubt = "A model wrote them" if drafts.model else "They take the logged behaviour to be right"
        yield f"{doubt}, so read them first. Then: evalkit run --cases {file}"
