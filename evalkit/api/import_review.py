"""`evalkit judge review --from`: make labels and library cases of a review. Again, it changes nothing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evalkit.api.add_failure import add_failure, trial_source
from evalkit.api.review import ReviewItem
from evalkit.api.review_file import ReviewedTrial, read_review
from evalkit.core.settings import Settings
from evalkit.core.trace import Ending
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.judge.labels import Label, label_files, read_labels, save_labels
from evalkit.judge.rubric import Rubrics
from evalkit.store import StoredRun
from evalkit.suite.library import append_case, library_file, lock_library, read_library
from evalkit.text.jsontext import digest
from evalkit.text.words import plural


@dataclass
class ImportedReview:
    # How many labels were added or changed in each file, and how many were there already.
    labels: dict[str, int] = field(default_factory=dict)
    known_labels: int = 0
    # The file of each case that was added, and how many were there already.
    cases: dict[str, str] = field(default_factory=dict)
    known_cases: int = 0
    notes: list[str] = field(default_factory=list)
    # Why a trial that was picked is not in the library.
    problems: list[str] = field(default_factory=list)


def import_review(settings: Settings, path: Path, run: str | None = None) -> ImportedReview:
    stored, trials = read_review(path, settings, run)
    done = ImportedReview()
    _save_labels(_make_labels(trials, settings, done.notes), settings, done)
    if revised := sum(trial.saved.revised for trial in trials):
        done.notes.append(f"Not blind: {plural(revised, 'answer')} changed after the verdict was shown.")
    for trial in trials:
        try:
            if trial.saved.library:
                _add_case(trial, stored, settings, done)
        except UsageError as error:
            done.problems.append(f"{trial}: {' '.join(error.problems).partition('; say what should')[0]}")
    return done


def _make_labels(
    trials: Sequence[ReviewedTrial], settings: Settings, notes: list[str]
) -> list[tuple[Path, Label]]:
    """Each with the file that it belongs in."""
    rubrics = Rubrics(settings.judges_folder)
    alike: dict[str, list[tuple[Path, Label]]] = defaultdict(list)
    for trial in trials:
        if not trial.labels or trial.trace.ending != Ending.COMPLETED:
            why = (
                "it was cut short, so no judge would see it"
                if trial.labels
                else "it has a note and no answer"
            )
            notes.append(f"No label for {trial}: {why}.")
            continue
        for question, verdict in trial.labels.items():
            if item := ReviewItem.of(question, trial.trace, rubrics, settings.judge.rubric):
                alike[item.id].append(
                    (item.file_in(settings.judges_folder), item.label(verdict, trial.saved.note))
                )
            else:
                notes.append(f"No label for a question of {trial}: it has no such turn, or no pass mark.")
    # Two trials of a conversation can be alike up to the turn that is asked about.
    disputed = [name for name, found in alike.items() if len({label.label for _, label in found}) > 1]
    notes += (
        f"No label {name}: trials that went alike were marked both right and wrong." for name in disputed
    )
    return [found[0] for name, found in alike.items() if name not in disputed]


def _save_labels(labels: Sequence[tuple[Path, Label]], settings: Settings, done: ImportedReview) -> None:
    known = {each.label.id: each for each in read_labels(label_files(settings.judges_folder))}
    redactor = settings.redactor()
    by_file: dict[Path, list[Label]] = defaultdict(list)
    for path, label in labels:
        old = known.get(label.id)
        by_file[old.path if old else path].append(label)
        if old and old.label.label != label.label:
            done.notes.append(
                f"{old.where}: {label.id} was labelled {old.label.label}, and is now {label.label}."
            )
    for path, group in by_file.items():
        if changed := save_labels(path, group, redactor):
            done.labels[display_path(path)] = changed
        done.known_labels += len(group) - changed


def _add_case(trial: ReviewedTrial, stored: StoredRun, settings: Settings, done: ImportedReview) -> None:
    case, should = stored.cases[trial.saved.case], trial.saved.should.strip()
    # The same for the same pick, so that it is known again after its case has been edited.
    name = f"{case.id}-review-{digest([case.task_digest, should])[:6]}"
    if name in read_library(settings.case_paths).ids or (case.failure and not should):
        done.known_cases += 1
        return
    if trial.outcome == "pass" and not should:
        raise UsageError("not added: no check caught it; in the review, say what it should have done")
    source = trial_source(settings, stored, case.id, trial.trace)
    own = source.case.get("expect", {})
    expect = own | {"judge": [*own.get("judge", ()), should]} if should else None
    # A real run would count a failure that the library has once more, each time that the file is taken in.
    added = add_failure(settings, source, expect=expect, id=name, note=trial.saved.note, dry_run=True)
    with lock_library(settings):
        if added.duplicate or name in read_library(settings.case_paths).ids:
            done.known_cases += 1
        else:
            append_case(library_file(settings.case_paths), added.record)
            done.cases[name] = added.file
