"""`evalkit judge review`: choose trials of a run for a person to label, without their scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from evalkit.core.case import Case
from evalkit.core.settings import Settings
from evalkit.core.trace import Ending, Trace
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.judge.labels import SUFFIX, Label, label_files, read_labels, save_labels
from evalkit.judge.question import Question
from evalkit.judge.rubric import JudgeTask, Rubrics
from evalkit.judge.transcript import as_lines, transcript
from evalkit.report.review import ReviewQuestion, judged_questions
from evalkit.scorers.turns import turn_trace
from evalkit.store import find_run, open_run
from evalkit.text.jsontext import digest


@dataclass(frozen=True)
class ReviewItem:
    trace: Trace
    task: JudgeTask

    @classmethod
    def of(cls, asked: ReviewQuestion, trace: Trace, rubrics: Rubrics, frame: str) -> "ReviewItem | None":
        """`frame` is the rubric for a case's own criteria.

        None if the trace ends before the turn, or if the rubric only grades and so has no right or wrong.
        """
        part = turn_trace(trace, asked.turn) if asked.turn else trace
        task = JudgeTask(rubrics[asked.rubric or frame], asked.criteria, asked.reference)
        only_grades = task.scale and task.scale.pass_mark is None
        return cls(part, task) if part and not only_grades else None

    @property
    def id(self) -> str:
        """The same for trials that went alike, and under any wording of the rubric."""
        asked = self.task
        content = [as_lines(transcript(self.trace)), asked.criteria or asked.rubric.name, asked.reference]
        return f"{self.trace.case}-{digest(content)[:8]}"

    @property
    def question(self) -> Question:
        """What the judge is asked, and so all that the person is shown."""
        return self.task.question(self.trace)

    def label(self, verdict: Literal["pass", "fail"], note: str) -> Label:
        return Label(
            id=self.id,
            label=verdict,
            note=note,
            # Criteria are judged under whichever rubric the settings name at the time.
            rubric=None if self.task.criteria else self.task.rubric.name,
            criteria=self.task.criteria,
            reference=self.task.reference,
            trace=self.trace,
        )

    def file_in(self, folder: Path) -> Path:
        return folder / f"{self.task.rubric.name}{SUFFIX}"


class Review:
    def __init__(self, settings: Settings, run: str | None = None, rubric: str | None = None) -> None:
        """With `rubric`, every trial is up for review by its dimensions, whatever its case asks for."""
        self._settings = settings
        self._stored = open_run(find_run(settings.runs_folder, run))
        self._rubrics = Rubrics(settings.judges_folder)
        self._rubric = rubric
        self._redactor = settings.redactor()

    def draw(self, count: int) -> list[ReviewItem]:
        """Draw up to `count` items that have no label yet."""
        if next(self._samples(), None) is None:
            raise UsageError(
                f"{display_path(self._stored.folder)}: "
                "no trial has a trace and a case with `judge` or `rubrics` that pass or fail it; "
                "give --rubric to label traces by a rubric's dimensions"
            )
        return list(islice(self._unlabelled(), count))

    def save(self, sample: ReviewItem, verdict: Literal["pass", "fail"], note: str = "") -> Path:
        path = sample.file_in(self._settings.judges_folder)
        save_labels(path, [sample.label(verdict, note)], self._redactor)
        return path

    def _unlabelled(self) -> Iterator[ReviewItem]:
        seen = {each.label.id for each in read_labels(label_files(self._settings.judges_folder))}
        for sample in self._samples():
            if sample.id not in seen:
                seen.add(sample.id)
                yield sample

    def _samples(self) -> Iterator[ReviewItem]:
        """Shuffled without regard to outcome, and every case once before any comes again.

        Reruns are left out, since they are chosen by failure.
        """
        results = [result for case in self._stored.run.cases.values() for result in case.samples]
        for result in sorted(results, key=lambda result: (result.trial, digest([result.case, result.trial]))):
            trace = self._stored.trace(result.case, result.trial)
            # A trial that was cut short never reaches the judge.
            if trace and trace.ending == Ending.COMPLETED:
                numbered = trace.model_copy(update={"case": result.case, "trial": result.trial})
                yield from self._samples_of(self._stored.cases.get(result.case), numbered)

    def _samples_of(self, case: Case | None, trace: Trace) -> Iterator[ReviewItem]:
        questions = judged_questions(case) if case else []
        if self._rubric:
            questions = [ReviewQuestion(None, self._rubric, (), case.expect.reference if case else None)]
        items = (ReviewItem.of(each, trace, self._rubrics, self._settings.judge.rubric) for each in questions)
        return filter(None, items)
