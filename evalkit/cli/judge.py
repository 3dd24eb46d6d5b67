"""`evalkit judge review` and `evalkit judge calibrate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter, validators
from rich.console import Console

from evalkit.cli.options import Repeated
from evalkit.cli.output import EXIT_CODES, INCONCLUSIVE, print_json
from evalkit.core.settings import Mode
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.report.terminal import print_line
from evalkit.text.words import plural

if TYPE_CHECKING:
    from evalkit.judge.question import Question

app = App(name="judge", help="Label trials yourself, and measure the judge against your labels.")

Floor = Annotated[float | None, Parameter(validator=validators.Number(gte=0, lte=1))]

_ANSWERS: dict[str, Literal["pass", "fail", "skip", "quit"]] = {
    **dict.fromkeys(("y", "yes", "pass"), "pass"),
    **dict.fromkeys(("n", "no", "fail"), "fail"),
    **dict.fromkeys(("s", "skip"), "skip"),
    **dict.fromkeys(("q", "quit"), "quit"),
}


@app.command
def review(
    run: str | None = None,
    /,
    *,
    sample: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 20,
    rubric: str | None = None,
    source: Annotated[Path | None, Parameter(name="--from")] = None,
) -> int:
    """Label a sample of a run's trials, without seeing the judge's verdicts.

    Args:
        run: A run's folder or id. Unless given, the latest, or the one that --from names.
        sample: How many trials to show.
        rubric: Label by this rubric's dimensions, whatever each case asks for.
        source: Ask nothing, and take in a review that was saved from the report: labels and failures.
    """
    from evalkit.api.review import Review
    from evalkit.api.settings import load_settings

    console = Console()
    if source:
        if rubric:
            raise UsageError("--rubric does not go with --from: the saved review says what was asked")
        return _import_review(source, run, console)
    session = Review(load_settings(), run, rubric)
    samples = session.draw(sample)
    saved: list[str] = []
    for number, each in enumerate(samples, 1):
        print_line(console, (f"\n{number} of {len(samples)}: {each.trace.case}", "bold reverse"))
        _print_question(each.question, console)
        answer, note = _ask(console)
        if answer == "quit":
            break
        if answer != "skip":
            saved.append(display_path(session.save(each, answer, note)))
    if not samples:
        print_line(console, "Every trial of this run has a label.")
    files = f" in {', '.join(sorted(set(saved)))}. Next: evalkit judge calibrate" if saved else "."
    print_line(console, f"\nSaved {plural(len(saved), 'label')}{files}")
    return 0


def _import_review(path: Path, run: str | None, console: Console) -> int:
    from evalkit.api.import_review import import_review
    from evalkit.api.settings import load_settings

    done = import_review(load_settings(), path, run)
    for file, count in done.labels.items():
        print_line(console, f"Saved {plural(count, 'label')} in {file}.")
    for case, file in done.cases.items():
        print_line(console, f"Added {case} to {file} as open.")
    counts = {"label": done.known_labels, "failure": done.known_cases}
    if known := [plural(count, noun) for noun, count in counts.items() if count]:
        print_line(console, f"Already there: {' and '.join(known)}.")
    for note in done.notes:
        print_line(console, note)
    for problem in done.problems:
        print_line(console, (problem, "yellow"))
    if done.labels:
        print_line(console, "Next: evalkit judge calibrate")
    elif not done.cases:
        print_line(console, "Nothing was changed.")
    return INCONCLUSIVE if done.problems else 0


def _print_question(question: "Question", console: Console) -> None:
    print_line(console, (f"{question.instructions}\n", "dim"))
    for entry in question.entries:
        print_line(console, (str(entry), "cyan" if entry.step else ""))
    if question.reference:
        print_line(console, ("\nA good answer: ", "bold"), question.reference)
    print_line(console, ("\nCriteria", "bold"))
    for number, item in enumerate(question.items, 1):
        print_line(console, f"{number}. {item}")


def _ask(console: Console) -> tuple[Literal["pass", "fail", "skip", "quit"], str]:
    """Ask for a label. Return the answer, and any note typed after it."""
    while True:
        try:
            typed = console.input("\nIs every criterion met? y, n, s(kip) or q(uit), then any note: ")
        except EOFError:
            return "quit", ""
        word, _, note = typed.strip().partition(" ")
        if answer := _ANSWERS.get(word.lower().rstrip(",:")):
            return answer, note.strip()


@app.command
def calibrate(
    *labels: Path,
    rubric: Repeated = (),
    judge_model: Repeated = (),
    min_agreement: Floor = None,
    min_kappa: Floor = None,
    mode: Mode | None = None,
    concurrency: int | None = None,
    json: bool = False,
) -> int:
    """Measure how well the judge agrees with the labels.

    Args:
        labels: Files of labels. Those in judges/, unless given.
        rubric: Judge by this rubric instead. Give it twice to compare two.
        judge_model: Judge on this model. Give it twice to compare two.
        min_agreement: Exit 1 if a smaller share of the verdicts agrees with the labels.
        min_kappa: Exit 1 if kappa is lower.
        mode: Whether model calls are live, recorded or replayed.
        concurrency: How many labels are judged at once.
        json: Print one JSON object.
    """
    import asyncio

    from rich.progress import Progress

    from evalkit.api.calibrate import calibrate as measure
    from evalkit.api.settings import load_settings
    from evalkit.judge.calibration import Floors, overall_verdict
    from evalkit.report.calibration import calibration_json, print_calibration

    settings = load_settings(mode=mode, concurrency=concurrency)
    floors = Floors(min_agreement, min_kappa)
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Judging", total=None)

        def advance(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)

        results = asyncio.run(measure(settings, labels, rubrics=rubric, models=judge_model, progress=advance))
    if json:
        print_json(calibration_json(results, floors), sys.stdout)
    else:
        print_calibration(results, floors, Console())
    return EXIT_CODES[overall_verdict(results, floors)]
