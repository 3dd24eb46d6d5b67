"""The sections of a run's report. A new one is a function that yields blocks, and a line in `SECTIONS`."""

from collections.abc import Iterator
from urllib.parse import quote

from evalkit.report.about import about
from evalkit.report.banner import banner
from evalkit.report.blame import guilty_lines
from evalkit.report.blocks import (
    HTML,
    Block,
    CaseBrowser,
    Cases,
    Changes,
    Notes,
    PageText,
    Patterns,
    Phrase,
    Section,
)
from evalkit.report.library import failure_library
from evalkit.report.metrics import metrics
from evalkit.report.scores import reliability, scores, steps, tags, tokens
from evalkit.report.trend import trend
from evalkit.report.view import RunView


def what_broke(view: RunView) -> Iterator[Block]:
    if causes := view.decision.explanation.causes:
        yield Patterns([cause.sentence for cause in causes])
    if cases := view.to_look_at:
        yield Cases(cases, view.rerun_command(cases[0].id))
    elif view.figures.tally.failed:
        failing = Phrase("The cases that fail", link="#cases?outcome=fail")
        before = "were known to fail before this run." if view.verdict else "fail with the first variant too."
        yield PageText(["Nothing new.", failing, before])
    elif view.decision.verdict == "pass":
        yield PageText(["Nothing. Every trial passed."])
    else:
        yield PageText(["No single case: the reason is given above."])


def what_changed(view: RunView) -> Iterator[Block]:
    if changes := view.decision.explanation.changes:
        yield Changes(changes)
    elif view.compared:
        same = "No difference from the baseline was seen in the model, parameters, prompts, tools or rubrics."
        advice = "Look for the cause in the agent's code, its data or the provider."
        yield PageText([same, advice] if view.verdict == "fail" else [same])
    elif view.verdict:
        advice = (
            "There is no baseline to compare with. Run `evalkit baseline` on a version that you trust, and "
            "later reports will show which cases got worse and which prompt, tool or model changed."
        )
        yield PageText([advice])
    if view.changes:
        badges = (
            Phrase(f"{n:,} {name}", f"badge {name.replace(' ', '-')}", f"#cases?change={quote(name)}")
            for name, n in view.changes
        )
        yield PageText([Phrase("Cases:", "muted"), *badges], "tallies")


def notes(view: RunView) -> Iterator[Block]:
    if view.decision.notes:
        yield Notes(view.decision.notes)


def all_cases(view: RunView) -> Iterator[Block]:
    yield CaseBrowser(view.compared)


# In Markdown's order. The page sorts them by place, and the terminal sorts their blocks by kind.
SECTIONS: list[Section[RunView]] = [
    Section("top", "", banner, "banner", menu="Verdict"),
    Section("scores", "Scores", scores, "wide", menu="Scores"),
    Section("metrics", "Metrics", metrics, "wide"),
    Section("tags", "Pass rate by tag", tags, "wide", HTML),
    Section("reliability", "Reliability", reliability, "half"),
    Section("blame", "Guilty lines", guilty_lines, "first", ("html", "markdown")),
    Section("broke", "What broke", what_broke, "first"),
    Section("changed", "What changed", what_changed, "first"),
    Section("about", "About this run", about, "half"),
    Section("steps", "Share of trials, by steps", steps, "half", HTML),
    Section("tokens", "Share of trials, by tokens", tokens, "half", HTML),
    Section("trend", "Pass rate over runs", trend, "half", HTML),
    Section("notes", "", notes, "banner"),
    Section("cases", "Cases", all_cases, "last", HTML, menu="Cases"),
    Section("library", "Failure library", failure_library, "separate", HTML, menu="Failure library"),
]
