"""The file that the report's review saves, and the trials of the run that it speaks of.

It may come from anyone. So it only points at trials and questions: their content is read from the run.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Final, Literal

from pydantic import Field, StrictBool, ValidationError

from evalkit.core.base import Model
from evalkit.core.case import Count, Name
from evalkit.core.result import Outcome
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.errors import UsageError, collect_problems, refuse_newer
from evalkit.files.disk import display_path
from evalkit.files.json_records import read_json_records
from evalkit.files.validation import describe_errors
from evalkit.report.review import ReviewQuestion, review_questions, trace_digest
from evalkit.store import StoredRun, find_run, open_run
from evalkit.text.jsontext import Text
from evalkit.text.words import shorten

FORMAT: Final = "evalkit-review"
VERSION: Final = 1
MAX_BYTES = 20_000_000

Note = Annotated[Text, Field(max_length=4_000)]


class Answer(Model):
    # These two name a `ReviewQuestion` of the case.
    turn: Count | None = None
    rubric: Name | None = None
    label: Literal["pass", "fail"]


class SavedTrial(Model):
    case: Name
    trial: Count
    # Of the trace that the person saw.
    digest: Name
    answers: tuple[Answer, ...] = ()
    note: Note = ""
    # An answer was changed after the verdict had been shown.
    revised: StrictBool = False
    library: StrictBool = False
    # What the agent should have done, for a failure that no check caught.
    should: Note = ""


class ReviewFile(Model):
    format: Literal["evalkit-review"]
    version: Literal[1]
    # The name of the run's folder.
    run: Name
    trials: tuple[SavedTrial, ...]


@dataclass(frozen=True)
class ReviewedTrial:
    saved: SavedTrial
    outcome: Outcome
    trace: Trace
    labels: dict[ReviewQuestion, Literal["pass", "fail"]]

    def __str__(self) -> str:
        return _name(self.saved)


def read_review(path: Path, settings: Settings, run: str | None) -> tuple[StoredRun, list[ReviewedTrial]]:
    """If any of the file does not fit the run, all of it is refused. `run` overrides the one it names."""
    review = _parse(path)
    stored = open_run(find_run(settings.runs_folder, run) if run else _find_run(review.run, path, settings))
    trials: dict[tuple[str, int], ReviewedTrial] = {}
    problems: list[str] = []
    for saved in review.trials:
        with collect_problems(problems):
            where = f"{display_path(path)}: {_name(saved)}"
            if (saved.case, saved.trial) in trials:
                raise UsageError(f"{where}: is there twice; keep one")
            trials[saved.case, saved.trial] = _find_trial(saved, stored, where)
    if problems:
        raise UsageError(*problems)
    return stored, list(trials.values())


def _parse(path: Path) -> ReviewFile:
    where = display_path(path)
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{where}: is larger than the limit of {MAX_BYTES:,} bytes for a review")
    advice = "give the file that Save makes, under Review in a run's report"
    if path.suffix.lower() in (".html", ".htm"):
        raise UsageError(f"{where}: is a page, which holds no answers; {advice}")
    records = [record for _, record in read_json_records(path)]
    if len(records) != 1 or not isinstance(records[0], dict) or records[0].get("format") != FORMAT:
        raise UsageError(f"{where}: is not one saved review; {advice}")
    refuse_newer(records[0], FORMAT, VERSION, where)
    try:
        return ReviewFile.model_validate(records[0])
    except ValidationError as error:
        raise UsageError(*describe_errors(error, ReviewFile, where)) from None


def _find_run(name: str, path: Path, settings: Settings) -> Path:
    """Among the project's runs and its variants' runs. The name is compared, and never used as a path."""
    folders = (folder for depth in ("*", "*/*/*/*") for folder in settings.runs_folder.glob(depth))
    if found := next((folder for folder in folders if folder.name == name), None):
        return found
    raise UsageError(
        f"{display_path(path)}: its run, {shorten(name)!r}, is not in {display_path(settings.runs_folder)}; "
        "name the run's folder, such as one downloaded from CI: evalkit judge review FOLDER --from FILE"
    )


def _find_trial(saved: SavedTrial, stored: StoredRun, where: str) -> ReviewedTrial:
    record, case = stored.run.cases.get(saved.case), stored.cases.get(saved.case)
    result = next((each for each in record.results if each.trial == saved.trial), None) if record else None
    trace = stored.trace(saved.case, saved.trial) if result else None
    if not (case and result and trace):
        raise UsageError(f"{where}: {display_path(stored.folder)} has no trace of this trial")
    if trace_digest(trace) != saved.digest:
        raise UsageError(f"{where}: in {display_path(stored.folder)} it is not the trial that was reviewed")
    questions = {(each.turn, each.rubric): each for each in review_questions(case)}
    given = {(answer.turn, answer.rubric): answer.label for answer in saved.answers}
    if len(given) < len(saved.answers) or not given.keys() <= questions.keys():
        raise UsageError(f"{where}: it answers a question twice, or one that the case does not ask")
    numbered = trace.model_copy(update={"case": saved.case, "trial": saved.trial})
    return ReviewedTrial(saved, result.outcome, numbered, {questions[key]: given[key] for key in given})


def _name(saved: SavedTrial) -> str:
    return f"case {shorten(saved.case)!r}, trial {saved.trial}"
