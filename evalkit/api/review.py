"""`evalkit judge review`: choose trials of a run for a person to label, without their scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from evalkit.core.case import Case, Expect
from evalkit.core.settings import Settings
from evalkit.core.trace import Ending, Trace
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.judge.labels import SUFFIX, Label, add_label, label_files, read_labels
from evalkit.judge.question import Question
from evalkit.judge.rubric import JudgeTask, Rubrics, requested_rubrics
from evalkit.judge.transcript import as_lines, transcript
from evalkit.scorers.turns import turn_cases, turn_trace
from evalkit.store import find_run, open_run
from evalkit.text.jsontext import digest


@dataclass(frozen=True)
class ReviewItem:
    trace: Trace
    task: JudgeTask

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
                "no trial has a trace and a case with `judge` or `rubrics`; "
                "give --rubric to label traces by a rubric's dimensions"
            )
        return list(islice(self._unlabelled(), count))

    def save(self, sample: ReviewItem, verdict: Literal["pass", "fail"], note: str = "") -> Path:
        asked = sample.task
        label = Label(
            id=sample.id,
            label=verdict,
            note=note,
            # Criteria are judged under whichever rubric the settings name at the time.
            rubric=None if asked.criteria else asked.rubric.name,
            criteria=asked.criteria,
            reference=asked.reference,
            trace=sample.trace,
        )
        path = self._settings.judges_folder / f"{asked.rubric.name}{SUFFIX}"
        add_label(path, label, self._redactor)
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
        parts: list[tuple[Expect, Trace | None]] = [(case.expect if case else Expect(), trace)]
        if case and not self._rubric:
            parts += ((turn.expect, turn_trace(trace, number)) for number, turn in turn_cases(case))
        for expect, part in parts:
            asked = (
                [(self._rubric, ())]
                if self._rubric
                else requested_rubrics(expect, self._settings.judge.rubric)
            )
            for name, criteria in asked:
                if part:
                    yield ReviewItem(part, JudgeTask(self._rubrics[name], criteria, expect.reference))
