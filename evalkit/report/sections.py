"""The sections of a run's report. A new one is a function that yields blocks, and a line in `SECTIONS`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import quote

from evalkit.core.message import Usage, total_usage
from evalkit.core.result import MEASURES, SHORTEST_SECONDS, FailureKind
from evalkit.errors import UsageError
from evalkit.report.blocks import (
    HTML,
    Banner,
    Block,
    CaseBrowser,
    Cases,
    Changes,
    Chart,
    Column,
    Counts,
    Fields,
    Notes,
    PageText,
    Paragraph,
    Patterns,
    Phrase,
    Section,
    Table,
    hint,
)
from evalkit.report.formatting import MEASURE_NAMES, amount, interval, kind_name, money, points
from evalkit.report.library import failure_library
from evalkit.report.view import RunView, ScoreRow
from evalkit.store import list_runs, read_headline
from evalkit.text.jsontext import to_json
from evalkit.text.words import percent, plural, shorten

_MOST_CHARTED_RATES = 12
_MOST_TAGS = 300
_MOST_RUNS = 30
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


def verdict(view: RunView) -> Iterator[Block]:
    yield Banner(view.decision, view.advice, view.run.snapshot, view.scores[0])
    results = view.run.results
    sentences = [("", _describe_size(view))]
    if replayed := sum(result.replayed for result in results):
        share = (
            "Every trial was" if replayed == len(results) else f"{replayed:,} of {len(results):,} trials were"
        )
        sentence = f"{share} replayed from recordings: the model's replies are old ones, not new samples."
        sentences.append(("replayed", sentence))
    yield Paragraph(sentences)


def _describe_size(view: RunView) -> str:
    tally, cases = view.figures.tally, view.run.cases.values()
    text = f"{plural(len(cases), 'case')}, {plural(tally.trials, 'trial')}: {tally.passed:,} passed"
    if tally.failed:
        text += f", {tally.failed:,} failed"
    if tally.errors:
        text += (
            f", {plural(tally.errors, 'error')}, {tally.passed + tally.failed:,} of {tally.trials:,} scored"
        )
    if reruns := sum(len(case.results) for case in cases) - tally.trials:
        text += f". Not counted in the rates: {plural(reruns, 'rerun')} of suspect cases"
    if unrun := sum(not case.results for case in cases):
        text += f". {plural(unrun, 'case')} did not run"
    return text + "."


def scores(view: RunView) -> Iterator[Block]:
    moved = view.decision.difference
    yield hint(
        "The share of trials that passed each kind of check. A trial is one attempt at one case, and one "
        "that could not be decided (an error) does not count as a pass.",
        "Each line in the chart is a 95% interval.",
        f"Over the cases that the gate compared, the pass rate moved by {points(moved.value)} points "
        f"(interval {points(moved.low)} to {points(moved.high)})."
        if moved
        else "",
    )
    rows = [_rate_row(Phrase(shorten(row.name, 40)), row) for row in view.scores]
    rows += [_measure_row(view, measure) for measure in MEASURES]
    yield Table(*_score_columns(view, "Score", rows), chart=_rates_chart(view.scores, "Scores"))


def tags(view: RunView) -> Iterator[Block]:
    rows = [
        _rate_row(Phrase(shorten(row.name, 60), link=f"#cases?tag={quote(row.name)}"), row)
        for row in view.tags[:_MOST_TAGS]
    ]
    if charted := rows[:_MOST_CHARTED_RATES]:
        yield Table(*_score_columns(view, "Tag", charted), chart=_rates_chart(view.tags, "Tags"))
    if rest := rows[_MOST_CHARTED_RATES:]:
        yield Table(
            *_score_columns(view, "Tag", rest), noun="tag", more=len(view.tags) - len(rows), folded=True
        )


def _rate_row(name: Phrase, row: ScoreRow) -> dict[str, Phrase]:
    cells = {"name": name, "now": Phrase("not checked", "muted wraps")}
    if now := row.now:
        caveats = {"error": now.counts["error"], "warning": now.counts["warn"]}
        cells["cases"] = Phrase(f"{now.cases:,}", "muted")
        cells["now"] = Phrase(percent(now.rate.value), "strong")
        cells["interval"] = Phrase(interval(now.rate), "muted")
        cells["name"] = name._replace(note=", ".join(plural(n, noun) for noun, n in caveats.items() if n))
    if row.before:
        cells["before"] = Phrase(percent(row.before.rate.value))
    if row.difference is not None:
        moved = points(row.difference)
        cells["change"] = Phrase(
            f"{moved} pts", "muted" if moved == "0" else "up" if row.difference > 0 else "down"
        )
    return cells


def _measure_row(view: RunView, measure: str) -> dict[str, Phrase]:
    now = view.figures.mean(measure)
    before = view.baseline_figures.mean(measure) if view.baseline_figures else None
    cells = {"name": Phrase(f"{MEASURE_NAMES[measure]} a trial"), "now": Phrase(amount(measure, now))}
    if before is None:
        return cells
    if measure == "latency" and before < SHORTEST_SECONDS:
        return cells | {"before": Phrase(f"under {SHORTEST_SECONDS} s")}
    growth = f"{points(now / before - 1)}%" if now is not None and before else ""
    return cells | {"before": Phrase(amount(measure, before)), "change": Phrase(growth, "muted")}


def _score_columns(
    view: RunView, heading: str, rows: list[dict[str, Phrase]]
) -> tuple[list[Column], list[list[Phrase]]]:
    columns = {
        "name": Column(heading),
        "cases": Column("Cases", "figure html-only"),
        "now": Column("This run", "figure"),
        "interval": Column("95% interval", "wide-only"),
    }
    if view.baseline:
        columns |= {"before": Column("Baseline", "figure"), "change": Column("Change", "figure wide-only")}
    return list(columns.values()), [[row.get(key, Phrase("")) for key in columns] for row in rows]


def _rates_chart(rows: list[ScoreRow], title: str) -> Chart | None:
    rates = [(row.name, row.now.rate, row.before and row.before.rate) for row in rows if row.now]
    return Chart("rates_chart", (rates[:_MOST_CHARTED_RATES], title)) if rates else None


def reliability(view: RunView) -> Iterator[Block]:
    every, some = view.figures.pass_hat_k, view.figures.pass_at_k
    if len(every) < 2:
        return
    ks = [k for k in every if k <= 5 or k == len(every)]
    rows = [[Phrase(str(k)), Phrase(f"{every[k]:.3f}"), Phrase(f"{some[k]:.3f}")] for k in ks]
    yield Table([Column("k"), Column("pass^k"), Column("pass@k", "literal")], rows, formats=("markdown",))
    _, *sideways = zip(*rows, strict=True)
    names = ("pass^k (all k trials pass)", "pass@k (at least one does)")
    yield Table(
        [Column(""), *(Column(f"k={k}", "figure") for k in ks)],
        [[Phrase(name), *cells] for name, cells in zip(names, sideways, strict=True)],
        caption="Reliability",
        formats=("html", "terminal"),
    )


def what_broke(view: RunView) -> Iterator[Block]:
    if causes := view.decision.explanation.causes:
        yield Patterns([cause.sentence for cause in causes])
    if cases := view.to_look_at:
        yield Cases(cases, view.rerun_command(cases[0].id))
    elif view.figures.tally.failed:
        failing = Phrase("The cases that fail", link="#cases?outcome=fail")
        yield PageText(["Nothing new.", failing, "were known to fail before this run."])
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
        yield PageText([same, advice] if view.decision.verdict == "fail" else [same])
    else:
        advice = (
            "There is no baseline to compare with. Run `evalkit baseline` on a version that you trust, and "
            "later reports will show which cases got worse and which prompt, tool or model changed."
        )
        yield PageText([advice])
    if view.changes:
        badges = (
            Phrase(f"{n:,} {name}", f"badge {name}", f"#cases?change={name}") for name, n in view.changes
        )
        yield PageText([Phrase("Cases:", "muted"), *badges], "tallies")


def about(view: RunView) -> Iterator[Block]:
    if changes := [(Phrase(name), count) for name, count in view.changes]:
        yield Counts("changes", "Cases against the baseline", changes, formats=("markdown", "terminal"))
    if kinds := [(_kind_link(kind), count) for kind, count in view.figures.failure_kinds]:
        yield Counts("kinds", "Failures by kind", kinds, "Failed trials, by the first thing that went wrong.")
    if tools := [(Phrase(shorten(tool, 60)), count) for tool, count in view.figures.failure_tools]:
        meaning = "Failed trials, by the tool at which they first went wrong."
        yield Counts("tools", "Failures by tool", tools, meaning, formats=("html", "terminal"))
    snapshot, usage = view.run.snapshot, view.usage
    fields = {
        "Agent": snapshot.agent or "recorded traces",
        "Model": ", ".join(snapshot.models_seen) or snapshot.model,
        "Parameters": shorten(to_json(snapshot.params), 300) if snapshot.params else None,
        "Captured": _describe_capture(view) if usage["agent"] else None,
        "Agent used": _describe_usage(usage["agent"]),
        "Judge": _describe_judge(view),
        "Judge used": _describe_usage(usage["judge"]) if usage["judge"] else None,
        "Simulated user used": _describe_usage(usage["simulated_user"]) if usage["simulated_user"] else None,
    }
    yield Fields({label: text for label, text in fields.items() if text})


def _kind_link(kind: FailureKind) -> Phrase:
    name = kind_name(kind)
    return Phrase(name, link=f"#cases?kind={quote(name)}", note=_KIND_MEANINGS[kind])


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


def steps(view: RunView) -> Iterator[Block]:
    return _distribution(view, "steps")


def tokens(view: RunView) -> Iterator[Block]:
    return _distribution(view, "tokens")


def _distribution(view: RunView, measure: str) -> Iterator[Block]:
    now = view.figures.values(measure)
    before = view.baseline_figures.values(measure) if view.baseline_figures else []
    # Where every trial used the same, the average says it all.
    if now and len({*now, *before}) > 1:
        yield Chart("distribution_chart", (now, before, measure))


def trend(view: RunView) -> Iterator[Block]:
    """The pass rates of the runs of the whole suite that led up to this one."""
    folder = view.stored.folder
    if view.figures.pass_rate is None or not view.run.snapshot.whole:
        return
    rates = []
    for earlier in [run for run in list_runs(folder.parent) if run.name < folder.name][1 - _MOST_RUNS :]:
        # A damaged old run must not cost this one its report.
        with suppress(UsageError):
            then, figures = read_headline(earlier)
            if figures and figures.get("pass_rate") is not None and then.whole:
                rates.append(
                    (then.started.strftime("%b %d %H:%M") if then.started else "", figures["pass_rate"])
                )
    if rates:
        yield Chart("trend_chart", ([*rates, ("this run", view.figures.pass_rate)],))


def notes(view: RunView) -> Iterator[Block]:
    if view.decision.notes:
        yield Notes(view.decision.notes)


def all_cases(view: RunView) -> Iterator[Block]:
    yield CaseBrowser(view.compared)


# In Markdown's order. The page sorts them by place, and the terminal sorts their blocks by kind.
SECTIONS: list[Section[RunView]] = [
    Section("top", "", verdict, "banner", menu="Verdict"),
    Section("scores", "Scores", scores, "wide", menu="Scores"),
    Section("tags", "Pass rate by tag", tags, "wide", HTML),
    Section("reliability", "Reliability", reliability, "half"),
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
