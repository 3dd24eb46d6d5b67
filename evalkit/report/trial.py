"""One trial in the terminal: what happened, step by step, and then its checks."""

from rich.console import Console

from evalkit.core.result import CallPair, Check, Result
from evalkit.core.trace import Trace
from evalkit.report.formatting import kind_name
from evalkit.report.terminal import STYLES, print_line
from evalkit.report.transcript import Entry, transcript, trial_detail
from evalkit.text.differences import Excerpt
from evalkit.text.words import shorten

_ROOM = 12_000


def print_trial(result: Result, trace: Trace | None, console: Console, *, full: bool = False) -> None:
    """Unless `full`, long texts are cut, and say so."""
    outcome = (result.outcome.upper(), f"bold {STYLES[result.outcome]}")
    print_line(console, outcome, "  ", (shorten(result.case, 200), "bold"), f", trial {result.trial}")
    if detail := trial_detail(result):
        print_line(console, (detail, "dim"))
    if trace is None:
        print_line(console, "\nThe trace of this trial was not kept.")
    else:
        for entry in transcript(trace, result.checks, None if full else _ROOM):
            _print_entry(entry, console)
    print_line(console, ("\nChecks", "bold"))
    for check in result.checks:
        _print_check(check, console)
    if not result.checks:
        for dimension, status in result.dimensions.items():
            print_line(console, "  ", (f"{status:5}", STYLES[status]), f"  {shorten(dimension)}")
    if diagnosis := result.diagnosis:
        where = f" at step {diagnosis.step}" if diagnosis.step else ""
        print_line(console, (f"\nFirst went wrong{where}", "bold"), f": {kind_name(diagnosis.kind)}")


def _print_entry(entry: Entry, console: Console) -> None:
    print_line(console, (f"\n{entry.title}", "bold"), (entry.detail and f"  {entry.detail}", "dim"))
    _print_excerpt(console, "  thinks: ", entry.reasoning, "dim")
    _print_excerpt(console, "  │ ", entry.text, "dim" if entry.kind == "prompt" else "")
    for call in entry.calls:
        _print_excerpt(console, "  → ", [("text", f"{call.name}("), *call.arguments, ("text", ")")], "cyan")
        prefix = "  ← error: " if call.failed else "  ← "
        _print_excerpt(console, prefix, call.result or [("text", "(no result seen)")], "dim")


def _print_excerpt(console: Console, prefix: str, pieces: Excerpt, style: str) -> None:
    if not pieces:
        return
    shapes = {
        "text": ("{}", style),
        "mark": ("⟦{}⟧", "bold red"),
        "cut": (" […{}; --full shows all…] ", "italic"),
    }
    parts = [(shapes[kind][0].format(text.replace("\n", "\n  │ ")), shapes[kind][1]) for kind, text in pieces]
    print_line(console, (prefix, "dim"), *parts)


def _print_check(check: Check, console: Console) -> None:
    places = [
        check.turn and f"turn {check.turn}",
        check.step and f"step {check.step}",
        check.judged and "judge",
    ]
    place = ", ".join(part for part in places if isinstance(part, str))
    status = (f"{check.status:5}", STYLES[check.status])
    reason = check.reason.replace("\n", "\n         ")
    print_line(
        console, "  ", status, f"  {shorten(check.name)}", place and f" ({place})", reason and f": {reason}"
    )
    if check.status != "pass":
        for pair in check.pairs:
            _print_pair(pair, console)
    if check.raw_reply is not None:
        print_line(console, (f"         the judge replied: {shorten(check.raw_reply, 400)}", "dim"))


def _print_pair(pair: CallPair, console: Console) -> None:
    lines = [f"{kind_name(pair.outcome):13}{pair.expected or pair.actual}"]
    if pair.outcome == "differs":
        lines = [f"{'expected':13}{pair.expected}", f"{'actual':13}{pair.actual}"]
        lines.append(f"{'differs':13}{pair.path or 'arguments'}: expected {pair.wanted}, got {pair.got}")
    for line in lines:
        print_line(console, "         " + line.replace("\n", " "))
