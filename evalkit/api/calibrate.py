"""`evalkit judge calibrate`: measure judges against labels."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path

from evalkit.core.message import total_usage
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.judge.calibration import (
    Calibration,
    JudgedLabel,
    StoredCalibration,
    judge_digest,
    read_calibrations,
    save_calibrations,
)
from evalkit.judge.judge import Judge, Verdicts
from evalkit.judge.labels import SUFFIX, Label, StoredLabel, label_files, read_labels
from evalkit.judge.rubric import JudgeTask, Rubric, Rubrics
from evalkit.llm import Gateway
from evalkit.secrets import Redactor

# Called with how many labels have been judged, and how many there are.
Progress = Callable[[int, int], None]


async def calibrate(
    settings: Settings,
    files: Sequence[Path] = (),
    *,
    rubrics: Sequence[str] = (),
    models: Sequence[str] = (),
    progress: Progress = lambda done, total: None,
) -> list[Calibration]:
    """Measure the verdicts that came with the labels, file by file, then each rubric on each model.

    A label that has a verdict is judged again only if `rubrics` or `models` ask for another judge.
    """
    labels = _read_labels(files, settings.judges_folder)
    again = bool(rubrics or models)
    to_judge = [each for each in labels if each.label.trace and (again or each.label.verdict is None)]
    if again and not to_judge:
        raise UsageError("these labels hold no `trace`, so another rubric or model has nothing to judge")
    async with Gateway(settings) as gateway:
        judges = [
            Judge.from_settings(settings.judge.model_copy(update={"model": model}), gateway)
            for model in dict.fromkeys(models) or [settings.judge.model]
        ]
        tasks = list(_group_by_rubric(to_judge, rubrics, settings))
        for rubric, group in tasks:
            if rubric.scale and rubric.scale.pass_mark is None and not all(e.label.criteria for e in group):
                cure = "add a line such as `Pass mark: 4` to its scale"
                raise UsageError(
                    f"the rubric {rubric.name} gives no pass or fail to set against labels; {cure}"
                )
        if tasks:
            read_calibrations(settings.judges_folder)  # If it is broken, say so before any model is paid.
            if problems := dict.fromkeys(problem for judge in judges for problem in judge.problems()):
                raise UsageError(*problems)
        total = len(judges) * sum(len(group) for _, group in tasks)
        slots, done = asyncio.Semaphore(settings.concurrency), count(1)

        async def ask(judge: Judge, rubric: Rubric, label: Label) -> Verdicts:
            assert label.trace
            async with slots:
                # The same request that a run makes, so its recording serves here too.
                question = JudgeTask(rubric, label.criteria, label.reference).question(label.trace)
                answer = await judge.ask(question, label.trace.trial or 0)
            progress(next(done), total)
            return answer

        async def measure(judge: Judge, rubric: Rubric, group: list[StoredLabel]) -> Calibration:
            answers = await asyncio.gather(*(ask(judge, rubric, each.label) for each in group))
            return _measure(judge, rubric, group, answers, gateway.redactor)

        judged = await asyncio.gather(*(measure(judge, *task) for task in tasks for judge in judges))
        _save(judged, settings.judges_folder)
        return [*_measure_given_verdicts(labels, gateway.redactor), *judged]


def _read_labels(files: Sequence[Path], folder: Path) -> list[StoredLabel]:
    named = [path for given in files for path in (label_files(given) if given.is_dir() else [given])]
    paths = named if files else label_files(folder)
    labels = read_labels(list(dict.fromkeys(paths)))
    if not labels:
        places = ", ".join(map(display_path, files or [folder / f"*{SUFFIX}"]))
        raise UsageError(f"{places}: there are no labels; `evalkit judge review` makes them")
    return labels


def _group_by_rubric(
    labels: Sequence[StoredLabel], instead: Sequence[str], settings: Settings
) -> Iterator[tuple[Rubric, list[StoredLabel]]]:
    rubrics = Rubrics(settings.judges_folder)
    groups: dict[str, dict[str, StoredLabel]] = defaultdict(dict)
    for each in labels:
        group = groups[each.label.rubric or settings.judge.rubric]
        if twin := group.get(each.label.id):
            raise UsageError(f"{each.where}: the id {each.label.id!r} is also at {twin.where}; keep one")
        group[each.label.id] = each
    if instead and len(groups) > 1:
        raise UsageError(f"these labels are for several rubrics ({', '.join(groups)}); name one file of them")
    for own, group in groups.items():
        yield from ((rubrics[name], list(group.values())) for name in dict.fromkeys(instead) or [own])


def _measure_given_verdicts(labels: Sequence[StoredLabel], redactor: Redactor) -> list[Calibration]:
    by_file: dict[Path, list[JudgedLabel]] = defaultdict(list)
    for each in labels:
        if each.label.verdict:
            by_file[each.path].append(
                JudgedLabel(each, each.label.verdict, _mask(each.label.reason, each, redactor))
            )
    return [Calibration(display_path(path), opinions) for path, opinions in by_file.items()]


def _mask(reason: str, filed: StoredLabel, redactor: Redactor) -> str:
    """A judge may quote a secret that only the label's trace shows to be one."""
    masked: str = redactor.scan(filed.label.model_dump(mode="json"), reason).apply(reason)
    return masked


def _measure(
    judge: Judge, rubric: Rubric, labels: list[StoredLabel], answers: Sequence[Verdicts], redactor: Redactor
) -> Calibration:
    opinions = []
    for label, answer in zip(labels, answers, strict=True):
        verdict = answer.deciding
        opinions.append(
            JudgedLabel(
                on=label,
                verdict="error" if verdict.passed is None else "pass" if verdict.passed else "fail",
                reason=_mask(verdict.reason, label, redactor),
                raw_reply=verdict.raw_reply and _mask(verdict.raw_reply, label, redactor),
            )
        )
    return Calibration(
        name=f"{rubric.name} on {', '.join(judge.models)}",
        opinions=opinions,
        rubric=rubric.name,
        models=judge.models,
        digest=judge_digest(judge, rubric),
        usage=total_usage(answer.usage for answer in answers),
    )


def _save(calibrations: Sequence[Calibration], folder: Path) -> None:
    trusted = {
        each.digest: StoredCalibration(
            rubric=each.rubric, models=each.models, labels=len(each.opinions), kappa=round(kappa.value, 3)
        )
        for each in calibrations
        if each.counts_as_calibrated and each.digest and each.rubric and (kappa := each.confusion.kappa)
    }
    if trusted:
        save_calibrations(folder, trusted)
