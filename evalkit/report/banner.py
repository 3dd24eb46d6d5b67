"""The top of a run's report: the verdict, the pass rate, and how it moved."""

from collections.abc import Iterator

from evalkit.core.result import Tally
from evalkit.report.blocks import Banner, Block, Paragraph, Phrase
from evalkit.report.formatting import passes, points
from evalkit.report.scores import change_phrase
from evalkit.report.view import RunView
from evalkit.text.words import percent, plural, some_of


def banner(view: RunView) -> Iterator[Block]:
    yield Banner(view.verdict, view.advice, view.reasons, view.run.snapshot, list(_headline(view)))
    yield Paragraph([("", _describe_size(view)), *_remarks(view)])


def _headline(view: RunView) -> Iterator[Phrase]:
    rate, tally = view.scores[0], view.figures.tally
    if rate.now is None or rate.now.undecided:
        # Beside a verdict that the errors cannot change, "Not decided" would seem to take it back.
        is_settled = tally.trials and view.verdict in ("pass", "fail")
        yield Phrase(_range(tally) if is_settled else "Not decided", "not-decided")
        yield Phrase(f"{tally.passed:,} passed, {tally.failed:,} failed, {plural(tally.errors, 'error')}")
        return
    yield Phrase(percent(rate.now.rate.value))
    yield Phrase(f"{passes(tally)} trials passed")
    if rate.shared and rate.difference is not None:
        change = change_phrase(rate.difference)
        moved = "no change" if points(rate.difference) == "0" else change.text
        yield change._replace(text=f"{moved} on {plural(rate.shared.cases, 'shared case')}")
    if new := view.new_figures.overall:
        yield Phrase(f"{percent(new.rate.value)} on {plural(new.cases, _new_noun(view))}")


def _range(tally: Tally) -> str:
    return f"{percent(tally.passed / tally.trials)} to {percent(1 - tally.failed / tally.trials)}"


def _new_noun(view: RunView) -> str:
    return "new or edited case" if "edited" in dict(view.changes) else "new case"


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


def _remarks(view: RunView) -> Iterator[tuple[str, str]]:
    """What the figures would not show alone, each sentence after its state."""
    rate, results = view.scores[0], view.run.results
    if view.old_side is not None:
        yield (
            "",
            f"Compared with {view.stored.setup.against}, run beside this one. It stands in for the baseline.",
        )
    if view.figures.undecided:
        yield "", f"Not decided: errors leave the pass rate anywhere from {_range(view.figures.tally)}."
    elif (new := view.new_figures.overall) and rate.before and rate.shared and rate.difference is not None:
        before, now = percent(rate.before.rate.value), percent(rate.shared.rate.value)
        sentence = (
            f"On {plural(rate.shared.cases, 'case')} shared with the baseline, the pass rate was {before} "
            f"and is {now} ({points(rate.difference)} points). "
            f"On {plural(new.cases, _new_noun(view))}, {passes(new.tally)} trials passed."
        )
        yield "", sentence
    if back := [case.id for case in view.cases if case.failure_status == "back"]:
        yield "back", f"Marked as fixed in the failure library, and failing again: {some_of(back)}."
    if replayed := sum(result.replayed for result in results):
        share = (
            "Every trial was" if replayed == len(results) else f"{replayed:,} of {len(results):,} trials were"
        )
        yield (
            "replayed",
            f"{share} replayed from recordings: the model's replies are old ones, not new samples.",
        )
