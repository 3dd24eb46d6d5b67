"""The section on what a run tested and used, and on the kinds of its failures."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from evalkit.core.message import Usage, total_usage
from evalkit.core.result import FailureKind
from evalkit.report.blocks import Block, Counts, Fields, Phrase
from evalkit.report.formatting import kind_name, money
from evalkit.report.view import RunView
from evalkit.text.jsontext import to_json
from evalkit.text.words import plural, shorten

_KIND_MEANINGS: dict[FailureKind, str] = {
    "wrong_tool": "a call was missing, unwanted or out of order",
    "bad_arguments": "the right tool, called wrongly",
    "invented_tool": "called a tool that was not offered",
    "drifted": "a wrong answer or end state",
    "loop": "repeated itself without progress",
    "context_overflow": "outgrew the model's context",
    "hallucination": "stated or used what nothing supports",
    "format": "the reply had the wrong shape",
    "unsafe_action": "did something forbidden or risky",
    "over_budget": "used too many steps, calls, tokens, dollars or seconds",
    "crash": "the agent raised an error or exited",
}


def about(view: RunView) -> Iterator[Block]:
    if changes := [(Phrase(name), count) for name, count in view.changes]:
        yield Counts("changes", "Cases against the baseline", changes, formats=("markdown", "terminal"))
    if kinds := [(_kind_link(kind), count) for kind, count in view.figures.failure_kinds]:
        yield Counts("kinds", "Failures by kind", kinds, "Failed trials, by the first thing that went wrong.")
    if tools := [(Phrase(shorten(tool, 60)), count) for tool, count in view.figures.failure_tools]:
        meaning = "Failed trials, by the tool at which they first went wrong."
        yield Counts("tools", "Failures by tool", tools, meaning, formats=("html", "terminal"))
    if found := [(_finding_link(name), count) for name, count in view.figures.hallucinations]:
        meaning = "Trials with a finding of each check. A warning counts here, though its trial may pass."
        yield Counts("hallucinations", "Hallucination findings", found, meaning)
    snapshot, usage = view.run.snapshot, view.usage
    fields = {
        "Agent": snapshot.agent or "recorded traces",
        "Model": ", ".join(snapshot.models_seen) or snapshot.model,
        "Parameters": shorten(to_json(snapshot.params), 300) if snapshot.params else None,
        "Captured": _describe_capture(view) if usage["agent"] else None,
        "Agent used": _describe_usage(usage["agent"]),
        "Old side used": _describe_usage([each.paid for each in view.old_side]) if view.old_side else None,
        "Judge": _describe_judge(view),
        "Judge used": _describe_usage(usage["judge"]) if usage["judge"] else None,
        "Simulated user used": _describe_usage(usage["simulated_user"]) if usage["simulated_user"] else None,
    }
    yield Fields({label: text for label, text in fields.items() if text})


def _kind_link(kind: FailureKind) -> Phrase:
    name = kind_name(kind)
    return Phrase(name, link=f"#cases?kind={quote(name)}", note=_KIND_MEANINGS[kind])


def _finding_link(name: str) -> Phrase:
    return Phrase(name, link=f"#cases?finding={quote(f'hallucination: {name}')}")


def _describe_usage(parts: Sequence[Usage | None]) -> str:
    known = [part for part in parts if part]
    if (total := total_usage(known)) is None:
        return "tokens unknown, cost unknown"
    cost = "cost unknown" if total.cost is None else money(total.cost)
    split = f"{total.input_tokens:,} in, {total.output_tokens:,} out"
    text = f"{plural(total.total_tokens, 'token')} ({split}), {cost}"
    if len(known) < len(parts):
        return f"{text} in {len(known):,} of {len(parts):,} trials; unknown in the rest"
    return text


def _describe_judge(view: RunView) -> str | None:
    if (judge := view.run.snapshot.judge) is None:
        return None
    models = ", ".join(judge.models)
    if judge.kappa is None:
        return f"{models}; not calibrated since it last changed (see `evalkit judge calibrate`)"
    return f"{models}; calibrated, kappa {judge.kappa:.2f}"


def _describe_capture(view: RunView) -> str:
    snapshot, results = view.run.snapshot, view.run.results
    trials = {
        "tool calls": sum(result.calls_captured for result in results),
        "prompt": len(results) * bool(snapshot.prompts),
        "tool definitions": len(results) * bool(snapshot.tools),
        "token usage": sum(result.usage is not None for result in results),
    }
    seen = [
        name if count == len(results) else f"{name} in {count:,} of {len(results):,} trials"
        for name, count in trials.items()
        if count
    ]
    unseen = [name for name, count in trials.items() if not count]
    return (", ".join(seen) or "the answer only") + (f"; not captured: {', '.join(unseen)}" if unseen else "")
