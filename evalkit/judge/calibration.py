"""How well a judge agrees with the labels, and the record of that in judges/calibration.json."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Final, Literal

from pydantic import FiniteFloat, ValidationError

from evalkit.core.base import Model
from evalkit.core.message import Usage
from evalkit.core.run import Verdict
from evalkit.errors import UsageError, refuse_newer
from evalkit.files.disk import display_path, read_text, save
from evalkit.judge.judge import Judge
from evalkit.judge.labels import StoredLabel
from evalkit.judge.rubric import Rubric
from evalkit.stats.agreement import Confusion, mcnemar
from evalkit.text.jsontext import BadJson, digest, parse_json


@dataclass(frozen=True)
class JudgedLabel:
    """What the judge said of one label's trace."""

    on: StoredLabel
    verdict: Literal["pass", "fail", "error"]
    reason: str
    raw_reply: str | None = None

    @property
    def should_pass(self) -> bool:
        return self.on.label.label == "pass"

    @property
    def right(self) -> bool:
        return self.verdict == self.on.label.label


@dataclass(frozen=True)
class Floors:
    """The least agreement and kappa that a judge must reach."""

    agreement: float | None = None
    kappa: float | None = None


@dataclass(frozen=True)
class Calibration:
    """One judge's verdicts beside the labels."""

    name: str
    opinions: Sequence[JudgedLabel]
    # These three are unset for verdicts that came with the labels.
    rubric: str | None = None
    models: tuple[str, ...] = ()
    digest: str | None = None
    usage: Usage | None = None

    @cached_property
    def errors(self) -> list[JudgedLabel]:
        return [opinion for opinion in self.opinions if opinion.verdict == "error"]

    @cached_property
    def disagreements(self) -> list[JudgedLabel]:
        """The wrong verdicts, with false passes first, since they do the most harm."""
        wrong = (opinion for opinion in self.opinions if not opinion.right and opinion.verdict != "error")
        return sorted(wrong, key=lambda opinion: opinion.should_pass)

    @cached_property
    def confusion(self) -> Confusion:
        """The confusion matrix of the labels that got a verdict."""
        decided = (opinion for opinion in self.opinions if opinion.verdict != "error")
        return Confusion.of((opinion.should_pass, opinion.verdict == "pass") for opinion in decided)

    @property
    def counts_as_calibrated(self) -> bool:
        return bool(self.digest and not self.errors and self.confusion.kappa)

    def verdict(self, floors: Floors) -> Verdict:
        """Whether it reaches the floors. Inconclusive if that depends on how its errors are counted."""
        if floors == Floors():
            return "inconclusive" if self.errors else "pass"
        if self._reaches(floors, errors_right=False):
            return "pass"
        return "fail" if self._reaches(floors, errors_right=True) is False else "inconclusive"

    def _reaches(self, floors: Floors, *, errors_right: bool) -> bool | None:
        """None if that depends on a kappa that is undefined for these labels."""
        confusion = Confusion.of(
            (o.should_pass, o.should_pass == (errors_right if o.verdict == "error" else o.right))
            for o in self.opinions
        )
        asked = ((confusion.agreement, floors.agreement), (confusion.kappa, floors.kappa))
        reached = [figure.value >= floor if figure else None for figure, floor in asked if floor is not None]
        return min(reached, key=(False, None, True).index)


def overall_verdict(calibrations: Sequence[Calibration], floors: Floors) -> Verdict:
    """The verdict of the weakest judge."""
    return min((each.verdict(floors) for each in calibrations), key=("fail", "inconclusive", "pass").index)


@dataclass(frozen=True)
class Comparison:
    """Two judges on the same labels. An error is not right."""

    first: str
    second: str
    only_first_right: int
    only_second_right: int
    p_value: float


def compare_judges(calibrations: Sequence[Calibration]) -> list[Comparison]:
    """Compare each pair of judges that was measured on the same labels."""
    comparisons = []
    for first, second in combinations(calibrations, 2):
        if _labels(first) == _labels(second):
            ahead, behind = len(_right(first) - _right(second)), len(_right(second) - _right(first))
            comparisons.append(Comparison(first.name, second.name, ahead, behind, mcnemar(ahead, behind)))
    return comparisons


def _labels(calibration: Calibration) -> dict[str, bool]:
    return {opinion.on.label.id: opinion.should_pass for opinion in calibration.opinions}


def _right(calibration: Calibration) -> set[str]:
    return {opinion.on.label.id for opinion in calibration.opinions if opinion.right}


VERSION: Final = 1
FILE_NAME = "calibration.json"


class StoredCalibration(Model):
    rubric: str
    models: tuple[str, ...]
    labels: int
    kappa: FiniteFloat


class _CalibrationFile(Model):
    version: Literal[1] = VERSION
    judges: dict[str, StoredCalibration] = {}


def judge_digest(jury: Judge, rubric: Rubric) -> str:
    """Changes with the models, their parameters, the votes or the rubric, which voids a calibration."""
    return digest([jury.fingerprint, rubric.text])


def read_calibrations(folder: Path) -> dict[str, StoredCalibration]:
    """The stored calibrations, by `judge_digest`."""
    path = folder / FILE_NAME
    if not path.exists():
        return {}
    try:
        record = parse_json(read_text(path))
        refuse_newer(record, "calibration", VERSION, display_path(path))
        return _CalibrationFile.model_validate(record).judges
    except (BadJson, ValidationError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise UsageError(
            f"{display_path(path)}:1: {cause}; delete it and run `evalkit judge calibrate`"
        ) from None


def save_calibrations(folder: Path, judges: dict[str, StoredCalibration]) -> None:
    merged = dict(sorted((read_calibrations(folder) | judges).items()))
    save(folder / FILE_NAME, _CalibrationFile(judges=merged).model_dump_json(indent=2) + "\n")
