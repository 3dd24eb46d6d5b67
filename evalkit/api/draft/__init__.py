"""`evalkit draft`: propose cases from good logs, or from the agent's prompt and tools."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import count as count_from
from os.path import lexists
from pathlib import Path
from typing import Any

from evalkit.api.draft.drafts import DRAFT_TAG, Drafts
from evalkit.api.draft.from_logs import LogDrafter
from evalkit.api.draft.from_prompt import PromptDrafter
from evalkit.api.pipeline.plan import open_baseline
from evalkit.api.pipeline.prompts import read_prompt
from evalkit.core.run import Snapshot
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.files.json_records import read_json_records
from evalkit.llm import Gateway
from evalkit.run.jobs import AgentDescription, WorkerSetup
from evalkit.run.start import start_pool
from evalkit.scorers import Scoring
from evalkit.store import list_runs, open_run
from evalkit.suite.model_cases import Brief
from evalkit.suite.new_files import cases_folder, why_not_writable, write_cases
from evalkit.text.jsontext import to_json
from evalkit.text.words import shorten
from evalkit.traces.calls import read_tools
from evalkit.traces.shapes import ShapeError, catch_shape_errors

_COUNT_FROM_LOGS = 20
_EXAMPLES = 5
_RECENT_RUNS = 10


def draft_from_logs(
    settings: Settings,
    names: Sequence[str],
    *,
    count: int | None = None,
    out: Path | None = None,
    judge: bool = False,
    mocks: bool = False,
) -> Drafts:
    """`names` are logs or runs. With `judge`, an answer in free text is given to a judge in later runs."""
    mockable = _mockable_tools(settings) if mocks else frozenset()
    gateway, drafts = _start(settings, count, out)

    async def work() -> None:
        async with gateway:
            drafter = LogDrafter(drafts, gateway, judge=judge, mockable=mockable)
            await drafter.read(names)
            await drafter.draft(count or _COUNT_FROM_LOGS)

    asyncio.run(work())
    return _write(drafts)


def draft_from_prompt(
    settings: Settings,
    *,
    prompt: Path | None = None,
    tools: Path | None = None,
    count: int | None = None,
    out: Path | None = None,
    announce: Callable[[str], None] = lambda _: None,
) -> Drafts:
    """What `prompt` and `tools` do not give is taken from the agent, or else from its latest run."""
    text, definitions = _find_prompt_and_tools(settings, prompt, tools)
    gateway, drafts = _start(settings, count, out)
    inputs = [c.input for c in drafts.suite if isinstance(c.input, str) and DRAFT_TAG not in c.tags]
    examples = gateway.redactor.mask(inputs[:: len(inputs) // _EXAMPLES or 1][:_EXAMPLES])
    text, definitions = gateway.redactor.mask([text, definitions])
    drafter = PromptDrafter(drafts, gateway, Brief(text, definitions, [shorten(e, 200) for e in examples]))

    async def work() -> None:
        async with gateway:
            await drafter.draft(count, announce)

    try:
        asyncio.run(work())
    except KeyboardInterrupt:
        drafts.errors.append("Drafting was interrupted.")
    return _write(drafts)


def _start(settings: Settings, count: int | None, out: Path | None) -> tuple[Gateway, Drafts]:
    if count is not None and count < 1:
        raise UsageError("--count must be 1 or more")
    if out and (problem := why_not_writable(out)):
        raise UsageError(problem)
    gateway = Gateway(settings)
    return gateway, Drafts(settings, Scoring(settings, gateway, judged=False), out or _free_file(settings))


def _write(drafts: Drafts) -> Drafts:
    """The file may have appeared meanwhile, and drafts that were paid for are not to be lost."""
    if drafts.records:
        if lexists(drafts.out):
            drafts.out = _free_file(drafts.settings, drafts.out)
        write_cases(drafts.out, drafts.records)
    return drafts


def _free_file(settings: Settings, wanted: Path | None = None) -> Path:
    wanted = wanted or cases_folder(settings) / "drafts.jsonl"
    names = (wanted if n == 1 else wanted.with_stem(f"{wanted.stem}-{n}") for n in count_from(1))
    return next(name for name in names if not lexists(name))


def _find_prompt_and_tools(
    settings: Settings, prompt: Path | None, tools: Path | None
) -> tuple[str, Sequence[dict[str, Any]]]:
    text = read_prompt(prompt) if prompt else None
    definitions: Sequence[dict[str, Any]] | None = _read_tools(tools) if tools else None
    if settings.agent and (text is None or definitions is None):
        agent = _describe_agent(settings)
        text, definitions = text or agent.prompt, agent.tools if definitions is None else definitions
    if (text is None or definitions is None) and (seen := _latest_snapshot(settings)):
        text = text or next(iter(seen.prompts), None)
        definitions = seen.tools if definitions is None else definitions
    if not (text or definitions):
        raise UsageError(
            "there is nothing to draft from: name logs, give --prompt FILE or --tools FILE, "
            "or use `evalkit run` once, so that the agent's prompt and tools are seen"
        )
    return text or "", definitions or ()


def _mockable_tools(settings: Settings) -> frozenset[str] | None:
    """None if the settings name no agent to ask."""
    tools = _describe_agent(settings).mockable_tools if settings.agent else None
    if tools is not None and not tools:
        raise UsageError("--mocks: the agent has no tool that can be mocked; mark them with @evalkit.tool")
    return tools


def _describe_agent(settings: Settings) -> AgentDescription:
    pool, found = start_pool(WorkerSetup(settings))
    pool.end()
    if found.agent is None:
        raise UsageError(*found.problems)
    return found.agent


def _latest_snapshot(settings: Settings) -> Snapshot | None:
    """The latest that shows this agent's prompt or tools. A fresh clone has only its baseline."""
    for folder in (*reversed(list_runs(settings.runs_folder)[-_RECENT_RUNS:]), None):
        stored = open_run(folder) if folder else open_baseline(settings, required=False)
        seen = stored.run.snapshot if stored else Snapshot()
        if seen.agent == settings.agent and (seen.prompts or seen.tools):
            return seen
    return None


def _read_tools(path: Path) -> list[dict[str, Any]]:
    records = [record for _, record in read_json_records(path)]
    try:
        with catch_shape_errors():
            listed = [tool for each in records for tool in (each if isinstance(each, list) else [each])]
            tools, written = list(read_tools(listed)), to_json(records)
            # In a trace, a provider's own tool is named after its type. Here that is a mistake in the file.
            if not tools or any(to_json({"name": t["function"]["name"]})[1:-1] not in written for t in tools):
                raise ValueError("each needs a `name`")
            return tools
    except ShapeError as error:
        raise UsageError(f"{display_path(path)}: is not a list of tool definitions: {error}") from None
