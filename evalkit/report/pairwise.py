"""The judge's choices between variants, as sentences, as rows of the comparison and as JSON."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from evalkit.core.message import total_usage
from evalkit.judge.pairwise import Contest
from evalkit.report.blocks import Block, Column, Phrase, Table, hint
from evalkit.report.formatting import amount, interval, points
from evalkit.text.words import percent, plural, shorten

_MOST_PAIRS = 500
_WORST_FIRST = ("loss", "error", "win")


def contest_sentence(contest: Contest, name: str, first: str) -> str:
    rate, counts = contest.win_rate, contest.counts
    if rate is None or contest.finding == "inconclusive":
        errors = [each.reason for each in contest.preferences if each.outcome == "error"]
        why = "No pair was judged."
        if errors:
            pairs = plural(len(contest.preferences), "pair")
            why = f"{len(errors):,} of {pairs} ended in an error, the first: {shorten(errors[0], 300)}"
        return f"The judge's choice between {name} and {first} is inconclusive. {why}"
    choice = {
        "better": f"prefers {name} to {first}",
        "worse": f"prefers {first} to {name}",
        "no clear difference": f"has no clear preference between {name} and {first}",
    }[contest.finding]
    tally = f"{counts['win']:,} won, {counts['tie']:,} tied, {counts['loss']:,} lost"
    tally += f", {plural(counts['error'], 'error')}" * bool(counts["error"])
    return f"The judge {choice}: {name} has a win rate of {percent(rate.value)} ({interval(rate)}; {tally})."


def contest_notes(contest: Contest, name: str) -> Iterator[str]:
    if (bias := contest.position_bias) and bias.excludes_zero:
        place = "first" if bias.value > 0 else "second"
        yield (
            f"{name}: the judge favours the answer that it is shown {place}. "
            f"The two orders disagree on {plural(contest.disagreements, 'pair')}. Those are ties, and may "
            "hide a real difference."
        )


def contest_cells(contest: Contest | None) -> dict[str, str | None]:
    """None for a row that this variant has nothing in."""
    rate, bias = (contest.win_rate, contest.position_bias) if contest else (None, None)
    usage = total_usage(each.usage for each in contest.preferences if each.usage) if contest else None
    return {
        "Win rate, by the judge": f"{percent(rate.value)} ({interval(rate)})" if rate else None,
        "Position bias, in points": f"{points(bias.value)} ({points(bias.low)} to {points(bias.high)})"
        if bias
        else None,
        "Cost of the judge's choices": amount("cost", usage.cost) if usage else None,
    }


def choices(contests: Iterable[tuple[str, Contest]]) -> Iterator[Block]:
    """The pairs that were not ties, by the name of each variant."""
    found = [
        (name, each) for name, contest in contests for each in contest.preferences if each.outcome != "tie"
    ]
    found.sort(key=lambda pair: _WORST_FIRST.index(pair[1].outcome))
    rows = [
        [
            Phrase(shorten(each.case, 200), "id"),
            Phrase(shorten(name, 80)),
            Phrase(each.outcome),
            Phrase(shorten(each.reason, 400), "wraps"),
        ]
        for name, each in found[:_MOST_PAIRS]
    ]
    if rows:
        yield hint("Each variant against the first, ties aside. In a reason, A is the first variant.")
        columns = [Column(title) for title in ("Case", "Variant", "Outcome", "Reason")]
        yield Table(columns, rows, "pair", len(found) - len(rows))


def contest_json(contest: Contest) -> dict[str, Any]:
    rate, bias, counts = contest.win_rate, contest.position_bias, contest.counts
    usage = total_usage(each.usage for each in contest.preferences if each.usage)
    return {
        "finding": contest.finding,
        "win_rate": rate.value if rate else None,
        "interval": [rate.low, rate.high] if rate else None,
        "wins": counts["win"],
        "ties": counts["tie"],
        "losses": counts["loss"],
        "errors": counts["error"],
        "disagreements": contest.disagreements,
        "position_bias": asdict(bias) if bias else None,
        "usage": usage.model_dump() if usage else None,
        "pairs": [
            {"id": each.case, "trial": each.trial, "outcome": each.outcome, "reason": each.reason}
            for each in contest.preferences
        ],
    }
