"""`evalkit judge calibrate`: measure judges against labels."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from evalkit.core.errors import UsageError
from evalkit.core.files import shown
from evalkit.core.secrets import Redactor
from evalkit.core.settings import Settings
from evalkit.core.usage import total_usage
from evalkit.judge.assignment import Assignment
from evalkit.judge.calibrated import Calibrated, judge_digest, read_calibrated, remember_calibrated
from evalkit.judge.calibration import Calibration, Opinion
from evalkit.judge.jury import Hearing, Jury
from evalkit.judge.labels import SUFFIX, FiledLabel, label_files, read_labels
from evalkit.judge.rubric import Rubric, Rubrics
from evalkit.llm import Gateway

# Told how many labels have been judged, and how many there are.
Progress = Callable[[int, int], None]


async def calibrate(
    settings: Settings,
    files: Sequence[Path] = (),
    *,
    rubrics: Sequence[str] = (),
    models: Sequence[str] = (),
    progress: Progress = lambda done, total: None,
) -> list[Calibration]:
    """The verdicts that came with the labels, file by file, then each rubric on each model.

    A label that has a verdict is judged again only if `rubrics` or `models` ask for another judge.
    """
    labels = _labels_in(files, settings.judges_folder)
    again = bool(rubrics or models)
    to_judge = [each for each in labels if each.label.trace and (again or each.label.verdict is None)]
    if again and not to_judge:
        raise UsageError("these labels hold no `trace`, so another rubric or model has nothing to judge")
    async with Gateway(settings) as gateway:
        juries = [
            Jury.of(settings.judge.model_copy(update={"model": model}), gateway)
            for model in dict.fromkeys(models) or [settings.judge.model]
        ]
        tasks = list(_by_rubric(to_judge, rubrics, settings))
        if tasks:
            read_calibrated(settings.judges_folder)  # If it is broken, say so before any model is paid.
            if problems := dict.fromkeys(problem for jury in juries for problem in jury.problems()):
                raise UsageError(*problems)
        total = len(juries) * sum(len(group) for _, group in tasks)
        bench = _Bench(asyncio.Semaphore(settings.concurrency), gateway.redactor, progress, total)
        judged = await asyncio.gather(*(bench.measure(jury, *task) for task in tasks for jury in juries))
        _remember(judged, settings.judges_folder)
        return [*_as_given(labels, gateway.redactor), *judged]


def _labels_in(files: Sequence[Path], folder: Path) -> list[FiledLabel]:
    named = [path for given in files for path in (label_files(given) if given.is_dir() else [given])]
    paths = named if files else label_files(folder)
    labels = read_labels(list(dict.fromkeys(paths)))
    if not labels:
        places = ", ".join(map(shown, files or [folder / f"*{SUFFIX}"]))
        raise UsageError(f"{places}: there are no labels; `evalkit judge review` makes them")
    return labels


def _by_rubric(
    labels: Sequence[FiledLabel], instead: Sequence[str], settings: Settings
) -> Iterator[tuple[Rubric, list[FiledLabel]]]:
    rubrics = Rubrics(settings.judges_folder)
    groups: dict[str, dict[str, FiledLabel]] = defaultdict(dict)
    for each in labels:
        group = groups[each.label.rubric or settings.judge.rubric]
        if twin := group.get(each.label.id):
            raise UsageError(f"{each.where}: the id {each.label.id!r} is also at {twin.where}; keep one")
        group[each.label.id] = each
    if instead and len(groups) > 1:
        raise UsageError(f"these labels are for several rubrics ({', '.join(groups)}); name one file of them")
    for own, group in groups.items():
        yield from ((rubrics[name], list(group.values())) for name in dict.fromkeys(instead) or [own])


def _as_given(labels: Sequence[FiledLabel], redactor: Redactor) -> list[Calibration]:
    by_file: dict[Path, list[Opinion]] = defaultdict(list)
    for each in labels:
        if each.label.verdict:
            by_file[each.path].append(
                Opinion(each, each.label.verdict, _mask(each.label.reason, each, redactor))
            )
    return [Calibration(shown(path), opinions) for path, opinions in by_file.items()]


def _mask(reason: str, filed: FiledLabel, redactor: Redactor) -> str:
    """A judge may quote a secret that only the label's trace shows to be one."""
    masked: str = redactor.scan(filed.label.model_dump(mode="json"), reason).apply(reason)
    return masked


@dataclass
class _Bench:
    """Has every label judged, a few at a time."""

    slots: asyncio.Semaphore
    redactor: Redactor
    progress: Progress
    total: int
    done: int = 0

    async def measure(self, jury: Jury, rubric: Rubric, labels: list[FiledLabel]) -> Calibration:
        hearings = await asyncio.gather(*(self._hear(jury, rubric, each) for each in labels))
        return Calibration(
            name=f"{rubric.name} on {', '.join(jury.models)}",
            opinions=list(map(self._opinion, labels, hearings)),
            rubric=rubric.name,
            models=jury.models,
            digest=judge_digest(jury, rubric),
            usage=total_usage(hearing.usage for hearing in hearings),
        )

    async def _hear(self, jury: Jury, rubric: Rubric, filed: FiledLabel) -> Hearing:
        label = filed.label
        assert label.trace
        async with self.slots:
            # The very request that a run makes, so its recording serves here too.
            question = Assignment(rubric, label.criteria, label.reference).question(label.trace)
            hearing = await jury.hear(question, label.trace.trial or 0)
        self.done += 1
        self.progress(self.done, self.total)
        return hearing

    def _opinion(self, label: FiledLabel, hearing: Hearing) -> Opinion:
        ruling = hearing.deciding
        return Opinion(
            on=label,
            verdict="error" if ruling.passed is None else "pass" if ruling.passed else "fail",
            reason=_mask(ruling.reason, label, self.redactor),
            raw_reply=ruling.raw_reply and _mask(ruling.raw_reply, label, self.redactor),
        )


def _remember(calibrations: Sequence[Calibration], folder: Path) -> None:
    judges = {
        each.digest: Calibrated(
            rubric=each.rubric, models=each.models, labels=len(each.opinions), kappa=round(kappa.value, 3)
        )
        for each in calibrations
        if each.counts_as_calibrated and each.digest and each.rubric and (kappa := each.confusion.kappa)
    }
    if judges:
        remember_calibrated(folder, judges)
