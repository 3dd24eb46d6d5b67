"""The scores beside the baseline's, as rows of plain text for the terminal and for Markdown."""

from evalkit.core.result import MEASURES, SHORTEST_SECONDS
from evalkit.core.words import percent, plural, shorten
from evalkit.report.figures import Score
from evalkit.report.view import RunView
from evalkit.report.wording import MEASURE_NAMES, amount, interval, points


def score_table(view: RunView) -> tuple[list[str], list[list[str]]]:
    """The headers and the rows."""
    headers = ["Score", "This run", "95% interval", "Baseline", "Change", ""]
    rows = [
        [
            shorten(row.name, 40),
            percent(row.now.rate.value) if row.now else "not checked",
            interval(row.now.rate) if row.now else "",
            percent(row.before.rate.value) if row.before else "",
            "" if row.difference is None else f"{points(row.difference)} pts",
            caveats(row.now) if row.now else "",
        ]
        for row in view.scores
    ]
    rows += [
        [f"{name} a trial", now, "", before, change, ""] for name, now, before, change in measure_rows(view)
    ]
    kept = [0, 1, 2, *([3, 4] if view.baseline else []), *([5] if any(row[5] for row in rows) else [])]
    return [headers[column] for column in kept], [[row[column] for column in kept] for row in rows]


def measure_rows(view: RunView) -> list[tuple[str, str, str, str]]:
    """For steps, tokens, cost and time: the name, the mean of a trial, the baseline's, and the growth."""
    rows = []
    for measure in MEASURES:
        now = view.figures.mean(measure)
        before = view.baseline_figures.mean(measure) if view.baseline_figures else None
        growth = f"{points(now / before - 1)}%" if now is not None and before else ""
        shown_before = "" if before is None else amount(measure, before)
        if measure == "latency" and before is not None and before < SHORTEST_SECONDS:
            shown_before, growth = f"under {SHORTEST_SECONDS} s", ""
        rows.append((MEASURE_NAMES[measure], amount(measure, now), shown_before, growth))
    return rows


def caveats(score: Score) -> str:
    """What the rate alone hides."""
    counts = {"error": score.counts["error"], "warning": score.counts["warn"]}
    return ", ".join(plural(count, noun) for noun, count in counts.items() if count)


def reliability_rows(view: RunView) -> list[tuple[int, str, str]]:
    """k, pass^k and pass@k, for the first few k and the last. Nothing where cases ran once."""
    every, some = view.figures.pass_hat_k, view.figures.pass_at_k
    shown = [k for k in every if k <= 5 or k == len(every)] if len(every) > 1 else []
    return [(k, f"{every[k]:.3f}", f"{some[k]:.3f}") for k in shown]
